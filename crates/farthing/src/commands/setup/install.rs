//! `install`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use farthing_core::text::to_printable;
use farthing_wallet::settings::{SETTING_NAMES, Sources};
use farthing_wallet::{OWNER_ACCOUNT, Settings};
use serde::Serialize;

use super::config::{Entry, HOME_SETTING, Launch};
use super::file;
use super::hosts::ConfigLocation;
use crate::cli::{Host, Install, Options};
use crate::commands::console;
use crate::commands::context::{build_sources, with_wallet};
use crate::output::{Output, format_table, print_diagnostic};

/// The file is a link to `skills/farthing/SKILL.md`, which `cargo package` follows.
const SKILL: &str = include_str!("../../../SKILL.md");
/// Settings that hold keys, without which funds are lost.
const KEYS: [&str; 3] = ["AGENT_PRIVATE_KEY", "SOLANA_PRIVATE_KEY", "FARTHING_MASTER_KEY"];

#[derive(Serialize)]
struct Installation {
    client: String,
    dry_run: bool,
    changes: Vec<Change>,
    /// farthing's entry alone, as the host's file spells it. It has nothing from that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    entry: Option<String>,
}

/// A file's new text, computed before any file is written.
#[derive(Serialize)]
struct Change {
    file: PathBuf,
    action: Action,
    #[serde(skip)]
    text: String,
}

farthing_core::named_enum! {
    enum Action {
        Create = "create",
        Update = "update",
        Remove = "remove",
        Keep = "keep",
    }
}

impl Change {
    fn plan(file: &Path, text: String) -> Result<Self> {
        let action = match file::read(file)? {
            None => Action::Create,
            Some(old) if old == text => Action::Keep,
            Some(_) => Action::Update,
        };
        Ok(Self { file: file.into(), action, text })
    }

    fn apply(&self) -> Result<()> {
        match self.action {
            Action::Create | Action::Update => file::replace(&self.file, &self.text),
            Action::Remove => file::remove(&self.file),
            Action::Keep => Ok(()),
        }
    }
}

pub async fn run(flags: Install, options: &Options, output: Output) -> Result<ExitCode> {
    let location = flags.client.select_location()?;
    let (changes, entry) = if flags.undo {
        (plan_uninstall(flags.client)?, None)
    } else {
        let launch = build_launch(&flags, &location, options)?;
        (plan_install(&location, &launch)?, Some(location.dialect.with_entry("", &launch)?))
    };
    if !flags.dry_run {
        changes.iter().try_for_each(Change::apply)?;
    }
    let installation = Installation { client: flags.client.name(), dry_run: flags.dry_run, changes, entry };
    output.write(&installation, |installation| to_printable(&format_installation(installation, &flags)))?;
    if flags.undo || flags.dry_run || flags.sandbox {
        return Ok(ExitCode::SUCCESS);
    }

    let entry = location.read_entry()?.context("the host has rewritten its file meanwhile; quit it and try again")?;
    warn_of_missing_settings(&entry, options);
    if output.json || flags.no_open {
        return Ok(ExitCode::SUCCESS);
    }
    // The owner is about to fund what the console shows, so that must be the wallet that the host's entry opens.
    let mut known = entry.environment.iter().filter(|(name, _)| SETTING_NAMES.contains(&name.as_str()));
    let entry_sources = known.try_fold(Sources::default(), |sources, (name, value)| sources.with(name, value))?;
    let opened = async {
        let settings = Settings::load(entry_sources.or(build_sources(options)?))?;
        with_wallet(settings, async |wallet| console::run(&wallet.account(&options.user).await?, output).await).await
    };
    opened.await.context("farthing is installed, but its console did not open")
}

fn build_launch(flags: &Install, location: &ConfigLocation, options: &Options) -> Result<Launch> {
    let mut arguments = vec!["mcp".to_owned()];
    let mut home = None;
    if flags.sandbox {
        arguments.push("--sandbox".into());
    } else {
        if options.user != OWNER_ACCOUNT {
            arguments.extend(["--user".into(), options.user.clone()]);
        }
        home = get_explicit_home(location, options)?.map(path_to_string).transpose()?;
    }
    Ok(Launch { command: path_to_string(std::env::current_exe()?)?, arguments, home })
}

