//! The configured catalogues, and what the store has of them.

use std::time::Duration;

use farthing_http::{Access, classify_access};
use farthing_protocol::bazaar::Listing;
use farthing_store::Db;
use farthing_store::listings::{self, StoredListing, SyncState};
use sha2::{Digest, Sha256};
use url::Url;

use crate::fetch::build_listings_url;
use crate::{Discovery, DiscoveryConfig, Result};

/// A catalogue that returns no page for this long no longer blocks a search.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A catalogue. Its URL may hold credentials, so it has no `Debug`.
#[derive(Clone)]
pub(super) struct Source {
    pub id: i64,
    /// The URL of its listings.
    pub url: Url,
}

impl Source {
    /// In the order of the config.
    pub fn all(config: &DiscoveryConfig) -> Vec<Self> {
        let mut sources: Vec<Self> = Vec::new();
        for base in &config.catalogues {
            let url = build_listings_url(base);
            if sources.iter().all(|source| source.url != url) {
                sources.push(Self { id: digest(url.as_str()), url });
            }
        }
        sources
    }

    /// Only the origin, since a key may be in any other part of the URL.
    pub fn name(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn row(&self, listing: &Listing) -> Option<StoredListing> {
        let service = digest(&format!("{} {}", listing.resource, listing.tool_name.as_deref().unwrap_or_default()));
        Some(StoredListing { service, catalogue: self.id, json: serde_json::to_string(listing).ok()? })
    }
}

/// Makes one listing of a service's `rows`, if a configured catalogue has it and the wallet may call it.
pub(super) fn merge_listings(rows: &[StoredListing], sources: &[Source], config: &DiscoveryConfig) -> Option<Listing> {
    let listed_by = |source: &Source| {
        serde_json::from_str::<Listing>(&rows.iter().find(|row| row.catalogue == source.id)?.json).ok()
    };
    let listing = sources.iter().filter_map(listed_by).reduce(Listing::merge)?;
    (classify_access(&listing.resource, &config.allowed_hosts) != Access::Refused).then_some(listing)
}

impl Discovery {
    /// The sync state of each of `sources`, in order. One that was never claimed is due.
    pub(super) async fn sync_states(&self, sources: &[Source]) -> Result<Vec<SyncState>> {
        let ids: Vec<i64> = sources.iter().map(|source| source.id).collect();
        let read = move |db: &mut dyn Db| {
            ids.iter().map(|id| Ok(listings::get_sync_state(db, *id)?.unwrap_or_default())).collect()
        };
        Ok(self.workspace.store.read(read).await?)
    }
}

/// A non-negative hash of `text` that is stable across processes.
pub(crate) fn digest(text: &str) -> i64 {
    Sha256::digest(text).iter().take(size_of::<i64>()).fold(0, |id, byte| id << 8 | i64::from(*byte)) & i64::MAX
}
