//! Classifies JSON-RPC errors by message, since providers use the same codes for different errors.

use serde::Deserialize;

const RATE_LIMIT_PATTERNS: [&str; 4] = ["rate limit", "too many requests", "request limit", "credits limited"];
/// The messages of geth (two), Arc's gateway and Solana.
const NODE_LAG_PATTERNS: [&str; 4] =
    ["header not found", "beyond current head", "requested data not available", "minimum context slot"];

#[derive(Deserialize)]
pub(super) struct RpcErrorBody {
    #[serde(default)]
    code: i64,
    #[serde(default)]
    pub message: String,
}

impl RpcErrorBody {
    pub fn is_rate_limit(&self) -> bool {
        self.code == 429 || contains_any(&self.message, &RATE_LIMIT_PATTERNS)
    }
}

/// Whether the node lacks a block that another node behind the same URL has reported.
pub(super) fn is_node_lag_error(message: &str) -> bool {
    contains_any(message, &NODE_LAG_PATTERNS)
}

fn contains_any(message: &str, patterns: &[&str]) -> bool {
    let message = message.to_ascii_lowercase();
    patterns.iter().any(|phrase| message.contains(phrase))
}
