//! Copies catalogues into the store, under a lease, so that one process reads each and any other can take over.

use std::collections::HashSet;
use std::time::Duration;

use farthing_core::Timestamp;
use farthing_core::time::{DAY, HOUR, MINUTE};
use farthing_protocol::bazaar::Page;
use farthing_store::listings::{self, SyncState, WRITE_BATCH_SIZE};
use farthing_store::{self as store, Db, Durability, StoreError};
use tokio::time::sleep;

use super::fetch::{FetchError, Fetcher};
use super::source::{STALL_TIMEOUT, Source};
use crate::{Discovery, Result};

const REFRESH_INTERVAL: Duration = HOUR.saturating_mul(6);
/// How long listings are retained when their catalogue cannot be read completely.
const UNSEEN_RETENTION: Duration = DAY.saturating_mul(30);
const LEASE: Duration = Duration::from_secs(6);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
const PAGE_INTERVAL: Duration = Duration::from_millis(50);
const SYNC_LIMITS: SyncLimits = SyncLimits { items: 200_000, pages: 2500, bytes: 1 << 30 };
const MAX_REPEATED_PAGES: usize = 3;

/// Upper limits on one sync of a catalogue.
#[derive(Clone, Copy)]
struct SyncLimits {
    items: u64,
    pages: usize,
    bytes: usize,
}

impl Discovery {
    /// Refreshes the catalogues until the wallet is closed, once somebody has searched them.
    pub fn refresh_in_background(&self) {
        let discovery = self.clone();
        self.workspace.tasks.spawn(async move {
            while discovery.workspace.closing.run_until_cancelled(sleep(MINUTE)).await.is_some() {
                if let Err(error) = discovery.refresh_if_searched().await {
                    tracing::warn!("refreshing the catalogues is put off: {error}");
                }
            }
        });
    }

    async fn refresh_if_searched(&self) -> Result<()> {
        let sources = Source::all(&self.config);
        if self.sync_states(&sources).await?.iter().any(|reading| reading.claimed_at != Timestamp::default()) {
            self.load_due(&sources).await?;
        }
        Ok(())
    }

    /// Starts reading, in the background, each of `sources` that is due.
    pub(super) async fn load_due(&self, sources: &[Source]) -> Result<()> {
        let now = self.workspace.clock.now();
        for (source, _) in
            sources.iter().zip(self.sync_states(sources).await?).filter(|(_, reading)| reading.due_at <= now)
        {
            let (id, holder) = (source.id, rand::random());
            let claim = move |db: &mut dyn Db| listings::claim(db, id, holder, now, now + LEASE);
            if let Some(reading) = self.workspace.store.write(Durability::Buffered, claim).await? {
                self.workspace
                    .tasks
                    .spawn(Load { discovery: self.clone(), source: source.clone(), holder, reading }.run());
            }
        }
        Ok(())
    }
}

/// One sync of a catalogue, under one lease.
struct Load {
    discovery: Discovery,
    source: Source,
    holder: i64,
    reading: SyncState,
}

enum SyncOutcome {
    /// With the reason, if the pass ended before the catalogue did.
    Finished(Option<&'static str>),
    Failed(FetchError),
    Interrupted,
}

impl Load {
    async fn run(mut self) {
        let (discovery, id, holder) = (self.discovery.clone(), self.source.id, self.holder);
        let work = async {
            let sync_outcome = discovery.workspace.closing.run_until_cancelled(self.read_pages(SYNC_LIMITS)).await;
            self.finish_sync(sync_outcome.unwrap_or(Ok(SyncOutcome::Interrupted))?).await
        };
        let renew_lease = async {
            loop {
                sleep(RENEWAL_INTERVAL).await;
                let until = discovery.workspace.clock.now() + LEASE;
                if !discovery
                    .workspace
                    .store
                    .write(Durability::Buffered, move |db| listings::renew(db, id, holder, until))
                    .await?
                {
                    return Ok::<_, StoreError>(());
                }
            }
        };
        if let Err(error) = tokio::select! { ended = work => ended, lost = renew_lease => lost } {
            tracing::warn!("reading a catalogue is put off: {error}");
        }
    }

    /// Reads until a page is empty, since neither `total` nor a short page can be trusted to mean the end.
    async fn read_pages(&mut self, limits: SyncLimits) -> store::Result<SyncOutcome> {
        let (discovery, url, now) =
            (self.discovery.clone(), self.source.url.clone(), self.discovery.workspace.clock.now());
        if self.reading.next_offset == 0 || now.since(self.reading.pass_began_at) > DAY {
            (self.reading.pass_began_at, self.reading.next_offset) = (now, 0);
        }
        let mut fetcher = Fetcher::new(&discovery.http, &url);
        let (mut seen, mut repeats, mut total) = (HashSet::new(), 0, None);
        for _ in 0..limits.pages {
            let offset = self.reading.next_offset;
            if offset >= limits.items || fetcher.bytes_read >= limits.bytes {
                break;
            }
            // Some catalogues refuse an offset past their end, and some respond with an earlier page.
            let is_at_end = total == Some(offset);
            let mut page = match fetcher.page(offset).await {
                Ok(page) if page.item_count > 0 => page,
                Err(fault) if !is_at_end => return Ok(SyncOutcome::Failed(fault)),
                Ok(page) if page.total.is_some_and(|total| offset < total) => {
                    return Ok(SyncOutcome::Finished(Some("lists less than it counts")));
                }
                _ => return Ok(SyncOutcome::Finished(None)),
            };
            repeats = if seen.insert(page.fingerprint) { 0 } else { repeats + 1 };
            if repeats > 0 && is_at_end {
                return Ok(SyncOutcome::Finished(None));
            }
            if repeats == MAX_REPEATED_PAGES {
                return Ok(SyncOutcome::Finished(total.and(Some("repeats its pages"))));
            }
            total = page.total;
            page.listings.truncate((limits.items - offset).try_into().unwrap_or(usize::MAX));
            self.store_page(page).await?;
            sleep(PAGE_INTERVAL).await;
        }
        Ok(SyncOutcome::Finished(Some("is larger than farthing reads")))
    }