/// The home directory, or `None` if the host's process will resolve the same one by default.
fn get_explicit_home(location: &ConfigLocation, options: &Options) -> Result<Option<PathBuf>> {
    let home = std::path::absolute(Settings::load(build_sources(options)?)?.home.get_directory())?;
    let is_default = Settings::load(Sources::default()).is_ok_and(|default| default.home.get_directory() == home);
    let has_own = location.read_entry()?.is_some_and(|entry| entry.environment.contains_key(HOME_SETTING));
    // Hosts do not hand XDG_DATA_HOME on to their servers.
    let is_hidden = std::env::var_os("XDG_DATA_HOME").is_some() && !has_own;
    Ok((!is_default || is_hidden).then_some(home))
}

fn path_to_string(path: PathBuf) -> Result<String> {
    let text = path.to_str().map(String::from);
    text.with_context(|| format!("a host's file cannot name {}, which is not UTF-8", path.display()))
}

fn plan_install(location: &ConfigLocation, launch: &Launch) -> Result<Vec<Change>> {
    let text = location.with_text(|text| location.dialect.with_entry(text, launch))?;
    let mut skill = location.skill.as_ref();
    // Git for Windows may check a link out as a file that holds only its path.
    if !SKILL.starts_with("---") && skill.take().is_some() {
        print_diagnostic(
            "This build has no skill to install. Build it from `git clone -c core.symlinks=true` for one.",
        );
    }
    [Change::plan(&location.file, text)].into_iter().chain(skill.map(|file| Change::plan(file, SKILL.into()))).collect()
}

fn plan_uninstall(host: Host) -> Result<Vec<Change>> {
    let mut changes: Vec<Change> = Vec::new();
    for location in host.list_locations()? {
        if let Some(entry) = location.read_entry()? {
            if let Some(key) = KEYS.iter().find(|key| entry.environment.contains_key(**key)) {
                let file = location.file.display();
                bail!("the entry in {file} holds {key}, perhaps the only copy. Move that elsewhere, and try again");
            }
            changes
                .push(Change::plan(&location.file, location.with_text(|text| location.dialect.without_entry(text))?)?);
        }
        let skill = location.skill.filter(|file| file.exists() && changes.iter().all(|change| change.file != *file));
        changes.extend(skill.map(|file| Change { file, action: Action::Remove, text: String::new() }));
    }
    Ok(changes)
}

/// Any setting may be a secret, so none but the home is written to the host's file.
fn warn_of_missing_settings(entry: &Entry, options: &Options) {
    let exported = SETTING_NAMES.iter().copied().filter(|name| std::env::var_os(name).is_some());
    let flagged = options.set.iter().filter_map(|setting| Some(setting.split_once('=')?.0));
    let is_missing = |name: &&str| *name != HOME_SETTING && !entry.environment.contains_key(*name);
    let names: Vec<&str> = exported.chain(flagged).filter(is_missing).collect();
    if !names.is_empty() {
        print_diagnostic(format_args!(
            "The host may not see these settings: {}. Put them in config.toml in farthing's home directory.",
            to_printable(&names.join(", "))
        ));
    }
}

fn format_installation(installation: &Installation, flags: &Install) -> String {
    let host = flags.client.get_title();
    let rows = installation.changes.iter().map(|change| [change.action.to_string(), change.file.display().to_string()]);
    let files = format_table(None, rows);
    match &installation.entry {
        None if installation.changes.is_empty() => format!("farthing is not installed in {host}."),
        None if flags.dry_run => format!("{files}\n\nNothing was changed."),
        None => format!("{files}\n\nfarthing is out of {host}. The wallet and its ledger stay."),
        Some(entry) if flags.dry_run => format!("{files}\n\n{entry}\nNothing was changed."),
        Some(_) if flags.sandbox => format!(
            "{files}\n\nRestart {host}, and ask it to buy the weather in Lisbon with farthing. The money is play money;\n\
             `farthing install {}` switches to the real wallet.",
            installation.client
        ),
        Some(_) => format!("{files}\n\nRestart {host}. Fund the wallet and set its caps in `farthing console`."),
    }
}
