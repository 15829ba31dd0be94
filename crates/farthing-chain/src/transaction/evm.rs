//! Allocates the account nonce of an EVM transaction, and signs it.

use alloy_consensus::{SignableTransaction, Signed, TxEip1559};
use alloy_eips::{Decodable2718, Encodable2718};
use alloy_primitives::{Signature, keccak256};
use farthing_core::signing::SignedTransaction;
use farthing_core::{Timestamp, Usdc};
use farthing_signer::EvmKey;

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct UnsignedTransaction {
    /// Its nonce is not set.
    pub transaction: TxEip1559,
    pub max_fee_per_gas_ceiling: u128,
    pub amount: Usdc,
    pub expires_at: Timestamp,
    /// The sender's transaction count in blocks.
    pub mined_count: u64,
    /// The same including the node's mempool, which may hold transactions of another program with the same key.
    pub pending_count: u64,
}

impl UnsignedTransaction {
    /// An expired transaction may still be in a mempool, where it blocks all later nonces, so it is replaced.
    pub fn sign(&self, key: &EvmKey, outbox: &[SignedTransaction], now: Timestamp) -> Result<SignedTransaction> {
        let find_holder = |nonce| outbox.iter().find(|stored| stored.nonce == Some(nonce));
        let is_free = |nonce| find_holder(nonce).map_or(nonce >= self.pending_count, |held| held.expires_at <= now);
        let nonce = (self.mined_count..=u64::MAX).find(|nonce| is_free(*nonce));
        let nonce = nonce.ok_or(Error::InvalidResponse("eth_getTransactionCount"))?;

        let mut transaction = TxEip1559 { nonce, ..self.transaction.clone() };
        if let Some(replaced) = find_holder(nonce) {
            let replaced =
                Signed::<TxEip1559>::decode_2718_exact(&replaced.raw).map_err(|_| Error::InvalidProofData)?;
            // Nodes accept a replacement that raises both fees by 10%.
            let raise_fee = |fee: u128, old: u128| fee.max(old + old / 8 + 1).min(self.max_fee_per_gas_ceiling);
            transaction.max_fee_per_gas = raise_fee(transaction.max_fee_per_gas, replaced.tx().max_fee_per_gas);
            transaction.max_priority_fee_per_gas =
                raise_fee(transaction.max_priority_fee_per_gas, replaced.tx().max_priority_fee_per_gas);
        }
        let max_fee = transaction.max_fee_per_gas * u128::from(transaction.gas_limit);
        let signature =
            Signature::from_raw(&key.sign(transaction.signature_hash())).map_err(|_| Error::InvalidProofData)?;
        let raw = transaction.into_signed(signature).encoded_2718();
        Ok(SignedTransaction {
            id: keccak256(&raw).to_string(),
            nonce: Some(nonce),
            raw,
            amount: self.amount,
            max_fee: max_fee.try_into().expect("every fee ceiling fits in 64 bits"),
            expires_at: self.expires_at,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use farthing_signer::Phrase;

    use super::*;

    const NOW: Timestamp = Timestamp(1_000_000);

    fn create_unsigned(mined_count: u64, pending_count: u64, expires_at: Timestamp) -> UnsignedTransaction {
        UnsignedTransaction {
            transaction: TxEip1559 {
                gas_limit: 1,
                max_fee_per_gas: 800,
                max_priority_fee_per_gas: 80,
                ..TxEip1559::default()
            },
            max_fee_per_gas_ceiling: 1000,
            amount: Usdc::from_cents(1),
            expires_at,
            mined_count,
            pending_count,
        }
    }

    #[test]
    fn the_nonce_is_the_lowest_that_no_live_transaction_holds() {
        let (key, later) = (Phrase::generate().derive_keys().evm, NOW + Duration::from_secs(600));
        let store = |nonce, expires_at| create_unsigned(nonce, nonce, expires_at).sign(&key, &[], NOW).unwrap();
        let cases = [
            ("an empty outbox", 5, vec![], (5, 800)),
            ("a node that has not seen the outbox", 5, vec![store(5, later), store(6, later)], (7, 800)),
            ("another program's transactions", 8, vec![store(5, later)], (8, 800)),
            ("an expired transaction in the mempool", 7, vec![store(5, NOW), store(6, later)], (5, 901)),
            ("an expired transaction that was mined", 5, vec![store(4, NOW)], (5, 800)),
        ];
        for (case, pending_count, outbox, (nonce, max_fee)) in cases {
            let signed = create_unsigned(5, pending_count, later).sign(&key, &outbox, NOW).unwrap();
            assert_eq!((signed.nonce, signed.max_fee), (Some(nonce), max_fee), "{case}");
        }
    }

    #[test]
    fn replacements_stop_at_the_fee_ceiling() {
        let (key, unsigned) = (Phrase::generate().derive_keys().evm, create_unsigned(0, 0, NOW));
        let replace = |old: &SignedTransaction| unsigned.sign(&key, std::slice::from_ref(old), NOW).ok();
        let fees = std::iter::successors(unsigned.sign(&key, &[], NOW).ok(), replace).map(|signed| signed.max_fee);
        assert_eq!(fees.take(4).collect::<Vec<_>>(), [800, 901, 1000, 1000]);
    }
}
