//! Rate limits per agent and per unauthenticated address, so that no client starves others. They are per replica.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;
use farthing_auth::{Auth, Principal};
use farthing_wallet::AccountId;
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::api_error::ApiError;

pub const FORWARDED_FOR: &str = "x-forwarded-for";
const ADDRESS_RATE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const ADDRESS_BURST: NonZeroU32 = NonZeroU32::new(200).unwrap();
const MAX_LIMITED_LOOKUPS: usize = 2;

pub struct Throttle {
    agent_rate: NonZeroU32,
    agent_calls: usize,
    /// farthing does not terminate TLS, so under an HTTPS origin every peer is the operator's proxy.
    is_behind_proxy: bool,
    /// Requests to `/mcp` without a valid token.
    unauthenticated_limiter: DefaultKeyedRateLimiter<IpAddr>,
    /// Requests to the console and OAuth. They are counted apart, so that an agent that keeps trying a revoked token
    /// does not lock out the owner at the same address.
    console_limiter: DefaultKeyedRateLimiter<IpAddr>,
    /// Unauthenticated addresses that recently exceeded their rate.
    limited_addresses: Mutex<HashSet<IpAddr>>,
    limited_lookups: Semaphore,
    /// Keyed by account and agent. Only authenticated agents get an entry.
    agents: Mutex<HashMap<(AccountId, String), Arc<AgentLimiter>>>,
}

struct AgentLimiter {
    requests: DefaultDirectRateLimiter,
    calls: Arc<Semaphore>,
    /// Limits updates of `last_used_at` to one a minute.
    last_use_writes: DefaultDirectRateLimiter,
}

impl Throttle {
    pub fn new(agent_rate: NonZeroU32, agent_calls: NonZeroU32, is_behind_proxy: bool) -> Self {
        let quota = Quota::per_second(ADDRESS_RATE).allow_burst(ADDRESS_BURST);
        Self {
            agent_rate,
            agent_calls: (agent_calls.get() as usize).min(Semaphore::MAX_PERMITS),
            is_behind_proxy,
            unauthenticated_limiter: RateLimiter::keyed(quota),
            console_limiter: RateLimiter::keyed(quota),
            limited_addresses: Mutex::default(),
            limited_lookups: Semaphore::new(MAX_LIMITED_LOOKUPS),
            agents: Mutex::default(),
        }
    }

    /// The call is in flight for as long as the permit is held.
    pub fn acquire_agent_permit(&self, auth: &Auth, principal: &Principal) -> Result<OwnedSemaphorePermit, ApiError> {
        let key = (principal.account, principal.agent.clone());
        let limiter = self.agents.lock().entry(key).or_insert_with(|| self.create_agent_limiter()).clone();
        if limiter.requests.check().is_err() {
            return Err(ApiError::too_many(format_args!("An agent may make {} requests a second", self.agent_rate)));
        }
        if limiter.last_use_writes.check().is_ok() {
            auth.record_use(principal);
        }
        let permit = limiter.calls.clone().try_acquire_owned();
        permit.map_err(|_| ApiError::too_many(format_args!("An agent may have {} calls in flight", self.agent_calls)))
    }

    pub fn check_unauthenticated_rate(&self, peer: SocketAddr, headers: &HeaderMap) -> Result<(), ApiError> {
        let address = self.get_client_address(peer, headers);
        check_address_rate(&self.unauthenticated_limiter, address)
            .inspect_err(|_| _ = self.limited_addresses.lock().insert(address))
    }

