//! The commands and their flags.

mod account;
mod hosting;
mod setup;

use clap::{Args, Parser, Subcommand};
use farthing_wallet::OWNER_ACCOUNT;

pub use self::account::*;
pub use self::hosting::*;
pub use self::setup::*;

const EXAMPLES: &str = "\
Examples:
  farthing demo                              see it work, offline, on play money
  farthing status                            the addresses to fund, and the caps
  farthing spend on                          let agents pay within the caps
  farthing pay https://api.example.com/x     buy one thing

Exit codes: 0 ok or quote, 1 failed, 2 wrong usage, 3 refused, 4 needs approval, 5 pending, 6 undelivered";

/// The wallet that lets an AI agent pay for services in USDC, exactly once and within your caps.
#[derive(Parser)]
#[command(name = "farthing", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    /// The data directory, in place of FARTHING_HOME
    #[arg(long, global = true, value_name = "DIRECTORY")]
    pub home: Option<String>,
    /// A setting, over the environment and config.toml
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// The account
    #[arg(long, global = true, value_name = "NAME", default_value = OWNER_ACCOUNT)]
    pub user: String,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch an agent buy from honest and dishonest sellers, offline
    #[cfg(feature = "sandbox")]
    Demo,
    /// Serve MCP on standard input and output
    Mcp(SandboxFlag),
    /// The recovery phrase
    #[command(subcommand)]
    Wallet(WalletCommand),
    /// Move this home's ledger and wallets to FARTHING_DATABASE_URL
    MoveToPostgres,
    /// Pay once for many calls
    #[command(subcommand)]
    Session(SessionCommand),
    #[command(flatten)]
    Setup(SetupCommand),
    #[command(flatten)]
    Hosting(HostingCommand),
    #[command(flatten)]
    OnAccount(AccountCommand),
}
