//! Emulates Base Sepolia on revm, with one block per second and a separate block for each transaction.

mod error;
pub mod permit2;
mod state;
pub mod usdc;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use alloy_consensus::{SignableTransaction, TxEip1559};
use alloy_primitives::{Address, B256, Bytes, Log, TxKind, U256, address, hex};
use alloy_sol_types::SolCall;
use revm::context::result::{ExecutionResult, ResultAndState};
use revm::context::{TransactionType, TxEnv};
use revm::state::{AccountInfo, Bytecode};
use revm::{Context, ExecuteEvm, MainBuilder, MainContext};

pub use self::error::ExecutionError;
use self::state::State;
pub use self::state::block_hash;
use super::clock::Clock;
use super::timeline::Timeline;

pub const CHAIN_ID: u64 = 84532;
pub const BASE_FEE_WEI: u64 = 5_000_000;
pub const BLOCK_GAS_LIMIT: u64 = 10_000_000;
/// The distance from the head to `finalized`.
pub const FINALITY_BLOCKS: u64 = 2;
const BLOCK_MS: u64 = 1000;
const WEI_PER_COIN: u64 = 10u64.pow(18);
/// The sender of the sandbox's internal transactions. They skip signature verification, so it has no private key.
pub const OPERATOR: Address = address!("0x0000000000000000000000000000000000402402");

pub struct EvmChain {
    blocks: Timeline,
    state: State,
    /// In block order.
    mined: Vec<MinedTransaction>,
    index_by_hash: HashMap<B256, usize>,
}

/// A transaction in a block, with its receipt.
pub struct MinedTransaction {
    pub hash: B256,
    pub from: Address,
    pub transaction: TxEip1559,
    pub block: u64,
    pub succeeded: bool,
    pub gas_used: u64,
    pub logs: Vec<Log>,
}

/// A message to run without a signature or a fee.
#[derive(Default)]
pub struct Call {
    pub from: Address,
    pub to: TxKind,
    pub value: U256,
    pub input: Bytes,
}

impl Call {
    pub fn to_usdc(function: &impl SolCall) -> Call {
        Call::to(usdc::ADDRESS, function)
    }

    pub fn to(contract: Address, function: &impl SolCall) -> Call {
        Call { from: OPERATOR, to: contract.into(), input: function.abi_encode().into(), ..Call::default() }
    }
}

pub struct CallOutput {
    pub output: Bytes,
    pub gas_used: u64,
}

impl EvmChain {
    pub fn new(clock: Clock) -> anyhow::Result<EvmChain> {
        let mut state = State::default();
        for (address, code_hex) in
            permit2::RUNTIME_CODE_HEX.into_iter().chain([(usdc::ADDRESS, usdc::RUNTIME_CODE_HEX)])
        {
            let code = Bytecode::new_legacy(hex::decode(code_hex.trim())?.into());
            state.add_to_genesis(address, AccountInfo::from_bytecode(code));
        }
        state.add_to_genesis(OPERATOR, AccountInfo::from_balance(U256::from(u128::MAX)));
        Ok(EvmChain { blocks: Timeline::new(clock, BLOCK_MS), state, mined: Vec::new(), index_by_hash: HashMap::new() })
    }

    pub fn head(&self) -> u64 {
        self.blocks.head()
    }

    pub fn timestamp(&self, block: u64) -> u64 {
        self.blocks.unix_seconds_at(block)
    }

    /// Finalizes the head by appending blocks with the same timestamp.
    pub fn finalize(&mut self) {
        self.blocks.skip(FINALITY_BLOCKS);
    }

    pub fn get_account(&self, address: Address, block: u64) -> AccountInfo {
        self.state.account(address, block).cloned().unwrap_or_default()
    }

    pub fn find_transaction(&self, hash: B256) -> Option<&MinedTransaction> {
        self.index_by_hash.get(&hash).map(|&index| &self.mined[index])
    }

    pub fn list_transactions(&self, blocks: RangeInclusive<u64>) -> impl Iterator<Item = &MinedTransaction> {
        let first = self.mined.partition_point(|mined| mined.block < *blocks.start());
        self.mined[first..].iter().take_while(move |mined| mined.block <= *blocks.end())
    }

    /// Executes `call` on the state at the end of `block`, without committing.
    pub fn call(&self, call: &Call, block: u64) -> Result<CallOutput, ExecutionError> {
        let result = self.execute(call.from, &self.build_transaction(call, block), block, 0)?.result;
        let gas_used = result.tx_gas_used();
        match result {
            ExecutionResult::Success { output, .. } => Ok(CallOutput { output: output.into_data(), gas_used }),
            ExecutionResult::Revert { output, .. } => Err(ExecutionError::Reverted(output)),
            ExecutionResult::Halt { reason, .. } => Err(ExecutionError::Invalid(reason.to_string())),
        }
    }

