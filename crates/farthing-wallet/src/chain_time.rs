//! Signatures expire, and the caps' windows move, by the chain's clock, so a wrong local clock affects neither.

use std::sync::Arc;
use std::time::Duration;

use farthing_chain::Chain;
use farthing_core::Timestamp;
use farthing_core::signing::MAX_SIGNATURE_LIFETIME;
use farthing_core::time::{CLOCK_TOLERANCE, MINUTE};
use futures_util::future::join_all;

use crate::Account;
use crate::balances::get_balance_snapshot;

/// A chain's time up to this far behind the local clock is attributed to a lagging RPC.
const MAX_RPC_LAG: Duration = MINUTE.saturating_mul(5);

/// The current time for one payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChainTime {
    /// What a signature's lifetime is counted from.
    pub signing_time: Timestamp,
    /// The latest that a signature may expire.
    pub max_expiry: Timestamp,
    /// Where the caps' windows end. A lagging RPC only lengthens them.
    pub window_end: Timestamp,
}

impl ChainTime {
    fn new(local_time: Timestamp, block_time: Timestamp) -> Self {
        let is_local_plausible = (block_time..=block_time + MAX_RPC_LAG).contains(&local_time);
        Self {
            signing_time: if is_local_plausible { local_time } else { block_time },
            max_expiry: block_time + MAX_SIGNATURE_LIFETIME,
            window_end: block_time,
        }
    }
}

/// `seller_date` substitutes for an EVM RPC that does not respond. It can only move the time back, so a seller cannot
/// use it to open a window or lengthen a signature. `timeout` bounds the RPC calls.
pub(crate) async fn get_chain_time(
    account: &Account,
    chain: &Arc<dyn Chain>,
    seller_date: Option<Timestamp>,
    timeout: Duration,
) -> ChainTime {
    let get_block_time =
        async |chain| get_balance_snapshot(account, chain, false, timeout).await?.estimate_block_time();
    let (block_time, local_time) = (get_block_time(chain).await, account.wallet.now());
    let Some(block_time) = block_time else {
        let seller_date =
            seller_date.filter(|date| chain.network().evm.is_some() && *date + CLOCK_TOLERANCE < local_time);
        return ChainTime::new(local_time, seller_date.unwrap_or(local_time));
    };
    let mut time = ChainTime::new(local_time, block_time);
    if block_time > local_time + CLOCK_TOLERANCE {
        // One chain that is ahead must not open the windows that it shares with the others.
        let chains = account.wallet.chains.iter().filter(|other| other.network().testnet == chain.network().testnet);
        let earliest = join_all(chains.map(get_block_time)).await.into_iter().flatten().min();
        time.window_end = earliest.unwrap_or(block_time).max(local_time);
    }
    time
}

#[cfg(test)]
mod tests {
    use farthing_core::time::{DAY, HOUR};

    use super::*;

    #[test]
    fn the_local_clock_is_used_only_where_a_lagging_rpc_explains_the_difference() {
        let block_time = Timestamp::from_seconds(1_800_000_000);
        let cases = [
            (block_time + 3 * MINUTE, block_time + 3 * MINUTE),
            (block_time + 10 * MINUTE, block_time),
            (block_time + 30 * DAY, block_time),
            (block_time - 10 * MINUTE, block_time),
        ];
        for (local_time, signing_time) in cases {
            let expected = ChainTime { signing_time, max_expiry: block_time + HOUR, window_end: block_time };
            assert_eq!(ChainTime::new(local_time, block_time), expected);
        }
    }
}
