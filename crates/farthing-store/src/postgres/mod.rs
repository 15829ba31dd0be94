//! The PostgreSQL backend: a thread pool with one connection per thread, which reconnects when it is lost.

mod address;

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, mpsc};

use bytes::BytesMut;
use parking_lot::Mutex;
use postgres::error::SqlState;
use postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use postgres::{Client, NoTls, Statement};
use tokio::sync::oneshot;

pub use self::address::Address;
use self::address::BoxedError;
use super::sql::{Db, Row, SqlRow, SqlValue, params};
use super::{Result, StoreError};

/// Writers mostly queue for an account's lock, and must not keep readers waiting.
const READER_COUNT: usize = 3;
const WRITER_COUNT: usize = 5;
/// A replica that hangs with an account's lock is disconnected, and commits are always synchronous.
const SESSION_SETUP: &str = "SET idle_in_transaction_session_timeout = '15s'; SET lock_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

type Job = Box<dyn FnOnce(&mut Session) + Send>;

pub(crate) struct Postgres {
    readers: mpsc::Sender<Job>,
    writers: mpsc::Sender<Job>,
}

impl Postgres {
    pub fn open(address: &Address) -> Result<Self> {
        Ok(Self { readers: spawn_pool(address, READER_COUNT)?, writers: spawn_pool(address, WRITER_COUNT)? })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        run(&self.readers, |session| job(session)).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        run(&self.writers, |session| {
            session.define("BEGIN ISOLATION LEVEL READ COMMITTED")?;
            session.in_transaction = true;
            let result = job(session);
            let ended = session.define(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
            session.in_transaction = false;
            result.and_then(|value| ended.map(|()| value))
        })
        .await
    }
}

fn spawn_pool(address: &Address, size: usize) -> Result<mpsc::Sender<Job>> {
    let (sender, receiver) = mpsc::channel::<Job>();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..size {
        let (receiver, address) = (receiver.clone(), address.clone());
        let serve = move || {
            let mut session = Session { address, connection: None, in_transaction: false };
            std::iter::from_fn(|| receiver.lock().recv().ok()).for_each(|job| job(&mut session));
        };
        std::thread::Builder::new()
            .name("ledger".into())
            .spawn(serve)
            .map_err(|error| StoreError::Unavailable(error.to_string()))?;
    }
    Ok(sender)
}

async fn run<T: Send + 'static>(
    spawn_pool: &mpsc::Sender<Job>,
    job: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    spawn_pool.send(Box::new(move |session| drop(sender.send(job(session))))).map_err(|_| StoreError::interrupted())?;
    receiver.await.map_err(|_| StoreError::interrupted())?
}

struct Session {
    address: Address,
    connection: Option<Connection>,
    in_transaction: bool,
}

struct Connection {
    client: Client,
    statements: HashMap<String, Statement>,
}

impl Connection {
    fn connect(Address { config, tls }: &Address) -> Result<Self> {
        let mut client = tls.clone().map_or_else(|| config.connect(NoTls), |tls| config.connect(tls))?;
        client.batch_execute(SESSION_SETUP)?;
        Ok(Self { client, statements: HashMap::new() })
    }

    fn prepare(&mut self, sql: &str) -> std::result::Result<Statement, postgres::Error> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql)?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

impl Session {
    /// Outside a transaction, a statement whose connection was lost is retried on a new one.
    fn with_connection<T>(
        &mut self,
        work: impl Fn(&mut Connection) -> std::result::Result<T, postgres::Error>,
    ) -> Result<T> {
        let mut may_connect = !self.in_transaction;
        loop {
            let connection = match &mut self.connection {
                Some(connection) => connection,
                None if std::mem::take(&mut may_connect) => self.connection.insert(Connection::connect(&self.address)?),
                None => return Err(StoreError::Unavailable("the connection to PostgreSQL was lost".into())),
            };
            match work(connection) {
                Err(error) if error.as_db_error().is_none_or(|refusal| refusal.severity() == "FATAL") => {
                    self.connection = None;
                    if !may_connect {
                        return Err(error.into());
                    }
                }
                ended => return Ok(ended?),
            }
        }
    }
}

fn bind<'a>(params: &'a [SqlValue<'_>], statement: &Statement) -> Vec<&'a (dyn ToSql + Sync)> {
    params.iter().take(statement.params().len()).map(|sql_value| sql_value as _).collect()
}

impl Db for Session {
    fn execute(&mut self, sql: &str, params: &[SqlValue<'_>]) -> Result<u64> {
        self.with_connection(|connection| {
            connection
                .prepare(sql)
                .and_then(|statement| connection.client.execute(&statement, &bind(params, &statement)))
        })
    }

    fn query(&mut self, sql: &str, params: &[SqlValue<'_>], each: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let rows = self.with_connection(|connection| {
            connection.prepare(sql).and_then(|statement| connection.client.query(&statement, &bind(params, &statement)))
        })?;
        rows.iter().try_for_each(|row| each(Row::new(row)))
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.with_connection(|connection| connection.client.batch_execute(script))
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let db: &mut dyn Db = self;
        Ok(db
            .value::<i64>(
                "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = CAST($1 AS TEXT)",
                params![name],
            )?
            .is_some())
    }

    fn lock_schema(&mut self) -> Result<()> {
        self.define("SELECT pg_advisory_xact_lock(hashtext('farthing migrations'))")
    }
}

impl SqlRow for postgres::Row {
    fn sql_value(&self, index: usize) -> Result<SqlValue<'_>> {
        self.try_get(index).map_err(|error| StoreError::Damaged(error.to_string()))
    }
}

impl ToSql for SqlValue<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> std::result::Result<IsNull, BoxedError> {
        match *self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(int) if *kind == Type::INT4 => i32::try_from(int)?.to_sql(kind, out),
            Self::Int(int) => int.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for SqlValue<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> std::result::Result<Self, BoxedError> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::BYTEA => Self::Bytes(raw),
            _ => Self::Text(str::from_utf8(raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> std::result::Result<Self, BoxedError> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::INT4 | Type::BYTEA | Type::TEXT)
    }
}

impl From<postgres::Error> for StoreError {
    fn from(error: postgres::Error) -> Self {
        match error.as_db_error() {
            Some(refusal) if *refusal.code() == SqlState::UNIQUE_VIOLATION => Self::Duplicate,
            Some(refusal) if *refusal.code() == SqlState::DISK_FULL => Self::Full,
            Some(refusal) => Self::Unavailable(format!("PostgreSQL: {}", refusal.message())),
            None => Self::Unavailable(format!(
                "PostgreSQL: {error}{}",
                error.source().map_or(String::new(), |cause| format!(": {cause}"))
            )),
        }
    }
}
