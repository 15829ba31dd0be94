//! Creates agents' tokens, and finds the agent that holds one.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_core::names::{OPERATOR_AGENT, OWNER_ACCOUNT, TRANSFERS_AGENT};
use farthing_store::Durability;
use farthing_store::accounts::{self, AccountId};
use farthing_store::credentials::tokens::{self, Kind, Token};
use farthing_store::credentials::{Scope, Scopes, agents};
use farthing_store::secret::{Digest, Secret, hash_secret};
use subtle::ConstantTimeEq;

use crate::{Auth, AuthConfig, Result};

/// Lets a secret scanner recognise a token that has leaked.
pub(crate) const PREFIX: &str = "farthing_";

/// An agent that has presented a valid token.
#[derive(Clone)]
pub struct Principal {
    pub account: AccountId,
    pub agent: String,
    pub scopes: Scopes,
}

impl Auth {
    /// The holder of `token`, if it is valid at `resource`. An error means that the store is unavailable.
    pub async fn authenticate(&self, token: &str, resource: &str) -> Result<Option<Principal>> {
        if let Some((agent, scopes)) = match_operator_bearer(&self.config, token) {
            let workspace = self.workspace.name.clone();
            let owner = self.workspace.store.read(move |db| accounts::find(db, &workspace, OWNER_ACCOUNT)).await?;
            return Ok(owner.map(|account| Principal { account, agent: agent.into(), scopes }));
        }
        let is_valid = |token: &Token| {
            matches!(token.kind, Kind::Bearer | Kind::Access)
                && token.grant.resource.as_ref().is_none_or(|bound| bound == resource)
        };
        let grant = self.find_token(token).await?.filter(is_valid).map(|token| token.grant);
        Ok(grant.map(|grant| Principal { account: grant.account, agent: grant.agent, scopes: grant.scopes }))
    }

    /// Stores the time of `principal`'s last use, in the background. It is a write, so callers rate-limit it.
    pub fn record_use(&self, principal: &Principal) {
        let (store, now) = (self.workspace.store.clone(), self.workspace.clock.now());
        let Principal { account, agent, .. } = principal.clone();
        self.workspace.tasks.spawn(async move {
            if let Err(error) =
                store.write(Durability::Buffered, move |db| agents::record_use(db, account, &agent, now)).await
            {
                tracing::debug!("a token's last use was not stored: {error}");
            }
        });
    }

    pub(crate) async fn find_token(&self, token: &str) -> Result<Option<Token>> {
        if !token.starts_with(PREFIX) {
            return Ok(None);
        }
        let (workspace, digest, now) = (self.workspace.name.clone(), hash_secret(token), self.workspace.clock.now());
        Ok(self.workspace.store.read(move |db| tokens::find(db, &workspace, digest, now)).await?)
    }
}

/// The bearer with fewer scopes is tried first, so that one value in both settings cannot spend.
fn match_operator_bearer(config: &AuthConfig, token: &str) -> Option<(&'static str, Scopes)> {
    let bearers = [
        (&config.transfers_bearer, TRANSFERS_AGENT, Scope::Transfers.into()),
        (&config.operator_bearer, OPERATOR_AGENT, Scopes::ALL),
    ];
    let is_match = |bearer: &Secret| bool::from(hash_secret(bearer).ct_eq(&hash_secret(token)));
    bearers
        .into_iter()
        .find(|(bearer, ..)| bearer.as_ref().is_some_and(is_match))
        .map(|(_, name, scopes)| (name, scopes))
}

pub(crate) fn generate_token() -> (Secret, Digest) {
    let token = Secret::new(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())));
    let digest = hash_secret(&token);
    (token, digest)
}
