//! The token and the node on the EVM chain.

use alloy_consensus::{SignableTransaction, TxEip1559};
use alloy_eips::eip2718::Encodable2718;
use alloy_primitives::{Address, B256, Bytes, Signature, U256, address, b256, uint};
use alloy_sol_types::{SolCall, SolStruct, eip712_domain, sol};
use farthing_sandbox::Chain::Evm;
use farthing_sandbox::RpcFault;
use serde_json::{Value, json};

use crate::buyer::{Buyer, INITIAL_BALANCE, PRICE, parse};

const USDC: Address = address!("0x036CbD53842c5426634e7929541eC2318f3dCF7e");
const AUTHORIZATION_USED: B256 = b256!("0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5");
const TRANSFER: B256 = b256!("0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef");

sol! {
    struct CancelAuthorization { address authorizer; bytes32 nonce; }
    struct Permit { address owner; address spender; uint256 value; uint256 nonce; uint256 deadline; }

    function balanceOf(address owner);
    function transferFrom(address from, address to, uint256 value);
    function cancelAuthorization(address authorizer, bytes32 nonce, uint8 v, bytes32 r, bytes32 s);
    function permit(address owner, address spender, uint256 value, uint256 deadline, uint8 v, bytes32 r, bytes32 s);
}

async fn get_balance_at(buyer: &Buyer, block: Value) -> Result<u64, i64> {
    let data = Bytes::from(balanceOfCall { owner: buyer.address(Evm).parse().unwrap() }.abi_encode());
    let balance = buyer.try_call_rpc(Evm, "eth_call", json!([{ "to": USDC, "data": data }, block])).await?;
    Ok(parse::<U256>(&balance).to())
}

fn sign_typed(buyer: &Buyer, message: &impl SolStruct) -> (u8, B256, B256) {
    let domain = eip712_domain! { name: "USDC", version: "2", chain_id: 84532, verifying_contract: USDC, };
    let signature = buyer.sign_evm(message.eip712_signing_hash(&domain));
    (27 + u8::from(signature.v()), signature.r().into(), signature.s().into())
}

/// Calls the token in a transaction that the buyer signs, with the node's gas estimates.
async fn send_transaction(buyer: &Buyer, function: impl SolCall) -> Result<(), i64> {
    let (from, input) = (buyer.address(Evm), Bytes::from(function.abi_encode()));
    let number =
        async |method, params| buyer.try_call_rpc(Evm, method, params).await.map(|value| parse::<U256>(&value));
    let transaction = TxEip1559 {
        chain_id: 84532,
        nonce: number("eth_getTransactionCount", json!([from, "pending"])).await?.to(),
        gas_limit: number("eth_estimateGas", json!([{ "from": from, "to": USDC, "input": input }])).await?.to(),
        max_fee_per_gas: number("eth_gasPrice", json!([])).await?.to(),
        max_priority_fee_per_gas: number("eth_maxPriorityFeePerGas", json!([])).await?.to(),
        to: USDC.into(),
        input,
        ..TxEip1559::default()
    };
    let signature = buyer.sign_evm(transaction.signature_hash());
    let raw = Bytes::from(transaction.into_signed(signature).encoded_2718());
    let hash = buyer.try_call_rpc(Evm, "eth_sendRawTransaction", json!([raw])).await?;
    assert_eq!(buyer.call_rpc(Evm, "eth_getTransactionReceipt", json!([hash])).await["status"], "0x1");
    assert_eq!(buyer.try_call_rpc(Evm, "eth_sendRawTransaction", json!([raw])).await, Err(-32000));
    Ok(())
}

#[tokio::test]
async fn eth_call_reads_the_state_at_the_given_block() {
    let buyer = Buyer::new().await;
    assert_eq!(get_balance_at(&buyer, json!("finalized")).await, Ok(INITIAL_BALANCE));
    let receipt = buyer.call_rpc(Evm, "eth_getTransactionReceipt", json!([buyer.buy("/evm/weather").await])).await;
    let block = parse::<U256>(&receipt["blockNumber"]);

    assert_eq!(get_balance_at(&buyer, json!(block - U256::ONE)).await, Ok(INITIAL_BALANCE));
    assert_eq!(get_balance_at(&buyer, json!(block)).await, Ok(INITIAL_BALANCE - PRICE));
    assert_eq!(get_balance_at(&buyer, json!(block + U256::from(1000))).await, Err(-32000));
    buyer.sandbox.finalize();
    assert_eq!(get_balance_at(&buyer, json!("finalized")).await, Ok(INITIAL_BALANCE - PRICE));

    buyer.sandbox.advance(600);
    buyer.sandbox.set_rpc_fault(Evm, RpcFault::Pruned);
    assert_eq!(get_balance_at(&buyer, json!(block)).await, Err(-32000));
    assert_eq!(get_balance_at(&buyer, json!("finalized")).await, Ok(INITIAL_BALANCE - PRICE));
}

