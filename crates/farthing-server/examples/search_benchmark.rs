//! Measures searches over a made-up catalogue: `search_benchmark 100000`.
//!
//! This process serves the catalogue on loopback. The wallet runs in a child, so that its memory is its own.

use std::collections::HashMap;
use std::error::Error;
use std::time::{Duration, Instant};

use axum::extract::Query;
use axum::routing::get;
use axum::{Json, Router};
use farthing_core::network::NETWORKS;
use farthing_discovery::Search;
use farthing_wallet::settings::Sources;
use farthing_wallet::{OWNER_ACCOUNT, Settings, Wallet};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const VOCABULARY_BITS: u32 = 15;
const HOST_BITS: u32 = 12;
const SEARCHES: usize = 500;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [listings] => serve_catalogue(listings.parse()?).await,
        [home, catalogue] => measure_searches(home, catalogue).await,
        _ => Err("usage: search_benchmark LISTINGS".into()),
    }
}

async fn serve_catalogue(total: u64) -> Result<()> {
    let page = move |Query(query): Query<HashMap<String, u64>>| async move {
        let items: Vec<_> =
            (query["offset"]..total.min(query["offset"] + query["limit"])).map(generate_listing).collect();
        Json(json!({ "items": items, "pagination": { "total": total } }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/discovery/resources", get(page))).into_future());

    let home = tempfile::tempdir()?;
    for title in ["in a new home", "in a second process"] {
        println!("{total} listings, {title}");
        let mut child = tokio::process::Command::new(std::env::current_exe()?);
        if !child.arg(home.path()).arg(&url).status().await?.success() {
            return Err("the measurement failed".into());
        }
    }
    Ok(())
}

async fn measure_searches(home: &str, catalogue: &str) -> Result<()> {
    let sources = Sources::default()
        .with("home", home)?
        .with("discovery_urls", catalogue)?
        .with("networks", format!("base={catalogue},base-sepolia={catalogue}"))?
        .with("wait_seconds", "600")?;
    let wallet = Wallet::open(Settings::load(sources)?).await?;
    let (account, discovery) =
        (wallet.account(OWNER_ACCOUNT).await?, farthing_server::Services::new(&wallet).discovery);
    let time = async |query: String| -> Result<Duration> {
        let start_time = Instant::now();
        let results = discovery.find_services(account.id, Search::new(query)).await?;
        if results.partial { Err(results.errors.join(" ").into()) } else { Ok(start_time.elapsed()) }
    };
    println!("  first search: {:.1?}", time("w1".into()).await?);

    let mut random = StdRng::seed_from_u64(0);
    for (title, bits) in [("1 to 5 words", VOCABULARY_BITS), ("1 to 5 of the 15 commonest words", 4)] {
        let mut times = Vec::new();
        for _ in 0..SEARCHES {
            let length = random.random_range(1..=5);
            times.push(time(generate_words(&mut random, length, bits)).await?);
        }
        times.sort();
        println!("  {title}: p50 {:.1?}, p95 {:.1?}", times[SEARCHES / 2], times[SEARCHES * 95 / 100]);
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    println!("  peak resident memory: {}", peak.map_or("known on Linux only", str::trim));
    wallet.close().await;
    Ok(())
}

/// Follows Zipf's law in steps: each doubling of the rank is as likely as the last.
fn sample_rank(random: &mut StdRng, bits: u32) -> u32 {
    let minimum = 1 << random.random_range(0..bits);
    random.random_range(minimum..minimum * 2)
}

fn generate_words(random: &mut StdRng, count: usize, bits: u32) -> String {
    (0..count).map(|_| format!("w{}", sample_rank(random, bits))).collect::<Vec<_>>().join(" ")
}

fn generate_listing(number: u64) -> Value {
    let random = &mut StdRng::seed_from_u64(number);
    let (network, length) = (&NETWORKS[random.random_range(0..2)], random.random_range(6..40));
    json!({
        "x402Version": 2,
        "type": "http",
        "resource": format!("https://host{}.example/api/{number}", sample_rank(random, HOST_BITS)),
        "serviceName": generate_words(random, 2, VOCABULARY_BITS),
        "description": generate_words(random, length, VOCABULARY_BITS),
        "tags": [generate_words(random, 1, 6)],
        "extensions": { "bazaar": { "info": { "input": { "method": "GET", "queryParams": { "q": "an example" } } } } },
        "accepts": [{
            "scheme": "exact",
            "network": network.id,
            "asset": network.usdc,
            "payTo": format!("0x{:040x}", number + 1),
            "amount": (sample_rank(random, 10) * 1000).to_string(),
        }],
    })
}
