//! `demo`: an MCP client drives the real server against the sandbox. All that it prints was observed, and it fails
//! if the ledger and the chains disagree.

use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use farthing_core::payment::State;
use farthing_core::{Network, Usdc};
use farthing_sandbox::Chain;
use farthing_wallet::settings::{SETTING_NAMES, Sources};
use farthing_wallet::{Account, HistoryQuery};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};

use super::context::with_wallet;
use super::history::format_state;
use super::sandbox_home::{INITIAL_BALANCE, SandboxHome};
use crate::output::{self, Output, format_table};

struct Demo<'a> {
    sandbox_home: &'a SandboxHome,
    client: RunningService<RoleClient, ()>,
    output: Output,
}

pub async fn run(output: Output) -> Result<ExitCode> {
    let sandbox_home = SandboxHome::start().await?;
    with_wallet(sandbox_home.load_settings(Sources::default())?, async |wallet| {
        let account = sandbox_home.create_owner(wallet).await?;
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        for name in SETTING_NAMES {
            command.env_remove(name);
        }
        let mut server = command
            .arg("mcp")
            .envs(sandbox_home.get_environment())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let streams = server.stdout.take().zip(server.stdin.take()).context("the server has no pipes")?;
        let demo = Demo { sandbox_home: &sandbox_home, client: ().serve(streams).await?, output };
        demo.run_purchases().await?;
        demo.audit(&account).await?;
        demo.client.cancel().await?;
        server.wait().await?;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

impl Demo<'_> {
    async fn run_purchases(&self) -> Result<()> {
        self.print_step(format!(
            "An agent has ${INITIAL_BALANCE} of play USDC on each of two local chains, and the default caps."
        ))?;

        self.print_step("\n1. It searches for the weather, and buys it on an EVM chain and on Solana.")?;
        let (on_evm, on_solana) = (self.find_service(Chain::Evm).await?, self.find_service(Chain::Solana).await?);
        self.purchase(&format!("{on_evm}?city=Lisbon"), "lisbon", "ok").await?;
        self.purchase(&format!("{on_solana}?city=Oslo"), "oslo", "ok").await?;

        self.print_step("\n2. It asks for the first again, and gets the stored answer for nothing.")?;
        self.purchase(&format!("{on_evm}?city=Lisbon"), "lisbon", "ok").await?;

        self.print_step("\n3. A seller takes the money and drops the line. The agent tries three times.")?;
        for _ in 0..3 {
            self.purchase("/fault/evm/settle-then-drop?usd=0.05", "dropped", "undelivered").await?;
        }

        self.print_step("\n4. A report costs more than the cap per call, so nothing is signed.")?;
        self.purchase("/sol/report", "report", "needs_approval").await
    }

    /// The path of the best match on a chain.
    async fn find_service(&self, chain: Chain) -> Result<String> {
        let search =
            json!({ "query": "city weather forecast", "network": chain.network_name(), "type": "http", "limit": 1 });
        let results = self.call_tool("find_services", search).await?;
        let text = |field| {
            results["services"][0][field].as_str().with_context(|| format!("the search found nothing: {results}"))
        };
        self.print_step(format!(
            "   found {:?} on {} for ${}",
            text("name")?,
            chain.network_name(),
            text("price_usd")?
        ))?;
        Ok(text("resource")?.replace(&self.sandbox_home.sandbox.url(""), ""))
    }

    async fn purchase(&self, path: &str, request_key: &str, expected: &str) -> Result<()> {
        let result = self
            .call_tool(
                "pay_and_call",
                json!({ "resource_url": self.sandbox_home.sandbox.url(path), "request_key": request_key }),
            )
            .await?;
        ensure!(result["outcome"] == expected, "expected {expected} from {path}, and got {result}");
        let text = |pointer| result.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let payment_text = match (result["paid"] == true, result["replayed"] == true) {
            (true, false) => format!("paid ${}", text("/terms/amount_usd")),
            (true, true) => "not paid again".into(),
            (false, _) => format!("${} is {}", text("/terms/amount_usd"), text("/reason")),
        };
        let response = result.get("result").map_or(String::new(), |response| format!(": {response}"));
        self.print_step(format!("   {path} -> {expected}, {payment_text}{response}"))
    }

    async fn call_tool(&self, tool: &'static str, arguments: Value) -> Result<Value> {
        let request = CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments)?);
        self.client.call_tool(request).await?.structured_content.context("a result has no structured content")
    }

    async fn audit(&self, account: &Account) -> Result<()> {
        let sandbox = &self.sandbox_home.sandbox;
        let settled_count = sandbox.settle_all();
        self.print_step(format!(
            "\n5. The sellers try to settle every payment that they were ever sent. {settled_count} more went through."
        ))?;
        sandbox.finalize();
        account.wallet.reconcile().await?;
        let ledger = account.list_payments(HistoryQuery { limit: 100, ..HistoryQuery::default() }).await?.payments;
        let rows = ledger.iter().rev().map(|entry| {
            let path = entry.resource.replace(&sandbox.url(""), "");
            [
                format!("   {path}"),
                entry.terms.network.to_string(),
                format!("${}", entry.terms.amount),
                format_state(entry),
            ]
        });
        self.print_step(format!("\n{}", format_table(Some(["   LEDGER", "NETWORK", "AMOUNT", "STATE"]), rows)))?;

        let mut totals = Vec::new();
        for chain in Chain::ALL {
            let network = Network::find(chain.network_name()).context("the sandbox has an unknown network")?;
            let balance = Usdc::from_atomic(sandbox.get_balance(chain, account.get_address(network.family()))?)?;
            let settled = ledger
                .iter()
                .filter(|entry| entry.terms.network == network && entry.state == State::Settled && entry.verified);
            let ledger_total = settled.fold(Usdc::ZERO, |sum, entry| sum.saturating_add(entry.terms.amount));
            ensure!(
                ledger_total.saturating_add(balance) == INITIAL_BALANCE,
                "on {network} the ledger has ${ledger_total} spent, and the chain has ${balance} left"
            );
            totals.push((network.name, ledger_total, balance));
        }
        let rows = totals.iter().map(|(name, ledger_total, balance)| {
            [format!("   {name}"), format!("${ledger_total}"), format!("${balance}")]
        });
        self.print_step(format!(
            "\n{}",
            format_table(Some(["   CHAIN", "SPENT, BY THE LEDGER", "LEFT, BY THE CHAIN"]), rows)
        ))?;
        self.print_step(
            "\nThe ledger agrees with both chains. To try your own agent, give it `farthing mcp --sandbox`.",
        )?;
        if self.output.json {
            let chains: Vec<Value> = totals
                .iter()
                .map(|(name, spent, left)| json!({ "name": name, "spent_usd": spent, "usdc": left }))
                .collect();
            output::print_json(&json!({ "payments": ledger, "networks": chains }))?;
        }
        Ok(())
    }

    fn print_step(&self, text: impl std::fmt::Display) -> Result<()> {
        if self.output.json {
            output::print_diagnostic(text)
        } else {
            output::print_line(text)?
        }
        Ok(())
    }
}
