//! Where settings come from: flags first, then the environment, then `config.toml`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;

use toml::Value;
use zeroize::Zeroizing;

use super::syntax::{explain, find_confusable};
use crate::home::CONFIG_FILE;
use crate::{Error, Home, Result};

pub(super) const HOME: &str = "FARTHING_HOME";

/// The name of every setting.
pub const SETTING_NAMES: &[&str] = &[
    HOME,
    "FARTHING_DATABASE_URL",
    "FARTHING_MASTER_KEY",
    "FARTHING_NETWORKS",
    "SOLANA_RPC_URL",
    "ONESHOT_ARC_RPC_URL",
    "FARTHING_SPEND",
    "THREEWS_AGENT_PAY_ENABLED",
    "X402_MAX_PER_CALL_ATOMIC",
    "X402_MAX_PER_HOUR_ATOMIC",
    "X402_MAX_PER_DAY_ATOMIC",
    "AGENT_PRIVATE_KEY",
    "SOLANA_PRIVATE_KEY",
    "SESSION_TTL_SECONDS",
    "FARTHING_DISCOVERY_URLS",
    "FARTHING_ALLOW_HOSTS",
    "FARTHING_WAIT_SECONDS",
    "FARTHING_PUBLIC_URL",
    "FARTHING_BEARER_TOKEN",
    "ONESHOT_MCP_BEARER_TOKEN",
    "FARTHING_WORKSPACE",
    "ONESHOT_WORKSPACE_ID",
    "FARTHING_TOOLS",
];

/// A variable with one of these prefixes must name a setting, since a misspelt cap would otherwise bind nothing.
const RESERVED_PREFIXES: [&str; 2] = ["FARTHING_", "X402_MAX_"];
/// The docs have users export these for other programs: an MCP host's bearer, and the binary under test.
const OTHER_PROGRAMS_VARIABLES: [&str; 2] = ["FARTHING_TOKEN", "FARTHING_BIN"];

/// Settings as text, before they are read. The first source to give a setting wins.
#[derive(Clone, Default)]
pub struct Sources(HashMap<&'static str, Zeroizing<String>>);

impl Sources {
    /// Adds a setting under its name, in any case and with or without `FARTHING_`.
    pub fn with(mut self, name: &str, value: impl Into<String>) -> Result<Self> {
        let upper = name.trim().to_ascii_uppercase().replace('-', "_");
        let known =
            SETTING_NAMES.iter().find(|known| **known == upper || known.strip_prefix("FARTHING_") == Some(&upper));
        let unknown = || {
            Error::setting(
                &name.escape_debug().to_string(),
                format!("no such setting. There are: {}", SETTING_NAMES.join(", ")),
            )
        };
        self.0.entry(known.ok_or_else(unknown)?).or_insert_with(|| Zeroizing::new(value.into()));
        Ok(self)
    }

    /// Adds the settings in this process's environment.
    pub fn with_environment(self) -> Result<Self> {
        std::env::vars_os()
            .try_for_each(|(name, value)| check_variable(&name.to_string_lossy(), &value.to_string_lossy()))?;
        SETTING_NAMES.iter().try_fold(self, |sources, name| match std::env::var_os(name).map(OsString::into_string) {
            None => Ok(sources),
            Some(value) => sources.with(name, value.map_err(|_| Error::setting(name, "the value is not UTF-8"))?),
        })
    }

    /// Adds the settings of `others` that are not given here.
    #[must_use]
    pub fn or(self, mut others: Self) -> Self {
        others.0.extend(self.0);
        others
    }

    pub(super) fn with_file_in(self, home: &Home) -> Result<Self> {
        let Some(text) = home.read(CONFIG_FILE)?.map(Zeroizing::new) else { return Ok(self) };
        let path = home.file(CONFIG_FILE).display().to_string();
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            Error::setting(&path, explain(&text, error.span().unwrap_or_default().start, error.message()))
        })?;
        let in_file = table.iter().try_fold(Self::default(), |sources, (name, value)| {
            let text = as_text(value)
                .ok_or_else(|| Error::setting(name, "expected text, a whole number, true, false or a list"))?;
            let count = sources.0.len();
            Some(sources.with(name, text)?)
                .filter(|more| more.0.len() > count)
                .ok_or_else(|| Error::setting(name, "it is set twice"))
        });
        let sources = in_file.map_err(|error| Error::setting(&path, error))?;
        if sources.0.contains_key(HOME) {
            return Err(Error::setting(
                &path,
                "the home directory cannot be set from inside it; use FARTHING_HOME or --home",
            ));
        }
        Ok(self.or(sources))
    }

    /// Reads a setting, if it is given. An empty value is given, and never stands for the default.
    pub(super) fn read<T, E: Display>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let Some(text) = self.0.get(name).map(|text| text.trim()) else { return Ok(None) };
        read(text).map(Some).map_err(|why| match find_confusable(text) {
            Some(found) => Error::setting(name, format!("it has {found} [{why}]")),
            None => Error::setting(name, why),
        })
    }

    /// Reads a comma-separated setting, if it is given.
    pub(super) fn list<T, E: Display>(
        &self,
        name: &str,
        read: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<Vec<T>>> {
        self.read(name, |text| text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(read).collect())
    }
}

