//! One transfer is one transaction: stored first, with its own nonce, and rebroadcast until it is included or expires.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use farthing_sandbox::Chain;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    Farthing, Fixture, PRICE, RpcAction, as_str, assert_json_includes, call_node, intercept_rpc, wait_until,
};
use crate::transfers::get_recipient;

const BROADCAST_METHODS: [&str; 2] = ["eth_sendRawTransaction", "sendTransaction"];

pub async fn send(farthing: &Farthing, chain: Chain, amount_usd: &str, key: &str) -> Value {
    farthing
        .json(&["send", get_recipient(chain), amount_usd, "--network", chain.network_name(), "--request-key", key])
        .await
}

/// A wallet with gas and high caps that has sent `PRICE` to the recipient on `chain`.
async fn create_sender(chain: Chain) -> Fixture {
    let fixture = Fixture::funded().await;
    fixture.sandbox.fund_gas(chain, fixture.address(chain)).unwrap();
    fixture
        .farthing
        .run(&["limits", "--per-call", "50", "--per-hour", "50", "--per-day", "50"])
        .await
        .assert_exit(0, "");
    let approval_request = send(&fixture.farthing, chain, "0.001", "first").await;
    assert_json_includes(
        &fixture.farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await,
        json!({ "outcome": "ok" }),
    );
    fixture
}

fn get_received_amount(fixture: &Fixture, chain: Chain) -> u64 {
    fixture.sandbox.get_balance(chain, get_recipient(chain)).unwrap() - PRICE
}

async fn get_transaction_count(fixture: &Fixture) -> Value {
    call_node(fixture, Chain::Evm, "eth_getTransactionCount", json!([fixture.address(Chain::Evm), "latest"])).await
}

#[tokio::test]
async fn retries_of_an_unmined_transfer_broadcast_the_same_bytes() {
    let fixture = create_sender(Chain::Evm).await;
    let mempool = Arc::new(Mutex::new(HashSet::new()));
    let transactions = mempool.clone();
    let unmined = intercept_rpc(&fixture, Chain::Evm, move |method, params| {
        if method != "eth_sendRawTransaction" {
            return RpcAction::Forward;
        }
        transactions.lock().unwrap().insert(params.to_string());
        RpcAction::Reply(json!(format!("0x{}", "00".repeat(32))))
    });
    let unmined = unmined.await.with("FARTHING_WAIT_SECONDS", "3");
    for _ in 0..3 {
        assert_json_includes(
            &send(&unmined, Chain::Evm, "0.001", "rent").await,
            json!({ "outcome": "pending", "paid": null }),
        );
    }
    assert_eq!(mempool.lock().unwrap().len(), 1);

    // The next transfer takes the next nonce, and first broadcasts the one that blocks it.
    assert_json_includes(&send(&fixture.farthing, Chain::Evm, "0.002", "next").await, json!({ "outcome": "ok" }));
    assert_eq!(
        (get_received_amount(&fixture, Chain::Evm), get_transaction_count(&fixture).await),
        (3 * PRICE, json!("0x3"))
    );
}

#[tokio::test]
async fn server_retries_a_failed_broadcast_automatically() {
    for chain in Chain::ALL {
        let fixture = create_sender(chain).await;
        let is_failing = Arc::new(AtomicBool::new(true));
        let flag = is_failing.clone();
        let farthing = intercept_rpc(&fixture, chain, move |method, _| {
            let fails = BROADCAST_METHODS.contains(&method) && flag.load(Ordering::Relaxed);
            if fails { RpcAction::Reject("the pool is full") } else { RpcAction::Forward }
        });
        let farthing = farthing.await;
        let pending = send(&farthing.with("FARTHING_WAIT_SECONDS", "4"), chain, "0.001", "rent").await;
        assert!(as_str(&pending["message"]).contains("the pool is full"), "{pending}");

        is_failing.store(false, Ordering::Relaxed);
        let _server = farthing.mcp().await;
        wait_until("the rebroadcast", async || get_received_amount(&fixture, chain) == PRICE).await;
    }
}

#[tokio::test]
async fn parallel_transfers_are_included_or_refused_for_insufficient_funds() {
    for chain in Chain::ALL {
        let fixture = create_sender(chain).await;
        let send_one = async |index: usize| send(&fixture.farthing, chain, "1", &format!("payout {index}")).await;
        let (sent, refused): (Vec<_>, Vec<_>) =
            join_all((0..7).map(send_one)).await.into_iter().partition(|report| report["outcome"] == "ok");

        assert_eq!((sent.len(), get_received_amount(&fixture, chain)), (4, 4_000_000), "{refused:#?}");
        for report in refused {
            assert_json_includes(&report, json!({ "reason": "insufficient_funds", "paid": false }));
            assert!(as_str(&report["message"]).contains("$0.001"), "{report}");
        }
        assert_eq!(get_transaction_count(&fixture).await, if chain == Chain::Evm { "0x5" } else { "0x0" });
    }
}

#[tokio::test]
async fn a_transfer_whose_fee_is_above_the_ceiling_is_refused() {
    let fixture = create_sender(Chain::Evm).await;
    let expensive = intercept_rpc(&fixture, Chain::Evm, |method, _| match method {
        "eth_gasPrice" => RpcAction::Reply(json!(format!("{:#x}", 100_000_000_000u64))),
        _ => RpcAction::Forward,
    });
    let refused = send(&expensive.await, Chain::Evm, "0.001", "rent").await;
    assert_json_includes(&refused, json!({ "outcome": "refused", "reason": "fee_too_high", "paid": false }));
    assert!(as_str(&refused["message"]).contains("0.001 ETH"), "{refused}");
    assert_json_includes(&send(&fixture.farthing, Chain::Evm, "0.001", "rent").await, json!({ "outcome": "ok" }));
}

#[tokio::test]
async fn transfer_that_expired_unsent_frees_its_nonce_and_its_retry_sends_once() {
    for chain in Chain::ALL {
        let fixture = create_sender(chain).await;
        let failing = intercept_rpc(&fixture, chain, |method, _| {
            if BROADCAST_METHODS.contains(&method) { RpcAction::Reject("the pool is full") } else { RpcAction::Forward }
        });
        let failing = failing.await.with("FARTHING_WAIT_SECONDS", "3");
        assert_json_includes(&send(&failing, chain, "0.001", "rent").await, json!({ "outcome": "pending" }));
        fixture.sandbox.advance(700);

        assert_json_includes(&send(&fixture.farthing, chain, "0.001", "rent").await, json!({ "outcome": "ok" }));
        assert_eq!(get_received_amount(&fixture, chain), PRICE);
        assert_eq!(get_transaction_count(&fixture).await, if chain == Chain::Evm { "0x2" } else { "0x0" });
    }
}
