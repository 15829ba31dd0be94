//! Long operations on the whole file. Each runs on a connection of its own, outside any transaction.

use std::time::Duration;

use super::session::Session;
use crate::{Db, Result, StoreError};

const VACUUM_STEP: &str = "PRAGMA incremental_vacuum(4096)";
/// Lets a waiting payment take the write lock between two steps.
const VACUUM_STEP_DELAY: Duration = Duration::from_millis(2);

pub(crate) fn reclaim_space(session: &mut Session) -> Result<()> {
    let db: &mut dyn Db = session;
    let get_free_page_count = |db: &mut dyn Db| db.value::<u64>("PRAGMA freelist_count", &[]);
    if get_free_page_count(db)? > Some(0) && db.value("PRAGMA auto_vacuum", &[])? == Some(0i64) {
        // A file that was created without incremental vacuum is rewritten once.
        db.define("PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?;
    }
    while get_free_page_count(db)? > Some(0) {
        db.all(VACUUM_STEP, &[], |_| Ok(()))?;
        std::thread::sleep(VACUUM_STEP_DELAY);
    }
    db.define("PRAGMA wal_checkpoint(TRUNCATE)")
}

pub(crate) fn check_integrity(session: &mut Session) -> Result<()> {
    let db: &mut dyn Db = session;
    match db.value::<String>("PRAGMA integrity_check(1)", &[])? {
        Some(finding) if finding != "ok" => {
            Err(StoreError::Damaged(farthing_core::text::to_single_line(&finding, 200)))
        }
        _ => Ok(()),
    }
}

/// Syncs the write-ahead log and truncates it, unless another process is using it. The next start would have to read it all.
pub(crate) fn checkpoint(session: &mut Session) -> Result<()> {
    session.run_without_waiting(|session| session.define("PRAGMA wal_checkpoint(TRUNCATE)"))
}
