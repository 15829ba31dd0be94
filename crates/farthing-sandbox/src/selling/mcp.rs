//! Sells over MCP's Streamable HTTP: converts a tool call to a seller request, and the response to a tool result.

use std::collections::HashSet;
use std::sync::Arc;

use alloy_primitives::hex;
use axum::Json;
use axum::body::to_bytes;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sale::PaymentMetadata;
use super::{ErrorResponse, Seller, SellerRequest, SellerResult, infer_schema};
use crate::facilitator::Facilitator;

const SESSION_HEADER: &str = "mcp-session-id";
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
/// Newest first.
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const FREE_TOOL: &str = "ping";

const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const PAYMENT_REQUIRED: i32 = -32042;
const PAYMENT_REJECTED: i32 = -32043;

/// The response format of a server.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    /// In JSON, with no sessions.
    Json,
    /// In server-sent events, within a session.
    Events,
}

/// A paid tool, by name.
pub type Tool = (&'static str, Seller);

pub struct Server {
    transport: Transport,
    tools: Vec<Tool>,
    facilitator: Arc<Facilitator>,
    sessions: Mutex<HashSet<String>>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    method: String,
    #[serde(default)]
    params: Value,
}

/// A JSON-RPC result or error.
type Outcome = Result<Value, Value>;

impl Server {
    pub fn new(transport: Transport, tools: Vec<Tool>, facilitator: Arc<Facilitator>) -> Server {
        Server { transport, tools, facilitator, sessions: Mutex::default() }
    }

    pub async fn serve(&self, request: SellerRequest) -> SellerResult {
        if request.method == Method::DELETE && self.transport == Transport::Events {
            self.check_session(&request)?;
            self.sessions.lock().remove(request.header(SESSION_HEADER).unwrap_or_default());
            return Ok(StatusCode::OK.into_response());
        }
        let Message { id, method, params } = Message::parse(&request)?;
        let new_session_id =
            if method == "initialize" { self.open_session() } else { self.check_session(&request).map(|()| None)? };
        let Some(id) = id else { return Ok(StatusCode::ACCEPTED.into_response()) };
        let response = match self.dispatch(&method, &params, request).await {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        };
        Ok(match self.transport {
            Transport::Json => Json(response).into_response(),
            Transport::Events => {
                let session = new_session_id.map(|id| [(SESSION_HEADER, id)]);
                (session, [(CONTENT_TYPE, EVENT_STREAM)], format!("event: message\ndata: {response}\n\n"))
                    .into_response()
            }
        })
    }

    fn open_session(&self) -> Option<String> {
        let id = (self.transport == Transport::Events).then(|| hex::encode(rand::random::<[u8; 16]>()));
        self.sessions.lock().extend(id.clone());
        id
    }

    fn check_session(&self, request: &SellerRequest) -> Result<(), ErrorResponse> {
        match request.header(SESSION_HEADER) {
            _ if self.transport == Transport::Json => Ok(()),
            Some(id) if self.sessions.lock().contains(id) => Ok(()),
            Some(_) => Err(ErrorResponse::new(StatusCode::NOT_FOUND, "no such session: initialize again")),
            None => {
                Err(ErrorResponse::new(StatusCode::BAD_REQUEST, "send the Mcp-Session-Id that initialize returned"))
            }
        }
    }

    async fn dispatch(&self, method: &str, params: &Value, request: SellerRequest) -> Outcome {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": VERSIONS.into_iter().find(|&known| params["protocolVersion"] == known).unwrap_or(VERSIONS[0]),
                "capabilities": { "tools": {} },
                "serverInfo": { "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") },
            })),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(json!({ "tools": self.describe_tools() })),
            "tools/call" if params["name"] == FREE_TOOL => Ok(build_tool_result(&json!({ "free": true }), false)),
            "tools/call" => {
                let tool = self.tools.iter().find(|(name, _)| params["name"] == *name);
                let (name, seller) = tool.ok_or_else(|| build_error(INVALID_PARAMS, "Unknown tool"))?;
                let result = seller.serve(request.with_tool_call(name, params), self.facilitator.clone()).await;
                to_tool_outcome(result.into_response()).await
            }
            _ => Err(build_error(METHOD_NOT_FOUND, "Method not found")),
        }
    }

    fn describe_tools(&self) -> Value {
        let no_input = json!({});
        let paid = self.tools.iter().map(|(name, seller)| (*name, seller.terms.description, &seller.terms.example));
        let describe = |(name, description, example)| {
            let schema = infer_schema(example);
            json!({ "name": name, "description": description, "inputSchema": schema })
        };
        [(FREE_TOOL, "Costs nothing", &no_input)].into_iter().chain(paid).map(describe).collect()
    }
}

impl Message {
    fn parse(request: &SellerRequest) -> Result<Message, ErrorResponse> {
        let header_contains =
            |header, media_type| request.header(header).is_some_and(|value| value.contains(media_type));
        if request.method != Method::POST {
            Err(ErrorResponse::new(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages by POST"))
        } else if !header_contains(ACCEPT, JSON) || !header_contains(ACCEPT, EVENT_STREAM) {
            Err(ErrorResponse::new(StatusCode::NOT_ACCEPTABLE, "accept both application/json and text/event-stream"))
        } else if !header_contains(CONTENT_TYPE, JSON) {
            Err(ErrorResponse::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/json"))
        } else {
            let invalid_body = |_| ErrorResponse::new(StatusCode::BAD_REQUEST, "the body is not a JSON-RPC request");
            serde_json::from_slice(&request.body).map_err(invalid_body)
        }
    }
}

async fn to_tool_outcome(response: Response) -> Outcome {
    let (mut parts, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut result = build_tool_result(&serde_json::from_slice(&body).unwrap_or(json!({})), !parts.status.is_success());
    match parts.extensions.remove() {
        Some(PaymentMetadata::X402Challenge(challenge)) => return Ok(build_tool_result(&challenge, true)),
        Some(PaymentMetadata::MppChallenge { is_rejection, data }) => {
            let mut error =
                build_error(if is_rejection { PAYMENT_REJECTED } else { PAYMENT_REQUIRED }, "Payment Required");
            error["data"] = data;
            return Err(error);
        }
        Some(PaymentMetadata::Receipt(meta)) => result["_meta"] = meta,
        None => {}
    }
    Ok(result)
}

fn build_tool_result(content: &Value, is_error: bool) -> Value {
    json!({
        "content": [{ "type": "text", "text": content.to_string() }],
        "structuredContent": content,
        "isError": is_error,
    })
}

fn build_error(code: i32, message: &str) -> Value {
    json!({ "code": code, "message": message })
}
