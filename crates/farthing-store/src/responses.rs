//! Sellers' responses, in parts, so that neither storing nor paging holds a whole one in memory.

use farthing_core::Timestamp;

use super::accounts::AccountId;
use super::sql::{SqlValue, params};
use super::{Db, Result};

/// A response's metadata and its first part.
#[derive(Clone, Debug)]
pub struct ResponseRecord {
    pub id: String,
    pub agent: String,
    pub resource: String,
    pub status: u16,
    /// As the seller gave it.
    pub content_type: Option<String>,
    /// The length of the whole body in bytes.
    pub size: usize,
    pub head: Vec<u8>,
}

/// Deleting in small transactions keeps the write lock free for payments.
const DELETE_BATCH_SIZE: usize = 64;

/// The maximum total size of an account's free responses. The oldest are evicted first.
const MAX_FREE_BYTES: usize = 256 << 20;
/// The condition of the index `answers_free`.
const FREE: &str = "expires_at IS NOT NULL AND is_complete = 1";
const INSERT: &str =
    "INSERT INTO answers (account, id, agent, resource, status, content_type, size, expires_at, head, is_complete)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (account, id)";

fn insert(
    db: &mut dyn Db,
    on_conflict: &str,
    account: AccountId,
    response: &ResponseRecord,
    expires_at: Option<Timestamp>,
    is_complete: bool,
) -> Result<()> {
    let ResponseRecord { id, agent, resource, status, content_type, size, head } = response;
    let params =
        params![account, *id, *agent, *resource, *status, *content_type, *size, expires_at, *head, is_complete];
    db.execute(&[INSERT, on_conflict].concat(), params).map(drop)
}

/// Adds a response that is still being downloaded. It is not read, evicted or pruned, and expires unless it is completed.
pub fn put_incomplete(
    db: &mut dyn Db,
    account: AccountId,
    response: &ResponseRecord,
    expires_at: Timestamp,
) -> Result<()> {
    insert(db, " DO NOTHING", account, response, Some(expires_at), false)
}

/// Writes or completes a response. One without an expiry is kept until it is pruned.
pub fn put(
    db: &mut dyn Db,
    account: AccountId,
    response: &ResponseRecord,
    expires_at: Option<Timestamp>,
) -> Result<()> {
    insert(
        db,
        " DO UPDATE SET size = $7, expires_at = $8, head = $9, is_complete = $10",
        account,
        response,
        expires_at,
        true,
    )
}

/// Evicts the account's oldest free responses until `size` more bytes fit within `MAX_FREE_BYTES`.
pub fn evict_free(db: &mut dyn Db, account: AccountId, size: usize) -> Result<()> {
    let sql = format!("SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM answers WHERE account = $1 AND {FREE}");
    let mut total_size = db.value::<usize>(&sql, params![account])?.unwrap_or(0) + size;
    while total_size > MAX_FREE_BYTES {
        let Some(evicted_size) =
            delete(db, &format!("account = $2 AND {FREE} ORDER BY id"), params![1usize, account])?.pop()
        else {
            break;
        };
        total_size = total_size.saturating_sub(evicted_size);
    }
    Ok(())
}

pub fn delete_incomplete(db: &mut dyn Db, account: AccountId, id: &str) -> Result<()> {
    delete(db, "account = $2 AND id = $3 AND is_complete = 0", params![1usize, account, id]).map(drop)
}

pub fn put_part(db: &mut dyn Db, response: &str, part: usize, bytes: &[u8]) -> Result<()> {
    let sql =
        "INSERT INTO answer_parts (answer, part, bytes) VALUES ($1, $2, $3) ON CONFLICT (answer, part) DO NOTHING";
    db.execute(sql, params![response, part, bytes]).map(drop)
}

pub fn get(db: &mut dyn Db, account: AccountId, id: &str, now: Timestamp) -> Result<Option<ResponseRecord>> {
    let sql = "SELECT id, agent, resource, status, content_type, size, head FROM answers
               WHERE account = $1 AND id = $2 AND is_complete = 1 AND (expires_at IS NULL OR expires_at > $3)";
    db.one(sql, params![account, id, now], |row| {
        Ok(ResponseRecord {
            id: row.take()?,
            agent: row.take()?,
            resource: row.take()?,
            status: row.take()?,
            content_type: row.take()?,
            size: row.take()?,
            head: row.take()?,
        })
    })
}

pub fn get_part(db: &mut dyn Db, response: &str, part: usize) -> Result<Option<Vec<u8>>> {
    db.value("SELECT bytes FROM answer_parts WHERE answer = $1 AND part = $2", params![response, part])
}

/// Deletes some of the account's responses from before `before_id`. Returns the size of each; an empty result means done.
pub fn delete_older(db: &mut dyn Db, account: AccountId, before_id: &str) -> Result<Vec<usize>> {
    delete(db, "account = $2 AND id < $3 AND is_complete = 1", params![DELETE_BATCH_SIZE, account, before_id])
}

/// Deletes some of the free responses that have expired. Returns the size of each; an empty result means done.
pub fn delete_expired(db: &mut dyn Db, now: Timestamp) -> Result<Vec<usize>> {
    delete(db, "expires_at <= $2", params![DELETE_BATCH_SIZE, now])
}

fn delete(db: &mut dyn Db, condition: &str, params: &[SqlValue<'_>]) -> Result<Vec<usize>> {
    let sql = format!("SELECT account, id, size FROM answers WHERE {condition} LIMIT $1");
    let selected_rows: Vec<(AccountId, String, usize)> =
        db.all(&sql, params, |row| Ok((row.take()?, row.take()?, row.take()?)))?;
    for (account, id, _) in &selected_rows {
        db.execute("DELETE FROM answer_parts WHERE answer = $1", params![*id])?;
        db.execute("DELETE FROM answers WHERE account = $1 AND id = $2", params![*account, *id])?;
    }
    Ok(selected_rows.into_iter().map(|(_, _, size)| size).collect())
}
