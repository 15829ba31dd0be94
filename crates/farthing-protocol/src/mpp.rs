//! The Machine Payments Protocol: the intent `charge`, by the methods `evm` and `solana`.

use std::time::Duration;

use ::mpp::PaymentChallenge;
use alloy_primitives::keccak256;
use farthing_core::signing::{Memo, Method};
use farthing_core::time::Period;
use farthing_core::{Family, Network, Scheme};
use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::constraints::Constraints;
use crate::credential::mpp::CredentialContext;
use crate::offer::{self, parse_terms, quote_name};
use crate::{Offer, Receipt, parse_address};

/// The credential header that a seller may request, to keep `Authorization` for authentication.
pub(crate) const ALTERNATE_HEADER: &str = "payment-authorization";
const MAX_CHALLENGES: usize = 64;
/// The challenge lifetime of `mppx`. A seller may allow longer, but a live payment reserves budget.
const LIFETIME: Duration = Duration::from_secs(300);
const USDC_DECIMALS: u64 = 6;
/// The longest `externalId` that `@solana/mpp` accepts as a memo.
const MAX_MEMO_BYTES: usize = 566;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Charge {
    amount: String,
    currency: String,
    recipient: String,
    external_id: Option<String>,
    method_details: Details,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    chain_id: Option<u64>,
    credential_types: Option<Vec<String>>,
    network: Option<String>,
    fee_payer: Option<bool>,
    fee_payer_key: Option<String>,
    decimals: Option<Value>,
    #[serde(flatten)]
    constraints: Constraints,
}

type ParsedOffer = Result<Offer, String>;

pub(crate) fn from_http(headers: &HeaderMap) -> Vec<ParsedOffer> {
    let challenges =
        ::mpp::parse_www_authenticate_all_bytes(headers.get_all(WWW_AUTHENTICATE).iter().map(|value| value.as_bytes()));
    challenges.into_iter().take(MAX_CHALLENGES).map(|challenge| parse_challenge(challenge.ok(), None)).collect()
}

/// Returns the part of a JSON-RPC `response` that holds `challenges`, `problem` and `failure`.
pub(crate) fn get_mcp_challenge_data(response: &Value) -> &Value {
    response.pointer("/error/data").unwrap_or(&response["result"]["_meta"][::mpp::mcp::PAYMENT_REQUIRED_META_KEY])
}

pub(crate) fn from_mcp(response: &Value) -> Vec<ParsedOffer> {
    let data = get_mcp_challenge_data(response);
    let parse_one = |json: &Value| {
        let challenge = ::mpp::mcp::extract_challenges_from_data(&json!({ "challenges": [json] }))
            .and_then(|mut found| found.pop());
        parse_challenge(challenge, Some(json.clone()))
    };
    data["challenges"].as_array().into_iter().flatten().take(MAX_CHALLENGES).map(parse_one).collect()
}

fn parse_challenge(challenge: Option<PaymentChallenge>, as_json: Option<Value>) -> ParsedOffer {
    const PARSE_ERROR: &str = "an MPP challenge that cannot be read";
    let challenge = challenge.ok_or(PARSE_ERROR)?;
    if !challenge.intent.is_charge() {
        return Err(format!("the MPP intent {}", quote_name(challenge.intent.as_str())));
    }
    let family: Family = challenge
        .method
        .as_str()
        .parse()
        .map_err(|_| format!("the MPP method {}", quote_name(challenge.method.as_str())))?;
    let charge: Charge = challenge.request.decode().map_err(|_| PARSE_ERROR)?;
    let details = &charge.method_details;
    details.constraints.check_transfer(family)?;
    let id = match (family, details.network.as_deref()) {
        (Family::Evm, _) => format!("eip155:{}", details.chain_id.ok_or(PARSE_ERROR)?),
        (Family::Solana, None | Some("mainnet" | "mainnet-beta")) => "solana".into(),
        (Family::Solana, Some(cluster)) => format!("solana-{cluster}"),
    };
    let network = Network::find(&id).ok_or_else(|| format!("the unknown network {}", quote_name(&id)))?;
    let expires =
        challenge.expires.as_deref().map(|time| time.parse::<Period>().map_err(|_| PARSE_ERROR)).transpose()?;
    Ok(Offer {
        terms: parse_terms(network, Scheme::Exact, &charge.currency, &charge.amount, &charge.recipient)?,
        method: if family == Family::Evm {
            select_evm_method(&challenge, details)?
        } else {
            select_solana_method(charge)?
        },
        is_idempotent: false,
        expires_at_ms: expires.map(|time| time.first.0),
        reply: offer::CredentialContext::Mpp(Box::new(CredentialContext {
            challenge,
            network: network.id.into(),
            as_json,
        })),
    })
}

/// The challenge dictates the nonce, by the draft's rule or by that of `mppx`. The two nonces would be two payments, so
/// one is chosen and the other never tried.
fn select_evm_method(challenge: &PaymentChallenge, details: &Details) -> Result<Method, String> {
    if !details.credential_types.iter().flatten().any(|kind| kind == "authorization") {
        return Err("an MPP charge that takes no EIP-3009 authorization".into());
    }
    let (id, realm) = (&challenge.id, &challenge.realm);
    let nonce =
        keccak256(if is_from_mppx(challenge) { json!([id, realm]).to_string() } else { format!("{id}{realm}") });
    Ok(Method::Eip3009 { lifetime: LIFETIME, nonce: Some(nonce.0) })
}

