//! The Machine Payments Protocol's `charge`, from the seller's side.

use std::sync::LazyLock;

use alloy_primitives::{B256, keccak256};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sale;
use super::sale::{MatchedPayment, PAYMENT_REQUIRED, PaymentMetadata, WireReceipt};
use crate::chains::evm::CHAIN_ID;
use crate::chains::solana::programs;
use crate::facilitator::{PaymentKind, Reason, Requirements, require};
use crate::{Chain, usd};

pub const META_KEY: &str = "org.paymentauth/credential";
const MALFORMED: Reason = "malformed-credential";
const INVALID_CHALLENGE: Reason = "invalid-challenge";
const EXPIRED: Reason = "payment-expired";

/// The key for challenge ids, so that a seller can verify its own challenges without storing them.
static SECRET: LazyLock<B256> = LazyLock::new(|| B256::new(rand::random()));

/// A buyer's response to a challenge. An unparsable one becomes the default value, which is rejected as malformed.
#[derive(Deserialize, Default)]
pub struct Credential {
    challenge: Value,
    payload: Value,
    source: Option<String>,
}

impl Credential {
    pub fn from_headers(headers: &HeaderMap) -> Option<Credential> {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let json = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
        scheme.eq_ignore_ascii_case("payment").then(|| serde_json::from_slice(&json).unwrap_or_default())
    }

    pub fn from_meta(meta: &Value) -> Option<Credential> {
        Some(Credential::deserialize(meta.get(META_KEY)?).unwrap_or_default())
    }

    pub fn from_sale(sale: &Sale) -> Option<Credential> {
        let credential = match &sale.request.call {
            Some(call) => Credential::from_meta(&call.meta),
            None => Credential::from_headers(&sale.request.headers),
        };
        credential.filter(|_| sale.terms.accepts_mpp())
    }

    /// The signed payload, in the x402 format that the facilitator parses.
    pub fn signed_payload(&self) -> Value {
        match self.payload.get("signature") {
            Some(signature) => json!({ "signature": signature, "authorization": self.payload }),
            None => self.payload.clone(),
        }
    }

    /// Checks that this credential matches an unexpired challenge of `sale`.
    pub fn match_offer(&self, sale: &Sale) -> Result<MatchedPayment, Reason> {
        let Credential { challenge: echo, payload, source } = self;
        require(echo.is_object() && payload.is_object(), MALFORMED)?;
        let (expires, opaque) = echo["expires"].as_str().zip(echo["opaque"].as_str()).ok_or(INVALID_CHALLENGE)?;
        let is_echoed = |requirements: &Requirements| {
            let issued = issue_challenge(sale, requirements, expires, opaque);
            ["id", "realm", "method", "intent", "request"].iter().all(|&name| echo[name] == issued[name])
        };
        let requirements = list_offers(sale).find(is_echoed).ok_or(INVALID_CHALLENGE)?;
        require(expires.parse().is_ok_and(|expires: Timestamp| expires > chain_time_after(sale, 0)), EXPIRED)?;
        match requirements.chain {
            Chain::Evm => {
                require(payload["type"] == "authorization", MALFORMED)?;
                let nonce = keccak256(json!([echo["id"], echo["realm"]]).to_string());
                require(payload["nonce"] == nonce.to_string(), "EVM authorization challenge hash mismatch")?;
                let from = alloy_primitives::Address::deserialize(&payload["from"]).map_err(|_| MALFORMED)?;
                let payer = format!("did:pkh:eip155:{CHAIN_ID}:{from}");
                require(source.as_ref().is_none_or(|source| *source == payer), "EVM authorization source mismatch")?;
            }
            Chain::Solana => require(payload["type"] == "transaction", MALFORMED)?,
        }
        Ok(MatchedPayment {
            payload: self.signed_payload(),
            requirements,
            challenge_id: echo["id"].as_str().map(str::to_owned),
        })
    }
}

