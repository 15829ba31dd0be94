//! `history`, `prune` and `reconcile`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use farthing_core::payment::State;
use farthing_core::text::to_single_line;
use farthing_server::{export, get_account_auth};
use farthing_wallet::{Account, Entry, HistoryQuery};
use serde::Serialize;

use crate::cli::History;
use crate::output::{Output, format_table, print_diagnostic};

/// The ledger is printed a page at a time, so that memory does not grow with it.
const PAGE_ENTRIES: usize = 1000;
const MAX_RESOURCE_CHARS: usize = 80;

pub async fn list_payments(account: &Account, flags: History, output: Output) -> Result<ExitCode> {
    let accounts = if flags.all_users { account.wallet.list_accounts().await? } else { vec![account.clone()] };
    if let Some(agent) = &flags.agent {
        check_agent(&accounts, agent).await?;
    }
    let mut query = HistoryQuery {
        agent: flags.agent,
        state: flags.state,
        since: flags.since.map(|period| period.first),
        until: flags.until.map(|period| period.last),
        cursor: None,
        limit: PAGE_ENTRIES,
    };
    let mut writer = BufWriter::new(io::stdout());
    let mut row_count = 0;
    if output.json {
        writer.write_all(br#"{"payments":["#)?;
    } else if flags.csv {
        writer.write_all(&export::encode_csv_header())?;
    }
    loop {
        let page = read_page(&accounts, &query).await?;
        if output.json {
            for (row, position) in page.iter().zip(row_count..) {
                let json = if flags.all_users { serde_json::to_string(row) } else { serde_json::to_string(&row.entry) };
                write!(writer, "{}{}", if position > 0 { "," } else { "" }, json?)?;
            }
        } else if flags.csv {
            for row in &page {
                writer.write_all(&export::encode_csv_rows(row.account, std::slice::from_ref(&row.entry)))?;
            }
        } else if !page.is_empty() {
            let entries: Vec<Entry> = page.iter().map(|row| row.for_table(flags.all_users)).collect();
            writeln!(writer, "{}", format_ledger_table(&entries))?;
        }
        row_count += page.len();
        query.cursor = page.last().filter(|_| page.len() == PAGE_ENTRIES).map(|last| last.entry.id.clone());
        if query.cursor.is_none() {
            break;
        }
        // Reads never yield, and Ctrl-C is handled only at a yield point.
        tokio::task::yield_now().await;
    }
    if output.json {
        writeln!(writer, "]}}")?;
    } else if row_count == 0 {
        print_diagnostic("No payments.");
    }
    writer.flush()?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Serialize)]
struct Row<'a> {
    account: &'a str,
    #[serde(flatten)]
    entry: Entry,
}

impl Row<'_> {
    fn for_table(&self, includes_account: bool) -> Entry {
        let prefix = if includes_account { format!("{}/", self.account) } else { String::new() };
        Entry { agent: prefix + &self.entry.agent, ..self.entry.clone() }
    }
}

/// The newest entries of all of `accounts`. Ids begin with their time, so one cursor serves them all.
async fn read_page<'a>(accounts: &'a [Account], query: &HistoryQuery) -> Result<Vec<Row<'a>>> {
    let mut rows = Vec::new();
    for account in accounts {
        let entries = account.list_payments(query.clone()).await?.payments;
        rows.extend(entries.into_iter().map(|entry| Row { account: &account.name, entry }));
        rows.sort_by(|a, b| b.entry.id.cmp(&a.entry.id));
        rows.truncate(query.limit);
    }
    Ok(rows)
}

/// Succeeds if any of `accounts` has `agent`.
async fn check_agent(accounts: &[Account], agent: &str) -> Result<()> {
    let mut checked = Ok(());
    for account in accounts {
        checked = get_account_auth(account).check_agent(agent).await;
        if checked.is_ok() {
            break;
        }
    }
    Ok(checked?)
}

pub fn format_ledger_table(entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        [
            entry.created_at.to_string().replace('T', " ").chars().take("2027-01-31 09:00:00".len()).collect(),
            format!("${}", entry.terms.amount),
            entry.terms.network.to_string(),
            format_state(entry),
            entry.agent.clone(),
            entry.id.clone(),
            to_single_line(&entry.resource, MAX_RESOURCE_CHARS),
        ]
    };
    format_table(Some(["TIME (UTC)", "AMOUNT", "NETWORK", "STATE", "AGENT", "ID", "RESOURCE"]), entries.iter().map(row))
}

/// The state, with a remark if it is undelivered or unverified.
pub fn format_state(entry: &Entry) -> String {
    let remark = match (entry.state, entry.verified, entry.delivered) {
        (State::Settled, _, false) => ", undelivered",
        (State::Settled, false, _) => " (seller's word)",
        (State::Pending | State::Void, _, true) => ", delivered",
        _ => "",
    };
    format!("{}{remark}", entry.state)
}

pub async fn prune_responses(account: &Account, older_than: Duration, output: Output) -> Result<ExitCode> {
    output.print(&account.prune(older_than).await?, |pruned| {
        format!("Answers dropped: {}. Bytes freed: {}.", pruned.answers, pruned.bytes)
    })
}

pub async fn reconcile_payments(account: &Account, output: Output) -> Result<ExitCode> {
    let reconciliation = account.wallet.reconcile().await?;
    reconciliation.errors.iter().for_each(print_diagnostic);
    output.print(&reconciliation, |reconciliation| {
        format!(
            "Checked {}: {} settled, {} void, {} still open.",
            reconciliation.checked, reconciliation.settled, reconciliation.void, reconciliation.open
        )
    })
}
