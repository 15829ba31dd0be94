//! Encodes a signed payment as an MPP credential.

use ::mpp::{PaymentChallenge, PaymentCredential};
use alloy_primitives::hex;
use base64::Engine;
use farthing_core::signing::Signed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::x402::encode_authorization;
use super::{BASE64, Credential};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CredentialContext {
    pub challenge: PaymentChallenge,
    pub network: String,
    /// Over MCP, the challenge is echoed unmodified.
    pub as_json: Option<Value>,
}

impl CredentialContext {
    pub(crate) fn get_challenge_id(&self) -> &str {
        &self.challenge.id
    }

    pub(crate) fn build_credential(&self, signed: &Signed) -> Credential {
        let echo = self.challenge.to_echo();
        let credential = match signed {
            Signed::Eip3009(authorization)
            | Signed::Permit2(farthing_core::signing::Permit { transfer: authorization, .. }) => {
                let mut payload = encode_authorization(authorization);
                payload["type"] = "authorization".into();
                payload["signature"] = hex::encode_prefixed(&authorization.signature).into();
                PaymentCredential::with_source(
                    echo,
                    format!("did:pkh:{}:{}", self.network, authorization.from),
                    payload,
                )
            }
            Signed::SolanaTransaction(bytes) => {
                PaymentCredential::new(echo, json!({ "type": "transaction", "transaction": BASE64.encode(bytes) }))
            }
        };
        let Some(challenge) = &self.as_json else {
            let value = ::mpp::format_authorization(&credential).unwrap_or_default();
            return Credential::Header { name: self.challenge.credential_header().into(), value };
        };
        let mut value = json!(credential);
        value["challenge"] = challenge.clone();
        Credential::Meta { key: ::mpp::mcp::CREDENTIAL_META_KEY.into(), value }
    }
}
