//! How long a search waits for catalogues that are being read.

use std::time::Duration;

use farthing_store::listings::SyncState;
use tokio::time::{Instant, sleep};

use super::source::{STALL_TIMEOUT, Source};
use crate::{Discovery, Result};

/// The same, for one that failed the last time.
const REPEAT_STALL_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a search waits for.
pub(super) enum WaitMode<'a> {
    /// A server refreshes later, in the background.
    ForFirstLoad,
    /// A command exits after the search, so it waits for the refresh. The callback receives the item count.
    ForRefresh(&'a mut (dyn FnMut(u64) + Send)),
}

impl Discovery {
    /// Starts the loads that are due, and waits for a part of `config.wait`. The rest is left for indexing.
    pub(super) async fn wait_for_catalogues(
        &self,
        sources: &[Source],
        mut wait_mode: WaitMode<'_>,
    ) -> Result<Vec<SyncState>> {
        let (began, wait_timeout) = (Instant::now(), self.config.wait * 2 / 3);
        self.load_due(sources).await?;
        loop {
            let (sync_states, now) = (self.sync_states(sources).await?, self.workspace.clock.now());
            let has_listings = sync_states.iter().any(|reading| reading.is_loaded || reading.next_offset > 0);
            let is_awaited = |reading: &&SyncState| {
                let idle_time = now.since(reading.advanced_at);
                let is_progressing = reading.holder.is_some() && (idle_time < STALL_TIMEOUT || !has_listings);
                let is_new = !reading.is_loaded && now.since(reading.claimed_at) < wait_timeout;
                let is_expected_to_load = reading.failures == 0 || idle_time < REPEAT_STALL_TIMEOUT;
                is_progressing && (matches!(wait_mode, WaitMode::ForRefresh(_)) || (is_new && is_expected_to_load))
            };
            let items =
                sync_states.iter().filter(is_awaited).map(|reading| reading.next_offset).reduce(u64::saturating_add);
            let Some(items) = items.filter(|_| began.elapsed() < wait_timeout) else { return Ok(sync_states) };
            if let WaitMode::ForRefresh(report) = &mut wait_mode {
                report(items);
            }
            for (source, reading) in sources.iter().zip(&sync_states) {
                let is_abandoned = reading.holder.is_some() && reading.due_at <= now;
                if is_abandoned {
                    self.load_due(std::slice::from_ref(source)).await?;
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
