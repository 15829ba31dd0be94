//! Emulates Solana devnet. LiteSVM executes; this module tracks slots, blockhashes, replay protection and history.

pub mod programs;
pub mod wire;

use std::collections::{HashMap, HashSet};

use alloy_primitives::keccak256;
use litesvm::LiteSVM;
use litesvm::types::{FailedTransactionMetadata, TransactionMetadata};
use solana_account::Account;
use solana_address::Address;
use solana_hash::Hash;
use solana_instruction::Instruction;
use solana_keypair::Keypair;
use solana_message::{Message, VersionedMessage};
use solana_signature::Signature;
use solana_signer::Signer;
use solana_transaction::TransactionError;
use solana_transaction::versioned::VersionedTransaction;

use self::programs::TokenAccount;
use super::clock::Clock;
use super::timeline::Timeline;
use super::versioned::Versioned;

pub const GENESIS_HASH: &str = "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG";
/// The distance from the head to `finalized`.
pub const FINALITY_SLOTS: u64 = 32;
/// The number of blocks for which a blockhash stays valid.
pub const BLOCKHASH_LIFETIME_BLOCKS: u64 = 150;
const SLOT_MS: u64 = 400;
/// The offset between block heights and slots, so that a client that confuses them fails.
const SLOTS_WITHOUT_BLOCKS: u64 = 50_000;
const LAMPORTS_PER_COIN: u64 = 10u64.pow(9);

pub struct SolanaChain {
    svm: LiteSVM,
    slots: Timeline,
    /// Holds the SOL supply and the mint authority.
    faucet: Keypair,
    /// The history of every account that a transaction has referenced. Other accounts are unchanged in `svm`.
    accounts: Versioned<Address, Option<Account>>,
    /// In slot order.
    included: Vec<IncludedTransaction>,
    index_by_signature: HashMap<Signature, usize>,
    /// A fee payer can produce many signatures for one message, so replay protection is keyed by message.
    executed_messages: HashSet<Vec<u8>>,
}

/// A transaction in the ledger. Each has its own slot, so a slot never changes after a client has read it.
pub struct IncludedTransaction {
    pub signature: Signature,
    pub slot: u64,
    pub transaction: VersionedTransaction,
    pub error: Option<TransactionError>,
    pub meta: TransactionMetadata,
}

impl SolanaChain {
    pub fn new(clock: Clock) -> anyhow::Result<SolanaChain> {
        // LiteSVM's own check accepts only its newest blockhash.
        let mut svm = LiteSVM::new().with_blockhash_check(false);
        let faucet = Keypair::new();
        svm.set_account(faucet.pubkey(), Account::new(u64::MAX / 2, 0, &programs::SYSTEM))?;
        let data = programs::build_mint_data(faucet.pubkey());
        let mint = Account::new(svm.minimum_balance_for_rent_exemption(data.len()), 0, &programs::TOKEN);
        svm.set_account(programs::USDC_MINT, Account { data, ..mint })?;
        Ok(SolanaChain {
            svm,
            slots: Timeline::new(clock, SLOT_MS),
            faucet,
            accounts: Versioned::default(),
            included: Vec::new(),
            index_by_signature: HashMap::new(),
            executed_messages: HashSet::new(),
        })
    }

    pub fn head(&self) -> u64 {
        self.slots.head()
    }

    /// Only time increases the height, so neither transactions nor [`SolanaChain::finalize`] expire a blockhash early.
    pub fn block_height(&self, slot: u64) -> u64 {
        self.slots.tick_at(slot).saturating_sub(SLOTS_WITHOUT_BLOCKS)
    }

    pub fn block_time(&self, slot: u64) -> u64 {
        self.slots.unix_seconds_at(slot)
    }

    /// Includes the faucet's random address, so that a transaction is valid in only one sandbox.
    pub fn blockhash(&self, height: u64) -> Hash {
        Hash::new_from_array(keccak256([self.faucet.pubkey().as_ref(), &height.to_le_bytes()].concat()).0)
    }

    pub fn finalize(&mut self) {
        self.slots.skip(FINALITY_SLOTS);
    }

    /// The account as of the end of `slot`.
    pub fn get_account(&self, address: Address, slot: u64) -> Option<Account> {
        if address == programs::CLOCK_SYSVAR {
            // Layout: slot, three epoch fields, Unix timestamp.
            let data = [slot, 0, 0, 0, self.block_time(slot)].map(u64::to_le_bytes).concat();
            return self.svm.get_account(&address).map(|account| Account { data, ..account });
        }
        self.accounts.get(&address, slot).cloned().unwrap_or_else(|| self.svm.get_account(&address))
    }

    pub fn rent_exempt_lamports(&self, data_bytes: usize) -> u64 {
        self.svm.minimum_balance_for_rent_exemption(data_bytes)
    }

