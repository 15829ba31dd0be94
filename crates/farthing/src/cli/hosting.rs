//! The flags of `mcp`, `serve`, `token` and `user`.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use clap::{Args, Subcommand};
use farthing_auth::Scopes;
use farthing_core::time::parse_age;

use super::account::Caps;

#[derive(Subcommand)]
pub enum HostingCommand {
    /// Serve MCP over HTTP, with OAuth and the console
    Serve(Serve),
    /// Personal bearers, for agents that call over HTTP
    #[command(subcommand)]
    Token(TokenCommand),
    /// Accounts, each with a wallet of its own
    #[command(subcommand)]
    User(UserCommand),
}

#[derive(Args)]
pub struct SandboxFlag {
    /// Trade play money with embedded sellers, in a temporary home
    #[cfg(feature = "sandbox")]
    #[arg(long)]
    pub sandbox: bool,
}

#[derive(Args)]
pub struct Serve {
    /// Beyond loopback it needs an HTTPS FARTHING_PUBLIC_URL, and a proxy that speaks TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4020")]
    pub listen: String,
    /// Serve /metrics at this address, to all who can reach it
    #[arg(long, value_name = "ADDR")]
    pub metrics_listen: Option<SocketAddr>,
    /// The most requests that one agent may make in a second
    #[arg(long, value_name = "N", default_value = "1000")]
    pub agent_rate: NonZeroU32,
    /// The most calls that one agent may have in flight
    #[arg(long, value_name = "N", default_value = "256")]
    pub agent_calls: NonZeroU32,
    /// How long an OAuth refresh token may be used again, for hosts whose processes share one
    #[arg(long, value_name = "AGE", default_value = "60s", value_parser = parse_age)]
    pub refresh_grace: Duration,
    #[command(flatten)]
    pub serving: SandboxFlag,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make an agent and its bearer, which is shown once
    Create {
        /// It names the agent for good
        name: String,
        /// wallet:read, transfers:prepare or wallet:write [default: all]
        #[arg(long)]
        scope: Vec<Scopes>,
        #[command(flatten)]
        caps: Caps,
    },
    /// List the bearers and OAuth clients
    List,
    /// End a bearer or an OAuth client's access, at once
    Revoke { name: String },
}

#[derive(Subcommand)]
pub enum UserCommand {
    /// Make an account with a new wallet, and print its sign-in link
    Add { name: String },
    /// List the accounts
    List,
}
