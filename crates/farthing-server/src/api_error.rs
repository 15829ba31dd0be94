//! HTTP errors in OAuth's JSON format.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// Bounds the wait for an unresponsive database.
const STORE_TIMEOUT: Duration = Duration::from_secs(8);

pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn bad_request(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn too_many(limit: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", format!("{limit}. Wait a second and try again."))
    }

    pub fn store_unavailable() -> Self {
        let message = "The wallet's database is not available, so this request signed nothing. Repeat it shortly.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable", message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let is_transient = matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        let body = Json(json!({ "error": self.code, "error_description": self.message }));
        (self.status, [(CACHE_CONTROL, "no-store")], is_transient.then_some([(RETRY_AFTER, "1")]), body).into_response()
    }
}

/// Awaits `operation` for up to `STORE_TIMEOUT`. The cause is only logged, since the client may be unauthenticated.
pub async fn with_store_timeout<T>(operation: impl Future<Output = Result<T, impl ToString>>) -> Result<T, ApiError> {
    let cause = match tokio::time::timeout(STORE_TIMEOUT, operation).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("the store operation timed out after {STORE_TIMEOUT:?}"),
    };
    tracing::error!(cause, "the ledger is not available");
    Err(ApiError::store_unavailable())
}
