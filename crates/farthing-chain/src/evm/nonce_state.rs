//! Reads whether a payment's nonce is used, together with the time of the block whose state was read.
//!
//! A block tag alone proves nothing, since the node that responds may be behind.

use std::sync::atomic::Ordering;

use alloy_primitives::{Address, Bytes, U64, U256, hex};
use alloy_sol_types::{SolCall, SolValue};
use serde_json::json;

use super::ProofData;
use super::abi::authorizationStateCall;
use super::node::{Block, Node};
use super::permit2::{PERMIT2, nonceBitmapCall};
use crate::{Error, Result};

pub(super) struct NonceState {
    pub is_used: bool,
    pub block_timestamp: u64,
}

/// A view call that returns one word, and the bit of that word which is set once the nonce is used.
struct FlagQuery {
    contract: Address,
    calldata: Bytes,
    bit_index: usize,
}

/// The state at `head` or `finalized`, or at the corresponding tag where the RPC refuses calls at a block number.
pub(super) async fn read_nonce_state(
    node: &Node,
    proof_data: &ProofData,
    head: Block,
    finalized: Block,
) -> Result<NonceState> {
    let query = FlagQuery::new(node.token, proof_data);
    let tag = if finalized.timestamp >= proof_data.valid_before { "finalized" } else { "latest" };
    if node.prefers_block_tags.load(Ordering::Relaxed) {
        let state = query.call_at_tag(node, tag).await;
        node.prefers_block_tags.store(state.is_ok(), Ordering::Relaxed);
        return state;
    }
    // A pruned node may lack the finalized block's state, and a lagging one the head's.
    let numbered = match query.call_at_block(node, head).await {
        Err(Error::RpcError { .. }) => query.call_at_block(node, finalized).await,
        state => state,
    };
    // Arc's public endpoint refuses with a 429.
    let Err(rpc_error @ (Error::RpcError { .. } | Error::RateLimited)) = numbered else { return numbered };
    let state = query.call_at_tag(node, tag).await.map_err(|_| rpc_error)?;
    node.prefers_block_tags.store(true, Ordering::Relaxed);
    Ok(state)
}

impl FlagQuery {
    fn new(token: Address, proof_data: &ProofData) -> Self {
        let ProofData { payer, nonce, .. } = *proof_data;
        if proof_data.permit2_ceiling.is_some() {
            let call = nonceBitmapCall { owner: payer, word: U256::from_be_bytes(nonce.0) >> 8 };
            Self { contract: PERMIT2, calldata: call.abi_encode().into(), bit_index: nonce[31].into() }
        } else {
            let call = authorizationStateCall { authorizer: payer, nonce };
            Self { contract: token, calldata: call.abi_encode().into(), bit_index: 0 }
        }
    }

    async fn call_at_block(&self, node: &Node, block: Block) -> Result<NonceState> {
        let params = json!([{ "to": self.contract, "data": self.calldata }, U64::from(block.number)]);
        let returned: Bytes = node.rpc.call_throttled("eth_call", params).await?;
        let word = U256::abi_decode(&returned).map_err(|_| Error::InvalidResponse("eth_call"))?;
        Ok(NonceState { is_used: word.bit(self.bit_index), block_timestamp: block.timestamp })
    }

    async fn call_at_tag(&self, node: &Node, tag: &str) -> Result<NonceState> {
        let returned: Bytes =
            node.rpc.call_throttled("eth_call", json!([{ "data": self.encode_init_code() }, tag])).await?;
        match <(u64, U256, u64)>::abi_decode_validate(&returned) {
            Ok((block_timestamp, word, 32)) => Ok(NonceState { is_used: word.bit(self.bit_index), block_timestamp }),
            _ => Err(Error::InvalidResponse("eth_call")),
        }
    }

    /// Creation code that makes the call, and returns three words: `block.timestamp`, the call's result, and the size
    /// of that result, which is zero if the call failed. Both calls have 68 bytes of calldata.
    fn encode_init_code(&self) -> Bytes {
        let parts: [&[u8]; 8] = [
            &hex!("6044 6035 6000 39"),      // codecopy(0, 53, 68): the calldata follows these 53 bytes
            &hex!("6020 6020 6044 6000 73"), // the arguments of staticcall(gas(), contract, 0, 68, 32, 32)
            self.contract.as_slice(),
            &hex!("5a fa"),
            &hex!("3d 02 6040 52"),   // mstore(64, mul(returndatasize(), success))
            &hex!("42 6000 52"),      // mstore(0, timestamp())
            &hex!("6060 6000 f3 00"), // return(0, 96)
            &self.calldata,
        ];
        parts.concat().into()
    }
}
