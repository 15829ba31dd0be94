//! Purchases from correct sellers, and calls that end before a payment.

use farthing_sandbox::Chain;
use serde_json::{Value, json};

use crate::support::{Fixture, PRICE, as_array, as_str, assert_json_includes};

#[tokio::test]
async fn an_agent_buys_by_both_versions_on_both_chains() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    for chain in Chain::ALL {
        for path in ["/{chain}/weather?city=Oslo", "/v1/{chain}/weather?city=Oslo"] {
            let purchase = mcp.pay(&fixture.url(chain, path), None).await;
            let terms =
                json!({ "amount_usd": "0.001", "network": chain.caip2(), "pay_to": fixture.sandbox.pay_to(chain) });
            assert_json_includes(
                &purchase,
                json!({ "outcome": "ok", "paid": true, "replayed": false, "terms": terms }),
            );
            assert_json_includes(
                &purchase,
                json!({ "result": { "city": "Oslo" }, "payment": { "payer": fixture.address(chain) } }),
            );
        }
    }
    fixture.settle_and_verify([2 * PRICE; 2]).await;
}

#[tokio::test]
async fn pay_prints_only_the_body_and_maps_the_outcome_to_an_exit_code() {
    let fixture = Fixture::funded().await;
    let pay = async |path, flags: &[&str]| {
        fixture.farthing.run(&[&["pay", &fixture.sandbox.url(path)], flags].concat()).await
    };

    let purchase = pay("/evm/echo", &["-d", r#"{"a":1}"#]).await;
    purchase.assert_exit(0, "$0.001");
    let echoed: Value = serde_json::from_str(&purchase.stdout).unwrap();
    assert_eq!(echoed, json!({ "method": "POST", "contentType": "application/json", "body": r#"{"a":1}"# }));

    pay("/nowhere", &[]).await.assert_exit(1, "http_error");
    pay("/evm/weather", &["--max-usd", "lots"]).await.assert_exit(2, "--max-usd");
    pay("/evm/weather", &["--max-usd", "0"]).await.assert_exit(3, "over_max_usd");
    pay("/evm/report", &[]).await.assert_exit(4, "over_call_cap");
    pay("/fault/sol/keep", &[]).await.assert_exit(5, "pending");
    pay("/fault/evm/settle-then-402", &[]).await.assert_exit(6, "undelivered");
    fixture.settle_and_verify([2 * PRICE, PRICE]).await;
}

#[tokio::test]
async fn free_responses_quotes_and_refusals_sign_nothing() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let url = fixture.sandbox.url("/evm/weather");
    let cases = [
        (json!({ "resource_url": fixture.sandbox.url("/free") }), json!({ "outcome": "ok" })),
        (json!({ "resource_url": url, "dry_run": "true" }), json!({ "outcome": "quote" })),
        (json!({ "resource_url": url, "max_usd": "0.0009" }), json!({ "reason": "over_max_usd" })),
        (json!({ "resource_url": url, "max_usdc": "1" }), json!({ "reason": "invalid_argument" })),
        (json!({ "resource_url": url, "max_usd": -1 }), json!({ "reason": "invalid_argument" })),
        (json!({ "resource_url": url, "request_key": "k".repeat(129) }), json!({ "reason": "invalid_argument" })),
        (json!({ "resource_url": "weather" }), json!({ "reason": "invalid_argument" })),
    ];
    for (arguments, expected) in cases {
        let result = mcp.call("pay_and_call", arguments).await;
        assert_json_includes(&result, expected);
        assert_json_includes(&result, json!({ "paid": false }));
    }
    assert_eq!(fixture.list_paid_requests(), []);
    assert!(fixture.list_payments().await.is_empty());
}

#[tokio::test]
async fn empty_wallet_reports_its_address_and_then_pays_on_the_funded_chain() {
    let fixture = Fixture::new().await;
    let mcp = fixture.farthing.mcp().await;
    let status = mcp.call("wallet_status", json!({})).await;
    let solana = as_str(&as_array(&status["networks"])[1]["address"]);
    let url = fixture.sandbox.url("/both/weather");

    let refused = mcp.pay(&url, None).await;
    assert_json_includes(&refused, json!({ "reason": "insufficient_funds", "paid": false }));
    assert!(as_str(&refused["message"]).contains(solana), "{refused}");

    fixture.sandbox.fund(Chain::Solana, solana, PRICE).unwrap();
    assert_json_includes(
        &mcp.pay(&url, None).await,
        json!({ "outcome": "ok", "terms": { "network": Chain::Solana.caip2() } }),
    );
}

#[tokio::test]
async fn purchase_with_a_warm_cache_makes_no_rpc_call() {
    const PURCHASES: usize = 10;
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        let mcp = fixture.farthing.mcp().await;
        let buy = async || {
            assert_json_includes(&mcp.pay(&fixture.url(chain, "/{chain}/weather"), None).await, json!({ "paid": true }))
        };
        buy().await;
        // Cached chain data is refreshed in the background, so some purchases may coincide with an RPC call.
        let mut rpc_free_count = 0;
        for _ in 0..PURCHASES {
            let before = fixture.sandbox.get_rpc_call_count(chain);
            buy().await;
            rpc_free_count += usize::from(fixture.sandbox.get_rpc_call_count(chain) == before);
        }
        assert!(rpc_free_count > PURCHASES / 2, "{chain:?}: {rpc_free_count} of {PURCHASES}");
    }
}