#[tokio::test]
async fn only_advance_moves_the_chain_clock() {
    let buyer = Buyer::new().await;
    let seconds_ahead = async |tag| {
        let block = buyer.call_rpc(Evm, "eth_getBlockByNumber", json!([tag, false])).await;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        parse::<U256>(&block["timestamp"]).to::<u64>().saturating_sub(now)
    };
    (0..100).for_each(|_| buyer.sandbox.finalize());
    assert_eq!(seconds_ahead("latest").await, 0);
    buyer.sandbox.advance(3600);
    assert!((3595..=3600).contains(&seconds_ahead("finalized").await));
}

#[tokio::test]
async fn logs_follow_usdc_order_and_can_be_filtered() {
    let buyer = Buyer::new().await;
    let hash = buyer.buy("/evm/weather").await;
    let receipt = buyer.call_rpc(Evm, "eth_getTransactionReceipt", json!([hash])).await;
    let logs = &receipt["logs"];
    assert_eq!(json!([logs[0]["topics"][0], logs[1]["topics"][0]]), json!([AUTHORIZATION_USED, TRANSFER]));

    let topics = json!([[AUTHORIZATION_USED, B256::ZERO], null, logs[0]["topics"][2]]);
    let query = json!([{ "address": USDC, "topics": topics, "fromBlock": "0x0", "toBlock": "latest" }]);
    for (fault, expected) in [
        (RpcFault::None, Ok(json!([logs[0]]))),
        (RpcFault::Lagging { blocks: 100 }, Ok(json!([]))),
        (RpcFault::Pruned, Ok(json!([]))),
        (RpcFault::LogRange { max_blocks: 500 }, Err(-32614)),
    ] {
        buyer.sandbox.set_rpc_fault(Evm, fault);
        assert_eq!(buyer.try_call_rpc(Evm, "eth_getLogs", query.clone()).await, expected, "{fault:?}");
    }
}

#[tokio::test]
async fn token_rejects_forged_and_high_s_signatures() {
    const CURVE_ORDER: U256 = uint!(0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141_U256);
    let buyer = Buyer::new().await;
    let mut payment = buyer.create_payment("/evm/weather").await;
    let valid: Signature = parse(&payment["payload"]["signature"]);
    for (signature, reason) in [
        (buyer.sign_evm(B256::repeat_byte(1)), "invalid_exact_evm_signature"),
        (Signature::new(valid.r(), CURVE_ORDER - valid.s(), !valid.v()), "invalid_exact_evm_non_canonical_signature"),
    ] {
        payment["payload"]["signature"] = json!(signature.to_string());
        assert_eq!(buyer.get_rejection_reason("/evm/weather", &payment).await, reason);
    }
}

#[tokio::test]
async fn a_buyer_with_gas_can_cancel_an_authorization() {
    let buyer = Buyer::new().await;
    let payment = buyer.create_payment("/evm/weather").await;
    let authorization = &payment["payload"]["authorization"];
    let (authorizer, nonce) = (parse(&authorization["from"]), parse(&authorization["nonce"]));
    let (v, r, s) = sign_typed(&buyer, &CancelAuthorization { authorizer, nonce });
    let cancel = cancelAuthorizationCall { authorizer, nonce, v, r, s };

    assert_eq!(send_transaction(&buyer, cancel.clone()).await, Err(-32000));
    buyer.sandbox.fund_gas(Evm, &buyer.address(Evm)).unwrap();
    assert_eq!(send_transaction(&buyer, cancel).await, Ok(()));
    assert_eq!(buyer.get_rejection_reason("/evm/weather", &payment).await, "invalid_exact_evm_nonce_already_used");
}

#[tokio::test]
async fn a_permit_allows_its_amount_once() {
    let buyer = Buyer::new().await;
    buyer.sandbox.fund_gas(Evm, &buyer.address(Evm)).unwrap();
    let (owner, value, deadline) = (buyer.address(Evm).parse().unwrap(), U256::from(PRICE), U256::MAX);
    let (v, r, s) = sign_typed(&buyer, &Permit { owner, spender: owner, value, nonce: U256::ZERO, deadline });
    let permit = permitCall { owner, spender: owner, value, deadline, v, r, s };
    let transfer_from = transferFromCall { from: owner, to: Address::repeat_byte(1), value };
    for outcome in [Ok(()), Err(3)] {
        assert_eq!(send_transaction(&buyer, permit.clone()).await, outcome);
        assert_eq!(send_transaction(&buyer, transfer_from.clone()).await, outcome);
    }
    assert_eq!(buyer.get_spent_amount(Evm), PRICE);
}
