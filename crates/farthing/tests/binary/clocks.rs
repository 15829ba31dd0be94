//! A wrong local clock changes neither a signature's lifetime nor the caps' windows.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_sandbox::{Chain, RpcFault};
use serde_json::{Value, json};

use crate::support::{Fixture, PRICE, RpcAction, as_array, as_str, assert_json_includes, intercept_rpc};

const CLOCK_LEAD_SECONDS: u64 = 30 * 86_400;

fn move_block_time_back(block: &mut Value) {
    let timestamp = u64::from_str_radix(&as_str(&block["timestamp"])[2..], 16).unwrap();
    block["timestamp"] = json!(format!("{:#x}", timestamp - CLOCK_LEAD_SECONDS));
}

#[tokio::test]
async fn fast_clock_neither_extends_signature_validity_nor_resets_a_cap_window() {
    let fixture = Fixture::funded().await;
    let ahead = intercept_rpc(&fixture, Chain::Evm, |method, _| match method {
        "eth_getBlockByNumber" => RpcAction::Rewrite(move_block_time_back),
        _ => RpcAction::Forward,
    });
    let ahead = ahead.await.with("X402_MAX_PER_HOUR_ATOMIC", "1000");
    let pay = async |key| ahead.json(&["pay", &fixture.sandbox.url("/evm/weather"), "--request-key", key]).await;
    pay("first").await;

    let payment = BASE64_STANDARD.decode(fixture.list_paid_requests().remove(0).payment.unwrap()).unwrap();
    let payment: Value = serde_json::from_slice(&payment).unwrap();
    let valid_before: u64 = as_str(&payment["payload"]["authorization"]["validBefore"]).parse().unwrap();
    let chain_time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - CLOCK_LEAD_SECONDS;
    assert!(valid_before <= chain_time + payment["accepted"]["maxTimeoutSeconds"].as_u64().unwrap(), "{payment}");
    assert_json_includes(&pay("second").await, json!({ "reason": "over_hour_cap" }));
    assert_json_includes(&ahead.json(&["status"]).await, json!({ "remaining": { "per_hour_usd": "0.00" } }));
}

#[tokio::test]
async fn slow_clock_neither_fails_a_purchase_nor_blocks_a_cap_window() {
    for chain in Chain::ALL {
        let fixture = Fixture::funded().await;
        let farthing = fixture.farthing.with("X402_MAX_PER_HOUR_ATOMIC", "1000");
        let pay =
            async |key| farthing.json(&["pay", &fixture.url(chain, "/{chain}/weather"), "--request-key", key]).await;
        fixture.sandbox.advance(600);
        assert_json_includes(&pay("first").await, json!({ "outcome": "ok", "paid": true }));
        assert_json_includes(&pay("second").await, json!({ "reason": "over_hour_cap" }));
        fixture.sandbox.advance(7200);
        assert_json_includes(&pay("second").await, json!({ "outcome": "ok", "paid": true }));
        fixture.settle_and_verify(Chain::ALL.map(|paid_on| if paid_on == chain { 2 * PRICE } else { 0 })).await;
    }
}

#[tokio::test]
async fn without_an_rpc_a_purchase_that_fails_on_clock_skew_reports_the_skew() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/evm/weather");
    let seller = crate::support::MockSeller::start(move |request, _| {
        let url = url.clone();
        async move {
            let mut response = crate::support::forward_request(request, url).await;
            response.headers_mut().insert("date", "Fri, 01 Jan 2100 00:00:00 GMT".parse().unwrap());
            response
        }
    });
    let seller = seller.await;
    fixture.sandbox.advance(600);
    fixture.sandbox.set_rpc_fault(Chain::Evm, RpcFault::Down);
    let pending = fixture.farthing.with_allowed_host(&seller.host).json(&["pay", &seller.url()]).await;
    assert!(as_str(&pending["message"]).contains("this machine's clock is"), "{pending}");
}

#[tokio::test]
async fn approval_request_expires_without_a_server_and_its_retry_can_be_approved() {
    let fixture = Fixture::funded().await;
    let pay = async || fixture.farthing.json(&["pay", &fixture.sandbox.url("/evm/report"), "--request-key", "k"]).await;
    let expire_requests = || {
        let ledger = rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap();
        ledger.execute("UPDATE payments SET check_at = check_at - 90000000", []).unwrap();
    };
    let first = pay().await;
    expire_requests();
    let second = pay().await;
    assert_ne!(second["payment_id"], first["payment_id"]);

    expire_requests();
    assert!(as_array(&fixture.farthing.json(&["approvals"]).await["payments"]).is_empty());
    let approve = async |approval_request: &Value| {
        fixture.farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await
    };
    assert_json_includes(&approve(&second).await, json!({ "reason": "lapsed", "paid": false }));
    assert_json_includes(&approve(&pay().await).await, json!({ "outcome": "ok", "paid": true }));
    fixture.settle_and_verify([250 * PRICE, 0]).await;
}
