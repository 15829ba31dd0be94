//! Notices that an open file has been deleted or replaced. SQLite would go on writing where no other process can read.

use std::path::PathBuf;

use crate::{Result, StoreError};

pub(super) struct OpenFile {
    path: PathBuf,
    id: Option<FileId>,
}

impl OpenFile {
    pub fn new(path: PathBuf) -> Self {
        Self { id: path.metadata().ok().as_ref().map(get_file_id), path }
    }

    pub fn check_still_linked(&self) -> Result<()> {
        let id = self.path.metadata().ok().as_ref().map(get_file_id);
        if id == self.id { Ok(()) } else { Err(StoreError::Deleted) }
    }
}

/// A device and an inode.
type FileId = (u64, u64);

#[cfg(unix)]
fn get_file_id(metadata: &std::fs::Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;

    (metadata.dev(), metadata.ino())
}

/// Windows does not delete or replace a file that SQLite has open.
#[cfg(not(unix))]
fn get_file_id(_metadata: &std::fs::Metadata) -> FileId {
    (0, 0)
}