    /// Bounds concurrent token lookups from rate-limited addresses, so that invalid tokens cannot saturate the database.
    /// A valid token from such an address is delayed, not rejected.
    pub async fn acquire_lookup_permit(&self, peer: SocketAddr, headers: &HeaderMap) -> Option<SemaphorePermit<'_>> {
        if !self.limited_addresses.lock().contains(&self.get_client_address(peer, headers)) {
            return None;
        }
        self.limited_lookups.acquire().await.ok()
    }

    pub fn count_calls_in_flight(&self) -> usize {
        self.agents.lock().values().map(|limiter| self.agent_calls - limiter.calls.available_permits()).sum()
    }

    pub fn remove_idle_entries(&self) {
        *self.limited_addresses.lock() = HashSet::new();
        for addresses in [&self.unauthenticated_limiter, &self.console_limiter] {
            addresses.retain_recent();
            addresses.shrink_to_fit();
        }
    }

    fn get_client_address(&self, peer: SocketAddr, headers: &HeaderMap) -> IpAddr {
        mask_to_subnet(parse_forwarded_for(headers).filter(|_| self.is_behind_proxy).unwrap_or(peer.ip()))
    }

    fn create_agent_limiter(&self) -> Arc<AgentLimiter> {
        Arc::new(AgentLimiter {
            requests: RateLimiter::direct(Quota::per_second(self.agent_rate)),
            calls: Arc::new(Semaphore::new(self.agent_calls)),
            last_use_writes: RateLimiter::direct(Quota::per_minute(NonZeroU32::MIN)),
        })
    }
}

pub async fn limit_by_address(
    State(throttle): State<Arc<Throttle>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    check_address_rate(&throttle.console_limiter, throttle.get_client_address(peer, request.headers()))?;
    Ok(next.run(request).await)
}

fn check_address_rate(addresses: &DefaultKeyedRateLimiter<IpAddr>, address: IpAddr) -> Result<(), ApiError> {
    let to_error = |_| ApiError::too_many(format_args!("An address may make {ADDRESS_RATE} such requests a second"));
    addresses.check_key(&address).map_err(to_error)
}

/// Only the last entry is written by the proxy. The client controls the others.
fn parse_forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    headers.get_all(FORWARDED_FOR).iter().next_back()?.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
}

/// One IPv6 subscriber has a whole /64.
fn mask_to_subnet(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_a_rate_limited_address_queues_for_the_database() {
        let (throttle, headers) = (Throttle::new(NonZeroU32::MIN, NonZeroU32::MIN, false), HeaderMap::new());
        let [limited_peer, other] = ["192.0.2.1:1", "192.0.2.2:1"].map(|peer| peer.parse::<SocketAddr>().unwrap());
        let acquire = |peer| Box::pin(throttle.acquire_lookup_permit(peer, &headers));
        let bypasses_queue = |peer| matches!(acquire(peer).now_or_never(), Some(None));

        assert!(bypasses_queue(limited_peer));
        let allowed_count =
            (0..100_000).position(|_| throttle.check_unauthenticated_rate(limited_peer, &headers).is_err());
        assert!(allowed_count >= Some(ADDRESS_BURST.get() as usize), "{allowed_count:?}");

        let permits = [(); MAX_LIMITED_LOOKUPS].map(|()| acquire(limited_peer).now_or_never().flatten().unwrap());
        let mut waiting = acquire(limited_peer);
        assert!(waiting.as_mut().now_or_never().is_none());
        assert!(bypasses_queue(other) && throttle.check_unauthenticated_rate(other, &headers).is_ok());
        drop(permits);
        assert!(waiting.now_or_never().flatten().is_some());

        throttle.remove_idle_entries();
        assert!(bypasses_queue(limited_peer));
    }

    #[test]
    fn a_client_cannot_choose_the_address_that_it_is_counted_under() {
        let address = |text: &str| text.parse::<IpAddr>().unwrap();
        let mut headers = HeaderMap::new();
        headers.append(FORWARDED_FOR, "192.0.2.1".parse().unwrap());
        headers.append(FORWARDED_FOR, "192.0.2.2, 192.0.2.3".parse().unwrap());

        assert_eq!(parse_forwarded_for(&headers), Some(address("192.0.2.3")));
        assert_eq!(mask_to_subnet(address("2001:db8::1")), mask_to_subnet(address("2001:db8::ffff:2")));
        assert_ne!(mask_to_subnet(address("::ffff:192.0.2.1")), mask_to_subnet(address("::ffff:192.0.2.2")));
    }
}
