//! EVM JSON-RPC calls. Successive calls may reach different nodes, some of them lagging.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64};

use alloy_primitives::{Address, B256, Bytes, U64, U256};
use alloy_sol_types::SolCall;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::rpc::Rpc;
use crate::{Error, Result};

/// The block range that most public endpoints accept in one `eth_getLogs`.
pub(super) const LOG_SPAN: u64 = 500;
const MAX_CACHED_CALLDATA_BYTES: usize = 16 << 20;

pub(super) struct Node {
    pub rpc: Rpc,
    pub chain_id: u64,
    pub token: Address,
    chain_check: OnceCell<()>,
    /// The `eth_getLogs` block range that this endpoint is known to accept.
    pub log_span: AtomicU64,
    /// Set while this endpoint serves `eth_call` at a block tag after refusing it at a block number.
    pub prefers_block_tags: AtomicBool,
    /// Unfinalized blocks that contain a payment, by hash. Every settlement check needs them until they are final.
    pub unfinalized_blocks: Mutex<HashMap<B256, Block>>,
    /// Calldata by transaction hash, which every check of a Permit2 payment scans.
    inputs: tokio::sync::Mutex<HashMap<B256, Bytes>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Block {
    #[serde(deserialize_with = "deserialize_quantity")]
    pub number: u64,
    #[serde(deserialize_with = "deserialize_quantity")]
    pub timestamp: u64,
    pub hash: B256,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Log {
    address: Address,
    pub topics: Vec<B256>,
    pub data: Bytes,
    #[serde(deserialize_with = "deserialize_quantity")]
    pub block_number: u64,
    pub block_hash: B256,
    pub transaction_hash: B256,
    #[serde(deserialize_with = "deserialize_quantity")]
    pub log_index: u64,
    #[serde(default)]
    removed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Receipt {
    pub status: U64,
    #[serde(deserialize_with = "deserialize_quantity")]
    pub block_number: u64,
    pub block_hash: B256,
    /// Of the USDC contract.
    pub logs: Vec<Log>,
}

#[derive(Deserialize)]
pub(super) struct Transaction {
    pub from: Address,
    pub to: Option<Address>,
    pub input: Bytes,
}

fn deserialize_quantity<'de, D: Deserializer<'de>>(json: D) -> std::result::Result<u64, D::Error> {
    Ok(U64::deserialize(json)?.to())
}

impl Node {
    pub fn new(rpc: Rpc, chain_id: u64, token: Address) -> Self {
        Self {
            rpc,
            chain_id,
            token,
            chain_check: OnceCell::new(),
            log_span: AtomicU64::new(LOG_SPAN),
            prefers_block_tags: AtomicBool::new(false),
            unfinalized_blocks: Mutex::default(),
            inputs: tokio::sync::Mutex::default(),
        }
    }

    pub async fn check_chain(&self) -> Result<()> {
        let check = || async {
            let served: U64 = self.rpc.call("eth_chainId", json!([])).await?;
            if served == U64::from(self.chain_id) { Ok(()) } else { Err(Error::WrongChain) }
        };
        self.chain_check.get_or_try_init(check).await.copied()
    }

    pub async fn get_block_number(&self) -> Result<u64> {
        Ok(self.rpc.call::<U64>("eth_blockNumber", json!([])).await?.to())
    }

    /// Unlike [`Self::get_tagged_block`], it does not queue behind proofs.
    pub async fn get_latest_block(&self) -> Result<Block> {
        self.rpc.call("eth_getBlockByNumber", json!(["latest", false])).await
    }

    pub async fn get_tagged_block(&self, tag: &str) -> Result<Block> {
        self.rpc.call_throttled("eth_getBlockByNumber", json!([tag, false])).await
    }

    /// Returns `None` if the node does not have it.
    pub async fn get_block(&self, number: u64) -> Result<Option<Block>> {
        self.rpc.call_throttled("eth_getBlockByNumber", json!([U64::from(number), false])).await
    }

    /// Also returns `None` on an RPC error, which is how many nodes report a pruned block.
    pub async fn get_prunable_block(&self, number: u64) -> Result<Option<Block>> {
        match self.get_block(number).await {
            Err(Error::RpcError { .. }) => Ok(None),
            read => read,
        }
    }

    pub async fn get_native_balance(&self, owner: Address) -> Result<U256> {
        self.rpc.call("eth_getBalance", json!([owner, "latest"])).await
    }

    /// Calls `contract` at `block`, or at the latest. A node that lacks `block` fails instead of returning stale state.
    pub async fn call<C: SolCall>(&self, contract: Address, call: &C, block: Option<u64>) -> Result<C::Return> {
        let request = json!({ "to": contract, "data": Bytes::from(call.abi_encode()) });
        let returned: Bytes = match block {
            None => self.rpc.call("eth_call", json!([request, "latest"])).await?,
            Some(number) => self.rpc.call_throttled("eth_call", json!([request, U64::from(number)])).await?,
        };
        C::abi_decode_returns_validate(&returned).map_err(|_| Error::InvalidResponse("eth_call"))
    }

    pub async fn get_receipt(&self, transaction: B256) -> Result<Option<Receipt>> {
        let mut receipt: Option<Receipt> =
            self.rpc.call_throttled("eth_getTransactionReceipt", json!([transaction])).await?;
        receipt.iter_mut().for_each(|receipt| receipt.logs.retain(|log| log.is_from(self.token)));
        Ok(receipt)
    }

    /// For a transaction that is known to be mined.
    pub async fn get_transaction(&self, hash: B256) -> Result<Transaction> {
        self.rpc.call_throttled("eth_getTransactionByHash", json!([hash])).await
    }

    pub async fn get_calldata(&self, transaction: B256) -> Result<Bytes> {
        let mut inputs = self.inputs.lock().await;
        if let Some(input) = inputs.get(&transaction) {
            return Ok(input.clone());
        }
        let input = self.get_transaction(transaction).await?.input;
        if inputs.values().map(|input| input.len()).sum::<usize>() > MAX_CACHED_CALLDATA_BYTES {
            inputs.clear();
        }
        inputs.insert(transaction, input.clone());
        Ok(input)
    }

    /// The first block in `blocks` whose time reaches `timestamp`, or else the last.
    pub async fn find_first_block_at(&self, timestamp: u64, blocks: RangeInclusive<u64>) -> Result<u64> {
        let (mut low, mut high) = blocks.into_inner();
        while low < high {
            let middle = low.midpoint(high);
            // A pruned block is older than `timestamp`.
            match self.get_prunable_block(middle).await? {
                Some(block) if block.timestamp >= timestamp => high = middle,
                _ => low = middle + 1,
            }
        }
        Ok(low)
    }
}

impl Log {
    /// On Arc a system address logs every transfer a second time, with 18 decimals.
    pub fn is_from(&self, emitter: Address) -> bool {
        self.address == emitter && !self.removed
    }
}
