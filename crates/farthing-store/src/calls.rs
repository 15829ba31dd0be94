//! How recent calls over HTTP ended.

use farthing_core::Timestamp;

use super::accounts::AccountId;
use super::sql::params;
use super::{Db, Result};
use crate::secret::Digest;

pub struct Call {
    pub account: AccountId,
    pub agent: String,
    pub id: Digest,
}

/// The sentinel payment id of a cancelled call.
pub const CANCELLED: &str = "";

/// Records that a call returned the response of `payment`, or was [`CANCELLED`].
pub fn record_end(db: &mut dyn Db, call: &Call, payment: &str, at: Timestamp) -> Result<()> {
    let sql = "INSERT INTO calls (account, agent, id, payment, at) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (account, agent, id, payment) DO UPDATE SET at = $5";
    db.execute(sql, params![call.account, call.agent, call.id, payment, at]).map(drop)
}

pub fn is_cancelled_since(db: &mut dyn Db, call: &Call, time: Timestamp) -> Result<bool> {
    let sql = "SELECT 1 FROM calls WHERE account = $1 AND agent = $2 AND id = $3 AND payment = $4 AND at >= $5";
    Ok(db.value::<i64>(sql, params![call.account, call.agent, call.id, CANCELLED, time])?.is_some())
}

/// The payments whose responses were returned to a call with this id.
pub fn list_payments_since(db: &mut dyn Db, call: &Call, time: Timestamp) -> Result<Vec<String>> {
    let sql = "SELECT payment FROM calls WHERE account = $1 AND agent = $2 AND id = $3 AND payment <> $4 AND at >= $5";
    db.all(sql, params![call.account, call.agent, call.id, CANCELLED, time], |row| row.take())
}

pub fn delete_before(db: &mut dyn Db, time: Timestamp) -> Result<()> {
    db.execute("DELETE FROM calls WHERE at < $1", params![time]).map(drop)
}
