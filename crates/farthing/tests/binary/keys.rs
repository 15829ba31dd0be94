//! The wallet is created once, stored encrypted, and replaced only on request.

use std::fs;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Farthing, Fixture, as_array, as_str, wait_until};

/// The phrase that Anvil and Hardhat start with, and its first EVM address.
const KNOWN_PHRASE: &str = "test test test test test test test test test test test junk";
const KNOWN_ADDRESS: &str = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266";

async fn list_addresses(farthing: &Farthing) -> Vec<Value> {
    as_array(&farthing.json(&["status"]).await["networks"]).iter().map(|row| row["address"].clone()).collect()
}

#[tokio::test]
async fn concurrently_started_processes_create_one_wallet() {
    let fixture = Fixture::new().await;
    let results = join_all([(); 8].map(|()| list_addresses(&fixture.farthing))).await;
    assert_eq!(results, vec![list_addresses(&fixture.farthing).await; 8]);
}

#[tokio::test]
async fn missing_or_wrong_master_key_never_creates_a_new_wallet() {
    let Fixture { farthing, sandbox: _running, .. } = Fixture::new().await;
    let before = list_addresses(&farthing).await;
    let file = farthing.home().join("master.key");
    let key = fs::read_to_string(&file).unwrap();

    farthing.with("FARTHING_MASTER_KEY", &"ab".repeat(32)).run(&["status"]).await.assert_exit(1, "does not open");
    fs::remove_file(&file).unwrap();
    farthing.run(&["mcp"]).await.assert_exit(1, "master key is missing");
    assert!(!file.exists());
    assert_eq!(list_addresses(&farthing.with("FARTHING_MASTER_KEY", key.trim())).await, before);
}

#[tokio::test]
async fn an_exported_phrase_restores_the_same_addresses() {
    let (old, new) = (Fixture::new().await, Fixture::new().await);
    let phrase = old.farthing.run(&["wallet", "export"]).await.stdout;
    new.farthing.run_with_input(&["wallet", "import"], &phrase).await.assert_exit(0, "");
    assert_eq!(list_addresses(&new.farthing).await, list_addresses(&old.farthing).await);
}

#[tokio::test]
async fn an_import_replaces_a_wallet_only_when_asked_and_keeps_its_phrase() {
    let Fixture { farthing, sandbox: _running, .. } = Fixture::new().await;
    let first = farthing.json(&["wallet", "export"]).await["phrase"].take();
    let replace = ["wallet", "import", "--replace"];

    farthing.run_with_input(&replace[..2], KNOWN_PHRASE).await.assert_exit(1, "--replace");
    farthing.run_with_input(&replace, &KNOWN_PHRASE.replace("junk", "test")).await.assert_exit(3, "phrase");
    assert_eq!(farthing.run(&["wallet", "export"]).await.stdout.trim(), as_str(&first));

    let running = farthing.mcp().await;
    farthing.run_with_input(&replace, KNOWN_PHRASE).await.assert_exit(0, "");
    let get_address = async || running.call("wallet_status", json!({})).await["networks"][0]["address"].take();
    wait_until("a running server to show the new address", async || get_address().await == KNOWN_ADDRESS).await;
    assert_eq!(list_addresses(&farthing).await[0], KNOWN_ADDRESS);
    assert_eq!(farthing.json(&["wallet", "export", "--all"]).await["replaced"], json!([first]));
}
