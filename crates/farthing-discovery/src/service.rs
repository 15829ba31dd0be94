//! The handle on which searches are defined, and the index that it has open.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use farthing_core::Network;
use farthing_http::{AllowedHost, Clients};
use farthing_store::Workspace;
use parking_lot::Mutex;
use url::Url;

use crate::index::Index;

/// A catalogue's URL may hold credentials, so it has no `Debug`.
pub struct DiscoveryConfig {
    pub catalogues: Vec<Url>,
    /// Listings that cannot be paid on one of these are left out.
    pub networks: Vec<&'static Network>,
    /// Listings at private addresses are left out, except at these hosts.
    pub allowed_hosts: Vec<AllowedHost>,
    /// The timeout of a search.
    pub wait: Duration,
    pub index_directory: PathBuf,
}

/// Searches the catalogues. A handle that is cheap to clone.
#[derive(Clone)]
pub struct Discovery {
    pub(crate) workspace: Workspace,
    pub(crate) config: Arc<DiscoveryConfig>,
    pub(crate) http: Arc<Clients>,
    pub(crate) index_cache: Arc<IndexCache>,
}

impl Discovery {
    pub fn new(workspace: Workspace, config: DiscoveryConfig) -> Self {
        Self {
            workspace,
            config: config.into(),
            http: Clients::new(|builder| builder).into(),
            index_cache: Arc::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct IndexCache {
    pub open: Mutex<Option<(String, Arc<Index>)>>,
    pub building: Arc<tokio::sync::Mutex<()>>,
}

/// The most recent index available before the deadline.
pub(super) struct AvailableIndex {
    pub index: Option<Arc<Index>>,
    pub is_current: bool,
}

impl IndexCache {
    pub fn get_available(&self, expected: &str) -> AvailableIndex {
        let open = self.open.lock().clone();
        AvailableIndex {
            is_current: open.as_ref().is_some_and(|(name, _)| name == expected),
            index: open.map(|(_, index)| index),
        }
    }
}
