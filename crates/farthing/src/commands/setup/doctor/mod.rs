//! `doctor`.

mod check;
mod checks;
mod files;
mod live;
mod services;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::styling::{AnsiColor, Style};
use farthing_core::Usdc;
use farthing_core::text::to_printable;
use farthing_wallet::{Account, Request, Settings, Wallet};
use serde_json::json;

use self::check::{Check, CheckStatus};
use super::config::{Entry, HOME_SETTING};
use crate::cli::{Doctor, Host, Options};
use crate::commands::context::build_sources;
use crate::commands::signals::{INTERRUPTED, wait_for_termination};
use crate::output::{Output, print_diagnostic};

pub async fn run(flags: Doctor, options: &Options, output: Output) -> Result<ExitCode> {
    let live_check = flags.live.as_deref().map(Request::get).transpose()?.map(|request| (request, flags.max_usd));
    let mut checks = Vec::new();
    match Settings::load(build_sources(options)?) {
        Err(error) => checks.push(error.into()),
        Ok(settings) => {
            let (home, opened) = (settings.home.clone(), Wallet::open(settings).await);
            checks.push(files::check_file_modes(&home));
            match opened {
                Err(error) => checks.push(error.into()),
                Ok(wallet) => {
                    let outcome = async { Ok(run_checks(&wallet.account(&options.user).await?, live_check).await) };
                    let outcome: Option<farthing_wallet::Result<_>> = tokio::select! {
                        Ok(()) = wait_for_termination() => None,
                        outcome = outcome => Some(outcome),
                    };
                    wallet.close().await;
                    let Some(outcome) = outcome else { return Ok(INTERRUPTED.into()) };
                    checks.extend(outcome.unwrap_or_else(|error| vec![error.into()]));
                }
            }
            checks.extend(check_registrations(home.get_directory()));
        }
    }
    let is_ok = !checks.iter().any(Check::has_failed);
    output.write(&json!({ "ok": is_ok, "checks": checks }), |_| format_checks(&checks))?;
    Ok(if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run_checks(account: &Account, live_check: Option<(Request, Usdc)>) -> Vec<Check> {
    print_progress("Asking the networks and the catalogues…");
    let mut checks = checks::run_checks(account).await;
    if let Some((request, max_usd)) = live_check {
        print_progress("Buying, and waiting for the chain…");
        checks.extend(live::check_live_purchase(account, request, max_usd).await);
    }
    checks
}

fn print_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        print_diagnostic(text);
    }
}

fn check_registrations(home: &Path) -> Vec<Check> {
    let check = |host: &Host| {
        let name = format!("host {}", host.name());
        match host.select_location().ok()?.read_entry() {
            Ok(entry) => Some(check_registration(&name, *host, &entry?, home)),
            Err(error) => Some(Check::warning(&name, format!("{error:#}"), "The host cannot read that file either.")),
        }
    };
    let mut checks: Vec<Check> = Host::value_variants().iter().filter_map(check).collect();
    if checks.is_empty() {
        let remediation = "Run `farthing install CLIENT`; `farthing install --help` lists them.";
        checks.push(Check::warning("host", "no MCP host of this user has farthing", remediation));
    }
    checks
}

fn check_registration(name: &str, host: Host, entry: &Entry, home: &Path) -> Check {
    let install = format!("Run `farthing install {}`.", host.name());
    let Some(command) = entry.command.as_deref().map(Path::new) else { return Check::ok(name, "uses a remote server") };
    let other_home = entry.environment.get(HOME_SETTING).filter(|entry_home| {
        Path::new(entry_home).is_absolute() && Path::new(entry_home).canonicalize().ok() != home.canonicalize().ok()
    });
    if command.is_absolute() && !command.is_file() {
        Check::failed(name, format!("starts {}, which is gone", command.display()), install)
    } else if entry.arguments.iter().any(|argument| argument == "--sandbox") {
        Check::warning(name, "is on play money", install)
    } else if let Some(entry_home) = other_home {
        Check::warning(name, format!("uses the wallet in {entry_home}"), "Give that directory to --home to check it.")
    } else {
        Check::ok(name, format!("starts {}", command.display()))
    }
}

fn format_checks(checks: &[Check]) -> String {
    const VERDICT_WIDTH: usize = "warning  ".len();
    let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let width = checks.iter().map(|check| check.name.len() + 2).max().unwrap_or_default();
    let continuation = format!("\n{}", " ".repeat(VERDICT_WIDTH + width));
    let line = |Check { name, verdict, detail, remediation }: &Check| {
        let style = match verdict {
            _ if !has_colour => Style::new(),
            CheckStatus::Ok => AnsiColor::Green.on_default(),
            CheckStatus::Warning => AnsiColor::Yellow.on_default(),
            CheckStatus::Failed => AnsiColor::Red.on_default().bold(),
        };
        let text = remediation.as_ref().map_or(detail.clone(), |remediation| format!("{detail}\n-> {remediation}"));
        let (verdict, text) = (verdict.name(), to_printable(&text).replace('\n', &continuation));
        format!("{style}{verdict:VERDICT_WIDTH$}{style:#}{name:width$}{text}")
    };
    checks.iter().map(line).collect::<Vec<_>>().join("\n")
}
