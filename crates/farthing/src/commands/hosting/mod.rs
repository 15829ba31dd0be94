//! `serve`, `token` and `user`.

mod serve;
mod token;
mod user;

use std::process::ExitCode;

use anyhow::Result;

use super::context::{load_settings, with_account, with_wallet};
use crate::cli::{HostingCommand, Options};
use crate::output::Output;

pub async fn run(command: HostingCommand, options: &Options, output: Output) -> Result<ExitCode> {
    match command {
        HostingCommand::Serve(flags) => serve::run(flags, options, output).await,
        HostingCommand::Token(command) => {
            with_account(options, async |account| token::run(account, command, output).await).await
        }
        HostingCommand::User(command) => {
            with_wallet(load_settings(options)?, async |wallet| user::run(wallet, command, output).await).await
        }
    }
}
