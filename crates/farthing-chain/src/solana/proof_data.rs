//! The data from which a Solana payment is proven, and its format in the ledger.

use std::time::Duration;

use farthing_core::Timestamp;
use farthing_core::signing::SignatureRecord;
use serde::{Deserialize, Serialize};
use solana_signature::Signature;

use crate::{Error, Result, decode_json, encode_json};

/// An upper bound on a blockhash's lifetime of 150 blocks, which normally take 30 s.
const MAX_BLOCKHASH_LIFETIME: Duration = Duration::from_secs(120);

/// One signed message. Its transaction's id is the fee payer's signature, which the buyer learns only after inclusion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ProofData {
    /// The payer's token account.
    pub account: String,
    /// The payer's signature.
    pub signature: Signature,
    /// The slot of the blockhash.
    pub slot: u64,
    pub last_valid_height: u64,
    /// A transaction on `account` from before the signing.
    pub anchor: Option<String>,
}

/// The JSON in the `claim` column. Released ledgers contain it, so a change needs a new version of this type.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClaimV1 {
    account: String,
    /// In base58.
    signature: String,
    slot: u64,
    last_valid_height: u64,
    anchor: Option<String>,
}

impl ProofData {
    pub fn decode(json: &str) -> Result<Self> {
        let ClaimV1 { account, signature, slot, last_valid_height, anchor } = decode_json(json)?;
        let signature = signature.parse().map_err(|_| Error::InvalidProofData)?;
        Ok(Self { account, signature, slot, last_valid_height, anchor })
    }

    pub fn encode(&self) -> String {
        let Self { account, signature, slot, last_valid_height, anchor } = self.clone();
        encode_json(&ClaimV1 { account, signature: signature.to_string(), slot, last_valid_height, anchor })
    }

    pub fn into_signature_record(self, signature: Signature, now: Timestamp) -> SignatureRecord {
        // Ed25519 is deterministic, so equal messages have equal signatures.
        let slot = signature.as_ref()[..32].to_vec();
        SignatureRecord {
            replay_key: slot,
            proof_data: Self { signature, ..self }.encode(),
            expires_at: now + MAX_BLOCKHASH_LIFETIME,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_field_names() {
        let signature = Signature::from([7; 64]);
        let json =
            format!(r#"{{"account":"a","signature":"{signature}","slot":1,"last_valid_height":2,"anchor":"b"}}"#);
        let proof_data =
            ProofData { account: "a".into(), signature, slot: 1, last_valid_height: 2, anchor: Some("b".into()) };
        assert_eq!((ProofData::decode(&json), proof_data.encode()), (Ok(proof_data), json.clone()));
        assert_eq!(ProofData::decode(&json.replace("anchor", "previous")), Err(Error::InvalidProofData));
    }
}
