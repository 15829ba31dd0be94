//! x402's `sign-in-with-x` (SIWX) extension, by which a seller authenticates an earlier payer without another payment.

use base64::Engine;
use farthing_core::Family;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use url::Url;

use crate::credential::BASE64;

/// The name of both the request header and the extension.
pub const HEADER: &str = "sign-in-with-x";
const MAX_CHALLENGE_BYTES: usize = 4 << 10;

/// A seller's SIWX challenge.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiwxChallenge {
    info: Info,
    supported_chains: Vec<SupportedChain>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    domain: String,
    uri: String,
    version: String,
    nonce: String,
    issued_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    statement: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiration_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SupportedChain {
    chain_id: String,
    #[serde(rename = "type")]
    kind: String,
}

impl SiwxChallenge {
    pub(crate) fn parse(extension: &RawValue) -> Option<Self> {
        serde_json::from_str(extension.get())
            .ok()
            .filter(|sign_in: &Self| json!(sign_in.info).to_string().len() <= MAX_CHALLENGE_BYTES)
    }

    /// The header value for `address`, with the message signed by `sign`. Returns `None` if the seller does not support
    /// `family`, or if the challenge is not for the origin of `url`, which could then replay it elsewhere.
    pub fn build_header_value(
        &self,
        url: &Url,
        family: Family,
        address: &str,
        sign: impl FnOnce(&str) -> String,
    ) -> Option<String> {
        let (namespace, kind) = match family {
            Family::Evm => ("eip155:", "eip191"),
            Family::Solana => ("solana:", "ed25519"),
        };
        let chain =
            self.supported_chains.iter().find(|chain| chain.chain_id.starts_with(namespace) && chain.kind == kind)?;
        let info = &self.info;
        let is_same_origin =
            info.domain == url.authority() && Url::parse(&info.uri).is_ok_and(|uri| uri.origin() == url.origin());
        let message =
            info.build_message(family, address, &chain.chain_id[namespace.len()..]).filter(|_| is_same_origin)?;

        let mut proof = json!(info);
        proof["signature"] = sign(&message).into();
        (proof["address"], proof["chainId"], proof["type"]) =
            (address.into(), chain.chain_id.as_str().into(), kind.into());
        Some(BASE64.encode(proof.to_string()))
    }
}

impl Info {
    /// Returns `None` if a field contains a line break, which could inject another field.
    fn build_message(&self, family: Family, address: &str, chain: &str) -> Option<String> {
        let (account, no_statement) = match family {
            Family::Evm => ("Ethereum", Some("")),
            Family::Solana => ("Solana", None),
        };
        let mut lines = vec![
            format!("{} wants you to sign in with your {account} account:", self.domain),
            address.into(),
            String::new(),
        ];
        match self.statement.as_deref().filter(|statement| !statement.is_empty()) {
            Some(statement) => lines.extend([statement.into(), String::new()]),
            None => lines.extend(no_statement.map(String::from)),
        }
        let fields = [
            ("URI", Some(&*self.uri)),
            ("Version", Some(&self.version)),
            ("Chain ID", Some(chain)),
            ("Nonce", Some(&self.nonce)),
            ("Issued At", Some(&self.issued_at)),
            ("Expiration Time", self.expiration_time.as_deref()),
            ("Not Before", self.not_before.as_deref()),
            ("Request ID", self.request_id.as_deref()),
        ];
        lines.extend(fields.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?))));
        if let Some(resources) = self.resources.as_ref().filter(|resources| !resources.is_empty()) {
            lines.push("Resources:".into());
            lines.extend(resources.iter().map(|resource| format!("- {resource}")));
        }
        lines.iter().all(|line| !line.contains(char::is_control)).then(|| lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn get_signed_message(family: Family, changes: Value) -> Option<String> {
        let mut info = json!({ "domain": "a.example:8443", "uri": "https://a.example:8443/x", "version": "1", "nonce": "n", "issuedAt": "t" });
        info.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let chains =
            json!([{ "chainId": "eip155:1", "type": "eip191" }, { "chainId": "solana:5e", "type": "ed25519" }]);
        let sign_in: SiwxChallenge =
            serde_json::from_value(json!({ "info": info, "supportedChains": chains })).unwrap();
        let mut text = None;
        sign_in.build_header_value(&"https://a.example:8443/y".parse().unwrap(), family, "me", |message| {
            text.insert(message.to_owned()).clone()
        });
        text
    }

    #[test]
    fn without_a_statement_evm_keeps_two_empty_lines_and_solana_one() {
        let text = |account, gap, chain| {
            format!(
                "a.example:8443 wants you to sign in with your {account} account:\nme{gap}URI: https://a.example:8443/x\nVersion: 1\nChain ID: {chain}\nNonce: n\nIssued At: t"
            )
        };
        assert_eq!(get_signed_message(Family::Evm, json!({})), Some(text("Ethereum", "\n\n\n", "1")));
        assert_eq!(get_signed_message(Family::Solana, json!({})), Some(text("Solana", "\n\n", "5e")));
    }

    #[test]
    fn nothing_is_signed_that_another_site_would_accept() {
        let changes = [
            json!({ "domain": "bank.example" }),
            json!({ "domain": "a.example" }),
            json!({ "uri": "https://bank.example/" }),
            json!({ "statement": "Hello\n\nURI: https://bank.example/" }),
        ];
        for changes in changes {
            assert_eq!(get_signed_message(Family::Evm, changes.clone()), None, "{changes}");
        }
    }
}
