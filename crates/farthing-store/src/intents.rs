//! Transfers that the user signs.

use farthing_core::{Network, Timestamp, Usdc};

use super::accounts::AccountId;
use super::sql::{SqlValue, params, stored_by_name};
use super::{Db, Result};
use crate::AccountTx;

farthing_core::named_enum! {
    pub enum IntentState {
        /// It waits for a signature.
        Ready = "READY",
        /// A hash is bound, and has no final receipt yet.
        Unknown = "UNKNOWN",
        /// USDC's own `Transfer` log shows this payer, recipient and amount.
        Committed = "COMMITTED",
        /// This very transfer reverted, and no money moved.
        FailedSafe = "FAILED_SAFE",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intent {
    pub id: String,
    pub agent: String,
    pub request_key: String,
    pub network: &'static Network,
    pub payer: String,
    pub recipient: String,
    pub amount: Usdc,
    pub purpose: String,
    /// The head when it was made. No transaction up to this block can be it.
    pub after_block: u64,
    pub created_at: Timestamp,
    pub state: IntentState,
    pub transaction_hash: Option<String>,
    pub block_number: Option<u64>,
    /// When a browser wallet was asked to sign it.
    pub signing_since: Option<Timestamp>,
}

stored_by_name!(IntentState);

fn select(db: &mut dyn Db, condition: &str, params: &[SqlValue<'_>]) -> Result<Vec<(AccountId, Intent)>> {
    let sql = format!(
        "SELECT account, id, agent, request_key, network, payer, recipient, amount, purpose, after_block, created_at, state,
                transaction_hash, block_number, signing_since FROM intents WHERE {condition}"
    );
    db.all(&sql, params, |row| {
        let account = row.take()?;
        let intent = Intent {
            id: row.take()?,
            agent: row.take()?,
            request_key: row.take()?,
            network: row.take()?,
            payer: row.take()?,
            recipient: row.take()?,
            amount: row.take()?,
            purpose: row.take()?,
            after_block: row.take()?,
            created_at: row.take()?,
            state: row.take()?,
            transaction_hash: row.take()?,
            block_number: row.take()?,
            signing_since: row.take()?,
        };
        Ok((account, intent))
    })
}

fn select_for_account(db: &mut dyn Db, condition: &str, params: &[SqlValue<'_>]) -> Result<Vec<Intent>> {
    Ok(select(db, &format!("account = $1 {condition}"), params)?.into_iter().map(|(_, intent)| intent).collect())
}

pub fn get(db: &mut dyn Db, account: AccountId, id: &str) -> Result<Option<Intent>> {
    Ok(select_for_account(db, "AND id = $2", params![account, id])?.pop())
}

pub fn find_by_request_key(db: &mut dyn Db, account: AccountId, agent: &str, key: &str) -> Result<Option<Intent>> {
    Ok(select_for_account(db, "AND agent = $2 AND request_key = $3", params![account, agent, key])?.pop())
}

pub fn list_newest(db: &mut dyn Db, account: AccountId, limit: usize) -> Result<Vec<Intent>> {
    select_for_account(db, "ORDER BY created_at DESC LIMIT $2", params![account, limit])
}

/// How many of the agent's intents since `time` wait for a signature or a receipt.
pub fn count_unfinished(db: &mut dyn Db, account: AccountId, agent: &str, time: Timestamp) -> Result<usize> {
    let sql = "SELECT COUNT(*) FROM intents WHERE account = $1 AND created_at > $2 AND agent || '' = $3 AND state IN ('READY', 'UNKNOWN')";
    Ok(db.value(sql, params![account, time, agent])?.unwrap_or(0))
}

pub fn create(tx: &mut AccountTx<'_>, intent: &Intent) -> Result<()> {
    let (db, account) = tx.split();
    let sql =
        "INSERT INTO intents (account, id, agent, request_key, network, payer, recipient, amount, purpose, after_block,
                                    created_at, state) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
    let Intent {
        id,
        agent,
        request_key,
        network,
        payer,
        recipient,
        amount,
        purpose,
        after_block,
        created_at,
        state,
        ..
    } = intent;
    let params = params![
        account,
        *id,
        *agent,
        *request_key,
        *network,
        *payer,
        *recipient,
        *amount,
        *purpose,
        *after_block,
        *created_at,
        *state
    ];
    db.execute(sql, params).map(drop)
}

/// The intent that a transfer in a final transaction has served, if any. `name` is that of `served_by`.
pub fn find_served(db: &mut dyn Db, name: &str) -> Result<Option<String>> {
    db.value("SELECT id FROM intents WHERE served_by = $1", params![name])
}

pub fn update(
    tx: &mut AccountTx<'_>,
    intent: &Intent,
    check_at: Option<Timestamp>,
    served_by: Option<&str>,
) -> Result<()> {
    let (db, account) = tx.split();
    let sql =
        "UPDATE intents SET state = $3, transaction_hash = $4, block_number = $5, signing_since = $6, check_at = $7,
                                  served_by = $8 WHERE account = $1 AND id = $2";
    let Intent { id, state, transaction_hash, block_number, signing_since, .. } = intent;
    db.execute(
        sql,
        params![account, *id, *state, *transaction_hash, *block_number, *signing_since, check_at, served_by],
    )
    .map(drop)
}

/// Sets or clears the mark that a wallet has been asked to sign. Returns whether this call changed it.
pub fn mark_signing(db: &mut dyn Db, account: AccountId, id: &str, since: Option<Timestamp>) -> Result<bool> {
    let was = if since.is_some() { "NULL" } else { "NOT NULL" };
    let sql = format!(
        "UPDATE intents SET signing_since = $3 WHERE account = $1 AND id = $2 AND state = 'READY' AND signing_since IS {was}"
    );
    Ok(db.execute(&sql, params![account, id, since])? == 1)
}

/// The intents of a workspace on one network whose transaction should be looked for by `time`.
pub fn list_due(
    db: &mut dyn Db,
    workspace: &str,
    network: &'static Network,
    time: Timestamp,
    limit: usize,
) -> Result<Vec<(AccountId, Intent)>> {
    let condition = "network = $1 AND check_at <= $2 AND EXISTS (SELECT 1 FROM accounts WHERE accounts.id = account AND workspace = $3)
                     ORDER BY check_at LIMIT $4";
    select(db, condition, params![network, time, workspace, limit])
}

/// Postpones the next check of a due intent. Returns whether this call claimed the check.
pub fn claim_check(db: &mut dyn Db, account: AccountId, id: &str, now: Timestamp, next: Timestamp) -> Result<bool> {
    let sql = "UPDATE intents SET check_at = $4 WHERE account = $1 AND id = $2 AND check_at <= $3";
    Ok(db.execute(sql, params![account, id, now, next])? == 1)
}
