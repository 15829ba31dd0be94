//! Prints a purchase as curl would: standard output has the whole response body and nothing else.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use farthing_core::text::to_printable;
use farthing_core::{Outcome, Reason};
use farthing_server::links;
use farthing_wallet::{Account, LOCAL_AGENT, PurchaseReference, Report, StoredResponse};
use tokio::time::timeout;

use crate::output::{self, Output, format_table, print_diagnostic, to_exit_code};

const WRITE_CHUNK_BYTES: usize = 1 << 20;
/// Exiting would abort a paid request and lose its response, so a command waits this multiple of `settings.wait`.
const COMPLETION_TIMEOUT_FACTOR: u32 = 9;

/// Prints a purchase of the local agent. The response is acknowledged only once it is written, so a repeat
/// after a failed write costs nothing.
pub async fn deliver_response(
    account: &Account,
    report: Report,
    destination: Destination,
    output: Output,
) -> Result<ExitCode> {
    let agent = account.agent(LOCAL_AGENT);
    let report = wait_for_completion(account, report, async |id| agent.get_payment_unacknowledged(id, 0).await).await;
    if print_report(account, report.clone(), 0, destination, output).await? {
        agent.ack(&report).await.ok();
    }
    Ok(get_exit_code(&report))
}

/// Prints an error in reading a paying command's arguments. With `request_key`, the command may repeat a purchase.
pub async fn report_rejection(
    account: &Account,
    error: anyhow::Error,
    request_key: Option<String>,
    output: Output,
) -> Result<ExitCode> {
    let reference = PurchaseReference { request_key, ..PurchaseReference::default() };
    let report = account.agent(LOCAL_AGENT).reject(error.downcast()?, reference).await;
    print_diagnostic(format_args!("farthing: {}", to_printable(report.message.as_deref().unwrap_or_default())));
    if output.json {
        output::print_json(&report)?;
    }
    Ok(to_exit_code(report.outcome))
}

/// A pruned purchase has no response to write, which a script must be able to notice.
pub fn get_exit_code(report: &Report) -> ExitCode {
    if report.reason == Some(Reason::Pruned) { ExitCode::FAILURE } else { to_exit_code(report.outcome) }
}

/// Waits for an in-flight paid request, and returns the updated report. `get_report` reads it by payment id.
pub async fn wait_for_completion(
    account: &Account,
    report: Report,
    get_report: impl AsyncFnOnce(&str) -> Report,
) -> Report {
    let (wallet, Some(id)) =
        (&account.wallet, report.payment_id.as_ref().filter(|_| report.outcome == Outcome::Pending))
    else {
        return report;
    };
    if timeout(Duration::from_millis(100), wallet.wait_for_purchases()).await.is_ok() {
        return report;
    }
    print_diagnostic(
        "The payment is sent and the seller is slow. Waiting for its answer; Ctrl-C gives that up, and keeps the record.",
    );
    timeout(wallet.settings.wait * COMPLETION_TIMEOUT_FACTOR, wallet.wait_for_purchases()).await.ok();
    Report { replayed: report.replayed, ..get_report(id).await }
}

/// Where the response goes: a file that is known to be writable before anything is paid, or standard output.
#[derive(Default)]
pub struct Destination(Option<PathBuf>);

impl Destination {
    pub fn new(path: Option<PathBuf>) -> Result<Self> {
        let path = path.filter(|path| path.as_os_str() != "-");
        if let Some(path) = &path {
            let probe_result = match File::create_new(path) {
                Ok(_) => fs::remove_file(path),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    File::options().append(true).open(path).map(drop)
                }
                Err(error) => Err(error),
            };
            probe_result.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self(path))
    }
}

/// Returns `false` if a closed pipe prevented writing the whole response.
pub async fn print_report(
    account: &Account,
    mut report: Report,
    offset: usize,
    destination: Destination,
    output: Output,
) -> Result<bool> {
    if report.has_link() {
        report.link_from(&links::get_origin(&account.wallet.settings));
    }
    match write_report(account, &report, offset, destination, output).await {
        Err(error) if !output::is_closed_pipe(&error) => {
            let retry_hint = report
                .payment_id
                .as_ref()
                .map_or(String::new(), |id| format!("; `farthing show {id}` reads it again for nothing"));
            Err(error.context(format!("cannot write the answer{retry_hint}")))
        }
        written => Ok(written.is_ok()),
    }
}

async fn write_report(
    account: &Account,
    report: &Report,
    offset: usize,
    destination: Destination,
    output: Output,
) -> Result<()> {
    if output.json {
        output::print_json(report)?;
    } else if report.outcome == Outcome::Quote {
        output::print_line(format_summary(report))?;
    } else if report.outcome != Outcome::Ok || report.payment.is_some() || report.message.is_some() {
        print_diagnostic(format_summary(report));
    }
    match (&report.response, destination.0) {
        (Some(stored_response), Some(path)) if report.outcome == Outcome::Ok => {
            copy_response(account, stored_response, offset, &mut File::create(&path)?).await?;
        }
        (None, Some(path)) if report.reason == Some(Reason::Pruned) => {
            print_diagnostic(format_args!("Nothing was written to {}.", path.display()));
        }
        (Some(stored_response), _) if !output.json && io::stdout().is_terminal() => {
            match String::from_utf8(account.read_response(stored_response, offset, stored_response.size).await?) {
                Ok(text) => output::print_line(to_printable(text.trim_end()))?,
                Err(_) => print_diagnostic(format_args!(
                    "The answer is {} bytes that are not text. Save it with -o FILE.",
                    stored_response.size
                )),
            }
        }
        (Some(stored_response), _) if !output.json => {
            copy_response(account, stored_response, offset, &mut io::stdout()).await?
        }
        _ => {}
    }
    Ok(())
}

async fn copy_response(
    account: &Account,
    stored_response: &StoredResponse,
    start: usize,
    destination: &mut impl Write,
) -> Result<()> {
    for offset in (start..stored_response.size).step_by(WRITE_CHUNK_BYTES) {
        destination.write_all(&account.read_response(stored_response, offset, WRITE_CHUNK_BYTES).await?)?;
    }
    Ok(destination.flush()?)
}

pub fn format_summary(report: &Report) -> String {
    let reason = report.reason.map_or(String::new(), |reason| format!(" ({reason})"));
    let earlier = if report.replayed { ", an earlier purchase" } else { "" };
    let message = report.message.as_ref().map_or(String::new(), |message| format!(": {message}"));
    let payment = report.payment.as_ref();
    let rows = [
        (
            "price",
            report.terms.as_ref().map(|terms| format!("${} on {} to {}", terms.amount, terms.network, terms.pay_to)),
        ),
        ("payment", payment.map(|entry| format!("{}, {}", entry.id, super::history::format_state(entry)))),
        ("transaction", payment.and_then(|entry| entry.explorer_url.clone())),
        ("session", report.session_id.clone()),
        (
            "approve with",
            payment.filter(|_| report.pay_link.is_some()).map(|entry| format!("farthing approve {}", entry.id)),
        ),
        ("or at", report.pay_link.as_ref().map(|link| format!("{link} (`farthing console` serves it)"))),
        ("seller says", report.seller_message.clone()),
        ("seller's input", report.input.as_ref().map(ToString::to_string)),
    ];
    let rows = format_table(None, rows.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?])));
    to_printable(format!("{}{reason}{earlier}{message}\n{rows}", report.outcome).trim_end())
}
