//! The settings of one process. A value that cannot be read stops the start.

mod default_home;
mod sources;
pub mod syntax;

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use farthing_core::limits::{Limits, PerCap};
use farthing_core::network::NETWORKS;
use farthing_core::{Network, Usdc};
use farthing_http::AllowedHost;
use farthing_signer::{EvmKey, SolanaKey};
use url::Url;
use zeroize::Zeroizing;

pub use self::sources::{SETTING_NAMES, Sources};
use crate::{Error, Home, MasterKey, OWNER_ACCOUNT, PostgresAddress, Result};

const DEFAULT_NETWORKS: [&str; 6] = ["base", "base-sepolia", "solana", "solana-devnet", "arc", "arc-testnet"];
const DEFAULT_CATALOGUES: [&str; 2] =
    ["https://api.cdp.coinbase.com/platform/v2/x402", "https://facilitator.payai.network"];
const MIN_BEARER_CHARS: usize = 32;
const WAIT_SECONDS: RangeInclusive<u64> = 1..=3600;
/// How long a session may last.
pub const SESSION_TTL_SECONDS: RangeInclusive<u64> = 60..=2_592_000;

farthing_core::named_enum! {
    /// A group of MCP tools.
    pub enum ToolSet {
        Pay = "pay",
        Sessions = "sessions",
        Transfers = "transfers",
    }
}

/// Checked settings. They hold secrets, so they have no `Debug`.
#[derive(Clone)]
pub struct Settings {
    pub home: Home,
    /// In place of SQLite in the home directory.
    pub database: Option<PostgresAddress>,
    pub master_key: Option<MasterKey>,
    /// Each with its RPC, in order of preference.
    pub networks: Vec<(&'static Network, Url)>,
    pub limits: Limits,
    /// The name under which `limits.spend` was given.
    pub spend_setting: &'static str,
    pub evm_key: Option<EvmKey>,
    pub solana_key: Option<SolanaKey>,
    pub session_ttl: Duration,
    pub catalogues: Vec<Url>,
    pub allowed_hosts: Vec<AllowedHost>,
    pub wait: Duration,
    pub public_url: Option<Url>,
    pub operator_bearer: Option<Zeroizing<String>>,
    pub transfers_bearer: Option<Zeroizing<String>>,
    pub workspace: String,
    pub tool_sets: Vec<ToolSet>,
    /// The chains are embedded ones, and the home is temporary.
    pub is_sandbox: bool,
}

impl Settings {
    /// Reads `sources`, and then the `config.toml` in the home directory that they name.
    pub fn load(sources: Sources) -> Result<Self> {
        let home =
            Home::new(sources.read(sources::HOME, parse_directory)?.map_or_else(default_home::find_default_home, Ok)?);
        let sources = sources.with_file_in(&home)?;
        let (spend, spend_setting) = read_spend_switch(&sources)?;
        let (database, master_key) =
            (sources.read("FARTHING_DATABASE_URL", str::parse)?, sources.read("FARTHING_MASTER_KEY", str::parse)?);
        if database.is_some() && master_key.is_none() {
            let why = "PostgreSQL needs it, the same on every replica: from `openssl rand -hex 32`, or from master.key for a ledger that is moved";
            return Err(Error::setting("FARTHING_MASTER_KEY", why));
        }
        let default_catalogues = || DEFAULT_CATALOGUES.iter().filter_map(|url| url.parse().ok()).collect();
        Ok(Self {
            home,
            database,
            master_key,
            networks: read_networks(&sources)?,
            limits: Limits { spend, caps: PerCap::try_from_fn(|cap| sources.read(cap.setting(), Usdc::parse_atomic))? },
            spend_setting,
            evm_key: sources.read("AGENT_PRIVATE_KEY", str::parse)?,
            solana_key: sources.read("SOLANA_PRIVATE_KEY", str::parse)?,
            session_ttl: read_seconds(&sources, "SESSION_TTL_SECONDS", SESSION_TTL_SECONDS, 3600)?,
            catalogues: sources.list("FARTHING_DISCOVERY_URLS", parse_web_url)?.unwrap_or_else(default_catalogues),
            allowed_hosts: sources.list("FARTHING_ALLOW_HOSTS", str::parse)?.unwrap_or_default(),
            wait: read_seconds(&sources, "FARTHING_WAIT_SECONDS", WAIT_SECONDS, 45)?,
            public_url: sources.read("FARTHING_PUBLIC_URL", parse_origin)?,
            operator_bearer: sources.read("FARTHING_BEARER_TOKEN", parse_bearer)?,
            transfers_bearer: sources.read("ONESHOT_MCP_BEARER_TOKEN", parse_bearer)?,
            workspace: read_workspace(&sources)?,
            tool_sets: require_not_empty(
                "FARTHING_TOOLS",
                sources.list("FARTHING_TOOLS", str::parse)?.unwrap_or(ToolSet::ALL.into()),
            )?,
            is_sandbox: false,
        })
    }

