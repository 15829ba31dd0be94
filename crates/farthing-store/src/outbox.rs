//! Transactions that farthing broadcasts. A row stays until its transaction has expired and its nonce is used.

use farthing_core::payment::State;
use farthing_core::signing::SignedTransaction;
use farthing_core::{Network, Payment, Timestamp};

use super::accounts::AccountId;
use super::sql::params;
use super::{Db, Result};
use crate::AccountTx;

pub struct OutboxEntry {
    pub payment_id: String,
    pub payment_state: State,
    /// Once its payment is void, it has expired.
    pub transaction: SignedTransaction,
}

/// The sender's transactions, lowest nonce first.
pub fn list(db: &mut dyn Db, account: AccountId, network: &'static Network, sender: &str) -> Result<Vec<OutboxEntry>> {
    let sql = "SELECT payment, state, outbox.transaction_id, nonce, raw, outbox.amount, max_fee,
                      CASE WHEN state = 'void' THEN 0 ELSE outbox.expires_at END
               FROM outbox JOIN payments ON payments.account = outbox.account AND payments.id = payment
               WHERE outbox.account = $1 AND outbox.network = $2 AND sender = $3 ORDER BY nonce";
    db.all(sql, params![account, network, sender], |row| {
        Ok(OutboxEntry {
            payment_id: row.take()?,
            payment_state: row.take()?,
            transaction: SignedTransaction {
                id: row.take()?,
                nonce: row.take()?,
                raw: row.take()?,
                amount: row.take()?,
                max_fee: row.take()?,
                expires_at: row.take()?,
            },
        })
    })
}

/// The senders of a workspace that have a transaction whose payment is pending.
pub fn list_pending_senders(
    db: &mut dyn Db,
    workspace: &str,
    network: &'static Network,
) -> Result<Vec<(AccountId, String)>> {
    let sql = "SELECT DISTINCT account, sender FROM outbox WHERE network = $1
               AND EXISTS (SELECT 1 FROM accounts WHERE accounts.id = account AND workspace = $2)
               AND EXISTS (SELECT 1 FROM payments
                           WHERE payments.account = outbox.account AND payments.id = payment AND state = 'pending')";
    db.all(sql, params![network, workspace], |row| Ok((row.take()?, row.take()?)))
}

/// Stores `transaction` as the only live one of `payment`, in place of any that held its nonce. `mined_count` is the
/// sender's transaction count on chain.
pub fn insert(
    tx: &mut AccountTx<'_>,
    payment: &Payment,
    transaction: &SignedTransaction,
    mined_count: u64,
    now: Timestamp,
) -> Result<()> {
    let (db, account) = tx.split();
    const OF_SENDER: &str = "account = $1 AND network = $2 AND sender = $3";
    let (network, sender, payment_id) = (payment.terms.network, payment.payer.as_str(), payment.id());
    let SignedTransaction { id, nonce, raw, amount, max_fee, expires_at } = transaction;

    let expire = format!("UPDATE outbox SET expires_at = 0 WHERE {OF_SENDER} AND payment = $4");
    db.execute(&expire, params![account, network, sender, payment_id])?;
    let delete = format!(
        "DELETE FROM outbox WHERE {OF_SENDER} AND (nonce = $4 OR (expires_at <= $5 AND COALESCE(nonce, -1) < $6))"
    );
    db.execute(&delete, params![account, network, sender, *nonce, now, mined_count])?;
    let insert = "INSERT INTO outbox (account, network, sender, transaction_id, payment, nonce, raw, amount, max_fee, expires_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    db.execute(insert, params![account, network, sender, *id, payment_id, *nonce, *raw, *amount, *max_fee, *expires_at])
        .map(drop)
}
