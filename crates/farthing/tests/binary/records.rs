//! Results and ledger entries report a payment's state accurately.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_sandbox::Chain;
use farthing_wallet::{Order, Request};
use serde_json::{Value, json};

use crate::support::{
    Fixture, MockSeller, PRICE, RpcAction, as_str, assert_json_includes, forward_request, intercept_rpc, wait_until,
};

#[tokio::test]
async fn a_rejected_call_reports_the_state_of_the_purchase_that_it_refers_to() {
    let fixture = Fixture::funded().await;
    let (mcp, url) = (fixture.farthing.mcp().await, fixture.sandbox.url("/evm/weather"));
    let payment_id = mcp.pay(&url, Some("k")).await["payment_id"].take();
    let pending_url = fixture.sandbox.url("/fault/evm/keep");
    let cases = [
        ("get_payment", json!({ "payment_id": payment_id, "offset": 999_999 }), json!(true)),
        ("get_payment", json!({ "payment_id": payment_id, "offset": -1 }), json!(true)),
        ("pay_and_call", json!({ "resource_url": url, "request_key": "k", "max_usd": "plenty" }), json!(true)),
        ("pay_and_call", json!({ "request_key": "k", "url": url }), json!(true)),
        (
            "pay_and_call",
            json!({ "resource_url": url, "request_key": "k", "method": "PUT", "dry_run": true }),
            json!(true),
        ),
        ("pay_and_call", json!({ "resource_url": url, "request_key": "new", "max_usd": "plenty" }), json!(false)),
        ("pay_and_call", json!({ "resource_url": url, "max_usd": "plenty" }), json!(false)),
        ("pay_and_call", json!({ "resource_url": pending_url, "max_usd": "plenty" }), Value::Null),
    ];
    assert_json_includes(&mcp.pay(&pending_url, None).await, json!({ "outcome": "pending" }));
    for (tool, arguments, paid) in cases {
        assert_json_includes(&mcp.call(tool, arguments).await, json!({ "reason": "invalid_argument", "paid": paid }));
    }
    let repeat = fixture.farthing.json(&["pay", &url, "--request-key", "k", "-H", "no colon"]).await;
    assert_json_includes(&repeat, json!({ "reason": "invalid_argument", "paid": true }));
}

#[tokio::test]
async fn fake_transaction_hash_is_never_shown_as_verified() {
    let fixture = Fixture::funded().await;
    let (url, fake_hash) = (fixture.sandbox.url("/evm/weather"), format!("0x{}", "ab".repeat(32)));
    let receipt = BASE64_STANDARD.encode(json!({ "success": true, "transaction": fake_hash }).to_string());
    let seller = MockSeller::start(move |request, _| {
        let (url, receipt) = (url.clone(), receipt.clone());
        async move {
            let mut response = forward_request(request, url).await;
            response.headers_mut().insert("payment-response", receipt.parse().unwrap());
            response
        }
    });
    let seller = seller.await;
    let without_logs = intercept_rpc(&fixture, Chain::Evm, |method, _| match method {
        "eth_getLogs" => RpcAction::Reject("pruned history unavailable"),
        _ => RpcAction::Forward,
    });
    let without_logs = without_logs.await.with_allowed_host(&seller.host);
    let purchase = without_logs.json(&["pay", &seller.url()]).await;
    assert_json_includes(&purchase["payment"], json!({ "verified": false, "transaction": fake_hash }));

    without_logs.json(&["reconcile"]).await;
    let entry = fixture.list_payments().await.remove(0);
    assert_eq!((&entry["verified"], entry.get("transaction")), (&json!(true), None));
    fixture.settle_and_verify([PRICE, 0]).await;
    assert_ne!(as_str(&fixture.list_payments().await[0]["transaction"]), fake_hash);
}

#[tokio::test]
async fn payments_are_verified_when_the_rpc_rejects_calls_at_a_block_number() {
    let fixture = Fixture::funded().await;
    let farthing = intercept_rpc(&fixture, Chain::Evm, |method, params| {
        let is_numbered_call = method == "eth_call" && as_str(&params[1]).starts_with("0x");
        if is_numbered_call { RpcAction::Reject("historical state is not available") } else { RpcAction::Forward }
    });
    let farthing = farthing.await;
    for path in ["/fault/evm/keep", "/permit2/weather"] {
        farthing.json(&["pay", &fixture.sandbox.url(path)]).await;
    }
    assert_json_includes(
        &farthing.json(&["reconcile"]).await,
        json!({ "settled": 1, "void": 0, "open": 1, "errors": [] }),
    );
    fixture.sandbox.advance(7200);
    assert_json_includes(&farthing.json(&["reconcile"]).await, json!({ "void": 1, "open": 0, "errors": [] }));
}

