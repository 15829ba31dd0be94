//! The endpoints that transfer.js calls.

use axum::Json;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use super::IdParam;
use crate::console::error::ScriptResult;
use crate::console::owner::VerifiedForm;

/// Only one of concurrent requests gets `maySign: true`.
pub async fn begin_signing(Path(IdParam { id }): Path<IdParam>, VerifiedForm(owner, _): VerifiedForm) -> ScriptResult {
    Ok(Json(json!({ "maySign": owner.account.begin_signing(&id).await? })).into_response())
}

pub async fn cancel_signing(Path(IdParam { id }): Path<IdParam>, VerifiedForm(owner, _): VerifiedForm) -> ScriptResult {
    owner.account.cancel_signing(&id).await?;
    Ok(Json(json!({})).into_response())
}

#[derive(Deserialize)]
pub struct SubmitForm {
    hash: String,
}

pub async fn submit_transfer(
    Path(IdParam { id }): Path<IdParam>,
    VerifiedForm(owner, form): VerifiedForm<SubmitForm>,
) -> ScriptResult {
    owner.account.submit_transfer(&id, &form.hash).await?;
    Ok(Json(json!({})).into_response())
}
