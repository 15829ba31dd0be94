//! A running `farthing serve`, and a plain HTTP client for it.

use std::process::Stdio;

use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::{Farthing, as_array, as_str};

pub struct Server {
    pub origin: String,
    pub process: Child,
    /// Does not follow redirects.
    pub http: Client,
}

impl Server {
    pub async fn start(farthing: &Farthing, flags: &[&str]) -> Self {
        let mut command = farthing.command(&[&["serve", "--listen", "127.0.0.1:0", "--json"], flags].concat());
        let mut process = command.env("RUST_LOG", "warn").stderr(Stdio::inherit()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        let startup_output: Value = serde_json::from_str(&line.expect("the server closed stdout")).unwrap();
        let http = Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        let origin = as_str(&startup_output["mcp_url"]).strip_suffix("/mcp").unwrap().into();
        Self { origin, process, http: http.build().unwrap() }
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.origin))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.origin))
    }

    pub async fn call_rpc(&self, token: &str, method: &str, params: Value) -> Response {
        self.send(token, json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).await
    }

    /// Cancels request id 1, which every request uses.
    pub async fn cancel(&self, token: &str) {
        let message = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
        self.send(token, message).await.error_for_status().unwrap();
    }

    async fn send(&self, token: &str, message: Value) -> Response {
        let request = self.post("/mcp").bearer_auth(token).header("accept", "application/json, text/event-stream");
        request.json(&message).send().await.unwrap()
    }

    /// The HTTP status that `/mcp` returns for `token`.
    pub async fn get_mcp_status(&self, token: &str) -> StatusCode {
        self.call_rpc(token, "tools/list", json!({})).await.status()
    }

    pub async fn list_tools(&self, token: &str) -> Vec<String> {
        let reply: Value = self.call_rpc(token, "tools/list", json!({})).await.json().await.unwrap();
        as_array(&reply["result"]["tools"]).iter().map(|tool| as_str(&tool["name"]).into()).collect()
    }

    /// A tool's structured result.
    pub async fn call(&self, token: &str, tool: &str, arguments: Value) -> Value {
        let response = self.call_rpc(token, "tools/call", json!({ "name": tool, "arguments": arguments })).await;
        response.error_for_status().unwrap().json::<Value>().await.unwrap()["result"]["structuredContent"].take()
    }

    pub async fn pay(&self, token: &str, url: &str, key: &str) -> Value {
        self.call(token, "pay_and_call", json!({ "resource_url": url, "request_key": key })).await
    }
}

/// The first of `arguments` is the token's name.
pub async fn create_bearer_token(farthing: &Farthing, arguments: &[&str]) -> String {
    as_str(&farthing.json(&[&["token", "create"], arguments].concat()).await["token"]).into()
}
