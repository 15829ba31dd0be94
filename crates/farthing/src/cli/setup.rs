//! The flags of `install`, `doctor` and `completions`.

use clap::{Args, Subcommand, ValueEnum};
use clap_complete::Shell;
use farthing_core::Usdc;

const INSTALL_EXAMPLES: &str = "\
Examples:
  farthing install claude-code --sandbox     try it on play money
  farthing install claude-code               switch to the real wallet
  farthing install cursor --dry-run          see what would be written
  farthing install cursor --undo";

const DOCTOR_EXAMPLES: &str = "\
Examples:
  farthing doctor                                          spends nothing
  farthing doctor --live https://api.example.com/weather   buys that once

It exits 1 if a check fails. A warning is no failure.";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  farthing completions bash > ~/.local/share/bash-completion/completions/farthing
  farthing completions zsh > ~/.zfunc/_farthing
  farthing completions fish > ~/.config/fish/completions/farthing.fish";

#[derive(Subcommand)]
pub enum SetupCommand {
    /// Add farthing to an MCP host, and open the console
    #[command(after_help = INSTALL_EXAMPLES)]
    Install(Install),
    /// Check the set-up, and say how to fix it
    #[command(after_help = DOCTOR_EXAMPLES)]
    Doctor(Doctor),
    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: Shell },
}

#[derive(Args)]
pub struct Install {
    #[arg(ignore_case = true)]
    pub client: Host,
    /// Give the agent play money and embedded sellers, in place of the real wallet
    #[cfg_attr(feature = "sandbox", arg(long, conflicts_with = "undo"))]
    #[cfg_attr(not(feature = "sandbox"), arg(skip))]
    pub sandbox: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Take farthing out of the host again; the wallet stays
    #[arg(long)]
    pub undo: bool,
    /// Do not open the console afterwards
    #[arg(long)]
    pub no_open: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Host {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    #[value(alias = "devin")]
    Windsurf,
    Opencode,
}

#[derive(Args)]
pub struct Doctor {
    /// Also buy this URL once, prove that on chain, repeat it for nothing, and see a cap refuse it
    #[arg(long, value_name = "URL")]
    pub live: Option<String>,
    /// The most that the live purchase may cost
    #[arg(long, value_name = "USD", default_value = "0.10", requires = "live", allow_negative_numbers = true)]
    pub max_usd: Usdc,
}
