//! Paying once for many calls. A session's token never leaves its scope, and is in no result or log.

mod open;

use farthing_core::outcome::Rejection;
use farthing_core::{Reason, Timestamp};
use farthing_protocol::redaction::SecretMask;
use farthing_protocol::session::{self, Claims, Scope, Token};
use farthing_store::sessions::{Session, SessionTerms};
use farthing_store::{Durability, StoreError, sessions};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use url::Url;
use uuid::Uuid;

pub(crate) use self::open::{complete_session, store_session_order};
use crate::{Access, Account, Agent, Order, Report, Result, Wallet};

const BAR_CELLS: u64 = 10;
const SHOWN_SIGNATURE_BYTES: usize = 4;

/// Sessions as callers see them.
#[derive(Clone, Debug, Serialize)]
pub struct SessionList {
    pub sessions: Vec<SessionStatus>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SessionStatus {
    pub session_id: String,
    pub endpoint: Url,
    pub scope: Scope,
    pub label: Option<String>,
    pub expires_at: Timestamp,
    pub seconds_left: u64,
    pub ttl_bar: String,
    pub calls: u64,
    pub transaction: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_version: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature_prefix: Option<String>,
}

/// For sellers: what a token says, if its wallet signed it and it has not expired. Whether that wallet made the
/// payment, and whether the scope covers a request ([`Scope::covers`]), are for the seller to check.
pub fn verify_session_token(token: &str, now: Timestamp) -> std::result::Result<Claims, &'static str> {
    let Token { message, claims, signature } = Token::parse(token).ok_or("it is not a session token")?;
    let signer = farthing_signer::recover_message_signer(&message, &signature);
    if !signer.is_some_and(|signer| signer.eq_ignore_ascii_case(&claims.wallet_address)) {
        Err("it was not signed by the wallet that it names, or has been altered")
    } else if claims.version != session::VERSION {
        Err("its version is not clawpay/1.1")
    } else if now.seconds() >= claims.expires_at {
        Err("it has expired")
    } else {
        Ok(claims)
    }
}

fn decrypt_token(session: &Session, wallet: &Wallet) -> Result<(String, Token)> {
    let text: String = wallet.master_key.decrypt_json(&session.id, &session.sealed_token)?;
    let token = Token::parse(&text).ok_or_else(|| StoreError::Damaged("a session's token cannot be read".into()))?;
    Ok((text, token))
}

pub(crate) fn build_session_headers(session: &Session, wallet: &Wallet) -> Result<HeaderMap> {
    let (text, token) = decrypt_token(session, wallet)?;
    let values = [
        (session::TOKEN_HEADER, text),
        (session::WALLET_HEADER, token.claims.wallet_address),
        (session::ID_HEADER, session.id.clone()),
    ];
    Ok(values
        .into_iter()
        .filter_map(|(name, value)| Some((HeaderName::from_static(name), HeaderValue::try_from(value).ok()?)))
        .collect())
}

/// Masks the token's signature, for a seller that echoes it.
pub(crate) fn create_token_mask(session: &Session, wallet: &Wallet) -> Result<SecretMask> {
    Ok(SecretMask::new(&decrypt_token(session, wallet)?.1.signature))
}

fn build_status(session: Session, now: Timestamp) -> SessionStatus {
    let seconds_left = session.expires_at.since(now).as_secs();
    let filled = (seconds_left * BAR_CELLS).div_ceil(session.expires_at.since(session.created_at).as_secs().max(1));
    SessionStatus {
        ttl_bar: (0..BAR_CELLS).map(|cell| if cell < filled { '█' } else { '░' }).collect(),
        session_id: session.id,
        endpoint: session.endpoint,
        scope: session.scope,
        label: session.label,
        expires_at: session.expires_at.max(session.created_at),
        seconds_left,
        calls: session.calls,
        transaction: session.transaction,
        token_version: None,
        signature_prefix: None,
    }
}

impl Agent {
    /// Pays once, and opens a session if the purchase was paid and delivered. Its repeat gets the same session.
    pub async fn start_session(&self, order: Order, terms: SessionTerms) -> Report {
        self.purchase(Order { access: Access::PayForSession(terms), ..order }).await
    }

