//! Moves a SQLite ledger into PostgreSQL.
//!
//! The source is retired first, so that no budget can ever be spent from both. It keeps its rows, and a move that was
//! interrupted is completed by running it again.

use std::sync::Arc;

use farthing_core::Timestamp;

use super::sql::params;
use super::store::Backend;
use super::{Db, Durability, Result, Store};
use crate::retirement::RETIRED_ACCOUNTS;
pub use crate::retirement::refuse_if_moved;

/// What a source holds, retired or not.
pub struct Contents {
    pub workspaces: Vec<String>,
    pub encrypted_phrase: Option<Vec<u8>>,
}

pub fn read_contents(db: &mut dyn Db) -> Result<Contents> {
    let accounts = if db.has_table(RETIRED_ACCOUNTS)? { RETIRED_ACCOUNTS } else { "accounts" };
    let workspaces = db.all(&format!("SELECT DISTINCT workspace FROM {accounts}"), &[], |row| row.take())?;
    Ok(Contents { workspaces, encrypted_phrase: db.value("SELECT sealed FROM phrases LIMIT 1", &[])? })
}

/// The first of `workspaces` that the target already has.
pub fn find_conflicting_workspace(db: &mut dyn Db, workspaces: &[String]) -> Result<Option<String>> {
    let taken = |workspace: &String| {
        db.value("SELECT workspace FROM accounts WHERE workspace = $1 LIMIT 1", params![*workspace])
    };
    workspaces.iter().map(taken).find_map(Result::transpose).transpose()
}

/// Returns false, and changes nothing, while a purchase is in flight: its response could not be stored.
pub fn retire(db: &mut dyn Db, now: Timestamp) -> Result<bool> {
    if db
        .value::<i64>("SELECT 1 FROM payments WHERE leased_until > $1 AND collected = 0 LIMIT 1", params![now])?
        .is_some()
    {
        return Ok(false);
    }
    if !db.has_table(RETIRED_ACCOUNTS)? {
        db.define(&format!("ALTER TABLE accounts RENAME TO {RETIRED_ACCOUNTS}"))?;
    }
    Ok(true)
}

/// Copies every table in one transaction, a row at a time. Returns the number of ledger entries.
pub async fn copy(source: Arc<Store>, target: &Store) -> Result<u64> {
    let copy = move |to: &mut dyn Db| {
        let Backend::Sqlite(source) = &*source.0 else { return Ok(0) };
        to.lock_schema()?;
        source.read(|from| {
            let sql = "SELECT name, (SELECT COUNT(*) FROM pragma_table_info(tables.name)) FROM sqlite_schema AS tables
                       WHERE type = 'table' AND name <> 'migrations' AND name NOT LIKE 'sqlite%'";
            for (table, width) in from.all(sql, &[], |row| Ok((row.take::<String>()?, row.take::<usize>()?)))? {
                let placeholders: Vec<String> = (1..=width).map(|position| format!("${position}")).collect();
                // The catalogue is shared by all workspaces, and the target may have its own copy.
                let is_shared = table.starts_with("listing") || table.starts_with("catalogue");
                let on_conflict = if is_shared { "ON CONFLICT DO NOTHING" } else { "" };
                let insert = format!(
                    "INSERT INTO {} VALUES ({}) {on_conflict}",
                    table.replace(RETIRED_ACCOUNTS, "accounts"),
                    placeholders.join(", ")
                );
                from.query(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                    to.execute(&insert, &row.to_sql_values(width)?).map(drop)
                })?;
            }
            Ok(from.value("SELECT COUNT(*) FROM payments", &[])?.unwrap_or(0))
        })
    };
    target.write(Durability::Synced, copy).await
}
