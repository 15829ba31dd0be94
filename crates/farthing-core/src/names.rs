//! The names of accounts and agents.

use crate::outcome::Rejection;

/// The account that is made on first start.
pub const OWNER_ACCOUNT: &str = "owner";
/// The agent behind stdio and the command line.
pub const LOCAL_AGENT: &str = "local";
/// The agent behind `FARTHING_BEARER_TOKEN`.
pub const OPERATOR_AGENT: &str = "operator";
/// The agent behind `ONESHOT_MCP_BEARER_TOKEN`.
pub const TRANSFERS_AGENT: &str = "oneshot";
/// The agents that have no stored token, and so cannot be revoked.
pub const BUILT_IN_AGENTS: [&str; 3] = [LOCAL_AGENT, OPERATOR_AGENT, TRANSFERS_AGENT];
const MAX_NAME_CHARS: usize = 64;

/// The name of an account or a bearer. It is safe in a command, a URL and a log, and looks like no other.
pub fn check_name(name: &str) -> Result<(), Rejection> {
    let is_plain = name.len() <= MAX_NAME_CHARS
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
    let why = format!("use 1 to {MAX_NAME_CHARS} letters, digits and . _ - @, beginning with a letter or digit");
    if is_plain { Ok(()) } else { Err(Rejection::invalid("name", why)) }
}
