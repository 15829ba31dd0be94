//! The actors of a run: agents that retry and cancel, an owner who approves and denies, and the fault injector.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use farthing_auth::{AccountAuth, Auth, AuthConfig, OwnCaps, Scopes};
use farthing_core::limits::{Limits, PerCap};
use farthing_core::outcome::Rejection;
use farthing_core::{Reason, Usdc};
use farthing_wallet::{Access, Account, Order, PurchaseTarget, Request, SessionTerms, Transfer};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::broadcast::INDEX_MODULUS;
use super::chain::NetworkId;
use super::clock::{DAY, HOUR, MINUTE, Millis, SECOND, now, sleep_ms};
use super::cluster::{Cluster, ORIGIN};
use super::evidence::{Approval, Call, PlannedPurchase, PolicyInterval, PurchaseKind, Rules};
use super::seller::PRICES;
use super::wire::{EVM_PAYEES, SOLANA_PAYEE};

pub const AGENTS: [&str; 3] = ["ann", "bob", "cy"];
/// The index of the agent that the owner may revoke.
pub const REVOCABLE_AGENT: usize = 2;
const MAX_ATTEMPTS: usize = 7;
/// A call without a key is deduplicated for an hour, so a keyless agent retries for less than that.
const KEYLESS_RETRY_TIMEOUT: Millis = 50 * MINUTE;

/// An agent that executes one planned purchase.
#[derive(Clone)]
pub struct SimulatedAgent {
    cluster: Arc<Cluster>,
    purchase_index: usize,
    agent: usize,
    order: Order,
}

impl SimulatedAgent {
    /// One that `must_succeed` has no `max_usd`, and an agent that is never revoked.
    pub fn new(cluster: Arc<Cluster>, account: &Account, must_succeed: bool) -> Self {
        let mut state = cluster.world.state();
        let purchase_index = state.evidence.purchases.len();
        let (rng, url) = (&mut state.rng, format!("{ORIGIN}/{purchase_index}"));
        let agent = rng.random_range(0..(AGENTS.len() - usize::from(must_succeed)) as u64) as usize;
        let kind = rng.choose(
            &[[PurchaseKind::Purchase; 6].as_slice(), &[PurchaseKind::Session, PurchaseKind::Transfer]].concat(),
        );
        let key = (rng.random_bool(500) || kind == PurchaseKind::Transfer).then(|| format!("key {purchase_index}"));
        let max_amount =
            (rng.random_bool(150) && kind != PurchaseKind::Transfer && !must_succeed).then(|| rng.random_range(PRICES));
        let (body, tool) = rng.choose(&[(None, None), (None, None), (Some("{}"), None), (None, Some("sell"))]);
        let target = if kind == PurchaseKind::Transfer {
            let (network, recipient) =
                rng.choose(&[("base", EVM_PAYEES[0]), ("base", EVM_PAYEES[0]), ("solana", SOLANA_PAYEE)]);
            let amount = usdc(rng.random_range(PRICES) / INDEX_MODULUS * INDEX_MODULUS + purchase_index as u64);
            PurchaseTarget::Transfer(
                Transfer::new(&account.agent(AGENTS[agent]), network, recipient, amount, None).unwrap(),
            )
        } else {
            let request = Request::new(&url, None, &[], body.map(Into::into)).unwrap();
            PurchaseTarget::new(request, tool.filter(|_| kind == PurchaseKind::Purchase)).unwrap()
        };
        let order = Order {
            request_key: key.clone(),
            max_usd: max_amount.map(usdc),
            defers_ack: key.is_none() || rng.random_bool(500),
            access: if kind == PurchaseKind::Session {
                Access::PayForSession(SessionTerms::default())
            } else {
                Access::ReuseOrPay
            },
            ..Order::new(target)
        };
        let (calls, served, approvals) = Default::default();
        let planned = PlannedPurchase {
            kind,
            must_succeed,
            agent,
            url,
            key,
            max_amount,
            first_call: now(),
            calls,
            served,
            approvals,
            denied_at: None,
        };
        state.evidence.purchases.push(planned);
        drop(state);
        Self { cluster, purchase_index, agent, order }
    }

    /// Retries until it has the response or reaches `MAX_ATTEMPTS`, sometimes with a concurrent duplicate call. With a
    /// request key it may also retry after success.
    pub async fn purchase_with_retries(self) {
        let (world, started_at) = (&self.cluster.world, now());
        for _ in 0..MAX_ATTEMPTS {
            self.cluster.get_process().await;
            if self.order.request_key.is_none() && now() > started_at + KEYLESS_RETRY_TIMEOUT {
                return;
            }
            let duplicate_call = async { if world.random_bool(200) { self.call(true).await } else { None } };
            let reports = <[_; 2]>::from(tokio::join!(self.call(true), duplicate_call));
            let find_report = |outcome: &str| reports.iter().flatten().find(|report| report["outcome"] == outcome);
            if let Some(report) = find_report("needs_approval") {
                let decision = tokio::spawn(self.clone().request_approval(report.clone()));
                if self.order.request_key.is_none()
                    && find_report("ok").is_none()
                    && world.random_bool(60)
                    && decision.await.unwrap()
                {
                    world.trace(format_args!("purchase {}: the agent returns after hours", self.purchase_index));
                    self.cluster.stop(world.random_range(2 * HOUR..3 * DAY), false);
                    self.call(false).await;
                    return;
                }
            }
            let has_ended = find_report("ok").or(find_report("undelivered")).is_some();
            if has_ended && (self.order.request_key.is_none() || world.random_bool(800)) {
                return;
            }
            sleep_ms(world.random_range(1..world.choose(&[SECOND, 15 * SECOND, 90 * SECOND]))).await;
        }
    }

