//! Code shared by all sellers. A seller's handler is a function from a [`Sale`] to a [`SellerResult`].

mod bazaar;
mod log;
mod mcp;
mod mpp;
mod registry;
mod request;
mod sale;
mod seller;
mod terms;
mod x402;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub use self::bazaar::{Catalogue, infer_schema};
pub use self::log::{RecordedRequest, RequestLog};
pub use self::mcp::Transport;
pub use self::registry::SellerRegistry;
pub use self::request::SellerRequest;
pub use self::sale::{PAYMENT_REQUIRED, Receipt, Sale};
pub use self::seller::Seller;
pub use self::terms::Terms;

/// A handler's result, so that `?` returns the error response of the step that failed.
pub type SellerResult = Result<Response, ErrorResponse>;

/// An error or challenge response that ends a sale early.
pub struct ErrorResponse(Box<Response>);

impl ErrorResponse {
    pub fn new(status: StatusCode, error: &str) -> ErrorResponse {
        ErrorResponse::with((status, Json(json!({ "error": error }))))
    }

    fn with(response: impl IntoResponse) -> ErrorResponse {
        ErrorResponse(Box::new(response.into_response()))
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        *self.0
    }
}
