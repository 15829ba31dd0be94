//! Behavior of public endpoints that local chains lack.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use alloy_primitives::{Address, B256, U64, U256};
use alloy_sol_types::SolEvent;
use farthing_core::signing::SettlementStatus;
use farthing_core::{Network, Timestamp, Usdc};
use serde_json::{Value, json};

use super::abi::{AuthorizationUsed, Transfer};
use super::{Evm, ProofData};
use crate::rpc::mock::{
    CallLog, MockResponse, build_error_response, build_rate_limit_response, build_result_response, create_mock_rpc,
};
use crate::{Chain, Error, Result, SettlementQuery, TransferHistory};

/// A block's time is its number.
const HEAD: u64 = 1_000_000;

fn to_word(number: u64) -> B256 {
    U256::from(number).into()
}

fn parse_number(json: &Value) -> Option<u64> {
    serde_json::from_value::<U64>(json.clone()).ok().map(|number| number.to())
}

fn build_block_response(number: u64, hash: B256) -> MockResponse {
    build_result_response(json!({ "number": U64::from(number), "timestamp": U64::from(number), "hash": hash }))
}

fn build_log(filter: &Value, block: u64, topics: &[B256], index: u64) -> Value {
    json!({
        "address": filter["address"], "topics": topics, "data": to_word(1), "blockNumber": U64::from(block),
        "blockHash": to_word(block), "transactionHash": to_word(block), "logIndex": U64::from(index),
    })
}

/// A mock of Arc on which the wallet has no transfers. `override_response` replaces the default responses.
fn create_arc_chain(
    override_response: impl Fn(&str, &Value) -> Option<MockResponse> + Send + Sync + 'static,
) -> (Evm, CallLog) {
    let network = Network::find("arc").unwrap();
    let token = network.evm.unwrap();
    let (rpc, calls) = create_mock_rpc(Duration::ZERO, move |method, params, _| {
        let first = &params[0];
        override_response(method, params).unwrap_or_else(|| match method {
            "eth_chainId" => build_result_response(U64::from(token.chain_id)),
            "eth_blockNumber" => build_result_response(U64::from(HEAD)),
            "eth_getBlockByNumber" => parse_number(first)
                .map_or(build_block_response(HEAD, to_word(HEAD)), |at| build_block_response(at, to_word(at))),
            "eth_call" => build_result_response(to_word(0)),
            "eth_getLogs" if first["topics"] == json!([]) => build_result_response([build_log(first, 1, &[], 0)]),
            _ => build_result_response(json!([])),
        })
    });
    (Evm::new(network, token, rpc), calls)
}

fn build_proof_data(nonce: u64, from_block: u64) -> ProofData {
    ProofData {
        payer: Address::ZERO,
        nonce: to_word(nonce),
        valid_before: from_block + 300,
        signed_at: from_block,
        from_block: Some(from_block),
        pauses: Vec::new(),
        permit2_ceiling: None,
    }
}

fn build_query(proof_data: ProofData) -> SettlementQuery {
    SettlementQuery {
        proof_data: proof_data.to_signature_record().proof_data,
        transaction_hint: None,
        was_included: false,
    }
}

async fn get_history_since(evm: &Evm, block: u64) -> Result<TransferHistory> {
    evm.get_transfer_history(&Address::ZERO.to_string(), Timestamp::from_seconds(block), &|_, _| {}).await
}

