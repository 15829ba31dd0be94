//! Lazily initialized HTTP clients.

use std::error::Error as _;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::BufMut;
use farthing_core::Timestamp;
use farthing_core::text::to_single_line;
use futures_util::future::BoxFuture;
use reqwest::header::{DATE, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Request, Response, redirect, retry};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_CAUSE_CHARS: usize = 200;
/// A challenge header includes the seller's schemas. HTTP/1 accepts about this size; HTTP/2 defaults to 16 KiB.
const MAX_HEADER_BYTES: u32 = 400 << 10;

type Configure = fn(ClientBuilder) -> ClientBuilder;

/// Replaces the network as the transport of requests.
pub trait Transport: Send + Sync {
    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, Failure>>;
}

impl<F: Fn(Request) -> BoxFuture<'static, Result<Response, Failure>> + Send + Sync> Transport for F {
    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, Failure>> {
        self(request)
    }
}

/// Why a request got no response.
pub struct Failure {
    /// It does not quote the URL.
    pub cause: String,
    /// Whether it is certain that the server has not seen the request.
    pub not_sent: bool,
    pub source: Option<reqwest::Error>,
}

/// A client for each scheme. Loading the system's certificates is slow, and fails where there are none, so plain
/// HTTP goes without them. Neither client follows a redirect or retries, since either could repeat a payment.
pub struct Clients {
    configure: Configure,
    plain: OnceLock<Result<Client, String>>,
    secure: OnceLock<Result<Client, String>>,
    transport: Option<Arc<dyn Transport>>,
}

impl Clients {
    pub fn new(configure: Configure) -> Self {
        Self { configure, plain: OnceLock::new(), secure: OnceLock::new(), transport: None }
    }

    /// Clients whose [`Self::execute`] never reaches the network.
    pub fn with_transport(transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..Self::new(|builder| builder) }
    }

    pub async fn execute(&self, request: Request) -> Result<Response, Failure> {
        if let Some(transport) = &self.transport {
            return transport.send(request).await;
        }
        let client = self.for_url(request.url()).map_err(|cause| Failure { cause, not_sent: true, source: None })?;
        let failure =
            |error| Failure { cause: get_root_cause(&error), not_sent: error.is_connect(), source: Some(error) };
        client.execute(request).await.map_err(failure)
    }

    pub fn for_url(&self, url: &Url) -> Result<&Client, String> {
        let is_secure = url.scheme() == "https";
        let build = || {
            let builder = Client::builder()
                .user_agent(concat!("farthing/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .retry(retry::never())
                .http2_max_header_list_size(MAX_HEADER_BYTES)
                .connect_timeout(CONNECT_TIMEOUT);
            let builder = if is_secure { builder } else { builder.tls_certs_only([]) };
            (self.configure)(builder).build().map_err(|error| get_root_cause(&error))
        };
        let slot = if is_secure { &self.secure } else { &self.plain };
        slot.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

/// The innermost cause, which unlike the error itself does not quote the URL.
pub fn get_root_cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| "the request failed".into(), |cause| to_single_line(&cause.to_string(), MAX_CAUSE_CHARS))
}

/// The server's clock, from the `Date` header.
pub fn read_date(response: &Response) -> Option<Timestamp> {
    parse_date(response.headers().get(DATE)?.to_str().ok()?)
}

fn parse_date(text: &str) -> Option<Timestamp> {
    httpdate::parse_http_date(text).ok().map(Timestamp::from)
}

/// The delay in `Retry-After`. A date there is in the server's clock, so it is measured from `Date` if there is one.
pub fn read_retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let now = || read_date(response).unwrap_or_else(|| SystemTime::now().into());
    text.parse().ok().map(Duration::from_secs).or_else(|| Some(parse_date(text)?.since(now())))
}

/// Reads on until `body` holds more than `limit` bytes. Returns whether the body ended first.
pub async fn read_up_to(
    response: &mut Response,
    body: &mut (impl BufMut + AsRef<[u8]>),
    limit: usize,
) -> reqwest::Result<bool> {
    while body.as_ref().len() <= limit {
        match response.chunk().await? {
            Some(chunk) => body.put_slice(&chunk),
            None => return Ok(true),
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_a_number_of_seconds_or_a_date() {
        let cases = [
            ("7", Some(7)),
            ("Fri, 08 Jan 2027 12:00:30 GMT", Some(30)),
            ("Fri, 08 Jan 2027 11:00:00 GMT", Some(0)),
            ("soon", None),
        ];
        for (value, expected_seconds) in cases {
            let response = axum::http::Response::builder().header(DATE, "Fri, 08 Jan 2027 12:00:00 GMT");
            let response = response.header(RETRY_AFTER, value).body("").unwrap().into();
            assert_eq!(read_retry_after(&response), expected_seconds.map(Duration::from_secs), "{value}");
        }
    }

    #[tokio::test]
    async fn a_large_challenge_arrives_over_either_version_of_http() {
        const BYTES: usize = 100 << 10;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let seller = axum::Router::new().fallback(async || [("payment-required", "e".repeat(BYTES))]);
        tokio::spawn(axum::serve(listener, seller).into_future());

        let versions: [Configure; 2] =
            [|builder| builder.no_proxy(), |builder| builder.no_proxy().http2_prior_knowledge()];
        for version in versions {
            let response = Clients::new(version).for_url(&url).unwrap().get(url.clone()).send().await.unwrap();
            assert_eq!(response.headers()["payment-required"].len(), BYTES);
        }
    }
}
