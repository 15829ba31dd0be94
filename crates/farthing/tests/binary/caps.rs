//! The caps are enforced, and an agent cannot raise them.

use farthing_sandbox::Chain;
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Fixture, PRICE, as_array, as_str, assert_json_includes};

#[tokio::test]
async fn spending_is_off_until_the_owner_turns_it_on() {
    let fixture = Fixture::funded().await;
    let farthing = fixture.farthing.without("FARTHING_SPEND");
    let mcp = farthing.mcp().await;
    let url = fixture.sandbox.url("/sol/weather");

    let approval_request = mcp.pay(&url, None).await;
    assert_json_includes(
        &approval_request,
        json!({ "outcome": "needs_approval", "reason": "spend_disabled", "paid": false }),
    );
    assert_json_includes(
        &approval_request["terms"],
        json!({ "amount_atomic": "1000", "pay_to": fixture.sandbox.pay_to(Chain::Solana) }),
    );
    assert!(as_str(&approval_request["pay_link"]).contains("/pay"), "{approval_request}");
    assert_eq!(fixture.list_paid_requests(), []);

    farthing.run(&["spend", "on"]).await.assert_exit(0, "");
    assert_json_includes(
        &mcp.pay(&url, None).await,
        json!({ "outcome": "ok", "payment_id": approval_request["payment_id"] }),
    );
    farthing.run(&["spend", "off"]).await.assert_exit(0, "");
    assert_json_includes(&mcp.pay(&url, None).await, json!({ "reason": "spend_disabled" }));
    fixture.settle_and_verify([0, PRICE]).await;
}

#[tokio::test]
async fn stricter_of_the_configured_and_stored_caps_applies() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url("/evm/weather?usd=0.02");
    for (setting, stored) in [("19999", "1"), ("1000000", "0.019999")] {
        let farthing = fixture.farthing.with("X402_MAX_PER_CALL_ATOMIC", setting);
        farthing.run(&["limits", "--per-call", stored]).await.assert_exit(0, "");
        assert_json_includes(
            &farthing.json(&["pay", &url, "--max-usd", "5"]).await,
            json!({ "reason": "over_call_cap" }),
        );
    }
    fixture.farthing.run(&["limits", "--per-call", "0.02"]).await.assert_exit(0, "");
    assert_json_includes(&fixture.farthing.json(&["pay", &url]).await, json!({ "outcome": "ok" }));
    fixture.settle_and_verify([20_000, 0]).await;
}

#[tokio::test]
async fn parallel_calls_on_several_processes_share_one_budget() {
    for (setting, reason) in
        [("X402_MAX_PER_HOUR_ATOMIC", "over_hour_cap"), ("X402_MAX_PER_DAY_ATOMIC", "over_day_cap")]
    {
        let fixture = Fixture::funded().await;
        let farthing = fixture.farthing.with(setting, "7500");
        let servers = join_all([(); 3].map(|()| farthing.mcp())).await;
        let buy = async |n: usize| {
            servers[n % 3].pay(&fixture.url(Chain::ALL[n % 2], &format!("/{{chain}}/weather?city={n}")), None).await
        };
        let results = join_all((0..24).map(buy)).await;
        let count = |field: &str, value: &str| results.iter().filter(|result| result[field] == value).count();
        assert_eq!((count("outcome", "ok"), count("reason", reason)), (7, 17), "{results:#?}");
        assert_eq!(fixture.get_charged_amounts().iter().sum::<u64>(), 7 * PRICE);
        fixture.settle_and_verify(fixture.get_charged_amounts()).await;
    }
}

#[tokio::test]
async fn pending_payments_count_against_the_caps_until_void() {
    let fixture = Fixture::funded().await;
    let farthing = fixture.farthing.with("X402_MAX_PER_HOUR_ATOMIC", "2000");
    let mcp = farthing.mcp().await;
    for chain in Chain::ALL {
        assert_json_includes(
            &mcp.pay(&fixture.url(chain, "/fault/{chain}/keep"), None).await,
            json!({ "outcome": "pending" }),
        );
    }
    assert_json_includes(
        &mcp.pay(&fixture.sandbox.url("/evm/weather"), None).await,
        json!({ "reason": "over_hour_cap" }),
    );

    fixture.sandbox.advance(300);
    farthing.run(&["reconcile"]).await.assert_exit(0, "");
    assert_json_includes(
        &mcp.call("wallet_status", json!({})).await,
        json!({ "remaining": { "per_hour_usd": "0.002" } }),
    );
    fixture.settle_and_verify([0, 0]).await;
}

#[tokio::test]
async fn no_tool_approves_raises_a_limit_or_shows_a_key() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    for tool in as_array(&mcp.request("tools/list", json!({})).await["tools"]) {
        let name = as_str(&tool["name"]);
        assert!(!["approve", "limit", "spend", "export", "key"].iter().any(|word| name.contains(word)), "{name}");
    }
    let arguments = json!({ "resource_url": fixture.sandbox.url("/evm/report"), "max_usd": "100" });
    let approval_request = mcp.call("pay_and_call", arguments).await;
    let read = mcp.call("get_payment", json!({ "payment_id": approval_request["payment_id"] })).await;
    assert_json_includes(&read, json!({ "outcome": "needs_approval", "reason": "over_call_cap" }));
    assert_eq!(fixture.list_paid_requests(), []);

    let status = mcp.call("wallet_status", json!({})).await.to_string();
    assert!(!status.contains(as_str(&fixture.farthing.json(&["wallet", "export"]).await["phrase"])));
}

#[tokio::test]
async fn invalid_limit_fails_startup() {
    let fixture = Fixture::new().await;
    for (name, value) in
        [("X402_MAX_PER_DAY_ATOMIC", "0.5"), ("X402_MAX_PER_CALL_ATOMIC", ""), ("FARTHING_SPEND", "maybe")]
    {
        fixture.farthing.with(name, value).run(&["mcp"]).await.assert_exit(1, name);
    }
}
