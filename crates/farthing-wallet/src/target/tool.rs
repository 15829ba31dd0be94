//! A tool on someone's MCP server, over Streamable HTTP.
//!
//! It uses plain requests, under the address rules, and never retries one.

use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use farthing_core::text::to_single_line;
use farthing_http::{Exchange, RequestCredentials, SendError, read_date};
use farthing_protocol::{Credential, Paywall, Receipt};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::rpc_response::RpcResponse;
use super::{CallCredentials, PurchaseTarget, Reply, SellerResponse, http as plain};
use crate::response::{DownloadOptions, store_content};
use crate::{Agent, PAGE_BYTES, Request};

const PROTOCOL_VERSION: &str = "2025-11-25";
const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "mcp-protocol-version";
const MAX_NAME_CHARS: usize = 128;
const MAX_DESCRIPTION_CHARS: usize = 300;

#[derive(Clone)]
pub struct ToolCall {
    /// Its body is the tool's arguments.
    pub(crate) request: Request,
    pub(crate) name: String,
    /// A request that the server already knows by its headers, once there has been a handshake.
    pub(crate) connection: Option<Request>,
}

impl ToolCall {
    pub fn new(mut request: Request, name: &str) -> Result<Self, Rejection> {
        let name = name.trim();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(Rejection::invalid("tool", "expected a tool's name"));
        }
        if request.body.is_empty() {
            request.body = "{}".into();
        }
        serde_json::from_slice::<Map<String, Value>>(&request.body)
            .map_err(|_| Rejection::invalid("body", "a tool's arguments are a JSON object"))?;
        Ok(Self { request: as_json_rpc(&request), name: name.into(), connection: None })
    }

    pub(super) async fn send(
        &self,
        agent: &Agent,
        options: DownloadOptions<'_>,
        credentials: CallCredentials<'_>,
    ) -> Result<SellerResponse, SendError> {
        #[derive(Serialize)]
        struct Params<'a> {
            name: &'a str,
            /// As written, since reading them would round large numbers.
            arguments: Option<&'a RawValue>,
            #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
            meta: Option<Value>,
        }

        let meta = if let Some((Credential::Meta { key, value }, _)) = credentials.payment {
            Some(json!({ key: value }))
        } else {
            None
        };
        let params = Params { name: &self.name, arguments: serde_json::from_slice(&self.request.body).ok(), meta };
        let network = credentials.payment.map(|(_, network)| network);
        let (message, secrets) = (rpc_request("tools/call", &params), plain::build_headers(credentials));

        // A server that has forgotten our session returns 404, and has run nothing.
        let resumed = match &self.connection {
            Some(connection) => Some((connection.clone(), post(agent, connection, &message, secrets.clone()).await?)),
            None => None,
        };
        let (connection, exchange) = match resumed
            .filter(|(_, exchange)| exchange.response.status() != StatusCode::NOT_FOUND)
        {
            Some(resumed) => resumed,
            None => {
                let connection =
                    connect(agent, &self.request).await.map_err(|failure| SendError { not_sent: true, ..failure })?;
                // The wallet's credentials go only to the origin that asked for them.
                let known = self.connection.as_ref().unwrap_or(&self.request);
                if (network.is_some() || !secrets.headers.is_empty()) && connection.url.origin() != known.url.origin() {
                    return Err(Rejection::new(Reason::HttpError, "The MCP server has moved to another origin.").into());
                }
                let exchange = post(agent, &connection, &message, secrets).await?;
                (connection, exchange)
            }
        };
        let resolved_target =
            Some(PurchaseTarget::Tool(Self { connection: Some(connection.clone()), ..self.clone() }.into()));
        let in_headers = plain::read_receipt(&exchange, network);
        if !exchange.response.status().is_success() {
            return Ok(SellerResponse {
                reply: plain::read(agent, exchange, options).await?,
                receipt: in_headers,
                resolved_target,
            });
        }
        let date = read_date(&exchange.response);
        let reply_body = RpcResponse::read(agent, &connection, exchange.response).await?;
        let receipt = network.and_then(|network| Receipt::from_mcp(&reply_body.meta(), network)).or(in_headers);
        let reply = match Paywall::from_mcp(&reply_body.json()) {
            Some(paywall) => Reply::Paywall(Ok(Paywall { date, ..paywall }.into())),
            None => {
                let (is_error, (content_type, bytes)) = (reply_body.is_error(), reply_body.content());
                let reply_body = store_content(agent, options, &content_type, bytes).await?;
                if is_error { Reply::Failure(reply_body) } else { Reply::Success(reply_body) }
            }
        };
        Ok(SellerResponse { reply, receipt, resolved_target })
    }
}

