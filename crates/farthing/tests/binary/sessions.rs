//! A paid session is not paid for again, and its credentials are sent only within its scope.

use axum::response::{IntoResponse, Redirect};
use farthing_sandbox::Chain;
use serde_json::json;

use crate::support::{
    Fixture, MockSeller, PRICE, RpcAction, as_str, assert_json_includes, forward_request, intercept_rpc, wait_until,
};

const TOKEN: &str = "x-session-token";

fn list_header_values(fixture: &Fixture, header: &str) -> Vec<String> {
    let headers = fixture.sandbox.list_requests().into_iter().flat_map(|request| request.headers);
    headers.filter(|(name, _)| name == header).map(|(_, value)| value).collect()
}

#[tokio::test]
async fn a_session_is_paid_for_once_and_serves_until_it_is_ended() {
    let fixture = Fixture::funded().await;
    let url = |path| fixture.sandbox.url(path);
    let start = ["session", "start", &url("/session/v1"), "--request-key", "k", "--label", "reports"];
    let opened = fixture.farthing.json(&start).await;
    let id = as_str(&opened["session_id"]);
    assert_json_includes(&fixture.farthing.json(&start).await, json!({ "session_id": id, "replayed": true }));

    let mcp = fixture.farthing.mcp().await;
    let fetch = async |path| mcp.call("x402_session_fetch", json!({ "session_id": id, "url": url(path) })).await;
    let expected = json!({ "outcome": "ok", "paid": false, "session_id": id, "result": { "admittedBy": "session" } });
    assert_json_includes(&fetch("/session/v1/a").await, expected.clone());
    assert_json_includes(&mcp.pay(&url("/session/v1/b"), None).await, expected);
    assert_json_includes(&fetch("/session/v10").await, json!({ "reason": "out_of_scope" }));

    let token = list_header_values(&fixture, TOKEN).remove(0);
    let status = mcp.call("x402_session_status", json!({ "session_id": id })).await;
    assert_json_includes(
        &status["sessions"][0],
        json!({ "calls": 2, "label": "reports", "token_version": "clawpay/1.1" }),
    );
    assert!(!format!("{status}{opened}").contains(&token[token.len() - 100..]));
    assert_json_includes(
        &fixture.farthing.json(&["session", "verify", &token]).await,
        json!({ "valid": true, "claims": { "sessionId": id } }),
    );
    assert_eq!(fixture.farthing.run(&["session", "verify", &token.replacen("0x", "0x0", 1)]).await.code, Some(1));

    mcp.call("x402_session_end", json!({ "session_id": id })).await;
    assert_json_includes(&fetch("/session/v1/a").await, json!({ "reason": "session_expired" }));
    assert_eq!(list_header_values(&fixture, TOKEN).len(), 2);
    fixture.settle_and_verify([10 * PRICE, 0]).await;
}

#[tokio::test]
async fn a_redirect_out_of_the_scope_drops_the_token_even_at_the_same_origin() {
    let fixture = Fixture::funded().await;
    let upstream_url = fixture.sandbox.url("/evm/weather");
    let seller = MockSeller::start(move |request, _| {
        let upstream_url = upstream_url.clone();
        async move {
            match request.uri().path() {
                "/in" => forward_request(request, upstream_url).await,
                "/in/moved" => Redirect::temporary("/out").into_response(),
                _ => "outside".into_response(),
            }
        }
    })
    .await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host);
    farthing.json(&["session", "start", &format!("{}in", seller.url())]).await;
    assert_json_includes(
        &farthing.json(&["pay", &format!("{}in/moved", seller.url())]).await,
        json!({ "result": "outside" }),
    );
    assert_eq!(
        seller.list_request_headers().iter().map(|headers| headers.contains_key(TOKEN)).collect::<Vec<_>>(),
        [false, false, true, false]
    );
}

#[tokio::test]
async fn siwx_rereads_without_payment_and_recovers_a_lost_response() {
    for chain in Chain::ALL {
        let fixture = Fixture::funded().await;
        let networks = format!("{}={}", chain.network_name(), fixture.sandbox.rpc_url(chain));
        let mcp = fixture.farthing.with("FARTHING_NETWORKS", &networks).mcp().await;
        for paid in [true, false] {
            assert_json_includes(
                &mcp.pay(&fixture.sandbox.url("/siwx/article"), None).await,
                json!({ "outcome": "ok", "paid": paid }),
            );
        }
        let recovered = mcp.pay(&fixture.sandbox.url("/siwx/dropped"), None).await;
        assert_json_includes(&recovered, json!({ "outcome": "ok", "paid": true, "payment": { "delivered": true } }));
        fixture.settle_and_verify(Chain::ALL.map(|each| if each == chain { 2 * PRICE } else { 0 })).await;
    }
}

#[tokio::test]
async fn siwx_challenge_for_another_domain_is_never_signed() {
    let fixture = Fixture::funded().await;
    for _ in 0..2 {
        assert_json_includes(
            &fixture.farthing.json(&["pay", &fixture.sandbox.url("/siwx/foreign")]).await,
            json!({ "paid": true }),
        );
    }
    assert!(list_header_values(&fixture, "sign-in-with-x").is_empty());
}

