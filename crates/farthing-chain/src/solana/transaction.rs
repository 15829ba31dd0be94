//! Builds the transaction that facilitators accept: compute limit, compute price, transfer, and perhaps a memo.

use alloy_primitives::B256;
use farthing_core::Usdc;
use farthing_core::signing::Memo;
use solana_address::Address;
use solana_hash::Hash;
use solana_instruction::{AccountMeta, Instruction};
use solana_message::{VersionedMessage, v0};
use solana_signature::Signature;
use solana_transaction::versioned::VersionedTransaction;

use crate::{Error, Result, hash_purchase_id};

pub(super) const TOKEN_PROGRAM: Address = Address::from_str_const("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA");
const ASSOCIATED_TOKEN_PROGRAM: Address = Address::from_str_const("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL");
const COMPUTE_BUDGET_PROGRAM: Address = Address::from_str_const("ComputeBudget111111111111111111111111111111");
const MEMO_PROGRAM: Address = Address::from_str_const("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr");
const SYSTEM_PROGRAM: Address = Address::from_str_const("11111111111111111111111111111111");
/// Browser wallets add its assertions, which can only make a transaction fail.
const LIGHTHOUSE_PROGRAM: Address = Address::from_str_const("L2TExMFKdjpN9kozasaurPirfHy9P8sbXoAN1qA3S95");

const SET_COMPUTE_UNIT_LIMIT: u8 = 2;
const SET_COMPUTE_UNIT_PRICE: u8 = 3;
const TRANSFER_CHECKED: u8 = 12;
const CREATE_IDEMPOTENT: u8 = 1;
const USDC_DECIMALS: u8 = 6;

/// The official client's compute unit limit for a transfer and a short memo.
const BASE_UNITS: u32 = 20_000;
const UNITS_PER_MEMO_BYTE: u32 = 400;
const UNITS_TO_CREATE_ACCOUNT: u32 = 40_000;
const MAX_MEMO_BYTES: usize = 256;
/// A seller can dictate or forbid the memo, so it is the limit and the price that make a message unique.
const EXTRA_UNITS: std::ops::Range<u32> = 0..30_000;
const MICRO_LAMPORTS_PER_UNIT: std::ops::Range<u64> = 1..17;

pub(super) fn derive_token_account(owner: &Address, mint: &Address) -> Address {
    Address::find_program_address(&[owner.as_ref(), TOKEN_PROGRAM.as_ref(), mint.as_ref()], &ASSOCIATED_TOKEN_PROGRAM).0
}

/// What identifies a purchase in its transaction, so that the payment can be found without the ledger.
pub(super) struct PurchaseMarker(B256);

impl PurchaseMarker {
    pub fn new(purchase_id: &str) -> Self {
        Self(hash_purchase_id(purchase_id))
    }

    /// For a payment to a seller that lets the buyer choose the memo.
    pub fn to_memo(&self) -> String {
        hex::encode(&self.0[..16])
    }

    /// For a transfer, whose memo is the user's: an extra read-only account, by which nodes index the transaction.
    pub fn to_reference(&self) -> Address {
        Address::new_from_array(self.0.0)
    }
}

pub(super) struct Transfer<'a> {
    pub fee_payer: Address,
    pub authority: Address,
    pub source: Address,
    pub mint: Address,
    pub payee: Address,
    pub amount: Usdc,
    pub memo: &'a Memo,
    pub marker: PurchaseMarker,
    /// Whether it also opens the payee's token account, at the sender's cost.
    pub opens_account: bool,
}

/// A transaction with a placeholder for each signature.
pub(super) struct UnsignedTransaction(VersionedTransaction);

impl UnsignedTransaction {
    pub fn message(&self) -> Vec<u8> {
        self.0.message.serialize()
    }

    /// The wire bytes. The payer signs last: after the seller, or alone.
    pub fn with_signature(mut self, signature: Signature) -> Result<Vec<u8>> {
        self.0.signatures.pop();
        self.0.signatures.push(signature);
        wincode::serialize(&self.0).map_err(|_| Error::Unsignable("it cannot be encoded"))
    }
}

