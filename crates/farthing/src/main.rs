//! The command line: parse, run, and pick an exit code.

mod cli;
mod commands;
mod logging;
mod output;

use std::process::ExitCode;

use clap::Parser;
use farthing_core::outcome::Rejection;
use farthing_core::text::to_printable;
use farthing_wallet::Report;
use tokio::runtime::Builder;

use crate::cli::{Cli, Command, HostingCommand};
use crate::output::{Output, print_diagnostic, to_exit_code};

fn main() -> ExitCode {
    let cli = Cli::parse();
    let output = Output { json: cli.options.json };
    let is_server = matches!(cli.command, Command::Hosting(HostingCommand::Serve(_)));
    logging::init(is_server);
    run(cli, is_server).unwrap_or_else(|error| report_error(&error, output))
}

fn run(cli: Cli, is_server: bool) -> anyhow::Result<ExitCode> {
    // A purchase is I/O-bound, and a single thread avoids context switches. A server
    // runs many concurrently, and needs every core.
    let mut builder = if is_server { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(commands::run(cli));
    // A read of standard input cannot be interrupted, and must not delay the exit.
    runtime.shutdown_background();
    result
}

fn report_error(error: &anyhow::Error, output: Output) -> ExitCode {
    if output::is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    print_diagnostic(format_args!("farthing: {}", to_printable(&format!("{error:#}"))));
    let rejection = match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(farthing_wallet::Error::Rejected(rejection)), _, _)
        | (_, Some(farthing_auth::Error::Rejected(rejection)), _)
        | (_, _, Some(farthing_discovery::Error::Rejected(rejection))) => Some(rejection),
        _ => error.downcast_ref::<Rejection>(),
    };
    let Some(report) = rejection.cloned().map(Report::without_purchase) else { return ExitCode::FAILURE };
    if output.json {
        output::print_json(&report).ok();
    }
    to_exit_code(report.outcome)
}
