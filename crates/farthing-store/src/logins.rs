//! Console logins: one-time links, browser sessions and passphrases.

use farthing_core::Timestamp;

use super::accounts::AccountId;
use super::sql::{params, stored_by_name};
use super::{Db, Result};
use crate::secret::Digest;

farthing_core::named_enum! {
    /// The purpose of a secret.
    pub enum Kind {
        Link = "link",
        // Rows of kind `browser` are never matched: their cookies had `Path=/`, so other ports may have received them.
        Browser = "scoped_browser",
    }
}

stored_by_name!(Kind);

/// Also drops the account's expired secrets, so that the table does not grow.
pub fn add(
    db: &mut dyn Db,
    account: AccountId,
    kind: Kind,
    digest: Digest,
    now: Timestamp,
    expires_at: Timestamp,
) -> Result<()> {
    db.execute("DELETE FROM sign_ins WHERE account = $1 AND expires_at <= $2", params![account, now])?;
    let sql = "INSERT INTO sign_ins (digest, kind, account, created_at, expires_at) VALUES ($1, $2, $3, $4, $5)";
    db.execute(sql, params![digest, kind, account, now, expires_at]).map(drop)
}

/// The account and creation time of an unexpired secret.
pub fn find(
    db: &mut dyn Db,
    workspace: &str,
    kind: Kind,
    digest: Digest,
    now: Timestamp,
) -> Result<Option<(AccountId, Timestamp)>> {
    let sql = "SELECT account, sign_ins.created_at FROM sign_ins JOIN accounts ON id = account
               WHERE digest = $1 AND kind = $2 AND expires_at > $3 AND workspace = $4";
    db.one(sql, params![digest, kind, now, workspace], |row| Ok((row.take()?, row.take()?)))
}

/// Of callers that race, one gets true.
pub fn remove(db: &mut dyn Db, digest: Digest) -> Result<bool> {
    Ok(db.execute("DELETE FROM sign_ins WHERE digest = $1", params![digest])? == 1)
}

pub fn remove_others(db: &mut dyn Db, account: AccountId, kept: Digest) -> Result<()> {
    db.execute("DELETE FROM sign_ins WHERE account = $1 AND digest <> $2", params![account, kept]).map(drop)
}

pub fn get_passphrase_hash(db: &mut dyn Db, account: AccountId) -> Result<Option<String>> {
    db.value("SELECT hash FROM passphrases WHERE account = $1", params![account])
}

pub fn set_passphrase_hash(db: &mut dyn Db, account: AccountId, hash: &str) -> Result<()> {
    let sql = "INSERT INTO passphrases (account, hash, tries, tries_since) VALUES ($1, $2, 0, 0)
               ON CONFLICT (account) DO UPDATE SET hash = $2, tries = 0";
    db.execute(sql, params![account, hash]).map(drop)
}

/// Counts an attempt, unless `max_attempts` have been counted in a window that began after `window_start`.
pub fn record_attempt(
    db: &mut dyn Db,
    account: AccountId,
    max_attempts: u16,
    window_start: Timestamp,
    now: Timestamp,
) -> Result<bool> {
    let sql = "UPDATE passphrases SET
                   tries = CASE WHEN tries_since <= $3 THEN 1 ELSE tries + 1 END,
                   tries_since = CASE WHEN tries_since <= $3 THEN $4 ELSE tries_since END
               WHERE account = $1 AND (tries < $2 OR tries_since <= $3)";
    Ok(db.execute(sql, params![account, max_attempts, window_start, now])? == 1)
}

pub fn reset_attempts(db: &mut dyn Db, account: AccountId) -> Result<()> {
    db.execute("UPDATE passphrases SET tries = 0, tries_since = 0 WHERE account = $1", params![account]).map(drop)
}

/// About the phrase in use, so an import makes it false again.
pub fn is_backed_up(db: &mut dyn Db, account: AccountId) -> Result<bool> {
    let sql = "SELECT generation FROM backups
               WHERE account = $1 AND generation = (SELECT MAX(generation) FROM phrases WHERE account = $1)";
    Ok(db.value::<i64>(sql, params![account])?.is_some())
}

pub fn mark_backed_up(db: &mut dyn Db, account: AccountId) -> Result<()> {
    let sql = "INSERT INTO backups (account, generation)
               VALUES ($1, (SELECT MAX(generation) FROM phrases WHERE account = $1)) ON CONFLICT DO NOTHING";
    db.execute(sql, params![account]).map(drop)
}
