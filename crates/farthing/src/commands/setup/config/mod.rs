//! farthing's entry in a host's configuration, as text in and text out. Nothing else in the text changes.

mod field;
mod json;
mod line_endings;
mod toml;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use self::field::{Field, Keys};

/// The name of the entry.
const NAME: &str = "farthing";
pub const HOME_SETTING: &str = "FARTHING_HOME";

/// The format of a host's server list.
#[derive(Clone, Copy)]
pub struct Dialect {
    is_toml: bool,
    servers: &'static str,
    /// The `type` of a server on standard input and output, where the host wants one.
    kind: Option<&'static str>,
    /// Whether `command` is one list with the arguments in it.
    has_combined_command: bool,
    environment: &'static str,
}

/// How the host is to start farthing.
pub struct Launch {
    pub command: String,
    pub arguments: Vec<String>,
    pub home: Option<String>,
}

/// An entry as it was found. Its environment may hold keys, so it has no `Debug`.
pub struct Entry {
    /// Absent from the entry of a remote server.
    pub command: Option<String>,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

impl Dialect {
    pub const PLAIN: Self =
        Self { is_toml: false, servers: "mcpServers", kind: None, has_combined_command: false, environment: "env" };
    pub const TYPED: Self = Self { kind: Some("stdio"), ..Self::PLAIN };
    pub const OLDER_VS_CODE: Self = Self { servers: "servers", ..Self::TYPED };
    pub const CODEX: Self = Self { is_toml: true, servers: "mcp_servers", ..Self::PLAIN };
    pub const OPENCODE: Self = Self {
        servers: "mcp",
        kind: Some("local"),
        has_combined_command: true,
        environment: "environment",
        ..Self::PLAIN
    };

    pub fn read_entry(self, text: &str) -> Result<Option<Entry>> {
        let entry = self.find_entry(text)?;
        let to_strings = |value: &Value| -> Vec<String> {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            items.iter().filter_map(|item| item.as_str().map(String::from)).collect()
        };
        let mut line = to_strings(&entry["command"]).into_iter().chain(to_strings(&entry["args"]));
        let variables = entry[self.environment].as_object().into_iter().flatten();
        let environment = variables.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect();
        Ok((!entry.is_null()).then(|| Entry { command: line.next(), arguments: line.collect(), environment }))
    }

    /// Sets the fields that start farthing, and keeps any others that the entry has.
    pub fn with_entry(self, text: &str, launch: &Launch) -> Result<String> {
        let entry = self.find_entry(text)?;
        let is_remote = ["url", "httpUrl", "serverUrl"].iter().any(|key| entry.get(key).is_some());
        ensure!(!is_remote, "its entry `{NAME}` is a remote server; rename that, or remove it with --undo");

        let mut fields = self.build_fields(launch);
        fields.retain(|(keys, field)| keys.iter().fold(&entry, |value, key| &value[key]) != &field.to_json());
        fields.iter_mut().for_each(|(keys, _)| *keys = [&[self.servers, NAME], &keys[..]].concat());
        if fields.is_empty() {
            return Ok(text.into());
        }
        let set = if self.is_toml { toml::set } else { json::set };
        Ok(line_endings::restore(&set(text, &fields)?, text))
    }

    pub fn without_entry(self, text: &str) -> Result<String> {
        let remove = if self.is_toml { toml::remove } else { json::remove };
        Ok(line_endings::restore(&remove(text, self.servers, NAME)?, text))
    }

    /// The entry, or null.
    fn find_entry(self, text: &str) -> Result<Value> {
        let whole = if self.is_toml { toml::read(text) } else { json::read(text) }?;
        Ok(whole[self.servers][NAME].clone())
    }

    fn build_fields(self, Launch { command, arguments, home }: &Launch) -> Vec<(Keys, Field)> {
        let mut fields = Vec::from_iter(self.kind.map(|kind| (vec!["type"], Field::Text(kind.into()))));
        if self.has_combined_command {
            fields.push((vec!["command"], Field::List([command].into_iter().chain(arguments).cloned().collect())));
        } else {
            fields.push((vec!["command"], Field::Text(command.clone())));
            fields.push((vec!["args"], Field::List(arguments.clone())));
        }
        fields.extend(home.clone().map(|home| (vec![self.environment, HOME_SETTING], Field::Text(home))));
        fields
    }
}
