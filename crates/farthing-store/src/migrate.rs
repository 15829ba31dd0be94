//! The ledger's format, as numbered steps. A released step never changes.

use farthing_core::Timestamp;
use farthing_core::payment::LEASE;
use farthing_core::time::CLOCK_TOLERANCE;
use farthing_protocol::redaction::mask_credentials;
use url::Url;

use super::sql::params;
use super::{Db, Result, StoreError};

const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_ledger.sql"),
    include_str!("migrations/002_catalogue.sql"),
    include_str!("migrations/003_sessions_and_transfers.sql"),
    include_str!("migrations/004_sign_ins.sql"),
    include_str!("migrations/005_credentials.sql"),
    include_str!("migrations/006_calls.sql"),
    include_str!("migrations/007_authority_and_outbox.sql"),
];
/// The step from which stored URLs have their credentials masked.
const MASKING_MIGRATION: usize = 7;
const ROWS_PER_BATCH: usize = 1000;

/// The steps that this database has yet to take. Asking changes nothing.
pub(super) fn pending(db: &mut dyn Db) -> Result<&'static [&'static str]> {
    let found = if db.has_table("migrations")? { db.value("SELECT MAX(step) FROM migrations", &[])? } else { None };
    let found = found.flatten().unwrap_or(0);
    MIGRATIONS.get(found..).ok_or(StoreError::TooNew { found, known: MIGRATIONS.len() })
}

/// Fails on a database that has no tables, such as a copy that lacks the write-ahead log that held them.
pub(super) fn require_initialized(db: &mut dyn Db) -> Result<()> {
    if db.has_table("migrations")? { Ok(()) } else { Err(StoreError::Empty) }
}

/// Migrates unless a purchase is in flight, since its process could not store the response in the new format.
pub(super) fn run_if_idle(db: &mut dyn Db, now: Timestamp) -> Result<()> {
    const LEASED: &str =
        "SELECT CAST(1 AS BIGINT) FROM payments WHERE answer IS NULL AND leased_until BETWEEN $1 AND $2 LIMIT 1";
    db.lock_schema()?;
    if !pending(db)?.is_empty() && db.has_table("payments")? {
        // Every purchase takes its account's lock, so none can start before the migration commits.
        db.all("SELECT id FROM accounts ORDER BY id FOR UPDATE", &[], |_| Ok(()))?;
        if db.value::<i64>(LEASED, params![now, now + LEASE + CLOCK_TOLERANCE])?.is_some() {
            return Err(StoreError::InUse);
        }
    }
    run(db)
}

pub fn run(db: &mut dyn Db) -> Result<()> {
    db.lock_schema()?;
    db.define("CREATE TABLE IF NOT EXISTS migrations (step BIGINT PRIMARY KEY)")?;
    let pending = pending(db)?;
    for (script, step) in pending.iter().zip(MIGRATIONS.len() - pending.len() + 1..) {
        db.define(script)?;
        if step == MASKING_MIGRATION {
            for (table, column) in [("payments", "resource"), ("answers", "resource"), ("sessions", "endpoint")] {
                mask_stored_urls(db, table, column)?;
            }
        }
        db.execute("INSERT INTO migrations (step) VALUES ($1)", params![step])?;
    }
    Ok(())
}

fn mask_stored_urls(db: &mut dyn Db, table: &str, column: &str) -> Result<()> {
    let select = format!(
        "SELECT account, id, {column} FROM {table} WHERE (account, id) > ($1, $2) AND {column} LIKE '%=%'
         ORDER BY account, id LIMIT $3"
    );
    let update = format!("UPDATE {table} SET {column} = $3 WHERE account = $1 AND id = $2");
    let mut cursor = (0, String::new());
    loop {
        let rows: Vec<(i64, String, Url)> = db.all(&select, params![cursor.0, cursor.1, ROWS_PER_BATCH], |row| {
            Ok((row.take()?, row.take()?, row.take()?))
        })?;
        if rows.is_empty() {
            return Ok(());
        }
        for (account, id, url) in rows {
            let masked = mask_credentials(&url);
            if masked != url {
                db.execute(&update, params![account, id, masked])?;
            }
            cursor = (account, id);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::sqlite::Session;

    #[test]
    fn a_migration_waits_for_a_purchase_that_an_earlier_version_has_in_flight() {
        let directory = tempfile::tempdir().unwrap();
        let (released, file) = (Path::new(env!("CARGO_MANIFEST_DIR")), directory.path().join("ledger.db"));
        std::fs::copy(released.join("tests/homes/format-6/ledger.db"), &file).unwrap();
        let db: &mut dyn Db = &mut Session::open(&file).unwrap();
        let now = Timestamp::from_seconds(1_800_000_000);
        db.execute("UPDATE payments SET leased_until = $1 WHERE state = 'pending'", params![now + LEASE]).unwrap();

        assert_eq!(run_if_idle(db, now), Err(StoreError::InUse));
        assert!(!pending(db).unwrap().is_empty());
        assert_eq!(run_if_idle(db, now + 2 * LEASE), Ok(()));
        assert!(pending(db).unwrap().is_empty());
    }
}