#[tokio::test(start_paused = true)]
async fn lagging_node_does_not_reduce_the_log_span() {
    let (evm, calls) = create_arc_chain(|_, params| {
        (parse_number(&params[0]["toBlock"]) == Some(HEAD)).then(|| build_error_response("invalid block range"))
    });
    let topics = json!([Transfer::SIGNATURE_HASH]);
    assert!(evm.node.get_token_logs(&topics, HEAD - 499..=HEAD).await.is_err());
    calls.take("eth_getLogs");
    evm.node.get_token_logs(&topics, HEAD - 500..=HEAD - 1).await.unwrap();
    assert_eq!(calls.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_search_finds_the_range_that_the_endpoint_allows() {
    for (limit, max_call_count) in [(100, 1700), (10_000, 70)] {
        let (evm, calls) = create_arc_chain(move |_, params| {
            let width = parse_number(&params[0]["toBlock"])? - parse_number(&params[0]["fromBlock"])? + 1;
            (width > limit).then(|| build_error_response("requested range too large"))
        });
        evm.node.get_token_logs(&json!([Transfer::SIGNATURE_HASH]), 1..=100_000).await.unwrap();
        assert!(calls.count() <= max_call_count, "{} calls within {limit} blocks", calls.count());
    }
}

#[tokio::test(start_paused = true)]
async fn history_needs_no_blocks_from_long_before_its_start() {
    let (evm, _) = create_arc_chain(|_, params| {
        (parse_number(&params[0])? < HEAD - 1000).then(|| build_error_response("pruned history unavailable"))
    });
    assert_eq!(get_history_since(&evm, HEAD - 900).await.unwrap().last_block, HEAD);
    assert_eq!(get_history_since(&evm, HEAD - 1100).await.err(), Some(Error::HistoryMissing));
}

#[tokio::test(start_paused = true)]
async fn transiently_missing_block_does_not_truncate_history() {
    let request_count = AtomicU64::new(0);
    let (evm, _) = create_arc_chain(move |method, _| {
        (method == "eth_getBlockByNumber" && request_count.fetch_add(1, Ordering::Relaxed) == 0)
            .then(|| build_result_response(Value::Null))
    });
    assert_eq!(get_history_since(&evm, 1000).await.err(), Some(Error::HistoryMissing));
}

#[tokio::test(start_paused = true)]
async fn history_tolerates_rate_limited_historical_state() {
    let (evm, _) =
        create_arc_chain(|_, params| (parse_number(&params[1])? < HEAD).then(|| build_rate_limit_response(0)));
    assert_eq!(get_history_since(&evm, HEAD - 900).await.unwrap().last_block, HEAD);
}

#[tokio::test(start_paused = true)]
async fn batch_aborts_on_rpc_outage() {
    let (evm, calls) = create_arc_chain(|method, _| {
        matches!(method, "eth_getLogs" | "eth_call").then(|| build_rate_limit_response(0))
    });
    let queries: Vec<_> = (0..200).map(|nonce| build_query(build_proof_data(nonce, nonce * 1000))).collect();
    assert_eq!(evm.get_settlement_statuses(&queries).await.unwrap(), vec![Err(Error::RateLimited); 200]);
    assert!(calls.count() < 60, "{}", calls.count());
}

#[tokio::test(start_paused = true)]
async fn a_payments_block_is_read_once_and_then_again_before_it_counts_as_final() {
    const INCLUSION_BLOCK: u64 = HEAD - 10;
    let (finalized, hash) = (Arc::new(AtomicU64::new(INCLUSION_BLOCK - 1)), Arc::new(AtomicU64::new(INCLUSION_BLOCK)));
    let shared = (finalized.clone(), hash.clone());
    let (evm, calls) = create_arc_chain(move |method, params| {
        let (first, (finalized, hash)) = (&params[0], &shared);
        let event = |signature, index| {
            build_result_response([build_log(first, INCLUSION_BLOCK, &[signature, to_word(0), to_word(7)], index)])
        };
        match method {
            "eth_getLogs" if first["topics"][0].is_array() => Some(event(AuthorizationUsed::SIGNATURE_HASH, 0)),
            "eth_getLogs" => Some(event(Transfer::SIGNATURE_HASH, 1)),
            _ if first == "finalized" => Some(build_block_response(finalized.load(Ordering::Relaxed), to_word(0))),
            _ => (parse_number(first)? == INCLUSION_BLOCK)
                .then(|| build_block_response(INCLUSION_BLOCK, to_word(hash.load(Ordering::Relaxed)))),
        }
    });
    // Returns `is_final` if the payment is included, and the count of blocks fetched besides the two tagged ones.
    let check = async || {
        let status = evm
            .get_settlement_statuses(&[build_query(build_proof_data(7, HEAD - 20))])
            .await
            .unwrap()
            .remove(0)
            .unwrap();
        let is_final = if let SettlementStatus::Included(inclusion) = status { Some(inclusion.is_final) } else { None };
        (is_final, calls.take("eth_getBlockByNumber").len() - 2)
    };
    assert_eq!([check().await, check().await], [(Some(false), 1), (Some(false), 0)]);

    finalized.store(INCLUSION_BLOCK, Ordering::Relaxed);
    hash.store(0, Ordering::Relaxed);
    assert_eq!(check().await, (None, 1), "the log is from a block that was replaced");
    hash.store(INCLUSION_BLOCK, Ordering::Relaxed);
    assert_eq!(check().await, (Some(true), 1));
}

#[tokio::test(start_paused = true)]
async fn the_transactions_that_may_hold_a_permit_are_read_once() {
    let (evm, calls) = create_arc_chain(|method, params| {
        let transfer = |block| build_log(&params[0], block, &[Transfer::SIGNATURE_HASH, to_word(0), to_word(0)], 0);
        match method {
            "eth_call" => Some(build_result_response(B256::repeat_byte(0xff))),
            "eth_getLogs" => Some(build_result_response([transfer(HEAD - 1), transfer(HEAD)])),
            "eth_getTransactionByHash" => {
                Some(build_result_response(json!({ "from": Address::ZERO, "input": params[0] })))
            }
            _ => None,
        }
    });
    let permit =
        [build_query(ProofData { permit2_ceiling: Some(Usdc::from_cents(1)), ..build_proof_data(HEAD, HEAD - 20) })];
    for expected in [2, 0] {
        let status = evm.get_settlement_statuses(&permit).await.unwrap().remove(0).unwrap();
        assert!(
            matches!(status, SettlementStatus::Included(inclusion) if inclusion.transaction == Some(to_word(HEAD).to_string()))
        );
        assert_eq!(calls.take("eth_getTransactionByHash").len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn payment_is_found_in_any_validity_interval() {
    let signing_times = [100_000, 500_000, 900_000];
    for inclusion_block in signing_times.map(|signed_at| signed_at + 100) {
        let (evm, _) = create_arc_chain(move |method, params| {
            let filter = &params[0];
            let (payer, blocks) =
                (Address::ZERO.into_word(), parse_number(&filter["fromBlock"])..=parse_number(&filter["toBlock"]));
            assert!(
                method != "eth_getLogs" || !blocks.contains(&Some(300_000)),
                "an interval without a valid signature was searched"
            );
            match method {
                "eth_call" => Some(build_result_response(to_word(1))),
                "eth_getLogs" if blocks.contains(&Some(inclusion_block)) => Some(build_result_response([
                    build_log(filter, inclusion_block, &[AuthorizationUsed::SIGNATURE_HASH, payer, to_word(7)], 0),
                    build_log(filter, inclusion_block, &[Transfer::SIGNATURE_HASH, payer, payer], 1),
                ])),
                _ => None,
            }
        });
        let pauses = signing_times.windows(2).map(|pair| (pair[0] + 300, pair[1])).collect();
        let signed_thrice =
            ProofData { valid_before: signing_times[2] + 300, pauses, ..build_proof_data(7, signing_times[0]) };
        let status = evm.get_settlement_statuses(&[build_query(signed_thrice)]).await.unwrap().remove(0);
        let Ok(SettlementStatus::Included(inclusion)) = status else { panic!("{status:?}") };
        assert_eq!((inclusion.transaction, inclusion.is_final), (Some(to_word(inclusion_block).to_string()), true));
    }
}
