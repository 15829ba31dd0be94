//! The agents of an account that hold a bearer or an OAuth grant.

use farthing_core::names::BUILT_IN_AGENTS;
use farthing_core::outcome::Rejection;
use farthing_core::{Reason, Timestamp};
use serde::Serialize;

use super::scopes::Scopes;
use crate::accounts::AccountId;
use crate::secret::Digest;
use crate::sql::params;
use crate::{AccountTx, Db, Result};

farthing_core::named_enum! {
    pub enum AgentKind {
        Bearer = "bearer",
        OAuth = "oauth",
    }
}

/// A personal bearer or an OAuth client.
#[derive(Clone, Debug, Serialize)]
pub struct AgentRecord {
    pub name: String,
    pub kind: AgentKind,
    pub scopes: Scopes,
    pub created_at: Timestamp,
    pub last_used_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

/// Returns false, and changes nothing, if the name has ever been used.
pub fn add(tx: &mut AccountTx<'_>, name: &str, client: Option<Digest>, scopes: Scopes, now: Timestamp) -> Result<bool> {
    let (db, account) = tx.split();
    let sql = "INSERT INTO agents (account, name, client, scopes, created_at) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (account, name) DO NOTHING";
    Ok(db.execute(sql, params![account, name, client, scopes.to_string(), now])? == 1)
}

pub fn exists(db: &mut dyn Db, account: AccountId, name: &str) -> Result<bool> {
    Ok(db.value::<i64>("SELECT 1 FROM agents WHERE account = $1 AND name = $2", params![account, name])?.is_some())
}

fn is_revoked(db: &mut dyn Db, account: AccountId, name: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM agents WHERE account = $1 AND name = $2 AND revoked_at IS NOT NULL";
    Ok(db.value::<i64>(sql, params![account, name])?.is_some())
}

pub fn find_by_client(db: &mut dyn Db, account: AccountId, client: Digest) -> Result<Option<String>> {
    db.value("SELECT name FROM agents WHERE account = $1 AND client = $2", params![account, client])
}

pub fn count_active(db: &mut dyn Db, account: AccountId) -> Result<usize> {
    let sql = "SELECT COUNT(*) FROM agents WHERE account = $1 AND revoked_at IS NULL";
    Ok(db.value(sql, params![account])?.unwrap_or(0))
}

/// The live ones and then the revoked, each newest first.
pub fn list(db: &mut dyn Db, account: AccountId, limit: usize) -> Result<Vec<AgentRecord>> {
    let sql = "SELECT name, client, scopes, created_at, last_used_at, revoked_at FROM agents WHERE account = $1
               ORDER BY revoked_at IS NOT NULL, created_at DESC, name LIMIT $2";
    db.all(sql, params![account, limit], |row| {
        Ok(AgentRecord {
            name: row.take()?,
            kind: row.take::<Option<Digest>>()?.map_or(AgentKind::Bearer, |_| AgentKind::OAuth),
            scopes: row.take()?,
            created_at: row.take()?,
            last_used_at: row.take()?,
            revoked_at: row.take()?,
        })
    })
}

/// Makes this transaction the only one that issues or revokes the agent's tokens.
pub fn lock(db: &mut dyn Db, account: AccountId, name: &str) -> Result<()> {
    let sql = "SELECT 1 FROM agents WHERE account = $1 AND name = $2 FOR UPDATE";
    db.value::<i64>(sql, params![account, name]).map(drop)
}

/// For a re-authorized client. Tokens with other scopes are revoked, so the listed scopes are complete.
pub fn renew(db: &mut dyn Db, account: AccountId, name: &str, scopes: Scopes) -> Result<()> {
    let sql = "UPDATE agents SET scopes = $3, revoked_at = NULL WHERE account = $1 AND name = $2";
    let scopes = scopes.to_string();
    db.execute(sql, params![account, name, scopes])?;
    let outdated = "DELETE FROM tokens WHERE account = $1 AND agent = $2 AND scopes <> $3";
    db.execute(outdated, params![account, name, scopes]).map(drop)
}

/// Drops all of the agent's tokens. Updating its row takes the same lock as issuing one does.
pub fn revoke(db: &mut dyn Db, account: AccountId, name: &str, now: Timestamp) -> Result<()> {
    let sql = "UPDATE agents SET revoked_at = COALESCE(revoked_at, $3) WHERE account = $1 AND name = $2";
    db.execute(sql, params![account, name, now])?;
    db.execute("DELETE FROM tokens WHERE account = $1 AND agent = $2", params![account, name]).map(drop)
}

pub fn record_use(db: &mut dyn Db, account: AccountId, name: &str, now: Timestamp) -> Result<()> {
    let sql = "UPDATE agents SET last_used_at = $3 WHERE account = $1 AND name = $2";
    db.execute(sql, params![account, name, now]).map(drop)
}

/// Refuses a revoked agent. A revocation takes the same lock.
pub fn check_not_revoked(tx: &mut AccountTx<'_>, name: &str) -> Result<std::result::Result<(), Rejection>> {
    let (db, account) = tx.split();
    let is_rejected = !BUILT_IN_AGENTS.contains(&name) && is_revoked(db, account, name)?;
    Ok(if is_rejected {
        Err(Rejection::new(Reason::AgentRevoked, "The owner has revoked this agent."))
    } else {
        Ok(())
    })
}
