//! The recorded actions of agents, owners and sellers. These and the chains are the auditor's only inputs.

use serde_json::Value;

use super::clock::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PurchaseKind {
    Purchase,
    Session,
    Transfer,
}

/// A purchase that an agent intends to make once. Its URL is unique.
#[derive(Clone)]
pub struct PlannedPurchase {
    pub kind: PurchaseKind,
    /// Set for one that is made after the last fault, within the rules.
    pub must_succeed: bool,
    pub agent: usize,
    pub url: String,
    pub key: Option<String>,
    /// In millionths of a dollar, as are all amounts here.
    pub max_amount: Option<u64>,
    pub first_call: Millis,
    pub calls: Vec<Call>,
    /// Every paid response that the seller has sent.
    pub served: Vec<Value>,
    pub approvals: Vec<Approval>,
    pub denied_at: Option<Millis>,
}

/// A completed call, and the report that the agent received.
#[derive(Clone)]
pub struct Call {
    pub started_at: Millis,
    pub ended_at: Millis,
    pub report: Value,
}

/// The terms that the owner saw and agreed to.
#[derive(Clone)]
pub struct Approval {
    pub at: Millis,
    pub terms: Value,
}

/// The owner's limits. The last of each pair is that of the first agent alone.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub spend: bool,
    pub per_call: u64,
    pub per_hour: [u64; 2],
    pub per_day: [u64; 2],
}

/// The interval in which `rules` may apply: from the start of their update until the next update is confirmed.
pub struct PolicyInterval {
    pub rules: Rules,
    pub from: Millis,
    pub until: Millis,
}

#[derive(Default)]
pub struct Evidence {
    pub purchases: Vec<PlannedPurchase>,
    pub policy_intervals: Vec<PolicyInterval>,
    /// When the revocation of the last agent was confirmed.
    pub revoked_at: Option<Millis>,
    /// Reports that one agent was given of another's purchase.
    pub leaks: Vec<Value>,
}
