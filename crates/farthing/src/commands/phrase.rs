//! `wallet export` and `wallet import`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, bail};
use farthing_core::Family;
use farthing_core::outcome::Rejection;
use farthing_wallet::{Import, Phrase, Wallet};
use serde_json::json;
use zeroize::Zeroizing;

use super::input::read_input;
use crate::cli::WalletCommand;
use crate::output::{Output, print_diagnostic};

const MAX_PHRASE_BYTES: usize = 4096;

pub async fn run(wallet: &Wallet, user: &str, command: WalletCommand, output: Output) -> Result<ExitCode> {
    if wallet.settings.replaces_a_key_of(user) {
        print_diagnostic("AGENT_PRIVATE_KEY or SOLANA_PRIVATE_KEY is set, and is used in place of the phrase's key.");
    }
    match command {
        WalletCommand::Export { all } => export_phrase(wallet, user, all, output).await,
        WalletCommand::Import { replace } => import_phrase(wallet, user, replace, output).await,
    }
}

async fn export_phrase(wallet: &Wallet, user: &str, all: bool, output: Output) -> Result<ExitCode> {
    let phrases = wallet.account(user).await?.list_phrases().await?;
    let shown: Vec<_> = phrases.iter().take(if all { usize::MAX } else { 1 }).map(Phrase::reveal).collect();
    let shown: Vec<&str> = shown.iter().map(|words| words.as_str()).collect();
    print_diagnostic("Whoever has these words has the money. Keep them offline, and never give them to an agent.");
    output.print(&json!({ "phrase": shown.first(), "replaced": shown.get(1..) }), |_| shown.join("\n"))
}

async fn import_phrase(wallet: &Wallet, user: &str, may_replace: bool, output: Output) -> Result<ExitCode> {
    if std::io::stdin().is_terminal() {
        print_diagnostic("Type the recovery phrase, then Enter and Ctrl-D (on Windows, Ctrl-Z and Enter).");
    }
    let input = Zeroizing::new(read_input("-", MAX_PHRASE_BYTES).await?);
    let text = str::from_utf8(&input)
        .map_err(|_| Rejection::invalid("standard input", "it is not UTF-8; save the phrase as UTF-8 text"))?;
    let phrase: Phrase = text.parse().map_err(|cause| Rejection::invalid("the phrase on standard input", cause))?;
    let message = match wallet.import(user, &phrase, may_replace).await? {
        Import::Created => "Imported.",
        Import::Unchanged => "This is already the wallet.",
        Import::Replaced => "Imported. A farthing that is running takes it up within seconds.",
        Import::Refused => bail!(
            "there is already another wallet here. Back it up with `farthing wallet export`, then import with --replace"
        ),
    };
    let keys = phrase.derive_keys();
    let (evm, solana) = (keys.address(Family::Evm), keys.address(Family::Solana));
    output.print(&json!({ "evm": evm, "solana": solana }), |_| format!("{message}\nEVM     {evm}\nSolana  {solana}"))
}