    /// Mines a transaction whose signature the caller has verified. A reverted one is also mined, and pays its fee.
    pub fn mine(
        &mut self,
        hash: B256,
        from: Address,
        transaction: TxEip1559,
    ) -> Result<&MinedTransaction, ExecutionError> {
        let block = self.blocks.skip(1);
        let ResultAndState { result, state } = self.execute(from, &transaction, block, BASE_FEE_WEI)?;
        self.state.commit(block, state);
        let (succeeded, gas_used) = (result.is_success(), result.tx_gas_used());
        let logs = if succeeded { result.into_logs() } else { Vec::new() };
        self.index_by_hash.insert(hash, self.mined.len());
        Ok(self.mined.push_mut(MinedTransaction { hash, from, transaction, block, succeeded, gas_used, logs }))
    }

    /// Mines an internal call and returns its hash. A call that reverts in simulation is not mined.
    pub fn send(&mut self, call: &Call) -> Result<B256, ExecutionError> {
        let head = self.head();
        self.call(call, head)?;
        let transaction = TxEip1559 { max_fee_per_gas: BASE_FEE_WEI.into(), ..self.build_transaction(call, head) };
        let mined = self.mine(transaction.signature_hash(), call.from, transaction)?;
        // The timestamp may have advanced past a deadline since the simulation.
        if mined.succeeded { Ok(mined.hash) } else { Err(ExecutionError::Reverted(Bytes::new())) }
    }

    pub fn mint(&mut self, to: Address, amount_atomic: u64) -> anyhow::Result<()> {
        self.send_and_finalize(&Call::to_usdc(&usdc::mintCall { to, value: U256::from(amount_atomic) }))
    }

    pub fn send_native_coin(&mut self, to: Address) -> anyhow::Result<()> {
        self.send_and_finalize(&Call {
            from: OPERATOR,
            to: to.into(),
            value: U256::from(WEI_PER_COIN),
            ..Call::default()
        })
    }

    pub fn get_usdc_balance(&self, owner: Address) -> anyhow::Result<u64> {
        let result = self.call(&Call::to_usdc(&usdc::balanceOfCall { owner }), self.head())?;
        Ok(usdc::balanceOfCall::abi_decode_returns(&result.output)?.try_into()?)
    }

    /// An allowance too large for a `u64` reads as `u64::MAX`.
    pub fn get_permit2_allowance(&self, owner: Address) -> anyhow::Result<u64> {
        let call = Call::to_usdc(&usdc::allowanceCall { owner, spender: permit2::ADDRESS });
        Ok(usdc::allowanceCall::abi_decode_returns(&self.call(&call, self.head())?.output)?.saturating_to())
    }

    fn send_and_finalize(&mut self, call: &Call) -> anyhow::Result<()> {
        self.send(call)?;
        self.finalize();
        Ok(())
    }

    fn build_transaction(&self, call: &Call, block: u64) -> TxEip1559 {
        TxEip1559 {
            chain_id: CHAIN_ID,
            nonce: self.get_account(call.from, block).nonce,
            gas_limit: BLOCK_GAS_LIMIT,
            to: call.to,
            value: call.value,
            input: call.input.clone(),
            ..TxEip1559::default()
        }
    }

    fn execute(
        &self,
        from: Address,
        transaction: &TxEip1559,
        block: u64,
        base_fee_wei: u64,
    ) -> Result<ResultAndState, ExecutionError> {
        let mut evm = Context::mainnet()
            .with_ref_db(self.state.at(block))
            .modify_cfg_chained(|config| config.chain_id = CHAIN_ID)
            .modify_block_chained(|header| {
                header.number = U256::from(block);
                header.timestamp = U256::from(self.timestamp(block));
                header.gas_limit = BLOCK_GAS_LIMIT;
                header.basefee = base_fee_wei;
            })
            .build_mainnet();
        Ok(evm.transact(TxEnv {
            tx_type: TransactionType::Eip1559 as u8,
            caller: from,
            chain_id: Some(transaction.chain_id),
            nonce: transaction.nonce,
            gas_limit: transaction.gas_limit,
            gas_price: transaction.max_fee_per_gas,
            gas_priority_fee: Some(transaction.max_priority_fee_per_gas),
            kind: transaction.to,
            value: transaction.value,
            data: transaction.input.clone(),
            access_list: transaction.access_list.clone(),
            ..TxEnv::default()
        })?)
    }
}
