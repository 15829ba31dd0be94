//! `/mcp`: stateless Streamable HTTP, authenticated by bearer token.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, ORIGIN, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use farthing_auth::Scopes;
use futures_util::{StreamExt, stream};
use rmcp::model::{CancelledNotificationMethod, CancelledNotificationParam, RequestId};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;

use super::server::Server;
use crate::api_error::{ApiError, with_store_timeout};
use crate::state::SharedState;
use crate::urls::{build_mcp_url, build_resource_metadata_url};

const MAX_REQUEST_BYTES: usize = 4 << 20;
const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

pub async fn handle_request(
    State(state): State<SharedState>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    if headers.get_all(ORIGIN).iter().any(|sender| *sender != state.origin) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "forbidden",
            "Pages of other origins may not call this wallet.",
        ));
    }
    let token = parse_bearer(headers);
    let lookup_permit = state.throttle.acquire_lookup_permit(peer, headers).await;
    let principal =
        with_store_timeout(state.services.auth.authenticate(token.unwrap_or_default(), &build_mcp_url(&state.origin)))
            .await?;
    drop(lookup_permit);
    let Some(principal) = principal else {
        state.throttle.check_unauthenticated_rate(peer, headers)?;
        return Ok(build_challenge(&state.origin, token.is_some()));
    };
    let _in_flight = state.throttle.acquire_agent_permit(&state.services.auth, &principal)?;
    let agent =
        with_store_timeout(state.services.wallet.get_account_by_id(principal.account)).await?.agent(&principal.agent);

    let (head, body) = request.into_parts();
    let body = to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|_| {
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too_large",
            "The request is over 4 MiB, or was cut off. Send less.",
        )
    })?;
    if let Some(id) = parse_cancelled_id(&body) {
        with_store_timeout(agent.cancel_call(&id.to_string())).await?;
    }
    let (request, start_time) = (Request::from_parts(head, Body::from(body)), state.services.wallet.now());

    let server = Server::hosted(
        &state.services,
        agent,
        principal.scopes,
        state.extra_instructions.clone(),
        state.console.clone(),
        state.metrics.clone(),
    );
    let pending_deliveries = server.pending_deliveries.clone();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, build_transport_config(&state));
    Ok(service
        .handle(request)
        .await
        .into_response()
        .map(|body| on_body_end(body, move || pending_deliveries.acknowledge_all(start_time))))
}

/// With no sessions, rmcp drops a cancellation, and the official client keeps its first request open.
fn parse_cancelled_id(message: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Notification {
        method: CancelledNotificationMethod,
        params: CancelledNotificationParam,
    }
    let Notification { method: CancelledNotificationMethod, params } = serde_json::from_slice(message).ok()?;
    params.request_id
}

/// Runs `callback` after the last chunk. The body is polled to its end only while the connection accepts data.
fn on_body_end(body: Body, callback: impl FnOnce() + Send + 'static) -> Body {
    let end = stream::once(async move {
        callback();
        Ok(Bytes::new())
    });
    Body::from_stream(body.into_data_stream().chain(end))
}

fn build_transport_config(state: &SharedState) -> StreamableHttpServerConfig {
    let public_host = state.services.wallet.settings.public_url.as_ref().and_then(|url| url.host_str());
    StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_REQUEST_BYTES)
        .with_allowed_hosts(LOOPBACK_HOSTS.into_iter().chain(public_host))
}

fn parse_bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A 401 response whose `WWW-Authenticate` header points to the OAuth metadata.
fn build_challenge(origin: &str, had_token: bool) -> Response {
    let (error, message) = if had_token {
        (
            r#"error="invalid_token", "#,
            "This token is unknown, expired or revoked. Connect again, or ask for a new one.",
        )
    } else {
        ("", "Connect by OAuth, or send a token from `farthing token create` as `Authorization: Bearer TOKEN`.")
    };
    let (metadata, scopes) = (build_resource_metadata_url(origin), Scopes::ALL);
    let header = format!(r#"Bearer {error}resource_metadata="{metadata}", scope="{scopes}""#);
    ([(WWW_AUTHENTICATE, header)], ApiError::new(StatusCode::UNAUTHORIZED, "invalid_token", message)).into_response()
}
