//! The Ethereum JSON-RPC methods that a wallet calls.

use alloy_consensus::TxEnvelope;
use alloy_consensus::transaction::SignerRecoverable;
use alloy_eips::BlockNumberOrTag;
use alloy_eips::eip2718::Decodable2718;
use alloy_primitives::{Address, B256, Bytes, Log, U256};
use serde::Deserialize;
use serde_json::{Value, json};

use super::RpcFault;
use super::evm_json::{self, encode_quantity};
use super::jsonrpc::{Params, Parsed, RpcError, RpcResult};
use crate::chains::evm::{
    BASE_FEE_WEI, CHAIN_ID, Call, CallOutput, EvmChain, ExecutionError, FINALITY_BLOCKS, MinedTransaction,
};

const MAINNET_CHAIN_ID: u64 = 8453;
const PRIORITY_FEE_WEI: u64 = 1_000_000;
/// The number of recent blocks whose state a pruned geth retains.
const PRUNED_STATE_BLOCKS: u64 = 128;
const SERVER_ERROR: i32 = -32000;

/// A block number or tag. `None` means the latest block.
type BlockParam = Option<Parsed<BlockNumberOrTag>>;

/// A node's view of the chain under `fault`, for the duration of one call.
pub struct EvmView<'a> {
    chain: &'a mut EvmChain,
    fault: RpcFault,
    head: u64,
}

