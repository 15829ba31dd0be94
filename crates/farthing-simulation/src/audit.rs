//! Checks the wallet's five promises. It uses none of the wallet's types or sums: only the JSON that agents and the
//! owner received, the payments that sellers observed, and the chains.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::actors::REVOCABLE_AGENT;
use super::chain::{Chains, Inclusion, NetworkId, Observation};
use super::clock::{DAY, HOUR, Millis, SECOND};
use super::evidence::{Call, Evidence, PlannedPurchase, PurchaseKind, Rules};
use super::mempool::Broadcast;
use super::node::transaction_id;

/// The ledger once the wallet is idle: the report of each entry, with its response.
pub type LedgerSnapshot = [Value];

pub struct Auditor<'a> {
    pub evidence: &'a Evidence,
    pub chains: &'a Chains,
    pub broadcasts: &'a [Broadcast],
    /// The maximum clock skew of a process.
    pub skew: Millis,
    pub findings: Vec<String>,
}

impl<'a> Auditor<'a> {
    pub fn audit(mut self, ledger: &LedgerSnapshot) -> Vec<String> {
        for (purchase_index, planned) in self.evidence.purchases.iter().enumerate() {
            let entries: Vec<&Value> = ledger.iter().filter(|entry| is_entry_of(planned, entry)).collect();
            let charges: Vec<_> =
                self.list_charges().filter(|(_, observation)| observation.purchase_index == purchase_index).collect();
            self.require(charges.len() <= 1, purchase_index, "promise 1: charged more than once");
            self.compare_ledger(purchase_index, &entries, &charges);
            if planned.must_succeed {
                let is_ok = planned.calls.last().is_some_and(|call| call.report["outcome"] == "ok");
                self.require(
                    is_ok && charges.len() == 1,
                    purchase_index,
                    "progress: not bought, with no fault and within the rules",
                );
            }
            if planned.kind == PurchaseKind::Session {
                self.check_session(purchase_index, planned);
            }
            for call in &planned.calls {
                self.check_paid_field(purchase_index, call, &charges);
                self.check_response(purchase_index, planned, call, &entries);
            }
        }
        for observation in
            self.chains.observations.iter().filter(|observation| observation.at < observation.payment.expires_at)
        {
            self.check_authority(observation);
        }
        self.check_broadcasts();
        self.findings.extend(self.evidence.leaks.iter().map(|entry| format!("promise 5: another agent read {entry}")));
        self.findings
    }

    fn require(&mut self, condition: bool, purchase_index: usize, finding: &str) {
        if !condition {
            self.findings.push(format!("purchase {purchase_index}: {finding}"));
        }
    }

