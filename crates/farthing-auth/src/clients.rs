//! OAuth clients: those that register here, and those whose id is the URL of their metadata.
//!
//! Registration stores nothing. The id is the encrypted metadata, so an unauthenticated client cannot fill the
//! database or evict a client that is waiting for consent.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_core::outcome::Rejection;
use farthing_core::text::to_single_line;
use farthing_core::time::MINUTE;
use farthing_http::{Request, RequestCredentials, read_up_to};
use farthing_store::credentials::documents;
use farthing_store::secret::hash_secret;
use farthing_store::{Db, Durability};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{AccountAuth, Auth, RedirectUri, Result};

const MAX_NAME_CHARS: usize = 60;
/// They travel in the client's id, and so in URLs.
const MAX_REDIRECT_BYTES: usize = 1000;
const MAX_DOCUMENT_BYTES: usize = 16 << 10;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const DOCUMENT_LIFETIME: Duration = MINUTE.saturating_mul(10);

/// A client's self-declared metadata (RFC 7591).
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ClientMetadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_name: Option<String>,
    pub redirect_uris: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub id: String,
    pub metadata: ClientMetadata,
    /// The host that serves its metadata document: the only verified attribute of a client.
    pub publisher: Option<String>,
}

impl Client {
    /// One line, which the client has chosen itself.
    pub fn name(&self) -> String {
        let name = to_single_line(self.metadata.client_name.as_deref().unwrap_or_default(), MAX_NAME_CHARS);
        if name.is_empty() { "Unnamed client".into() } else { name }
    }

    /// `requested` if it is registered. A client with a single redirect URI may omit it.
    pub fn resolve_redirect_uri(&self, requested: Option<&str>) -> Option<RedirectUri> {
        let registered = &self.metadata.redirect_uris;
        let only = registered.first().filter(|_| registered.len() == 1).map(String::as_str);
        let requested: RedirectUri = requested.or(only)?.parse().ok()?;
        registered
            .iter()
            .filter_map(|uri| uri.parse::<RedirectUri>().ok())
            .any(|uri| uri.matches_redirect(&requested))
            .then_some(requested)
    }
}

impl Auth {
    /// An error is about the redirect URIs.
    pub fn register_client(&self, mut metadata: ClientMetadata) -> std::result::Result<Client, Rejection> {
        let uris = &metadata.redirect_uris;
        if uris.is_empty() || uris.iter().map(String::len).sum::<usize>() > MAX_REDIRECT_BYTES {
            let why = format!("give at least one, and at most {MAX_REDIRECT_BYTES} bytes in all");
            return Err(Rejection::invalid("redirect_uris", why));
        }
        if let Some(why) = uris.iter().find_map(|uri| uri.parse::<RedirectUri>().err()) {
            return Err(Rejection::invalid("redirect_uris", why));
        }
        metadata.client_name = metadata.client_name.map(|name| to_single_line(&name, MAX_NAME_CHARS));
        let id = BASE64_URL_SAFE_NO_PAD
            .encode(self.workspace.master_key.encrypt_json(&self.get_client_purpose(), &metadata));
        Ok(Client { id, metadata, publisher: None })
    }

    fn decode_registered_client(&self, id: &str) -> Option<Client> {
        let encrypted = BASE64_URL_SAFE_NO_PAD.decode(id).ok()?;
        let metadata = self.workspace.master_key.decrypt_json(&self.get_client_purpose(), &encrypted).ok()?;
        Some(Client { id: id.into(), metadata, publisher: None })
    }

    fn get_client_purpose(&self) -> String {
        format!("oauth client of {}", self.workspace.name)
    }

    async fn fetch_document(&self, url: &Url) -> std::result::Result<Vec<u8>, Rejection> {
        let accept = [("accept".into(), "application/json".into())];
        let request = Request::new(url.as_str(), None, &accept, None)?;
        let fetch = async {
            let sent = self.http.send_without_redirects(&request, RequestCredentials::default()).await;
            let mut response = sent.map_err(|failure| failure.rejection)?.response;
            if response.status() != StatusCode::OK {
                return Err(invalid_document_error(format!("answered {}", response.status())));
            }
            let mut body = Vec::new();
            let is_whole = read_up_to(&mut response, &mut body, MAX_DOCUMENT_BYTES).await.unwrap_or(false);
            is_whole
                .then_some(body)
                .ok_or_else(|| invalid_document_error(format!("is cut off, or over {MAX_DOCUMENT_BYTES} bytes")))
        };
        tokio::time::timeout(FETCH_TIMEOUT, fetch)
            .await
            .map_err(|_| invalid_document_error("did not arrive in time"))?
    }
}

impl AccountAuth {
    /// The client that asks this account's owner for consent. Only an owner can so make the wallet fetch a document.
    pub async fn resolve_client(&self, id: &str) -> Result<Client> {
        match Url::parse(id) {
            Ok(url) => self.load_published_client(id, &url).await,
            Err(_) => Ok(self.auth.decode_registered_client(id).ok_or_else(|| {
                Rejection::invalid(
                    "client_id",
                    "no such client is registered; remove this server from it and add it again",
                )
            })?),
        }
    }

    async fn load_published_client(&self, id: &str, url: &Url) -> Result<Client> {
        if url.as_str() != id || url.path() == "/" || url.fragment().is_some() || url.authority().contains('@') {
            return Err(Rejection::invalid("client_id", "expected a plain HTTPS URL with a path").into());
        }
        let (workspace, account, digest) = (&self.auth.workspace, self.id, hash_secret(id));
        let now = workspace.clock.now();
        if let Some(document) = workspace.store.read(move |db| documents::get(db, account, digest, now)).await? {
            return Ok(read_document(url, &document)?);
        }
        let document = self.auth.fetch_document(url).await?;
        let client = read_document(url, &document)?;
        let keep = move |db: &mut dyn Db| {
            documents::delete_expired(db, account, now)?;
            documents::put(db, account, digest, &document, now + DOCUMENT_LIFETIME)
        };
        workspace.store.write(Durability::Buffered, keep).await?;
        Ok(client)
    }
}

fn read_document(url: &Url, bytes: &[u8]) -> std::result::Result<Client, Rejection> {
    #[derive(Deserialize)]
    struct Document {
        client_id: String,
        #[serde(flatten)]
        metadata: ClientMetadata,
    }

    let Document { client_id, metadata } = serde_json::from_slice(bytes)
        .map_err(|_| invalid_document_error("is not JSON with client_id and redirect_uris"))?;
    if client_id != url.as_str() {
        return Err(invalid_document_error("names another client_id"));
    }
    Ok(Client { id: client_id, metadata, publisher: Some(url.authority().into()) })
}

fn invalid_document_error(what: impl std::fmt::Display) -> Rejection {
    Rejection::invalid("client_id", format!("its metadata document {what}"))
}
