//! Client-side rate limiting of an RPC endpoint.

use std::time::Duration;

use farthing_core::Network;
use farthing_core::time::MINUTE;
use tokio::time::{Instant, sleep_until};
use url::Url;

use crate::{Error, Result};

/// Solana's public endpoints allow 40 calls of one method in 10 s, and Arc's reject bursts.
pub(crate) const PUBLIC_INTERVAL: Duration = Duration::from_millis(300);
/// Solana's endpoints allow 10 calls of each of these in 10 s. The interval leaves capacity for one unthrottled call.
const HISTORY_METHODS: [&str; 2] = ["getSignaturesForAddress", "getTransaction"];
const HISTORY_INTERVAL: Duration = Duration::from_millis(1150);
/// A call fails immediately if the remaining backoff is longer than this.
const MAX_WAIT: Duration = Duration::from_secs(15);
const MAX_BACKOFF: Duration = MINUTE;

pub(crate) struct RateLimiter {
    /// The minimum interval between throttled calls.
    interval: Duration,
    /// Its lock is the queue of those calls.
    next_call_at: tokio::sync::Mutex<Instant>,
    /// The queue of each of `HISTORY_METHODS`.
    next_history_call_at: [tokio::sync::Mutex<Instant>; HISTORY_METHODS.len()],
    /// A 429 response to one call delays all calls.
    backoff_until: parking_lot::Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(interval: Duration) -> Self {
        let now = Instant::now();
        Self {
            interval,
            next_call_at: now.into(),
            next_history_call_at: HISTORY_METHODS.map(|_| now.into()),
            backoff_until: now.into(),
        }
    }

    /// A custom endpoint's limits are unknown, so it is slowed only by its rate limit responses.
    pub fn for_endpoint(network: &Network, url: &Url) -> Self {
        let is_public = Url::parse(network.public_rpc).is_ok_and(|public| public == *url);
        Self::new(if is_public { PUBLIC_INTERVAL } else { Duration::ZERO })
    }

    pub fn is_throttled(&self) -> bool {
        !self.interval.is_zero()
    }

    pub(super) fn back_off(&self, duration: Duration) {
        let mut backoff_until = self.backoff_until.lock();
        *backoff_until = (Instant::now() + duration.min(MAX_BACKOFF)).max(*backoff_until);
    }

    pub(super) async fn wait_for_backoff(&self) -> Result<()> {
        let backoff_until = *self.backoff_until.lock();
        match backoff_until.saturating_duration_since(Instant::now()) {
            Duration::ZERO => {}
            left if left > MAX_WAIT => return Err(Error::RateLimited),
            _ => sleep_until(backoff_until).await,
        }
        Ok(())
    }

    pub(super) async fn acquire_permit(&self, method: &str) -> Result<()> {
        let (queue, interval) = match HISTORY_METHODS.iter().position(|name| *name == method) {
            Some(index) if self.is_throttled() => (&self.next_history_call_at[index], HISTORY_INTERVAL),
            _ => (&self.next_call_at, self.interval),
        };
        let mut next_call_at = queue.lock().await;
        if *next_call_at > Instant::now() {
            sleep_until(*next_call_at).await;
        }
        self.wait_for_backoff().await?;
        *next_call_at = Instant::now() + interval;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_public_endpoint_gets_fewer_than_ten_calls_of_a_history_method_in_ten_seconds() {
        let rate_limiter = RateLimiter::new(PUBLIC_INTERVAL);
        for (method, expected_count) in [("getTransaction", 9), ("getSignaturesForAddress", 9), ("getEpochInfo", 34)] {
            let (deadline, mut call_count) = (Instant::now() + Duration::from_secs(10), 0);
            while rate_limiter.acquire_permit(method).await.is_ok() && Instant::now() <= deadline {
                call_count += 1;
            }
            assert_eq!(call_count, expected_count, "{method}");
        }
    }

    #[test]
    fn only_public_endpoints_are_throttled() {
        for network in farthing_core::network::NETWORKS {
            let is_throttled = |url: &str| RateLimiter::for_endpoint(network, &url.parse().unwrap()).is_throttled();
            assert!(is_throttled(network.public_rpc) && !is_throttled("http://127.0.0.1:1"), "{network}");
        }
    }
}
