//! x402, versions 1 and 2.

mod challenge;

#[cfg(test)]
mod tests;

use base64::Engine;
use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use crate::credential::{BASE64, Transport};
use crate::{Paywall, Receipt};

const CHALLENGE_V2: &str = "payment-required";
const RECEIPTS: [&str; 2] = ["payment-response", "x-payment-response"];

fn decode_header(value: &HeaderValue) -> Option<Vec<u8>> {
    BASE64.decode(value.as_bytes()).ok()
}

/// The header takes precedence, so a seller that supports both versions is paid in one.
pub(crate) fn read_challenge(headers: &HeaderMap, body: &[u8]) -> Result<Paywall, &'static str> {
    let in_header =
        headers.get(CHALLENGE_V2).map(|value| challenge::parse_challenge(&decode_header(value)?, Transport::Http));
    match in_header {
        Some(Some(paywall)) => Ok(paywall),
        Some(None) => challenge::parse_challenge(body, Transport::Http)
            .ok_or("its PAYMENT-REQUIRED header is not an x402 challenge in base64"),
        None => challenge::parse_challenge(body, Transport::Http)
            .ok_or("it has no PAYMENT-REQUIRED header, and no x402 challenge in its body"),
    }
}

/// The offer is an error result's structured content or text, or else the data of a JSON-RPC error.
pub(crate) fn from_mcp(response: &Value) -> Option<Paywall> {
    let result = Some(&response["result"]).filter(|result| result["isError"] == true);
    let text: Option<Value> =
        result.and_then(|result| serde_json::from_str(result["content"][0]["text"].as_str()?).ok());
    let candidates = [
        result.map(|result| &result["structuredContent"]),
        text.as_ref(),
        text.as_ref().map(|text| &text["x402/error"]["data"]),
        response.pointer("/error/data"),
        response.pointer("/error/data/x402"),
    ];
    let json = candidates.into_iter().flatten().find(|json| json.get("x402Version").is_some())?.to_string();
    challenge::parse_challenge(json.as_bytes(), Transport::Mcp).filter(|_| json.len() <= crate::MAX_CHALLENGE_BYTES)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settlement {
    success: bool,
    transaction: Option<String>,
    error_reason: Option<String>,
}

impl From<Settlement> for Receipt {
    fn from(Settlement { success, transaction, error_reason }: Settlement) -> Self {
        Self { success, transaction, seller_message: error_reason }
    }
}

pub(crate) fn parse_http_receipt(headers: &HeaderMap) -> Option<Receipt> {
    let json = decode_header(RECEIPTS.iter().find_map(|name| headers.get(*name))?)?;
    serde_json::from_slice::<Settlement>(&json).ok().map(Into::into)
}

pub(crate) fn parse_mcp_receipt(meta: &Value) -> Option<Receipt> {
    Settlement::deserialize(meta.get("x402/payment-response")?).ok().map(Into::into)
}
