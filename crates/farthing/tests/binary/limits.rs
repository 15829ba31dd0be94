//! Tests above and below each limit in `docs/limits.md`, with the binary's memory and CPU time limited.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_sandbox::Chain;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::repeat;
use serde_json::{Value, json};

use crate::support::{
    Farthing, Fixture, McpClient, MockSeller, PRICE, as_array, as_str, assert_json_includes, create_http_client,
    forward_request, wait_until,
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Limits the data segment to 256 MiB and CPU time to 60 s. The process is terminated if it exceeds either.
fn with_resource_limits(fixture: &Fixture) -> Farthing {
    fixture.farthing.with_shell_script("ulimit -d 262144; ulimit -t 60")
}

async fn pay_mock_seller(
    fixture: &Fixture,
    build_response: impl Fn() -> Response + Clone + Send + Sync + 'static,
) -> Value {
    let seller = MockSeller::start(move |_, _| std::future::ready(build_response())).await;
    with_resource_limits(fixture)
        .with_allowed_host(&seller.host)
        .with("FARTHING_WAIT_SECONDS", "60")
        .json(&["pay", &seller.url()])
        .await
}

fn create_response(status: u16, body: impl Into<Body>) -> Response {
    Response::builder().status(status).body(body.into()).unwrap()
}

fn create_infinite_body() -> Body {
    Body::from_stream(repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 64 * KIB]))))
}

fn create_headers(count: usize, bytes: usize) -> Value {
    (0..count).map(|number| (format!("x-{number}"), Value::from("a".repeat(bytes)))).collect()
}

#[tokio::test]
async fn arguments_over_their_limits_are_refused_before_anything_is_sent() {
    let fixture = Fixture::funded().await;
    let (mcp, url) = (with_resource_limits(&fixture).mcp().await, fixture.sandbox.url("/evm/echo"));
    let cases = [
        json!({ "url": format!("{url}?{}", "a".repeat(8 * KIB)) }),
        json!({ "url": url, "headers": create_headers(65, 1) }),
        json!({ "url": url, "headers": create_headers(1, 32 * KIB) }),
        json!({ "url": url, "body": "a".repeat(4 * MIB + 1) }),
        json!({ "url": url, "request_key": "k".repeat(129) }),
    ];
    for arguments in cases {
        assert_json_includes(&mcp.call("x402_pay", arguments).await, json!({ "reason": "invalid_argument" }));
    }
    let search = mcp.call("find_services", json!({ "query": "a".repeat(1001) })).await;
    assert_json_includes(&search, json!({ "reason": "invalid_argument" }));
    let oversized = mcp.start_call("x402_pay", json!({ "url": url, "body": "a".repeat(17 * MIB) })).await;
    assert_json_includes(&mcp.read_response(oversized).await["error"], json!({ "code": -32600 }));
    assert_eq!(fixture.sandbox.list_requests(), []);

    let url = format!("{url}?{}", "a".repeat(2 * KIB));
    let large = json!({
        "url": url, "headers": create_headers(50, 200), "body": "a".repeat(MIB), "request_key": "k".repeat(128),
    });
    assert_json_includes(&mcp.call("x402_pay", large).await, json!({ "outcome": "ok" }));
}

#[tokio::test]
async fn a_challenge_that_is_too_large_or_too_deep_is_not_paid() {
    let fixture = Fixture::funded().await;
    let refused = json!({ "reason": "bad_challenge", "paid": false });
    assert_json_includes(
        &pay_mock_seller(&fixture, || create_response(402, create_infinite_body())).await,
        refused.clone(),
    );
    let deep = || format!(r#"{{"x402Version":2,"accepts":[],"error":{}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    assert_json_includes(&pay_mock_seller(&fixture, move || create_response(402, deep())).await, refused);
    let long_header =
        || Response::builder().status(402).header("payment-required", "A".repeat(MIB)).body(Body::empty()).unwrap();
    assert_json_includes(
        &pay_mock_seller(&fixture, long_header).await,
        json!({ "reason": "unreachable", "paid": false }),
    );
}

#[tokio::test]
async fn the_last_of_1024_offers_is_read_and_the_next_is_not() {
    let fixture = Fixture::funded().await;
    let challenge_response = create_http_client().get(fixture.sandbox.url("/evm/weather")).send().await.unwrap();
    let real: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(&challenge_response.headers()["payment-required"]).unwrap())
            .unwrap();
    let mut unsupported_offer = real["accepts"][0].clone();
    unsupported_offer["network"] = "cosmos:hub".into();
    for (preceding_count, reason) in [(1023, None), (1024, Some("no_supported_offer"))] {
        let offers = [vec![unsupported_offer.clone(); preceding_count], vec![real["accepts"][0].clone()]].concat();
        let challenge = json!({ "x402Version": 2, "accepts": offers }).to_string();
        let seller = MockSeller::start(move |_, _| std::future::ready(create_response(402, challenge.clone()))).await;
        let quoted = with_resource_limits(&fixture)
            .with_allowed_host(&seller.host)
            .json(&["pay", &seller.url(), "--dry-run"])
            .await;
        assert_eq!((quoted["outcome"].as_str(), quoted["reason"].as_str()), (Some("quote"), reason));
    }
}

