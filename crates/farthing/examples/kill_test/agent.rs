//! An agent whose servers are killed repeatedly, and which retries every undelivered purchase.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use farthing_sandbox::{Chain, Protocol, Sandbox};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin};
use tokio::time::{sleep, timeout};

use super::environment::Environment;
use super::random_below;

const CALLS_IN_FLIGHT: usize = 4;
const MAX_RESPONSES: u64 = 4;
const SERVER_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_KILL_DELAY_MS: u64 = 120;
const BEHAVIOURS: [&str; 7] = ["honest", "honest", "honest", "settle-then-500", "settle-then-drop", "keep", "honest"];

pub struct Agent<'a> {
    environment: &'a Environment,
    sandbox: &'a Sandbox,
    state: RefCell<AgentState>,
}

#[derive(Default)]
struct AgentState {
    purchase_count: u64,
    /// The numbers of the purchases without a delivered response.
    undelivered: Vec<u64>,
    delivered: BTreeSet<String>,
    call_count: u64,
    /// The number of responses by reason, or by outcome where there is no reason.
    response_counts: BTreeMap<String, u64>,
}

impl<'a> Agent<'a> {
    pub fn new(environment: &'a Environment, sandbox: &'a Sandbox) -> Self {
        Self { environment, sandbox, state: RefCell::default() }
    }

    pub fn delivered(&self) -> BTreeSet<String> {
        self.state.borrow().delivered.clone()
    }

    pub fn count_cap_refusals(&self) -> u64 {
        let state = self.state.borrow();
        let reasons = ["over_hour_cap", "over_day_cap", "too_many_waiting"];
        reasons.iter().filter_map(|reason| state.response_counts.get(*reason)).sum()
    }

    /// Kills a server at a random delay after a random number of responses, so that coverage is independent of CPU
    /// speed.
    pub async fn buy_until_killed(&self) -> Result<()> {
        let mut server = self.environment.spawn(&["mcp"])?;
        // A server that cannot open its ledger exits, which counts as another kind of crash.
        timeout(SERVER_TIMEOUT, self.buy(&mut server)).await.ok();
        sleep(Duration::from_millis(random_below(MAX_KILL_DELAY_MS))).await;
        Ok(server.kill().await?)
    }

    async fn buy(&self, server: &mut Child) -> Result<()> {
        let input = server.stdin.as_mut().context("stdin is not piped")?;
        let mut lines = BufReader::new(server.stdout.as_mut().context("stdout is not piped")?).lines();
        let client = json!({ "name": "kill test", "version": "1" });
        let initialize_params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        write_message(input, json!({ "id": "hello", "method": "initialize", "params": initialize_params })).await?;
        lines.next_line().await?;
        write_message(input, json!({ "method": "notifications/initialized" })).await?;
        for _ in 0..CALLS_IN_FLIGHT {
            write_message(input, self.build_next_call()).await?;
        }
        for _ in 0..random_below(MAX_RESPONSES + 1) {
            self.record_response(&serde_json::from_str(
                &lines.next_line().await?.context("the server closed stdout")?,
            )?);
            write_message(input, self.build_next_call()).await?;
        }
        Ok(())
    }

    /// Half of the calls retry an earlier purchase, which another server may be processing.
    fn build_next_call(&self) -> Value {
        let mut state = self.state.borrow_mut();
        state.call_count += 1;
        let number = if state.undelivered.is_empty() || random_below(2) == 0 {
            state.purchase_count += 1;
            let new = state.purchase_count;
            state.undelivered.push(new);
            new
        } else {
            state.undelivered[random_below(state.undelivered.len() as u64) as usize]
        };
        let pick = |choices: usize| number as usize % choices;
        let protocol = [Protocol::X402V2, Protocol::Mpp, Protocol::X402V1][pick(3)];
        let route = self.sandbox.get_route(protocol, Chain::ALL[pick(2)], BEHAVIOURS[pick(BEHAVIOURS.len())]);
        let arguments =
            json!({ "resource_url": format!("{}?key={number}", route.url), "request_key": number.to_string() });
        let params = json!({ "name": "pay_and_call", "arguments": arguments });
        json!({ "id": format!("{number}/{}", state.call_count), "method": "tools/call", "params": params })
    }

    fn record_response(&self, reply: &Value) {
        let (mut state, report) = (self.state.borrow_mut(), &reply["result"]["structuredContent"]);
        let result_code = report["reason"].as_str().or(report["outcome"].as_str()).unwrap_or("unreadable");
        *state.response_counts.entry(result_code.to_owned()).or_default() += 1;
        if let Some((key, _)) = reply["id"].as_str().and_then(|id| id.split_once('/')).filter(|_| result_code == "ok") {
            state.undelivered.retain(|number| number.to_string() != key);
            state.delivered.insert(key.to_owned());
        }
    }
}

impl fmt::Display for Agent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.borrow();
        write!(
            f,
            "{} calls for {} purchases, responses {:?}",
            state.call_count, state.purchase_count, state.response_counts
        )
    }
}

async fn write_message(input: &mut ChildStdin, mut message: Value) -> std::io::Result<()> {
    message["jsonrpc"] = "2.0".into();
    input.write_all(format!("{message}\n").as_bytes()).await
}
