//! Getting started: `install`, `doctor` and `completions`.

mod config;
mod doctor;
mod file;
mod hosts;
mod install;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::cli::{Cli, Options, SetupCommand};
use crate::output::Output;

pub async fn run(command: SetupCommand, options: &Options, output: Output) -> Result<ExitCode> {
    match command {
        SetupCommand::Install(flags) => install::run(flags, options, output).await,
        SetupCommand::Doctor(flags) => doctor::run(flags, options, output).await,
        SetupCommand::Completions { shell } => print_completions(shell, output),
    }
}

fn print_completions(shell: Shell, output: Output) -> Result<ExitCode> {
    // The generator panics when a write fails, as one to a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "farthing", &mut script);
    let script = String::from_utf8(script)?;
    output.print(&json!({ "shell": shell.to_string(), "script": script }), |_| script.trim_end().into())
}
