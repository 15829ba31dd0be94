//! A JSON-RPC client over HTTP, with rate limiting and retries.

mod error;
#[cfg(test)]
pub(crate) mod mock;
mod rate_limiter;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use farthing_core::text::to_single_line;
use farthing_http::{Clients, get_root_cause, read_retry_after, read_up_to};
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use url::Url;

use self::error::{RpcErrorBody, is_node_lag_error};
pub(crate) use self::rate_limiter::RateLimiter;
use crate::{Error, Result};

const MAX_CONCURRENT_CALLS: usize = 6;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 16 << 20;
const MAX_MESSAGE_CHARS: usize = 160;
const RATE_LIMIT_RETRIES: u32 = 4;
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const NODE_LAG_RETRIES: u32 = 2;
/// About one block time of the chains whose nodes lag most often.
const NODE_LAG_RETRY_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Rpc {
    url: Url,
    http: Arc<Clients>,
    in_flight: Semaphore,
    rate_limiter: RateLimiter,
}

#[derive(Deserialize)]
struct RpcResponse<'a> {
    /// A `null` result is valid, and a missing one is not.
    #[serde(default, borrow, deserialize_with = "deserialize_present")]
    result: Option<&'a RawValue>,
    error: Option<RpcErrorBody>,
}

fn deserialize_present<'de, D: serde::Deserializer<'de>>(
    json: D,
) -> std::result::Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

impl Rpc {
    pub fn new(url: Url, http: Arc<Clients>, rate_limiter: RateLimiter) -> Self {
        Self { url, http, in_flight: Semaphore::new(MAX_CONCURRENT_CALLS), rate_limiter }
    }

    /// The maximum concurrent calls of one batch job, which leaves capacity for other calls.
    pub fn get_job_concurrency(&self) -> usize {
        if self.rate_limiter.is_throttled() { 1 } else { MAX_CONCURRENT_CALLS - 2 }
    }

    /// An unthrottled call, for the critical path of a payment.
    pub async fn call<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T> {
        self.call_after(|| self.rate_limiter.wait_for_backoff(), method, params).await
    }

    /// A throttled call, for settlement checks and histories, which must not exhaust the endpoint's rate limit.
    pub async fn call_throttled<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T> {
        self.call_after(|| self.rate_limiter.acquire_permit(method), method, params).await
    }

    async fn call_after<T: DeserializeOwned, Wait: Future<Output = Result<()>>>(
        &self,
        wait: impl Fn() -> Wait,
        method: &'static str,
        params: Value,
    ) -> Result<T> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let mut retries = 0;
        loop {
            wait().await?;
            match self.try_call(method, &request).await {
                Err(Error::RateLimited) if retries < RATE_LIMIT_RETRIES => {
                    self.rate_limiter.back_off(INITIAL_BACKOFF * (1 << retries))
                }
                Err(Error::Unreachable(_)) if retries == 0 => sleep(INITIAL_BACKOFF / 2).await,
                Err(Error::RpcError { message, .. }) if retries < NODE_LAG_RETRIES && is_node_lag_error(&message) => {
                    sleep(NODE_LAG_RETRY_DELAY).await;
                }
                result => return result,
            }
            retries += 1;
        }
    }

    async fn try_call<T: DeserializeOwned>(&self, method: &'static str, request: &Value) -> Result<T> {
        let _permit = self.in_flight.acquire().await;
        // Another call may have been rate limited while this one waited for its permit.
        self.rate_limiter.wait_for_backoff().await?;
        let unreachable = |error| Error::Unreachable(get_root_cause(&error));
        let client = self.http.for_url(&self.url).map_err(Error::Unreachable)?;
        let request = client.post(self.url.clone()).json(request).timeout(CALL_TIMEOUT).build().map_err(unreachable)?;
        let mut response = self.http.execute(request).await.map_err(|failure| Error::Unreachable(failure.cause))?;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            self.rate_limiter.back_off(read_retry_after(&response).unwrap_or_default());
            return Err(Error::RateLimited);
        }
        let mut body = Vec::new();
        if !read_up_to(&mut response, &mut body, MAX_RESPONSE_BYTES).await.map_err(unreachable)? {
            return Err(Error::RpcError { method, message: "the answer is too large".into() });
        }
        match serde_json::from_slice(&body) {
            Ok(RpcResponse { error: Some(rpc_error), .. }) if rpc_error.is_rate_limit() => Err(Error::RateLimited),
            Ok(RpcResponse { error: Some(rpc_error), .. }) => {
                Err(Error::RpcError { method, message: self.redact(&rpc_error.message) })
            }
            _ if status.is_client_error() => Err(Error::RpcError { method, message: format!("HTTP {status}") }),
            _ if !status.is_success() => Err(Error::Unreachable(format!("HTTP {status}"))),
            Ok(RpcResponse { result: Some(result), .. }) => {
                serde_json::from_str(result.get()).map_err(|_| Error::InvalidResponse(method))
            }
            _ => Err(Error::InvalidResponse(method)),
        }
    }

    /// Providers echo a rejected API key, which can be any long part of the URL.
    fn redact(&self, message: &str) -> String {
        let parts = [self.url.password(), Some(self.url.path()), self.url.query()].into_iter().flatten();
        let secrets = parts.flat_map(|part| part.split(['/', '&', '='])).filter(|part| part.len() >= 8);
        to_single_line(&secrets.fold(message.to_owned(), |text, secret| text.replace(secret, "…")), MAX_MESSAGE_CHARS)
    }
}
