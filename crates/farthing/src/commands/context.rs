//! Runs a command against an open wallet, and closes the wallet whatever the result.

use std::process::ExitCode;

use anyhow::{Context, Result};
use farthing_wallet::settings::Sources;
use farthing_wallet::{Account, Settings, Wallet};

use super::signals::{INTERRUPTED, wait_for_termination};
use crate::cli::Options;
use crate::output::print_diagnostic;

pub fn build_sources(options: &Options) -> Result<Sources> {
    let mut sources = Sources::default();
    if let Some(home) = &options.home {
        sources = sources.with("FARTHING_HOME", home)?;
    }
    // The last flag wins, as is usual.
    for setting in options.set.iter().rev() {
        let (name, value) = setting.split_once('=').context("--set takes NAME=VALUE")?;
        sources = sources.with(name, value)?;
    }
    Ok(sources.with_environment()?)
}

pub fn load_settings(options: &Options) -> Result<Settings> {
    Ok(Settings::load(build_sources(options)?)?)
}

pub async fn with_account(
    options: &Options,
    operation: impl AsyncFnOnce(&Account) -> Result<ExitCode>,
) -> Result<ExitCode> {
    with_wallet(load_settings(options)?, async |wallet| operation(&wallet.account(&options.user).await?).await).await
}

pub async fn with_wallet(
    settings: Settings,
    operation: impl AsyncFnOnce(&Wallet) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let wallet = Wallet::open(settings).await?;
    let run_to_completion = async {
        let result = operation(&wallet).await;
        if wallet.has_unstored_responses() {
            print_diagnostic(
                "A paid response is not stored, since the ledger takes no writes. Free some disk space; this command waits for that, and Ctrl-C discards the response.",
            );
            wallet.wait_for_purchases().await;
        }
        result
    };
    let result = tokio::select! {
        biased;
        Ok(()) = wait_for_termination() => Ok(INTERRUPTED.into()),
        result = run_to_completion => result,
    };
    wallet.close().await;
    result
}
