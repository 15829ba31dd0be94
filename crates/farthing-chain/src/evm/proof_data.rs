//! The data from which an EVM payment is proven, and its format in the ledger.

use alloy_primitives::{Address, B256};
use farthing_core::signing::SignatureRecord;
use farthing_core::{Timestamp, Usdc};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, decode_json, encode_json};

/// All the signatures that share one nonce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ProofData {
    pub payer: Address,
    pub nonce: B256,
    /// The first second at which none of them is valid.
    pub valid_before: u64,
    /// When the first was signed, in seconds.
    pub signed_at: u64,
    /// A block that precedes the first signature, if the RPC had reported one.
    pub from_block: Option<u64>,
    /// The long intervals in which none was valid: from the expiry of one to the signing of the next, in seconds.
    pub pauses: Vec<(u64, u64)>,
    /// The largest signed amount. Set only for a Permit2 nonce.
    pub permit2_ceiling: Option<Usdc>,
}

/// The JSON in the `claim` column. Released ledgers contain it, so a change needs a new version of this type.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClaimV1 {
    payer: Address,
    nonce: B256,
    valid_before: u64,
    signed_at: u64,
    from_block: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pauses: Vec<(u64, u64)>,
    /// In decimal dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    permit2_ceiling: Option<String>,
}

impl ProofData {
    pub fn decode(json: &str) -> Result<Self> {
        let ClaimV1 { payer, nonce, valid_before, signed_at, from_block, pauses, permit2_ceiling } = decode_json(json)?;
        let permit2_ceiling =
            permit2_ceiling.map(|text| text.parse()).transpose().map_err(|_| Error::InvalidProofData)?;
        Ok(Self { payer, nonce, valid_before, signed_at, from_block, pauses, permit2_ceiling })
    }

    pub fn encode(&self) -> String {
        let Self { payer, nonce, valid_before, signed_at, from_block, pauses, permit2_ceiling } = self.clone();
        let permit2_ceiling = permit2_ceiling.map(|amount| amount.to_string());
        encode_json(&ClaimV1 { payer, nonce, valid_before, signed_at, from_block, pauses, permit2_ceiling })
    }

    pub fn to_signature_record(&self) -> SignatureRecord {
        let space: &[u8] = if self.permit2_ceiling.is_some() { b"permit2" } else { b"" };
        SignatureRecord {
            replay_key: [self.nonce.as_slice(), space].concat(),
            proof_data: self.encode(),
            expires_at: Timestamp::from_seconds(self.valid_before),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_field_names() {
        let (payer, nonce) = (Address::repeat_byte(0x11), B256::repeat_byte(0x22));
        let json = format!(
            r#"{{"payer":"{payer}","nonce":"{nonce}","valid_before":9,"signed_at":1,"from_block":7,"pauses":[[2,3]],"permit2_ceiling":"0.05"}}"#
        );
        let permit2_ceiling = Some(Usdc::from_cents(5));
        let proof_data = ProofData {
            payer,
            nonce,
            valid_before: 9,
            signed_at: 1,
            from_block: Some(7),
            pauses: vec![(2, 3)],
            permit2_ceiling,
        };
        assert_eq!((ProofData::decode(&json), proof_data.encode()), (Ok(proof_data), json.clone()));
        assert_eq!(ProofData::decode(&json.replace("from_block", "start_block")), Err(Error::InvalidProofData));
    }
}
