//! Picks among a seller's offers: the cheapest that the wallet can afford, then by the order of its networks.

use std::sync::Arc;

use farthing_chain::Chain;
use farthing_core::outcome::Rejection;
use farthing_core::{Family, Reason, Usdc};
use farthing_protocol::{Offer, Paywall};
use farthing_store::Db;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

use super::{Access, Purchase, PurchaseResult};
use crate::Result;
use crate::balances::get_balance_snapshot;
use crate::chain_time::get_chain_time;
use crate::policy::{PolicyQuery, check_policy};

/// An offer on an enabled network.
#[derive(Clone)]
pub(super) struct Candidate {
    pub offer: Offer,
    pub chain: Arc<dyn Chain>,
}

pub(super) struct OfferChoice {
    pub candidate: Candidate,
    /// Set when no offer is affordable.
    pub shortfall: Option<Rejection>,
}

impl Purchase {
    /// The best offer on each network that this call may pay on, best first. There is at least one.
    pub(super) fn list_candidates(&mut self, paywall: &Paywall) -> Result<Vec<Candidate>> {
        let now = self.agent.wallet().clock.now();
        let live = self
            .get_live_payment()
            .map(|payment| (payment, self.sent.as_ref().and_then(|sent| sent.retry.nonce_space)));
        // Beside a live payment, only an offer with the same replay key may be signed.
        let is_allowed = |offer: &&Offer| {
            live.is_none_or(|(payment, kind)| {
                offer.terms.network == payment.terms.network
                    && kind.is_some()
                    && offer.get_signing_method(payment.id()).get_nonce_space() == kind
            })
        };
        // It is the seller's clock that expires a challenge.
        let is_open = |offer: &&Offer| offer.expires_at_ms.is_none_or(|expiry| expiry > paywall.date.unwrap_or(now).0);
        // Approved terms rank before a lower price.
        let rank = |offer: &Offer| {
            let is_approved = self.payment.as_ref().is_some_and(|payment| payment.is_approved_for(&offer.terms, now));
            let suits_session =
                !matches!(self.order.access, Access::PayForSession(_)) || offer.terms.network.family() == Family::Evm;
            let is_over_max = self.order.max_usd.is_some_and(|max| offer.terms.amount > max);
            (is_over_max, !is_approved, !suits_session, offer.terms.amount)
        };
        let best_on = |chain: &Arc<dyn Chain>| {
            let offers = paywall
                .offers
                .iter()
                .filter(|offer| offer.terms.network == chain.network())
                .filter(is_allowed)
                .filter(is_open);
            Some(Candidate { offer: offers.min_by_key(|offer| rank(offer))?.clone(), chain: chain.clone() })
        };
        let mut candidates: Vec<Candidate> = self.agent.wallet().chains.iter().filter_map(best_on).collect();
        candidates.sort_by_key(|candidate| rank(&candidate.offer));

        let best = candidates.first().ok_or_else(|| self.explain_no_offer(paywall))?.offer.terms.clone();
        let price = best.amount;
        self.terms = Some(best);
        self.check_max_usd(price)?;
        candidates.retain(|candidate| self.check_max_usd(candidate.offer.terms.amount).is_ok());
        Ok(candidates)
    }

    pub(super) fn check_max_usd(&self, price: Usdc) -> Result<()> {
        let Some(max) = self.order.max_usd.filter(|max| price > *max) else { return Ok(()) };
        let message =
            format!("The price is ${price}, over your max_usd of ${max}. Raise max_usd, or try another seller.");
        Err(Rejection::new(Reason::OverMaxUsd, message).into())
    }

    pub(super) async fn select_offer(&self, candidates: &[Candidate]) -> OfferChoice {
        let affordable = |index: usize| OfferChoice { candidate: candidates[index].clone(), shortfall: None };
        // The live payment may already have been debited.
        if self.get_live_payment().is_some() {
            return affordable(0);
        }
        let price = |index: usize| candidates[index].offer.terms.amount;
        let (cached_index, _) = self.find_first_affordable(candidates, false).await;
        if let Some(index) = cached_index.filter(|index| price(*index) == price(0)) {
            return affordable(index);
        }
        // Paying more, or rejecting the call, needs fresh balances. A network whose RPC fails may still have the
        // funds.
        let (found, balances) = self.find_first_affordable(candidates, true).await;
        match found.or(balances.iter().position(Option::is_none)) {
            Some(index) => affordable(index),
            None => OfferChoice { shortfall: Some(self.explain_shortfall(candidates, &balances)), ..affordable(0) },
        }
    }

