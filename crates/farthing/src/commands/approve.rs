//! `approvals`, `approve` and `deny`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, bail};
use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::text::to_single_line;
use farthing_core::{Payment, Reason};
use farthing_wallet::{Account, Details, Entry};
use serde_json::json;

use super::report::{format_summary, wait_for_completion};
use crate::output::{Output, format_table, print_diagnostic, to_exit_code};

const MAX_SHOWN_CHARS: usize = 400;

pub async fn list_approvals(account: &Account, output: Output) -> Result<ExitCode> {
    let pending = account.list_pending_approvals().await?;
    let entry = |payment: &Payment| {
        let mut entry = json!(Entry::from(payment));
        entry["reason"] = json!(payment.reason);
        entry
    };
    output.print(&json!({ "payments": pending.iter().map(entry).collect::<Vec<_>>() }), |_| {
        let row = |payment: &Payment| {
            let reason = if payment.approved_at.is_some() {
                "approved, not yet bought"
            } else {
                payment.reason.map_or("", Reason::name)
            };
            let (origin, terms) = (&payment.key, &payment.terms);
            [
                origin.id.clone(),
                format!("${}", terms.amount),
                terms.network.to_string(),
                origin.agent.clone(),
                reason.into(),
                to_single_line(&origin.resource, 80),
            ]
        };
        if pending.is_empty() {
            "Nothing waits for you.".into()
        } else {
            format_table(Some(["ID", "AMOUNT", "NETWORK", "AGENT", "WHY", "RESOURCE"]), pending.iter().map(row))
        }
    })
}

pub async fn approve_payment(account: &Account, id: &str, is_confirmed: bool, output: Output) -> Result<ExitCode> {
    let details = account.get_details(id).await?;
    if !is_confirmed && details.payment.state == State::AwaitingApproval {
        print_diagnostic(format_details(&details));
        if !io::stdin().is_terminal() {
            return Err(Rejection::invalid("approve", "there is no terminal to ask on; add --yes").into());
        }
        print_diagnostic("Pay this? [y/N]");
        let input = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
        if !input.is_some_and(|input| matches!(input.trim().to_ascii_lowercase().as_str(), "y" | "yes")) {
            bail!("not approved; it still waits");
        }
    }
    let report = account.approve(id, std::time::Duration::MAX).await;
    let report = wait_for_completion(account, report, async |id| account.get_payment(id, 0).await).await;
    output.write(&report, format_summary)?;
    Ok(to_exit_code(report.outcome))
}

pub async fn deny_payment(account: &Account, id: &str, output: Output) -> Result<ExitCode> {
    let report = account.deny(id).await;
    output.write(&report, format_summary)?;
    match report.payment.as_ref().map(|entry| entry.state) {
        Some(State::Void) => Ok(ExitCode::SUCCESS),
        Some(_) => bail!("too late: this purchase has gone ahead"),
        None => Ok(to_exit_code(report.outcome)),
    }
}

fn format_details(Details { payment, request, record, .. }: &Details) -> String {
    let (origin, terms, seller) = (&payment.key, &payment.terms, record.seller);
    let details_rows = [
        ("agent", origin.agent.clone()),
        ("request", format!("{} {}", origin.method, origin.resource)),
        ("tool", request.as_ref().and_then(|request| request.tool.clone()).unwrap_or_default()),
        ("body", request.as_ref().map_or(String::new(), |request| request.body.clone())),
        ("amount", format!("${} ({})", terms.amount, terms.scheme)),
        ("to", format!("{} on {}", terms.pay_to, terms.network.title)),
        ("why it waits", payment.explanation.clone().unwrap_or_default()),
        (
            "record",
            format!("paid {} times, ${} in all, {} undelivered", seller.paid, seller.spent_usd, seller.undelivered),
        ),
    ];
    format_table(
        None,
        details_rows
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| [name.into(), to_single_line(&value, MAX_SHOWN_CHARS)]),
    )
}
