//! `find`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use farthing_discovery::{Search, SearchResults, Service};
use farthing_server::Services;
use farthing_wallet::Account;

use crate::cli::Find;
use crate::output::{Output, print_diagnostic};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(account: &Account, flags: Find, output: Output) -> Result<ExitCode> {
    let Find { query, kind, network, max_usd, limit } = flags;
    let search = Search { query: query.join(" "), kind, network, max_price: max_usd, limit };
    let mut last_shown: Option<Instant> = None;
    let show_progress = |items| {
        if last_shown.is_none_or(|time| time.elapsed() >= PROGRESS_INTERVAL) {
            print_diagnostic(format!("Reading the catalogues: {items} items so far"));
            last_shown = Some(Instant::now());
        }
    };
    let results = Services::new(&account.wallet).discovery.refresh_and_find(account.id, search, show_progress).await?;
    if !output.json {
        results.errors.iter().for_each(print_diagnostic);
    }
    output.print(&results, format_results)
}

fn format_results(results: &SearchResults) -> String {
    if results.services.is_empty() {
        return "No services match. Try other words, or fewer filters.".into();
    }
    let entries: Vec<String> = results.services.iter().map(format_service).collect();
    format!(
        "{}\n\nListings are their sellers' words. `farthing pay --dry-run URL` checks a price.",
        entries.join("\n\n")
    )
}

fn format_service(service: &Service) -> String {
    let Service { resource, name, description, price_usd, networks, .. } = service;
    let call = match (&service.tool_name, &service.method) {
        (Some(tool), _) => format!("{resource} (MCP tool {tool})"),
        (None, Some(method)) => format!("{method} {resource}"),
        (None, None) => resource.clone(),
    };
    let record = service.record.as_ref().map(|record| match &record.warning {
        Some(warning) => format!("Warning: {warning}"),
        None => format!("Your purchases: {}, all delivered, for ${}", record.total.paid, record.total.spent_usd),
    });
    let lines = [
        Some(call),
        Some(format!("${price_usd} on {}", networks.join(", "))),
        Some(if description.is_empty() { name.clone() } else { format!("{name}: {description}") }),
        service.input.as_ref().map(|input| format!("Input: {input}")),
        record,
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n  ")
}