    /// The index of the first candidate that the wallet can afford, and the balances of those before it.
    async fn find_first_affordable(&self, candidates: &[Candidate], fresh: bool) -> (Option<usize>, Vec<Option<Usdc>>) {
        let read = async |candidate: &Candidate| {
            let get = |fresh| get_balance_snapshot(&self.agent.account, &candidate.chain, fresh, self.wait);
            let cached = get(false).await;
            // An RPC that has just failed is not waited for again.
            let snapshot = if fresh && cached.is_some() { get(true).await } else { cached };
            snapshot.map(|snapshot| snapshot.usdc)
        };
        let mut balance_reads = FuturesOrdered::new();
        for candidate in candidates {
            balance_reads.push_back(read(candidate));
        }
        let mut balances = Vec::new();
        while let Some(balance) = balance_reads.next().await {
            if balance >= Some(candidates[balances.len()].offer.terms.amount) {
                return (Some(balances.len()), balances);
            }
            balances.push(balance);
        }
        (None, balances)
    }

    fn explain_shortfall(&self, candidates: &[Candidate], balances: &[Option<Usdc>]) -> Rejection {
        let describe_option = |(candidate, balance): (&Candidate, &Option<Usdc>)| {
            let terms = &candidate.offer.terms;
            let missing = terms.amount.saturating_sub(balance.unwrap_or_default());
            format!(
                "${missing} on {} to {}",
                terms.network.title,
                self.agent.account.get_address(terms.network.family())
            )
        };
        let options: Vec<String> = candidates.iter().zip(balances).map(describe_option).collect();
        let message = format!(
            "The wallet has too little USDC. Ask the owner to send at least {}; then repeat the call.",
            options.join(", or ")
        );
        Rejection::new(Reason::InsufficientFunds, message)
    }

    /// The terms that a paying call would accept, and why it would be rejected.
    pub(super) async fn quote(&mut self, paywall: Paywall) -> Result<PurchaseResult> {
        let candidates = match self.list_candidates(&paywall) {
            Ok(candidates) => candidates,
            Err(error) => return Ok(PurchaseResult::Quote { input: paywall.input, rejection: Some(error.into()) }),
        };
        let OfferChoice { candidate, shortfall } = self.run_unless_cancelled(self.select_offer(&candidates)).await?;
        let window_end =
            get_chain_time(&self.agent.account, &candidate.chain, paywall.date, self.wait).await.window_end;
        let (agent, terms, resource) = (self.agent.clone(), candidate.offer.terms, self.order.target.get_resource());
        self.terms = Some(terms.clone());
        let check = move |db: &mut dyn Db| {
            check_policy(db, &agent, PolicyQuery { terms: &terms, resource: &resource, replaces: None, window_end })
        };
        let violation = self.agent.wallet().store.read(check).await?;
        Ok(PurchaseResult::Quote { input: paywall.input, rejection: violation.or(shortfall) })
    }

    fn explain_no_offer(&self, paywall: &Paywall) -> Rejection {
        let disabled_networks = paywall
            .offers
            .iter()
            .map(|offer| offer.terms.network)
            .filter(|network| self.agent.wallet().chain(network).is_none());
        let mut networks: Vec<&str> = disabled_networks.map(|network| network.name).collect();
        networks.sort_unstable();
        networks.dedup();
        let message = if self.get_live_payment().is_some() {
            "The seller now wants a payment that could settle beside the first, so none is signed until the first has expired.".into()
        } else if !networks.is_empty() {
            format!(
                "The seller takes USDC on {}. The owner can enable that in FARTHING_NETWORKS, and fund it.",
                networks.join(" or ")
            )
        } else if !paywall.offers.is_empty() {
            "The seller's challenge has already expired. Check this machine's clock, or try another seller.".into()
        } else if !paywall.skipped.is_empty() {
            format!("farthing cannot pay what the seller asks for: {}. Try another seller.", paywall.skipped.join("; "))
        } else {
            "The seller asks for payment and offers no way to pay. Try another seller.".into()
        };
        Rejection::new(Reason::NoSupportedOffer, message)
    }
}
