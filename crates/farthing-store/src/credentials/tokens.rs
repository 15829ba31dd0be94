//! Tokens, each under its SHA-256.

use farthing_core::Timestamp;

use crate::accounts::AccountId;
use crate::credentials::Scopes;
use crate::secret::Digest;
use crate::sql::{params, stored_by_name};
use crate::{Db, Result};

/// However fast a client refreshes, its family holds no more rows than this.
const MAX_FAMILY_SIZE: usize = 2000;

farthing_core::named_enum! {
    pub enum Kind {
        Bearer = "bearer",
        Code = "code",
        Access = "access",
        Refresh = "refresh",
    }
}

stored_by_name!(Kind);

/// A token's authorization, which the tokens that it is exchanged for inherit.
#[derive(Clone)]
pub struct Grant {
    pub account: AccountId,
    pub agent: String,
    pub family: Digest,
    pub scopes: Scopes,
    /// The audience. A personal bearer is valid at any address of its workspace.
    pub resource: Option<String>,
    pub challenge: Option<String>,
    pub redirect_uri: Option<String>,
}

pub struct Token {
    pub kind: Kind,
    pub grant: Grant,
    pub client: Option<Digest>,
    /// When it was first exchanged.
    pub used_at: Option<Timestamp>,
}

pub fn add(
    db: &mut dyn Db,
    digest: Digest,
    kind: Kind,
    grant: &Grant,
    now: Timestamp,
    expires_at: Option<Timestamp>,
) -> Result<()> {
    let sql = "INSERT INTO tokens
                   (digest, kind, account, agent, family, scopes, resource, challenge, redirect_uri, created_at, expires_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
    let Grant { account, agent, family, scopes, resource, challenge, redirect_uri } = grant.clone();
    let scopes = scopes.to_string();
    db.execute(
        sql,
        params![digest, kind, account, agent, family, scopes, resource, challenge, redirect_uri, now, expires_at],
    )
    .map(drop)
}

/// A token of this workspace that has not expired.
pub fn find(db: &mut dyn Db, workspace: &str, digest: Digest, now: Timestamp) -> Result<Option<Token>> {
    let sql =
        "SELECT kind, tokens.account, agent, family, tokens.scopes, resource, challenge, redirect_uri, client, used_at
               FROM tokens
               JOIN accounts ON accounts.id = tokens.account
               JOIN agents ON agents.account = tokens.account AND agents.name = tokens.agent
               WHERE digest = $1 AND workspace = $2 AND (expires_at IS NULL OR expires_at > $3)";
    db.one(sql, params![digest, workspace, now], |row| {
        Ok(Token {
            kind: row.take()?,
            grant: Grant {
                account: row.take()?,
                agent: row.take()?,
                family: row.take()?,
                scopes: row.take()?,
                resource: row.take()?,
                challenge: row.take()?,
                redirect_uri: row.take()?,
            },
            client: row.take()?,
            used_at: row.take()?,
        })
    })
}

pub fn mark_used(db: &mut dyn Db, digest: Digest, now: Timestamp) -> Result<()> {
    db.execute("UPDATE tokens SET used_at = $2 WHERE digest = $1 AND used_at IS NULL", params![digest, now]).map(drop)
}

pub fn remove_family(db: &mut dyn Db, family: Digest) -> Result<()> {
    db.execute("DELETE FROM tokens WHERE family = $1", params![family]).map(drop)
}

/// Drops the agent's expired tokens, and the oldest of a family that has grown too large.
pub fn delete_expired(db: &mut dyn Db, grant: &Grant, now: Timestamp) -> Result<()> {
    let expired = "DELETE FROM tokens WHERE account = $1 AND agent = $2 AND expires_at <= $3";
    db.execute(expired, params![grant.account, grant.agent, now])?;
    let surplus = "DELETE FROM tokens WHERE family = $1 AND created_at <
                       (SELECT created_at FROM tokens WHERE family = $1 ORDER BY created_at DESC LIMIT 1 OFFSET $2)";
    db.execute(surplus, params![grant.family, MAX_FAMILY_SIZE]).map(drop)
}