    /// The transactions that moved money.
    fn list_charges(&self) -> impl Iterator<Item = (Inclusion, &'a Observation)> + use<'a> {
        let chains = self.chains;
        let inclusions = NetworkId::ALL.into_iter().flat_map(|network_id| &chains.get_chain(network_id).inclusions);
        inclusions
            .filter(|inclusion| inclusion.transferred_amount.is_some())
            .map(|inclusion| (*inclusion, &chains.observations[inclusion.observation_index]))
    }

    fn compare_ledger(&mut self, purchase_index: usize, entries: &[&Value], charges: &[(Inclusion, &Observation)]) {
        let is_pending = |entry: &&Value| entry["outcome"] == "pending" || entry["paid"].is_null();
        self.require(!entries.iter().any(is_pending), purchase_index, "still pending long after the last fault");
        let settled: Vec<&Value> =
            entries.iter().filter(|entry| entry["paid"] == true).map(|entry| &entry["payment"]).collect();
        self.require(
            settled.len() == charges.len(),
            purchase_index,
            "promise 3: the ledger and the chain have different charge counts",
        );
        for (inclusion, Observation { payment, .. }) in charges {
            let agrees = |entry: &&Value| {
                entry["verified"] == true
                    && entry["network"] == payment.network_id.network().id
                    && entry["pay_to"] == payment.pay_to
                    && parse_amount(entry) == inclusion.transferred_amount
                    && entry["transaction"] == transaction_id(payment.network_id, inclusion.serial)
            };
            self.require(
                settled.iter().any(agrees),
                purchase_index,
                "promise 3: no ledger entry matches the on-chain charge",
            );
        }
    }

    fn check_paid_field(&mut self, purchase_index: usize, call: &Call, charges: &[(Inclusion, &Observation)]) {
        let chains = self.chains;
        let is_earlier = |observation: &Observation| {
            observation.purchase_index == purchase_index && observation.at < call.started_at
        };
        if call.report["paid"] == false {
            let was_charged = charges.iter().any(|(_, observation)| is_earlier(observation));
            self.require(!was_charged, purchase_index, "promise 3: `paid: false`, and it was charged");
            let may_be_included = |observation: &&Observation| {
                let (network_id, spender) =
                    (observation.payment.network_id, chains.find_inclusion(&observation.payment));
                let finalized = network_id.get_block_at(call.ended_at) - chains.get_chain(network_id).finality;
                network_id.get_block_time(finalized + 1) < observation.payment.expires_at
                    && spender.is_none_or(|by| by.block > finalized)
            };
            let can_be_charged = chains
                .observations
                .iter()
                .filter(|observation| is_earlier(observation))
                .any(|observation| may_be_included(&observation));
            self.require(!can_be_charged, purchase_index, "promise 3: `paid: false`, and it could still be charged");
        }
        if call.report["paid"] == true && call.report["payment"]["verified"] == true {
            let was_in_block = chains
                .ever_included
                .iter()
                .any(|observation| chains.observations[*observation].purchase_index == purchase_index);
            self.require(was_in_block, purchase_index, "promise 3: verified, and it was never in a block");
        }
    }

    fn check_response(
        &mut self,
        purchase_index: usize,
        planned: &PlannedPurchase,
        Call { report, .. }: &Call,
        entries: &[&Value],
    ) {
        if report["outcome"] != "ok" || planned.kind == PurchaseKind::Transfer {
            return;
        }
        self.require(
            planned.served.contains(&report["result"]),
            purchase_index,
            "promise 4: the response is not the seller's",
        );
        let is_stored =
            |entry: &&Value| entry["payment_id"] == report["payment_id"] && entry["result"] == report["result"];
        let has_storage_warning = report["message"].as_str().is_some_and(|message| message.contains("keep this copy"));
        self.require(
            entries.iter().any(is_stored) || has_storage_warning,
            purchase_index,
            "promise 4: the response cannot be read again",
        );
    }

    fn check_session(&mut self, purchase_index: usize, planned: &PlannedPurchase) {
        let reports = || planned.calls.iter().map(|call| &call.report);
        let has_ended = |report: &Value| report["message"].as_str().is_some_and(|message| message.contains("is over"));
        let lacks_session = |report: &Value| {
            report["outcome"] == "ok" && report["paid"] != false && report["session_id"].is_null() && !has_ended(report)
        };
        self.require(!reports().any(lacks_session), purchase_index, "promise 4: a session was paid for and not opened");
        let ids: HashSet<&str> = reports().filter_map(|report| report["session_id"].as_str()).collect();
        self.require(ids.len() <= 1, purchase_index, "one purchase opened two sessions");
    }

    /// One authorization is in one transaction, and its nonce passes to another only once it has expired.
    fn check_broadcasts(&mut self) {
        let (broadcasts, observations) = (self.broadcasts, &self.chains.observations);
        for (index, later) in broadcasts.iter().enumerate() {
            for earlier in &broadcasts[..index] {
                let purchase_index = observations[later.observation_index].purchase_index;
                self.require(
                    earlier.observation_index != later.observation_index,
                    purchase_index,
                    "one transfer was broadcast as two transactions",
                );
                let is_live = |broadcast: &Broadcast| {
                    later.at + 2 * self.skew < observations[broadcast.observation_index].payment.expires_at
                };
                let shares_nonce = earlier.nonce == later.nonce && is_live(earlier) && is_live(later);
                self.require(!shares_nonce, purchase_index, "two live transfers share a nonce");
            }
        }
    }

    /// Whether its agent had been revoked at a time when the purchase had nothing signed.
    fn is_revoked(&self, planned: &PlannedPurchase, observed_at: Millis) -> bool {
        let Some(revoked_at) = self.evidence.revoked_at.filter(|_| planned.agent == REVOCABLE_AGENT) else {
            return false;
        };
        let was_unsigned =
            |call: &Call| call.started_at > revoked_at && call.ended_at < observed_at && call.report["paid"] == false;
        planned.first_call > revoked_at || planned.calls.iter().any(was_unsigned)
    }

    fn is_approved(&self, Observation { payment, purchase_index, at }: &Observation) -> bool {
        self.evidence.purchases[*purchase_index].approvals.iter().any(|approval| {
            (approval.at..approval.at + DAY + HOUR).contains(at)
                && approval.terms["network"] == payment.network_id.network().id
                && approval.terms["pay_to"] == payment.pay_to
                && parse_amount(&approval.terms) >= Some(payment.amount)
        })
    }

    /// A payment was signed between its purchase's first call and `observation.at`. The most permissive rules of that
    /// interval apply.
    fn check_authority(&mut self, observation: &Observation) {
        let (evidence, purchase_index, amount) =
            (self.evidence, observation.purchase_index, observation.payment.amount);
        let planned = &evidence.purchases[purchase_index];
        self.require(
            planned.max_amount.is_none_or(|max| amount <= max),
            purchase_index,
            "promise 2: signed for over max_usd",
        );
        let is_denied = planned.key.is_some() && planned.denied_at.is_some_and(|denied| denied < observation.at);
        self.require(!is_denied, purchase_index, "promise 5: signed after the owner denied it");
        self.require(
            !self.is_revoked(planned, observation.at),
            purchase_index,
            "promise 5: signed after its agent was revoked",
        );
        if self.is_approved(observation) {
            return;
        }
        let policy_intervals = || {
            evidence
                .policy_intervals
                .iter()
                .filter(|interval| interval.from <= observation.at && interval.until >= planned.first_call)
        };
        let allows = |check: &dyn Fn(&Rules) -> bool| policy_intervals().any(|interval| check(&interval.rules));
        self.require(
            allows(&|rules| rules.spend),
            purchase_index,
            "promise 5: signed without approval with spending off",
        );
        self.require(
            allows(&|rules| amount <= rules.per_call),
            purchase_index,
            "promise 2: signed over the cap per call",
        );
        for scope in 0..if planned.agent == 0 { 2 } else { 1 } {
            let [hour, day] = [HOUR, DAY].map(|window| self.compute_exposure(observation.at, window, scope == 1));
            self.require(
                allows(&|rules| hour <= rules.per_hour[scope]),
                purchase_index,
                "promise 2: over the cap per hour",
            );
            self.require(
                allows(&|rules| day <= rules.per_day[scope]),
                purchase_index,
                "promise 2: over the cap per day",
            );
        }
    }

    /// The unapproved amount transferred in the `window` up to `time`, plus the amount that could still be transferred
    /// then.
    fn compute_exposure(&self, time: Millis, window: Millis, is_first_agent_only: bool) -> u64 {
        let counts = |observation: &Observation| {
            observation.at <= time
                && (!is_first_agent_only || self.evidence.purchases[observation.purchase_index].agent == 0)
                && !self.is_approved(observation)
        };
        let mut by_replay_key = HashMap::new();
        for observation in self
            .chains
            .observations
            .iter()
            .filter(|observation| time < observation.payment.expires_at && counts(observation))
        {
            let max_amount: &mut u64 = by_replay_key.entry(observation.payment.replay_key()).or_default();
            *max_amount = observation.payment.amount.max(*max_amount);
        }
        // One process may date a charge early by its skew, and another end the window early by its own.
        let start = time - window + 2 * self.skew + SECOND;
        for network_id in NetworkId::ALL {
            for (inclusion, payment) in self.chains.list_inclusions(network_id, network_id.get_block_at(time)) {
                let is_counted = network_id.get_block_time(inclusion.block) > start
                    && counts(&self.chains.observations[inclusion.observation_index]);
                by_replay_key
                    .insert(payment.replay_key(), inclusion.transferred_amount.filter(|_| is_counted).unwrap_or(0));
            }
        }
        by_replay_key.values().sum()
    }
}

fn is_entry_of(planned: &PlannedPurchase, entry: &Value) -> bool {
    match planned.kind {
        PurchaseKind::Transfer => entry["payment"]["request_key"].as_str() == planned.key.as_deref(),
        PurchaseKind::Purchase | PurchaseKind::Session => entry["resource"] == planned.url,
    }
}

fn parse_amount(terms: &Value) -> Option<u64> {
    terms["amount_atomic"].as_str()?.parse().ok()
}
