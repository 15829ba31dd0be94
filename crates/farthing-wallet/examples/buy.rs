//! Buys one URL from the wallet that the `farthing` command uses, under the same caps:
//!
//! ```sh
//! cargo run --example buy -- URL REQUEST_KEY
//! ```

use farthing_wallet::settings::Sources;
use farthing_wallet::{LOCAL_AGENT, OWNER_ACCOUNT, Order, Request, Settings, Wallet};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (url, key) = arguments.next().zip(arguments.next()).ok_or("usage: buy URL REQUEST_KEY")?;

    let wallet = Wallet::open(Settings::load(Sources::default().with_environment()?)?).await?;
    let agent = wallet.account(OWNER_ACCOUNT).await?.agent(LOCAL_AGENT);

    // The same key never pays twice, so this is safe to run again after any failure.
    let order = Order { max_usd: Some("0.01".parse()?), request_key: Some(key), ..Order::new(Request::get(&url)?) };
    let report = agent.purchase(order).await;
    wallet.close().await;

    println!("{}", serde_json::to_string_pretty(&report)?);
    Ok(())
}
