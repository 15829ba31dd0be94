//! Personal bearer tokens, their scopes, and isolation between agents and accounts.

use serde_json::json;

use super::server::{Server, create_bearer_token};
use crate::support::{Fixture, MockSeller, PRICE, as_array, as_str, assert_json_includes, forward_request, wait_until};

#[tokio::test]
async fn revoked_token_is_rejected_by_every_server_and_its_name_stays_reserved() {
    let Fixture { farthing, sandbox: _sandbox, .. } = Fixture::new().await;
    let token = create_bearer_token(&farthing, &["laptop"]).await;
    let servers = [Server::start(&farthing, &[]).await, Server::start(&farthing, &[]).await];
    for server in &servers {
        assert_eq!(server.get_mcp_status(&token).await, 200);
    }
    let listed = async || farthing.json(&["token", "list"]).await["tokens"][0].take();
    wait_until("last_used_at to be set", async || listed().await["last_used_at"].is_string()).await;

    farthing.run(&["token", "revoke", "laptop"]).await.assert_exit(0, "");
    for server in &servers {
        assert_eq!(server.get_mcp_status(&token).await, 401);
    }
    for (name, expected_error) in
        [("laptop", "taken"), ("local", "reserved"), ("Operator", "reserved"), ("oauth:x", "letters")]
    {
        farthing.run(&["token", "create", name]).await.assert_exit(3, expected_error);
    }
    for command in [["limits", "--agent", "lapto"], ["history", "--agent", "lapto"], ["token", "revoke", "lapto"]] {
        farthing.run(&command).await.assert_exit(3, "no such agent");
    }
}

#[tokio::test]
async fn token_lists_and_calls_only_the_tools_in_its_scopes() {
    let fixture = Fixture::funded().await;
    let operator = "o".repeat(32);
    let configured =
        fixture.farthing.with("FARTHING_BEARER_TOKEN", &operator).with("ONESHOT_MCP_BEARER_TOKEN", &operator);
    let server = Server::start(&configured, &[]).await;
    let reader = create_bearer_token(&fixture.farthing, &["reader", "--scope", "wallet:read"]).await;

    let read_tools =
        ["wallet_status", "find_services", "get_payment", "get_transaction_history", "x402_session_status"];
    assert_eq!(server.list_tools(&reader).await, read_tools);
    assert_eq!(server.list_tools(&operator).await, ["arc_payment", "arc_payment_submit"]);
    for token in [&reader, &operator] {
        let refused = server.pay(token, &fixture.sandbox.url("/evm/weather"), "key").await;
        assert_json_includes(&refused, json!({ "outcome": "refused", "reason": "out_of_scope" }));
    }
    assert_eq!(fixture.list_paid_requests(), []);
}

#[tokio::test]
async fn agents_and_accounts_are_isolated() {
    let fixture = Fixture::funded().await;
    let (farthing, url) = (&fixture.farthing, fixture.sandbox.url("/evm/weather"));
    let server = Server::start(farthing, &[]).await;
    assert!(as_str(&farthing.json(&["user", "add", "bea"]).await["login_link"]).contains("/sign-in/"));
    farthing.run(&["user", "add", "bea"]).await.assert_exit(3, "already");
    let desk = create_bearer_token(farthing, &["desk"]).await;
    let capped = create_bearer_token(farthing, &["capped", "--per-call", "0"]).await;
    let bea_token = create_bearer_token(farthing, &["desk", "--user", "bea", "--per-call", "0"]).await;

    let purchase = server.pay(&desk, &url, "report").await;
    assert_json_includes(&purchase, json!({ "outcome": "ok", "payment": { "agent": "desk" } }));
    for other in [&capped, &bea_token] {
        let lookup = server.call(other, "get_payment", json!({ "payment_id": purchase["payment_id"] })).await;
        assert_json_includes(&lookup, json!({ "reason": "not_found" }));
        assert_json_includes(&server.pay(other, &url, "report").await, json!({ "reason": "over_call_cap" }));
    }
    let all_history = farthing.json(&["history", "--all-users"]).await;
    let accounts: Vec<&str> =
        as_array(&all_history["payments"]).iter().map(|entry| as_str(&entry["account"])).collect();
    assert_eq!(accounts, ["bea", "owner", "owner"]);

    let other_workspace = Server::start(&farthing.with("FARTHING_WORKSPACE", "other"), &[]).await;
    assert_eq!(other_workspace.get_mcp_status(&desk).await, 401);
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn revoking_an_agent_voids_its_requests_ends_its_sessions_and_stops_its_call_in_flight() {
    let fixture = Fixture::funded().await;
    let (url, gate) = (fixture.sandbox.url("/evm/weather"), std::sync::Arc::new(tokio::sync::Notify::new()));
    let seller_gate = gate.clone();
    let seller = MockSeller::start(move |request, _| {
        let (url, gate) = (url.clone(), seller_gate.clone());
        async move {
            gate.notified().await;
            forward_request(request, url).await
        }
    });
    let seller = seller.await;
    let farthing = fixture.farthing.with_allowed_host(&seller.host);
    let (token, server) = (create_bearer_token(&farthing, &["job"]).await, Server::start(&farthing, &[]).await);
    let approval_request = server.pay(&token, &fixture.sandbox.url("/evm/report"), "held").await;
    let session =
        server.call(&token, "x402_session_start", json!({ "endpoint": fixture.sandbox.url("/session/data") })).await;
    assert!(session["session_id"].is_string(), "{session}");

    let seller_url = seller.url();
    let (in_flight, ()) = tokio::join!(server.pay(&token, &seller_url, "in flight"), async {
        wait_until("the unpaid request", async || !seller.list_request_headers().is_empty()).await;
        farthing.run(&["token", "revoke", "job"]).await.assert_exit(0, "");
        gate.notify_one();
    });
    let approved = farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await;
    for report in [in_flight, approved] {
        assert_json_includes(&report, json!({ "outcome": "refused", "reason": "agent_revoked", "paid": false }));
    }
    assert!(as_array(&farthing.json(&["session", "status"]).await["sessions"]).is_empty());
    fixture.settle_and_verify([10 * PRICE, 0]).await;
}
