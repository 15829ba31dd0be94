//! The facilitator and the node on Solana.

use farthing_sandbox::Chain::Solana;
use farthing_sandbox::RpcFault;
use serde_json::{Value, json};
use solana_instruction::{AccountMeta, Instruction};
use solana_signer::Signer;

use crate::buyer::{Buyer, INITIAL_BALANCE, PRICE, build_memo, derive_token_account, parse};

fn get_token_account(buyer: &Buyer) -> String {
    derive_token_account(buyer.solana_key.pubkey()).to_string()
}

async fn list_signatures(buyer: &Buyer, config: Value) -> Result<Vec<Value>, i64> {
    let entries =
        buyer.try_call_rpc(Solana, "getSignaturesForAddress", json!([get_token_account(buyer), config])).await?;
    Ok(entries.as_array().unwrap().iter().map(|entry| entry["signature"].clone()).collect())
}

#[tokio::test]
async fn payment_is_confirmed_immediately_and_finalized_later() {
    let buyer = Buyer::new().await;
    let id = buyer.buy("/sol/weather").await;
    let read_at = async |commitment| {
        let config = json!({ "commitment": commitment, "encoding": "base64", "maxSupportedTransactionVersion": 1 });
        let balance =
            buyer.call_rpc(Solana, "getTokenAccountBalance", json!([get_token_account(&buyer), config])).await;
        let transaction = buyer.call_rpc(Solana, "getTransaction", json!([id, config])).await;
        (parse::<u64>(&balance["value"]["amount"]), transaction)
    };
    assert_eq!(read_at("finalized").await, (INITIAL_BALANCE, Value::Null));
    let (balance, transaction) = read_at("confirmed").await;
    assert_eq!(balance, INITIAL_BALANCE - PRICE);
    for (side, amount) in [("preTokenBalances", "1"), ("postTokenBalances", "0.999")] {
        let balances = transaction["meta"][side].as_array().unwrap();
        let own = balances.iter().find(|balance| balance["owner"] == buyer.address(Solana)).unwrap();
        assert_eq!(own["uiTokenAmount"]["uiAmountString"], amount);
    }

    buyer.sandbox.advance(13);
    assert_eq!(read_at("finalized").await, (balance, transaction));
    let statuses = buyer.call_rpc(Solana, "getSignatureStatuses", json!([[id]])).await;
    assert_eq!(statuses["value"][0]["confirmationStatus"], "finalized");
    assert_eq!(buyer.try_call_rpc(Solana, "getTransaction", json!([id, { "encoding": "base64" }])).await, Err(-32015));
}

#[tokio::test]
async fn history_starts_with_the_funding_and_is_paginated() {
    let buyer = Buyer::new().await;
    let [funding] = list_signatures(&buyer, json!({})).await.unwrap().try_into().unwrap();
    let (first, second) = (buyer.buy("/sol/weather").await, buyer.buy("/sol/weather").await);
    buyer.sandbox.finalize();
    assert_eq!(list_signatures(&buyer, json!({ "limit": 1, "before": second })).await, Ok(vec![first.clone()]));
    assert_eq!(list_signatures(&buyer, json!({ "until": funding })).await, Ok(vec![second, first]));

    let slot = buyer.call_rpc(Solana, "getSlot", json!([])).await;
    buyer.sandbox.set_rpc_fault(Solana, RpcFault::Lagging { blocks: 100 });
    assert_eq!(list_signatures(&buyer, json!({ "minContextSlot": slot })).await, Err(-32016));
    buyer.sandbox.set_rpc_fault(Solana, RpcFault::Pruned);
    assert_eq!(list_signatures(&buyer, json!({ "minContextSlot": slot })).await, Ok(Vec::new()));
}

#[tokio::test]
async fn blockhash_is_valid_until_its_last_valid_height() {
    let buyer = Buyer::new().await;
    let (early, late) = (buyer.create_payment("/sol/weather").await, buyer.create_payment("/sol/weather").await);
    let latest = buyer.call_rpc(Solana, "getLatestBlockhash", json!([{ "commitment": "confirmed" }])).await;
    for (payment, seconds, expired, status) in [(early, 45, false, 200), (late, 16, true, 402)] {
        buyer.sandbox.advance(seconds);
        let epoch = buyer.call_rpc(Solana, "getEpochInfo", json!([])).await;
        assert_ne!(epoch["blockHeight"], epoch["absoluteSlot"]);
        assert_eq!(epoch["blockHeight"].as_u64() > latest["value"]["lastValidBlockHeight"].as_u64(), expired);
        assert_eq!(buyer.send("/sol/weather", &payment).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn facilitator_validates_the_memo_and_fee_payer() {
    let buyer = Buyer::new().await;
    let path = "/sol/weather?memo=order-7";
    let offer = buyer.get_offer(path).await;
    let build_payment = async |rest: &[Instruction]| {
        let payload = buyer.sign_solana_payload(&offer, rest).await;
        json!({ "x402Version": 2, "accepted": offer, "payload": payload })
    };
    let fee_payer = AccountMeta::new(parse(&offer["extra"]["feePayer"]), true);
    for (rest, reason) in [
        (vec![], "memo_count"),
        (vec![build_memo("order-8")], "memo_mismatch"),
        (
            vec![Instruction { accounts: vec![fee_payer], ..build_memo("order-7") }],
            "transaction_fee_payer_included_in_instruction_accounts",
        ),
    ] {
        assert_eq!(
            buyer.get_rejection_reason(path, &build_payment(&rest).await).await,
            format!("invalid_exact_svm_payload_{reason}")
        );
    }
    assert_eq!(buyer.send(path, &build_payment(&[build_memo("order-7")]).await).await.unwrap().status(), 200);
}

#[tokio::test]
async fn failed_transaction_is_included_only_without_preflight() {
    let buyer = Buyer::new().await;
    buyer.sandbox.fund_gas(Solana, &buyer.address(Solana)).unwrap();
    let mut overdraft = buyer.get_offer("/sol/weather?usd=2").await;
    overdraft["extra"]["feePayer"] = json!(buyer.address(Solana));
    let transaction = buyer.sign_solana_payload(&overdraft, &[]).await["transaction"].clone();
    let send = async |skip_preflight| {
        let config =
            json!({ "encoding": "base64", "preflightCommitment": "confirmed", "skipPreflight": skip_preflight });
        buyer.try_call_rpc(Solana, "sendTransaction", json!([transaction, config])).await
    };
    assert_eq!(send(false).await, Err(-32002));
    let statuses = buyer.call_rpc(Solana, "getSignatureStatuses", json!([[send(true).await.unwrap()]])).await;
    assert_eq!(statuses["value"][0]["err"], json!({ "InstructionError": [2, { "Custom": 1 }] }));
    assert_eq!(buyer.get_spent_amount(Solana), 0);
}
