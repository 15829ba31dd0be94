//! The store on SQLite: one connection for all writes, and another for each read that finds it busy.

mod maintenance;
mod open_file;
mod session;
mod writer;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub(super) use self::maintenance::{check_integrity, checkpoint, reclaim_space};
pub use self::session::Session;
use self::writer::Writer;
use super::{Db, Result, StoreError};

pub(crate) struct Sqlite {
    file: PathBuf,
    idle_readers: Mutex<Vec<Session>>,
    pub writer: Writer,
}

impl Sqlite {
    /// Changes nothing in the file unless `check` accepts it.
    pub fn open<T>(file: &Path, check: fn(&mut dyn Db) -> Result<T>) -> Result<Self> {
        let mut session = Session::open(file)?;
        check(&mut session)?;
        session.enter_wal_mode()?;
        Ok(Self { file: file.to_owned(), idle_readers: Mutex::default(), writer: Writer::start(session)? })
    }

    /// Runs on the calling thread: a bounded read never waits for a writer, and is faster than a context switch.
    pub fn read<T>(&self, job: impl FnOnce(&mut dyn Db) -> Result<T>) -> Result<T> {
        self.with_reader(|session| job(session))
    }

    pub async fn run_maintenance(&self, operation: fn(&mut Session) -> Result<()>) -> Result<()> {
        let file = self.file.clone();
        let run = move || operation(&mut Session::open(&file)?);
        tokio::task::spawn_blocking(run).await.map_err(|_| StoreError::interrupted())?
    }

    fn with_reader<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        if let Some(mut session) = self.writer.idle_session() {
            return work(&mut session);
        }
        let idle = self.idle_readers.lock().pop();
        let mut session = idle.map_or_else(|| Session::open(&self.file), Ok)?;
        let result = work(&mut session);
        self.idle_readers.lock().push(session);
        result
    }
}
