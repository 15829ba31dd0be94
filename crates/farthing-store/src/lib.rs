//! The ledger: all SQL, its migrations, and encryption at rest. Processes coordinate through this database alone.
//!
//! Each table has a module of plain functions over a [`Db`]. A caller composes them in a closure, which the [`Store`]
//! runs as one transaction.

mod account_id;
mod account_tx;
pub mod accounts;
pub mod agent_spending;
pub mod audit;
pub mod calls;
pub mod clock;
pub mod credentials;
mod durability;
mod encryption;
mod error;
pub mod intents;
pub mod listings;
pub mod logins;
pub mod migrate;
pub mod migrate_to_postgres;
pub mod outbox;
pub mod payments;
mod postgres;
pub mod responses;
mod retirement;
pub mod secret;
pub mod sessions;
pub mod spending;
mod sql;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;
pub mod totals;
mod workspace;

pub use account_tx::AccountTx;
pub use durability::Durability;
pub use encryption::MasterKey;
pub use error::{Result, StoreError};
pub use sql::Db;
pub use sqlite::Session as SqliteConnection;
pub use store::{Database, Job, Store};
pub use workspace::Workspace;

pub use self::postgres::Address as PostgresAddress;
