//! The account's lock, as a type.

use crate::account_id::AccountId;
use crate::retirement::refuse_if_moved;
use crate::sql::{Row, SqlValue, params};
use crate::{Db, Result, StoreError};

/// A transaction that holds one account's lock. Every function that changes a payment or a limit requires it, so two
/// processes never decide on the same budget at once.
pub struct AccountTx<'a> {
    db: &'a mut dyn Db,
    account: AccountId,
}

impl<'a> AccountTx<'a> {
    /// Takes the lock until the transaction of `db` ends. It fails on a ledger that has been moved to PostgreSQL.
    pub fn lock(db: &'a mut dyn Db, account: AccountId) -> Result<Self> {
        match db.value::<AccountId>("SELECT id FROM accounts WHERE id = $1 FOR UPDATE", params![account]) {
            Ok(_) => Ok(Self { db, account }),
            Err(error) => Err(refuse_if_moved(db).err().filter(|cause| *cause == StoreError::Moved).unwrap_or(error)),
        }
    }

    pub fn get_account(&self) -> AccountId {
        self.account
    }

    /// The connection, and the account whose rows it may change.
    pub(crate) fn split(&mut self) -> (&mut dyn Db, AccountId) {
        (self.db, self.account)
    }
}

impl Db for AccountTx<'_> {
    fn execute(&mut self, sql: &str, params: &[SqlValue<'_>]) -> Result<u64> {
        self.db.execute(sql, params)
    }

    fn query(&mut self, sql: &str, params: &[SqlValue<'_>], each: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        self.db.query(sql, params, each)
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.db.define(script)
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        self.db.has_table(name)
    }

    fn lock_schema(&mut self) -> Result<()> {
        self.db.lock_schema()
    }
}
