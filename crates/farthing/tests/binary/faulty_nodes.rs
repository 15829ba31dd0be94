//! Under any RPC fault, an included payment never becomes void. Both final states are verified once the node allows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::response::IntoResponse;
use farthing_sandbox::{Chain, RpcFault};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Fixture, MockSeller, PRICE, as_array, assert_json_includes, create_http_client};

/// The ledger states of an included payment and of an expired one.
type States = [&'static str; 2];
const FINAL: States = ["settled", "void"];
const PENDING: States = ["pending", "pending"];

/// `expected` holds the ledger states during `fault`, for EVM and for Solana.
async fn reconcile_with_fault(fault: RpcFault, expected: [States; 2]) {
    let fixture = Fixture::funded().await;
    let url = |chain, scenario| fixture.url(chain, &format!("/fault/{{chain}}/keep?scenario={scenario}"));
    let pay = async |scenario| {
        let pay_on_chain = async |chain| fixture.farthing.json(&["pay", &url(chain, scenario), "-X", "POST"]).await;
        join_all(Chain::ALL.map(pay_on_chain))
            .await
            .iter()
            .for_each(|result| assert_json_includes(result, json!({ "paid": null })));
    };
    let reconcile_and_get_states = async || {
        fixture.farthing.run(&["reconcile"]).await.assert_exit(0, "");
        let ledger = fixture.list_payments().await;
        let state = |url: String| ledger.iter().find(|entry| entry["resource"] == url).unwrap()["state"].clone();
        json!(Chain::ALL.map(|chain| ["settles", "expires"].map(|scenario| state(url(chain, scenario)))))
    };
    let set_fault = |fault| Chain::ALL.map(|chain| fixture.sandbox.set_rpc_fault(chain, fault));

    pay("settles").await;
    assert_eq!(fixture.sandbox.settle_all(), 2);
    pay("expires").await;
    fixture.sandbox.advance(600);

    set_fault(fault);
    assert_eq!(reconcile_and_get_states().await, json!(expected));
    set_fault(RpcFault::None);
    assert_eq!(reconcile_and_get_states().await, json!([FINAL, FINAL]));
    fixture.settle_and_verify([PRICE; 2]).await;
    let mut settled = fixture.list_payments().await.into_iter().filter(|entry| entry["state"] == "settled");
    assert!(settled.all(|entry| entry["transaction"].is_string()));
}

#[tokio::test]
async fn temporary_rate_limit_is_retried() {
    reconcile_with_fault(RpcFault::RateLimited { next_calls: 2 }, [FINAL; 2]).await;
}

#[tokio::test]
async fn persistent_rate_limit_leaves_payments_pending() {
    reconcile_with_fault(RpcFault::RateLimited { next_calls: usize::MAX }, [PENDING; 2]).await;
}

#[tokio::test]
async fn logs_are_searched_in_the_ranges_that_a_node_allows() {
    reconcile_with_fault(RpcFault::LogRange { max_blocks: 10 }, [FINAL; 2]).await;
}

#[tokio::test]
async fn lagging_node_leaves_payments_pending() {
    reconcile_with_fault(RpcFault::Lagging { blocks: 5000 }, [PENDING; 2]).await;
}

#[tokio::test]
async fn pruned_node_resolves_only_payments_that_need_no_history() {
    reconcile_with_fault(RpcFault::Pruned, [FINAL, PENDING]).await;
}

#[tokio::test]
async fn wrong_chain_node_leaves_payments_pending() {
    reconcile_with_fault(RpcFault::WrongChain, [PENDING; 2]).await;
}

#[tokio::test]
async fn invalid_rpc_response_leaves_payments_pending() {
    reconcile_with_fault(RpcFault::Garbage, [PENDING; 2]).await;
}

#[tokio::test]
async fn unreachable_node_leaves_payments_pending() {
    reconcile_with_fault(RpcFault::Down, [PENDING; 2]).await;
}

#[tokio::test]
async fn without_nodes_balances_are_unknown_and_only_evm_can_pay() {
    let fixture = Fixture::funded().await;
    let set_fault = |fault| Chain::ALL.map(|chain| fixture.sandbox.set_rpc_fault(chain, fault));
    set_fault(RpcFault::Down);
    let mcp = fixture.farthing.mcp().await;
    for row in as_array(&mcp.call("wallet_status", json!({})).await["networks"]) {
        assert!(row["error"].is_string() && row["usdc"].is_null(), "{row}");
    }
    assert_json_includes(&mcp.pay(&fixture.sandbox.url("/evm/weather"), None).await, json!({ "outcome": "ok" }));
    assert_json_includes(
        &mcp.pay(&fixture.sandbox.url("/sol/weather"), None).await,
        json!({ "reason": "unreachable", "paid": false }),
    );
    set_fault(RpcFault::None);
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn one_stale_signature_listing_does_not_void_a_payment() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/fault/sol/keep"), "-X", "POST", "--request-key", "k"];
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "outcome": "pending" }));
    assert_eq!(fixture.sandbox.settle_all(), 1);
    fixture.sandbox.advance(120);

    let (url, has_caught_up) = (fixture.sandbox.rpc_url(Chain::Solana), Arc::new(AtomicBool::new(false)));
    let node = MockSeller::start(move |request: Request, _| {
        let (url, has_caught_up) = (url.clone(), has_caught_up.clone());
        async move {
            let Json(call) = Json::<Value>::from_request(request, &()).await.unwrap();
            let mut reply: Value =
                create_http_client().post(url).json(&call).send().await.unwrap().json().await.unwrap();
            if call["method"] == "getSignaturesForAddress" && !has_caught_up.swap(true, Ordering::Relaxed) {
                reply["result"].as_array_mut().unwrap().remove(0);
            }
            Json(reply).into_response()
        }
    })
    .await;
    fixture.farthing.with("FARTHING_NETWORKS", &format!("solana-devnet={}", node.url())).run(&["reconcile"]).await;

    fixture.farthing.run(&pay).await;
    fixture.settle_and_verify([0, PRICE]).await;
}
