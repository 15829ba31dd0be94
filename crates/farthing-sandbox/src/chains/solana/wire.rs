//! Encodes and decodes transactions as base64 of the wire format.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use solana_message::VersionedMessage;
use solana_transaction::versioned::VersionedTransaction;

const MAX_TRANSACTION_BYTES: usize = 1232;

/// Decodes and sanitizes, so that the result has a fee payer, a slot for each signer and no index out of range.
pub fn decode(base64: &str) -> Result<VersionedTransaction> {
    let bytes = BASE64_STANDARD.decode(base64).context("invalid base64 encoding")?;
    ensure!(bytes.len() <= MAX_TRANSACTION_BYTES, "transaction too large: {} bytes", bytes.len());
    let transaction: VersionedTransaction =
        wincode::deserialize(&bytes).context("failed to deserialize transaction")?;
    transaction.sanitize().context("Transaction failed to sanitize accounts offsets correctly")?;
    ensure!(!matches!(transaction.message, VersionedMessage::V1(_)), "Transaction version is unsupported");
    let lookups = transaction.message.address_table_lookups().unwrap_or_default();
    ensure!(lookups.is_empty(), "Transaction loads an address table account that doesn't exist");
    Ok(transaction)
}

pub fn encode(transaction: &VersionedTransaction) -> Result<String> {
    Ok(BASE64_STANDARD.encode(wincode::serialize(transaction)?))
}
