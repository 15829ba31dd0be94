//! Access that has been paid for.

use std::time::Duration;

use farthing_core::Timestamp;
use farthing_protocol::redaction::mask_credentials;
use farthing_protocol::session::Scope;
use url::Url;

use super::accounts::AccountId;
use super::sql::{SqlValue, params, stored_as, stored_by_name};
use super::{Db, Result};
use crate::AccountTx;

const MAX_LISTED: usize = 500;

/// Access that has been paid for.
#[derive(Clone, Debug)]
pub struct Session {
    pub id: String,
    pub agent: String,
    /// With its credentials masked.
    pub endpoint: Url,
    pub scope: Scope,
    pub label: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub calls: u64,
    pub transaction: String,
    pub sealed_token: Vec<u8>,
}

/// The parameters of a new session.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SessionTerms {
    /// `Prefix` unless given.
    pub scope: Option<Scope>,
    /// `SESSION_TTL_SECONDS` unless given.
    pub ttl: Option<Duration>,
    pub label: Option<String>,
}

impl Session {
    pub fn covers(&self, url: &Url) -> bool {
        self.scope.covers(&self.endpoint, &mask_credentials(url))
    }
}

stored_by_name!(Scope);
stored_as!(Url, Text, |url| url.as_str(), |text| text.parse().ok());

fn select(db: &mut dyn Db, condition: &str, params: &[SqlValue<'_>]) -> Result<Vec<Session>> {
    let sql = format!(
        "SELECT id, agent, endpoint, scope, label, created_at, expires_at, calls, transaction_id, sealed_token
         FROM sessions WHERE account = $1 AND {condition} ORDER BY expires_at DESC LIMIT {MAX_LISTED}"
    );
    db.all(&sql, params, |row| {
        Ok(Session {
            id: row.take()?,
            agent: row.take()?,
            endpoint: row.take()?,
            scope: row.take()?,
            label: row.take()?,
            created_at: row.take()?,
            expires_at: row.take()?,
            calls: row.take()?,
            transaction: row.take()?,
            sealed_token: row.take()?,
        })
    })
}

/// The session of a payment: this one, unless the payment already has one.
pub fn open(tx: &mut AccountTx<'_>, payment: &str, session: &Session) -> Result<Option<Session>> {
    let (db, account) = tx.split();
    let sql =
        "INSERT INTO sessions (account, id, agent, payment, origin, endpoint, scope, label, created_at, expires_at,
                                     calls, transaction_id, sealed_token)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, $11, $12) ON CONFLICT (payment) DO NOTHING";
    let Session { id, agent, endpoint, scope, label, created_at, expires_at, transaction, sealed_token, .. } = session;
    let origin = endpoint.origin().ascii_serialization();
    db.execute(
        sql,
        params![
            account,
            *id,
            *agent,
            payment,
            origin,
            *endpoint,
            *scope,
            *label,
            *created_at,
            *expires_at,
            *transaction,
            *sealed_token
        ],
    )?;
    find_by_payment(db, account, payment)
}

pub fn find_by_payment(db: &mut dyn Db, account: AccountId, payment: &str) -> Result<Option<Session>> {
    Ok(select(db, "payment = $2", params![account, payment])?.pop())
}

/// Records that a purchase is for a session. Its first terms stand.
pub fn put_order(
    db: &mut dyn Db,
    account: AccountId,
    payment: &str,
    encrypted_endpoint: &[u8],
    terms: &SessionTerms,
) -> Result<()> {
    let sql = "INSERT INTO session_orders (account, payment, encrypted_endpoint, scope, ttl_seconds, label)
               VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (account, payment) DO NOTHING";
    let ttl_seconds = terms.ttl.map(|ttl| ttl.as_secs());
    db.execute(sql, params![account, payment, encrypted_endpoint, terms.scope, ttl_seconds, terms.label]).map(drop)
}

/// The encrypted endpoint and the terms of the session that a purchase is for.
pub fn get_order(db: &mut dyn Db, account: AccountId, payment: &str) -> Result<Option<(Vec<u8>, SessionTerms)>> {
    let sql =
        "SELECT encrypted_endpoint, scope, ttl_seconds, label FROM session_orders WHERE account = $1 AND payment = $2";
    db.one(sql, params![account, payment], |row| {
        let (endpoint, scope, ttl_seconds) = (row.take()?, row.take()?, row.take::<Option<u64>>()?);
        Ok((endpoint, SessionTerms { scope, ttl: ttl_seconds.map(Duration::from_secs), label: row.take()? }))
    })
}

pub fn get(db: &mut dyn Db, account: AccountId, id: &str) -> Result<Option<Session>> {
    Ok(select(db, "id = $2", params![account, id])?.pop())
}

/// The agent's longest-lasting session for `url`.
pub fn find_covering(
    db: &mut dyn Db,
    account: AccountId,
    agent: &str,
    url: &Url,
    now: Timestamp,
) -> Result<Option<Session>> {
    let origin = url.origin().ascii_serialization();
    let sessions = select(db, "agent = $2 AND origin = $3 AND expires_at > $4", params![account, agent, origin, now])?;
    Ok(sessions.into_iter().find(|session| session.covers(url)))
}

pub fn list_active(db: &mut dyn Db, account: AccountId, agent: Option<&str>, now: Timestamp) -> Result<Vec<Session>> {
    select(db, "expires_at > $2 AND agent = COALESCE($3, agent)", params![account, now, agent])
}

pub fn record_call(db: &mut dyn Db, account: AccountId, id: &str) -> Result<()> {
    db.execute("UPDATE sessions SET calls = calls + 1 WHERE account = $1 AND id = $2", params![account, id]).map(drop)
}

/// The expiry goes back to the start, so that no clock, however wrong, finds the session live again.
pub fn end(db: &mut dyn Db, account: AccountId, id: &str) -> Result<()> {
    db.execute("UPDATE sessions SET expires_at = 0 WHERE account = $1 AND id = $2", params![account, id]).map(drop)
}

pub fn end_all_of_agent(db: &mut dyn Db, account: AccountId, agent: &str) -> Result<()> {
    db.execute("UPDATE sessions SET expires_at = 0 WHERE account = $1 AND agent = $2", params![account, agent])
        .map(drop)
}
