//! The inclusion and finality rules of the two model chains. They run no VM and verify no signature.

use alloy_primitives::B256;
use farthing_core::Network;

use super::clock::{MINUTE, Millis, SECOND, START, now};
use super::random::SeededRng;

/// Both chains already have blocks when the run starts.
const GENESIS: Millis = START - 120 * MINUTE;
/// A Solana message is valid for this many blocks after that of its blockhash.
pub const BLOCKHASH_LIFETIME_BLOCKS: u64 = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkId {
    Base,
    Solana,
}

impl NetworkId {
    pub const ALL: [Self; 2] = [Self::Base, Self::Solana];

    pub fn network(self) -> &'static Network {
        Network::find(["base", "solana"][self as usize]).unwrap()
    }

    fn block_time(self) -> Millis {
        [2 * SECOND, 400][self as usize]
    }

    pub fn get_block_time(self, block: u64) -> Millis {
        GENESIS + block * self.block_time()
    }

    pub fn get_block_at(self, time: Millis) -> u64 {
        (time - GENESIS) / self.block_time()
    }
}

/// A signed payment that a seller or a node has received.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedPayment {
    pub network_id: NetworkId,
    /// A nonce, or a message's signature. The chain includes one payment for each, and Permit2 has a separate nonce
    /// space.
    pub nonce: B256,
    /// Set for Permit2: the payer's counter that its permit needs.
    pub permit: Option<u64>,
    pub pay_to: String,
    pub amount: u64,
    /// The earliest block time at which it is invalid.
    pub expires_at: Millis,
    /// A Solana transaction.
    pub wire: Vec<u8>,
}

impl SignedPayment {
    pub fn replay_key(&self) -> (B256, bool) {
        (self.nonce, self.permit.is_some())
    }
}

/// A signed payment, with its purchase and the time of its first receipt.
pub struct Observation {
    pub payment: SignedPayment,
    pub purchase_index: usize,
    pub at: Millis,
}

/// A transaction in a block of the canonical chain.
#[derive(Clone, Copy)]
pub struct Inclusion {
    /// Unique to the transaction.
    pub serial: u64,
    pub observation_index: usize,
    pub block: u64,
    /// `None` for a Solana transaction that failed and consumed its message.
    pub transferred_amount: Option<u64>,
}

#[derive(Default)]
pub struct Chain {
    /// Oldest first.
    pub inclusions: Vec<Inclusion>,
    /// The first block of each branch that has replaced another.
    forks: Vec<u64>,
    /// The blocks from the head to the finalized one.
    pub finality: u64,
}

pub struct Chains {
    pub observations: Vec<Observation>,
    /// The wallet's initial balance on each chain.
    pub initial_balance: u64,
    chains: [Chain; 2],
    /// The observation index of every transaction that has ever been included, by serial.
    pub ever_included: Vec<usize>,
}

impl Chains {
    pub fn new(rng: &mut SeededRng) -> Self {
        let chains = [rng.choose(&[2, 15, 60]), 32].map(|finality| Chain { finality, ..Chain::default() });
        let initial_balance = if rng.random_bool(100) { 400_000 } else { 1_000_000_000 };
        Self { observations: Vec::new(), initial_balance, chains, ever_included: Vec::new() }
    }

    pub fn get_chain(&self, network_id: NetworkId) -> &Chain {
        &self.chains[network_id as usize]
    }

    pub fn record_observation(&mut self, payment: SignedPayment, purchase_index: usize) -> usize {
        let known = self
            .observations
            .iter()
            .position(|observation| observation.purchase_index == purchase_index && observation.payment == payment);
        known.unwrap_or_else(|| {
            self.observations.push(Observation { payment, purchase_index, at: now() });
            self.observations.len() - 1
        })
    }

    /// The transactions up to `block`.
    pub fn list_inclusions(
        &self,
        network_id: NetworkId,
        block: u64,
    ) -> impl DoubleEndedIterator<Item = (Inclusion, &SignedPayment)> {
        let inclusions = self.get_chain(network_id).inclusions.iter().filter(move |inclusion| inclusion.block <= block);
        inclusions.map(|inclusion| (*inclusion, &self.observations[inclusion.observation_index].payment))
    }

    pub fn get_balance(&self, network_id: NetworkId, block: u64) -> u64 {
        self.initial_balance
            - self
                .list_inclusions(network_id, block)
                .filter_map(|(inclusion, _)| inclusion.transferred_amount)
                .sum::<u64>()
    }

    pub fn count_used_permits(&self, block: u64) -> u64 {
        self.list_inclusions(NetworkId::Base, block).filter(|(_, payment)| payment.permit.is_some()).count() as u64
    }

    pub fn find_inclusion(&self, payment: &SignedPayment) -> Option<Inclusion> {
        self.list_inclusions(payment.network_id, u64::MAX)
            .find(|(_, other)| other.replay_key() == payment.replay_key())
            .map(|(inclusion, _)| inclusion)
    }

    /// Differs between two branches at every block after their fork.
    pub fn get_branch_id(&self, network_id: NetworkId, block: u64) -> u64 {
        self.get_chain(network_id).forks.iter().filter(|fork| **fork <= block).count() as u64
    }

    /// Includes a payment in the next block, if it is valid.
    pub fn submit(&mut self, observation_index: usize, transferred_amount: Option<u64>) -> Option<Inclusion> {
        self.include(
            observation_index,
            transferred_amount,
            self.observations[observation_index].payment.network_id.get_block_at(now()) + 1,
        )
    }

    fn include(&mut self, observation_index: usize, transferred_amount: Option<u64>, block: u64) -> Option<Inclusion> {
        let payment = &self.observations[observation_index].payment;
        let is_valid = payment.network_id.get_block_time(block) < payment.expires_at
            && self.find_inclusion(payment).is_none()
            && payment.permit.is_none_or(|permit| permit == self.count_used_permits(u64::MAX))
            && transferred_amount <= Some(self.get_balance(payment.network_id, u64::MAX));
        let inclusion =
            Inclusion { serial: self.ever_included.len() as u64, observation_index, block, transferred_amount };
        is_valid.then(|| {
            self.ever_included.push(observation_index);
            self.chains[payment.network_id as usize].inclusions.push(inclusion);
            inclusion
        })
    }

    /// Replaces some or all unfinalized blocks. On Base the new branch may include any payment that was observed and
    /// valid at the fork. On Solana it only drops transactions.
    pub fn reorganize(&mut self, network_id: NetworkId, rng: &mut SeededRng) {
        let chain = &mut self.chains[network_id as usize];
        let fork = network_id.get_block_at(now()) - rng.random_range(0..chain.finality);
        chain.forks.push(fork);
        chain
            .inclusions
            .retain(|inclusion| inclusion.block < fork || (network_id == NetworkId::Solana && rng.random_bool(500)));
        for observation_index in 0..self.observations.len() {
            let Observation { payment, at, .. } = &self.observations[observation_index];
            if network_id == NetworkId::Base
                && payment.network_id == network_id
                && *at < network_id.get_block_time(fork)
                && rng.random_bool(500)
            {
                self.include(observation_index, Some(payment.amount), fork);
            }
        }
    }
}
