//! The same invariants, table-driven over every protocol and chain.

use farthing_sandbox::{Chain, Protocol};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Fixture, McpClient, PRICE, as_array, assert_json_includes, wait_until};

/// Runs `test` for every protocol and chain, each with its own wallet and sandbox.
async fn for_each_protocol(test: impl AsyncFn(TestCase)) {
    for protocol in Protocol::ALL {
        let run = async |&chain: &Chain| test(TestCase { fixture: Fixture::funded().await, protocol, chain }).await;
        join_all(protocol.chains().iter().map(run)).await;
    }
}

struct TestCase {
    fixture: Fixture,
    protocol: Protocol,
    chain: Chain,
}

impl TestCase {
    fn build_arguments(&self, behaviour: &str) -> Value {
        let route = self.fixture.sandbox.get_route(self.protocol, self.chain, behaviour);
        json!({ "resource_url": format!("{}?usd=0.001", route.url), "tool": route.tool })
    }

    async fn pay(&self, mcp: &McpClient, behaviour: &str) -> Value {
        mcp.call("pay_and_call", self.build_arguments(behaviour)).await
    }

    async fn settle_and_verify(&self, charged: u64) {
        eprintln!("auditing {:?} on {:?}", self.protocol, self.chain);
        self.fixture.settle_and_verify(Chain::ALL.map(|chain| if chain == self.chain { charged } else { 0 })).await;
    }
}

#[tokio::test]
async fn an_honest_seller_is_paid_once_after_the_owner_approves() {
    for_each_protocol(async |case| {
        let farthing = case.fixture.farthing.without("FARTHING_SPEND");
        let mcp = farthing.mcp().await;
        let approval_request = case.pay(&mcp, "honest").await;
        assert_json_includes(
            &approval_request,
            json!({ "outcome": "needs_approval", "terms": { "amount_atomic": "1000" } }),
        );
        farthing.run(&["approve", approval_request["payment_id"].as_str().unwrap(), "--yes"]).await.assert_exit(0, "");
        let expected = json!({ "outcome": "ok", "paid": true, "replayed": true, "result": { "weather": "sunny" } });
        assert_json_includes(&case.pay(&mcp, "honest").await, expected);
        case.settle_and_verify(PRICE).await;
    })
    .await;
}

#[tokio::test]
async fn dropped_connection_or_second_challenge_charges_once_in_three_attempts() {
    for_each_protocol(async |case| {
        let mcp = case.fixture.farthing.mcp().await;
        for behaviour in ["settle-then-drop", "settle-then-402"] {
            for attempt in 0..3 {
                let expected = json!({ "outcome": "undelivered", "paid": true, "replayed": attempt > 0 });
                assert_json_includes(&case.pay(&mcp, behaviour).await, expected);
            }
        }
        case.settle_and_verify(2 * PRICE).await;
    })
    .await;
}

#[tokio::test]
async fn seller_that_stores_every_payment_can_settle_only_one() {
    for_each_protocol(async |case| {
        let mcp = case.fixture.farthing.mcp().await;
        for _ in 0..2 {
            assert_json_includes(&case.pay(&mcp, "keep").await, json!({ "outcome": "pending", "paid": null }));
        }
        case.settle_and_verify(PRICE).await;
    })
    .await;
}

#[tokio::test]
async fn a_crash_after_the_seller_has_settled_costs_one_payment() {
    for_each_protocol(async |case| {
        let farthing = case.fixture.farthing.with("FARTHING_WAIT_SECONDS", "20");
        let killed_server = farthing.mcp().await;
        killed_server.start_call("pay_and_call", case.build_arguments("settle-then-hang")).await;
        wait_until("the settlement", async || case.fixture.get_charged_amounts() != [0, 0]).await;
        killed_server.kill().await;
        let repeat = case.pay(&farthing.with("FARTHING_WAIT_SECONDS", "1").mcp().await, "settle-then-hang").await;
        assert!(repeat["replayed"] == true && repeat["paid"] != false, "{repeat}");
        case.settle_and_verify(PRICE).await;
    })
    .await;
}

#[tokio::test]
async fn a_false_receipt_is_corrected_by_the_chain() {
    for_each_protocol(async |case| {
        let purchase = case.pay(&case.fixture.farthing.mcp().await, "lie-settled").await;
        assert_json_includes(&purchase, json!({ "outcome": "ok", "payment": { "verified": false } }));
        case.fixture.sandbox.advance(4000);
        case.settle_and_verify(0).await;
    })
    .await;
}

#[tokio::test]
async fn upto_counts_its_ceiling_until_the_chain_shows_the_charge() {
    for (behaviour, charged, remaining) in [("honest", PRICE, "0.999"), ("understates", 50 * PRICE, "0.95")] {
        let fixture = Fixture::funded().await;
        let get_hourly_remaining =
            async || fixture.farthing.json(&["limits"]).await["remaining"]["per_hour_usd"].take();
        fixture.farthing.json(&["pay", &fixture.sandbox.get_route(Protocol::Upto, Chain::Evm, behaviour).url]).await;
        assert_eq!(get_hourly_remaining().await, "0.95");
        assert!(fixture.sandbox.get_permit2_allowance(fixture.address(Chain::Evm)).unwrap() <= 50 * PRICE - charged);
        fixture.settle_and_verify([charged, 0]).await;
        assert_eq!(get_hourly_remaining().await, remaining);
    }
}

#[tokio::test]
async fn concurrent_permit2_purchases_all_get_their_allowance() {
    let fixture = Fixture::funded().await;
    let (mcp, url) = (fixture.farthing.mcp().await, fixture.sandbox.url("/permit2/weather"));
    for purchase in join_all(["a", "b", "c", "d"].map(|key| mcp.pay(&url, Some(key)))).await {
        assert_json_includes(&purchase, json!({ "outcome": "ok", "paid": true }));
    }
    assert_json_includes(
        &mcp.pay(&fixture.sandbox.url("/permit2/unsponsored"), None).await,
        json!({ "reason": "no_supported_offer" }),
    );
    fixture.settle_and_verify([4 * PRICE, 0]).await;
}

#[tokio::test]
async fn dry_run_lists_mcp_tools_and_a_discovered_tool_can_be_bought() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.with("FARTHING_DISCOVERY_URLS", &fixture.sandbox.catalogue_url()).mcp().await;
    for path in ["/mcp", "/mcp/sse"] {
        let quote =
            mcp.call("pay_and_call", json!({ "resource_url": fixture.sandbox.url(path), "dry_run": true })).await;
        assert!(as_array(&quote["input"]["tools"]).iter().any(|tool| tool["name"] == "weather"), "{quote}");
    }
    let found = &mcp.call("find_services", json!({ "query": "weather", "type": "mcp" })).await["services"][0];
    let arguments =
        json!({ "resource_url": found["resource"], "tool": found["tool_name"], "body": { "city": "Oslo" } });
    assert_json_includes(
        &mcp.call("pay_and_call", arguments).await,
        json!({ "outcome": "ok", "result": { "city": "Oslo" } }),
    );
    fixture.settle_and_verify([PRICE, 0]).await;
}
