//! The errors of a search.

use std::path::PathBuf;

use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use farthing_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the search index in {} cannot be built or read: {cause}", directory.display())]
    Index { directory: PathBuf, cause: String },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        match error {
            Error::Index { .. } => Self::new(Reason::StoreUnavailable, format!("farthing cannot search: {error}.")),
            Error::Store(error) => error.into(),
            Error::Rejected(stop) => stop,
        }
    }
}
