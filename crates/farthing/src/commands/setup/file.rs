//! Changes to files that belong to other programs.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Claude Code keeps its history beside its servers, so its file can be large.
const MAX_BYTES: u64 = 256 << 20;
const MAX_LINKS: usize = 40;

/// The text of a file, if it exists.
pub fn read(path: &Path) -> Result<Option<String>> {
    let read = || {
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            metadata => metadata?,
        };
        ensure!(metadata.is_file(), "it is not a file");
        ensure!(metadata.len() <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
        let mut bytes = Vec::new();
        File::open(path)?.read_to_end(&mut bytes)?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.map(Some).context("it is not UTF-8; save it as UTF-8 and try again")
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file atomically. Preserves symlinks and the file mode; a new file is private.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let replace = || {
        let target = resolve_symlinks(path)?;
        let directory = target.parent().context("it has no directory")?;
        fs::create_dir_all(directory)?;
        let mut temporary_file = tempfile::NamedTempFile::new_in(directory)?;
        if let Ok(old) = fs::metadata(&target) {
            ensure!(!old.permissions().readonly(), "it is read-only; `--dry-run` shows the entry to add yourself");
            preserve_owner(temporary_file.as_file(), &old);
            temporary_file.as_file().set_permissions(old.permissions())?;
        }
        temporary_file.write_all(text.as_bytes())?;
        temporary_file.as_file().sync_all()?;
        temporary_file.persist(&target)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file, and its directory unless that holds something else.
pub fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    path.parent().map(fs::remove_dir);
    Ok(())
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
fn resolve_symlinks(path: &Path) -> Result<PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let end = std::iter::successors(Some(std::path::absolute(path)?), follow).take(MAX_LINKS).last();
    end.filter(|end| !end.is_symlink()).context("its links form a loop")
}

/// Under `sudo`, root would otherwise own the file. `fchown` may fail for other users, who own it already.
#[cfg(unix)]
fn preserve_owner(new: &File, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};

    fchown(new, Some(old.uid()), Some(old.gid())).ok();
}

/// On Windows the file inherits the access rules of its directory.
#[cfg(not(unix))]
fn preserve_owner(_new: &File, _old: &fs::Metadata) {}
