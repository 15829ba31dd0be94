//! Accounts and storage at every block, in the form that revm reads.

use std::convert::Infallible;

use alloy_primitives::{Address, B256, U256, keccak256};
use revm::DatabaseRef;
use revm::state::{AccountInfo, Bytecode, EvmState};

use crate::chains::versioned::Versioned;

#[derive(Default)]
pub struct State {
    accounts: Versioned<Address, AccountInfo>,
    storage: Versioned<(Address, U256), U256>,
}

impl State {
    pub fn add_to_genesis(&mut self, address: Address, account: AccountInfo) {
        self.accounts.set(address, 0, account);
    }

    pub fn commit(&mut self, block: u64, changes: EvmState) {
        let modified = changes.into_iter().filter(|(_, account)| account.is_touched() && !account.is_selfdestructed());
        for (address, account) in modified {
            for (key, slot) in account.changed_storage_slots() {
                self.storage.set((address, *key), block, slot.present_value());
            }
            self.accounts.set(address, block, account.info);
        }
    }

    pub fn account(&self, address: Address, block: u64) -> Option<&AccountInfo> {
        self.accounts.get(&address, block)
    }

    pub fn at(&self, block: u64) -> Snapshot<'_> {
        Snapshot { state: self, block }
    }
}

/// The state as of the end of one block.
pub struct Snapshot<'a> {
    state: &'a State,
    block: u64,
}

impl DatabaseRef for Snapshot<'_> {
    type Error = Infallible;

    fn basic_ref(&self, address: Address) -> Result<Option<AccountInfo>, Infallible> {
        Ok(self.state.account(address, self.block).cloned())
    }

    /// revm calls this only for an account loaded without code, and every `AccountInfo` here includes its code.
    fn code_by_hash_ref(&self, _code_hash: B256) -> Result<Bytecode, Infallible> {
        Ok(Bytecode::default())
    }

    fn storage_ref(&self, address: Address, key: U256) -> Result<U256, Infallible> {
        Ok(self.state.storage.get(&(address, key), self.block).copied().unwrap_or_default())
    }

    fn block_hash_ref(&self, number: u64) -> Result<B256, Infallible> {
        Ok(block_hash(number))
    }
}

/// The chain has no reorgs, so `number` identifies a block.
pub fn block_hash(number: u64) -> B256 {
    keccak256(number.to_be_bytes())
}
