//! Deduplication of calls into one purchase.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use farthing_sandbox::Chain;
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Notify;

use crate::support::{Fixture, MockSeller, PRICE, assert_json_includes, forward_request, wait_until};

#[tokio::test]
async fn request_key_identifies_a_purchase_permanently_and_a_call_without_one_pays_again() {
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        let url = fixture.url(chain, "/{chain}/weather");
        let first = fixture.farthing.mcp().await.pay(&url, Some(chain.slug())).await;
        let again = fixture.farthing.json(&["pay", &url, "--request-key", chain.slug(), "--max-usd", "1"]).await;
        assert_json_includes(
            &again,
            json!({ "replayed": true, "payment_id": first["payment_id"], "result": first["result"] }),
        );
        assert_json_includes(&fixture.farthing.json(&["pay", &url]).await, json!({ "paid": true, "replayed": false }));
    }
    fixture.settle_and_verify([2 * PRICE; 2]).await;
}

#[tokio::test]
async fn identical_calls_on_two_processes_are_one_purchase() {
    let fixture = Fixture::funded().await;
    let servers = [fixture.farthing.mcp().await, fixture.farthing.mcp().await];
    let race = async |(chain, is_keyed): (Chain, bool)| {
        let url = fixture.url(chain, &format!("/fault/{{chain}}/slow?ms=2000&keyed={is_keyed}"));
        let results = join_all((0..6).map(|n| servers[n % 2].pay(&url, is_keyed.then_some(chain.slug())))).await;
        for result in &results {
            assert_json_includes(result, json!({ "outcome": "ok", "payment_id": results[0]["payment_id"] }));
        }
        assert_eq!(results.iter().filter(|result| result["replayed"] == false).count(), 1);
    };
    join_all(Chain::ALL.into_iter().flat_map(|chain| [(chain, true), (chain, false)]).map(race)).await;
    assert_eq!(fixture.list_paid_requests().len(), 4);
    fixture.settle_and_verify([2 * PRICE; 2]).await;
}

#[tokio::test]
async fn a_key_with_another_request_is_a_conflict() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let original = json!({ "resource_url": fixture.sandbox.url("/evm/echo"), "body": { "a": 1 }, "request_key": "k" });
    assert_json_includes(&mcp.call("pay_and_call", original.clone()).await, json!({ "outcome": "ok" }));
    let changes = [
        ("resource_url", json!(fixture.sandbox.url("/evm/echo?again"))),
        ("method", json!("PUT")),
        ("body", json!({ "a": 2 })),
        ("headers", json!({ "accept-language": "pt" })),
    ];
    for (name, value) in changes {
        let mut changed = original.clone();
        changed[name] = value;
        assert_json_includes(&mcp.call("pay_and_call", changed).await, json!({ "reason": "request_key_conflict" }));
    }
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn call_that_fails_while_its_duplicate_pays_reports_paid() {
    let fixture = Fixture::funded().await;
    let (gate, url) = (Arc::new(Notify::new()), fixture.sandbox.url("/evm/weather"));
    let seller_gate = gate.clone();
    let seller = MockSeller::start(move |request, request_index| {
        let (gate, url) = (seller_gate.clone(), url.clone());
        async move {
            if request_index > 0 {
                return forward_request(request, url).await;
            }
            gate.notified().await;
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
    })
    .await;
    let mcp = fixture.farthing.with_allowed_host(&seller.host).mcp().await;

    let slow = mcp.start_call("pay_and_call", json!({ "resource_url": seller.url(), "request_key": "k" })).await;
    wait_until("the first request", async || seller.list_request_headers().len() == 1).await;
    assert_json_includes(&mcp.pay(&seller.url(), Some("k")).await, json!({ "paid": true }));
    gate.notify_one();
    assert_json_includes(&mcp.read_result(slow).await["structuredContent"], json!({ "paid": true }));
}

#[tokio::test]
async fn dry_run_with_a_paid_key_reports_paid() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/evm/weather"), "--request-key", "k", "--dry-run"];
    assert_json_includes(&fixture.farthing.json(&pay[..4]).await, json!({ "paid": true }));
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "paid": true }));
}
