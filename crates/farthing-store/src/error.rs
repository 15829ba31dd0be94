//! The errors of the store.

use farthing_core::Reason;
use farthing_core::outcome::Rejection;

/// Why the ledger could not be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the disk that holds the ledger is full; free some space and try again")]
    Full,
    #[error("the ledger is not available ({0}); try again once it is")]
    Unavailable(String),
    #[error("the ledger is damaged ({0}); restore it from a backup")]
    Damaged(String),
    #[error(
        "the ledger is empty or incomplete beside its master key. Restore ledger.db from a backup, with ledger.db-wal if \
         the backup has one, or run `farthing wallet import` with your recovery phrase and a new FARTHING_HOME"
    )]
    Empty,
    #[error("the ledger's files were deleted or replaced while farthing was running; restore them and restart it")]
    Deleted,
    #[error("the ledger already has such an entry")]
    Duplicate,
    #[error("the ledger has format {found}, from a newer farthing, and this one reads up to {known}; upgrade farthing")]
    TooNew { found: usize, known: usize },
    #[error("this home's ledger has been moved to PostgreSQL; set FARTHING_DATABASE_URL and FARTHING_MASTER_KEY")]
    Moved,
    #[error(
        "the ledger needs an upgrade, and an earlier farthing has a purchase in flight on it; try again once that has ended"
    )]
    InUse,
    #[error(
        "the master key does not open this wallet. Check FARTHING_MASTER_KEY, or restore master.key in the home directory"
    )]
    WrongMasterKey,
}

impl StoreError {
    pub(crate) fn interrupted() -> Self {
        Self::Unavailable("the work on it was cut off".into())
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

impl From<StoreError> for Rejection {
    fn from(error: StoreError) -> Self {
        Self::new(Reason::StoreUnavailable, format!("farthing cannot go on: {error}."))
    }
}
