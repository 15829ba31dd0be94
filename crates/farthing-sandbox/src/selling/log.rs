//! The log of requests to the sellers.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::middleware::Next;
use parking_lot::Mutex;
use serde_json::Value;

use super::mpp::{self, Credential};
use super::x402::{self, Payment};
use super::{ErrorResponse, SellerResult};

const MAX_REQUESTS: usize = 10_000;
pub const MAX_BODY_BYTES: usize = 16 << 20;

/// A request that the sellers received.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordedRequest {
    /// The method, such as `GET`.
    pub method: String,
    /// The path, with the query if there was one.
    pub path_and_query: String,
    /// Every header, with its name in lower case.
    pub headers: Vec<(String, String)>,
    /// The whole body.
    pub body: Vec<u8>,
    /// The value of `PAYMENT-SIGNATURE`, `X-PAYMENT` or MPP's `Authorization`, or the JSON of a payment in `_meta`.
    pub payment: Option<String>,
}

#[derive(Default)]
pub struct RequestLog {
    requests: Mutex<VecDeque<RecordedRequest>>,
    /// Never truncated, because an authorization can stay valid for any number of requests.
    payloads: Mutex<Vec<Value>>,
}

impl RequestLog {
    pub fn list_requests(&self) -> Vec<RecordedRequest> {
        self.requests.lock().iter().cloned().collect()
    }

    /// The signed payload of every payment received, valid or not.
    pub fn list_payloads(&self) -> Vec<Value> {
        self.payloads.lock().clone()
    }

    fn add(&self, parts: &Parts, body: &[u8]) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let message: Value = serde_json::from_slice(body).unwrap_or_default();
        let (headers, meta) = (&parts.headers, &message["params"]["_meta"]);
        let x402_header = x402::find_payment_header(headers);
        let payments = [x402_header.and_then(Payment::decode), Payment::from_meta(meta)];
        let credentials = [Credential::from_headers(headers), Credential::from_meta(meta)];
        let header = x402_header.or(credentials[0].as_ref().and(headers.get(AUTHORIZATION)));
        let in_meta = meta.get(x402::META_KEY).or(meta.get(mpp::META_KEY));
        let payloads = payments.iter().flatten().map(|payment| payment.signed_payload(true));
        self.payloads.lock().extend(payloads.chain(credentials.iter().flatten().map(Credential::signed_payload)));
        let mut requests = self.requests.lock();
        if requests.len() == MAX_REQUESTS {
            requests.pop_front();
        }
        requests.push_back(RecordedRequest {
            method: parts.method.to_string(),
            path_and_query: parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            headers: parts.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
            body: body.to_vec(),
            payment: header.map(|header| text(header.as_bytes())).or(in_meta.map(Value::to_string)),
        });
    }
}

/// Middleware that logs a request before any seller handles it.
pub async fn record(State(log): State<Arc<RequestLog>>, request: Request, next: Next) -> SellerResult {
    let (parts, body) = request.into_parts();
    let too_large = |_| ErrorResponse::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large");
    let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(too_large)?;
    log.add(&parts, &body);
    Ok(next.run(Request::from_parts(parts, Body::from(body))).await)
}
