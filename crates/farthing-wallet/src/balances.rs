//! Cached balances. They select among offers and explain refusals; the caps never depend on them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use farthing_chain::cache::{CacheAges, RefreshingCache};
use farthing_chain::{Balance, Chain};
use farthing_core::time::MINUTE;
use farthing_core::{Network, Timestamp, Usdc};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Account;

const CACHE_AGES: CacheAges = CacheAges { refresh: Duration::from_secs(30), discard: MINUTE.saturating_mul(5) };
const MAX_CLOCK_DRIFT: Duration = Duration::from_secs(5);
/// An RPC that is slow must not stop a payment that needs no RPC.
const BALANCE_TIMEOUT: Duration = Duration::from_secs(3);

/// An account's USDC on a network, and that network's time when it was read.
#[derive(Clone, Copy)]
pub(crate) struct BalanceSnapshot {
    pub usdc: Usdc,
    block_time: Option<Timestamp>,
    read_at: Instant,
    local_time: Timestamp,
}

impl BalanceSnapshot {
    pub fn estimate_block_time(&self) -> Option<Timestamp> {
        self.block_time.map(|time| time + self.read_at.elapsed())
    }

    /// Whether the local clock has been set, or the machine has slept, since the reading. Either spoils the estimate.
    fn has_clock_jumped(&self, local_time: Timestamp) -> bool {
        let expected = self.local_time + self.read_at.elapsed();
        local_time.since(expected).max(expected.since(local_time)) > MAX_CLOCK_DRIFT
    }
}

/// An account's USDC on each network. `None` is a network whose RPC failed.
#[derive(Default)]
pub(crate) struct BalanceCache {
    balances: PerNetwork<RefreshingCache<Option<BalanceSnapshot>>>,
    nonce_locks: PerNetwork<tokio::sync::Mutex<()>>,
}

type PerNetwork<T> = Mutex<HashMap<&'static str, Arc<T>>>;

impl BalanceCache {
    fn on(&self, network: &Network) -> Arc<RefreshingCache<Option<BalanceSnapshot>>> {
        self.balances.lock().entry(network.id).or_default().clone()
    }

    /// The lock that serializes this process's payments that depend on a counter of the payer's.
    pub fn get_nonce_lock(&self, network: &Network) -> Arc<tokio::sync::Mutex<()>> {
        self.nonce_locks.lock().entry(network.id).or_default().clone()
    }

    /// Subtracts a payment from the cached balance.
    pub fn debit(&self, network: &Network, amount: Usdc) {
        self.on(network).update(|snapshot| {
            if let Some(snapshot) = snapshot {
                snapshot.usdc = snapshot.usdc.saturating_sub(amount);
            }
        });
    }
}

/// The account's balance on `chain`, if the RPC responds within a third of `timeout`.
pub(crate) async fn get_balance_snapshot(
    account: &Account,
    chain: &Arc<dyn Chain>,
    fresh: bool,
    timeout: Duration,
) -> Option<BalanceSnapshot> {
    let read = || {
        let (chain, address) = (chain.clone(), account.get_address(chain.network().family()).to_owned());
        let wallet = account.wallet.clone();
        async move {
            let balance = tokio::time::timeout(BALANCE_TIMEOUT.min(timeout / 3), chain.get_balance(&address)).await;
            let to_snapshot = |Balance { usdc, block_time, .. }| BalanceSnapshot {
                usdc,
                block_time,
                read_at: Instant::now(),
                local_time: wallet.now(),
            };
            Ok::<_, Infallible>(balance.ok().and_then(Result::ok).map(to_snapshot))
        }
    };
    let cache = account.balances.on(chain.network());
    if !fresh {
        let Ok(cached) = cache.get(CACHE_AGES, read).await;
        if !cached.is_some_and(|snapshot| snapshot.has_clock_jumped(account.wallet.now())) {
            return cached;
        }
    }
    let Ok(snapshot) = cache.refresh(read()).await;
    snapshot
}
