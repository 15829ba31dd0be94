//! Starts the binary with no environment but the settings given.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use farthing_wallet::settings::Sources;
use farthing_wallet::{Account, OWNER_ACCOUNT, Settings, Wallet};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{McpClient, with_timeout};

const BINARY: &str = env!("CARGO_BIN_EXE_farthing");

/// A home directory and settings. Clones share the directory.
#[derive(Clone)]
pub struct Farthing {
    directory: Arc<TempDir>,
    settings: BTreeMap<String, String>,
    shell_script: Option<String>,
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Farthing {
    /// The home directory does not exist yet. Both URLs must be on loopback, so that no default remote host is
    /// contacted.
    pub(super) fn new(networks: &str, catalogue_url: &str) -> Self {
        let unconfigured =
            Self { directory: Arc::new(TempDir::new().unwrap()), settings: BTreeMap::new(), shell_script: None };
        unconfigured.with("FARTHING_NETWORKS", networks).with("FARTHING_DISCOVERY_URLS", catalogue_url)
    }

    pub fn home(&self) -> PathBuf {
        self.directory.path().join("home")
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut copy = self.clone();
        copy.settings.insert(name.into(), value.into());
        copy
    }

    pub fn without(&self, name: &str) -> Self {
        let mut copy = self.clone();
        copy.settings.remove(name);
        copy
    }

    /// Adds `host` to `FARTHING_ALLOW_HOSTS`.
    pub fn with_allowed_host(&self, host: &str) -> Self {
        const NAME: &str = "FARTHING_ALLOW_HOSTS";
        self.with(NAME, &self.settings.get(NAME).map_or(host.into(), |others| format!("{others},{host}")))
    }

    /// Starts the binary from a shell that has run `script`.
    #[cfg(unix)]
    pub fn with_shell_script(&self, script: &str) -> Self {
        Self { shell_script: Some(script.into()), ..self.clone() }
    }

    /// Pipes stdin, stdout and stderr. The process is killed when its handle is dropped.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(if self.shell_script.is_some() { "/bin/sh" } else { BINARY });
        if let Some(script) = &self.shell_script {
            command.args(["-c", &format!(r#"{script}; exec "$0" "$@""#), BINARY]);
        }
        command.args(arguments).current_dir(self.directory.path()).kill_on_drop(true);
        command.env_clear().env("FARTHING_HOME", self.home()).env("TMPDIR", self.directory.path()).envs(&self.settings);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> CommandOutput {
        self.run_with_input(arguments, "").await
    }

    pub async fn run_with_input(&self, arguments: &[&str], input: &str) -> CommandOutput {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = with_timeout(&arguments.join(" "), child.wait_with_output()).await.unwrap();
        let decode = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput { code: output.status.code(), stdout: decode(output.stdout), stderr: decode(output.stderr) }
    }

    /// The command's output with `--json`, regardless of its exit code.
    pub async fn json(&self, arguments: &[&str]) -> Value {
        let run = self.run(&[arguments, &["--json"]].concat()).await;
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{arguments:?} printed no JSON: {run:?}"))
    }

    /// The owner's account, through the library in this process.
    pub async fn open_account(&self) -> Account {
        let sources = Sources::default().with("FARTHING_HOME", self.home().to_str().unwrap()).unwrap();
        let sources = self.settings.iter().fold(sources, |sources, (name, value)| sources.with(name, value).unwrap());
        Wallet::open(Settings::load(sources).unwrap()).await.unwrap().account(OWNER_ACCOUNT).await.unwrap()
    }

    pub async fn mcp(&self) -> McpClient {
        McpClient::start(self.command(&["mcp"])).await
    }
}

impl CommandOutput {
    /// Asserts that the exit code is `code` and that stderr contains `expected_text`.
    #[track_caller]
    pub fn assert_exit(&self, code: i32, expected_text: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(expected_text),
            "expected {code} and {expected_text:?}: {self:?}"
        );
    }
}
