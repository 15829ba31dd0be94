//! The flags of the commands that act on one account.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use farthing_core::Usdc;
use farthing_core::payment::State;
use farthing_core::time::{Period, parse_age};
use farthing_discovery::{DEFAULT_LIMIT, ServiceType};
use farthing_wallet::Scope;
use farthing_wallet::settings::SESSION_TTL_SECONDS;

const PAY_EXAMPLES: &str = "\
Examples:
  farthing pay https://api.example.com/weather --dry-run
  farthing pay https://api.example.com/translate -d '{\"text\": \"hello\"}' --max-usd 0.01
  farthing pay https://api.example.com/report --request-key january -o report.pdf";

#[derive(Subcommand)]
pub enum AccountCommand {
    /// Show addresses, balances and caps
    Status,
    /// Search the catalogues of paid services
    Find(Find),
    /// Call a URL, and pay if it asks
    #[command(after_help = PAY_EXAMPLES)]
    Pay(Pay),
    /// Send USDC from this wallet; to withdraw, send and then approve
    Send(Send),
    /// List the purchases that wait for your decision
    Approvals,
    /// Make a purchase that waits, outside the caps
    Approve {
        id: String,
        /// Do not ask again
        #[arg(long)]
        yes: bool,
    },
    /// Refuse a purchase that waits
    Deny { id: String },
    /// Transfers that you sign with a wallet of your own
    #[command(subcommand)]
    Transfer(TransferCommand),
    /// Show a purchase and what it bought, without paying
    Show(Show),
    /// List the ledger, newest first
    History(History),
    /// Drop stored answers; ledger entries stay
    Prune {
        /// A number with s, m, h or d, such as 30d
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Duration,
    },
    /// Open the console, signed in
    Console,
    /// Ask the chains about every payment that is not final
    Reconcile,
    /// Look on chain for money that left the wallet without a ledger entry
    Audit {
        /// From this date (UTC) or RFC 3339 time [default: an hour before the wallet was set up]
        #[arg(long, value_name = "WHEN")]
        since: Option<Period>,
    },
    /// Let agents pay within the caps, or make every payment need approval
    Spend {
        #[arg(ignore_case = true)]
        switch: Switch,
        /// Only this agent
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
    /// Show or change the caps
    Limits {
        #[command(flatten)]
        caps: Caps,
        /// This agent's own caps, which apply on top of the account's
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Args, Clone, Copy)]
pub struct Caps {
    /// The most for one payment
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub per_call: Option<Usdc>,
    /// The most in any 60 minutes
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub per_hour: Option<Usdc>,
    /// The most in any 24 hours
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub per_day: Option<Usdc>,
}

/// A request, in curl's flags.
#[derive(Args)]
pub struct HttpFlags {
    pub url: String,
    /// The method: GET, or POST with --data
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    pub method: Option<String>,
    /// A header, as 'Name: value'
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    pub headers: Vec<String>,
    /// The body; @FILE reads a file, and @- standard input
    #[arg(short, long, value_name = "BODY", allow_hyphen_values = true)]
    pub data: Option<String>,
    /// Write the answer to a file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct PurchaseFlags {
    /// The most to pay; 0 means only if free
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub max_usd: Option<Usdc>,
    /// Names the purchase for good: the same key never pays twice
    #[arg(long, value_name = "KEY")]
    pub request_key: Option<String>,
}

#[derive(Args)]
pub struct Pay {
    #[command(flatten)]
    pub http: HttpFlags,
    #[command(flatten)]
    pub conditions: PurchaseFlags,
    /// Only get the price, or an MCP server's tools
    #[arg(long)]
    pub dry_run: bool,
    /// Call this tool of the MCP server at the URL, with --data as its arguments
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// Pay even if a session covers the URL
    #[arg(long)]
    pub skip_session_check: bool,
}

#[derive(Args)]
pub struct Show {
    pub id: String,
    /// Start at this byte of the answer
    #[arg(long, default_value_t = 0)]
    pub offset: usize,
    /// Write the answer to a file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct History {
    /// For a spreadsheet
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// From this date (UTC) or RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    pub since: Option<Period>,
    /// Up to and including this date (UTC) or RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    pub until: Option<Period>,
    /// Only this agent's payments
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Every account of the workspace
    #[arg(long)]
    pub all_users: bool,
    /// Only awaiting_approval, pending, settled or void
    #[arg(long)]
    pub state: Option<State>,
}

#[derive(Subcommand)]
pub enum WalletCommand {
    /// Print the phrase, which restores this wallet here, in MetaMask or in Phantom
    Export {
        /// Also the phrases that imports have replaced
        #[arg(long)]
        all: bool,
    },
    /// Read a phrase from standard input, and make it this wallet
    Import {
        /// Replace the present wallet; `export --all` still shows its phrase
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Args)]
pub struct Send {
    /// The address
    pub to: String,
    #[arg(value_name = "USD", allow_negative_numbers = true)]
    pub amount: Usdc,
    #[arg(long)]
    pub network: String,
    /// Names the transfer for good: the same key never sends twice
    #[arg(long, value_name = "KEY")]
    pub request_key: String,
    /// A note, which is public on Solana
    #[arg(long)]
    pub memo: Option<String>,
}

#[derive(Subcommand)]
pub enum SessionCommand {
    /// Check a token, as a seller would; exits 0 if it is good
    Verify {
        /// The X-Session-Token header, or - for standard input
        token: String,
    },
    #[command(flatten)]
    Own(OwnSessionCommand),
}

#[derive(Subcommand)]
pub enum OwnSessionCommand {
    /// Pay for an endpoint, and open a session
    Start {
        #[command(flatten)]
        http: HttpFlags,
        #[command(flatten)]
        conditions: PurchaseFlags,
        /// prefix (the path and all below it) or exact
        #[arg(long)]
        scope: Option<Scope>,
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(SESSION_TTL_SECONDS))]
        ttl_seconds: Option<u64>,
        #[arg(long)]
        label: Option<String>,
    },
    /// Fetch a URL within a session, without paying
    Fetch {
        id: String,
        #[command(flatten)]
        http: HttpFlags,
    },
    /// List the live sessions, or show one
    Status { id: Option<String> },
    /// End a session
    End { id: String },
}