    /// Whether `AGENT_PRIVATE_KEY` or `SOLANA_PRIVATE_KEY` stands in for a key of this account's phrase.
    pub fn replaces_a_key_of(&self, account: &str) -> bool {
        account == OWNER_ACCOUNT && (self.evm_key.is_some() || self.solana_key.is_some())
    }
}

type Parsed<T> = std::result::Result<T, &'static str>;

/// An MCP host's configuration passes through no shell, so `~` arrives as it was typed.
fn parse_directory(text: &str) -> Parsed<PathBuf> {
    match PathBuf::from(text).strip_prefix("~") {
        _ if text.is_empty() => Err("expected a directory"),
        Ok(rest) => Ok(etcetera::home_dir().map_err(|_| "there is no user's directory for ~ to stand for")?.join(rest)),
        Err(_) => Ok(text.into()),
    }
}

fn parse_web_url(text: &str) -> Parsed<Url> {
    let url = text.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that starts with https:// or http://")
}

fn parse_origin(text: &str) -> Parsed<Url> {
    let url = parse_web_url(text)?;
    let is_bare = url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    is_bare.then_some(url).ok_or("expected a scheme and host with no path, such as https://wallet.example.com")
}

fn parse_bearer(text: &str) -> Parsed<Zeroizing<String>> {
    let is_strong = text.len() >= MIN_BEARER_CHARS && text.bytes().all(|byte| byte.is_ascii_graphic());
    is_strong
        .then(|| Zeroizing::new(text.into()))
        .ok_or("expected at least 32 characters and no spaces, as from `openssl rand -hex 32`")
}

fn read_seconds(sources: &Sources, name: &str, bounds: RangeInclusive<u64>, default: u64) -> Result<Duration> {
    let expected = || format!("expected a whole number of seconds from {} to {}", bounds.start(), bounds.end());
    let seconds =
        sources.read(name, |text| text.parse().ok().filter(|seconds| bounds.contains(seconds)).ok_or_else(expected))?;
    Ok(Duration::from_secs(seconds.unwrap_or(default)))
}

fn require_not_empty<T>(name: &str, list: Vec<T>) -> Result<Vec<T>> {
    if list.is_empty() { Err(Error::setting(name, "name at least one, or leave it unset")) } else { Ok(list) }
}

/// The switch has two names. If they disagree, it is off.
fn read_spend_switch(sources: &Sources) -> Result<(Option<bool>, &'static str)> {
    const NAMES: [&str; 2] = ["FARTHING_SPEND", "THREEWS_AGENT_PAY_ENABLED"];
    let switch = |text: &str| match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err("expected 1 or 0"),
    };
    let given = [sources.read(NAMES[0], switch)?, sources.read(NAMES[1], switch)?];
    Ok(given.into_iter().zip(NAMES).filter(|(on, _)| on.is_some()).min().unwrap_or((None, NAMES[0])))
}

fn read_workspace(sources: &Sources) -> Result<String> {
    let name = |text: &str| {
        // Not refused, since a workspace that holds money may have this very name.
        if let Some(found) = syntax::find_confusable(text) {
            tracing::warn!("the workspace's name has {found}, unless you mean a workspace apart from the plain name's");
        }
        let is_name = !text.is_empty() && !text.contains(char::is_control);
        is_name.then(|| text.to_owned()).ok_or("expected a name")
    };
    match (sources.read("FARTHING_WORKSPACE", name)?, sources.read("ONESHOT_WORKSPACE_ID", name)?) {
        (Some(ours), Some(theirs)) if ours != theirs => {
            Err(Error::setting("FARTHING_WORKSPACE", "ONESHOT_WORKSPACE_ID names another workspace; set only one"))
        }
        (ours, theirs) => Ok(ours.or(theirs).unwrap_or_else(|| "default".into())),
    }
}

fn read_networks(sources: &Sources) -> Result<Vec<(&'static Network, Url)>> {
    const NAME: &str = "FARTHING_NETWORKS";
    let entry = |text: &str| -> std::result::Result<_, String> {
        let (name, rpc) = text.split_once('=').map_or((text, None), |(name, rpc)| (name.trim(), Some(rpc.trim())));
        let names = || NETWORKS.iter().map(|network| network.name).collect::<Vec<_>>().join(", ");
        let network =
            Network::find(name).ok_or_else(|| format!("expected name[=rpc-url],… with these names: {}", names()))?;
        Ok((network, rpc.map(parse_web_url).transpose().map_err(|why| format!("the RPC of {network}: {why}"))?))
    };
    let default = || DEFAULT_NETWORKS.iter().filter_map(|name| Some((Network::find(name)?, None))).collect();
    let solana = sources.read("SOLANA_RPC_URL", parse_web_url)?;
    let arc = sources.read("ONESHOT_ARC_RPC_URL", parse_web_url)?;

    let mut networks: Vec<(&Network, Url)> = Vec::new();
    for (network, rpc) in sources.list(NAME, entry)?.unwrap_or_else(default) {
        if networks.iter().any(|(listed, _)| *listed == network) {
            return Err(Error::setting(NAME, format!("{network} is listed twice")));
        }
        let rpc = rpc.or_else(|| match network.name {
            "solana" => solana.clone(),
            "arc-testnet" => arc.clone(),
            _ => None,
        });
        networks.push((
            network,
            rpc.map_or_else(|| parse_web_url(network.public_rpc), Ok).map_err(|why| Error::setting(NAME, why))?,
        ));
    }
    require_not_empty(NAME, networks)
}
