//! The result of one check.

use farthing_wallet::{Error, StoreError};
use serde::Serialize;

farthing_core::named_enum! {
    /// The status of a check.
    pub enum CheckStatus {
        Ok = "ok",
        /// Nothing is broken, but something is left to do or is not known.
        Warning = "warning",
        Failed = "failed",
    }
}

/// One finding. It never holds a key, or any part of an RPC's URL.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub verdict: CheckStatus,
    pub detail: String,
    /// The action that fixes the problem.
    #[serde(rename = "mend", skip_serializing_if = "Option::is_none")]
    pub remediation: Option<String>,
}

impl Check {
    pub fn ok(name: &str, detail: impl ToString) -> Self {
        Self { name: name.into(), verdict: CheckStatus::Ok, detail: detail.to_string(), remediation: None }
    }

    pub fn warning(name: &str, detail: impl ToString, remediation: impl ToString) -> Self {
        Self { verdict: CheckStatus::Warning, remediation: Some(remediation.to_string()), ..Self::ok(name, detail) }
    }

    pub fn failed(name: &str, detail: impl ToString, remediation: impl ToString) -> Self {
        Self { verdict: CheckStatus::Failed, ..Self::warning(name, detail, remediation) }
    }

    pub fn has_failed(&self) -> bool {
        self.verdict == CheckStatus::Failed
    }
}

/// Converts a failure to open the wallet into a failed check, named after the component.
impl From<Error> for Check {
    fn from(error: Error) -> Self {
        let (name, remediation) = match &error {
            Error::Setting { .. } => ("settings", "Correct it in the flags, the environment or config.toml."),
            Error::File { .. } => ("files", "Give this user the use of it, or choose another FARTHING_HOME."),
            Error::MasterKeyMissing(_) | Error::Store(StoreError::WrongMasterKey) => {
                ("keys", "Send no money until the wallet opens.")
            }
            Error::Rejected(_) => ("account", "Check --user."),
            Error::Store(StoreError::Damaged(_)) => {
                ("store", "Run `farthing wallet export` while it works, then restore a backup.")
            }
            Error::LedgerMissing(_) | Error::Store(_) => ("store", "Check FARTHING_HOME and FARTHING_DATABASE_URL."),
        };
        Self::failed(name, error, remediation)
    }
}
