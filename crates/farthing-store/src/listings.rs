//! The local copy of the catalogues, and the sync state of each.

use farthing_core::Timestamp;

use super::sql::{Row, params};
use super::{Db, Result};

/// Small transactions keep the write lock free for payments.
pub const WRITE_BATCH_SIZE: usize = 100;
const SERVICE_BATCH_SIZE: usize = 500;

/// A row of `catalogues`, whose definition explains the fields.
#[derive(Clone, Debug, Default)]
pub struct SyncState {
    pub revision: i64,
    pub is_loaded: bool,
    pub pass_began_at: Timestamp,
    pub next_offset: u64,
    pub due_at: Timestamp,
    pub holder: Option<i64>,
    pub claimed_at: Timestamp,
    pub advanced_at: Timestamp,
    pub failures: u16,
    pub problem: Option<String>,
}

/// One catalogue's listing of a service.
pub struct StoredListing {
    pub service: i64,
    pub catalogue: i64,
    pub json: String,
}

pub fn get_sync_state(db: &mut dyn Db, catalogue: i64) -> Result<Option<SyncState>> {
    let sql =
        "SELECT revision, is_loaded, pass_began_at, next_offset, due_at, holder, claimed_at, advanced_at, failures,
                   problem FROM catalogues WHERE id = $1";
    db.one(sql, params![catalogue], |row| {
        Ok(SyncState {
            revision: row.take()?,
            is_loaded: row.take()?,
            pass_began_at: row.take()?,
            next_offset: row.take()?,
            due_at: row.take()?,
            holder: row.take()?,
            claimed_at: row.take()?,
            advanced_at: row.take()?,
            failures: row.take()?,
            problem: row.take()?,
        })
    })
}

/// Takes the lease on a catalogue that is due or new. Of processes that try together, one gets it.
pub fn claim(
    db: &mut dyn Db,
    catalogue: i64,
    holder: i64,
    now: Timestamp,
    until: Timestamp,
) -> Result<Option<SyncState>> {
    let sql = "INSERT INTO catalogues (id, holder, claimed_at, advanced_at, due_at, revision, is_loaded, pass_began_at,
                   next_offset, failures) VALUES ($1, $2, $3, $3, $4, 0, 0, 0, 0, 0)
               ON CONFLICT (id) DO UPDATE SET holder = $2, claimed_at = $3, advanced_at = $3, due_at = $4
               WHERE catalogues.due_at <= $3";
    if db.execute(sql, params![catalogue, holder, now, until])? == 0 { Ok(None) } else { get_sync_state(db, catalogue) }
}

/// Extends a lease. Returns whether `holder` still has it.
pub fn renew(db: &mut dyn Db, catalogue: i64, holder: i64, until: Timestamp) -> Result<bool> {
    let sql = "UPDATE catalogues SET due_at = $3 WHERE id = $1 AND holder = $2";
    Ok(db.execute(sql, params![catalogue, holder, until])? > 0)
}

/// Records progress, unless `holder` has lost the lease.
pub fn save(db: &mut dyn Db, catalogue: i64, holder: i64, reading: &SyncState) -> Result<()> {
    let sql = "UPDATE catalogues SET revision = $3, is_loaded = $4, pass_began_at = $5, next_offset = $6,
                   advanced_at = $7, failures = $8, problem = $9 WHERE id = $1 AND holder = $2";
    let SyncState { revision, is_loaded, pass_began_at, next_offset, advanced_at, failures, problem, .. } = reading;
    db.execute(
        sql,
        params![
            catalogue,
            holder,
            *revision,
            *is_loaded,
            *pass_began_at,
            *next_offset,
            *advanced_at,
            *failures,
            *problem
        ],
    )
    .map(drop)
}

pub fn release(db: &mut dyn Db, catalogue: i64, holder: i64, due_at: Timestamp) -> Result<()> {
    let sql = "UPDATE catalogues SET holder = NULL, due_at = $3 WHERE id = $1 AND holder = $2";
    db.execute(sql, params![catalogue, holder, due_at]).map(drop)
}

pub fn put(db: &mut dyn Db, listing: &StoredListing, seen_at: Timestamp) -> Result<()> {
    let sql = "INSERT INTO listings (service, catalogue, seen_at, listing) VALUES ($1, $2, $3, $4)
               ON CONFLICT (service, catalogue) DO UPDATE SET seen_at = $3, listing = $4";
    db.execute(sql, params![listing.service, listing.catalogue, seen_at, listing.json]).map(drop)
}

/// Deletes some of the listings that were last seen before `time`. Returns how many; an empty result means done.
pub fn delete_unseen(db: &mut dyn Db, catalogue: i64, time: Timestamp) -> Result<u64> {
    let sql = "DELETE FROM listings WHERE catalogue = $1
               AND service IN (SELECT service FROM listings WHERE catalogue = $1 AND seen_at < $2 LIMIT $3)";
    db.execute(sql, params![catalogue, time, WRITE_BATCH_SIZE])
}

/// Every catalogue's listing of one service.
pub fn list_for_service(db: &mut dyn Db, service: i64) -> Result<Vec<StoredListing>> {
    db.all("SELECT service, catalogue, listing FROM listings WHERE service = $1", params![service], read)
}

/// Every catalogue's listings of the next few services, in order. An empty result means done.
pub fn list_after(db: &mut dyn Db, service: i64) -> Result<Vec<StoredListing>> {
    let sql = "SELECT service, catalogue, listing FROM listings WHERE service > $1 AND service <= (
                   SELECT MAX(service) FROM (SELECT service FROM listings WHERE service > $1 ORDER BY service LIMIT $2) AS batch
               ) ORDER BY service";
    db.all(sql, params![service, SERVICE_BATCH_SIZE], read)
}

fn read(row: &mut Row<'_>) -> Result<StoredListing> {
    Ok(StoredListing { service: row.take()?, catalogue: row.take()?, json: row.take()? })
}