/// The 402 response, with a new challenge for each chain.
pub fn build_challenge(sale: &Sale, error: &str) -> Response {
    let expires = format!("{:.3}", chain_time_after(sale, sale.terms.max_timeout_seconds));
    let opaque = encode(json!({ "_mppx_nonce": B256::new(rand::random()) }));
    let challenges: Vec<_> =
        list_offers(sale).map(|requirements| issue_challenge(sale, &requirements, &expires, &opaque)).collect();
    let kind = match error {
        PAYMENT_REQUIRED => "payment-required",
        MALFORMED | INVALID_CHALLENGE | EXPIRED => error,
        _ => "verification-failed",
    };
    let problem = json!({
        "type": format!("https://paymentauth.org/problems/{kind}"),
        "title": kind.replace('-', " "),
        "status": StatusCode::PAYMENT_REQUIRED.as_u16(),
        "detail": error,
    });
    let authenticate: Vec<_> =
        challenges.iter().map(|challenge| (WWW_AUTHENTICATE, format_header(challenge))).collect();
    let data = json!({ "httpStatus": problem["status"], "challenges": challenges, "problem": problem });
    let metadata = PaymentMetadata::MppChallenge { is_rejection: error != PAYMENT_REQUIRED, data };
    let headers = [(CONTENT_TYPE, "application/problem+json"), (CACHE_CONTROL, "no-store")];
    (StatusCode::PAYMENT_REQUIRED, headers, AppendHeaders(authenticate), Extension(metadata), Json(problem))
        .into_response()
}

pub fn build_receipt(matched: &MatchedPayment, transaction: &str) -> WireReceipt {
    let mut message = json!({
        "status": "success",
        "method": method_name(matched.requirements.chain),
        "timestamp": format!("{:.3}", Timestamp::now()),
        "reference": transaction,
    });
    let header = ("payment-receipt", encode(message.clone()));
    message["challengeId"] = json!(matched.challenge_id);
    WireReceipt { header, meta: json!({ "org.paymentauth/receipt": message }) }
}

fn list_offers(sale: &Sale) -> impl Iterator<Item = Requirements> {
    sale.terms.list_requirements(PaymentKind::Mpp)
}

/// A challenge in the format of the sale's transport. Its id binds it to the terms and the resource.
fn issue_challenge(sale: &Sale, requirements: &Requirements, expires: &str, opaque: &str) -> Value {
    let (request, charge_request) = (&sale.request, build_charge_request(sale, requirements));
    let mut challenge = json!({
        "realm": request.host(),
        "method": method_name(requirements.chain),
        "intent": "charge",
        "request": if request.call.is_some() { charge_request } else { json!(encode(charge_request)) },
        "description": sale.terms.description,
        "expires": expires,
        "opaque": opaque,
    });
    let id_preimage = json!([*SECRET, request.uri.path(), request.call.as_ref().map(|call| &call.tool), challenge]);
    challenge["id"] = json!(BASE64_URL_SAFE_NO_PAD.encode(keccak256(id_preimage.to_string())));
    challenge
}

fn build_charge_request(Sale { facilitator, .. }: &Sale, requirements: &Requirements) -> Value {
    let mut charge_request = json!({
        "amount": requirements.amount_atomic.to_string(),
        "currency": facilitator.asset(requirements.chain),
        "recipient": facilitator.pay_to(requirements.chain),
    });
    charge_request["methodDetails"] = match requirements.chain {
        Chain::Evm => json!({ "chainId": CHAIN_ID, "credentialTypes": ["authorization"], "decimals": usd::DECIMALS }),
        Chain::Solana => json!({
            "network": "devnet",
            "decimals": usd::DECIMALS,
            "tokenProgram": programs::TOKEN.to_string(),
            "feePayer": true,
            "feePayerKey": facilitator.fee_payer(),
        }),
    };
    if let Some(memo) = &requirements.memo {
        charge_request["externalId"] = json!(memo);
    }
    charge_request
}

fn method_name(chain: Chain) -> &'static str {
    match chain {
        Chain::Evm => "evm",
        Chain::Solana => "solana",
    }
}

/// The chain time `seconds` from now.
fn chain_time_after(sale: &Sale, seconds: u64) -> Timestamp {
    let unix_seconds = sale.unix_seconds().saturating_add(seconds).try_into().unwrap_or(i64::MAX);
    Timestamp::from_second(unix_seconds).unwrap_or(Timestamp::MAX)
}

/// For text without control characters, a JSON string is also an HTTP quoted string.
fn format_header(challenge: &Value) -> String {
    let parameters = challenge.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={value}"));
    format!("Payment {}", parameters.collect::<Vec<_>>().join(", "))
}

/// With ASCII keys and small integers, sorted compact JSON is RFC 8785's canonical form.
fn encode(mut message: Value) -> String {
    message.sort_all_objects();
    BASE64_URL_SAFE_NO_PAD.encode(message.to_string())
}
