//! `audit` finds transfers without a ledger entry, and never reports an unreadable history as clean.

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::response::IntoResponse;
use farthing_sandbox::{Chain, RpcFault};
use serde_json::{Value, json};

use crate::support::{Farthing, Fixture, MockSeller, PRICE, as_array, as_str, assert_json_includes};

/// Buys once on each chain from a second ledger with the same key, and returns that ledger's entries.
async fn spend_with_leaked_key(fixture: &Fixture) -> Vec<Value> {
    let exported = fixture.farthing.json(&["wallet", "export"]).await;
    let other =
        fixture.farthing.with("FARTHING_HOME", &fixture.farthing.home().with_file_name("other").to_string_lossy());
    other.run_with_input(&["wallet", "import"], as_str(&exported["phrase"])).await.assert_exit(0, "");
    buy_on_each_chain(fixture, &other, "/{chain}/weather").await;
    as_array(&other.json(&["history"]).await["payments"]).into()
}

async fn buy_on_each_chain(fixture: &Fixture, farthing: &Farthing, path: &str) {
    for chain in Chain::ALL {
        farthing.run(&["pay", &fixture.url(chain, path)]).await;
    }
}

#[tokio::test]
async fn the_wallets_own_purchases_are_clean_and_those_of_a_leaked_key_are_listed() {
    let fixture = Fixture::funded().await;
    buy_on_each_chain(&fixture, &fixture.farthing, "/{chain}/weather").await;
    buy_on_each_chain(&fixture, &fixture.farthing, "/fault/{chain}/settle-then-500").await;
    fixture.sandbox.set_rpc_fault(Chain::Evm, RpcFault::LogRange { max_blocks: 200 });
    fixture.farthing.run(&["audit"]).await.assert_exit(0, "base-sepolia: read");
    let clean = fixture.farthing.json(&["audit"]).await;
    assert_eq!(as_array(&clean["networks"]).iter().map(|row| &row["transfers_out"]).collect::<Vec<_>>(), [2, 2]);

    let leaked_entries = spend_with_leaked_key(&fixture).await;
    let run = fixture.farthing.run(&["audit", "--json"]).await;
    run.assert_exit(1, "");
    let audit: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_json_includes(&audit, json!({ "clean": false, "errors": [] }));
    assert_eq!(as_array(&audit["unrecorded"]).len(), 2);
    let text_output = fixture.farthing.run(&["audit"]).await;
    for (transfer, entry) in as_array(&audit["unrecorded"]).iter().zip(leaked_entries.iter().rev()) {
        let amount = PRICE.to_string();
        assert_json_includes(
            transfer,
            json!({ "transaction": entry["transaction"], "to": entry["pay_to"], "amount_atomic": amount }),
        );
        assert!(
            text_output.code == Some(1) && text_output.stdout.contains(as_str(&entry["transaction"])),
            "{text_output:?}"
        );
    }
}

#[tokio::test]
async fn audit_fails_when_the_node_cannot_return_the_history() {
    let fixture = Fixture::funded().await;
    spend_with_leaked_key(&fixture).await;
    for fault in [RpcFault::Pruned, RpcFault::Down, RpcFault::Garbage, RpcFault::WrongChain] {
        Chain::ALL.into_iter().for_each(|chain| fixture.sandbox.set_rpc_fault(chain, fault));
        let run = fixture.farthing.run(&["audit", "--json"]).await;
        run.assert_exit(1, "another RPC");
        let audit: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(
            (as_array(&audit["errors"]).len(), as_array(&audit["networks"]).len()),
            (2, 0),
            "{fault:?}: {audit}"
        );
    }
}

#[tokio::test]
async fn since_excludes_earlier_transfers_and_reports_the_opening_balance() {
    let fixture = Fixture::funded().await;
    spend_with_leaked_key(&fixture).await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    fixture.sandbox.advance(60);
    let since = farthing_core::Timestamp::from_seconds(now).to_string();
    let audit = fixture.farthing.json(&["audit", "--since", &since]).await;
    assert_json_includes(&audit, json!({ "clean": true, "since": since }));
    assert_eq!(as_array(&audit["networks"]).iter().map(|row| &row["opening_usd"]).collect::<Vec<_>>(), ["4.999"; 2]);
    fixture.farthing.run(&["audit", "--since", "2999-01-01"]).await.assert_exit(3, "in the future");
}

/// A mock Arc node without historical state. The wallet has made one token transfer and one native transfer.
fn mock_arc_response(call: &Value) -> Value {
    const TOKEN: &str = "0x3600000000000000000000000000000000000000";
    const NATIVE_UNITS_PER_ATOMIC: u128 = 1_000_000_000_000;

    let (word, first) = (|number: u128| format!("0x{number:064x}"), &call["params"][0]);
    let log = |transaction, units| {
        json!({
            "address": first["address"], "topics": [first["topics"][0], first["topics"][1], word(7)],
            "data": word(units), "blockNumber": "0x64", "blockHash": word(0), "transactionHash": word(transaction),
            "logIndex": "0x0",
        })
    };
    let result = match (as_str(&call["method"]), first["topics"].as_array().map(Vec::len)) {
        ("eth_chainId", _) => json!("0x4cef52"),
        ("eth_blockNumber", _) => json!("0x64"),
        ("eth_getBlockByNumber", _) => json!({ "number": first, "timestamp": "0x1", "hash": word(0) }),
        ("eth_call", _) if call["params"][1] == "0x64" => json!(word(0)),
        ("eth_getLogs", Some(0)) => json!([{
            "address": TOKEN, "topics": [], "data": "0x", "blockNumber": "0x63", "blockHash": word(0),
            "transactionHash": word(9), "logIndex": "0x0",
        }]),
        ("eth_getLogs", Some(2)) if first["address"] == TOKEN => json!([log(1, 300)]),
        ("eth_getLogs", Some(2)) => {
            json!([log(1, 300 * NATIVE_UNITS_PER_ATOMIC), log(2, 500 * NATIVE_UNITS_PER_ATOMIC)])
        }
        ("eth_getLogs", _) => json!([]),
        _ => return json!({ "error": { "code": -32000, "message": "missing trie node" } }),
    };
    json!({ "result": result })
}

#[tokio::test]
async fn on_arc_a_token_transfer_counts_once_and_a_native_send_counts_too() {
    let node = MockSeller::start(async |request: Request, _| {
        Json(mock_arc_response(&Json::<Value>::from_request(request, &()).await.unwrap())).into_response()
    })
    .await;
    let fixture = Fixture::new().await;
    let audit =
        fixture.farthing.with("FARTHING_NETWORKS", &format!("arc-testnet={}", node.url())).json(&["audit"]).await;
    let amounts: Vec<_> = as_array(&audit["unrecorded"]).iter().map(|transfer| &transfer["amount_atomic"]).collect();
    assert_eq!(amounts, ["300", "500"], "{audit}");
}
