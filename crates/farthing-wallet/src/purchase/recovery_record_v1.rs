//! Version 1 of the JSON in the `envelope` column.
//!
//! Released ledgers contain it, so no name here may change: a new format needs new types. It shares no type with the
//! API, and unknown fields are errors, so that a mismatch cannot read as an absent value.

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_core::retry::RetryProfile;
use farthing_core::signing::NonceSpace;
use farthing_core::{Network, Scheme, Terms, Timestamp};
use farthing_protocol::Credential;
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::recovery_record::{RecoveryRecord, SignedRequest};
use super::{Access, Order};
use crate::{PurchaseTarget, Request, SessionTerms, ToolCall, Transfer};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RecoveryRecordV1 {
    order: OrderV1,
    sent: Option<SignedRequestV1>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OrderV1 {
    #[serde(rename = "errand")]
    target: TargetV1,
    /// In decimal dollars.
    max_usd: Option<String>,
    request_key: Option<String>,
    access: AccessV1,
}

#[derive(Serialize, Deserialize)]
enum AccessV1 {
    ReuseOrPay,
    Pay,
    /// Its terms are in the table `session_orders`.
    PayForSession,
    Session(String),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) enum TargetV1 {
    Http(RequestV1),
    Tool { request: RequestV1, name: String, connection: Option<RequestV1> },
    Transfer { terms: TermsV1, memo: Option<String> },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RequestV1 {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body_base64: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TermsV1 {
    amount_usd: String,
    amount_atomic: String,
    /// A CAIP-2 id.
    network: String,
    asset: String,
    pay_to: String,
    scheme: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SignedRequestV1 {
    moved: Option<TargetV1>,
    credential: CredentialV1,
    offer: String,
    /// In decimal dollars.
    amount: String,
    expires_at_ms: i64,
    slot_kind: Option<NonceSpaceV1>,
    is_sequential: bool,
    is_idempotent: bool,
    offers_sign_in: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
enum CredentialV1 {
    Header {
        name: String,
        value: String,
    },
    Meta {
        key: String,
        value: Value,
    },
    /// Its content is not read: what is broadcast is in the table `outbox`.
    Direct(Value),
}

#[derive(Serialize, Deserialize)]
enum NonceSpaceV1 {
    Eip3009,
    Permit2,
}

impl RecoveryRecordV1 {
    pub fn encode(order: &Order, sent: Option<&SignedRequest>) -> Self {
        let order = OrderV1 {
            target: TargetV1::encode(&order.target),
            max_usd: order.max_usd.map(|amount| amount.to_string()),
            request_key: order.request_key.clone(),
            access: match &order.access {
                Access::ReuseOrPay => AccessV1::ReuseOrPay,
                Access::Pay => AccessV1::Pay,
                Access::PayForSession(_) => AccessV1::PayForSession,
                Access::Session(id) => AccessV1::Session(id.clone()),
            },
        };
        Self { order, sent: sent.map(SignedRequestV1::encode) }
    }

    /// `None` if a value is invalid.
    pub fn decode(self) -> Option<RecoveryRecord> {
        let OrderV1 { target, max_usd, request_key, access } = self.order;
        let order = Order {
            max_usd: decode_optional(max_usd, |text| text.parse().ok())?,
            request_key,
            access: match access {
                AccessV1::ReuseOrPay => Access::ReuseOrPay,
                AccessV1::Pay => Access::Pay,
                AccessV1::PayForSession => Access::PayForSession(SessionTerms::default()),
                AccessV1::Session(id) => Access::Session(id),
            },
            ..Order::new(target.decode()?)
        };
        Some(RecoveryRecord { order, sent: decode_optional(self.sent, SignedRequestV1::decode)? })
    }
}

/// `None` if `stored` is present and invalid.
pub(super) fn decode_optional<Stored, T>(
    stored: Option<Stored>,
    decode: impl FnOnce(Stored) -> Option<T>,
) -> Option<Option<T>> {
    stored.map_or(Some(None), |stored| decode(stored).map(Some))
}

impl TargetV1 {
    pub fn encode(target: &PurchaseTarget) -> Self {
        match target {
            PurchaseTarget::Http(request) => Self::Http(RequestV1::encode(request)),
            PurchaseTarget::Tool(call) => Self::Tool {
                request: RequestV1::encode(&call.request),
                name: call.name.clone(),
                connection: call.connection.as_ref().map(RequestV1::encode),
            },
            PurchaseTarget::Transfer(Transfer { terms, memo }) => Self::Transfer {
                terms: TermsV1 {
                    amount_usd: terms.amount.to_string(),
                    amount_atomic: terms.amount.atomic().to_string(),
                    network: terms.network.id.into(),
                    asset: terms.network.usdc.into(),
                    pay_to: terms.pay_to.clone(),
                    scheme: "transfer".into(),
                },
                memo: memo.clone(),
            },
        }
    }

    pub fn decode(self) -> Option<PurchaseTarget> {
        Some(match self {
            Self::Http(request) => PurchaseTarget::Http(request.decode()?),
            Self::Tool { request, name, connection } => {
                let connection = decode_optional(connection, RequestV1::decode)?;
                PurchaseTarget::Tool(Box::new(ToolCall { request: request.decode()?, name, connection }))
            }
            Self::Transfer { terms: TermsV1 { amount_usd, network, pay_to, .. }, memo } => {
                let (amount, network) = (amount_usd.parse().ok()?, Network::find(&network)?);
                PurchaseTarget::Transfer(Transfer {
                    terms: Terms { amount, network, pay_to, scheme: Scheme::Transfer },
                    memo,
                })
            }
        })
    }
}

impl RequestV1 {
    fn encode(request: &Request) -> Self {
        let encode_header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        };
        Self {
            method: request.method.to_string(),
            url: request.url.to_string(),
            headers: request.headers.iter().map(encode_header).collect(),
            body_base64: BASE64_STANDARD.encode(&request.body),
        }
    }

    fn decode(self) -> Option<Request> {
        let decode_header = |(name, value): (String, String)| -> Option<(HeaderName, HeaderValue)> {
            Some((name.parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        Some(Request {
            method: self.method.parse().ok()?,
            url: self.url.parse().ok()?,
            headers: self.headers.into_iter().map(decode_header).collect::<Option<_>>()?,
            body: BASE64_STANDARD.decode(self.body_base64).ok()?.into(),
        })
    }
}

impl SignedRequestV1 {
    fn encode(sent: &SignedRequest) -> Self {
        Self {
            moved: sent.resolved_target.as_ref().map(TargetV1::encode),
            credential: match sent.credential.clone() {
                Credential::Header { name, value } => CredentialV1::Header { name, value },
                Credential::Meta { key, value } => CredentialV1::Meta { key, value },
                Credential::Direct => CredentialV1::Direct(Value::Null),
            },
            offer: sent.offer.clone(),
            amount: sent.amount.to_string(),
            expires_at_ms: sent.retry.expires_at.0,
            slot_kind: sent.retry.nonce_space.map(|kind| match kind {
                NonceSpace::Eip3009 => NonceSpaceV1::Eip3009,
                NonceSpace::Permit2 => NonceSpaceV1::Permit2,
            }),
            is_sequential: sent.retry.is_sequential,
            is_idempotent: sent.retry.is_idempotent,
            offers_sign_in: sent.retry.offers_sign_in,
        }
    }

    fn decode(self) -> Option<SignedRequest> {
        Some(SignedRequest {
            resolved_target: decode_optional(self.moved, TargetV1::decode)?,
            credential: match self.credential {
                CredentialV1::Header { name, value } => Credential::Header { name, value },
                CredentialV1::Meta { key, value } => Credential::Meta { key, value },
                CredentialV1::Direct(_) => Credential::Direct,
            },
            offer: self.offer,
            amount: self.amount.parse().ok()?,
            retry: RetryProfile {
                expires_at: Timestamp(self.expires_at_ms),
                nonce_space: self.slot_kind.map(|kind| match kind {
                    NonceSpaceV1::Eip3009 => NonceSpace::Eip3009,
                    NonceSpaceV1::Permit2 => NonceSpace::Permit2,
                }),
                is_sequential: self.is_sequential,
                is_idempotent: self.is_idempotent,
                offers_sign_in: self.offers_sign_in,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_field_survives_decoding_and_encoding_under_its_released_name() {
        let request = json!({
            "method": "POST", "url": "https://a.example/", "headers": [["a", "é"], ["a", "2"]], "body_base64": "AHRleHQ=",
        });
        let stored = json!({
            "order": { "errand": { "Http": request }, "max_usd": "0.05", "request_key": "k", "access": "Pay" },
            "sent": {
                "moved": { "Tool": { "request": request, "name": "search", "connection": request } },
                "credential": { "Meta": { "key": "x402/payment", "value": { "a": 1 } } },
                "offer": "{}", "amount": "0.01", "expires_at_ms": 7, "slot_kind": "Permit2",
                "is_sequential": true, "is_idempotent": false, "offers_sign_in": true,
            },
        });
        let RecoveryRecord { order, sent } = RecoveryRecordV1::deserialize(&stored).unwrap().decode().unwrap();
        assert_eq!(json!(RecoveryRecordV1::encode(&order, sent.as_ref())), stored);
        assert!(serde_json::from_str::<RecoveryRecordV1>(&stored.to_string().replace("moved", "target")).is_err());
    }
}
