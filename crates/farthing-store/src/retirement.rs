//! Detects a SQLite ledger that has been migrated to PostgreSQL.

use crate::{Db, Result, StoreError};

/// Every payment locks its account first, so with this table renamed a process that is still running can sign nothing.
pub(crate) const RETIRED_ACCOUNTS: &str = "retired_accounts";

pub fn refuse_if_moved(db: &mut dyn Db) -> Result<()> {
    if db.has_table(RETIRED_ACCOUNTS)? { Err(StoreError::Moved) } else { Ok(()) }
}
