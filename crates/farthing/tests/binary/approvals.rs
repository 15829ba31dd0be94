//! Payments outside an agent's limits require the owner's approval.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Fixture, MockSeller, PRICE, as_array, as_str, assert_json_includes, forward_request};

#[tokio::test]
async fn repeated_approval_pays_once_outside_the_caps() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/sol/report")];
    let approval_request = fixture.farthing.json(&pay).await;
    let approve = ["approve", as_str(&approval_request["payment_id"]), "--yes"];
    fixture.farthing.run(&approve[..2]).await.assert_exit(3, "--yes");
    for approved in join_all([0; 3].map(|_| fixture.farthing.json(&approve))).await {
        assert_json_includes(&approved, json!({ "outcome": "ok", "paid": true }));
    }
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "outcome": "ok", "replayed": true }));
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "outcome": "needs_approval" }));
    assert_json_includes(&fixture.farthing.json(&["limits"]).await, json!({ "remaining": { "per_hour_usd": "1.00" } }));
    fixture.settle_and_verify([0, 250 * PRICE]).await;
}

#[tokio::test]
async fn a_denied_key_stays_denied() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/evm/report"), "--request-key", "k"];
    let approval_request = fixture.farthing.json(&pay).await;
    fixture.farthing.run(&["deny", as_str(&approval_request["payment_id"])]).await.assert_exit(0, "");
    fixture.farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await;
    fixture.farthing.json(&["limits", "--per-call", "1"]).await;
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "reason": "denied", "paid": false }));
    assert!(fixture.list_paid_requests().is_empty());
}

#[tokio::test]
async fn higher_price_requires_a_new_approval_with_the_same_key() {
    let fixture = Fixture::funded().await;
    let (is_price_raised, upstream_url) = (Arc::new(AtomicBool::new(false)), fixture.sandbox.url("/evm/weather?usd="));
    let flag = is_price_raised.clone();
    let seller = MockSeller::start(move |request, _| {
        forward_request(request, format!("{upstream_url}{}", if flag.load(Ordering::SeqCst) { "0.3" } else { "0.2" }))
    })
    .await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host);
    let pay = ["pay", &seller.url(), "--request-key", "k"];
    let first = farthing.json(&pay).await;
    is_price_raised.store(true, Ordering::SeqCst);
    let second = farthing.json(&["approve", as_str(&first["payment_id"]), "--yes"]).await;

    assert_json_includes(
        &second,
        json!({ "outcome": "needs_approval", "payment": { "amount_usd": "0.30", "request_key": "k" } }),
    );
    assert_json_includes(
        &farthing.json(&["show", as_str(&first["payment_id"])]).await,
        json!({ "reason": "superseded" }),
    );
    assert!(fixture.list_paid_requests().is_empty());
    farthing.json(&["approve", as_str(&second["payment_id"]), "--yes"]).await;
    assert_json_includes(&farthing.json(&pay).await, json!({ "outcome": "ok", "payment_id": second["payment_id"] }));
    fixture.settle_and_verify([300 * PRICE, 0]).await;
}

#[tokio::test]
async fn pending_approvals_are_limited_per_agent() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let request_payment =
        async |index: usize| mcp.pay(&fixture.sandbox.url(&format!("/evm/report?copy={index}")), None).await;
    for index in 0..100 {
        request_payment(index).await;
    }
    assert_json_includes(&request_payment(100).await, json!({ "outcome": "refused", "reason": "too_many_waiting" }));
    assert_json_includes(&request_payment(0).await, json!({ "outcome": "needs_approval" }));
    assert_eq!(as_array(&fixture.farthing.json(&["approvals"]).await["payments"]).len(), 100);
}

#[tokio::test]
async fn approving_a_superseded_id_pays_nothing() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/fault/sol/keep"), "--request-key", "k"];
    let first = fixture.farthing.json(&pay).await;
    fixture.sandbox.advance(600);
    fixture.farthing.json(&["reconcile"]).await;
    let approval_request = fixture.farthing.with("FARTHING_SPEND", "0").json(&pay).await;

    assert_json_includes(&approval_request, json!({ "outcome": "needs_approval", "payment": { "request_key": "k" } }));
    assert_json_includes(
        &fixture.farthing.json(&["approve", as_str(&first["payment_id"]), "--yes"]).await,
        json!({ "reason": "superseded" }),
    );
    fixture.settle_and_verify([0, 0]).await;
}

#[tokio::test]
async fn turning_spending_off_revokes_an_unpaid_approval() {
    let fixture = Fixture::funded().await;
    let pay = ["pay", &fixture.sandbox.url("/evm/weather?usd=6")];
    let approval_request = fixture.farthing.json(&pay).await;
    assert_json_includes(
        &fixture.farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await,
        json!({ "reason": "insufficient_funds" }),
    );
    fixture.farthing.json(&["spend", "off"]).await;
    fixture
        .sandbox
        .fund(farthing_sandbox::Chain::Evm, fixture.address(farthing_sandbox::Chain::Evm), 5000 * PRICE)
        .unwrap();
    assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "reason": "spend_disabled" }));
}
