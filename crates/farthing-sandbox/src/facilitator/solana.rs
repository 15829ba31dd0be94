//! `exact` and MPP on Solana: a token transfer that lacks only the fee payer's signature.

use std::sync::Arc;

use serde_json::Value;
use solana_address::Address;
use solana_keypair::Keypair;
use solana_message::VersionedMessage;
use solana_signer::Signer;
use solana_transaction::TransactionError;
use solana_transaction::versioned::VersionedTransaction;

use super::{INVALID_PAYLOAD, PaymentKind, Reason, Requirements, Scheme, require};
use crate::chains::Chains;
use crate::chains::solana::{programs, wire};

const MAX_MICRO_LAMPORTS_PER_UNIT: u64 = 5_000_000;
const MAX_MPP_UNITS: u32 = 200_000;
const MAX_MEMOS: usize = 4;
const WRONG_LENGTH: Reason = "invalid_exact_svm_payload_transaction_instructions_length";

pub struct SolanaScheme {
    chains: Arc<Chains>,
    fee_payer: Keypair,
    pub pay_to: Address,
    pay_to_account: Address,
}

impl SolanaScheme {
    pub fn new(chains: Arc<Chains>) -> anyhow::Result<SolanaScheme> {
        let (fee_payer, pay_to) = (Keypair::new(), Keypair::new().pubkey());
        chains.solana.lock().send_native_coin(fee_payer.pubkey())?;
        // A payment may not create the payee's token account, so it must already exist.
        chains.solana.lock().mint(pay_to, 0)?;
        Ok(SolanaScheme { chains, fee_payer, pay_to, pay_to_account: programs::derive_usdc_account(pay_to) })
    }

    pub fn fee_payer(&self) -> Address {
        self.fee_payer.pubkey()
    }

    /// Decodes the payload's transaction, and checks that its fee payer is `self.fee_payer`.
    fn decode(&self, payload: &Value) -> Result<VersionedTransaction, Reason> {
        let base64 = payload["transaction"].as_str().ok_or(INVALID_PAYLOAD)?;
        let transaction = wire::decode(base64).map_err(|_| INVALID_PAYLOAD)?;
        let fee_payer = transaction.message.static_account_keys().first();
        require(fee_payer == Some(&self.fee_payer.pubkey()), "invalid_exact_svm_fee_payer_mismatch")?;
        Ok(transaction)
    }

    fn co_sign(&self, payload: &Value) -> Result<VersionedTransaction, Reason> {
        let mut transaction = self.decode(payload)?;
        let signature = self.fee_payer.sign_message(&transaction.message.serialize());
        *transaction.signatures.first_mut().ok_or(INVALID_PAYLOAD)? = signature;
        Ok(transaction)
    }

    /// Returns the transfer's authority, who is the payer.
    fn check_transfer(&self, transfer: &ResolvedInstruction, amount_atomic: u64) -> Result<Address, Reason> {
        let arguments = transfer.parse_arguments::<9>(programs::TOKEN, programs::TRANSFER_CHECKED);
        let (Some([amount @ .., _decimals]), &[_source, mint, destination, authority, ..]) =
            (arguments, transfer.accounts.as_slice())
        else {
            return Err("invalid_exact_svm_payload_no_transfer_instruction");
        };
        require(mint == programs::USDC_MINT, "invalid_exact_svm_payload_mint_mismatch")?;
        require(destination == self.pay_to_account, "invalid_exact_svm_payload_recipient_mismatch")?;
        require(u64::from_le_bytes(amount) == amount_atomic, "invalid_exact_svm_payload_amount_mismatch")?;
        Ok(authority)
    }
}

impl Scheme for SolanaScheme {
    fn validate(&self, payload: &Value, requirements: &Requirements) -> Result<String, Reason> {
        let transaction = self.decode(payload)?;
        let instructions = ResolvedInstruction::resolve_all(&transaction.message);
        // The fee payer's signature would also authorize any instruction that references its account.
        require(
            instructions.iter().all(|instruction| !instruction.accounts.contains(&self.fee_payer())),
            "invalid_exact_svm_payload_transaction_fee_payer_included_in_instruction_accounts",
        )?;
        let transfer = match requirements.kind {
            PaymentKind::Mpp => find_mpp_transfer(&instructions, requirements.memo.as_deref())?,
            _ => find_x402_transfer(&instructions, requirements)?,
        };
        Ok(self.check_transfer(transfer, requirements.amount_atomic)?.to_string())
    }

    fn simulate(&self, payload: &Value) -> Result<(), Reason> {
        let transaction = self.co_sign(payload)?;
        let chain = self.chains.solana.lock();
        chain.simulate(&transaction, chain.head()).map_err(to_reason)
    }

    fn submit(&self, payload: &Value) -> Result<String, Reason> {
        let transaction = self.co_sign(payload)?;
        self.chains.solana.lock().send(transaction).map(|signature| signature.to_string()).map_err(to_reason)
    }
}

