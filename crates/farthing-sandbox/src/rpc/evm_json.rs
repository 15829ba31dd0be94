//! Blocks, transactions, receipts and logs in the format of Ethereum's JSON-RPC.

use alloy_consensus::Transaction;
use alloy_primitives::{B256, Log};
use serde_json::{Value, json};

use crate::chains::evm::{BASE_FEE_WEI, BLOCK_GAS_LIMIT, EvmChain, MinedTransaction, block_hash};

/// Every transaction has its own block, so its index is always 0.
const TRANSACTION_INDEX: &str = "0x0";
const EIP_1559_TYPE: &str = "0x2";

pub fn encode_quantity(number: impl Into<u128>) -> Value {
    format!("{:#x}", number.into()).into()
}

pub fn encode_block(chain: &EvmChain, number: u64) -> Value {
    let mined = chain.list_transactions(number..=number).next();
    json!({
        "number": encode_quantity(number),
        "hash": block_hash(number),
        "parentHash": number.checked_sub(1).map_or(B256::ZERO, block_hash),
        "timestamp": encode_quantity(chain.timestamp(number)),
        "baseFeePerGas": encode_quantity(BASE_FEE_WEI),
        "gasLimit": encode_quantity(BLOCK_GAS_LIMIT),
        "gasUsed": encode_quantity(mined.map_or(0, |mined| mined.gas_used)),
        "transactions": Vec::from_iter(mined.map(|mined| mined.hash)),
    })
}

pub fn encode_transaction(mined: &MinedTransaction) -> Value {
    let transaction = &mined.transaction;
    json!({
        "hash": mined.hash,
        "blockNumber": encode_quantity(mined.block),
        "blockHash": block_hash(mined.block),
        "transactionIndex": TRANSACTION_INDEX,
        "type": EIP_1559_TYPE,
        "chainId": encode_quantity(transaction.chain_id),
        "from": mined.from,
        "to": transaction.to(),
        "nonce": encode_quantity(transaction.nonce),
        "value": transaction.value,
        "input": transaction.input,
        "gas": encode_quantity(transaction.gas_limit),
        "maxFeePerGas": encode_quantity(transaction.max_fee_per_gas),
        "maxPriorityFeePerGas": encode_quantity(transaction.max_priority_fee_per_gas),
    })
}

pub fn encode_receipt(mined: &MinedTransaction) -> Value {
    json!({
        "transactionHash": mined.hash,
        "blockNumber": encode_quantity(mined.block),
        "blockHash": block_hash(mined.block),
        "transactionIndex": TRANSACTION_INDEX,
        "type": EIP_1559_TYPE,
        "from": mined.from,
        "to": mined.transaction.to(),
        "status": encode_quantity(mined.succeeded),
        "gasUsed": encode_quantity(mined.gas_used),
        "cumulativeGasUsed": encode_quantity(mined.gas_used),
        "effectiveGasPrice": encode_quantity(mined.transaction.effective_gas_price(Some(BASE_FEE_WEI))),
        "logs": encode_logs(mined, |_| true),
    })
}

/// The logs that match `predicate`, each with its index among all logs of the transaction.
pub fn encode_logs(mined: &MinedTransaction, predicate: impl Fn(&Log) -> bool) -> Vec<Value> {
    let to_json = |(index, log): (u64, &Log)| {
        json!({
            "address": log.address,
            "topics": log.topics(),
            "data": log.data.data,
            "blockNumber": encode_quantity(mined.block),
            "blockHash": block_hash(mined.block),
            "transactionHash": mined.hash,
            "transactionIndex": TRANSACTION_INDEX,
            "logIndex": encode_quantity(index),
            "removed": false,
        })
    };
    (0..).zip(&mined.logs).filter(|(_, log)| predicate(log)).map(to_json).collect()
}
