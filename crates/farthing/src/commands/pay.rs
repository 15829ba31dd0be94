//! `pay` and `show`, with curl's flags.

use std::process::ExitCode;

use anyhow::{Context, Result};
use farthing_core::outcome::Rejection;
use farthing_wallet::{Access, Account, LOCAL_AGENT, MAX_BODY_BYTES, Order, PurchaseTarget, Request};
use serde::de::IgnoredAny;

use super::input::read_input;
use super::report::{Destination, deliver_response, get_exit_code, print_report, report_rejection};
use crate::cli::{HttpFlags, Pay, PurchaseFlags, Show};
use crate::output::{Output, to_exit_code};

pub async fn run_purchase(account: &Account, flags: Pay, output: Output) -> Result<ExitCode> {
    let target = match build_request(&flags.http)
        .await
        .and_then(|request| Ok(PurchaseTarget::new(request, flags.tool.as_deref())?))
    {
        Ok(target) => target,
        Err(error) => return report_rejection(account, error, flags.conditions.request_key, output).await,
    };
    let access = if flags.skip_session_check { Access::Pay } else { Access::ReuseOrPay };
    let destination = Destination::new(flags.http.output)?;
    let report = account
        .agent(LOCAL_AGENT)
        .purchase(Order { access, dry_run: flags.dry_run, ..build_order(target, flags.conditions) })
        .await;
    deliver_response(account, report, destination, output).await
}

pub async fn show_payment(account: &Account, flags: Show, output: Output) -> Result<ExitCode> {
    let report = account.get_payment(&flags.id, flags.offset).await;
    // With `--json` alone, the entry is the result.
    let code =
        if output.json && flags.output.is_none() { to_exit_code(report.outcome) } else { get_exit_code(&report) };
    let destination = Destination::new(flags.output)?;
    print_report(account, report, flags.offset, destination, output).await.map(|_| code)
}

pub fn build_order(target: PurchaseTarget, PurchaseFlags { max_usd, request_key }: PurchaseFlags) -> Order {
    Order { max_usd, request_key, defers_ack: true, ..Order::new(target) }
}

pub async fn build_request(http: &HttpFlags) -> Result<Request> {
    let header = |line: &String| line.split_once(':').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let headers: Option<Vec<_>> = http.headers.iter().map(header).collect();
    let mut headers = headers.ok_or_else(|| Rejection::invalid("-H", "expected 'Name: value'"))?;
    let body = match http.data.as_deref().map(|data| (data, data.strip_prefix('@'))) {
        Some((_, Some(path))) => {
            Some(read_input(path, MAX_BODY_BYTES).await.with_context(|| format!("cannot read {path}"))?)
        }
        Some((data, None)) => {
            // Like curl, take `a=1&b=2` for a form.
            let is_form = data.contains('=') && serde_json::from_str::<IgnoredAny>(data).is_err();
            if is_form && !headers.iter().any(|(name, _)| name.trim().eq_ignore_ascii_case("content-type")) {
                headers.push(("content-type".into(), "application/x-www-form-urlencoded".into()));
            }
            Some(data.into())
        }
        None => None,
    };
    Ok(Request::new(&http.url, http.method.as_deref(), &headers, body)?)
}
