//! The three things that a purchase can be for, behind one call: an HTTP request, a tool on an MCP server, and a
//! plain transfer.

mod http;
mod rpc_response;
mod tool;
mod transfer;

use farthing_core::Network;
use farthing_http::{RequestCredentials, SendError, digest};
use farthing_protocol::redaction::{SecretMask, mask_credentials};
use farthing_protocol::{Credential, InvalidChallenge, Paywall, Receipt};
use serde_json::Value;
use url::Url;

pub use self::tool::ToolCall;
pub use self::transfer::Transfer;
pub(crate) use self::transfer::check_amount;
use crate::response::DownloadOptions;
use crate::{Agent, Request, StoredResponse};

/// What is asked for. It may hold a caller's secrets, so it has no `Debug`.
#[derive(Clone)]
pub enum PurchaseTarget {
    Http(Request),
    Tool(Box<ToolCall>),
    Transfer(Transfer),
}

/// The credentials that are sent with a request.
#[derive(Default)]
pub(crate) struct CallCredentials<'a> {
    pub secrets: RequestCredentials<'a>,
    pub payment: Option<(&'a Credential, &'static Network)>,
    /// A secret among `secrets`, to be masked in the response.
    pub mask: Option<&'a SecretMask>,
}

/// A seller's response, classified.
pub(crate) struct SellerResponse {
    pub reply: Reply,
    pub receipt: Option<Receipt>,
    /// The target after redirects or an MCP handshake, if that differs from the caller's.
    pub resolved_target: Option<PurchaseTarget>,
}

pub(crate) enum Reply {
    Success(StoredResponse),
    Failure(StoredResponse),
    Paywall(Result<Box<Paywall>, InvalidChallenge>),
}

impl PurchaseTarget {
    /// The request, or else the named tool of the MCP server at its URL, with its body as the arguments.
    pub fn new(request: Request, tool: Option<&str>) -> Result<Self, farthing_core::outcome::Rejection> {
        Ok(match tool {
            Some(name) => Self::Tool(ToolCall::new(request, name)?.into()),
            None => Self::Http(request),
        })
    }

    /// The HTTP request behind it, if there is one.
    pub(crate) fn get_request(&self) -> Option<&Request> {
        match self {
            Self::Http(request) => Some(request),
            Self::Tool(call) => Some(&call.request),
            Self::Transfer(_) => None,
        }
    }

    /// Where its requests go.
    pub(crate) fn get_url(&self) -> Option<&Url> {
        let connection = if let Self::Tool(call) = self { call.connection.as_ref() } else { None };
        connection.or(self.get_request()).map(|request| &request.url)
    }

    /// How the ledger names it.
    pub(crate) fn get_resource(&self) -> String {
        match self {
            Self::Http(request) => mask_credentials(&request.url).into(),
            Self::Tool(call) => mask_credentials(&call.connection.as_ref().unwrap_or(&call.request).url).into(),
            Self::Transfer(transfer) => transfer.account_id(),
        }
    }

    pub(crate) fn get_method(&self) -> String {
        match self {
            Self::Http(request) => request.method.to_string(),
            Self::Tool(call) => format!("TOOL {}", call.name),
            Self::Transfer(_) => "SEND".into(),
        }
    }

    /// Equal for two calls that ask the same thing. The ledger stores it, so its inputs never change.
    pub(crate) fn compute_fingerprint(&self) -> [u8; 32] {
        match self {
            Self::Http(request) => request.fingerprint(),
            Self::Tool(call) => digest([&call.request.fingerprint()[..], call.name.as_bytes()]),
            Self::Transfer(transfer) => {
                let (amount, memo) = (transfer.terms.amount.to_string(), transfer.memo.as_deref().unwrap_or_default());
                digest([transfer.account_id().as_bytes(), amount.as_bytes(), memo.as_bytes()])
            }
        }
    }

    /// Whether making it twice does no more than making it once.
    pub(crate) fn is_safe(&self) -> bool {
        matches!(self, Self::Http(request) if request.method.is_safe())
    }

    /// `original` is the target as the caller gave it, under whose URL the response is stored.
    pub(crate) async fn call(
        &self,
        agent: &Agent,
        original: &Self,
        credentials: CallCredentials<'_>,
    ) -> Result<SellerResponse, SendError> {
        let options = DownloadOptions { resource: &original.get_resource(), mask: credentials.mask };
        match self {
            Self::Http(request) => http::call(agent, request, options, credentials).await,
            Self::Tool(call) => call.send(agent, options, credentials).await,
            Self::Transfer(transfer) => {
                let paywall = Paywall::direct(transfer.terms.clone(), transfer.memo.clone());
                Ok(SellerResponse { reply: Reply::Paywall(Ok(paywall.into())), receipt: None, resolved_target: None })
            }
        }
    }

    /// The tools at this address, if an HTTP request has been aimed at what is really an MCP server.
    pub(crate) async fn list_tools_if_mcp(&self, agent: &Agent, status: u16) -> Option<Value> {
        match self {
            Self::Http(request) if matches!(status, 400 | 405 | 406) => tool::list_tools(agent, request).await,
            _ => None,
        }
    }
}

impl From<Request> for PurchaseTarget {
    fn from(request: Request) -> Self {
        Self::Http(request)
    }
}
