//! An MCP host that writes raw JSON-RPC lines, so that it shares no code with the server.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use super::with_timeout;

/// A running server. Calls may overlap.
pub struct McpClient {
    /// The result of `initialize`.
    pub initialize_result: Value,
    process: Child,
    next_id: AtomicU64,
    input: Mutex<ChildStdin>,
    output: Mutex<ResponseReader>,
}

struct ResponseReader {
    lines: Lines<BufReader<ChildStdout>>,
    buffered: HashMap<u64, Value>,
}

impl McpClient {
    pub async fn start(mut command: Command) -> Self {
        let mut process = command.stderr(Stdio::inherit()).spawn().unwrap();
        let input = Mutex::new(process.stdin.take().unwrap());
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let output = Mutex::new(ResponseReader { lines, buffered: HashMap::new() });
        let mut mcp = Self { initialize_result: Value::Null, process, next_id: AtomicU64::new(1), input, output };
        let client = json!({ "name": "tests", "version": "1" });
        let initialize_params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        mcp.initialize_result = mcp.request("initialize", initialize_params).await;
        mcp.write(json!({ "method": "notifications/initialized" })).await;
        mcp
    }

    /// The result of any request.
    pub async fn request(&self, method: &str, params: Value) -> Value {
        self.read_result(self.send(method, params).await).await
    }

    /// A tool's structured result.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.read_result(self.start_call(tool, arguments).await).await["structuredContent"].take()
    }

    /// `pay_and_call` with a URL, and a request key or none.
    pub async fn pay(&self, url: &str, key: Option<&str>) -> Value {
        self.call("pay_and_call", json!({ "resource_url": url, "request_key": key })).await
    }

    /// Starts a tool call, and returns its id.
    pub async fn start_call(&self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments })).await
    }

    /// Returns once the server has read the cancellation.
    pub async fn cancel(&self, id: u64) {
        self.write(json!({ "method": "notifications/cancelled", "params": { "requestId": id } })).await;
        self.request("ping", json!({})).await;
    }

    /// The whole result of the request with this id.
    pub async fn read_result(&self, id: u64) -> Value {
        let mut response = self.read_response(id).await;
        assert!(response.get("error").is_none(), "{response}");
        response["result"].take()
    }

    /// The response to request `id`, with either a result or an error.
    pub async fn read_response(&self, id: u64) -> Value {
        with_timeout("a reply", async {
            loop {
                let mut output = self.output.lock().await;
                if let Some(response) = output.buffered.remove(&id) {
                    return response;
                }
                let line = output.lines.next_line().await.unwrap().expect("the server closed stdout");
                let message: Value = serde_json::from_str(&line).expect("stdout must contain only JSON-RPC");
                match message["id"].as_u64() {
                    Some(response_id) if response_id == id => return message,
                    response_id => output.buffered.extend(response_id.map(|response_id| (response_id, message))),
                }
            }
        })
        .await
    }

    /// Sends `SIGKILL`.
    pub async fn kill(mut self) {
        self.process.kill().await.unwrap();
    }

    /// Starts any request, and returns its id.
    pub async fn send(&self, method: &str, params: Value) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.write(json!({ "id": id, "method": method, "params": params })).await;
        id
    }

    async fn write(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.input.lock().await.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }
}
