//! Parses addresses and transaction ids for each chain family.

use alloy_primitives::{Address, B256};
use farthing_core::{Family, Network};

/// The address in canonical form, if `text` is valid.
pub fn parse_address(family: Family, text: &str) -> Option<String> {
    match family {
        Family::Evm => {
            Some(text.strip_prefix("0x").filter(|hex| hex.len() == 40)?.parse::<Address>().ok()?.to_string())
        }
        Family::Solana => is_base58_of::<32>(text).then(|| text.to_owned()),
    }
}

/// Parses a user-supplied address, and rejects those from which funds are unrecoverable.
pub fn parse_typed_address(network: &Network, typed: &str) -> Result<String, &'static str> {
    let typed = typed.trim();
    let address = parse_address(network.family(), typed).ok_or(match network.family() {
        Family::Evm => "expected an EVM address: 0x and 40 hex digits",
        Family::Solana => "expected a Solana address, in base58",
    })?;
    let digits = typed.trim_start_matches("0x");
    let has_checksum = digits.contains(char::is_lowercase) && digits.contains(char::is_uppercase);
    if has_checksum && address != typed {
        Err("its capitals do not match its checksum, so it has a typo; copy it again")
    } else if address == network.usdc || address == Address::ZERO.to_string() {
        Err("money sent to the token itself or to the zero address is lost; give a wallet's address")
    } else {
        Ok(address)
    }
}

/// The transaction id in canonical form, if `text` is valid.
pub fn parse_transaction_id(family: Family, text: &str) -> Option<String> {
    match family {
        Family::Evm => Some(text.strip_prefix("0x").filter(|hex| hex.len() == 64)?.parse::<B256>().ok()?.to_string()),
        Family::Solana => is_base58_of::<64>(text).then(|| text.to_owned()),
    }
}

/// The length is checked first because decoding takes quadratic time.
fn is_base58_of<const BYTES: usize>(text: &str) -> bool {
    text.len() <= 2 * BYTES && bs58::decode(text).onto(&mut [0; BYTES]) == Ok(BYTES)
}
