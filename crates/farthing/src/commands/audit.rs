//! `audit`: compares outgoing transfers on chain with the ledger.

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use farthing_core::time::Period;
use farthing_core::{Network, Usdc};
use farthing_wallet::Account;
use farthing_wallet::audit::{Audit, Coverage, Unrecorded};

use crate::output::{Output, format_table, print_diagnostic};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(account: &Account, since: Option<Period>, output: Output) -> Result<ExitCode> {
    print_diagnostic("Reconciling, and then reading each network's history.");
    let audit = account.audit(since.map(|period| period.first), &create_progress_reporter()).await?;
    let printed = output.print(&audit, format_audit);
    for error in &audit.errors {
        print_diagnostic(format_args!(
            "farthing: {error}. Try again, name another RPC in FARTHING_NETWORKS, or give a later --since."
        ));
    }
    // A closed pipe must not turn a finding into exit code 0.
    if audit.clean { printed } else { Ok(ExitCode::FAILURE) }
}

fn create_progress_reporter() -> impl Fn(&'static Network, u64, u64) + Sync {
    let last_shown = Mutex::new(HashMap::<&str, Instant>::new());
    move |network, done, total| {
        let Ok(mut last_shown) = last_shown.lock() else { return };
        if done == total || last_shown.get(network.id).is_none_or(|shown| shown.elapsed() >= PROGRESS_INTERVAL) {
            last_shown.insert(network.id, Instant::now());
            let unit = if network.evm.is_some() { "blocks" } else { "transactions" };
            print_diagnostic(format_args!("{network}: read {done} of {total} {unit}"));
        }
    }
}

fn format_audit(audit: &Audit) -> String {
    let format_coverage = |row: &Coverage| {
        [row.name.into(), row.address.clone(), row.last_block.to_string(), row.transfers_out.to_string()]
    };
    let header = ["NETWORK", "ADDRESS", "UP TO BLOCK", "TRANSFERS OUT"];
    let mut parts = vec![format!(
        "Read since {}:\n{}",
        audit.since,
        format_table(Some(header), audit.networks.iter().map(format_coverage))
    )];
    parts.extend(audit.networks.iter().filter(|row| row.opening_usd > Usdc::ZERO).map(|row| {
        format!("On {} the wallet already held ${}. To look further back, give --since.", row.name, row.opening_usd)
    }));
    if !audit.unrecorded.is_empty() {
        let format_unrecorded = |row: &Unrecorded| {
            [format!("${}", row.amount_usd), row.to.clone().unwrap_or_default(), row.explorer_url.clone()]
        };
        let rows = format_table(Some(["AMOUNT", "TO", "TRANSACTION"]), audit.unrecorded.iter().map(format_unrecorded));
        parts.push(format!("This money left without a ledger entry:\n{rows}"));
        parts.push("If you did not send it, someone else has the key. Move what is left to a new wallet now.".into());
    }
    if !audit.errors.is_empty() {
        parts.push(format!("Not audited:\n{}", audit.errors.join("\n")));
    }
    if audit.clean {
        parts.push("Every transfer out has its ledger entry.".into());
    }
    parts.join("\n\n")
}
