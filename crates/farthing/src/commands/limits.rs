//! `status`, `spend` and `limits`.

use std::process::ExitCode;

use anyhow::Result;
use farthing_core::Network;
use farthing_core::limits::{Cap, Limits, PerCap};
use farthing_server::get_account_auth;
use farthing_wallet::{Account, Budget, LOCAL_AGENT, NetworkStatus, Status};

use crate::cli::{Caps, Switch};
use crate::output::{Output, format_table, print_diagnostic};

pub async fn show_status(account: &Account, output: Output) -> Result<ExitCode> {
    output.print(&account.agent(LOCAL_AGENT).get_status().await?, |Status { budget, networks }| {
        let errors = networks.iter().filter_map(|row| Some(format!("\n{}: {}", row.name, row.error.as_ref()?)));
        let rows = format_table(Some(["NETWORK", "USDC", "GAS", "ADDRESS"]), networks.iter().map(format_network_row));
        format!("{}\n\n{rows}{}", format_budget(budget), errors.collect::<String>())
    })
}

pub async fn set_spending(account: &Account, switch: Switch, agent: Option<&str>, output: Output) -> Result<ExitCode> {
    change_limits(account, agent, Limits { spend: Some(switch == Switch::On), ..Limits::default() }, output).await
}

pub async fn set_caps(account: &Account, caps: Caps, agent: Option<&str>, output: Output) -> Result<ExitCode> {
    change_limits(account, agent, caps.into(), output).await
}

impl From<Caps> for Limits {
    fn from(caps: Caps) -> Self {
        Self {
            spend: None,
            caps: PerCap { per_call_usd: caps.per_call, per_hour_usd: caps.per_hour, per_day_usd: caps.per_day },
        }
    }
}

async fn change_limits(account: &Account, agent: Option<&str>, requested: Limits, output: Output) -> Result<ExitCode> {
    if let Some(agent) = agent {
        get_account_auth(account).check_agent(agent).await?;
    }
    if requested != Limits::default() {
        account.change_limits(agent, requested).await?;
    }
    let budget = account.agent(agent.unwrap_or(LOCAL_AGENT)).get_budget().await?;
    let is_overridden = |cap: &Cap| requested.caps[*cap].is_some_and(|amount| amount != budget.caps[*cap]);
    if requested.spend.is_some_and(|on| on != budget.spend_enabled) || Cap::ALL.iter().any(is_overridden) {
        print_diagnostic("Stored, but a stricter limit binds.");
    }
    output.print(&budget, format_budget)
}

fn format_budget(budget: &Budget) -> String {
    let switch = match (budget.spend_enabled, budget.set_by.spend_enabled.as_str()) {
        (true, source) => format!("Spending is on (set by {source})."),
        (false, "default") => {
            "Spending is off, so every payment needs approval. `farthing spend on` changes that.".into()
        }
        (false, source) => format!("Spending is off (set by {source}), so every payment needs approval."),
    };
    let row = |&cap: &Cap| {
        let remaining = cap.window().map_or(String::new(), |_| format!("${}", budget.remaining[cap]));
        [cap.to_string(), format!("${}", budget.caps[cap]), remaining, budget.set_by.caps[cap].clone()]
    };
    format!("{switch}\n\n{}", format_table(Some(["CAP", "LIMIT", "LEFT", "SET BY"]), Cap::ALL.iter().map(row)))
}

fn format_network_row(row: &NetworkStatus) -> [String; 4] {
    let coin = Network::find(row.network).map_or("", |network| network.coin);
    [
        format!("{}{}", row.name, if row.testnet { " (test)" } else { "" }),
        row.usdc.map_or("unknown".into(), |usdc| format!("${usdc}")),
        row.native.as_ref().map_or(String::new(), |native| format!("{native} {coin}")),
        row.address.clone(),
    ]
}
