//! What the wallet holds, beside an agent's budget.

use std::time::Duration;

use farthing_chain::Chain;
use farthing_core::{Timestamp, Usdc};
use futures_util::future::join_all;
use serde::Serialize;

use crate::{Account, Agent, Budget, Result};

const BALANCE_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub budget: Budget,
    pub networks: Vec<NetworkStatus>,
}

/// A network whose RPC is down has an error and no balance, never a zero.
#[derive(Clone, Debug, Serialize)]
pub struct NetworkStatus {
    pub name: &'static str,
    pub network: &'static str,
    pub testnet: bool,
    pub address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usdc: Option<Usdc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    pub block_time: Option<Timestamp>,
}

impl Agent {
    pub async fn get_status(&self) -> Result<Status> {
        let networks = self.account.get_network_statuses().await;
        let counted = networks.iter().filter(|network| network.testnet == self.wallet().has_only_testnets());
        let window_end = counted.filter_map(|network| network.block_time).min().unwrap_or(self.wallet().now());
        Ok(Status { budget: self.get_budget_at(window_end).await?, networks })
    }
}

impl Account {
    /// A new reading of every enabled network.
    pub async fn get_network_statuses(&self) -> Vec<NetworkStatus> {
        join_all(self.wallet.chains.iter().map(|chain| self.get_network_status(&**chain))).await
    }

    async fn get_network_status(&self, chain: &dyn Chain) -> NetworkStatus {
        let network = chain.network();
        let address = self.get_address(network.family());
        let balance = match tokio::time::timeout(
            BALANCE_TIMEOUT.min(self.wallet.settings.wait),
            chain.get_balance(address),
        )
        .await
        {
            Ok(read) => read.map_err(|error| error.to_string()),
            Err(_) => Err("the RPC did not answer in time".into()),
        };
        NetworkStatus {
            name: network.name,
            network: network.id,
            testnet: network.testnet,
            address: address.to_owned(),
            usdc: balance.as_ref().ok().map(|balance| balance.usdc),
            block_time: balance.as_ref().ok().and_then(|balance| balance.block_time),
            error: balance.as_ref().err().map(|why| format!("{why}; FARTHING_NETWORKS can name another")),
            native: balance.ok().map(|balance| balance.native),
        }
    }
}
