//! Idempotent creation of a bearer, for a form that a browser may submit twice and whose first response it discards.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_core::time::MINUTE;
use farthing_store::secret::hash_secret;

use crate::tokens::PREFIX;
use crate::{AccountAuth, Error, OwnCaps, Result, Scopes, Secret};

/// How long after a bearer's creation the same seed returns its token again.
const REPEAT_WINDOW: Duration = MINUTE;

impl AccountAuth {
    /// Like [`AccountAuth::create_bearer`], with the token derived from `seed`. The seed must be unguessable, and must
    /// differ whenever `name`, `scopes` or `caps` differ.
    pub async fn create_bearer_from_seed(
        &self,
        name: &str,
        scopes: Scopes,
        caps: OwnCaps,
        seed: [u8; 32],
    ) -> Result<Secret> {
        let token = Secret::new(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(seed)));
        match self.insert_bearer(name, scopes, caps, hash_secret(&token)).await {
            Err(Error::Rejected(_)) if self.is_recent_bearer(name, &token).await? => Ok(token),
            result => result.map(|()| token),
        }
    }

    async fn is_recent_bearer(&self, name: &str, token: &str) -> Result<bool> {
        let Some(stored) = self.auth.find_token(token).await? else { return Ok(false) };
        let window_start = self.auth.workspace.clock.now() - REPEAT_WINDOW;
        Ok(stored.grant.account == self.id
            && stored.grant.agent == name
            && self
                .list_agent_records()
                .await?
                .iter()
                .any(|record| record.name == name && record.created_at > window_start))
    }
}
