//! The real SQL on real SQLite, run inline, on a disk that stalls, fails and loses power.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use farthing_store::{Database, Durability, Job, Result, SqliteConnection, StoreError, migrate};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::clock::{SECOND, sleep_ms};
use super::world::World;

/// One open transaction holds what has been committed and has not reached the disk.
pub struct Disk {
    world: World,
    sqlite: Mutex<SqliteConnection>,
}

impl Disk {
    pub fn new(world: World) -> Self {
        let sqlite = Mutex::new(SqliteConnection::open(Path::new(":memory:")).unwrap());
        let disk = Self { world, sqlite };
        disk.run(Box::new(migrate::run)).unwrap();
        disk.execute_sql("BEGIN");
        disk
    }

    pub fn cut_power(&self) {
        self.execute_sql("ROLLBACK");
        self.execute_sql("BEGIN");
    }

    fn run(&self, job: Job) -> Result<()> {
        job(&mut *self.sqlite.lock())
    }

    fn execute_sql(&self, sql: &'static str) {
        self.run(Box::new(|db| db.execute(sql, &[]).map(drop))).unwrap();
    }

    /// `failure` is that of the commit itself, after the job has run.
    fn commit(&self, durability: Durability, failure: Option<StoreError>, job: Job) -> Result<()> {
        self.execute_sql("SAVEPOINT job");
        let result = self.run(job).and_then(|()| failure.map_or(Ok(()), Err));
        if result.is_err() {
            self.execute_sql("ROLLBACK TO job");
        }
        self.execute_sql("RELEASE job");
        if result.is_ok() && durability == Durability::Synced {
            self.execute_sql("COMMIT");
            self.execute_sql("BEGIN");
        }
        result
    }
}

/// One process's handle to the disk. After `termination`, its operations neither run nor return.
#[derive(Clone)]
pub(crate) struct DiskHandle {
    pub(super) disk: Arc<Disk>,
    pub(super) termination: CancellationToken,
}

impl Database for DiskHandle {
    fn read(&self, job: Job) -> BoxFuture<'_, Result<()>> {
        self.run_read(job).boxed()
    }

    fn write(&self, durability: Durability, job: Job) -> BoxFuture<'_, Result<()>> {
        self.run_write(durability, job).boxed()
    }
}

impl DiskHandle {
    async fn run_read(&self, job: Job) -> Result<()> {
        if self.termination.is_cancelled() {
            pending::<()>().await;
        }
        if self.disk.world.should_inject(|faults| faults.disk) { Err(unavailable_error()) } else { self.disk.run(job) }
    }

    async fn run_write(&self, durability: Durability, job: Job) -> Result<()> {
        let handle = self.clone();
        let write = async move {
            let world = &handle.disk.world;
            handle.inject_commit_faults().await;
            let failure = world
                .should_inject(|faults| faults.disk)
                .then(|| world.choose(&[StoreError::Full, unavailable_error()]));
            let result = handle.disk.commit(durability, failure, job);
            handle.inject_commit_faults().await;
            if world.should_inject(|faults| faults.disk / 2) { Err(unavailable_error()) } else { result }
        };
        tokio::spawn(write).await.unwrap()
    }

    /// Injects a stall or a crash, before or after a commit.
    async fn inject_commit_faults(&self) {
        let world = &self.disk.world;
        sleep_ms(world.random_range(if world.should_inject(|faults| faults.disk / 8) {
            SECOND..20 * SECOND
        } else {
            1..4
        }))
        .await;
        if !self.termination.is_cancelled() && world.should_inject(|faults| faults.crash / 2) {
            world.trace(format_args!("crash before or after a commit"));
            self.termination.cancel();
        }
        if self.termination.is_cancelled() {
            pending::<()>().await;
        }
    }
}

fn unavailable_error() -> StoreError {
    StoreError::Unavailable("the disk fails".into())
}
