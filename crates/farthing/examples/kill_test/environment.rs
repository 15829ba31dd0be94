//! The binary's settings, disk and database, with fault injection for the disk and the database.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use farthing_sandbox::Sandbox;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::Flags;

const MAX_DISK_BYTES: u64 = 256 << 20;
/// PostgreSQL refuses to run as root.
const NOBODY_UID: u32 = 65534;

pub struct Environment {
    binary: PathBuf,
    settings: Vec<(&'static str, String)>,
    /// Declared before `directory`, so that the cluster stops before its files are deleted.
    cluster: Option<Cluster>,
    directory: TempDir,
    has_small_disk: bool,
}

impl Environment {
    pub async fn start(flags: &Flags, sandbox: &Sandbox) -> Result<Self> {
        let directory = flags.small_disk.as_ref().map_or_else(TempDir::new, TempDir::new_in)?;
        let mut settings = vec![
            ("FARTHING_HOME", directory.path().join("home").display().to_string()),
            ("FARTHING_NETWORKS", sandbox.networks_setting()),
            ("FARTHING_DISCOVERY_URLS", sandbox.url("/")),
            ("FARTHING_ALLOW_HOSTS", sandbox.host()),
            ("FARTHING_SPEND", "1".into()),
        ];
        let cluster = flags
            .postgres
            .as_ref()
            .map(|bin_directory| Cluster::create(bin_directory, directory.path()))
            .transpose()?;
        if let Some(cluster) = &cluster {
            cluster.crash_and_start().await?;
            settings
                .push(("FARTHING_DATABASE_URL", format!("postgres://farthing@127.0.0.1:{}/postgres", cluster.port)));
            settings.push(("FARTHING_MASTER_KEY", "5a".repeat(32)));
        }
        Ok(Self {
            binary: flags.binary.clone(),
            settings,
            cluster,
            directory,
            has_small_disk: flags.small_disk.is_some(),
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).env_clear().envs(self.settings.iter().cloned()).kill_on_drop(true);
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> io::Result<Child> {
        self.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    }

    /// Runs a command that must succeed.
    pub async fn run(&self, arguments: &[&str]) -> Result<Value> {
        let output = self.command(arguments).arg("--json").output().await?;
        let printed = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "{arguments:?} failed: {printed}");
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Returns whether there is a database to crash.
    pub async fn crash_database(&self) -> Result<bool> {
        let Some(cluster) = &self.cluster else { return Ok(false) };
        cluster.crash_and_start().await.map(|()| true)
    }

    /// Returns whether there is a disk to fill.
    pub fn fill_disk(&self) -> Result<bool> {
        if !self.has_small_disk {
            return Ok(false);
        }
        match io::copy(&mut io::repeat(1).take(MAX_DISK_BYTES), &mut File::create(self.filler_path())?) {
            Err(error) if error.kind() == ErrorKind::StorageFull => Ok(true),
            Err(error) => Err(error.into()),
            Ok(_) => bail!("--small-disk has more than 256 MiB free; give a smaller file system"),
        }
    }

    /// Frees a full disk and restarts the database, which the full disk may have stopped.
    pub async fn recover_from_full_disk(&self) -> Result<()> {
        if self.filler_path().exists() {
            fs::remove_file(self.filler_path())?;
            self.crash_database().await?;
        }
        Ok(())
    }

    fn filler_path(&self) -> PathBuf {
        self.directory.path().join("filler")
    }
}

/// A private PostgreSQL cluster on loopback.
struct Cluster {
    bin_directory: PathBuf,
    directory: PathBuf,
    user: Option<u32>,
    port: u16,
}

impl Cluster {
    fn create(bin_directory: &Path, directory: &Path) -> Result<Self> {
        let user = (directory.metadata()?.uid() == 0).then_some(NOBODY_UID);
        chown(directory, user, user)?;
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let cluster = Self { bin_directory: bin_directory.into(), directory: directory.into(), user, port };
        let flags = ["-U", "farthing", "--auth=trust", "-E", "UTF8", "--no-sync", "--wal-segsize=1"];
        ensure!(cluster.build_command("initdb", &flags).status()?.success(), "initdb failed");
        Ok(cluster)
    }

    fn build_command(&self, name: &str, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(self.bin_directory.join(name));
        command.args(arguments).args(["-D", "data"]).current_dir(&self.directory).env_clear();
        command.stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Stops without a checkpoint, so that the next start runs crash recovery.
    fn build_crash_command(&self) -> std::process::Command {
        self.build_command("pg_ctl", &["stop", "-m", "immediate"])
    }

    async fn crash_and_start(&self) -> Result<()> {
        Command::from(self.build_crash_command()).status().await?;
        let options = format!("-h 127.0.0.1 -p {} -k ''", self.port);
        let started = Command::from(self.build_command("pg_ctl", &["start", "-o", &options])).status().await?;
        ensure!(started.success(), "PostgreSQL did not start");
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.build_crash_command().status().ok();
    }
}
