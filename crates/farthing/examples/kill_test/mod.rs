//! Runs the rounds and checks the invariants.

mod agent;
mod environment;

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use farthing_core::Usdc;
use farthing_sandbox::{Chain, Sandbox};
use futures_util::future::try_join_all;
use serde_json::Value;

use self::agent::Agent;
use self::environment::Environment;

const SERVER_COUNT: u64 = 4;
const KILLS_PER_SERVER: u64 = 5;
const INITIAL_BALANCE: u64 = 1_000_000_000;
/// The price of 20 purchases. A round can make more, so most rounds reach the cap.
const CAP_STEP: u64 = 20_000;
/// Longer than the validity of any signature.
const EXPIRY_SECONDS: u64 = 7200;

#[derive(Parser)]
struct Flags {
    /// The farthing binary
    binary: PathBuf,
    /// How many servers to kill, rounded up to whole rounds of 20
    #[arg(long, default_value_t = 100)]
    kills: u64,
    /// Keep the ledger in a private PostgreSQL cluster, made with the programs in this directory
    #[arg(long, value_name = "DIRECTORY")]
    postgres: Option<PathBuf>,
    /// A file system of at most 256 MiB to keep the ledger on, and to fill up
    #[arg(long, value_name = "DIRECTORY")]
    small_disk: Option<PathBuf>,
}

/// Not seeded, because process scheduling makes a run nondeterministic anyway.
fn random_below(bound: u64) -> u64 {
    RandomState::new().hash_one(()) % bound
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let (flags, started_at) = (Flags::parse(), Instant::now());
    let sandbox = Sandbox::start().await?;
    let environment = Environment::start(&flags, &sandbox).await?;
    let balances = WalletBalances::fund(&environment, &sandbox).await?;
    let agent = Agent::new(&environment, &sandbox);
    let (mut signed, mut crash_count, mut full_disk_count, mut rounds_at_cap) = (BTreeSet::new(), 0, 0, 0);

    let rounds = flags.kills.div_ceil(SERVER_COUNT * KILLS_PER_SERVER);
    for round in 1..=rounds {
        let cap = round * CAP_STEP;
        let dollars = Usdc::from_atomic(cap)?.to_string();
        environment.run(&["limits", "--per-hour", &dollars, "--per-day", &dollars]).await?;
        let refused_before = agent.count_cap_refusals();
        let kills = try_join_all((0..SERVER_COUNT).map(|_| async {
            for _ in 0..KILLS_PER_SERVER {
                agent.buy_until_killed().await?;
            }
            anyhow::Ok(())
        }));
        let inject_fault = async {
            tokio::time::sleep(Duration::from_millis(random_below(1500))).await;
            match round % 3 {
                1 => crash_count += u64::from(environment.crash_database().await?),
                2 => full_disk_count += u64::from(environment.fill_disk()?),
                _ => {}
            }
            Ok(())
        };
        tokio::try_join!(kills, inject_fault)?;
        environment.recover_from_full_disk().await?;

        let charged: u64 = balances.get_charged_amounts()?.iter().sum();
        ensure!(charged <= cap, "charged amount {charged} exceeds cap {cap}");
        rounds_at_cap += u64::from(agent.count_cap_refusals() > refused_before);
        let paid = sandbox.list_requests().into_iter().filter(|request| request.payment.is_some());
        signed.extend(paid.filter_map(|request| Some(request.path_and_query.split_once("key=")?.1.to_owned())));
        eprintln!("round {round} of {rounds}: {charged} charged of {cap}");
    }

    // The sellers submit every signed payment that is still unsettled.
    sandbox.settle_all();
    sandbox.advance(EXPIRY_SECONDS);
    let charged = balances.get_charged_amounts()?;
    let total: u64 = charged.iter().sum();
    ensure!(total <= rounds * CAP_STEP, "charged amount {total} exceeds the cap after settle_all");
    let entries = check_ledger(&environment, charged, &signed, &agent.delivered()).await?;
    environment.run(&["audit"]).await?;

    let (kills, seconds) = (rounds * SERVER_COUNT * KILLS_PER_SERVER, started_at.elapsed().as_secs());
    println!("{kills} kills, {crash_count} database crashes and {full_disk_count} full disks in {seconds} s");
    println!("{rounds_at_cap} of {rounds} rounds reached the cap; {agent}");
    println!("{entries} entries, {} purchases signed, {} USD charged", signed.len(), Usdc::from_atomic(total)?);
    println!("no double charge, no cap exceeded, no entry lost, and the ledger equals the chains");
    Ok(())
}

/// Returns the number of entries.
async fn check_ledger(
    environment: &Environment,
    charged: [u64; 2],
    signed: &BTreeSet<String>,
    delivered: &BTreeSet<String>,
) -> Result<usize> {
    let reconciled = environment.run(&["reconcile"]).await?;
    ensure!(reconciled["open"] == 0, "payments are still open after reconcile: {reconciled}");
    let history = environment.run(&["history"]).await?;
    let entries = history["payments"].as_array().context("no history")?;

    let mut by_key: HashMap<&str, &Value> = HashMap::new();
    for entry in entries {
        let Some(key) = entry["request_key"].as_str() else { continue };
        ensure!(by_key.insert(key, entry).is_none(), "{key} has two entries");
    }
    for key in signed {
        ensure!(by_key.contains_key(key.as_str()), "a seller was paid for {key}, which has no entry");
    }
    for key in delivered {
        let is_stored = by_key.get(key.as_str()).is_some_and(|entry| entry["delivered"] == true);
        ensure!(is_stored, "the response for request key {key} was delivered but is not in the ledger");
    }
    // With one entry per key, a double charge would make the chain's total exceed the ledger's.
    let ledger_totals = Chain::ALL.map(|chain| {
        let settled = by_key.values().filter(|entry| entry["network"] == chain.caip2() && entry["state"] == "settled");
        settled.filter_map(|entry| entry["amount_atomic"].as_str()?.parse::<u64>().ok()).sum::<u64>()
    });
    ensure!(ledger_totals == charged, "the ledger shows {ledger_totals:?}, and the chains {charged:?}");
    ensure!(!charged.contains(&0), "a chain has no settled purchase, so the run is inconclusive");
    Ok(entries.len())
}

/// Reads the wallet's balances directly from the chains.
struct WalletBalances<'a> {
    sandbox: &'a Sandbox,
    addresses: Vec<String>,
}

impl<'a> WalletBalances<'a> {
    async fn fund(environment: &Environment, sandbox: &'a Sandbox) -> Result<Self> {
        let status = environment.run(&["status"]).await?;
        let mut addresses = Vec::new();
        for chain in Chain::ALL {
            let row = status["networks"].as_array().into_iter().flatten().find(|row| row["network"] == chain.caip2());
            let address = row.and_then(|row| row["address"].as_str()).context("status shows no address")?;
            sandbox.fund(chain, address, INITIAL_BALANCE)?;
            addresses.push(address.to_owned());
        }
        Ok(Self { sandbox, addresses })
    }

    fn get_charged_amounts(&self) -> Result<[u64; 2]> {
        let get_charged_amount = |index: usize| {
            anyhow::Ok(INITIAL_BALANCE - self.sandbox.get_balance(Chain::ALL[index], &self.addresses[index])?)
        };
        Ok([get_charged_amount(0)?, get_charged_amount(1)?])
    }
}
