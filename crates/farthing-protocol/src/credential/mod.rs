//! Encodes a signed payment as the credential that a seller expects.

pub(crate) mod mpp;
pub(crate) mod x402;

use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The transport of a challenge, which its credential also uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Transport {
    Http,
    Mcp,
}

/// A payment in wire format. Any holder can settle it, so it has no `Debug`.
#[derive(Clone)]
pub enum Credential {
    Header {
        name: String,
        value: String,
    },
    /// An entry of an MCP call's `_meta`.
    Meta {
        key: String,
        value: Value,
    },
    /// None travels: the wallet broadcasts the transaction itself.
    Direct,
}
