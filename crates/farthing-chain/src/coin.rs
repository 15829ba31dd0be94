//! The units of each network's native coin.

use farthing_core::{Network, money};

pub(crate) const SOLANA_COIN_DECIMALS: u32 = 9;
pub(crate) const EVM_COIN_DECIMALS: u32 = 18;
/// Where USDC is the native coin, that has 18 decimals in place of 6.
pub(crate) const COIN_UNITS_PER_ATOMIC: u64 = 1_000_000_000_000;

/// An amount in the smallest unit of the network's coin, as a decimal with the coin's symbol.
pub(crate) fn format_coin(network: &Network, units: u128) -> String {
    let decimals = if network.evm.is_some() { EVM_COIN_DECIMALS } else { SOLANA_COIN_DECIMALS };
    format!("{} {}", money::format_decimal(units, decimals), network.coin)
}
