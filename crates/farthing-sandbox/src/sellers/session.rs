//! A seller that is paid once, and then accepts the payer's signed `clawpay/1.1` session token.

use std::collections::HashMap;
use std::sync::Arc;

use alloy_primitives::Address;
use axum::Json;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::signatures::recover_eip191_signer;
use crate::Chain;
use crate::facilitator::{Reason, require};
use crate::selling::{Sale, Seller, SellerRegistry, SellerResult, Terms};

const TOKEN_VERSION: &str = "clawpay/1.1";
const MALFORMED: Reason = "malformed";

/// The payer of each transaction.
type Payers = Mutex<HashMap<String, String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claims {
    version: String,
    session_id: String,
    wallet_address: Address,
    endpoint: String,
    scope: Scope,
    expires_at: u64,
    payment_tx_hash: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Exact,
    Prefix,
}

pub fn register_routes(registry: &mut SellerRegistry) {
    let description = "Data that one payment unlocks for the life of a signed session";
    let terms = Terms { amount_atomic: 10_000, ..Terms::new(&[Chain::Evm], "Session data", description) };
    let payers = Arc::<Payers>::default();
    let seller = Seller::new(terms, move |sale| sell_session_data(sale, payers.clone()));
    for path in ["/session", "/session/", "/session/{*rest}"] {
        registry.add_route(None, path, seller.clone());
    }
    registry.add_listed_route(None, "/session/data", seller);
}

async fn sell_session_data(sale: Sale, payers: Arc<Payers>) -> SellerResult {
    let request = &sale.request;
    let data = |auth_method| {
        Json(json!({ "url": request.uri.to_string(), "method": request.method.as_str(), "admittedBy": auth_method }))
    };
    let rejection_header = match request.header("x-session-token").map(|token| check_token(&sale, token, &payers)) {
        Some(Ok(())) => return Ok(data("session").into_response()),
        Some(Err(reason)) => Some([("x-session-refused", reason)]),
        None => None,
    };
    let result = sale.verify_and_settle().await.map(|receipt| {
        payers.lock().insert(receipt.transaction.clone(), receipt.payer.clone());
        receipt.attach_to(data("payment"))
    });
    Ok((rejection_header, result).into_response())
}

fn check_token(sale: &Sale, token: &str, payers: &Payers) -> Result<(), Reason> {
    let (encoded, signature) = token.split_once('.').ok_or(MALFORMED)?;
    let message = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| MALFORMED)?;
    let claims: Claims = serde_json::from_slice(&message).map_err(|_| MALFORMED)?;
    let (request, wallet) = (&sale.request, Some(claims.wallet_address));
    require(claims.version == TOKEN_VERSION, "wrong-version")?;
    require(recover_eip191_signer(&message, signature) == wallet, "bad-signature")?;
    require(request.header("x-session-wallet").and_then(|text| text.parse().ok()) == wallet, "wrong-wallet")?;
    require(request.header("payment-session") == Some(&claims.session_id), "wrong-session-id")?;
    require(sale.unix_seconds() < claims.expires_at, "expired")?;
    require(claims.covers(&request.url()), "out-of-scope")?;
    require(payers.lock().get(&claims.payment_tx_hash) == Some(&claims.wallet_address.to_string()), "not-paid")
}

impl Claims {
    fn covers(&self, url: &str) -> bool {
        let to_directory_url = |url: &str| format!("{}/", url.split('?').next().unwrap_or(url).trim_end_matches('/'));
        match self.scope {
            Scope::Exact => url == self.endpoint,
            Scope::Prefix => to_directory_url(url).starts_with(&to_directory_url(&self.endpoint)),
        }
    }
}
