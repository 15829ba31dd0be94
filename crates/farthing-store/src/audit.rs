//! What an audit reads.

use farthing_core::payment::ConfirmationLevel;
use farthing_core::{Network, Timestamp, Usdc};

use super::accounts::AccountId;
use super::sql::params;
use super::{Db, Result};

const READ_AT_ONCE: usize = 1000;

/// An entry that has taken money, or still may.
pub struct Charge {
    pub id: String,
    pub pay_to: String,
    pub amount: Usdc,
    pub evidence: ConfirmationLevel,
    pub signed_at: Timestamp,
    pub transaction: Option<String>,
}

pub fn account_created_at(db: &mut dyn Db, account: AccountId) -> Result<Option<Timestamp>> {
    db.value("SELECT created_at FROM accounts WHERE id = $1", params![account])
}

/// The next of a payer's charges after `after_id`, of those that could land after `since`.
pub fn charges(
    db: &mut dyn Db,
    account: AccountId,
    network: &'static Network,
    payer: &str,
    since: Timestamp,
    after_id: &str,
) -> Result<Vec<Charge>> {
    let sql = "SELECT id, pay_to, amount, evidence, signed_at, transaction_id FROM payments
               WHERE account = $1 AND id > $2 AND network = $3 AND payer = $4 AND expires_at >= $5
                   AND state IN ('pending', 'settled')
               ORDER BY id LIMIT $6";
    db.all(sql, params![account, after_id, network, payer, since, READ_AT_ONCE], |row| {
        Ok(Charge {
            id: row.take()?,
            pay_to: row.take()?,
            amount: row.take()?,
            evidence: row.take()?,
            signed_at: row.take()?,
            transaction: row.take()?,
        })
    })
}
