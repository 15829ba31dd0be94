//! Accepts and mines the transactions that the wallet broadcasts.

use alloy_consensus::{Signed, TxEip1559};
use alloy_eips::Decodable2718;
use alloy_primitives::{Address, B256, U256};

use super::chain::{NetworkId, SignedPayment};
use super::clock::{MINUTE, SECOND, now};
use super::mempool::Broadcast;
use super::wire::parse_solana_payment;
use super::world::State;

/// The last two digits of a transfer's amount are the index of its planned purchase, since its recipient is shared.
pub const INDEX_MODULUS: u64 = 100;

/// Mines the transactions that are due, and at times drops the others.
pub fn mine_pending(state: &mut State) {
    let State { mempool, chains, rng, faults, .. } = state;
    while let Some(&(broadcast, due_at)) = mempool.pending.get(&(mempool.mined_blocks.len() as u64))
        && due_at <= now()
    {
        mempool.pending.remove(&broadcast.nonce);
        chains
            .submit(broadcast.observation_index, Some(chains.observations[broadcast.observation_index].payment.amount));
        mempool.mined_blocks.push(NetworkId::Base.get_block_at(now()) + 1);
    }
    if !mempool.pending.is_empty() && rng.random_bool(faults.node / 40) {
        mempool.pending.clear();
    }
}

pub fn send_evm_transaction(state: &mut State, raw: &[u8]) -> Result<B256, &'static str> {
    let signed = Signed::<TxEip1559>::decode_2718_exact(raw).unwrap();
    let (transaction, hash) = (signed.tx(), *signed.hash());
    // The arguments of transferWithAuthorization: from, to, value, validAfter, validBefore, nonce.
    let get_word = |index: usize| B256::from_slice(&transaction.input[4 + 32 * index..][..32]);
    let get_number = |index| U256::from_be_bytes(get_word(index).0).to::<u64>();
    let observation_index = record_transfer(
        state,
        SignedPayment {
            network_id: NetworkId::Base,
            nonce: get_word(5),
            permit: None,
            pay_to: Address::from_word(get_word(1)).to_string(),
            amount: get_number(2),
            expires_at: get_number(4) * SECOND,
            wire: Vec::new(),
        },
    );
    let (nonce, max_fee_per_gas) = (transaction.nonce, transaction.max_fee_per_gas);
    let broadcast = Broadcast { hash, nonce, observation_index, at: now(), max_fee_per_gas };
    let State { mempool, rng, faults, .. } = state;
    if mempool.broadcasts.iter().all(|earlier| earlier.hash != hash) {
        mempool.broadcasts.push(broadcast);
    }
    match mempool.pending.get(&nonce) {
        _ if nonce < mempool.mined_blocks.len() as u64 => Err("nonce too low"),
        Some((held, _)) if held.hash == hash => Err("already known"),
        Some((held, _)) if max_fee_per_gas * 10 < held.max_fee_per_gas * 11 => {
            Err("replacement transaction underpriced")
        }
        _ => {
            let max_delay = if rng.random_bool(faults.node / 2) { rng.choose(&[MINUTE, 12 * MINUTE]) } else { SECOND };
            mempool.pending.insert(nonce, (broadcast, now() + rng.random_range(0..max_delay)));
            Ok(hash)
        }
    }
}

/// A node that accepts a transaction may still fail to forward it.
pub fn send_solana_transaction(state: &mut State, wire: Vec<u8>) -> Result<(), &'static str> {
    let payment = parse_solana_payment(wire);
    let amount = payment.amount;
    let observation_index = record_transfer(state, payment);
    if state.rng.random_bool(state.faults.node) {
        return Ok(());
    }
    state.chains.submit(observation_index, Some(amount)).map(drop).ok_or("Transaction simulation failed")
}

fn record_transfer(state: &mut State, payment: SignedPayment) -> usize {
    let (purchase_index, network_id) = ((payment.amount % INDEX_MODULUS) as usize, payment.network_id);
    let observation_index = state.chains.record_observation(payment, purchase_index);
    state.trace(format_args!("purchase {purchase_index}: payment {observation_index} is broadcast on {network_id:?}"));
    observation_index
}
