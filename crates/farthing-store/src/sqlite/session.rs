//! One connection to the file.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags};

use super::open_file::OpenFile;
use crate::sql::{Db, Row, SqlRow, SqlValue, params};
use crate::{Durability, Result, StoreError};

/// A purchase changes a few bytes in each of some twenty pages, and each goes to the log whole.
const PAGE_BYTES: i64 = 1024;
/// The commit that grows the log to this size also runs a checkpoint, so that should be rare.
const CHECKPOINT_BYTES: i64 = 32 << 20;
const CACHED_STATEMENTS: usize = 96;
/// With `MAX_BUSY_RETRIES`, about half a minute of waiting for another process.
const BUSY_RETRY_DELAY: Duration = Duration::from_micros(500);
const MAX_BUSY_RETRIES: i32 = 50_000;

pub struct Session {
    connection: Connection,
    durability: Durability,
    /// The database and its write-ahead log, once this connection is set up for writing.
    files: Vec<OpenFile>,
}

impl Session {
    pub fn open(file: &Path) -> Result<Self> {
        let mut connection =
            Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        connection.busy_handler(Some(wait_for_lock))?;
        // Otherwise a statement is planned anew whenever a value that could change its plan is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        // On macOS, only `fullfsync` empties the drive's own cache.
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
        Ok(Self { connection, durability: Durability::Synced, files: Vec::new() })
    }

    /// Sets the file up for writing. The page size and the vacuum mode apply only to a new one.
    pub fn enter_wal_mode(&mut self) -> Result<()> {
        self.connection.pragma_update(None, "page_size", PAGE_BYTES)?;
        let page_bytes: i64 = self.connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        self.connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_BYTES / page_bytes)?;
        self.connection.pragma_update(None, "journal_size_limit", 2 * CHECKPOINT_BYTES)?;
        let page_count: i64 = self.connection.pragma_query_value(None, "page_count", |row| row.get(0))?;
        let vacuum_mode = if page_count == 0 { "PRAGMA auto_vacuum = INCREMENTAL;" } else { "" };
        // The final read opens the log.
        let script = format!("{vacuum_mode} PRAGMA journal_mode = WAL; PRAGMA user_version");
        // SQLite does not wait for this lock by itself, and processes that start together all want it.
        let mut tries = 0..;
        loop {
            match self.connection.execute_batch(&script) {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && tries.next().is_some_and(wait_for_lock) => {}
                ended => break ended?,
            }
        }
        let path = self.connection.path().unwrap_or_default();
        self.files = ["", "-wal"].map(|suffix| OpenFile::new(format!("{path}{suffix}").into())).into();
        Ok(())
    }

    /// Takes the write lock, waiting for any other process that has it.
    pub fn begin(&mut self, durability: Durability) -> Result<()> {
        if durability != self.durability {
            self.connection.execute_batch(match durability {
                Durability::Buffered => "PRAGMA synchronous = NORMAL",
                Durability::Synced => "PRAGMA synchronous = FULL",
            })?;
            self.durability = durability;
        }
        self.execute_command("BEGIN IMMEDIATE")
    }

    /// Runs an operation that fails instead of waiting for another process's lock.
    pub fn run_without_waiting(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.connection.busy_timeout(Duration::ZERO)?;
        let done = work(self);
        self.connection.busy_handler(Some(wait_for_lock))?;
        done
    }

    /// Commits the transaction if it has succeeded so far, and otherwise rolls it back.
    pub fn end_transaction(&mut self, transaction: Result<()>) -> Result<()> {
        let commit = transaction
            .and_then(|()| self.files.iter().try_for_each(OpenFile::check_still_linked))
            .and_then(|()| self.execute_command("COMMIT"));
        if !self.connection.is_autocommit() {
            self.execute_command("ROLLBACK").ok();
        }
        commit
    }

    /// How many rows this connection has ever written.
    pub fn total_changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// Puts every commit so far on disk, with one more that rewrites an unused number in the file's header.
    pub fn sync(&mut self) -> Result<()> {
        let transaction = self.begin(Durability::Synced).and_then(|()| self.define("PRAGMA user_version = 0"));
        self.end_transaction(transaction)
    }

    pub fn execute_command(&mut self, sql: &str) -> Result<()> {
        self.execute(sql, &[]).map(drop)
    }

    /// SQLite takes its write lock when a transaction begins, so it needs no row locks.
    fn bind(&self, sql: &str, params: &[SqlValue<'_>]) -> Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(&sql.trim_end_matches("FOR UPDATE").replace('$', "?"))?;
        for (sql_value, position) in params.iter().zip(1..=statement.parameter_count()) {
            let value = match *sql_value {
                SqlValue::Null => ValueRef::Null,
                SqlValue::Int(int) => ValueRef::Integer(int),
                SqlValue::Text(text) => ValueRef::Text(text.as_bytes()),
                SqlValue::Bytes(bytes) => ValueRef::Blob(bytes),
            };
            statement.raw_bind_parameter(position, value)?;
        }
        Ok(statement)
    }
}

fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(BUSY_RETRY_DELAY);
    tries < MAX_BUSY_RETRIES
}

impl Db for Session {
    fn execute(&mut self, sql: &str, params: &[SqlValue<'_>]) -> Result<u64> {
        Ok(self.bind(sql, params)?.raw_execute()? as u64)
    }

    fn query(&mut self, sql: &str, params: &[SqlValue<'_>], each: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let mut statement = self.bind(sql, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            each(Row::new(row))?;
        }
        Ok(())
    }

    fn define(&mut self, script: &str) -> Result<()> {
        Ok(self.connection.execute_batch(&script.replace("/* WITHOUT ROWID */", "WITHOUT ROWID"))?)
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let db: &mut dyn Db = self;
        Ok(db.value::<i64>("SELECT 1 FROM sqlite_schema WHERE name = $1", params![name])?.is_some())
    }

    /// The write lock already does that.
    fn lock_schema(&mut self) -> Result<()> {
        Ok(())
    }
}

impl SqlRow for rusqlite::Row<'_> {
    fn sql_value(&self, index: usize) -> Result<SqlValue<'_>> {
        let damaged = || StoreError::Damaged("a column holds a value that farthing never writes".into());
        Ok(match self.get_ref(index)? {
            ValueRef::Null => SqlValue::Null,
            ValueRef::Integer(int) => SqlValue::Int(int),
            ValueRef::Text(text) => SqlValue::Text(str::from_utf8(text).map_err(|_| damaged())?),
            ValueRef::Blob(bytes) => SqlValue::Bytes(bytes),
            ValueRef::Real(_) => return Err(damaged()),
        })
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::ConstraintViolation) => Self::Duplicate,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
