//! `/healthz` and `/metrics`. They have no rate limit, since a prober treats a rejected request as an outage.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::api_error::{ApiError, with_store_timeout};
use crate::state::SharedState;
use crate::throttle::FORWARDED_FOR;

async fn is_store_up(state: &SharedState) -> bool {
    let wallet = state.services.wallet.clone();
    state.health_check.join_or_start(async move { with_store_timeout(wallet.check_store()).await.is_ok() }).await
}

pub async fn get_health(State(state): State<SharedState>) -> Result<Json<Value>, ApiError> {
    is_store_up(&state).await.then(|| Json(json!({ "status": "ok" }))).ok_or_else(ApiError::store_unavailable)
}

pub async fn get_metrics(State(state): State<SharedState>) -> Response {
    let is_store_up = is_store_up(&state).await;
    let text = state.metrics.render(state.throttle.count_calls_in_flight(), is_store_up);
    ([(header::CONTENT_TYPE, crate::metrics::CONTENT_TYPE)], text).into_response()
}

/// Serves only direct local requests: no proxy, and no foreign `Host` (DNS rebinding).
pub async fn get_local_metrics(State(state): State<SharedState>, headers: HeaderMap) -> Response {
    let is_direct = !headers.contains_key(FORWARDED_FOR)
        && headers
            .get(header::HOST)
            .is_some_and(|name| state.origin.strip_prefix("http://").is_some_and(|ours| name == ours));
    if state.is_local && is_direct {
        return get_metrics(State(state)).await;
    }
    let message = "Metrics are not public. `farthing serve --metrics-listen ADDR` gives them an address of their own.";
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message).into_response()
}
