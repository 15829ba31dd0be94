//! x402, versions 1 and 2, from the seller's side.

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::sale::{MatchedPayment, PaymentMetadata, WireReceipt};
use super::{Sale, Terms, bazaar};
use crate::facilitator::{ALLOWANCE_REQUIRED, Facilitator, PaymentKind, Reason, Requirements, SPONSORING, require};

pub const META_KEY: &str = "x402/payment";

/// The fields of an extension that differ from one challenge to the next.
const VOLATILE_FIELDS: [&str; 3] = ["nonce", "issuedAt", "expirationTime"];

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V1 = 1,
    V2 = 2,
}

impl Version {
    pub fn of(kind: PaymentKind) -> Version {
        if kind == PaymentKind::ExactV1 { Version::V1 } else { Version::V2 }
    }
}

/// A payment header's contents, in either version.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Payment {
    x402_version: u8,
    scheme: Value,
    network: Value,
    accepted: Value,
    payload: Value,
    pub extensions: Value,
}

impl Payment {
    pub fn decode(header: &HeaderValue) -> Option<Payment> {
        serde_json::from_slice(&BASE64_STANDARD.decode(header).ok()?).ok()
    }

    pub fn from_meta(meta: &Value) -> Option<Payment> {
        Payment::deserialize(meta.get(META_KEY)?).ok()
    }

    /// The sale's payment. Like the official sellers, returns `None` if it is unparsable or in the other version's
    /// header.
    pub fn from_sale(sale: &Sale) -> Option<Payment> {
        let version = Version::of(sale.terms.x402_kind()?);
        match &sale.request.call {
            Some(call) => Payment::from_meta(&call.meta),
            None => Payment::decode(sale.request.headers.get(payment_header_name(version))?),
        }
    }

    /// The signed payload, including the EIP-2612 permit if there is one and `with_permit` is set.
    pub fn signed_payload(&self, with_permit: bool) -> Value {
        let mut payload = self.payload.as_object().cloned().unwrap_or_default();
        let permit = with_permit.then(|| &self.extensions[SPONSORING]["info"]);
        payload.insert(SPONSORING.to_owned(), json!(permit));
        payload.into()
    }

    /// Finds the offer of `sale` that this payment accepts.
    pub fn match_offer(&self, sale: &Sale) -> Result<MatchedPayment, Reason> {
        let kind = sale.terms.x402_kind().filter(|&kind| self.x402_version == Version::of(kind) as u8);
        let mut offered = sale.terms.list_requirements(kind.ok_or("invalid_x402_version")?);
        let requirements =
            offered.find(|offer| self.accepts_offer(sale, offer)).ok_or("No matching payment requirements")?;
        require(self.echoes_extensions_of(&sale.terms), "extension_echo_mismatch")?;
        let payload = self.signed_payload(sale.terms.extensions.contains_key(SPONSORING));
        Ok(MatchedPayment { payload, requirements, challenge_id: None })
    }

    fn accepts_offer(&self, sale: &Sale, requirements: &Requirements) -> bool {
        let mut offer = build_offer(&sale.facilitator, &sale.terms, &sale.request.url(), requirements);
        match Version::of(requirements.kind) {
            Version::V1 => self.scheme == offer["scheme"] && self.network == offer["network"],
            // A buyer may add fields to `extra`. All other fields must be echoed unchanged.
            Version::V2 => {
                let extra = std::mem::replace(&mut offer["extra"], self.accepted["extra"].clone());
                self.accepted == offer && contains(&self.accepted["extra"], &extra)
            }
        }
    }

    /// A buyer may omit an extension or add fields to it, but not change existing fields.
    fn echoes_extensions_of(&self, terms: &Terms) -> bool {
        terms.extensions.iter().all(|(name, advertised)| {
            let fields = advertised["info"].as_object().into_iter().flatten();
            let mut fixed = fields.filter(|(field, _)| !VOLATILE_FIELDS.contains(&field.as_str()));
            self.extensions
                .get(name)
                .is_none_or(|echo| fixed.all(|(field, value)| contains(&echo["info"][field], value)))
        })
    }
}

pub fn find_payment_header(headers: &HeaderMap) -> Option<&HeaderValue> {
    [Version::V2, Version::V1].into_iter().find_map(|version| headers.get(payment_header_name(version)))
}

