//! Rate limits, health checks, metrics and shutdown.

use std::sync::Arc;

use axum::response::IntoResponse;
use futures_util::future::join_all;
use reqwest::{RequestBuilder, Response};
use serde_json::json;
use tokio::sync::Notify;

use super::server::{Server, create_bearer_token};
use crate::support::{Fixture, MockSeller, assert_json_includes, wait_until};

/// A free seller that responds to one request for each notification.
async fn start_blocking_seller() -> (MockSeller, Arc<Notify>) {
    let release = Arc::new(Notify::new());
    let release_signal = release.clone();
    let seller = MockSeller::start(move |_, _| {
        let release_signal = release_signal.clone();
        async move {
            release_signal.notified().await;
            "at last".into_response()
        }
    });
    (seller.await, release)
}

/// Repeats `request` until it is rate limited, and returns the 429 response.
async fn send_until_rate_limited(request: RequestBuilder) -> Response {
    let mut rate_limited = None;
    wait_until("a 429", async || {
        let responses = join_all((0..50).map(|_| request.try_clone().unwrap().send())).await;
        rate_limited = responses.into_iter().map(Result::unwrap).find(|response| response.status() == 429);
        rate_limited.is_some()
    })
    .await;
    rate_limited.unwrap()
}

#[tokio::test]
async fn rate_limit_applies_per_agent_and_sets_retry_after() {
    let fixture = Fixture::new().await;
    let server = Server::start(&fixture.farthing, &["--agent-rate", "1"]).await;
    let (limited, other) = (
        create_bearer_token(&fixture.farthing, &["hasty"]).await,
        create_bearer_token(&fixture.farthing, &["other"]).await,
    );

    let rate_limited = send_until_rate_limited(server.post("/mcp").bearer_auth(&limited)).await;
    assert_eq!(rate_limited.headers()["retry-after"], "1");
    assert!(rate_limited.text().await.unwrap().contains("An agent may make 1 requests a second"));
    assert_eq!(server.get_mcp_status(&other).await, 200);
    wait_until("the agent to be served again", async || server.get_mcp_status(&limited).await == 200).await;
}

#[tokio::test]
async fn invalid_tokens_do_not_block_other_requests_from_their_address() {
    let fixture = Fixture::new().await;
    let server = Server::start(&fixture.farthing, &[]).await;
    let token = create_bearer_token(&fixture.farthing, &["laptop"]).await;
    let assert_served = async |path, request_count| {
        for response in join_all((0..request_count).map(|_| server.get(path).send())).await {
            assert_eq!(response.unwrap().status(), 200, "{path}");
        }
    };

    send_until_rate_limited(server.post("/mcp").bearer_auth("farthing_revoked")).await;
    assert_served("/assets/icon.svg", 100).await;
    assert_eq!(server.get_mcp_status(&token).await, 200);

    send_until_rate_limited(server.get("/")).await;
    assert_served("/healthz", 100).await;
    assert_served("/metrics", 100).await;
}

#[tokio::test]
async fn concurrency_limit_applies_per_agent() {
    let (fixture, (seller, release)) = (Fixture::new().await, start_blocking_seller().await);
    let (farthing, url) = (fixture.farthing.with_allowed_host(&seller.host), seller.url());
    let server = Server::start(&farthing, &["--agent-calls", "1"]).await;
    let (busy, other) =
        (create_bearer_token(&farthing, &["busy"]).await, create_bearer_token(&farthing, &["other"]).await);

    let (response, ()) = tokio::join!(server.pay(&busy, &url, "slow"), async {
        wait_until("the call to reach the seller", async || !seller.list_request_headers().is_empty()).await;
        assert_eq!(server.get_mcp_status(&busy).await, 429);
        assert_eq!(server.get_mcp_status(&other).await, 200);
        release.notify_one();
    });
    assert_json_includes(&response, json!({ "outcome": "ok" }));
    assert_eq!(server.get_mcp_status(&busy).await, 200);

    let metrics = server.get("/metrics").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"farthing_http_requests_total{route="/mcp",status="429"} 1"#), "{metrics}");
    assert!(metrics.contains(r#"farthing_tool_call_seconds_count{tool="pay_and_call",outcome="ok"} 1"#), "{metrics}");
    assert_eq!(server.get("/metrics").header("x-forwarded-for", "192.0.2.1").send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn unavailable_ledger_returns_503_instead_of_rejecting_the_token() {
    let fixture = Fixture::new().await;
    let server = Server::start(&fixture.farthing, &[]).await;
    let token = create_bearer_token(&fixture.farthing, &["laptop"]).await;
    let ledger = rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap();

    for (change, status) in [("accounts RENAME TO away", 503), ("away RENAME TO accounts", 200)] {
        ledger.execute_batch(&format!("ALTER TABLE {change}")).unwrap();
        assert_eq!(server.get_mcp_status(&token).await, status);
        assert_eq!(server.get("/healthz").send().await.unwrap().status(), status);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn shutdown_completes_the_calls_in_flight() {
    let (fixture, (seller, release)) = (Fixture::new().await, start_blocking_seller().await);
    let (farthing, url) = (fixture.farthing.with_allowed_host(&seller.host), seller.url());
    let mut server = Server::start(&farthing, &[]).await;
    let token = create_bearer_token(&farthing, &["laptop"]).await;

    let (response, ()) = tokio::join!(server.pay(&token, &url, "slow"), async {
        wait_until("the call to reach the seller", async || !seller.list_request_headers().is_empty()).await;
        let kill = format!("kill -TERM {}", server.process.id().unwrap());
        std::process::Command::new("/bin/sh").args(["-c", &kill]).status().unwrap();
        wait_until("new callers to be refused", async || server.get("/healthz").send().await.is_err()).await;
        release.notify_one();
    });
    assert_json_includes(&response, json!({ "outcome": "ok", "result": "at last" }));
    assert!(server.process.wait().await.unwrap().success());
}