fn check_variable(name: &str, value: &str) -> Result<()> {
    let upper = name.trim().to_ascii_uppercase();
    // Only Windows ignores the case of a variable's name.
    let name = if cfg!(windows) { &upper } else { name };
    let is_known = SETTING_NAMES.contains(&name) || OTHER_PROGRAMS_VARIABLES.contains(&name);
    if is_known
        || is_kubernetes_variable(name, value)
        || !RESERVED_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
    {
        return Ok(());
    }
    let why = format!("no such setting; unset this variable, or use one of: {}", SETTING_NAMES.join(", "));
    Err(Error::setting(&name.escape_debug().to_string(), why))
}

/// Kubernetes derives these from the name of each service, such as `farthing` or `farthing-db`.
fn is_kubernetes_variable(name: &str, value: &str) -> bool {
    let words: Vec<&str> = name.split('_').collect();
    let is_protocol = |word: &str| ["TCP", "UDP", "SCTP"].iter().any(|protocol| protocol.eq_ignore_ascii_case(word));
    match words[..] {
        [.., "SERVICE", "HOST"] => true,
        [.., "PORT"] if value.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme)) => true,
        [.., "PORT", port, protocol] | [.., "PORT", port, protocol, "ADDR" | "PORT" | "PROTO"]
            if port.parse::<u16>().is_ok() && is_protocol(protocol) =>
        {
            true
        }
        _ => words.windows(2).any(|pair| pair == ["SERVICE", "PORT"]),
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        Value::Array(items) => Some(items.iter().map(|item| item.as_str()).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_with_a_reserved_prefix_must_be_a_setting_or_come_from_kubernetes() {
        let cases = [
            ("FARTHING_MAX_PER_DAY", "0", false),
            ("X402_MAX_PER_DAY", "0", false),
            ("FARTHING_SPEND ", "0", cfg!(windows)),
            ("x402_max_per_day_atomic", "0", cfg!(windows)),
            ("FARTHING_PORT", "8402", false),
            ("FARTHING_PORT", "tcp://10.0.0.1:8402", true),
            ("FARTHING_DB_SERVICE_HOST", "10.0.0.1", true),
            ("FARTHING_SERVICE_PORT_HTTP", "8402", true),
            ("FARTHING_DB_PORT_5432_TCP", "tcp://10.0.0.1:5432", true),
            ("FARTHING_PORT_8402_TCP_PORT", "8402", true),
            ("X402_MAX_PER_DAY_ATOMIC", "0", true),
            ("X402_FACILITATOR_URL", "", true),
        ];
        for (name, value, is_accepted) in cases {
            assert_eq!(check_variable(name, value).is_ok(), is_accepted, "{name}={value}");
        }
    }
}
