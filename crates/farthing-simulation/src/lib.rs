//! A seeded simulation: the real wallet, store and chain clients, with injected faults and a virtual clock.
//! `docs/reliability.md` has the method and the commands.

#![cfg(test)]

mod actors;
mod audit;
mod broadcast;
mod chain;
mod clock;
mod cluster;
mod disk;
mod evidence;
mod keys;
mod mempool;
mod node;
mod random;
mod seller;
mod seller_handler;
mod wire;
mod world;

use std::ops::Range;
use std::sync::Arc;

use farthing_wallet::HistoryQuery;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use self::actors::{SimulatedAgent, change_rules, create_revocable_agent, inject_faults, set_rules};
use self::audit::Auditor;
use self::clock::{DAY, HOUR, MINUTE, SECOND, now, sleep_ms};
use self::cluster::Cluster;
use self::evidence::Rules;
use self::world::{Faults, World};

const PURCHASE_COUNT: u64 = 60;
/// How many purchases must succeed after the last fault.
const FINAL_PURCHASE_COUNT: u64 = 6;
/// The default seeds. A change to the wallet's timing changes what a seed does, so only a long run reliably covers the
/// rare cases.
const FIXED_SEEDS: [u64; 10] = [0, 1, 3, 4, 5, 7, 21, 29, 44, 4214];
/// A seed, or a range such as `0..1000`, in place of the fixed ones. A single seed prints its trace.
const SEEDS_VARIABLE: &str = "SIMULATION_SEEDS";
/// Enough for the longest payment to expire and be final, plus the reconciler's maximum delay.
const IDLE_TIMEOUT: u64 = 20 * MINUTE;

#[derive(Debug, PartialEq)]
struct Run {
    digest: u64,
    purchase_count: usize,
    calls: usize,
    signed_payment_count: usize,
    findings: Vec<String>,
}

fn run(seed: u64, is_traced: bool) -> Run {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::new(seed, is_traced);
        let cluster = Arc::new(Cluster::new(world.clone()));
        change_rules(&cluster, PURCHASE_COUNT).await;
        create_revocable_agent(&cluster).await;
        tokio::select! {
            biased;
            () = run_purchases(&cluster) => {}
            () = inject_faults(&cluster, PURCHASE_COUNT) => {}
        }
        world.trace(format_args!("the faults stop"));
        world.state().faults = Faults::default();
        wait_until_idle(&cluster).await;
        check_progress(&cluster).await;
        let ledger = wait_until_idle(&cluster).await;

        let state = world.state();
        let (evidence, chains) = (&state.evidence, &state.chains);
        Run {
            digest: state.digest(),
            purchase_count: evidence.purchases.len(),
            calls: evidence.purchases.iter().map(|planned| planned.calls.len()).sum(),
            signed_payment_count: chains.observations.len(),
            findings: Auditor {
                evidence,
                chains,
                broadcasts: &state.mempool.broadcasts,
                skew: cluster.skew,
                findings: Vec::new(),
            }
            .audit(&ledger),
        }
    })
}

async fn run_purchases(cluster: &Arc<Cluster>) {
    let (mut agents, max_interval) = (JoinSet::new(), cluster.world.choose(&[SECOND / 4, 4 * SECOND]));
    for purchase_index in 0..PURCHASE_COUNT {
        // What was spent most of a window ago must still count.
        if purchase_index == PURCHASE_COUNT / 2 && cluster.world.random_bool(400) {
            let window = cluster.world.choose(&[HOUR, DAY]);
            cluster.stop(cluster.world.random_range(window / 2..window), false);
        }
        let account = cluster.get_process().await.account;
        agents.spawn(SimulatedAgent::new(cluster.clone(), &account, false).purchase_with_retries());
        sleep_ms(cluster.world.random_range(0..max_interval)).await;
    }
    agents.join_all().await;
}

/// Liveness check: a wallet that rejects everything would keep every promise, so purchases must succeed without faults.
async fn check_progress(cluster: &Arc<Cluster>) {
    const HIGH_LIMIT: u64 = 100_000_000;
    if cluster.world.state().chains.initial_balance < HIGH_LIMIT {
        return;
    }
    // A transaction that is still in the mempool delays all later nonces.
    cluster.stop(IDLE_TIMEOUT, false);
    cluster.get_process().await;
    broadcast::mine_pending(&mut cluster.world.state());
    sleep_ms(5 * SECOND).await;
    let rules = Rules { spend: true, per_call: HIGH_LIMIT, per_hour: [HIGH_LIMIT; 2], per_day: [HIGH_LIMIT; 2] };
    set_rules(cluster, rules).await;
    for _ in 0..FINAL_PURCHASE_COUNT {
        let account = cluster.get_process().await.account;
        SimulatedAgent::new(cluster.clone(), &account, true).buy_without_faults().await;
    }
}

/// Waits for background work to finish the pending payments, and returns the whole ledger.
async fn wait_until_idle(cluster: &Cluster) -> Vec<Value> {
    let account = cluster.get_process().await.account;
    let deadline = now() + IDLE_TIMEOUT;
    loop {
        sleep_ms(MINUTE).await;
        let entries = account.query_payments(&HistoryQuery::default(), 1000).await.unwrap();
        let is_watched = |entry: &farthing_core::Payment| entry.signature.is_some() && entry.check_at.is_some();
        let is_busy = entries.iter().any(|entry| is_watched(entry) || entry.has_active_lease(account.wallet.now()));
        if !is_busy || now() > deadline {
            let mut ledger = Vec::new();
            for entry in &entries {
                ledger.push(json!(account.get_payment(entry.id(), 0).await));
            }
            return ledger;
        }
    }
}

fn read_seed_range() -> Option<Range<u64>> {
    let text = std::env::var(SEEDS_VARIABLE).ok()?;
    let number = |text: &str| text.trim().parse::<u64>().expect("a seed, or a range such as 0..1000");
    Some(text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to)))
}

fn get_seeds() -> Vec<u64> {
    read_seed_range().map_or(FIXED_SEEDS.into(), Iterator::collect)
}

#[test]
fn the_five_promises_hold_and_every_purchase_ends() {
    let (seeds, mut failed, mut purchase_count, mut calls, mut signed_payment_count) =
        (get_seeds(), Vec::new(), 0, 0, 0);
    for &seed in &seeds {
        let run = run(seed, seeds.len() == 1);
        run.findings.iter().for_each(|finding| println!("seed {seed}, {finding}"));
        failed.extend(run.findings.first().map(|_| seed));
        purchase_count += run.purchase_count;
        (calls, signed_payment_count) = (calls + run.calls, signed_payment_count + run.signed_payment_count);
    }
    println!("{purchase_count} purchases, {calls} completed calls, {signed_payment_count} signed payments");
    assert!(failed.is_empty(), "{SEEDS_VARIABLE}=<seed> replays any of {failed:?}");
}

#[test]
fn a_seed_replays_its_run() {
    for seed in read_seed_range().unwrap_or(0..1) {
        assert_eq!(run(seed, false), run(seed, false), "seed {seed}");
    }
}
