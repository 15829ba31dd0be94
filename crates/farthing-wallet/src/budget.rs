//! What binds an agent, and what it may still spend.

use farthing_core::limits::PerCap;
use farthing_core::{Timestamp, Usdc};
use serde::Serialize;

use crate::policy::load_policy;
use crate::{Agent, Result};

/// The switch and caps that bind, and who set each.
#[derive(Clone, Debug, Serialize)]
pub struct Budget {
    pub spend_enabled: bool,
    pub caps: PerCap<Usdc>,
    /// On the main networks, or on the test networks where only those are enabled.
    pub remaining: PerCap<Usdc>,
    pub set_by: SetBy,
}

/// The setting or command behind each limit.
#[derive(Clone, Debug, Serialize)]
pub struct SetBy {
    pub spend_enabled: String,
    #[serde(flatten)]
    pub caps: PerCap<String>,
}

impl Agent {
    /// It calls no chain.
    pub async fn get_budget(&self) -> Result<Budget> {
        self.get_budget_at(self.wallet().now()).await
    }

    /// The budget in windows that end at `now`.
    pub(crate) async fn get_budget_at(&self, now: Timestamp) -> Result<Budget> {
        let (wallet, agent) = (self.wallet(), self.clone());
        let testnet = wallet.has_only_testnets();
        let (policy, usage) = wallet.store.read(move |db| load_policy(db, &agent, testnet, now)).await?;
        Ok(Budget {
            spend_enabled: policy.get_spend_switch().value,
            caps: PerCap::from_fn(|cap| policy.get_cap(cap).value),
            remaining: PerCap::from_fn(|cap| policy.get_remaining(cap, &usage)),
            set_by: SetBy {
                spend_enabled: policy.get_spend_switch().source.describe("spend"),
                caps: PerCap::from_fn(|cap| policy.get_cap(cap).source.describe("limits")),
            },
        })
    }
}