    async fn store_page(&mut self, page: Page) -> store::Result<()> {
        for batch in page.listings.chunks(WRITE_BATCH_SIZE) {
            let rows: Vec<_> = batch.iter().filter_map(|listing| self.source.row(listing)).collect();
            let seen_at = self.reading.pass_began_at;
            self.write(move |db| rows.iter().try_for_each(|row| listings::put(db, row, seen_at))).await?;
        }
        let reading = &mut self.reading;
        reading.next_offset += page.item_count as u64;
        (reading.advanced_at, reading.failures, reading.problem) = (self.discovery.workspace.clock.now(), 0, None);
        // The first pass is searched as it comes in. A later one is indexed when it ends.
        if !reading.is_loaded {
            reading.revision = rand::random();
        }
        let (id, holder, reading) = (self.source.id, self.holder, self.reading.clone());
        self.write(move |db| listings::save(db, id, holder, &reading)).await
    }

    async fn finish_sync(&mut self, sync_outcome: SyncOutcome) -> store::Result<()> {
        let now = self.discovery.workspace.clock.now();
        let delay = match sync_outcome {
            SyncOutcome::Finished(problem) => {
                // A pass that ended early says nothing of the listings that it did not reach.
                self.delete_unseen_listings(if problem.is_some() { UNSEEN_RETENTION } else { Duration::ZERO }).await?;
                let reading = &mut self.reading;
                (reading.is_loaded, reading.next_offset, reading.revision) = (true, 0, rand::random());
                (reading.failures, reading.problem) = (0, problem.map(String::from));
                REFRESH_INTERVAL
            }
            SyncOutcome::Failed(fault) => {
                self.delete_unseen_listings(UNSEEN_RETENTION).await?;
                self.count_failure(&fault)
            }
            // Otherwise every command would wait again for a catalogue that hangs.
            SyncOutcome::Interrupted if now.since(self.reading.advanced_at) >= STALL_TIMEOUT => {
                self.count_failure(&FetchError::Slow)
            }
            SyncOutcome::Interrupted => Duration::ZERO,
        };
        let (id, holder, reading) = (self.source.id, self.holder, self.reading.clone());
        self.write(move |db| {
            listings::save(db, id, holder, &reading)?;
            listings::release(db, id, holder, now + delay)
        })
        .await
    }

    /// Returns the backoff delay: zero after the first failure, then growing by a factor of four.
    fn count_failure(&mut self, fault: &FetchError) -> Duration {
        let delay = Duration::from_secs(4_u64.saturating_pow(self.reading.failures.into()) - 1);
        self.reading.failures = self.reading.failures.saturating_add(1);
        self.reading.problem = Some(fault.to_string());
        delay.max(fault.retry_after().unwrap_or_default()).min(HOUR)
    }

    async fn delete_unseen_listings(&self, grace: Duration) -> store::Result<()> {
        let (id, time) = (self.source.id, self.reading.pass_began_at - grace);
        while self.write(move |db| listings::delete_unseen(db, id, time)).await? > 0 {}
        Ok(())
    }

    async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Db) -> store::Result<T> + Send + 'static,
    ) -> store::Result<T> {
        self.discovery.workspace.store.write(Durability::Buffered, job).await
    }
}

#[cfg(test)]
mod tests {
    use axum::extract::RawQuery;
    use farthing_store::{Store, Workspace};
    use serde_json::json;

    use super::*;
    use crate::DiscoveryConfig;

    #[tokio::test]
    async fn each_limit_ends_the_sync_of_an_infinite_catalogue() {
        // Each page has two items, and a little over 1,000 bytes.
        let page = async |RawQuery(query)| {
            axum::Json(json!({ "items": [{ "resource": query }, { "description": "x".repeat(1000) }] }))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (home, url) = (tempfile::tempdir().unwrap(), format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
        let ledger = tempfile::NamedTempFile::new_in(&home).unwrap();
        let workspace =
            Workspace::new("default", Store::sqlite(ledger.path()).await.unwrap(), "11".repeat(32).parse().unwrap());
        let config = DiscoveryConfig {
            catalogues: vec![url.parse().unwrap()],
            networks: Vec::new(),
            allowed_hosts: Vec::new(),
            wait: Duration::ZERO,
            index_directory: home.path().into(),
        };
        let discovery = Discovery::new(workspace, config);

        let loose = SyncLimits { pages: 10, ..SYNC_LIMITS };
        let cases = [(SyncLimits { items: 4, ..loose }, 4), (SyncLimits { bytes: 3000, ..loose }, 6), (loose, 20)];
        for (limits, items_read) in cases {
            let source = Source::all(&discovery.config).remove(0);
            let mut load = Load { discovery: discovery.clone(), source, holder: 1, reading: SyncState::default() };
            let sync_outcome = load.read_pages(limits).await.unwrap();
            assert!(matches!(sync_outcome, SyncOutcome::Finished(Some("is larger than farthing reads"))));
            assert_eq!(load.reading.next_offset, items_read);
        }
    }
}
