//! What can go wrong outside a purchase. A purchase itself always ends in a [`crate::Report`].

use std::path::PathBuf;

use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use farthing_http::SendError;
use farthing_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It never quotes the value, which may be a secret.
    #[error("{name}: {why}")]
    Setting { name: String, why: String },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error(
        "the wallet is encrypted, and its master key is missing. Restore {} or set FARTHING_MASTER_KEY. \
         If the key is lost, run `farthing wallet import` with your recovery phrase and a new FARTHING_HOME",
        .0.display()
    )]
    MasterKeyMissing(PathBuf),
    #[error(
        "{} is missing beside its master key, and it held the wallet. Restore it from a backup, \
         or run `farthing wallet import` with your recovery phrase and a new FARTHING_HOME",
        .0.display()
    )]
    LedgerMissing(PathBuf),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn setting(name: &str, why: impl ToString) -> Self {
        Self::Setting { name: name.into(), why: why.to_string() }
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        match error {
            Error::Rejected(rejection) => rejection,
            other => Rejection::new(Reason::StoreUnavailable, format!("farthing cannot go on: {other}.")),
        }
    }
}

/// A failure after the request has been sent.
impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Rejection::from(error).into()
    }
}