#[tokio::test]
async fn ledger_records_the_paid_url_without_its_credentials() {
    let fixture = Fixture::funded().await;
    for (path, outcome) in [("/evm/weather", "ok"), ("/evm/report", "needs_approval")] {
        let target = fixture.sandbox.url(&format!("{path}?city=Oslo&api_key="));
        let location = format!("{target}planted-secret");
        let shortener =
            MockSeller::start(move |_, _| std::future::ready(Redirect::temporary(&location).into_response())).await;
        let url = format!("{}?token=planted-secret", shortener.url());
        let report = fixture.farthing.with_allowed_host(&shortener.host).json(&["pay", &url]).await;
        assert_json_includes(&report, json!({ "outcome": outcome, "payment": { "resource": format!("{target}***") } }));
    }
    assert!(fixture.list_paid_requests()[0].path_and_query.ends_with("api_key=planted-secret"));
    let ledger = std::fs::read(fixture.farthing.home().join("ledger.db")).unwrap();
    assert!(!String::from_utf8_lossy(&ledger).contains("planted-secret"));
}

#[tokio::test]
async fn dry_run_refuses_mutating_methods_and_reports_a_free_response() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/free");
    for method in ["PUT", "PATCH", "delete"] {
        fixture.farthing.run(&["pay", &url, "--dry-run", "-X", method]).await.assert_exit(3, "dry_run");
    }
    assert_eq!(fixture.sandbox.list_requests(), []);
    fixture.farthing.run(&["pay", &url, "--dry-run"]).await.assert_exit(0, "has carried out this request");
}

#[tokio::test]
async fn misspelt_limit_in_the_environment_fails_startup() {
    let fixture = Fixture::funded().await;
    let run =
        fixture.farthing.with("FARTHING_MAX_PER_DAY", "0").run(&["pay", &fixture.sandbox.url("/evm/weather")]).await;
    run.assert_exit(1, "FARTHING_MAX_PER_DAY: no such setting");
    assert_eq!(fixture.sandbox.list_requests(), []);
}

#[tokio::test]
async fn a_shutdown_during_a_stalled_commit_does_not_report_the_purchase_as_unpaid() {
    let fixture = Fixture::funded().await;
    let account = fixture.farthing.open_account().await;
    let other_process = rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap();
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (agent, request) = (account.agent("local"), Request::get(&fixture.sandbox.url("/evm/weather")).unwrap());
    let (report, ()) = tokio::join!(agent.purchase(Order::new(request)), async {
        wait_until("the unpaid request", async || !fixture.sandbox.list_requests().is_empty()).await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        account.wallet.close().await;
    });
    assert_json_includes(&json!(report), json!({ "outcome": "pending", "paid": null }));
}

#[tokio::test]
async fn turning_spending_off_keeps_the_approval_of_a_signed_payment() {
    let fixture = Fixture::funded().await;
    let farthing = fixture.farthing.with("X402_MAX_PER_CALL_ATOMIC", "0");
    let approval_request = farthing.json(&["pay", &fixture.sandbox.url("/fault/evm/keep")]).await;
    let id = as_str(&approval_request["payment_id"]);
    assert_json_includes(&farthing.json(&["approve", id, "--yes"]).await, json!({ "outcome": "pending" }));
    farthing.run(&["spend", "off"]).await.assert_exit(0, "");

    let payment = farthing.open_account().await.get_details(id).await.unwrap().payment;
    assert!(payment.approved_at.is_some() && !payment.is_paid_by_owner(), "{payment:?}");
}

#[tokio::test]
async fn the_detail_of_a_problem_response_to_a_payment_is_the_sellers_message() {
    for status in [StatusCode::PAYMENT_REQUIRED, StatusCode::BAD_REQUEST] {
        let fixture = Fixture::funded().await;
        let url = fixture.sandbox.url("/evm/weather");
        let seller = MockSeller::start(move |request, index| {
            let url = url.clone();
            async move {
                let problem = json!({ "type": "about:blank", "title": "Refused", "detail": "challenge hash mismatch" });
                let content_type = [("content-type", "application/problem+json")];
                if index == 0 {
                    forward_request(request, url).await
                } else {
                    (status, content_type, problem.to_string()).into_response()
                }
            }
        });
        let seller = seller.await;
        let pending = fixture.farthing.with_allowed_host(&seller.host).json(&["pay", &seller.url()]).await;
        assert_json_includes(&pending, json!({ "outcome": "pending", "seller_message": "challenge hash mismatch" }));
    }
}
