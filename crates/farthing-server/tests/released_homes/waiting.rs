//! The approval of a purchase in a stored home sends the stored order, on the stored conditions.

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_sandbox::Chain;
use serde_json::json;

use super::fixture::{Fixture, assert_contains, get_text, to_json};
use super::transport::{DELIVERED, RecordedRequest};

test_each_format!(
    an_http_request_is_sent_as_it_was_given,
    a_tool_is_called_as_it_was_given,
    the_stored_max_usd_still_applies,
    a_price_rise_keeps_the_request_key,
    orders_that_bypass_sessions_still_do,
    transfers_keep_their_recipient_and_memo,
);

/// Approves the purchase `name`, asserts that it is charged once and that its repeat collects the response, and
/// returns the requests that the seller received. Only the last has a payment.
async fn approve_and_repeat(fixture: &Fixture, name: &str) -> Vec<RecordedRequest> {
    let (purchase, spent_before) = (&fixture.purchases[name], fixture.get_spent(name));
    let expected = json!({ "outcome": "ok", "payment_id": purchase.id, "result": DELIVERED });
    assert_contains(&fixture.approve_purchase(name).await, &expected, name);
    assert_contains(&fixture.repeat_purchase(name).await, &expected, name);
    assert_eq!(fixture.get_spent(name) - spent_before, purchase.get_amount(), "{name}");

    let requests = fixture.transport.take_requests();
    assert_eq!(requests.iter().position(RecordedRequest::has_payment), Some(requests.len() - 1), "{name}");
    for request in &requests {
        assert_eq!(request.path, purchase.order.path, "{name}");
        for (header, value) in &purchase.order.headers {
            assert_eq!(request.headers.get(header), Some(value), "{name}: {header}");
        }
    }
    requests
}

async fn an_http_request_is_sent_as_it_was_given(format: u32) {
    let fixture = Fixture::open(format).await;
    let order = &fixture.purchases["waiting-http"].order;
    for request in approve_and_repeat(&fixture, "waiting-http").await {
        assert_eq!((Some(&request.method), Some(&request.body)), (order.method.as_ref(), order.body.as_ref()));
        assert_eq!(request.headers["content-type"], "application/json");
    }
}

async fn a_tool_is_called_as_it_was_given(format: u32) {
    let fixture = Fixture::open(format).await;
    let message = approve_and_repeat(&fixture, "waiting-tool").await.last().unwrap().parse_body();
    let expected = json!({ "method": "tools/call", "params": { "name": "weather", "arguments": { "city": "Oslo" } } });
    assert_contains(&message, &expected, "waiting-tool");
}

async fn the_stored_max_usd_still_applies(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.transport.state.lock().query_override = Some("usd=0.090001");
    let expected = json!({ "outcome": "refused", "reason": "over_max_usd", "paid": false });
    assert_contains(&fixture.approve_purchase("waiting-http").await, &expected, "waiting-http");
    assert_eq!(fixture.transport.take_paid_requests(), []);
}

async fn a_price_rise_keeps_the_request_key(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.transport.state.lock().query_override = Some("usd=0.09");
    let payment = json!({ "amount_atomic": "90000", "request_key": "waiting-http" });
    let expected = json!({ "outcome": "needs_approval", "payment": payment });
    assert_contains(&fixture.approve_purchase("waiting-http").await, &expected, "waiting-http");
    assert_eq!(fixture.transport.take_paid_requests(), []);
}

async fn orders_that_bypass_sessions_still_do(format: u32) {
    let fixture = Fixture::open(format).await;
    // The stored session covers both URLs.
    for name in ["waiting-skip-session", "waiting-session"] {
        let requests = approve_and_repeat(&fixture, name).await;
        assert!(!requests.iter().any(|request| request.headers.contains_key("x-session-token")), "{name}");
    }
    let report = fixture.repeat_purchase("waiting-session").await;
    let status = to_json(fixture.owner.get_session_status(Some(get_text(&report["session_id"]))).await.unwrap());
    assert_eq!(status["sessions"][0]["endpoint"], fixture.build_url(&fixture.purchases["waiting-session"].order.path));
}

async fn transfers_keep_their_recipient_and_memo(format: u32) {
    let fixture = Fixture::open(format).await;
    for (name, chain) in [("waiting-transfer", Chain::Evm), ("waiting-solana-transfer", Chain::Solana)] {
        let purchase = &fixture.purchases[name];
        let details = fixture.owner.get_details(&purchase.id).await.unwrap();
        assert_eq!(to_json(details.request)["body"], json!(purchase.order.memo), "{name}");

        let get_balance = || fixture.transport.sandbox.get_balance(chain, purchase.order.to.as_ref().unwrap()).unwrap();
        let (balance_before, expected) = (get_balance(), json!({ "outcome": "ok", "payment_id": purchase.id }));
        assert_contains(&fixture.approve_purchase(name).await, &expected, name);
        assert_contains(&fixture.repeat_purchase(name).await, &expected, name);
        assert_eq!(get_balance() - balance_before, purchase.get_amount(), "{name}");
    }
    let state = fixture.transport.state.lock();
    let call = state.rpc_calls.iter().find(|call| call["method"] == "sendTransaction").unwrap();
    let transaction = BASE64_STANDARD.decode(get_text(&call["params"][0])).unwrap();
    let memo = fixture.purchases["waiting-solana-transfer"].order.memo.as_ref().unwrap();
    assert!(String::from_utf8_lossy(&transaction).contains(memo));
}
