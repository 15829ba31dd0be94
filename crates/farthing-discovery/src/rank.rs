//! Ranking: by relevance, then by the account's purchase history, then by price, with host diversity.
//!
//! Relevance is counted in steps below the best match, so that a word more or less does not outweigh a price.

use farthing_core::Usdc;
use farthing_store::totals::{PurchaseHistory, Total};

use super::index::Match;

/// Scores within this ratio count as equally relevant.
const STEP_RATIO: f32 = 1.15;
/// The penalty for each higher-ranked listing from the same host.
const SAME_HOST_PENALTY: u32 = 2;
const FAILING_SELLER_PENALTY: u32 = 4;

/// A service's reputation from the account's purchases, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reputation {
    Delivers,
    SellerDelivers,
    Untried,
    Patchy,
    SellerFails,
    Fails,
}

impl Reputation {
    pub fn of(PurchaseHistory { service, seller }: &PurchaseHistory) -> Self {
        let fails = |total: &Total| total.undelivered > 0 && total.undelivered.saturating_mul(2) >= total.paid;
        match () {
            () if fails(service) => Self::Fails,
            () if service.undelivered > 0 => Self::Patchy,
            () if service.paid > 0 => Self::Delivers,
            () if fails(seller) => Self::SellerFails,
            () if seller.paid > 0 => Self::SellerDelivers,
            () => Self::Untried,
        }
    }
}

/// A match's sort key. Fields are compared in declaration order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RankKey {
    is_demoted: bool,
    steps_down: u32,
    reputation: Reputation,
    price: Usdc,
    pub service: i64,
    host: usize,
}

impl RankKey {
    #[must_use]
    pub fn with(self, reputation: Reputation, price: Usdc) -> Self {
        let steps_down =
            self.steps_down + if reputation == Reputation::SellerFails { FAILING_SELLER_PENALTY } else { 0 };
        Self { is_demoted: reputation == Reputation::Fails, steps_down, reputation, price, ..self }
    }
}

/// The rank keys of `matches`, ignoring purchase history.
#[expect(clippy::float_arithmetic, reason = "a relevance score is not money")]
pub(super) fn rank_keys(matches: &[Match]) -> impl Iterator<Item = RankKey> {
    let best = matches.iter().map(|found| found.score).fold(0.0, f32::max);
    matches.iter().map(move |&Match { service, host, score, price }| {
        let steps_down = u32::from((best / score).log(STEP_RATIO) as u16);
        RankKey { is_demoted: false, steps_down, reputation: Reputation::Untried, price, service, host }
    })
}

/// The first `count` of `rank_keys` in order, after the same-host penalty.
pub(super) fn best(rank_keys: impl Iterator<Item = RankKey>, count: usize) -> Vec<RankKey> {
    let mut by_host: Vec<Vec<RankKey>> = Vec::new();
    for rank_key in rank_keys {
        if by_host.len() <= rank_key.host {
            by_host.resize_with(rank_key.host + 1, Vec::new);
        }
        by_host[rank_key.host].push(rank_key);
    }
    let diversify_by_host = |of_host| {
        select_smallest(of_host, count).into_iter().zip(0..).map(|(rank_key, before): (RankKey, u32)| {
            (RankKey { steps_down: rank_key.steps_down + before * SAME_HOST_PENALTY, ..rank_key }, rank_key.steps_down)
        })
    };
    let chosen = select_smallest(by_host.into_iter().flat_map(diversify_by_host).collect(), count);
    chosen.into_iter().map(|(rank_key, steps_down)| RankKey { steps_down, ..rank_key }).collect()
}

fn select_smallest<T: Ord>(mut items: Vec<T>, count: usize) -> Vec<T> {
    if items.len() > count {
        items.select_nth_unstable(count);
        items.truncate(count);
    }
    items.sort_unstable();
    items
}
