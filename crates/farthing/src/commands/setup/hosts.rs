//! Where each MCP host keeps its servers and its skills.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use etcetera::BaseStrategy;
use etcetera::base_strategy::{choose_base_strategy, choose_native_strategy};

use super::config::{Dialect, Entry};
use super::file;
use crate::cli::Host;

/// One file in which a host looks for its user's servers.
pub struct ConfigLocation {
    pub file: PathBuf,
    pub dialect: Dialect,
    /// Where farthing's skill goes, if the host reads skills from files.
    pub skill: Option<PathBuf>,
}

impl Host {
    /// The value on the command line.
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn get_title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Windsurf => "Windsurf",
            Self::Opencode => "OpenCode",
        }
    }

    /// The file that has farthing already; else the first that exists, or whose directory does; else the first.
    pub fn select_location(self) -> Result<ConfigLocation> {
        let locations = self.list_locations()?.into_iter().min_by_key(|location| {
            let is_registered = matches!(location.read_entry(), Ok(Some(_)));
            (
                !is_registered,
                !location.file.exists(),
                !location.file.parent().is_some_and(|directory| directory.exists()),
            )
        });
        locations.context("the host has no configuration file")
    }

    /// Those of the host's newest version come first.
    pub fn list_locations(self) -> Result<Vec<ConfigLocation>> {
        let home = etcetera::home_dir().context("this user has no home directory; set HOME")?;
        let read_path_variable =
            |variable| std::env::var_os(variable).filter(|directory| !directory.is_empty()).map(PathBuf::from);
        // `Application Support` on macOS, where command-line tools use `~/.config` all the same.
        let native = choose_native_strategy()?;
        let applications = if cfg!(target_os = "macos") { native.data_dir() } else { native.config_dir() };
        let build_skill_path = |directory: &PathBuf| Some(directory.join("skills").join("farthing").join("SKILL.md"));
        let location = |directory: PathBuf, name, dialect| ConfigLocation {
            file: directory.join(name),
            dialect,
            skill: build_skill_path(&directory),
        };

        Ok(match self {
            Self::ClaudeCode => {
                let directory = read_path_variable("CLAUDE_CONFIG_DIR");
                let skill = build_skill_path(&directory.clone().unwrap_or(home.join(".claude")));
                vec![ConfigLocation { skill, ..location(directory.unwrap_or(home), ".claude.json", Dialect::TYPED) }]
            }
            Self::ClaudeDesktop => {
                // The Microsoft Store's build sees a private copy of %APPDATA%.
                let packaged = read_path_variable("LOCALAPPDATA")
                    .map(|directory| directory.join(r"Packages\Claude_pzs8sxrjxfjjc\LocalCache\Roaming"))
                    .filter(|directory| directory.exists());
                let directory = packaged.unwrap_or(applications).join("Claude");
                vec![ConfigLocation {
                    skill: None,
                    ..location(directory, "claude_desktop_config.json", Dialect::PLAIN)
                }]
            }
            Self::Cursor => vec![location(home.join(".cursor"), "mcp.json", Dialect::PLAIN)],
            Self::Vscode => {
                let copilot = read_path_variable("COPILOT_HOME").unwrap_or(home.join(".copilot"));
                let older = location(applications.join("Code").join("User"), "mcp.json", Dialect::OLDER_VS_CODE);
                let older = ConfigLocation { skill: build_skill_path(&copilot), ..older };
                vec![location(copilot, "mcp-config.json", Dialect::TYPED), older]
            }
            Self::Codex => {
                vec![location(
                    read_path_variable("CODEX_HOME").unwrap_or(home.join(".codex")),
                    "config.toml",
                    Dialect::CODEX,
                )]
            }
            Self::Gemini => vec![location(home.join(".gemini"), "settings.json", Dialect::PLAIN)],
            Self::Windsurf => {
                [choose_base_strategy()?.config_dir().join("devin"), home.join(".codeium").join("windsurf")]
                    .map(|directory| location(directory, "mcp_config.json", Dialect::PLAIN))
                    .into()
            }
            Self::Opencode => {
                let directory = read_path_variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("opencode");
                ["opencode.json", "opencode.jsonc"]
                    .map(|name| location(directory.clone(), name, Dialect::OPENCODE))
                    .into()
            }
        })
    }
}

impl ConfigLocation {
    /// farthing's entry, if the file has one.
    pub fn read_entry(&self) -> Result<Option<Entry>> {
        self.with_text(|text| self.dialect.read_entry(text))
    }

    /// Calls `read` with the file's text, empty if the file is missing, and adds the path to its error.
    pub fn with_text<T>(&self, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let text = file::read(&self.file)?.unwrap_or_default();
        read(&text).with_context(|| format!("{} is left as it was", self.file.display()))
    }
}
