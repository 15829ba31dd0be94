//! The OAuth 2.1 endpoints that programs call. The one that people see is the console's consent page.

use axum::extract::rejection::{FormRejection, JsonRejection};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use farthing_auth::{ACCESS_LIFETIME, ClientMetadata, Proof, Scopes, TokenRequest};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api_error::{ApiError, with_store_timeout};
use crate::state::SharedState;
use crate::urls::{AUTHORIZE, RESOURCE_METADATA, build_mcp_url, build_resource_metadata_url, is_our_resource};

const TOKEN: &str = "/oauth/token";
const REGISTER: &str = "/oauth/register";
const REVOKE: &str = "/oauth/revoke";
const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
const MAX_REQUEST_BYTES: usize = 16 << 10;

pub fn build_routes() -> Router<SharedState> {
    Router::new()
        .route(RESOURCE_METADATA, get(get_resource_metadata))
        .route(&build_resource_metadata_url(""), get(get_resource_metadata))
        .route("/.well-known/oauth-authorization-server", get(get_server_metadata))
        .route(REGISTER, post(register_client))
        .route(TOKEN, post(exchange_token))
        .route(REVOKE, post(revoke_token))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
}

/// RFC 9728.
async fn get_resource_metadata(State(state): State<SharedState>) -> Json<Value> {
    Json(json!({
        "resource": build_mcp_url(&state.origin),
        "resource_name": "farthing",
        "authorization_servers": [state.origin],
        "scopes_supported": Scopes::ALL,
        "bearer_methods_supported": ["header"],
    }))
}

/// RFC 8414.
async fn get_server_metadata(State(state): State<SharedState>) -> Json<Value> {
    let build_url = |path: &str| format!("{}{path}", state.origin);
    Json(json!({
        "issuer": state.origin,
        "authorization_endpoint": build_url(AUTHORIZE),
        "token_endpoint": build_url(TOKEN),
        "registration_endpoint": build_url(REGISTER),
        "revocation_endpoint": build_url(REVOKE),
        "scopes_supported": Scopes::ALL,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    }))
}

/// RFC 7591. Every client is public, whatever it asks to be.
async fn register_client(
    State(state): State<SharedState>,
    metadata: Result<Json<ClientMetadata>, JsonRejection>,
) -> Result<impl IntoResponse, ApiError> {
    let Json(metadata) =
        metadata.map_err(|error| ApiError::bad_request("invalid_client_metadata", error.body_text()))?;
    let client = state.services.auth.register_client(metadata);
    let client = client.map_err(|rejection| ApiError::bad_request("invalid_redirect_uri", rejection.message))?;
    let registered = json!({
        "client_id": client.id,
        "client_id_issued_at": state.services.wallet.now().seconds(),
        "client_name": client.name(),
        "redirect_uris": client.metadata.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    Ok((StatusCode::CREATED, [(CACHE_CONTROL, "no-store")], Json(registered)))
}

#[derive(Deserialize)]
struct TokenForm {
    grant_type: String,
    client_id: Option<String>,
    resource: Option<String>,
    code: Option<String>,
    code_verifier: Option<String>,
    redirect_uri: Option<String>,
    refresh_token: Option<String>,
}

async fn exchange_token(
    State(state): State<SharedState>,
    form: Result<Form<TokenForm>, FormRejection>,
) -> Result<impl IntoResponse, ApiError> {
    let Form(form) = form.map_err(to_invalid_request)?;
    let (token, proof) = match form.grant_type.as_str() {
        "authorization_code" => {
            let verifier = require_field("code_verifier", &form.code_verifier)?;
            (require_field("code", &form.code)?, Proof::Code { verifier, redirect_uri: form.redirect_uri.as_deref() })
        }
        "refresh_token" => {
            (require_field("refresh_token", &form.refresh_token)?, Proof::Refresh { grace: state.refresh_grace })
        }
        _ => return Err(ApiError::bad_request("unsupported_grant_type", "Use authorization_code or refresh_token.")),
    };
    let resource = build_mcp_url(&state.origin);
    if !is_our_resource(&state.origin, form.resource.as_deref()) {
        return Err(ApiError::bad_request("invalid_target", format!("The only resource here is {resource}.")));
    }
    let token_request =
        TokenRequest { client_id: require_field("client_id", &form.client_id)?, resource: &resource, token, proof };
    let tokens = with_store_timeout(state.services.auth.exchange_token(token_request)).await?.ok_or_else(|| {
        ApiError::bad_request(
            "invalid_grant",
            "This grant is unknown, used, expired or another's. Ask for consent again.",
        )
    })?;
    let issued = json!({
        "access_token": *tokens.access,
        "token_type": "Bearer",
        "expires_in": ACCESS_LIFETIME.as_secs(),
        "refresh_token": *tokens.refresh,
        "scope": tokens.scopes.to_string(),
    });
    Ok(([(CACHE_CONTROL, "no-store")], Json(issued)))
}

#[derive(Deserialize)]
struct Revocation {
    token: String,
}

/// RFC 7009. An unknown token is no error.
async fn revoke_token(
    State(state): State<SharedState>,
    form: Result<Form<Revocation>, FormRejection>,
) -> Result<(), ApiError> {
    with_store_timeout(state.services.auth.revoke_grant(&form.map_err(to_invalid_request)?.token)).await
}

fn require_field<'a>(name: &str, value: &'a Option<String>) -> Result<&'a str, ApiError> {
    value.as_deref().ok_or_else(|| ApiError::bad_request("invalid_request", format!("{name} is missing.")))
}

fn to_invalid_request(error: FormRejection) -> ApiError {
    ApiError::bad_request("invalid_request", error.body_text())
}
