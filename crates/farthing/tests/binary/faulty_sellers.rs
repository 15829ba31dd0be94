//! Under any seller fault, a purchase is charged at most once.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use farthing_sandbox::Chain;
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Fixture, MockSeller, PRICE, as_str, assert_json_includes, forward_request};

#[tokio::test]
async fn three_attempts_charge_once_with_or_without_a_key() {
    let sellers = [
        ("settle-then-500", json!({ "outcome": "undelivered", "paid": true })),
        ("settle-then-drop", json!({ "outcome": "undelivered", "paid": true })),
        ("settle-then-402", json!({ "outcome": "undelivered", "paid": true })),
        ("keep", json!({ "outcome": "pending", "paid": null })),
    ];
    for (seller, expected) in sellers {
        let fixture = Fixture::funded().await;
        let mcp = fixture.farthing.mcp().await;
        let pay_three_times = async |(chain, is_keyed): (Chain, bool)| {
            let url = fixture.url(chain, &format!("/fault/{{chain}}/{seller}?keyed={is_keyed}"));
            for attempt in 0..3 {
                let result = mcp.pay(&url, is_keyed.then_some(chain.slug())).await;
                assert_json_includes(&result, expected.clone());
                assert_json_includes(&result, json!({ "replayed": attempt > 0 }));
            }
        };
        join_all(Chain::ALL.into_iter().flat_map(|chain| [(chain, true), (chain, false)]).map(pay_three_times)).await;
        fixture.settle_and_verify([2 * PRICE; 2]).await;
    }
}

#[tokio::test]
async fn a_rising_price_never_gets_two_payments_that_can_both_settle() {
    for key in [Some("rising"), None] {
        let fixture = Fixture::funded().await;
        let mcp = fixture.farthing.mcp().await;
        let pay_three_times = async |chain: Chain| {
            let (url, key) = (fixture.url(chain, "/fault/{chain}/price-jump"), key.map(|_| chain.slug()));
            for _ in 0..3 {
                assert_json_includes(&mcp.pay(&url, key).await, json!({ "outcome": "pending", "paid": null }));
            }
        };
        join_all(Chain::ALL.map(pay_three_times)).await;
        assert_eq!(fixture.sandbox.settle_all(), 2);
        fixture.settle_and_verify([PRICE; 2]).await;
    }
}

#[tokio::test]
async fn fake_receipt_is_corrected_by_the_chain_and_the_response_is_retained() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let pay = async |chain| mcp.pay(&fixture.url(chain, "/fault/{chain}/lie-settled"), Some(chain.slug())).await;
    for chain in Chain::ALL {
        assert_json_includes(&pay(chain).await, json!({ "outcome": "ok", "payment": { "verified": false } }));
    }
    fixture.sandbox.advance(600);
    fixture.settle_and_verify([0, 0]).await;
    for chain in Chain::ALL {
        assert_json_includes(
            &pay(chain).await,
            json!({ "outcome": "ok", "paid": false, "result": { "weather": "sunny" } }),
        );
    }
    assert_eq!(fixture.list_paid_requests().len(), 2);
}

#[tokio::test]
async fn lost_response_is_fetched_by_resending_the_same_payment() {
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        let purchase = fixture.farthing.json(&["pay", &fixture.url(chain, "/idempotent/{chain}/weather")]).await;
        assert_json_includes(&purchase, json!({ "outcome": "ok", "paid": true, "result": { "weather": "sunny" } }));
    }
    let sent = fixture.list_paid_requests();
    assert_eq!((sent.len(), sent.iter().map(|request| &request.payment).collect::<HashSet<_>>().len()), (4, 2));
    fixture.settle_and_verify([PRICE; 2]).await;
}

#[tokio::test]
async fn post_is_never_resent_automatically() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let post = async |(chain, seller)| {
        let url = fixture.url(chain, &format!("/fault/{{chain}}/{seller}"));
        mcp.call("pay_and_call", json!({ "resource_url": url, "body": { "order": 1 } })).await
    };
    let sellers = ["settle-then-500", "settle-then-drop", "keep"];
    join_all(Chain::ALL.into_iter().flat_map(|chain| sellers.map(|seller| (chain, seller))).map(post)).await;
    fixture.settle_and_verify([3 * PRICE; 2]).await;
    assert_eq!(fixture.list_paid_requests().len(), 6);
}

#[tokio::test]
async fn only_the_chain_voids_a_payment_and_then_its_key_can_pay_again() {
    for chain in Chain::ALL {
        let fixture = Fixture::funded().await;
        let upstream_url = Arc::new(Mutex::new(fixture.url(chain, "/fault/{chain}/keep")));
        let shared_url = upstream_url.clone();
        let seller =
            MockSeller::start(move |request, _| forward_request(request, shared_url.lock().unwrap().clone())).await;
        let farthing = fixture.farthing.with_allowed_host(&seller.host);
        let pay = async || farthing.json(&["pay", &seller.url(), "--request-key", "order"]).await;

        let first = pay().await;
        let reconcile_and_show = async || {
            farthing.run(&["reconcile"]).await.assert_exit(0, "");
            farthing.json(&["show", as_str(&first["payment_id"])]).await
        };
        fixture.sandbox.finalize();
        assert_json_includes(&reconcile_and_show().await, json!({ "outcome": "pending", "paid": null }));
        fixture.sandbox.advance(300);
        let void =
            json!({ "reason": "never_settled", "paid": false, "payment": { "state": "void", "verified": true } });
        assert_json_includes(&reconcile_and_show().await, void);

        // The chain is now ahead of the wallet's clock, so only a long-lived authorization is valid on it.
        *upstream_url.lock().unwrap() = fixture.url(chain, "/{chain}/weather?timeout=3600");
        assert_json_includes(&pay().await, json!({ "outcome": "ok", "paid": true, "payment_id": first["payment_id"] }));
        fixture.settle_and_verify(Chain::ALL.map(|other| if other == chain { PRICE } else { 0 })).await;
    }
}
