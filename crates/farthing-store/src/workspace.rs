//! What the services of one process share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clock::Clock;
use crate::{MasterKey, Store};

/// A process's access to one workspace of a ledger. Clones share it.
#[derive(Clone)]
pub struct Workspace {
    pub name: Arc<str>,
    pub store: Store,
    pub clock: Arc<Clock>,
    pub master_key: MasterKey,
    /// The process waits for these before it closes the ledger.
    pub tasks: TaskTracker,
    /// Cancelled when shutdown begins.
    pub closing: CancellationToken,
}

impl Workspace {
    pub fn new(name: &str, store: Store, master_key: MasterKey) -> Self {
        let (clock, tasks, closing) = Default::default();
        Self { name: name.into(), store, clock, master_key, tasks, closing }
    }
}
