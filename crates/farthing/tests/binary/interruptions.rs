//! A call that is cancelled, times out or has its process killed is still one purchase.

use std::sync::Arc;

use axum::extract::Request;
use farthing_sandbox::Chain;
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::hosted::server::{Server, create_bearer_token};
use crate::support::{
    Fixture, McpClient, MockSeller, PRICE, as_array, assert_json_includes, forward_request, wait_until,
};

/// A seller that responds to the first `unblocked_count` requests, and blocks the rest until the semaphore is closed.
async fn start_blocking_seller(
    fixture: &Fixture,
    chain: Chain,
    unblocked_count: usize,
) -> (MockSeller, Arc<Semaphore>) {
    let (gate, url) = (Arc::new(Semaphore::new(unblocked_count)), fixture.url(chain, "/{chain}/weather"));
    let seller_gate = gate.clone();
    let handler = move |request: Request, _| {
        let (gate, url) = (seller_gate.clone(), url.clone());
        async move {
            gate.acquire().await.map(|permit| permit.forget()).ok();
            forward_request(request, url).await
        }
    };
    (MockSeller::start(handler).await, gate)
}

async fn wait_until_delivered(mcp: &McpClient) {
    let newest = async || as_array(&mcp.call("get_transaction_history", json!({})).await["payments"])[0].clone();
    wait_until("the response to be delivered", async || newest().await["delivered"] == true).await;
}

#[tokio::test]
async fn response_after_a_cancellation_is_replayed_to_the_retry() {
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        let (seller, gate) = start_blocking_seller(&fixture, chain, 1).await;
        let mcp = fixture.farthing.with_allowed_host(&seller.host).mcp().await;
        let call = mcp.start_call("pay_and_call", json!({ "resource_url": seller.url() })).await;
        wait_until("the payment", async || seller.list_request_headers().len() == 2).await;
        mcp.cancel(call).await;
        gate.close();
        wait_until_delivered(&mcp).await;
        assert_json_includes(
            &mcp.pay(&seller.url(), None).await,
            json!({ "replayed": true, "result": { "weather": "sunny" } }),
        );
    }
    fixture.settle_and_verify([PRICE; 2]).await;
}

#[tokio::test]
async fn response_after_a_timeout_is_replayed_by_another_process() {
    let fixture = Fixture::funded().await;
    let time_out = async |chain| {
        let (seller, gate) = start_blocking_seller(&fixture, chain, 1).await;
        let farthing = fixture.farthing.with_allowed_host(&seller.host);
        let mcp = farthing.mcp().await;
        let pending = mcp.call("x402_pay", json!({ "url": seller.url(), "timeout_ms": 4000 })).await;
        assert_json_includes(&pending, json!({ "outcome": "pending", "paid": null }));
        gate.close();
        let retried = farthing.json(&["pay", &seller.url()]).await;
        assert_json_includes(
            &retried,
            json!({ "outcome": "ok", "replayed": true, "payment_id": pending["payment_id"] }),
        );
    };
    join_all(Chain::ALL.map(time_out)).await;
    fixture.settle_and_verify([PRICE; 2]).await;
}

