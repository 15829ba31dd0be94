//! Caches indexes in the home directory, each named after its inputs.
//!
//! An index is published by a rename and is immutable, so processes share it without locks.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use farthing_core::time::HOUR;
use farthing_store::listings::{self, SyncState};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::index::{FORMAT, Index, IndexBuilder};
use super::service::AvailableIndex;
use super::source::{Source, digest, merge_listings};
use crate::{Discovery, Error, Result};

const STAGING_PREFIX: &str = "draft-";
/// Processes with other settings may share the home, and each needs its own.
const MAX_CACHED_INDEXES: usize = 3;
/// How long a search waits for a new index when it could use an older one.
const STALE_INDEX_TIMEOUT: Duration = Duration::from_secs(2);

impl Discovery {
    /// Opens or builds the index of `sources` as they were read. Building goes on after `deadline`.
    pub(super) async fn index(
        &self,
        sources: &[Source],
        sync_states: &[SyncState],
        deadline: Instant,
    ) -> Result<AvailableIndex> {
        let index_cache = &self.index_cache;
        let name = self.build_index_name(sources, sync_states);
        let cached = index_cache.get_available(&name);
        if cached.is_current {
            return Ok(cached);
        }
        let deadline =
            if cached.index.is_some() { deadline.min(Instant::now() + STALE_INDEX_TIMEOUT) } else { deadline };
        let renew = async {
            let turn = index_cache.building.clone().lock_owned().await;
            let (discovery, sources, name) = (self.clone(), sources.to_vec(), name.clone());
            let work = self.workspace.tasks.spawn_blocking(move || {
                let _build_guard = turn;
                discovery.open_or_build(name, &sources)
            });
            work.await.map_err(|panic| self.index_error(panic))?
        };
        timeout_at(deadline, renew).await.unwrap_or(Ok(()))?;
        Ok(index_cache.get_available(&name))
    }

    pub(super) fn index_error(&self, cause: impl ToString) -> Error {
        Error::Index { directory: self.config.index_directory.clone(), cause: cause.to_string() }
    }

    fn build_index_name(&self, sources: &[Source], sync_states: &[SyncState]) -> String {
        let revisions: Vec<_> =
            sources.iter().zip(sync_states).map(|(source, read)| (source.id, read.revision)).collect();
        let networks: Vec<_> = self.config.networks.iter().map(|network| network.id).collect();
        format!("{:016x}", digest(&format!("{FORMAT} {revisions:?} {networks:?} {:?}", self.config.allowed_hosts)))
    }

    fn open_or_build(&self, name: String, sources: &[Source]) -> Result<()> {
        if self.index_cache.get_available(&name).is_current {
            return Ok(());
        }
        let index_cache = self.config.index_directory.clone();
        let directory = index_cache.join(&name);
        let existed = directory.exists();
        let index = match Index::open(&directory) {
            Ok(index) => index,
            Err(_) => {
                if existed {
                    fs::remove_dir_all(&directory).ok();
                }
                let staging = fs::create_dir_all(&index_cache)
                    .and_then(|()| tempfile::TempDir::with_prefix_in(STAGING_PREFIX, &index_cache))
                    .map_err(|error| self.index_error(error))?;
                self.write_index(staging.path(), sources)?;
                // If another process published the index first, that one is equivalent.
                fs::rename(staging.path(), &directory).ok();
                let index = Index::open(&directory).map_err(|error| self.index_error(error))?;
                delete_stale_indexes(&index_cache);
                index
            }
        };
        *self.index_cache.open.lock() = Some((name, Arc::new(index)));
        Ok(())
    }

    fn write_index(&self, directory: &Path, sources: &[Source]) -> Result<()> {
        let failed = |error| self.index_error(error);
        let networks: Vec<_> = self.config.networks.to_vec();
        let mut staging = IndexBuilder::create(directory, &networks).map_err(failed)?;
        let mut cursor = i64::MIN;
        while !self.workspace.closing.is_cancelled() {
            let batch =
                Handle::current().block_on(self.workspace.store.read(move |db| listings::list_after(db, cursor)))?;
            if batch.is_empty() {
                return staging.finish().map_err(failed);
            }
            for rows in batch.chunk_by(|a, b| a.service == b.service) {
                cursor = rows[0].service;
                if let Some(listing) = merge_listings(rows, sources, &self.config) {
                    staging.add(cursor, &listing).map_err(failed)?;
                }
            }
        }
        Err(self.index_error("the wallet was closed during indexing"))
    }
}

/// Deletes older indexes and the temporary directories of crashed processes. Failures are retried next time.
fn delete_stale_indexes(index_cache: &Path) {
    let dated = |entry: fs::DirEntry| Some((Reverse(entry.metadata().ok()?.modified().ok()?), entry));
    let (staging_directories, mut indexes): (Vec<_>, Vec<_>) = fs::read_dir(index_cache)
        .into_iter()
        .flatten()
        .filter_map(|entry| dated(entry.ok()?))
        .partition(|(_, entry)| entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX));
    indexes.sort_by_key(|(newest_first, _)| *newest_first);
    let abandoned = staging_directories.iter().filter(|(Reverse(time), _)| time.elapsed().is_ok_and(|age| age > HOUR));
    for (_, entry) in indexes.iter().skip(MAX_CACHED_INDEXES).chain(abandoned) {
        fs::remove_dir_all(entry.path()).ok();
    }
}