/// The payer's signature in `signed`, if `signed` makes exactly the payment in `prepared`.
pub(super) fn verify_signed_payment(prepared: &[u8], signed: &[u8]) -> Option<Signature> {
    let [prepared, signed] = [prepared, signed].map(|bytes| wincode::deserialize::<VersionedTransaction>(bytes).ok());
    let (prepared, signed) = (prepared?, signed.filter(|signed| signed.sanitize().is_ok())?);
    let extract_payment = |transaction: &VersionedTransaction| {
        let VersionedMessage::V0(message) = &transaction.message else { return None };
        let key = |index: &u8| message.account_keys.get(usize::from(*index)).copied();
        let calls = message.instructions.iter().map(|call| {
            (key(&call.program_id_index), call.accounts.iter().map(key).collect::<Vec<_>>(), call.data.clone())
        });
        let calls: Vec<_> = calls
            .filter(|(program, ..)| !matches!(*program, Some(COMPUTE_BUDGET_PROGRAM | LIGHTHOUSE_PROGRAM)))
            .collect();
        Some((message.account_keys.get(..transaction.signatures.len())?.to_vec(), message.recent_blockhash, calls))
    };
    let (signers, ..) = extract_payment(&signed).filter(|found| Some(found) == extract_payment(&prepared).as_ref())?;
    signed.signatures.last().copied().filter(|signature| {
        signers.last().is_some_and(|payer| signature.verify(payer.as_ref(), &signed.message.serialize()))
    })
}

impl Transfer<'_> {
    pub fn build_unsigned(&self, blockhash: Hash) -> Result<UnsignedTransaction> {
        if matches!(self.memo, Memo::Exactly(memo) if memo.len() > MAX_MEMO_BYTES) {
            return Err(Error::Unsignable("its memo is over 256 bytes"));
        }
        let message = v0::Message::try_compile(&self.fee_payer, &self.build_instructions(), &[], blockhash);
        let message = message.map_err(|_| Error::Unsignable("its accounts do not make a message"))?;
        let signatures = vec![Signature::default(); message.header.num_required_signatures.into()];
        Ok(UnsignedTransaction(VersionedTransaction { signatures, message: VersionedMessage::V0(message) }))
    }

    fn build_instructions(&self) -> Vec<Instruction> {
        let (authority, destination) = (self.authority, derive_token_account(&self.payee, &self.mint));
        let memo = match self.memo {
            Memo::BuyersChoice => Some(self.marker.to_memo()),
            Memo::Exactly(memo) => Some(memo.clone()),
            Memo::Forbidden => None,
        };
        let memo_units = memo.as_ref().map_or(0, |memo| memo.len() as u32 * UNITS_PER_MEMO_BYTE);
        let limit = BASE_UNITS
            + memo_units
            + u32::from(self.opens_account) * UNITS_TO_CREATE_ACCOUNT
            + rand::random_range(EXTRA_UNITS);
        let price = rand::random_range(MICRO_LAMPORTS_PER_UNIT);
        let mut accounts = vec![
            AccountMeta::new(self.source, false),
            AccountMeta::new_readonly(self.mint, false),
            AccountMeta::new(destination, false),
            AccountMeta::new_readonly(authority, true),
        ];
        if self.fee_payer == authority {
            accounts.push(AccountMeta::new_readonly(self.marker.to_reference(), false));
        }
        let call = |program_id, accounts, data: &[&[u8]]| Instruction { program_id, accounts, data: data.concat() };
        let mut instructions = vec![
            call(COMPUTE_BUDGET_PROGRAM, vec![], &[&[SET_COMPUTE_UNIT_LIMIT], &limit.to_le_bytes()]),
            call(COMPUTE_BUDGET_PROGRAM, vec![], &[&[SET_COMPUTE_UNIT_PRICE], &price.to_le_bytes()]),
            call(
                TOKEN_PROGRAM,
                accounts,
                &[&[TRANSFER_CHECKED], &self.amount.atomic().to_le_bytes(), &[USDC_DECIMALS]],
            ),
        ];
        if self.opens_account {
            let read = [self.payee, self.mint, SYSTEM_PROGRAM, TOKEN_PROGRAM]
                .map(|address| AccountMeta::new_readonly(address, false));
            let accounts =
                [AccountMeta::new(authority, true), AccountMeta::new(destination, false)].into_iter().chain(read);
            instructions.insert(2, call(ASSOCIATED_TOKEN_PROGRAM, accounts.collect(), &[&[CREATE_IDEMPOTENT]]));
        }
        instructions.extend(memo.map(|memo| call(MEMO_PROGRAM, vec![], &[memo.as_bytes()])));
        instructions
    }
}