/// No field names the nonce rule, so `mppx` is recognised by the keys that it reserves in `opaque`: `_mpp_nonce` from
/// 0.22, `_mppx_nonce` before, and others such as `_mppx_scope`, which remain under `challengeNonce: false`.
fn is_from_mppx(challenge: &PaymentChallenge) -> bool {
    let opaque = challenge.opaque.as_ref().and_then(|opaque| opaque.decode_value().ok()).unwrap_or_default();
    opaque.as_object().is_some_and(|fields| fields.keys().any(|key| key == "_mpp_nonce" || key.starts_with("_mppx_")))
}

/// SOL is outside the caps, so a fee that the buyer would pay is never signed for.
fn select_solana_method(charge: Charge) -> Result<Method, String> {
    let details = charge.method_details;
    // The seller compares `decimals` with that of the `TransferChecked` instruction.
    if details.decimals.is_some_and(|decimals| decimals != USDC_DECIMALS) {
        return Err(format!("a transfer whose precision is not USDC's {USDC_DECIMALS} digits (decimals)"));
    }
    if charge.external_id.as_ref().is_some_and(|id| id.len() > MAX_MEMO_BYTES) {
        return Err(format!("a memo over {MAX_MEMO_BYTES} bytes (externalId)"));
    }
    let fee_payer = details
        .fee_payer_key
        .filter(|_| details.fee_payer == Some(true))
        .and_then(|key| parse_address(Family::Solana, &key));
    let memo = charge.external_id.filter(|id| !id.is_empty()).map_or(Memo::Forbidden, Memo::Exactly);
    Ok(Method::SolanaTransfer { fee_payer: fee_payer.ok_or("a Solana charge whose fee the buyer must pay")?, memo })
}

/// A receipt only ever reports success.
fn convert_receipt(receipt: ::mpp::Receipt) -> Receipt {
    Receipt { success: true, transaction: Some(receipt.reference), seller_message: None }
}

pub(crate) fn parse_http_receipt(headers: &HeaderMap) -> Option<Receipt> {
    ::mpp::parse_receipt(headers.get(::mpp::PAYMENT_RECEIPT_HEADER)?.to_str().ok()?).ok().map(convert_receipt)
}

pub(crate) fn parse_mcp_receipt(meta: &Value) -> Option<Receipt> {
    ::mpp::mcp::extract_receipt(meta).map(convert_receipt)
}

#[cfg(test)]
mod tests {
    use alloy_primitives::hex;

    use super::*;
    use crate::Paywall;

    fn build_paywall(parameters: &str, details: &Value) -> Paywall {
        let base = Network::find("base").unwrap();
        let request = json!({ "amount": "5", "currency": base.usdc, "recipient": base.usdc, "methodDetails": details });
        let request = ::mpp::base64url_encode(request.to_string().as_bytes());
        let header = format!(
            r#"Bearer realm="a, b", Payment id="abc", realm="shop.example", {parameters}, request="{request}""#
        );
        Paywall::from_http(&HeaderMap::from_iter([(WWW_AUTHENTICATE, header.parse().unwrap())]), b"").unwrap()
    }

    #[test]
    fn challenge_determines_the_nonce_so_no_replay_key_is_shared() {
        let details = json!({ "chainId": 8453, "credentialTypes": ["authorization"] });
        let draft_nonce = hex!("a7f0f3677e600ea027c31280d2b96604d5713ce06ba7cc25c13d9d67bc3612d5");
        let mppx_nonce = hex!("38105c27f28eccf0549a1dca223e4df062a53f9e8ae024ccbec371e7a1bd6942");
        let cases = [
            (None, draft_nonce),
            (Some("order_id"), draft_nonce),
            (Some("_mpp_nonce"), mppx_nonce),
            (Some("_mppx_nonce"), mppx_nonce),
            (Some("_mppx_scope"), mppx_nonce),
            (Some("_mppx_identity"), mppx_nonce),
            (Some("_mppx_expiry_grace"), mppx_nonce),
        ];
        for (opaque_key, nonce) in cases {
            let opaque = opaque_key.map_or_default(|key| {
                format!(r#", opaque="{}""#, ::mpp::base64url_encode(json!({ key: "1" }).to_string().as_bytes()))
            });
            let method = build_paywall(&format!(r#"method="evm", intent="charge"{opaque}"#), &details).offers[0]
                .get_signing_method("pay_1");
            assert_eq!(
                (method.get_nonce_space(), method),
                (None, Method::Eip3009 { lifetime: LIFETIME, nonce: Some(nonce) }),
                "{opaque_key:?}"
            );
        }
    }

    #[test]
    fn solana_charge_is_skipped_when_external_id_exceeds_the_memo_limit() {
        let usdc = Network::find("solana").unwrap().usdc;
        for (byte_count, expected) in [(566, None), (567, Some("a memo over 566 bytes (externalId)"))] {
            let request = json!({
                "amount": "5", "currency": usdc, "recipient": usdc, "externalId": "x".repeat(byte_count),
                "methodDetails": { "feePayer": true, "feePayerKey": usdc },
            });
            assert_eq!(select_solana_method(serde_json::from_value(request).unwrap()).err().as_deref(), expected);
        }
    }

    #[test]
    fn unsupported_challenge_is_skipped_with_a_reason() {
        let cases = [
            (r#"method="tempo", intent="charge""#, json!({}), "tempo"),
            (r#"method="evm", intent="session""#, json!({}), "session"),
            (r#"method="evm", intent="charge""#, json!({ "chainId": 8453 }), "no EIP-3009"),
            (r#"method="evm", intent="charge""#, json!({ "chainId": 8453, "splits": [{}] }), "split"),
        ];
        for (parameters, details, reason) in cases {
            assert!(build_paywall(parameters, &details).skipped[0].contains(reason), "{reason}");
        }
    }
}