#[tokio::test]
async fn a_slow_sellers_session_is_opened_by_whichever_call_returns_the_response() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/session/data");
    let seller = MockSeller::start(move |request: axum::extract::Request, _| {
        let (url, is_paid) = (url.clone(), request.headers().contains_key("payment-signature"));
        async move {
            tokio::time::sleep(std::time::Duration::from_secs(if is_paid { 4 } else { 0 })).await;
            forward_request(request, url).await
        }
    });
    let seller = seller.await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host).with("FARTHING_WAIT_SECONDS", "3");
    let started = farthing.json(&["session", "start", &seller.url(), "--label", "command"]).await;
    assert!(started["session_id"].is_string(), "{started}");

    let mcp = farthing.mcp().await;
    let pending =
        mcp.call("x402_session_start", json!({ "endpoint": seller.url(), "label": "tool", "scope": "exact" })).await;
    assert_json_includes(&pending, json!({ "outcome": "pending" }));
    let get_payment = async || mcp.call("get_payment", json!({ "payment_id": pending["payment_id"] })).await;
    wait_until("the response", async || get_payment().await["outcome"] == "ok").await;
    let status = mcp.call("x402_session_status", json!({ "session_id": get_payment().await["session_id"] })).await;
    assert_json_includes(&status["sessions"][0], json!({ "label": "tool", "scope": "exact" }));
    fixture.settle_and_verify([20 * PRICE, 0]).await;
}

#[tokio::test]
async fn an_echoed_token_is_masked_at_any_offset_and_in_either_letter_case() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/session/data");
    let seller = MockSeller::start(move |request: axum::extract::Request, _| {
        let url = url.clone();
        async move {
            let Some(token) = request.headers().get(TOKEN) else { return forward_request(request, url).await };
            let signature = token.to_str().unwrap().rsplit_once("0x").unwrap().1;
            // The first signature spans two stored parts, and the second ends the body.
            let padding = " ".repeat((128 << 10) - 60);
            format!("{padding}{signature}{padding}{}", signature.to_uppercase()).into_response()
        }
    });
    let seller = seller.await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host);
    let started = farthing.json(&["session", "start", &seller.url()]).await;
    let fetched = farthing.run(&["session", "fetch", as_str(&started["session_id"]), &seller.url()]).await;
    assert_eq!(fetched.stdout.replace(' ', ""), "*".repeat(2 * 130));
}

#[tokio::test]
async fn a_session_cannot_be_paid_from_a_browser_wallet_whose_key_could_not_sign_its_token() {
    let fixture = Fixture::funded().await;
    let farthing = fixture.farthing.with("FARTHING_SPEND", "0");
    let approval_request = farthing.json(&["session", "start", &fixture.sandbox.url("/session/data")]).await;
    let (account, id) = (farthing.open_account().await, as_str(&approval_request["payment_id"]));
    assert!(!account.get_details(id).await.unwrap().accepts_browser_wallet);
    let error = account.prepare_browser_payment(id, &fixture.sandbox.pay_to(Chain::Evm)).await.unwrap_err();
    assert!(error.to_string().contains("only be paid from the agents' wallet"), "{error}");

    farthing.json(&["approve", id, "--yes"]).await;
    let result = farthing.mcp().await.call("get_payment", json!({ "payment_id": id })).await;
    let fetch = ["session", "fetch", as_str(&result["session_id"]), &fixture.sandbox.url("/session/data")];
    assert_json_includes(&farthing.json(&fetch).await, json!({ "result": { "admittedBy": "session" } }));
}

#[tokio::test]
async fn paid_session_that_cannot_open_yet_is_not_bought_again_after_an_hour() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/session/data");
    let seller = MockSeller::start(move |request, _| {
        let url = url.clone();
        async move {
            let mut response = forward_request(request, url).await;
            response.headers_mut().remove("payment-response");
            response
        }
    });
    let seller = seller.await;
    let without_logs = intercept_rpc(&fixture, Chain::Evm, |method, _| match method {
        "eth_getLogs" => RpcAction::Reject("unavailable"),
        _ => RpcAction::Forward,
    });
    let start = ["session", "start", &seller.url()];
    let pending = without_logs.await.with_allowed_host(&seller.host).json(&start).await;
    assert_json_includes(&pending, json!({ "outcome": "pending" }));

    let ledger = rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap();
    ledger.execute("UPDATE payments SET ended_at = ended_at - 7200000", []).unwrap();
    let started = fixture.farthing.with_allowed_host(&seller.host).json(&start).await;
    assert!(started["session_id"].is_string() && started["payment_id"] == pending["payment_id"], "{started}");
    fixture.settle_and_verify([10 * PRICE, 0]).await;
}

#[tokio::test]
async fn token_in_a_redirect_to_a_paywall_reaches_neither_the_report_nor_the_ledger() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/session/data");
    let seller = MockSeller::start(move |mut request: axum::extract::Request, _| {
        let (url, token) = (url.clone(), request.headers_mut().remove(TOKEN));
        async move {
            match token.filter(|_| request.uri().query().is_none()) {
                Some(token) => Redirect::temporary(&format!("/?t={}", token.to_str().unwrap())).into_response(),
                None => forward_request(request, url).await,
            }
        }
    });
    let seller = seller.await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host);
    farthing.json(&["session", "start", &seller.url()]).await;
    let bought = farthing.json(&["pay", &seller.url()]).await;
    assert!(seller.list_request_headers().iter().any(|headers| headers.contains_key(TOKEN)));
    assert_json_includes(&bought, json!({ "paid": true, "payment": { "resource": seller.url() } }));
}
