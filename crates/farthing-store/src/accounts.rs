//! Accounts, their encrypted phrases, and the limits that their owners have stored.

use std::collections::HashMap;

use farthing_core::Usdc;
use farthing_core::limits::{Limits, PerCap};

use super::sql::params;
use super::{Db, Result};
use crate::AccountTx;
pub use crate::account_id::AccountId;

/// What `agent` holds in a row that is about the whole account.
pub const WHOLE_ACCOUNT: &str = "";

pub fn find(db: &mut dyn Db, workspace: &str, name: &str) -> Result<Option<AccountId>> {
    db.value("SELECT id FROM accounts WHERE workspace = $1 AND name = $2", params![workspace, name])
}

pub fn list(db: &mut dyn Db, workspace: &str) -> Result<Vec<AccountId>> {
    db.all("SELECT id FROM accounts WHERE workspace = $1 ORDER BY name", params![workspace], |row| row.take())
}

pub fn get_name(db: &mut dyn Db, account: AccountId) -> Result<Option<String>> {
    db.value("SELECT name FROM accounts WHERE id = $1", params![account])
}

/// Adds the account with its wallet. Returns false, and changes nothing, if the name is taken.
pub fn create(
    db: &mut dyn Db,
    workspace: &str,
    name: &str,
    encrypted_phrase: &[u8],
    now: farthing_core::Timestamp,
) -> Result<bool> {
    let id = AccountId(rand::random_range(1..1 << 47));
    let sql = "INSERT INTO accounts (id, workspace, name, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT (workspace, name) DO NOTHING";
    let is_new = db.execute(sql, params![id, workspace, name, now])? == 1;
    if is_new {
        add_phrase(db, id, encrypted_phrase)?;
    }
    Ok(is_new)
}

pub fn add_phrase(db: &mut dyn Db, account: AccountId, ciphertext: &[u8]) -> Result<()> {
    let sql = "INSERT INTO phrases (account, generation, sealed)
               VALUES ($1, (SELECT COUNT(*) FROM phrases WHERE account = $1), $2)";
    db.execute(sql, params![account, ciphertext]).map(drop)
}

/// The phrase in use, and then those that it replaced.
pub fn list_phrases(db: &mut dyn Db, account: AccountId) -> Result<Vec<Vec<u8>>> {
    db.all("SELECT sealed FROM phrases WHERE account = $1 ORDER BY generation DESC", params![account], |row| row.take())
}

/// How many phrases each account has had, of those that have had several.
pub fn count_replaced_phrases(db: &mut dyn Db) -> Result<HashMap<AccountId, usize>> {
    let sql = "SELECT account, MAX(generation) + 1 FROM phrases WHERE generation > 0 GROUP BY account";
    Ok(db.all(sql, &[], |row| Ok((row.take()?, row.take()?)))?.into_iter().collect())
}

/// A phrase of this workspace, by which to tell whether a master key is the right one.
pub fn find_any_phrase(db: &mut dyn Db, workspace: &str) -> Result<Option<Vec<u8>>> {
    db.value(
        "SELECT sealed FROM phrases JOIN accounts ON id = account WHERE workspace = $1 LIMIT 1",
        params![workspace],
    )
}

/// The account's limits and the agent's own.
pub fn get_limits(db: &mut dyn Db, account: AccountId, agent: &str) -> Result<(Limits, Limits)> {
    let sql = "SELECT agent, spend, per_call, per_hour, per_day FROM limits WHERE account = $1 AND agent IN ('', $2)";
    let (mut account_limits, mut agent_limits) = Default::default();
    db.all(sql, params![account, agent], |row| {
        let target = if row.take::<String>()? == WHOLE_ACCOUNT { &mut account_limits } else { &mut agent_limits };
        *target = Limits { spend: row.take()?, caps: PerCap::try_from_fn(|_| row.take())? };
        Ok(())
    })?;
    Ok((account_limits, agent_limits))
}

/// Stores the limits that `change` sets, and leaves the others.
pub fn update_limits(tx: &mut AccountTx<'_>, agent: &str, change: Limits) -> Result<()> {
    let (db, account) = tx.split();
    let sql = "INSERT INTO limits (account, agent, spend, per_call, per_hour, per_day) VALUES ($1, $2, $3, $4, $5, $6)
               ON CONFLICT (account, agent) DO UPDATE SET
                   spend = COALESCE($3, limits.spend), per_call = COALESCE($4, limits.per_call),
                   per_hour = COALESCE($5, limits.per_hour), per_day = COALESCE($6, limits.per_day)";
    let caps = change.caps;
    db.execute(sql, params![account, agent, change.spend, caps.per_call_usd, caps.per_hour_usd, caps.per_day_usd])
        .map(drop)
}

/// Stores `caps` for `agent` or [`WHOLE_ACCOUNT`] if the stored caps are `expected`. Returns whether `caps` are now
/// stored, which also holds for a repeat of a call that succeeded.
pub fn compare_and_set_caps(
    tx: &mut AccountTx<'_>,
    agent: &str,
    expected: PerCap<Option<Usdc>>,
    caps: PerCap<Option<Usdc>>,
) -> Result<bool> {
    let (db, account) = tx.split();
    let (account_limits, agent_limits) = get_limits(db, account, agent)?;
    let stored = if agent == WHOLE_ACCOUNT { account_limits.caps } else { agent_limits.caps };
    if stored != expected {
        return Ok(stored == caps);
    }
    replace_caps(tx, agent, caps).map(|()| true)
}

/// Stores exactly these caps for an agent: one that is `None` is removed.
pub fn replace_caps(tx: &mut AccountTx<'_>, agent: &str, caps: PerCap<Option<Usdc>>) -> Result<()> {
    let (db, account) = tx.split();
    let sql = "UPDATE limits SET per_call = NULL, per_hour = NULL, per_day = NULL WHERE account = $1 AND agent = $2";
    db.execute(sql, params![account, agent])?;
    update_limits(tx, agent, Limits { spend: None, caps })
}