/// As many of a server's tools as fit a page.
pub(super) async fn list_tools(agent: &Agent, request: &Request) -> Option<Value> {
    let connection = connect(agent, &as_json_rpc(request)).await.ok()?;
    let exchange =
        post(agent, &connection, &rpc_request("tools/list", &json!({})), RequestCredentials::default()).await.ok()?;
    let reply_body = RpcResponse::read(agent, &connection, exchange.response).await.ok()?.json();
    let mut remaining_bytes = PAGE_BYTES;
    let tools = reply_body["result"]["tools"].as_array()?.iter().filter_map(|tool| {
        let text = |field: &str, max_chars| to_single_line(tool[field].as_str().unwrap_or_default(), max_chars);
        let shown = json!({ "name": text("name", MAX_NAME_CHARS), "description": text("description", MAX_DESCRIPTION_CHARS), "inputSchema": tool["inputSchema"] });
        remaining_bytes = remaining_bytes.checked_sub(shown.to_string().len())?;
        Some(shown)
    });
    Some(json!({ "type": "mcp", "tools": tools.collect::<Value>() }))
}

fn as_json_rpc(request: &Request) -> Request {
    let mut request = Request { method: Method::POST, ..request.clone() };
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    request.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    request
}

fn rpc_request(method: &str, params: &impl Serialize) -> String {
    // Two processes may use one session, so ids are not counted.
    let (id, params) = (rand::random::<u32>(), serde_json::to_string(params).unwrap_or_default());
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}

async fn post(
    agent: &Agent,
    connection: &Request,
    message: &str,
    secrets: RequestCredentials<'_>,
) -> Result<Exchange, SendError> {
    let request = Request { body: message.to_owned().into(), ..connection.clone() };
    // A payment in the body would follow a redirect to any origin. The handshake has found where the server is.
    agent.wallet().sellers.send_without_redirects(&request, secrets).await
}

async fn connect(agent: &Agent, request: &Request) -> Result<Request, SendError> {
    let client = json!({ "name": "farthing", "version": env!("CARGO_PKG_VERSION") });
    let initialize_message = rpc_request(
        "initialize",
        &json!({ "protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client }),
    );
    let request = Request { body: initialize_message.into(), ..request.clone() };
    let exchange = agent.wallet().sellers.send(&request, RequestCredentials::default()).await?;
    let mut connection = as_json_rpc(&Request { body: Default::default(), ..exchange.redirected.unwrap_or(request) });
    let (status, session) = (exchange.response.status(), exchange.response.headers().get(SESSION_HEADER).cloned());
    let initialize_result =
        RpcResponse::read(agent, &connection, exchange.response).await.ok().map(|reply_body| reply_body.json());
    let version = initialize_result.and_then(|initialize_result| {
        HeaderValue::try_from(initialize_result["result"]["protocolVersion"].as_str()?).ok()
    });
    let message = format!("The URL answered {status}, and not as an MCP server does. Check it, or leave out `tool`.");
    connection.headers.insert(VERSION_HEADER, version.ok_or_else(|| Rejection::new(Reason::HttpError, message))?);
    if let Some(session) = session {
        connection.headers.insert(SESSION_HEADER, session);
    }
    post(
        agent,
        &connection,
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        RequestCredentials::default(),
    )
    .await?;
    Ok(connection)
}
