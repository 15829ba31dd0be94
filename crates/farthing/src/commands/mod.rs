//! Dispatches each command to its module.

mod approve;
mod audit;
mod console;
mod context;
#[cfg(feature = "sandbox")]
mod demo;
mod find;
mod history;
mod hosting;
mod input;
mod limits;
mod mcp;
mod pay;
mod phrase;
mod report;
#[cfg(feature = "sandbox")]
mod sandbox_home;
mod session;
mod setup;
mod signals;
mod transfer;

use std::process::ExitCode;

use anyhow::Result;
use farthing_wallet::Account;

use self::context::{load_settings, with_account, with_wallet};
use crate::cli::{AccountCommand, Cli, Command, SessionCommand};
use crate::output::Output;

pub async fn run(Cli { command, options }: Cli) -> Result<ExitCode> {
    let output = Output { json: options.json };
    match command {
        #[cfg(feature = "sandbox")]
        Command::Demo => demo::run(output).await,
        Command::Mcp(serving) => mcp::run(&options, &serving).await,
        Command::Wallet(command) => {
            with_wallet(load_settings(&options)?, async |wallet| {
                phrase::run(wallet, &options.user, command, output).await
            })
            .await
        }
        Command::MoveToPostgres => {
            let entries = farthing_wallet::move_to_postgres(&load_settings(&options)?).await?;
            let done = format!(
                "Moved, with {entries} ledger entries. Keep FARTHING_DATABASE_URL and FARTHING_MASTER_KEY set from now on."
            );
            output.print(&serde_json::json!({ "payments": entries }), |_| done)
        }
        Command::Session(SessionCommand::Verify { token }) => session::verify_token(&token, output).await,
        Command::Session(SessionCommand::Own(command)) => {
            with_account(&options, async |account| session::run(account, command, output).await).await
        }
        Command::Setup(command) => setup::run(command, &options, output).await,
        Command::Hosting(command) => hosting::run(command, &options, output).await,
        Command::OnAccount(command) => {
            with_account(&options, async |account| run_account_command(account, command, output).await).await
        }
    }
}

async fn run_account_command(account: &Account, command: AccountCommand, output: Output) -> Result<ExitCode> {
    match command {
        AccountCommand::Status => limits::show_status(account, output).await,
        AccountCommand::Find(flags) => find::run(account, flags, output).await,
        AccountCommand::Pay(flags) => pay::run_purchase(account, flags, output).await,
        AccountCommand::Send(flags) => transfer::send_transfer(account, flags, output).await,
        AccountCommand::Approvals => approve::list_approvals(account, output).await,
        AccountCommand::Approve { id, yes } => approve::approve_payment(account, &id, yes, output).await,
        AccountCommand::Deny { id } => approve::deny_payment(account, &id, output).await,
        AccountCommand::Transfer(command) => transfer::run(account, command, output).await,
        AccountCommand::Show(flags) => pay::show_payment(account, flags, output).await,
        AccountCommand::History(flags) => history::list_payments(account, flags, output).await,
        AccountCommand::Prune { older_than } => history::prune_responses(account, older_than, output).await,
        AccountCommand::Console => console::run(account, output).await,
        AccountCommand::Reconcile => history::reconcile_payments(account, output).await,
        AccountCommand::Audit { since } => audit::run(account, since, output).await,
        AccountCommand::Spend { switch, agent } => {
            limits::set_spending(account, switch, agent.as_deref(), output).await
        }
        AccountCommand::Limits { caps, agent } => limits::set_caps(account, caps, agent.as_deref(), output).await,
    }
}
