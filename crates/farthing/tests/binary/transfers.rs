//! Transfers from the wallet, and transfers that the user signs.

use farthing_sandbox::{Chain, Sandbox};
use serde_json::json;

use crate::support::{Fixture, PRICE, RpcAction, as_str, assert_json_includes, intercept_rpc};

pub fn get_recipient(chain: Chain) -> &'static str {
    match chain {
        Chain::Evm => "0x70997970C51812dc3A010C7d01b50e0d17dc79C8",
        Chain::Solana => "HAgk14JpMQLgt6rVgv7cBQFJWFto5Dqxi472uT3DKpqk",
    }
}

#[tokio::test]
async fn a_send_needs_approval_once_for_its_recipient_and_gas_each_time() {
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        let send = async |key: &str| {
            let key = format!("{key} {}", chain.slug());
            fixture
                .farthing
                .json(&[
                    "send",
                    get_recipient(chain),
                    "0.001",
                    "--network",
                    chain.network_name(),
                    "--request-key",
                    &key,
                ])
                .await
        };
        let approval_request = send("first").await;
        assert_json_includes(&approval_request, json!({ "reason": "new_recipient" }));
        let without_gas = fixture.farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await;
        assert_json_includes(&without_gas, json!({ "reason": "insufficient_funds", "paid": false }));

        fixture.sandbox.fund_gas(chain, fixture.address(chain)).unwrap();
        for (key, replayed) in [("first", false), ("second", false), ("second", true)] {
            assert_json_includes(&send(key).await, json!({ "outcome": "ok", "paid": true, "replayed": replayed }));
        }
        assert_eq!(fixture.sandbox.get_balance(chain, get_recipient(chain)).unwrap(), 2 * PRICE);
    }
    fixture.settle_and_verify([2 * PRICE; 2]).await;
}

/// A second chain, on which the recipient has no token account, simulates a closed account.
#[tokio::test]
async fn opening_a_known_recipients_token_account_again_needs_approval() {
    let (fixture, second_sandbox) = (Fixture::funded().await, Sandbox::start().await.unwrap());
    let (chain, payer) = (Chain::Solana, fixture.address(Chain::Solana));
    second_sandbox.fund(chain, payer, PRICE).unwrap();
    for (sandbox, key) in [(&fixture.sandbox, "first"), (&second_sandbox, "again")] {
        sandbox.fund_gas(chain, payer).unwrap();
        let farthing = fixture.farthing.with("FARTHING_NETWORKS", &sandbox.networks_setting());
        let approval_request = farthing
            .json(&["send", get_recipient(chain), "0.001", "--network", chain.network_name(), "--request-key", key])
            .await;
        assert_json_includes(&approval_request, json!({ "outcome": "needs_approval", "reason": "new_recipient" }));
        assert_eq!(
            as_str(&approval_request["message"]).contains("Opening one costs"),
            key == "again",
            "{approval_request}"
        );
        assert_json_includes(
            &farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await,
            json!({ "outcome": "ok" }),
        );
    }
}

#[tokio::test]
async fn an_address_with_a_typo_is_refused() {
    let fixture = Fixture::funded().await;
    let typo = get_recipient(Chain::Evm).replace("79C8", "79C9");
    fixture
        .farthing
        .run(&["send", &typo, "1", "--network", "base-sepolia", "--request-key", "k"])
        .await
        .assert_exit(3, "checksum");
}

/// A sandbox purchase simulates the user's transfer, because only USDC's log is checked.
#[tokio::test]
async fn an_intent_commits_only_on_its_own_transfer_and_a_transaction_serves_one_intent() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let prepare = async |key: &str, amount: &str| {
        let (payer, recipient) = (fixture.address(Chain::Evm), fixture.sandbox.pay_to(Chain::Evm));
        let arguments = json!({
            "request_key": key, "payer_wallet": payer, "recipient": recipient, "amount_usdc": amount,
            "purpose": "Weather", "network": "base-sepolia",
        });
        mcp.call("arc_payment", arguments).await
    };
    let intents =
        [prepare("more", "0.002").await, prepare("right", "0.001").await, prepare("duplicate", "0.001").await];
    let purchase = mcp.pay(&fixture.sandbox.url("/evm/weather"), None).await;
    fixture.sandbox.finalize();

    let expected_results = [
        json!({ "reason": "transaction_mismatch" }),
        json!({ "state": "COMMITTED" }),
        json!({ "reason": "hash_in_use" }),
    ];
    for (intent, expected) in intents.iter().zip(expected_results) {
        let hash = &purchase["payment"]["transaction"];
        let proof = json!({ "business_intent_id": intent["business_intent_id"], "transaction_hash": hash });
        assert_json_includes(&mcp.call("arc_payment_submit", proof).await, expected);
    }
    assert_json_includes(&prepare("duplicate", "0.001").await, json!({ "state": "READY", "replayed": true }));
    assert_json_includes(&prepare("right", "0.002").await, json!({ "reason": "request_key_conflict" }));
}

/// The proxy duplicates a receipt's logs, to simulate a batch that contains the same transfer twice.
#[tokio::test]
async fn each_transfer_in_a_batch_commits_one_intent() {
    let fixture = Fixture::funded().await;
    let batching = intercept_rpc(&fixture, Chain::Evm, |method, _| match method {
        "eth_getTransactionReceipt" => RpcAction::Rewrite(|receipt| {
            let logs = receipt["logs"].as_array_mut().unwrap();
            logs.extend_from_within(..);
        }),
        _ => RpcAction::Forward,
    });
    let mcp = batching.await.mcp().await;
    let mut intent_ids = Vec::new();
    for key in ["first", "second", "third"] {
        let arguments = json!({
            "request_key": key, "payer_wallet": fixture.address(Chain::Evm),
            "recipient": fixture.sandbox.pay_to(Chain::Evm),
            "amount_usdc": "0.001", "purpose": "Weather", "network": "base-sepolia",
        });
        intent_ids.push(mcp.call("arc_payment", arguments).await["business_intent_id"].take());
    }
    let hash = mcp.pay(&fixture.sandbox.url("/evm/weather"), None).await["payment"]["transaction"].take();
    fixture.sandbox.finalize();

    let committed = json!({ "state": "COMMITTED" });
    for (id, expected) in intent_ids.iter().zip([committed.clone(), committed, json!({ "reason": "hash_in_use" })]) {
        let submitted =
            mcp.call("arc_payment_submit", json!({ "business_intent_id": id, "transaction_hash": hash })).await;
        assert_json_includes(&submitted, expected);
    }
}
