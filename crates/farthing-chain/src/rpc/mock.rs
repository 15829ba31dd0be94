//! An in-process mock RPC endpoint that records each call.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Response;
use farthing_http::Clients;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{RateLimiter, Rpc};

pub type MockResponse = Response<String>;

/// The time and method of each call so far.
#[derive(Clone, Default)]
pub struct CallLog(Arc<Mutex<Vec<(Instant, String)>>>);

impl CallLog {
    /// Returns the times of the calls of `method`, and clears the log.
    pub fn take(&self, method: &str) -> Vec<Instant> {
        self.0.lock().drain(..).filter(|(_, called)| called == method).map(|(time, _)| time).collect()
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }
}

/// `respond` receives the method, its parameters, and the count of recorded calls.
pub fn create_mock_rpc(
    interval: Duration,
    respond: impl Fn(&str, &Value, usize) -> MockResponse + Send + Sync + 'static,
) -> (Rpc, CallLog) {
    let calls = CallLog::default();
    let call_log = calls.clone();
    let http = Clients::with_transport(Arc::new(move |request: reqwest::Request| {
        let call: Value = serde_json::from_slice(request.body().unwrap().as_bytes().unwrap()).unwrap();
        let method = call["method"].as_str().unwrap();
        let response = respond(method, &call["params"], call_log.count());
        call_log.0.lock().push((Instant::now(), method.into()));
        futures_util::FutureExt::boxed(async { Ok(response.into()) })
    }));
    (Rpc::new("http://127.0.0.1:1".parse().unwrap(), Arc::new(http), RateLimiter::new(interval)), calls)
}

pub fn build_result_response(result: impl serde::Serialize) -> MockResponse {
    Response::new(json!({ "result": result }).to_string())
}

pub fn build_error_response(message: &str) -> MockResponse {
    Response::new(json!({ "error": { "code": -32000, "message": message } }).to_string())
}

pub fn build_rate_limit_response(retry_after_seconds: u64) -> MockResponse {
    Response::builder().status(429).header("retry-after", retry_after_seconds).body(String::new()).unwrap()
}
