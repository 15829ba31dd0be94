//! The checks that spend nothing.

use farthing_core::limits::Cap;
use farthing_core::{Family, Usdc};
use farthing_wallet::home::LEDGER_FILE;
use farthing_wallet::{Account, LOCAL_AGENT, NetworkStatus, OWNER_ACCOUNT, Result};

use super::check::Check;
use super::services;

/// Checks the keys, the store, the limits, each RPC, the clock, the funds and each catalogue. It spends nothing.
pub async fn run_checks(account: &Account) -> Vec<Check> {
    let settings = &account.wallet.settings;
    let local_checks = [check_keys(account).await, check_store(account).await, check_limits(account).await];
    let local_time = account.wallet.now();
    let (networks, catalogues) = tokio::join!(account.get_network_statuses(), services::check_catalogues(settings));
    let clock = services::check_clock(local_time, &networks);
    let local_checks = local_checks.into_iter().map(|check| check.unwrap_or_else(Check::from));
    local_checks
        .chain(networks.iter().map(check_rpc))
        .chain([clock, check_funds(&networks)])
        .chain(catalogues)
        .collect()
}

async fn check_keys(account: &Account) -> Result<Check> {
    account.list_phrases().await?;
    let settings = &account.wallet.settings;
    let describe = |family, setting, is_set: bool| {
        let source = if is_set && account.name == OWNER_ACCOUNT { setting } else { "the stored phrase" };
        format!("{} from {source}", account.get_address(family))
    };
    let evm = describe(Family::Evm, "AGENT_PRIVATE_KEY", settings.evm_key.is_some());
    let solana = describe(Family::Solana, "SOLANA_PRIVATE_KEY", settings.solana_key.is_some());
    Ok(Check::ok("keys", format!("{evm}\n{solana}")))
}

/// Reads every page, and takes the lock that every payment takes.
async fn check_store(account: &Account) -> Result<Check> {
    let wallet = &account.wallet;
    wallet.check_store_integrity(account.id).await?;
    let location = match wallet.settings.database {
        Some(_) => "PostgreSQL".into(),
        None => wallet.settings.home.file(LEDGER_FILE).display().to_string(),
    };
    Ok(Check::ok("store", format!("{location} is intact and open for writing")))
}

async fn check_limits(account: &Account) -> Result<Check> {
    let budget = account.agent(LOCAL_AGENT).get_budget().await?;
    let caps: Vec<String> = Cap::ALL.iter().map(|cap| format!("${} {cap}", budget.caps[*cap])).collect();
    let switch = if budget.spend_enabled { "spending is on" } else { "every payment needs approval" };
    Ok(Check::ok("limits", format!("{switch}; {}", caps.join(", "))))
}

/// A balance is only ever read from an RPC that has shown the right chain id.
fn check_rpc(network: &NetworkStatus) -> Check {
    let name = format!("rpc {}", network.name);
    match &network.error {
        None => Check::ok(&name, format!("serves {}", network.network)),
        Some(error) => {
            let remediation = format!("Put {}=URL in FARTHING_NETWORKS, or leave the network out of it.", network.name);
            Check::failed(&name, error, remediation)
        }
    }
}

fn check_funds(networks: &[NetworkStatus]) -> Check {
    const NAME: &str = "funds";
    let balances = |network: &NetworkStatus| {
        network.usdc.filter(|usdc| *usdc > Usdc::ZERO).map(|usdc| format!("${usdc} on {}", network.name))
    };
    let balances: Vec<String> = networks.iter().filter_map(balances).collect();
    match networks.iter().find(|network| network.usdc.is_some()) {
        None => Check::warning(NAME, "not known, since no RPC answers", "Fix an RPC first."),
        Some(first) if balances.is_empty() => {
            let remediation =
                format!("Send USDC on {} to {}; `farthing status` lists the others.", first.name, first.address);
            Check::warning(NAME, "no USDC was found", remediation)
        }
        Some(_) => Check::ok(NAME, balances.join(", ")),
    }
}