/// The challenge response.
pub fn build_challenge(sale: &Sale, kind: PaymentKind, error: &str) -> Response {
    let (Sale { terms, request, facilitator }, version) = (sale, Version::of(kind));
    let url = request.call.as_ref().map_or_else(|| request.url(), |call| format!("mcp://tool/{}", call.tool));
    let accepts = build_accepts(facilitator, terms, kind, &url);
    let mut challenge = json!({ "x402Version": version as u8, "error": error, "accepts": accepts });
    if version == Version::V1 {
        return (StatusCode::PAYMENT_REQUIRED, Json(challenge)).into_response();
    }
    challenge["resource"] =
        json!({ "url": url, "serviceName": terms.name, "description": terms.description, "mimeType": terms.mime_type });
    if !terms.extensions.is_empty() {
        challenge["extensions"] = json!(terms.extensions);
    }
    let status =
        if error == ALLOWANCE_REQUIRED { StatusCode::PRECONDITION_FAILED } else { StatusCode::PAYMENT_REQUIRED };
    let header = ("payment-required", encode(&challenge));
    (status, [header], Extension(PaymentMetadata::X402Challenge(challenge)), Json(json!({}))).into_response()
}

/// The settlement response. `outcome` is the transaction id or the failure reason.
pub fn build_receipt(requirements: &Requirements, payer: &str, outcome: Result<&str, Reason>) -> WireReceipt {
    let mut settlement = json!({
        "success": outcome.is_ok(),
        "transaction": outcome.unwrap_or_default(),
        "network": network(requirements),
        "payer": payer,
    });
    match outcome {
        Err(reason) => settlement["errorReason"] = json!(reason),
        Ok(_) if requirements.kind == PaymentKind::Upto => {
            settlement["amount"] = json!(requirements.charge.to_string())
        }
        Ok(_) => {}
    }
    let name = match Version::of(requirements.kind) {
        Version::V1 => "x-payment-response",
        Version::V2 => "payment-response",
    };
    WireReceipt { header: (name, encode(&settlement)), meta: json!({ "x402/payment-response": settlement }) }
}

/// The 402 for a payment that was verified and then did not settle.
pub fn build_settlement_failure(requirements: &Requirements, payer: &str, reason: Reason) -> Response {
    (StatusCode::PAYMENT_REQUIRED, [build_receipt(requirements, payer, Err(reason)).header], Json(json!({})))
        .into_response()
}

/// The `accepts` array for `url`.
pub fn build_accepts(facilitator: &Facilitator, terms: &Terms, kind: PaymentKind, url: &str) -> Value {
    terms.list_requirements(kind).map(|requirements| build_offer(facilitator, terms, url, &requirements)).collect()
}

fn build_offer(facilitator: &Facilitator, terms: &Terms, url: &str, requirements: &Requirements) -> Value {
    let mut offer = json!({
        "scheme": if requirements.kind == PaymentKind::Upto { "upto" } else { "exact" },
        "network": network(requirements),
        "asset": facilitator.asset(requirements.chain),
        "payTo": facilitator.pay_to(requirements.chain),
        "maxTimeoutSeconds": terms.max_timeout_seconds,
        "extra": facilitator.build_extra(requirements),
    });
    let amount = json!(requirements.amount_atomic.to_string());
    match Version::of(requirements.kind) {
        Version::V1 => {
            offer["maxAmountRequired"] = amount;
            offer["resource"] = json!(url);
            offer["description"] = json!(terms.description);
            offer["mimeType"] = json!(terms.mime_type);
            if let Some(declaration) = terms.extensions.get(bazaar::EXTENSION) {
                offer["outputSchema"] = declaration["info"].clone();
            }
        }
        Version::V2 => offer["amount"] = amount,
    }
    offer
}

fn payment_header_name(version: Version) -> &'static str {
    match version {
        Version::V1 => "x-payment",
        Version::V2 => "payment-signature",
    }
}

fn network(requirements: &Requirements) -> &'static str {
    match Version::of(requirements.kind) {
        Version::V1 => requirements.chain.network_name(),
        Version::V2 => requirements.chain.caip2(),
    }
}

fn encode(message: &Value) -> String {
    BASE64_STANDARD.encode(message.to_string())
}

/// Whether `actual` has every field of `expected`, at every depth.
fn contains(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, value)| contains(&actual[name], value)),
        _ => actual == expected,
    }
}
