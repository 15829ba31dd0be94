//! A cache of client ID metadata documents, so that every replica decides on the one that the owner saw.

use farthing_core::Timestamp;

use crate::accounts::AccountId;
use crate::secret::Digest;
use crate::sql::params;
use crate::{Db, Result};

pub fn get(db: &mut dyn Db, account: AccountId, client: Digest, now: Timestamp) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT document FROM client_documents WHERE account = $1 AND client = $2 AND expires_at > $3";
    db.value(sql, params![account, client, now])
}

pub fn delete_expired(db: &mut dyn Db, account: AccountId, now: Timestamp) -> Result<()> {
    db.execute("DELETE FROM client_documents WHERE account = $1 AND expires_at <= $2", params![account, now]).map(drop)
}

pub fn put(db: &mut dyn Db, account: AccountId, client: Digest, document: &[u8], expires_at: Timestamp) -> Result<()> {
    let sql = "INSERT INTO client_documents (account, client, document, expires_at) VALUES ($1, $2, $3, $4)
               ON CONFLICT (account, client) DO NOTHING";
    db.execute(sql, params![account, client, document, expires_at]).map(drop)
}
