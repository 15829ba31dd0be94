//! Payment terms that x402's `extra` and MPP's `methodDetails` share, and that constrain what is signed.
//!
//! A seller refuses a payment that breaks one of them but can still settle it, so such an offer is never signed.

use farthing_core::Family;
use serde::Deserialize;
use serde_json::Value;

/// The program that owns the USDC mints.
const SPL_TOKEN_PROGRAM: &str = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";
/// The version of every Solana message that the wallet signs.
const SOLANA_MESSAGE_VERSION: u8 = 0;

/// The fields are untyped, so that a malformed value is reported under its own name. An absent field is `Null`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Constraints {
    splits: Value,
    tempo_settlement_binding: Value,
    ata_creation_required: Value,
    transaction_versions: Value,
    confidential: Value,
    token_program: Value,
}

impl Constraints {
    /// Fails with the first term that a single plain USDC transfer on `family` does not meet.
    pub(crate) fn check_transfer(&self, family: Family) -> Result<(), &'static str> {
        if !self.splits.is_null() && !self.splits.as_array().is_some_and(Vec::is_empty) {
            return Err("a payment to several payees (splits)");
        }
        if is_enabled(&self.tempo_settlement_binding) {
            return Err("a nonce that commits to a Tempo payout address (tempoSettlementBinding)");
        }
        if family != Family::Solana {
            return Ok(());
        }
        if is_enabled(&self.ata_creation_required) {
            return Err("a transaction that creates the payee's token account (ataCreationRequired)");
        }
        let versions = &self.transaction_versions;
        if !versions.is_null() && !versions.as_array().is_some_and(|list| list.contains(&SOLANA_MESSAGE_VERSION.into()))
        {
            return Err("a Solana message version other than 0 (transactionVersions)");
        }
        if is_enabled(&self.confidential) {
            return Err("an encrypted transfer amount (confidential)");
        }
        if !self.token_program.is_null() && !matches!(self.token_program.as_str(), Some("" | SPL_TOKEN_PROGRAM)) {
            return Err("a token program other than that of USDC (tokenProgram)");
        }
        Ok(())
    }
}

fn is_enabled(term: &Value) -> bool {
    !matches!(term, Value::Null | Value::Bool(false))
}

#[cfg(test)]
mod tests {
    use farthing_core::Network;
    use http::HeaderMap;
    use serde_json::json;

    use super::*;
    use crate::Paywall;

    const TOKEN_2022_PROGRAM: &str = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb";

    /// Reads an offer that has `term` set to `value`, in x402 1, x402 2 and MPP.
    fn read_paywalls(network_name: &str, term: &str, value: &Value) -> [Paywall; 3] {
        let network = Network::find(network_name).unwrap();
        let address = network.usdc;
        let [version_1, version_2] = [1, 2].map(|version| {
            let offer = json!({
                "scheme": "exact", "network": network.id, "amount": "5", "maxAmountRequired": "5", "asset": address,
                "payTo": address, "extra": { "feePayer": address, term: value },
            });
            let body = json!({ "x402Version": version, "accepts": [offer] }).to_string();
            Paywall::from_http(&HeaderMap::new(), body.as_bytes()).unwrap()
        });
        let details = json!({
            "chainId": 8453, "credentialTypes": ["authorization"], "feePayer": true, "feePayerKey": address, term: value,
        });
        let challenge = json!({
            "id": "a", "realm": "b", "intent": "charge", "method": if network.evm.is_some() { "evm" } else { "solana" },
            "request": { "amount": "5", "currency": address, "recipient": address, "methodDetails": details },
        });
        let mpp = Paywall::from_mcp(&json!({ "error": { "data": { "challenges": [challenge] } } })).unwrap();
        [version_1, version_2, mpp]
    }

    #[test]
    fn offer_with_an_unmet_term_is_skipped_and_the_reason_names_the_term() {
        for (network_name, term, value) in [
            ("base", "splits", json!([{ "amount": "1" }])),
            ("base", "tempoSettlementBinding", json!("nonce-v1")),
            ("base", "tempoSettlementBinding", json!("nonce-v2")),
            ("solana", "splits", json!([{ "amount": "1" }])),
            ("solana", "splits", json!({ "amount": "1" })),
            ("solana", "ataCreationRequired", json!(true)),
            ("solana", "transactionVersions", json!([1])),
            ("solana", "transactionVersions", json!([])),
            ("solana", "transactionVersions", json!("legacy")),
            ("solana", "confidential", json!(true)),
            ("solana", "tokenProgram", json!(TOKEN_2022_PROGRAM)),
        ] {
            for Paywall { offers, skipped, .. } in read_paywalls(network_name, term, &value) {
                assert!(offers.is_empty() && skipped[0].contains(term), "{term}={value}: {skipped:?}");
            }
        }
    }

    #[test]
    fn offer_whose_terms_are_met_is_payable() {
        for (network_name, term, value) in [
            ("base", "splits", json!([])),
            ("base", "tempoSettlementBinding", Value::Null),
            ("base", "tempoSettlement", json!("0x70997970C51812dc3A010C7d01b50e0d17dc79C8")),
            ("base", "transactionVersions", json!([1])),
            ("solana", "splits", json!([])),
            ("solana", "splits", Value::Null),
            ("solana", "ataCreationRequired", json!(false)),
            ("solana", "transactionVersions", json!([0])),
            ("solana", "transactionVersions", json!([1, 0])),
            ("solana", "confidential", json!(false)),
            ("solana", "tokenProgram", json!(SPL_TOKEN_PROGRAM)),
            ("solana", "decimals", json!(6)),
        ] {
            for Paywall { offers, skipped, .. } in read_paywalls(network_name, term, &value) {
                assert_eq!((offers.len(), skipped), (1, vec![]), "{term}={value}");
            }
        }
    }

    #[test]
    fn mpp_charge_on_solana_with_other_decimals_is_skipped() {
        let [.., mpp] = read_paywalls("solana", "decimals", &json!(9));
        assert!(mpp.offers.is_empty());
        assert_eq!(mpp.skipped, ["a transfer whose precision is not USDC's 6 digits (decimals)"]);
    }
}