#[tokio::test]
async fn a_call_that_times_out_before_the_challenge_never_signs() {
    let fixture = Fixture::funded().await;
    let (seller, gate) = start_blocking_seller(&fixture, Chain::Evm, 0).await;
    let mcp = fixture.farthing.with_allowed_host(&seller.host).mcp().await;
    let stalled = mcp.call("x402_pay", json!({ "url": seller.url(), "timeout_ms": 1000 })).await;
    assert_json_includes(&stalled, json!({ "reason": "unreachable", "paid": false }));
    gate.close();
    assert_json_includes(&mcp.pay(&seller.url(), None).await, json!({ "outcome": "ok", "replayed": false }));
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn after_a_kill_the_next_process_finishes_each_purchase_with_no_new_payment() {
    let fixture = Fixture::funded().await;
    let (mut purchases, mut sellers) = (Vec::new(), Vec::new());
    let mut farthing = fixture.farthing.clone();
    for (chain, key) in [(Chain::Evm, Some("a")), (Chain::Evm, None), (Chain::Solana, Some("b")), (Chain::Solana, None)]
    {
        // When the process is killed, one seller has settled and the other has not.
        purchases.push((
            fixture.url(chain, &format!("/fault/{{chain}}/settle-then-hang?key={key:?}")),
            key.map(|key| key.repeat(2)),
            "undelivered",
        ));
        let url = fixture.url(chain, "/{chain}/weather");
        let seller = MockSeller::start(move |request, request_index| {
            let url = url.clone();
            async move {
                if request_index == 1 { std::future::pending().await } else { forward_request(request, url).await }
            }
        })
        .await;
        farthing = farthing.with_allowed_host(&seller.host);
        purchases.push((seller.url(), key.map(String::from), "ok"));
        sellers.push(seller);
    }
    let killed_server = farthing.mcp().await;
    for (url, key, _) in &purchases {
        killed_server.start_call("pay_and_call", json!({ "resource_url": url, "request_key": key })).await;
    }
    wait_until("the first sellers to settle", async || fixture.get_charged_amounts() == [2 * PRICE; 2]).await;
    wait_until("the other sellers to receive a payment", async || {
        sellers.iter().all(|seller| seller.list_request_headers().len() == 2)
    })
    .await;
    killed_server.kill().await;

    let mcp = farthing.mcp().await;
    let repeat = async |(url, key, outcome): &(String, Option<String>, &str)| {
        assert_json_includes(
            &mcp.pay(url, key.as_deref()).await,
            json!({ "outcome": outcome, "paid": true, "replayed": true }),
        );
    };
    join_all(purchases.iter().map(repeat)).await;
    fixture.settle_and_verify([4 * PRICE; 2]).await;
}

#[tokio::test]
async fn stored_response_that_was_never_written_to_the_agent_is_not_bought_again() {
    let fixture = Fixture::funded().await;
    let (url, killed_server) = (fixture.url(Chain::Evm, "/{chain}/weather"), fixture.farthing.mcp().await);
    // These responses are never read, so they fill the pipe and block the purchase's response.
    for _ in 0..50 {
        killed_server.send("tools/list", json!({})).await;
    }
    killed_server.start_call("pay_and_call", json!({ "resource_url": url })).await;
    let mcp = fixture.farthing.mcp().await;
    wait_until("the payment", async || fixture.get_charged_amounts() == [PRICE, 0]).await;
    wait_until_delivered(&mcp).await;
    killed_server.kill().await;

    for repeat in join_all([(); 5].map(|()| mcp.pay(&url, None))).await {
        assert_json_includes(&repeat, json!({ "replayed": true, "result": { "weather": "sunny" } }));
    }
    assert_json_includes(&mcp.pay(&url, None).await, json!({ "outcome": "ok", "replayed": false }));
    fixture.settle_and_verify([2 * PRICE, 0]).await;
}

#[tokio::test]
async fn cancellation_that_races_with_its_response_keeps_it_for_the_retry() {
    let fixture = Fixture::funded().await;
    let (url, mcp) = (fixture.url(Chain::Evm, "/{chain}/weather"), fixture.farthing.mcp().await);
    let call = mcp.start_call("pay_and_call", json!({ "resource_url": url })).await;
    mcp.read_result(call).await;
    mcp.cancel(call).await;
    assert_json_includes(&mcp.pay(&url, None).await, json!({ "outcome": "ok", "replayed": true }));
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn http_cancellation_on_any_replica_keeps_the_response_for_the_retry() {
    let fixture = Fixture::funded().await;
    let (seller, gate) = start_blocking_seller(&fixture, Chain::Evm, 1).await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host);
    let (token, replicas) = (
        create_bearer_token(&farthing, &["ann"]).await,
        join_all([(); 2].map(|()| Server::start(&farthing, &[]))).await,
    );
    let pay = async || replicas[0].call(&token, "pay_and_call", json!({ "resource_url": seller.url() })).await;
    let cancel = async || replicas[1].cancel(&token).await;

    let cancel_concurrently = async {
        wait_until("the payment", async || seller.list_request_headers().len() == 2).await;
        cancel().await;
        // Another client of the same agent uses the same id.
        replicas[1].pay(&token, &fixture.url(Chain::Solana, "/{chain}/weather"), "other").await;
        gate.close();
    };
    assert_json_includes(&tokio::join!(pay(), cancel_concurrently).0, json!({ "outcome": "ok", "replayed": false }));
    assert_json_includes(&pay().await, json!({ "replayed": true }));
    // This cancellation arrives after the response was sent.
    cancel().await;
    assert_json_includes(&pay().await, json!({ "replayed": true }));
    assert_json_includes(&pay().await, json!({ "outcome": "ok", "replayed": false }));
    fixture.settle_and_verify([2 * PRICE, PRICE]).await;
}

#[tokio::test]
async fn response_written_to_a_closed_pipe_is_not_bought_again() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.url(Chain::Evm, "/{chain}/weather")];
    let mut unread = fixture.farthing.command(&pay).spawn().unwrap();
    drop(unread.stdout.take());
    assert!(unread.wait().await.unwrap().success());
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "outcome": "ok", "replayed": true }));
}

#[tokio::test]
async fn identical_call_after_a_response_is_a_new_purchase_in_any_process() {
    let fixture = Fixture::funded().await;
    let (url, servers) =
        (fixture.url(Chain::Evm, "/{chain}/weather"), [fixture.farthing.mcp().await, fixture.farthing.mcp().await]);
    for server in [0, 0, 1, 0, 1, 1] {
        assert_json_includes(&servers[server].pay(&url, None).await, json!({ "outcome": "ok", "replayed": false }));
    }
    fixture.settle_and_verify([6 * PRICE, 0]).await;
}

#[tokio::test]
async fn command_stores_a_response_that_arrives_after_its_timeout() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/fault/evm/slow?ms=10000"), "-X", "POST", "--request-key", "k"];
    fixture.farthing.with("FARTHING_WAIT_SECONDS", "3").run(&pay).await;
    wait_until("the seller to settle", async || fixture.get_charged_amounts() == [PRICE, 0]).await;
    assert_json_includes(
        &fixture.farthing.json(&pay).await,
        json!({ "outcome": "ok", "result": { "weather": "sunny" } }),
    );
}
