//! The data directory, which only its user can enter.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub const CONFIG_FILE: &str = "config.toml";
pub const KEY_FILE: &str = "master.key";
pub const LEDGER_FILE: &str = "ledger.db";

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self(directory)
    }

    pub fn get_directory(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// A directory that holds other things keeps its mode. The files that farthing puts there are private either way.
    pub(crate) fn create(&self) -> Result<()> {
        let create = || {
            fs::create_dir_all(&self.0)?;
            let is_exclusive = fs::read_dir(&self.0)?.flatten().all(|file| file.file_name() == CONFIG_FILE);
            if is_exclusive { make_private(&self.0) } else { Ok(()) }
        };
        create().map_err(Error::file(&self.0))
    }

    /// The text of a file, if it exists.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.file(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::file(self.file(name))),
        }
    }

    /// Makes a private file appear whole and on disk, unless it exists. Of processes that race, one wins.
    pub(crate) fn write_once(&self, name: &str, content: &[u8]) -> Result<()> {
        let path = self.file(name);
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(content)?;
            draft.as_file().sync_all()?;
            match draft.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
                _ => sync_directory(&self.0),
            }
        };
        if path.exists() { Ok(()) } else { write().map_err(Error::file(&path)) }
    }
}

#[cfg(unix)]
fn make_private(directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let is_private = fs::metadata(directory)?.permissions().mode() & 0o077 == 0;
    if is_private { Ok(()) } else { fs::set_permissions(directory, fs::Permissions::from_mode(0o700)) }
}

#[cfg(unix)]
fn sync_directory(directory: &Path) -> io::Result<()> {
    fs::File::open(directory)?.sync_all()
}

/// On Windows the directory inherits the access rules of the user's profile.
#[cfg(not(unix))]
fn make_private(_directory: &Path) -> io::Result<()> {
    Ok(())
}

/// NTFS journals a rename by itself, and a directory cannot be opened as a file.
#[cfg(not(unix))]
fn sync_directory(_directory: &Path) -> io::Result<()> {
    Ok(())
}