#[tokio::test]
async fn five_redirects_are_followed_and_a_sixth_is_not() {
    let fixture = Fixture::new().await;
    for (redirects, outcome) in [(5, "ok"), (usize::MAX, "failed")] {
        let seller = MockSeller::start(move |_, request_index| async move {
            let status = if request_index < redirects { 307 } else { 200 };
            Response::builder().status(status).header("location", "/").body(Body::empty()).unwrap()
        })
        .await;
        assert_json_includes(
            &with_resource_limits(&fixture).with_allowed_host(&seller.host).json(&["pay", &seller.url()]).await,
            json!({ "outcome": outcome }),
        );
        assert_eq!(seller.list_request_headers().len(), 6);
    }
}

#[tokio::test]
async fn response_is_stored_up_to_32_mib() {
    let fixture = Fixture::funded().await;
    assert_json_includes(
        &pay_mock_seller(&fixture, || create_response(200, create_infinite_body())).await,
        json!({ "reason": "too_large" }),
    );
    let largest = fixture.sandbox.url(&format!("/evm/large?bytes={}", 32 * MIB));
    assert_json_includes(
        &with_resource_limits(&fixture).json(&["pay", &largest]).await,
        json!({ "outcome": "ok", "paid": true }),
    );
}

#[tokio::test]
async fn slowly_streamed_response_times_out() {
    let fixture = Fixture::funded().await;
    for status in [200, 402] {
        let slow_stream = || {
            repeat(Ok::<_, Infallible>(" ")).then(|byte| async move {
                tokio::time::sleep(Duration::from_millis(50)).await;
                byte
            })
        };
        let seller = MockSeller::start(move |_, _| {
            std::future::ready(create_response(status, Body::from_stream(slow_stream())))
        })
        .await;
        let mcp = with_resource_limits(&fixture).with_allowed_host(&seller.host).mcp().await;
        let stalled = mcp.call("x402_pay", json!({ "url": seller.url(), "timeout_ms": 1000 })).await;
        assert_json_includes(&stalled, json!({ "reason": "unreachable", "paid": false }));
    }
}

async fn pay_concurrently(mcp: &McpClient, url: &str, count: usize) -> Vec<Value> {
    join_all((0..count).map(|number| async move { mcp.pay(&format!("{url}?n={number}"), None).await })).await
}

#[tokio::test]
async fn a_hundred_purchases_can_run_concurrently() {
    const CALL_COUNT: usize = 100;

    let fixture = Fixture::funded().await;
    let (gate, url) =
        (std::sync::Arc::new(tokio::sync::Barrier::new(CALL_COUNT)), fixture.url(Chain::Evm, "/evm/weather"));
    let seller = MockSeller::start(move |request: Request, request_index| {
        let (gate, url) = (gate.clone(), url.clone());
        async move {
            if request_index < CALL_COUNT {
                gate.wait().await;
            }
            forward_request(request, url).await
        }
    })
    .await;
    let mcp = with_resource_limits(&fixture).with_allowed_host(&seller.host).mcp().await;
    for purchase in pay_concurrently(&mcp, &seller.url(), CALL_COUNT).await {
        assert_json_includes(&purchase, json!({ "outcome": "ok" }));
    }
    fixture.settle_and_verify([CALL_COUNT as u64 * PRICE, 0]).await;
}

#[tokio::test]
async fn call_over_the_in_flight_limit_is_rejected_until_one_ends() {
    let fixture = Fixture::funded().await;
    let mcp = with_resource_limits(&fixture).mcp().await;
    let hanging_call =
        json!({ "resource_url": fixture.sandbox.url("/fault/evm/settle-then-hang"), "request_key": "k" });
    let mut last = mcp.start_call("pay_and_call", hanging_call.clone()).await;
    wait_until("the payment", async || fixture.get_charged_amounts() == [PRICE, 0]).await;
    for _ in 1..2048 {
        last = mcp.start_call("pay_and_call", hanging_call.clone()).await;
    }
    let rejected = mcp.read_response(mcp.start_call("get_transaction_history", json!({})).await).await;
    assert!(as_str(&rejected["error"]["message"]).starts_with("2048 calls are in flight"), "{rejected}");
    mcp.cancel(last).await;
    assert_eq!(as_array(&mcp.call("get_transaction_history", json!({})).await["payments"]).len(), 1);
}

#[tokio::test]
async fn agent_can_have_at_most_100_pending_approvals() {
    let fixture = Fixture::funded().await;
    let mcp = with_resource_limits(&fixture).with("FARTHING_SPEND", "0").mcp().await;
    let results = pay_concurrently(&mcp, &fixture.sandbox.url("/evm/weather"), 110).await;
    let count = |reason: &str| results.iter().filter(|result| result["reason"] == reason).count();
    assert_eq!((count("spend_disabled"), count("too_many_waiting")), (100, 10));
}
