//! The connection to the ledger, on any backend.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use farthing_core::Timestamp;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use crate::accounts::AccountId;
use crate::{AccountTx, Db, Durability, PostgresAddress, Result, StoreError, migrate, postgres, sqlite};

/// How long a migration waits for the purchases that an earlier version has in flight. It exceeds a lease.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(30);
const MIGRATION_RETRY_DELAY: Duration = Duration::from_millis(500);

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Backend>);

/// Queries to run on one connection.
pub type Job = Box<dyn FnOnce(&mut dyn Db) -> Result<()> + Send>;

/// A database that the embedding program provides, already migrated.
pub trait Database: Send + Sync {
    fn read(&self, job: Job) -> BoxFuture<'_, Result<()>>;

    /// Runs `job` as one transaction, which an error rolls back.
    fn write(&self, durability: Durability, job: Job) -> BoxFuture<'_, Result<()>>;
}

pub(crate) enum Backend {
    Sqlite(sqlite::Sqlite),
    Postgres(postgres::Postgres),
    Custom(Box<dyn Database>),
}

impl Store {
    /// Opens the file, which may be empty, and brings it up to this version's format.
    pub async fn sqlite(file: &Path) -> Result<Self> {
        Self(Backend::Sqlite(sqlite::Sqlite::open(file, migrate::pending)?).into()).run_migrations().await
    }

    /// [`Self::sqlite`], for a file that must already hold a ledger. Any other is left unchanged.
    pub async fn open_existing_sqlite(file: &Path) -> Result<Self> {
        // SQLite would delete the write-ahead log of an empty file.
        if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
            return Err(StoreError::Empty);
        }
        let check = |db: &mut dyn Db| migrate::require_initialized(db).and_then(|()| migrate::pending(db));
        Self(Backend::Sqlite(sqlite::Sqlite::open(file, check)?).into()).run_migrations().await
    }

    pub async fn postgres(address: &PostgresAddress) -> Result<Self> {
        Self(Backend::Postgres(postgres::Postgres::open(address)?).into()).run_migrations().await
    }

    pub fn from_database(database: impl Database + 'static) -> Self {
        Self(Backend::Custom(Box::new(database)).into())
    }

    async fn run_migrations(self) -> Result<Self> {
        let deadline = Instant::now() + MIGRATION_TIMEOUT;
        while !self.read(migrate::pending).await?.is_empty() {
            let now = self.get_time().await?.unwrap_or_else(|| SystemTime::now().into());
            match self.write(Durability::Synced, move |db| migrate::run_if_idle(db, now)).await {
                Err(StoreError::InUse) if Instant::now() < deadline => sleep(MIGRATION_RETRY_DELAY).await,
                result => result?,
            }
        }
        Ok(self)
    }

    /// The database's own clock, where it has one. Machines that share a ledger use it, however wrong their own are.
    pub async fn get_time(&self) -> Result<Option<Timestamp>> {
        let Backend::Postgres(postgres) = &*self.0 else { return Ok(None) };
        postgres.read(|db| db.value("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)", &[])).await
    }

    /// Runs queries that each touch a bounded number of rows.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &*self.0 {
            Backend::Sqlite(sqlite) => sqlite.read(job),
            Backend::Postgres(postgres) => postgres.read(job).await,
            Backend::Custom(database) => run_boxed(job, |job| database.read(job)).await,
        }
    }

    /// Runs `job` as one transaction, which an error rolls back. Dropping the future does not stop it.
    pub async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        job: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &*self.0 {
            Backend::Sqlite(sqlite) => sqlite.writer.write(durability, job).await,
            Backend::Postgres(postgres) => postgres.write(job).await,
            Backend::Custom(database) => run_boxed(job, |job| database.write(durability, job)).await,
        }
    }

    /// [`Self::write`], under the lock of `account`.
    pub async fn with_account<T: Send + 'static>(
        &self,
        account: AccountId,
        durability: Durability,
        job: impl FnOnce(&mut AccountTx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write(durability, move |db| job(&mut AccountTx::lock(db, account)?)).await
    }

    /// Returns the space of deleted responses to the file system, as far as the database can.
    pub async fn reclaim_space(&self) -> Result<()> {
        match &*self.0 {
            Backend::Sqlite(sqlite) => sqlite.run_maintenance(sqlite::reclaim_space).await,
            Backend::Postgres(postgres) => postgres.read(|db| db.define("VACUUM answers, answer_parts")).await,
            Backend::Custom(_) => Ok(()),
        }
    }

    /// Reads every page of a SQLite ledger. A PostgreSQL server checks its own.
    pub async fn check_integrity(&self) -> Result<()> {
        match &*self.0 {
            Backend::Sqlite(sqlite) => sqlite.run_maintenance(sqlite::check_integrity).await,
            _ => Ok(()),
        }
    }

    /// Syncs all commits to disk.
    pub async fn flush(&self) -> Result<()> {
        match &*self.0 {
            Backend::Sqlite(sqlite) => sqlite.run_maintenance(sqlite::checkpoint).await,
            _ => Ok(()),
        }
    }
}

async fn run_boxed<'a, T: Send + 'static>(
    job: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    run: impl FnOnce(Job) -> BoxFuture<'a, Result<()>>,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    run(Box::new(move |db| job(db).map(|value| drop(sender.send(value))))).await?;
    receiver.try_recv().map_err(|_| StoreError::interrupted())
}
