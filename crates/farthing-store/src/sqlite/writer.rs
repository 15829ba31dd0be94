//! Group commit: a dedicated thread commits all queued writes in one transaction, so no fsync runs on a runtime thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::session::Session;
use crate::{Db, Durability, Result, StoreError};

const MAX_JOBS_PER_COMMIT: usize = 256;
/// The maximum time that a buffered commit stays unsynced.
const MAX_SYNC_DELAY: Duration = Duration::from_millis(5);

/// Receives the transaction, or the error from beginning it. Returns whether to keep its changes, and its reply.
type Job = Box<dyn FnOnce(Result<&mut dyn Db>) -> (bool, Reply) + Send>;
/// Takes the result of the commit.
type Reply = Box<dyn FnOnce(Result<()>) + Send>;

pub(crate) struct Writer {
    shared: Arc<Shared>,
    thread: Thread,
}

struct Shared {
    queue: Mutex<Queue>,
    writer_state: Mutex<WriterState>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Durability, Job)>,
    is_closed: bool,
}

struct WriterState {
    session: Session,
    unsynced_since: Option<Instant>,
}

impl Writer {
    pub(super) fn start(session: Session) -> Result<Self> {
        let writer_state = Mutex::new(WriterState { session, unsynced_since: None });
        let shared = Arc::new(Shared { queue: Mutex::default(), writer_state });
        let served = shared.clone();
        let thread = thread::Builder::new().name("ledger".into()).spawn(move || served.run_writer_loop());
        Ok(Self {
            shared,
            thread: thread.map_err(|error| StoreError::Unavailable(error.to_string()))?.thread().clone(),
        })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        job: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |db| {
            let result = db.and_then(job);
            (result.is_ok(), Box::new(move |commit| drop(sender.send(result.and_then(|value| commit.map(|()| value))))))
        });
        self.shared.queue.lock().jobs.push_back((durability, job));
        self.thread.unpark();
        receiver.await.map_err(|_| StoreError::interrupted())?
    }

    /// Uses the connection for a read, if it is idle. Its page cache is warm; each commit invalidates those of the others.
    pub(super) fn idle_session(&self) -> Option<MappedMutexGuard<'_, Session>> {
        self.shared
            .writer_state
            .try_lock()
            .map(|writer_state| MutexGuard::map(writer_state, |writer_state| &mut writer_state.session))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.thread.unpark();
    }
}

impl Shared {
    fn run_writer_loop(&self) {
        loop {
            let is_last_round = self.queue.lock().is_closed;
            let mut writer_state = self.writer_state.lock();
            while let Some((durability, count)) = self.get_next_batch() {
                let transaction = writer_state.session.begin(durability);
                writer_state.commit(transaction, durability, self.take_jobs(count));
                writer_state.sync_if_due();
            }
            let alarm = writer_state.sync_if_due();
            drop(writer_state);
            match alarm {
                _ if is_last_round => return,
                Some(wait) => thread::park_timeout(wait),
                None => thread::park(),
            }
        }
    }

    /// The durability and job count of the next commit. Only the holder of the `WriterState` lock dequeues jobs.
    fn get_next_batch(&self) -> Option<(Durability, usize)> {
        let queue = self.queue.lock();
        let batch = queue.jobs.iter().take(MAX_JOBS_PER_COMMIT);
        let count = batch.len();
        Some((batch.map(|(durability, _)| *durability).max()?, count))
    }

    fn take_jobs(&self, count: usize) -> Vec<Job> {
        self.queue.lock().jobs.drain(..count).map(|(_, job)| job).collect()
    }
}

impl WriterState {
    fn commit(&mut self, mut transaction: Result<()>, durability: Durability, jobs: Vec<Job>) {
        let (changes, is_shared) = (self.session.total_changes(), jobs.len() > 1);
        let replies: Vec<Reply> = jobs.into_iter().map(|job| self.run(job, is_shared, &mut transaction)).collect();
        let commit = self.session.end_transaction(transaction);
        // A commit that changed nothing has not synced, whatever its durability.
        if commit.is_ok() && self.session.total_changes() != changes {
            self.unsynced_since =
                (durability == Durability::Buffered).then(|| self.unsynced_since.unwrap_or_else(Instant::now));
        }
        for reply in replies {
            reply(commit.clone());
        }
    }

    /// A job's failure undoes that job alone, unless SQLite has given up the whole transaction. A job that shares its
    /// commit needs a savepoint for that.
    fn run(&mut self, job: Job, is_shared: bool, transaction: &mut Result<()>) -> Reply {
        let session = &mut self.session;
        if is_shared {
            *transaction = transaction.clone().and_then(|()| session.execute_command("SAVEPOINT job"));
        }
        let db = transaction.clone().map(|()| &mut *session as &mut dyn Db);
        // A panic must not leave the write lock held, or the queue unserved.
        let (succeeded, reply) = catch_unwind(AssertUnwindSafe(|| job(db))).unwrap_or_else(|_| (false, Box::new(drop)));
        let closing: &[&str] = match (is_shared, succeeded) {
            (true, true) => &["RELEASE job"],
            (true, false) => &["ROLLBACK TO job", "RELEASE job"],
            (false, true) => &[],
            (false, false) => &["ROLLBACK"],
        };
        *transaction =
            transaction.clone().and_then(|()| closing.iter().try_for_each(|sql| session.execute_command(sql)));
        reply
    }

    /// Returns how long it is until this is next due.
    fn sync_if_due(&mut self) -> Option<Duration> {
        let wait = MAX_SYNC_DELAY.checked_sub(self.unsynced_since?.elapsed());
        if wait.is_none() {
            self.unsynced_since = None;
            if let Err(error) = self.session.sync() {
                tracing::warn!("the last commits may not be on disk: {error}");
            }
        }
        wait
    }
}
