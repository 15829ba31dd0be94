//! Verifies the message signatures that authenticate a previous payer.

use alloy_primitives::{Address, Signature};

/// Recovers the signer of `message` from a hex `signature`.
pub fn recover_eip191_signer(message: &[u8], signature: &str) -> Option<Address> {
    signature.parse::<Signature>().ok()?.recover_address_from_msg(message).ok()
}

/// Whether `address` made `signature`. Both are in base58.
pub fn is_ed25519_signer(message: &[u8], signature: &str, address: &str) -> bool {
    match (signature.parse::<solana_signature::Signature>(), address.parse::<solana_address::Address>()) {
        (Ok(signature), Ok(address)) => signature.verify(address.as_ref(), message),
        _ => false,
    }
}
