//! The outbound HTTP client: address rules, redirects and bounded bodies. It knows nothing of payments.

mod address;
mod client;
mod outbound;
mod request;
mod resolver;

pub use address::{Access, AllowedHost, classify_access};
pub use client::{Clients, Failure, Transport, get_root_cause, read_date, read_retry_after, read_up_to};
pub use outbound::{Exchange, OutboundClient, RequestCredentials, SendError, unreachable_error};
pub use request::{MAX_BODY_BYTES, Request, digest};
