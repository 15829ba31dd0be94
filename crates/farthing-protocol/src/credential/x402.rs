//! Encodes a signed payment for x402, echoing the seller's JSON unmodified.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use alloy_primitives::{U256, hex};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use farthing_core::signing::{Authorization, Permit, Signed};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{BASE64, Credential, Transport};

pub(crate) const PAYMENT_V1: &str = "x-payment";
pub(crate) const PAYMENT_V2: &str = "payment-signature";
pub(crate) const BAZAAR: &str = "bazaar";
pub(crate) const PAYMENT_IDENTIFIER: &str = "payment-identifier";
pub(crate) const GAS_SPONSORING: &str = "eip2612GasSponsoring";
const MPPX: &str = "mppx";
const META_KEY: &str = "x402/payment";

/// Common proxies refuse a header line over 8 KiB. This much JSON leaves room for base64 and the signature.
const MAX_ECHO_BYTES: usize = 4800;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Version {
    One,
    Two,
}

/// The parts of a challenge that all its offers send back.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EchoedFields {
    pub transport: Transport,
    pub resource: Option<Box<RawValue>>,
    pub extensions: BTreeMap<String, Box<RawValue>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CredentialContext {
    pub(crate) version: Version,
    /// The network name exactly as the seller sent it.
    pub(crate) network: String,
    pub(crate) accepted: Box<RawValue>,
    pub(crate) echo: Arc<EchoedFields>,
}

type Extensions<'a> = BTreeMap<&'a str, Cow<'a, RawValue>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PaymentV2<'a> {
    x402_version: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<&'a RawValue>,
    accepted: &'a RawValue,
    payload: Value,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extensions: Extensions<'a>,
}

impl CredentialContext {
    pub(crate) fn build_credential(&self, purchase_id: &str, signed: &Signed) -> Credential {
        let payload = build_payload(signed);
        if self.version == Version::One {
            return self.encode(
                PAYMENT_V1,
                &json!({ "x402Version": 1, "scheme": "exact", "network": self.network, "payload": payload }),
            );
        }
        let mut extensions = self.build_extensions(purchase_id);
        if let Signed::Permit2(permit) = signed {
            add_info(&mut extensions, GAS_SPONSORING, || build_allowance(permit));
        }
        let resource = self.echo.resource.as_deref();
        self.encode(PAYMENT_V2, &PaymentV2 { x402_version: 2, resource, accepted: &self.accepted, payload, extensions })
    }

    /// Sellers built on `mppx` refuse any nonce but the hash of all that is echoed.
    pub(crate) fn compute_bound_nonce(&self, purchase_id: &str) -> Option<[u8; 32]> {
        self.echo.extensions.get(MPPX)?;
        let parts =
            [to_json(&self.accepted), to_json(&self.echo.resource), to_json(&self.build_extensions(purchase_id))];
        let canonical = parts
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(serde_json_canonicalizer::to_vec(&part).unwrap_or_default()));
        Some(Sha256::digest(canonical.join("|")).into())
    }

    fn build_extensions(&self, purchase_id: &str) -> Extensions<'_> {
        let mut extensions: Extensions =
            self.echo.extensions.iter().map(|(key, offered)| (&**key, Cow::Borrowed(&**offered))).collect();
        add_info(&mut extensions, PAYMENT_IDENTIFIER, || json!({ "id": purchase_id }));
        add_info(&mut extensions, MPPX, || json!({ "nonce": purchase_id }));
        // Leaving the listing out only keeps the seller out of a catalogue.
        let echoed = self.echo.extensions.values().chain(&self.echo.resource).chain([&self.accepted]);
        if self.echo.transport == Transport::Http && echoed.map(|json| json.get().len()).sum::<usize>() > MAX_ECHO_BYTES
        {
            extensions.remove(BAZAAR);
        }
        extensions
    }

    fn encode(&self, header: &str, payment: &impl Serialize) -> Credential {
        match self.echo.transport {
            Transport::Http => Credential::Header {
                name: header.into(),
                value: BASE64.encode(serde_json::to_vec(payment).unwrap_or_default()),
            },
            Transport::Mcp => Credential::Meta { key: META_KEY.into(), value: to_json(payment) },
        }
    }
}

fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Adds our fields to an extension that the seller has offered.
fn add_info(extensions: &mut Extensions<'_>, key: &str, fields: impl FnOnce() -> Value) {
    let Some(offered) = extensions.get_mut(key) else { return };
    let extend = || {
        let mut extension: Value = serde_json::from_str(offered.get()).ok()?;
        let info = extension.as_object_mut()?.entry("info").or_insert_with(|| json!({}));
        info.as_object_mut()?.append(fields().as_object_mut()?);
        to_raw_value(&extension).ok()
    };
    if let Some(extended) = extend() {
        *offered = Cow::Owned(extended);
    }
}

pub(crate) fn encode_authorization(authorization: &Authorization) -> Value {
    json!({
        "from": authorization.from,
        "to": authorization.to,
        "value": authorization.value.atomic().to_string(),
        "validAfter": "0",
        "validBefore": authorization.valid_before_seconds.to_string(),
        "nonce": hex::encode_prefixed(authorization.nonce),
    })
}

fn build_payload(signed: &Signed) -> Value {
    match signed {
        Signed::Eip3009(authorization) => {
            json!({ "signature": hex::encode_prefixed(&authorization.signature), "authorization": encode_authorization(authorization) })
        }
        Signed::Permit2(Permit { transfer, token, proxy, facilitator, .. }) => {
            let mut witness = json!({ "to": transfer.to, "validAfter": "0" });
            if let Some(facilitator) = facilitator {
                witness["facilitator"] = facilitator.as_str().into();
            }
            json!({
                "signature": hex::encode_prefixed(&transfer.signature),
                "permit2Authorization": {
                    "from": transfer.from,
                    "permitted": { "token": token, "amount": transfer.value.atomic().to_string() },
                    "spender": proxy,
                    "nonce": U256::from_be_bytes(transfer.nonce).to_string(),
                    "deadline": transfer.valid_before_seconds.to_string(),
                    "witness": witness,
                },
            })
        }
        Signed::SolanaTransaction(bytes) => json!({ "transaction": BASE64.encode(bytes) }),
    }
}

fn build_allowance(permit: &Permit) -> Value {
    json!({
        "from": permit.transfer.from,
        "asset": permit.token,
        "spender": permit.allowance_spender,
        "amount": permit.transfer.value.atomic().to_string(),
        "nonce": permit.allowance_nonce.to_string(),
        "deadline": permit.transfer.valid_before_seconds.to_string(),
        "signature": hex::encode_prefixed(&permit.allowance_signature),
        "version": "1",
    })
}
