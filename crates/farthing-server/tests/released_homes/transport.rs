//! The network of a stored home: it maps the recorded sellers and nodes to a new sandbox.
//!
//! A new sandbox has another payee and another MPP secret, so its sellers refuse the stored payments. The transport
//! submits those to the contracts itself. A Solana payment is bound to the chain that issued its blockhash, so that
//! chain's node is replayed from a recording.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_sandbox::{Chain, Sandbox};
use futures_util::FutureExt;
use parking_lot::Mutex;
use reqwest::{Client, Request, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use url::{Position, Url};

const CHALLENGE_HEADER: &str = "payment-required";
/// Headers that the HTTP client adds below the transport.
const CLIENT_HEADERS: [&str; 4] = ["host", "user-agent", "accept-encoding", "content-length"];
/// The response to a payment that the transport has accepted.
pub const DELIVERED: &str = "delivered";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct RecordedRequest {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl RecordedRequest {
    fn from_request(request: &Request) -> Self {
        let headers = request.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
        Self {
            method: request.method().to_string(),
            path: request.url()[Position::BeforePath..].into(),
            headers: headers.chain([("host".into(), request.url().authority().into())]).collect(),
            body: String::from_utf8(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default().into())
                .unwrap(),
        }
    }

    pub fn parse_body(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn has_payment(&self) -> bool {
        ["payment-signature", "x-payment"].iter().any(|name| self.headers.contains_key(*name))
            || self.headers.get("authorization").is_some_and(|value| value.starts_with("Payment "))
            || self.parse_body()["params"]["_meta"].is_object()
    }

    /// This request without what varies between equal ones: `CLIENT_HEADERS`, and the id of a JSON-RPC message.
    pub fn normalize(&self) -> Self {
        let mut request = self.clone();
        request.headers.retain(|name, _| !CLIENT_HEADERS.contains(&name.as_str()));
        // The library's client sends this default where the caller has no Accept header.
        request.headers.entry("accept".into()).or_insert("*/*".into());
        let mut message = self.parse_body();
        if message.get("jsonrpc").is_some() {
            message["id"].take();
            message.sort_all_objects();
            request.body = message.to_string();
        }
        request
    }
}

/// How the sellers behave.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SellerMode {
    /// They offer the recorded terms, and deliver if the contract accepts the payment.
    #[default]
    Settle,
    /// They offer the recorded terms, and deliver for any payment without settling it.
    Deliver,
    /// They offer the recorded terms, and refuse every payment.
    Refuse,
    /// They are the sandbox's own, whose payee is not the recorded one.
    NewPayee,
}

#[derive(Default)]
pub struct State {
    pub seller_mode: SellerMode,
    /// Replaces the query of each request to a seller, and so its price.
    pub query_override: Option<&'static str>,
    /// A recording that answers in place of the sandbox's Solana node, and the blocks that have passed since.
    pub solana_recording: Option<(Value, u64)>,
    pub rpc_calls: Vec<Value>,
    seller_requests: Vec<RecordedRequest>,
}

pub struct Transport {
    pub sandbox: Sandbox,
    pub state: Mutex<State>,
    recorded_payee: String,
    client: Client,
}

impl Transport {
    pub fn new(sandbox: Sandbox, recorded_payee: &str) -> Arc<Self> {
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Arc::new(Self { sandbox, state: Mutex::default(), recorded_payee: recorded_payee.into(), client })
    }

    pub fn serve_sellers(self: &Arc<Self>) -> Arc<dyn farthing_http::Transport> {
        let transport = self.clone();
        Arc::new(move |request| transport.clone().respond_as_seller(request).map(Ok).boxed())
    }

    pub fn serve_nodes(self: &Arc<Self>) -> Arc<dyn farthing_http::Transport> {
        let transport = self.clone();
        Arc::new(move |request| transport.clone().respond_as_node(request).map(Ok).boxed())
    }

    /// The normalized requests that sellers have received since the last call.
    pub fn take_requests(&self) -> Vec<RecordedRequest> {
        self.state.lock().seller_requests.drain(..).map(|request| request.normalize()).collect()
    }

    /// Those of [`Self::take_requests`] that carry a payment.
    pub fn take_paid_requests(&self) -> Vec<RecordedRequest> {
        self.take_requests().into_iter().filter(RecordedRequest::has_payment).collect()
    }

    /// Settles the payment in `request` as a seller that had kept it would. Returns whether the contract accepted it.
    pub async fn settle_payment(&self, request: &RecordedRequest) -> bool {
        self.forward_request(request).await;
        self.sandbox.settle_all() == 1
    }

    async fn forward_request(&self, request: &RecordedRequest) -> Response {
        let mut url: Url = self.sandbox.url(&request.path).parse().unwrap();
        if let Some(query) = self.state.lock().query_override {
            url.set_query(Some(query));
        }
        let builder = self.client.request(request.method.parse().unwrap(), url).body(request.body.clone());
        request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value)).send().await.unwrap()
    }

    async fn respond_as_seller(self: Arc<Self>, request: Request) -> Response {
        let request = RecordedRequest::from_request(&request);
        self.state.lock().seller_requests.push(request.clone());
        let mode = self.state.lock().seller_mode;
        let is_accepted = request.has_payment()
            && (mode == SellerMode::Deliver || (mode == SellerMode::Settle && self.settle_payment(&request).await));
        if is_accepted {
            let result = json!({ "content": [{ "type": "text", "text": DELIVERED }] });
            return build_response(&match request.parse_body().get("id") {
                Some(id) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
                None => json!(DELIVERED),
            });
        }
        let response = self.forward_request(&request).await;
        if mode == SellerMode::NewPayee { response } else { self.restore_payee(response).await }
    }

    /// Replaces the sandbox's payee in an x402 challenge with the recorded one.
    async fn restore_payee(&self, response: Response) -> Response {
        let replace_payee = |text: &str| text.replace(&self.sandbox.pay_to(Chain::Evm), &self.recorded_payee);
        let (status, mut headers) = (response.status(), response.headers().clone());
        if let Some(header) = headers.get_mut(CHALLENGE_HEADER) {
            let challenge = String::from_utf8(BASE64_STANDARD.decode(header.as_bytes()).unwrap()).unwrap();
            *header = BASE64_STANDARD.encode(replace_payee(&challenge)).parse().unwrap();
        }
        let mut restored = http::Response::new(replace_payee(&response.text().await.unwrap()));
        (*restored.status_mut(), *restored.headers_mut()) = (status, headers);
        restored.into()
    }

    async fn respond_as_node(self: Arc<Self>, request: Request) -> Response {
        let call = RecordedRequest::from_request(&request).parse_body();
        self.state.lock().rpc_calls.push(call.clone());
        let recording = self.state.lock().solana_recording.clone();
        match recording.and_then(|(recording, block_count)| replay_solana(&recording, block_count, &call)) {
            Some(result) => build_response(&json!({ "jsonrpc": "2.0", "id": call["id"], "result": result })),
            None => self.client.execute(request).await.unwrap(),
        }
    }
}

/// The result of `call` on the recorded chain, `block_count` empty blocks after the recording.
fn replay_solana(recording: &Value, block_count: u64, call: &Value) -> Option<Value> {
    let advance_fields = |value: &Value, pointers: &[&str]| {
        let mut value = value.clone();
        for pointer in pointers {
            let field = value.pointer_mut(pointer).unwrap();
            *field = json!(field.as_u64().unwrap() + block_count);
        }
        value
    };
    let subject = &call["params"][0];
    Some(match call["method"].as_str()? {
        "getEpochInfo" => advance_fields(&recording["tip"], &["/absoluteSlot", "/blockHeight"]),
        "getSignaturesForAddress" if *subject == recording["account"] => recording["entries"].clone(),
        "getTransaction" => recording["transactions"][subject.as_str()?].clone(),
        "getMultipleAccounts" if *subject == json!([recording["account"]]) => {
            advance_fields(&recording["accounts"], &["/context/slot"])
        }
        _ => return None,
    })
}

fn build_response(body: &Value) -> Response {
    http::Response::builder().header("content-type", "application/json").body(body.to_string()).unwrap().into()
}