impl<'a> EvmView<'a> {
    pub fn new(chain: &'a mut EvmChain, fault: RpcFault) -> EvmView<'a> {
        EvmView { head: fault.visible_head(chain.head()), chain, fault }
    }

    pub fn dispatch(&mut self, method: &str, params: &Params) -> RpcResult {
        Ok(match method {
            "eth_chainId" => {
                encode_quantity(if self.fault == RpcFault::WrongChain { MAINNET_CHAIN_ID } else { CHAIN_ID })
            }
            "eth_blockNumber" => encode_quantity(self.head),
            "eth_gasPrice" => encode_quantity(BASE_FEE_WEI + PRIORITY_FEE_WEI),
            "eth_maxPriorityFeePerGas" => encode_quantity(PRIORITY_FEE_WEI),
            "eth_getBlockByNumber" => match self.resolve_block_number(params.get(0)?) {
                number if number <= self.head => evm_json::encode_block(self.chain, number),
                _ => Value::Null,
            },
            "eth_getBalance" => {
                json!(self.chain.get_account(params.get(0)?, self.resolve_state_block(params.get(1)?)?).balance)
            }
            "eth_getTransactionCount" => {
                encode_quantity(self.chain.get_account(params.get(0)?, self.resolve_state_block(params.get(1)?)?).nonce)
            }
            "eth_call" => json!(self.call(params)?.output),
            // The gas limit must exceed the gas used, because refunds are applied after execution.
            "eth_estimateGas" => encode_quantity(self.call(params)?.gas_used * 3 / 2),
            "eth_getLogs" => self.get_logs(params.get(0)?)?,
            "eth_getTransactionByHash" => {
                self.find_transaction(params.get(0)?).map(evm_json::encode_transaction).into()
            }
            "eth_getTransactionReceipt" => self.find_transaction(params.get(0)?).map(evm_json::encode_receipt).into(),
            "eth_sendRawTransaction" => json!(self.send_raw_transaction(&params.get(0)?)?),
            _ => return Err(RpcError::method_not_found()),
        })
    }

    fn resolve_block_number(&self, block: BlockParam) -> u64 {
        match block.map_or(BlockNumberOrTag::Latest, |Parsed(block)| block) {
            BlockNumberOrTag::Latest | BlockNumberOrTag::Pending => self.head,
            BlockNumberOrTag::Safe => self.head.saturating_sub(1),
            BlockNumberOrTag::Finalized => self.head.saturating_sub(FINALITY_BLOCKS),
            BlockNumberOrTag::Earliest => 0,
            BlockNumberOrTag::Number(number) => number,
        }
    }

    /// The number of `block`, if the node holds its state.
    fn resolve_state_block(&self, block: BlockParam) -> RpcResult<u64> {
        let number = self.resolve_block_number(block);
        match self.head.checked_sub(number) {
            None => Err(RpcError::new(SERVER_ERROR, "header not found")),
            Some(age) if self.fault == RpcFault::Pruned && age > PRUNED_STATE_BLOCKS => {
                Err(RpcError::new(SERVER_ERROR, "missing trie node"))
            }
            Some(_) => Ok(number),
        }
    }

    fn is_visible(&self, mined: &MinedTransaction) -> bool {
        self.fault != RpcFault::Pruned && mined.block <= self.head
    }

    fn find_transaction(&self, hash: B256) -> Option<&MinedTransaction> {
        self.chain.find_transaction(hash).filter(|mined| self.is_visible(mined))
    }

    fn call(&self, params: &Params) -> RpcResult<CallOutput> {
        let CallParam { from, to, value, input, data } = params.get(0)?;
        let input = input.or(data).unwrap_or_default();
        let call = Call { from: from.unwrap_or_default(), to: to.into(), value: value.unwrap_or_default(), input };
        Ok(self.chain.call(&call, self.resolve_state_block(params.get(1)?)?)?)
    }

    /// A range that extends past the head is silently truncated, as on many real nodes.
    fn get_logs(&self, LogQuery { from_block, to_block, filter }: LogQuery) -> RpcResult {
        let (from, to) = (self.resolve_block_number(from_block), self.resolve_block_number(to_block));
        let span = to.checked_sub(from).ok_or_else(|| RpcError::invalid_params("invalid block range"))?;
        if let RpcFault::LogRange { max_blocks } = self.fault
            && span >= max_blocks
        {
            return Err(RpcError::new(-32614, format!("eth_getLogs is limited to a {max_blocks} range")));
        }
        let visible = self.chain.list_transactions(from..=to).filter(|mined| self.is_visible(mined));
        Ok(visible.flat_map(|mined| evm_json::encode_logs(mined, |log| filter.matches(log))).collect())
    }

    fn send_raw_transaction(&mut self, raw: &Bytes) -> RpcResult<B256> {
        let TxEnvelope::Eip1559(signed) = TxEnvelope::decode_2718_exact(raw).map_err(RpcError::invalid_params)? else {
            return Err(RpcError::new(SERVER_ERROR, "transaction type not supported"));
        };
        let from =
            SignerRecoverable::recover_signer(&signed).map_err(|_| RpcError::new(SERVER_ERROR, "invalid sender"))?;
        let (transaction, _signature, hash) = signed.into_parts();
        Ok(self.chain.mine(hash, from, transaction)?.hash)
    }
}

impl From<ExecutionError> for RpcError {
    fn from(error: ExecutionError) -> RpcError {
        match &error {
            ExecutionError::Reverted(data) => RpcError::new(3, &error).with_data(json!(data)),
            ExecutionError::Invalid(reason) => RpcError::new(SERVER_ERROR, reason),
        }
    }
}

#[derive(Deserialize)]
struct CallParam {
    from: Option<Address>,
    /// Absent for creation code.
    to: Option<Address>,
    value: Option<U256>,
    input: Option<Bytes>,
    /// The older name of `input`.
    data: Option<Bytes>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogQuery {
    from_block: BlockParam,
    to_block: BlockParam,
    #[serde(flatten)]
    filter: LogFilter,
}

#[derive(Deserialize)]
struct LogFilter {
    #[serde(default)]
    address: ValueFilter<Address>,
    topics: Option<Vec<ValueFilter<B256>>>,
}

impl LogFilter {
    fn matches(&self, log: &Log) -> bool {
        let topics = self.topics.as_deref().unwrap_or_default();
        self.address.allows(&log.address)
            && topics.len() <= log.topics().len()
            && topics.iter().zip(log.topics()).all(|(filter, topic)| filter.allows(topic))
    }
}

#[derive(Deserialize, Default)]
#[serde(untagged)]
enum ValueFilter<T> {
    #[default]
    Any,
    One(T),
    OneOf(Vec<T>),
}

impl<T: PartialEq> ValueFilter<T> {
    fn allows(&self, value: &T) -> bool {
        match self {
            ValueFilter::Any => true,
            ValueFilter::One(only) => only == value,
            ValueFilter::OneOf(allowed) => allowed.is_empty() || allowed.contains(value),
        }
    }
}