    /// Makes one call, and a second if the first is a transfer that waits for its recipient to be approved.
    pub async fn buy_without_faults(self) {
        let report = self.call(false).await.expect("no process dies after the last fault");
        if report["reason"] == "new_recipient" {
            self.approve(&self.cluster.get_process().await.account, &report).await;
            self.call(false).await;
        }
    }

    /// Returns whether the approval bought the response, on exactly the approved terms.
    async fn approve(&self, account: &Account, report: &Value) -> bool {
        let (world, purchase_index) = (&self.cluster.world, self.purchase_index);
        world.trace(format_args!("purchase {purchase_index}: the owner approves {}", report["terms"]["amount_atomic"]));
        world.state().evidence.purchases[purchase_index]
            .approvals
            .push(Approval { at: now(), terms: report["terms"].clone() });
        let result =
            json!(account.approve(report["payment_id"].as_str().unwrap_or_default(), Duration::from_secs(5)).await);
        result["outcome"] == "ok" && result["replayed"] == false && result["terms"] == report["terms"]
    }

    /// The report, unless the call is cancelled or its process dies.
    pub async fn call(&self, may_time_out: bool) -> Option<Value> {
        let (world, purchase_index) = (&self.cluster.world, self.purchase_index);
        let (process, started_at) = (self.cluster.get_process().await, now());
        let choose_timeout =
            || if may_time_out && world.random_bool(150) { world.random_range(1..3 * SECOND) } else { 45 * SECOND };
        let (wait, cancel_after) =
            (Duration::from_millis(choose_timeout()), Duration::from_millis(choose_timeout()) * 2);
        let agent = process.account.agent(AGENTS[self.agent]);
        let purchase = timeout(cancel_after, agent.purchase(Order { wait: Some(wait), ..self.order.clone() }));
        let result =
            process.termination.run_until_cancelled(purchase).await.filter(|_| !process.termination.is_cancelled());
        let Some(Ok(result)) = result else {
            world.trace(format_args!("purchase {purchase_index}: the call from {started_at} is cancelled"));
            return None;
        };
        let report = json!(result);
        let (outcome, reason, paid) = (&report["outcome"], &report["reason"], &report["paid"]);
        world.trace(format_args!(
            "purchase {purchase_index}: after {} ms {outcome} {reason}, paid {paid}",
            now() - started_at
        ));
        world.state().evidence.purchases[purchase_index].calls.push(Call {
            started_at,
            ended_at: now(),
            report: report.clone(),
        });
        if report["outcome"] == "ok" && world.should_inject(|faults| 3 * faults.crash) {
            self.cluster.stop(SECOND, true);
            world.trace(format_args!("power failure after a response"));
        }

        let acknowledge = async {
            agent.ack(&result).await.ok();
            let other_agent = process.account.agent(AGENTS[(self.agent + 1) % AGENTS.len()]);
            let foreign_report = other_agent.get_payment(result.payment_id.as_deref().unwrap_or_default(), 0).await;
            world.state().evidence.leaks.extend(foreign_report.payment.map(|entry| json!(entry)));
        };
        process.termination.run_until_cancelled(acknowledge).await;
        Some(report)
    }

    /// The owner approves, denies or ignores the terms in `report`, after a random delay. Returns whether an approval
    /// bought the response.
    async fn request_approval(self, report: Value) -> bool {
        let (world, purchase_index) = (&self.cluster.world, self.purchase_index);
        sleep_ms(world.random_range(1..40 * SECOND)).await;
        let (process, id) = (self.cluster.get_process().await, report["payment_id"].as_str().unwrap_or_default());
        let decide = async {
            match world.random_range(0..10) {
                0..5 => return self.approve(&process.account, &report).await,
                5 if json!(process.account.deny(id).await)["reason"] == "denied" => {
                    world.trace(format_args!("purchase {purchase_index}: the owner denies it"));
                    world.state().evidence.purchases[purchase_index].denied_at.get_or_insert(now());
                }
                _ => {}
            }
            false
        };
        process.termination.run_until_cancelled(decide).await.unwrap_or(false)
    }
}

fn usdc(atomic: u64) -> Usdc {
    Usdc::from_atomic(atomic).unwrap()
}

