//! Session tokens, in ClawPay's format: a payer's signed assertion that it has paid for an endpoint.

use alloy_primitives::hex;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

pub const TOKEN_HEADER: &str = "x-session-token";
pub const WALLET_HEADER: &str = "x-session-wallet";
pub const ID_HEADER: &str = "payment-session";
pub const VERSION: &str = "clawpay/1.1";

const MAX_TOKEN_BYTES: usize = 16 << 10;

farthing_core::named_enum! {
    /// Which URLs of its origin a session is for.
    pub enum Scope {
        /// The endpoint's path and what lies below it, by whole segments.
        Prefix = "prefix",
        /// Only the exact URL.
        Exact = "exact",
    }
}

impl Scope {
    pub fn covers(self, endpoint: &Url, url: &Url) -> bool {
        let below = url.path().strip_prefix(endpoint.path().trim_end_matches('/'));
        endpoint.origin() == url.origin()
            && match self {
                Self::Exact => (url.path(), url.query()) == (endpoint.path(), endpoint.query()),
                Self::Prefix => {
                    below.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !has_path_traversal(rest))
                }
            }
    }
}

/// Whether a server that decodes slashes, or drops `;` parameters, would see a `..` that the URL parser did not.
fn has_path_traversal(path: &str) -> bool {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    decoded.split(|byte| b"/\\;".contains(byte)).any(|segment| segment == b"..")
}

/// A token's payload. The fields are in the sorted order that the format requires.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claims {
    /// In seconds since the epoch.
    pub created_at: u64,
    pub endpoint: String,
    pub expires_at: u64,
    /// In millionths of a dollar.
    pub payment_amount: String,
    pub payment_tx_hash: String,
    pub scope: Scope,
    pub session_id: String,
    pub version: String,
    pub wallet_address: String,
}

/// A parsed, unverified token.
pub struct Token {
    pub message: Vec<u8>,
    pub claims: Claims,
    pub signature: Vec<u8>,
}

impl Claims {
    /// The text that is signed.
    pub fn to_message(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// `signature` is the EIP-191 signature of the message, in hex with `0x`.
    pub fn to_token(&self, signature: &str) -> String {
        format!("{}.{signature}", BASE64_URL_SAFE_NO_PAD.encode(self.to_message()))
    }
}

impl Token {
    pub fn parse(token: &str) -> Option<Self> {
        let (message, signature) = token.trim().split_once('.').filter(|_| token.len() <= MAX_TOKEN_BYTES)?;
        let message = BASE64_URL_SAFE_NO_PAD.decode(message).ok()?;
        Some(Self { claims: serde_json::from_slice(&message).ok()?, message, signature: hex::decode(signature).ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_is_clawpays_byte_for_byte() {
        let claims = Claims {
            created_at: 1_708_538_400,
            endpoint: "https://api.example.com/v1".into(),
            expires_at: 1_708_542_000,
            payment_amount: "1000000".into(),
            payment_tx_hash: format!("0x{}", "ab".repeat(32)),
            scope: Scope::Prefix,
            session_id: "00000000-0000-4000-8000-000000000000".into(),
            version: VERSION.into(),
            wallet_address: "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf".into(),
        };
        let digest = alloy_primitives::eip191_hash_message(claims.to_message());
        assert_eq!(digest.to_string(), "0xea04de3487a081c5590f96d8449fa6effb2c02252d1abec209646b93d1aed417");
        assert_eq!(Token::parse(&claims.to_token("0x01")).unwrap().claims, claims);
    }

    #[test]
    fn a_scope_ends_at_its_origin_and_at_whole_segments() {
        let cases = [
            ("https://a.example/v1", true, true),
            ("https://A.example:443/v1?page=2", true, false),
            ("https://a.example/v1/a/b", true, false),
            ("https://a.example/v10", false, false),
            ("https://a.example/v1/../admin", false, false),
            ("https://a.example/v1/%2e%2E%2Fadmin", false, false),
            ("https://a.example/v1/..;/admin", false, false),
            ("http://a.example/v1", false, false),
            ("https://a.example:8443/v1", false, false),
            ("https://a.example.evil.example/v1", false, false),
        ];
        let endpoint = "https://a.example/v1".parse().unwrap();
        for (url, prefix, exact) in cases {
            assert_eq!(
                [Scope::Prefix, Scope::Exact].map(|scope| scope.covers(&endpoint, &url.parse().unwrap())),
                [prefix, exact],
                "{url}"
            );
        }
    }
}