    pub fn find_transaction(&self, signature: Signature) -> Option<&IncludedTransaction> {
        self.index_by_signature.get(&signature).map(|&index| &self.included[index])
    }

    /// The transactions that reference `address`, including failed ones, newest first.
    pub fn list_transactions(&self, address: Address) -> impl Iterator<Item = &IncludedTransaction> {
        let references_address = move |included: &&IncludedTransaction| {
            included.transaction.message.static_account_keys().contains(&address)
        };
        self.included.iter().rev().filter(references_address)
    }

    /// Executes `transaction` without committing. Its blockhash must be known and unexpired at `slot`.
    pub fn simulate(&self, transaction: &VersionedTransaction, slot: u64) -> Result<(), TransactionError> {
        self.check_expiry_and_replay(transaction, slot)?;
        self.svm.simulate_transaction(transaction.clone()).map(drop).map_err(|failed| failed.err)
    }

    /// Executes `transaction`. If an instruction fails, it is still included, pays its fee and cannot be replayed.
    pub fn submit(&mut self, transaction: VersionedTransaction) -> Result<&IncludedTransaction, TransactionError> {
        let signature = self.check_expiry_and_replay(&transaction, self.head())?;
        let addresses = transaction.message.static_account_keys();
        for &address in addresses {
            self.accounts.set(address, 0, self.get_account(address, 0));
        }
        let (error, meta) = match self.svm.send_transaction(transaction.clone()) {
            Ok(meta) => (None, meta),
            Err(FailedTransactionMetadata { err, .. }) if self.svm.get_transaction(&signature).is_none() => {
                return Err(err);
            }
            Err(FailedTransactionMetadata { err, meta }) => (Some(err), meta),
        };
        let slot = self.slots.skip(1);
        for &address in addresses {
            self.accounts.set(address, slot, self.svm.get_account(&address));
        }
        self.executed_messages.insert(transaction.message.serialize());
        self.index_by_signature.insert(signature, self.included.len());
        Ok(self.included.push_mut(IncludedTransaction { signature, slot, transaction, error, meta }))
    }

    /// Submits a transaction only if it will succeed, and returns its id.
    pub fn send(&mut self, transaction: VersionedTransaction) -> Result<Signature, TransactionError> {
        self.simulate(&transaction, self.head())?;
        Ok(self.submit(transaction)?.signature)
    }

    pub fn mint(&mut self, owner: Address, amount_atomic: u64) -> anyhow::Result<()> {
        self.send_and_finalize(&programs::mint_usdc(self.faucet.pubkey(), owner, amount_atomic))
    }

    pub fn send_native_coin(&mut self, to: Address) -> anyhow::Result<()> {
        self.send_and_finalize(&[programs::transfer_lamports(self.faucet.pubkey(), to, LAMPORTS_PER_COIN)])
    }

    pub fn get_usdc_balance(&self, owner: Address) -> u64 {
        let account = self.svm.get_account(&programs::derive_usdc_account(owner));
        account.as_ref().and_then(TokenAccount::decode).map_or(0, |token_account| token_account.amount_atomic)
    }

    fn send_and_finalize(&mut self, instructions: &[Instruction]) -> anyhow::Result<()> {
        // A unique compute unit price keeps two identical transfers with one blockhash from being the same message.
        let instructions =
            [&[programs::set_compute_unit_price(self.included.len().try_into()?)], instructions].concat();
        let blockhash = self.blockhash(self.block_height(self.head()));
        let message = Message::new_with_blockhash(&instructions, Some(&self.faucet.pubkey()), &blockhash);
        let transaction = VersionedTransaction::try_new(VersionedMessage::Legacy(message), &[&self.faucet])?;
        if let Some(error) = &self.submit(transaction)?.error {
            return Err(error.clone().into());
        }
        self.finalize();
        Ok(())
    }

    /// Checks that a transaction has neither expired nor run before, and returns its id.
    fn check_expiry_and_replay(
        &self,
        transaction: &VersionedTransaction,
        slot: u64,
    ) -> Result<Signature, TransactionError> {
        let signature = *transaction.signatures.first().ok_or(TransactionError::SanitizeFailure)?;
        let height = self.block_height(slot);
        let mut valid_heights = (height.saturating_sub(BLOCKHASH_LIFETIME_BLOCKS)..=height).rev();
        if !valid_heights.any(|height| self.blockhash(height) == *transaction.message.recent_blockhash()) {
            return Err(TransactionError::BlockhashNotFound);
        }
        if self.find_transaction(signature).is_some()
            || self.executed_messages.contains(&transaction.message.serialize())
        {
            return Err(TransactionError::AlreadyProcessed);
        }
        Ok(signature)
    }
}
