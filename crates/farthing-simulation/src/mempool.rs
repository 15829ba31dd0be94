//! Transactions that the wallet broadcasts itself. They are delayed, dropped and replaced, and on Base mined in nonce
//! order.

use std::collections::BTreeMap;

use alloy_primitives::B256;

use super::clock::Millis;

/// A transaction on Base that a node has received.
#[derive(Clone, Copy)]
pub struct Broadcast {
    pub hash: B256,
    pub nonce: u64,
    pub observation_index: usize,
    pub at: Millis,
    pub max_fee_per_gas: u128,
}

#[derive(Default)]
pub struct Mempool {
    /// By nonce, each with the earliest time at which it is mined.
    pub pending: BTreeMap<u64, (Broadcast, Millis)>,
    /// The block of each mined transaction, by nonce. One that reverts uses its nonce too.
    pub mined_blocks: Vec<u64>,
    /// Every distinct transaction, in the order of arrival.
    pub broadcasts: Vec<Broadcast>,
}

impl Mempool {
    pub fn get_transaction_count(&self, head: u64, includes_pending: bool) -> u64 {
        let mined_count = self.mined_blocks.iter().filter(|block| **block <= head).count() as u64;
        (mined_count..).find(|nonce| !includes_pending || !self.pending.contains_key(nonce)).unwrap()
    }
}