#[derive(Subcommand)]
pub enum TransferCommand {
    /// Prepare a transfer, and print where to sign it
    Prepare {
        recipient: String,
        #[arg(value_name = "USD", allow_negative_numbers = true)]
        amount: Usdc,
        /// The address that will sign
        #[arg(long, value_name = "ADDRESS")]
        payer: String,
        /// What it is for
        #[arg(long)]
        purpose: String,
        /// Names the transfer for good
        #[arg(long, value_name = "KEY")]
        request_key: String,
        /// Any EVM network [default: arc-testnet]
        #[arg(long)]
        network: Option<String>,
    },
    /// Check the transaction that was sent for it
    Submit { id: String, hash: String },
    /// Replace a hash that has no receipt with a mined transaction that matches
    Rebind { id: String, hash: String },
    /// Show one transfer
    Show { id: String },
    /// List the newest transfers
    List,
}

#[derive(Args)]
pub struct Find {
    /// What the service should do, in a few words
    #[arg(required = true)]
    pub query: Vec<String>,
    /// Only http services, or only mcp tools
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<ServiceType>,
    /// Only those sold on this network: a name, a CAIP-2 id, or a glob such as 'solana:*'
    #[arg(long)]
    pub network: Option<String>,
    /// Only those that cost this much or less
    #[arg(long, alias = "max-price-usdc", value_name = "USD", allow_negative_numbers = true)]
    pub max_usd: Option<Usdc>,
    /// How many to show, up to 50
    #[arg(long, default_value_t = DEFAULT_LIMIT)]
    pub limit: usize,
}
