//! Transactions that the wallet broadcasts and pays the fee for.
//!
//! Preparing one reads the chain. The rest is pure, so that it can run under the account's lock, where the sender's
//! other transactions are known.

mod evm;

use farthing_core::signing::SignedTransaction;
use farthing_core::{Network, Timestamp, Usdc};
use farthing_signer::Keys;

pub(crate) use self::evm::UnsignedTransaction;
use crate::coin::{COIN_UNITS_PER_ATOMIC, format_coin};
use crate::{Error, Result};

/// A transaction that lacks only its account nonce, with the sender's balances at the time it was prepared.
#[derive(Clone)]
pub struct PreparedTransaction {
    pub(crate) network: &'static Network,
    pub(crate) usdc_balance: Usdc,
    /// In the smallest unit of the network's coin.
    pub(crate) coin_balance: u128,
    /// The part of `coin_balance` that the sender must keep.
    pub(crate) min_coin_balance: u128,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Evm(Box<UnsignedTransaction>),
    Solana(SignedTransaction),
}

impl PreparedTransaction {
    /// Signs with the lowest account nonce that no unexpired transaction in `outbox` holds.
    pub fn sign(&self, keys: &Keys, outbox: &[SignedTransaction], now: Timestamp) -> Result<SignedTransaction> {
        match &self.body {
            Body::Evm(unsigned) => unsigned.sign(&keys.evm, outbox, now),
            Body::Solana(signed) => Ok(signed.clone()),
        }
    }

    /// How many of the sender's account nonces the chain has used.
    pub fn get_mined_count(&self) -> u64 {
        if let Body::Evm(unsigned) = &self.body { unsigned.mined_count } else { 0 }
    }

    /// Fails unless the balances cover the amounts and the fees of all of `transactions`.
    pub fn check_funds<'a>(&self, transactions: impl IntoIterator<Item = &'a SignedTransaction>) -> Result<()> {
        let (mut amount, mut coin_amount) = (Usdc::ZERO, self.min_coin_balance);
        for transaction in transactions {
            amount = amount.saturating_add(transaction.amount);
            coin_amount += u128::from(transaction.max_fee);
        }
        if amount > self.usdc_balance {
            return Err(Error::InsufficientUsdc(amount.saturating_sub(self.usdc_balance)));
        }
        if self.network.has_native_usdc() {
            coin_amount += u128::from(amount.atomic()) * u128::from(COIN_UNITS_PER_ATOMIC);
        }
        match coin_amount.saturating_sub(self.coin_balance) {
            0 => Ok(()),
            missing => Err(Error::InsufficientGas(format_coin(self.network, missing))),
        }
    }
}
