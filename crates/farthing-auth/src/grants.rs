//! An owner's consent, and the tokens issued for it.
//!
//! A consent issues a code. The code is exchanged once for an access token and a refresh token, and each refresh token
//! for the next pair. They form one family, which is revoked if one of its tokens is replayed.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_core::Timestamp;
use farthing_core::time::{DAY, HOUR, MINUTE};
use farthing_store::credentials::agents;
use farthing_store::credentials::tokens::{self, Grant, Kind, Token};
use farthing_store::secret::hash_secret;
use farthing_store::{self as store, AccountTx, Db, Durability, accounts};

use super::agents::create_agent;
use crate::tokens::generate_token;
use crate::{AccountAuth, Auth, Client, OwnCaps, RedirectUri, Result, Scopes, Secret};

pub const ACCESS_LIFETIME: Duration = HOUR;
const CODE_LIFETIME: Duration = MINUTE.saturating_mul(5);
const REFRESH_LIFETIME: Duration = DAY.saturating_mul(30);
const MAX_SLUG_CHARS: usize = 24;

/// What an owner has agreed to.
pub struct Consent {
    pub client: Client,
    pub redirect_uri: RedirectUri,
    /// PKCE's S256 challenge.
    pub challenge: String,
    pub resource: String,
    pub scopes: Scopes,
    pub caps: OwnCaps,
}

/// A client's request for tokens.
pub struct TokenRequest<'a> {
    pub client_id: &'a str,
    pub resource: &'a str,
    /// A code or a refresh token.
    pub token: &'a str,
    pub proof: Proof<'a>,
}

pub enum Proof<'a> {
    Code {
        verifier: &'a str,
        redirect_uri: Option<&'a str>,
    },
    /// A host's processes share one refresh token, so it may be exchanged again within `grace` of the first time.
    Refresh {
        grace: Duration,
    },
}

pub struct Tokens {
    pub access: Secret,
    pub refresh: Secret,
    pub scopes: Scopes,
}

impl AccountAuth {
    /// The caps that a client has from an earlier consent.
    pub async fn get_client_caps(&self, client: &Client) -> Result<OwnCaps> {
        let (account, client) = (self.id, hash_secret(&client.id));
        let read = move |db: &mut dyn Db| match agents::find_by_client(db, account, client)? {
            Some(agent) => Ok(accounts::get_limits(db, account, &agent)?.1.caps),
            None => Ok(OwnCaps::default()),
        };
        Ok(self.auth.workspace.store.read(read).await?)
    }

    /// Returns the code. A re-authorized client is the same agent, so its request keys stay valid.
    pub async fn grant_consent(&self, consent: Consent) -> Result<Secret> {
        let (account, now) = (self.id, self.auth.workspace.clock.now());
        let (code, digest) = generate_token();
        let record = move |tx: &mut AccountTx<'_>| {
            let (client, scopes) = (hash_secret(&consent.client.id), consent.scopes);
            let agent = match agents::find_by_client(tx, account, client)? {
                Some(agent) => agents::renew(tx, account, &agent, scopes).map(|()| agent)?,
                None => {
                    let agent = build_agent_name(&consent.client);
                    if let Err(rejection) = create_agent(tx, &agent, Some(client), scopes, now)? {
                        return Ok(Err(rejection));
                    }
                    agent
                }
            };
            accounts::replace_caps(tx, &agent, consent.caps)?;
            let grant = Grant {
                account,
                agent,
                family: digest,
                scopes,
                resource: Some(consent.resource),
                challenge: Some(consent.challenge),
                redirect_uri: Some(consent.redirect_uri.as_str().into()),
            };
            tokens::delete_expired(tx, &grant, now)?;
            tokens::add(tx, digest, Kind::Code, &grant, now, Some(now + CODE_LIFETIME)).map(Ok)
        };
        self.auth.workspace.store.with_account(account, Durability::Synced, record).await??;
        Ok(code)
    }
}

impl Auth {
    /// `None` is OAuth's `invalid_grant`.
    pub async fn exchange_token(&self, trade: TokenRequest<'_>) -> Result<Option<Tokens>> {
        let found = self.find_token(trade.token).await?.filter(|token| trade.is_entitled_to(token));
        let Some(Token { grant, .. }) = found else { return Ok(None) };
        let grace = match trade.proof {
            Proof::Code { .. } => Duration::ZERO,
            Proof::Refresh { grace } => grace,
        };
        let (workspace, digest, now) =
            (self.workspace.name.clone(), hash_secret(trade.token), self.workspace.clock.now());
        let rotate = move |db: &mut dyn Db| {
            // Read again under the lock, since another replica may have exchanged or revoked it meanwhile.
            agents::lock(db, grant.account, &grant.agent)?;
            let Some(token) = tokens::find(db, &workspace, digest, now)? else { return Ok(None) };
            if token.used_at.is_some_and(|first| now.since(first) >= grace) {
                tracing::warn!(agent = grant.agent, "a used {} token came back, so its grant is revoked", token.kind);
                return tokens::remove_family(db, grant.family).map(|()| None);
            }
            tokens::mark_used(db, digest, now)?;
            issue_tokens(db, &Grant { challenge: None, redirect_uri: None, ..grant }, now).map(Some)
        };
        Ok(self.workspace.store.write(Durability::Synced, rotate).await?)
    }

    /// Ends the grant that an OAuth token belongs to. Any other token is left alone.
    pub async fn revoke_grant(&self, token: &str) -> Result<()> {
        let found = self.find_token(token).await?.filter(|token| token.kind != Kind::Bearer);
        let Some(Token { grant, .. }) = found else { return Ok(()) };
        let revoke = move |db: &mut dyn Db| {
            agents::lock(db, grant.account, &grant.agent)?;
            tokens::remove_family(db, grant.family)
        };
        Ok(self.workspace.store.write(Durability::Synced, revoke).await?)
    }
}

impl TokenRequest<'_> {
    fn is_entitled_to(&self, Token { kind, grant, client, .. }: &Token) -> bool {
        let is_proven = match self.proof {
            Proof::Refresh { .. } => *kind == Kind::Refresh,
            Proof::Code { verifier, redirect_uri } => {
                *kind == Kind::Code
                    && grant.challenge == Some(BASE64_URL_SAFE_NO_PAD.encode(hash_secret(verifier)))
                    && redirect_uri.is_none_or(|uri| grant.redirect_uri.as_deref() == Some(uri))
            }
        };
        is_proven && *client == Some(hash_secret(self.client_id)) && grant.resource.as_deref() == Some(self.resource)
    }
}

fn issue_tokens(db: &mut dyn Db, grant: &Grant, now: Timestamp) -> store::Result<Tokens> {
    tokens::delete_expired(db, grant, now)?;
    let mut add = |kind, lifetime| {
        let (secret, digest) = generate_token();
        tokens::add(db, digest, kind, grant, now, Some(now + lifetime)).map(|()| secret)
    };
    let (access, refresh) = (add(Kind::Access, ACCESS_LIFETIME)?, add(Kind::Refresh, REFRESH_LIFETIME)?);
    Ok(Tokens { access, refresh, scopes: grant.scopes })
}

/// Such as `oauth:claude-code-1f2e3d4c`. No bearer's name has a colon, so a client cannot pose as one.
fn build_agent_name(client: &Client) -> String {
    let name = client.name().to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug: String = words.flat_map(|word| word.chars().chain(['-'])).take(MAX_SLUG_CHARS).collect();
    format!("oauth:{slug}{:08x}", rand::random::<u32>())
}