/// Repeats an owner's operation until the ledger confirms it, or refuses it as already done.
async fn retry_until_confirmed<T, E: Into<Rejection>>(
    cluster: &Cluster,
    operation: impl AsyncFn(&Account) -> Result<T, E>,
) {
    loop {
        let process = cluster.get_process().await;
        let result = process.termination.run_until_cancelled(operation(&process.account)).await;
        if result.is_some_and(|result| result.err().is_none_or(|error| error.into().reason != Reason::StoreUnavailable))
        {
            return;
        }
    }
}

fn get_auth(account: &Account) -> AccountAuth {
    Auth::new(account.wallet.get_workspace(), AuthConfig::default()).for_account(account.id, &account.name)
}

pub async fn create_revocable_agent(cluster: &Cluster) {
    let create = async |account: &Account| {
        get_auth(account).create_bearer(AGENTS[REVOCABLE_AGENT], Scopes::ALL, OwnCaps::default()).await
    };
    retry_until_confirmed(cluster, create).await;
}

async fn revoke_agent(cluster: &Cluster) {
    retry_until_confirmed(cluster, async |account| get_auth(account).revoke_agent(AGENTS[REVOCABLE_AGENT]).await).await;
    cluster.world.trace(format_args!("the owner revokes an agent"));
    cluster.world.state().evidence.revoked_at.get_or_insert(now());
}

/// Sets limits that bind in some runs and not in others.
pub async fn change_rules(cluster: &Cluster, purchase_count: u64) {
    let (world, demand) = (&cluster.world, purchase_count * PRICES.end / 2);
    let cap = |max_amount: u64| {
        if world.random_bool(500) { world.random_range(max_amount / 8..max_amount) } else { 4 * max_amount }
    };
    let rules = Rules {
        spend: world.random_bool(900),
        per_call: cap(2 * PRICES.end),
        per_hour: [cap(demand / 2), cap(demand / 4)],
        per_day: [cap(demand), cap(demand / 2)],
    };
    set_rules(cluster, rules).await;
}

pub async fn set_rules(cluster: &Cluster, rules: Rules) {
    let world = &cluster.world;
    world.trace(format_args!("the owner sets {rules:?}"));
    world.state().evidence.policy_intervals.push(PolicyInterval { rules, from: now(), until: Millis::MAX });
    for (scope, agent) in [(1, Some(AGENTS[0])), (0, None)] {
        let [per_call_usd, per_hour_usd, per_day_usd] =
            [rules.per_call, rules.per_hour[scope], rules.per_day[scope]].map(|cap| Some(usdc(cap)));
        let (spend, per_call_usd) = (agent.is_none().then_some(rules.spend), per_call_usd.filter(|_| agent.is_none()));
        let limits = Limits { spend, caps: PerCap { per_call_usd, per_hour_usd, per_day_usd } };
        retry_until_confirmed(cluster, async |account| account.change_limits(agent, limits).await).await;
    }
    if let [.., before, _] = &mut world.state().evidence.policy_intervals[..] {
        before.until = now();
    }
}

/// Never returns.
pub async fn inject_faults(cluster: &Cluster, purchase_count: u64) {
    let world = &cluster.world;
    let (has_outages, has_forks, has_revocation) =
        (world.random_bool(500), world.random_bool(700), world.random_bool(300));
    loop {
        sleep_ms(world.random_range(1..8 * SECOND)).await;
        let process = cluster.get_process().await;
        match world.random_range(0..100) {
            0..25 if has_forks => {
                let state = &mut *world.state();
                let network_id = state.rng.choose(&[NetworkId::Base, NetworkId::Base, NetworkId::Solana]);
                state.chains.reorganize(network_id, &mut state.rng);
                state.trace(format_args!("{network_id:?} is reorganized"));
            }
            25..40 => process.set_clock(world, cluster.skew),
            40..44 => process.termination.cancel(),
            44..50 => change_rules(cluster, purchase_count).await,
            66..72 if has_revocation => revoke_agent(cluster).await,
            54..66 if has_outages => cut_power_after_payment(cluster).await,
            50..54 if has_outages => {
                let time = world
                    .random_range(1..world.choose(&[MINUTE, MINUTE, 5 * MINUTE, HOUR + 10 * MINUTE, DAY + 6 * HOUR]));
                cluster.stop(time, world.random_bool(600));
                world
                    .trace(format_args!("all processes are down until {}", cluster.down_until.load(Ordering::Relaxed)));
            }
            _ => {}
        }
    }
}

/// Injects a power failure just after a seller receives a payment, which is the worst case.
async fn cut_power_after_payment(cluster: &Cluster) {
    let count_observations = || cluster.world.state().chains.observations.len();
    let (before, deadline) = (count_observations(), now() + 4 * SECOND);
    while count_observations() == before && now() < deadline {
        sleep_ms(50).await;
    }
    cluster.stop(SECOND, true);
    cluster.world.trace(format_args!("power failure"));
}
