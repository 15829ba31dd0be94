//! Requests to sellers: only to addresses that agents may call, and with secrets that stay at their origin.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Method, StatusCode};
use reqwest::{ClientBuilder, Response};
use url::Url;

use crate::address::{Access, AllowedHost, classify_access};
use crate::client::{Clients, Transport};
use crate::request::{Request, parse_url};
use crate::resolver::{NotPublic, PublicResolver};

const MAX_REDIRECTS: usize = 5;
/// An official seller may delay its response for its handler and two facilitator calls of 90 s.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct OutboundClient {
    allowed: Vec<AllowedHost>,
    listed: Clients,
    public: Clients,
}

/// A seller's final response, with its body still to be read.
pub struct Exchange {
    pub response: Response,
    /// The request that produced this response, if redirects changed it.
    pub redirected: Option<Request>,
    /// The headers of the first redirect, where a receipt may be.
    pub first_headers: Option<HeaderMap>,
}

/// The wallet's credential headers. They are dropped permanently once a redirect leaves their scope.
#[derive(Clone, Default)]
pub struct RequestCredentials<'a> {
    /// For the origin of the request.
    pub headers: HeaderMap,
    /// For the URLs that the filter accepts.
    pub session: Option<(&'a UrlFilter<'a>, HeaderMap)>,
}

type UrlFilter<'a> = dyn Fn(&Url) -> bool + Sync + 'a;

/// A request that got no response.
pub struct SendError {
    pub rejection: Rejection,
    /// Whether it is certain that the seller has not seen it.
    pub not_sent: bool,
}

/// A failure after the request has been sent.
impl From<Rejection> for SendError {
    fn from(rejection: Rejection) -> Self {
        Self { rejection, not_sent: false }
    }
}

/// A proxy would resolve names itself, out of reach of the address rules.
fn disable_proxy(builder: ClientBuilder) -> ClientBuilder {
    builder.no_proxy().timeout(EXCHANGE_TIMEOUT)
}

impl OutboundClient {
    pub fn new(allowed: Vec<AllowedHost>) -> Self {
        let public = Clients::new(|builder| disable_proxy(builder).https_only(true).dns_resolver(PublicResolver));
        Self { allowed, listed: Clients::new(disable_proxy), public }
    }

    pub fn with_transport(transport: &Arc<dyn Transport>, allowed: Vec<AllowedHost>) -> Self {
        Self {
            allowed,
            listed: Clients::with_transport(transport.clone()),
            public: Clients::with_transport(transport.clone()),
        }
    }

    /// Sends `request` with the wallet's own `secrets` among its headers, and follows redirects.
    pub async fn send(&self, request: &Request, mut secrets: RequestCredentials<'_>) -> Result<Exchange, SendError> {
        let (mut redirected, mut first_headers) = (None, None);
        for hop in 0..=MAX_REDIRECTS {
            let current = redirected.as_ref().unwrap_or(request);
            secrets.session.take_if(|(covers, _)| !covers(&current.url));
            let sent = self.send_once(current, secrets.clone()).await;
            let response = sent.map_err(|failure| SendError { not_sent: failure.not_sent && hop == 0, ..failure })?;
            let Some(next) = redirect(current, &response) else {
                return Ok(Exchange { response, redirected, first_headers });
            };
            if next.url.origin() != current.url.origin() {
                secrets.headers.clear();
            }
            first_headers.get_or_insert_with(|| response.headers().clone());
            redirected = Some(next);
        }
        let message = format!("The seller redirected more than {MAX_REDIRECTS} times. Check the URL.");
        Err(Rejection::new(Reason::HttpError, message).into())
    }

    /// Like [`Self::send`], but returns a redirect without following it.
    pub async fn send_without_redirects(
        &self,
        request: &Request,
        secrets: RequestCredentials<'_>,
    ) -> Result<Exchange, SendError> {
        Ok(Exchange { response: self.send_once(request, secrets).await?, redirected: None, first_headers: None })
    }

    async fn send_once(&self, request: &Request, secrets: RequestCredentials<'_>) -> Result<Response, SendError> {
        let url = &request.url;
        let clients = match classify_access(url, &self.allowed) {
            Access::Listed => &self.listed,
            Access::Public => &self.public,
            Access::Refused => return Err(not_allowed_error(url)),
        };
        let mut outgoing = reqwest::Request::new(request.method.clone(), url.clone());
        *outgoing.headers_mut() = request.headers.clone();
        outgoing.headers_mut().extend(secrets.headers);
        if let Some((_, headers)) = secrets.session.filter(|(covers, _)| covers(url)) {
            outgoing.headers_mut().extend(headers);
        }
        if !request.body.is_empty() {
            *outgoing.body_mut() = Some(request.body.clone().into());
        } else if matches!(request.method, Method::POST | Method::PUT | Method::PATCH) {
            outgoing.headers_mut().insert(http::header::CONTENT_LENGTH, 0.into());
        }
        clients.execute(outgoing).await.map_err(|failure| {
            let first_cause = failure.source.as_ref().and_then(|error| error.source());
            if std::iter::successors(first_cause, |&cause| cause.source()).any(|cause| cause.is::<NotPublic>()) {
                return not_allowed_error(url);
            }
            SendError { rejection: unreachable_error(url, &failure.cause), not_sent: failure.not_sent }
        })
    }
}

/// The request that a redirect asks for, as a browser would make it. The caller's headers stay at their origin.
fn redirect(request: &Request, response: &Response) -> Option<Request> {
    let becomes_get = match response.status() {
        StatusCode::SEE_OTHER => request.method != Method::HEAD,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method == Method::POST,
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => false,
        _ => return None,
    };
    let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
    let mut next = Request { url: parse_url(request.url.join(location).ok()?.as_str()).ok()?, ..request.clone() };
    if next.url.origin() != request.url.origin() {
        next.headers = next.headers.remove(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value)).into_iter().collect();
    }
    if becomes_get {
        next.method = Method::GET;
        next.body.clear();
        next.headers.remove(CONTENT_TYPE);
    }
    Some(next)
}

fn not_allowed_error(url: &Url) -> SendError {
    let message = format!(
        "Agents may call public HTTPS addresses only, and {} is not one. The owner can add {} to FARTHING_ALLOW_HOSTS.",
        url.origin().ascii_serialization(),
        url.authority(),
    );
    SendError { rejection: Rejection::new(Reason::HostNotAllowed, message), not_sent: true }
}

pub fn unreachable_error(url: &Url, cause: &str) -> Rejection {
    Rejection::new(
        Reason::Unreachable,
        format!("No answer from {} ({cause}). Check the URL, or try again.", url.authority()),
    )
}