    /// This agent's live sessions, or the one that is named.
    pub async fn get_session_status(&self, id: Option<&str>) -> Result<SessionList> {
        self.account.list_sessions(id, Some(&self.name)).await
    }

    pub async fn end_session(&self, id: &str) -> Result<()> {
        self.account.end_session(&self.account.session(id, Some(&self.name)).await?.id).await
    }

    /// The named session, if it is live and covers `url`.
    pub(crate) async fn get_covering_session(&self, id: &str, url: &Url) -> Result<Session> {
        let session = self.account.session(id, Some(&self.name)).await?;
        if session.expires_at <= self.wallet().now() {
            return Err(Rejection::new(
                Reason::SessionExpired,
                "The session is over. Start another with x402_session_start.",
            )
            .into());
        }
        if !session.covers(url) {
            let message = format!(
                "The session is for {} ({}), and not for this URL. x402_pay can pay for it.",
                session.endpoint, session.scope
            );
            return Err(Rejection::new(Reason::OutOfScope, message).into());
        }
        Ok(session)
    }

    pub(crate) async fn find_covering_session(&self, url: &Url) -> Result<Option<Session>> {
        let (agent, url, now) = (self.clone(), url.clone(), self.wallet().now());
        Ok(self
            .wallet()
            .store
            .read(move |db| sessions::find_covering(db, agent.account.id, &agent.name, &url, now))
            .await?)
    }

    /// The count is only for show, so a response is not withheld for want of it.
    pub(crate) async fn count_call(&self, session: &Session) {
        let (account, id) = (self.account.id, session.id.clone());
        self.wallet().store.write(Durability::Buffered, move |db| sessions::record_call(db, account, &id)).await.ok();
    }
}

impl Account {
    /// The live sessions of all agents.
    pub async fn list_all_sessions(&self) -> Result<Vec<Session>> {
        self.list_live_sessions(None).await
    }

    /// The same as callers see them, or the one that is named.
    pub async fn get_session_status(&self, id: Option<&str>) -> Result<SessionList> {
        self.list_sessions(id, None).await
    }

    /// Its token is never sent again.
    pub async fn end_session(&self, id: &str) -> Result<()> {
        let (account, id) = (self.id, self.session(id, None).await?.id);
        Ok(self.wallet.store.write(Durability::Synced, move |db| sessions::end(db, account, &id)).await?)
    }

    async fn list_live_sessions(&self, agent: Option<&str>) -> Result<Vec<Session>> {
        let (account, agent, now) = (self.id, agent.map(str::to_owned), self.wallet.now());
        Ok(self.wallet.store.read(move |db| sessions::list_active(db, account, agent.as_deref(), now)).await?)
    }

    async fn list_sessions(&self, id: Option<&str>, agent: Option<&str>) -> Result<SessionList> {
        let now = self.wallet.now();
        let Some(id) = id else {
            return Ok(SessionList {
                sessions: self
                    .list_live_sessions(agent)
                    .await?
                    .into_iter()
                    .map(|session| build_status(session, now))
                    .collect(),
            });
        };
        let session = self.session(id, agent).await?;
        let signature = decrypt_token(&session, &self.wallet)?.1.signature;
        let signature_prefix = signature.get(..SHOWN_SIGNATURE_BYTES).map(|start| format!("0x{}", hex::encode(start)));
        Ok(SessionList {
            sessions: vec![SessionStatus {
                token_version: Some(session::VERSION),
                signature_prefix,
                ..build_status(session, now)
            }],
        })
    }

    async fn session(&self, id: &str, agent: Option<&str>) -> Result<Session> {
        let missing = || Rejection::new(Reason::NotFound, "No session has this id; the status lists them.");
        let (account, id) = (self.id, Uuid::parse_str(id.trim()).map_err(|_| missing())?.to_string());
        let found = self.wallet.store.read(move |db| sessions::get(db, account, &id)).await?;
        Ok(found.filter(|session| agent.is_none_or(|agent| agent == session.agent)).ok_or_else(missing)?)
    }
}