/// x402 fixes the order of instructions, and version 1 allows no memo.
fn find_x402_transfer<'a>(
    instructions: &'a [ResolvedInstruction],
    requirements: &Requirements,
) -> Result<&'a ResolvedInstruction<'a>, Reason> {
    let [limit, price, transfer, memos @ ..] = instructions else { return Err(WRONG_LENGTH) };
    require(memos.len() <= if requirements.kind == PaymentKind::ExactV1 { 0 } else { MAX_MEMOS }, WRONG_LENGTH)?;
    check_compute_budget(limit, price)?;
    check_memos(memos, requirements.memo.as_deref())?;
    Ok(transfer)
}

/// MPP accepts instructions in any order, but no memo other than the seller's.
fn find_mpp_transfer<'a>(
    instructions: &'a [ResolvedInstruction],
    memo: Option<&str>,
) -> Result<&'a ResolvedInstruction<'a>, Reason> {
    let filter_by_program = |program| instructions.iter().filter(move |instruction| instruction.program == program);
    let allowed_programs = [programs::COMPUTE_BUDGET, programs::MEMO, programs::TOKEN];
    require(
        instructions.iter().all(|instruction| allowed_programs.contains(&instruction.program)),
        "Unexpected program instruction",
    )?;
    require(
        filter_by_program(programs::MEMO).map(|instruction| instruction.data).eq(memo.map(str::as_bytes)),
        "Unexpected or missing memo",
    )?;
    let is_within_limits = |instruction: &ResolvedInstruction| {
        instruction.accounts.is_empty()
            && (instruction.unit_limit().is_some_and(|units| units <= MAX_MPP_UNITS)
                || instruction.unit_price().is_some_and(|price| price <= MAX_MICRO_LAMPORTS_PER_UNIT))
    };
    require(
        filter_by_program(programs::COMPUTE_BUDGET).all(is_within_limits),
        "Unsupported compute budget instruction",
    )?;
    match filter_by_program(programs::TOKEN).collect::<Vec<_>>()[..] {
        [transfer] => Ok(transfer),
        _ => Err("Expected exactly one Token Program instruction"),
    }
}

fn check_compute_budget(limit: &ResolvedInstruction, price: &ResolvedInstruction) -> Result<(), Reason> {
    require(
        limit.unit_limit().is_some(),
        "invalid_exact_svm_payload_transaction_instructions_compute_limit_instruction",
    )?;
    let micro_lamports =
        price.unit_price().ok_or("invalid_exact_svm_payload_transaction_instructions_compute_price_instruction")?;
    require(
        micro_lamports <= MAX_MICRO_LAMPORTS_PER_UNIT,
        "invalid_exact_svm_payload_transaction_instructions_compute_price_instruction_too_high",
    )
}

/// The official facilitator also allows Lighthouse assertions here, but this chain lacks that program.
fn check_memos(memos: &[ResolvedInstruction], required_memo: Option<&str>) -> Result<(), Reason> {
    require(
        memos.iter().all(|instruction| instruction.program == programs::MEMO),
        "invalid_exact_svm_payload_unknown_instruction",
    )?;
    match (required_memo, memos) {
        (None, _) => Ok(()),
        (Some(text), [memo]) => require(memo.data == text.as_bytes(), "invalid_exact_svm_payload_memo_mismatch"),
        (Some(_), _) => Err("invalid_exact_svm_payload_memo_count"),
    }
}

fn to_reason(error: TransactionError) -> Reason {
    match error {
        TransactionError::SignatureFailure => "invalid_exact_svm_payload_signature_invalid",
        TransactionError::AlreadyProcessed => "duplicate_settlement",
        _ => "invalid_exact_svm_transaction_simulation_failed",
    }
}

/// An instruction with its indices resolved.
struct ResolvedInstruction<'a> {
    program: Address,
    accounts: Vec<Address>,
    data: &'a [u8],
}

impl ResolvedInstruction<'_> {
    /// The message must be one that [`wire::decode`] returned, so that every index is in range.
    fn resolve_all(message: &VersionedMessage) -> Vec<ResolvedInstruction<'_>> {
        let address = |&index: &u8| message.static_account_keys()[usize::from(index)];
        let instructions = message.instructions().iter().map(|instruction| ResolvedInstruction {
            program: address(&instruction.program_id_index),
            accounts: instruction.accounts.iter().map(address).collect(),
            data: &instruction.data,
        });
        instructions.collect()
    }

    fn unit_limit(&self) -> Option<u32> {
        self.parse_arguments(programs::COMPUTE_BUDGET, programs::SET_COMPUTE_UNIT_LIMIT).map(u32::from_le_bytes)
    }

    fn unit_price(&self) -> Option<u64> {
        self.parse_arguments(programs::COMPUTE_BUDGET, programs::SET_COMPUTE_UNIT_PRICE).map(u64::from_le_bytes)
    }

    /// The `N` bytes after the discriminator, if the instruction matches `program` and `tag`.
    fn parse_arguments<const N: usize>(&self, program: Address, tag: u8) -> Option<[u8; N]> {
        self.data.strip_prefix(&[tag]).filter(|_| self.program == program)?.try_into().ok()
    }
}
