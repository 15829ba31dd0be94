//! Plain USDC transfers that someone else's wallet signs and sends.

use alloy_primitives::{B256, Bytes, U256};
use alloy_sol_types::{SolCall, SolEvent};
use async_trait::async_trait;
use farthing_core::Usdc;

use super::abi::{Transfer, transferCall};
use super::node::Node;
use super::parse_address;
use super::proof::decode_transfer;
use crate::{Error, Result};

/// An expected transfer. The addresses are in canonical form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserTransfer {
    pub payer: String,
    pub recipient: String,
    pub amount: Usdc,
    /// The head block when the transfer was requested. Only later blocks can contain it.
    pub after_block: u64,
}

impl UserTransfer {
    /// The calldata of the USDC `transfer`, in hex.
    pub fn calldata(&self) -> String {
        self.encode_call().to_string()
    }

    fn encode_call(&self) -> Bytes {
        transferCall { to: self.recipient.parse().unwrap_or_default(), value: U256::from(self.amount.atomic()) }
            .abi_encode()
            .into()
    }
}

/// The result of comparing a transaction with a `UserTransfer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inspection {
    NoReceipt,
    /// It is the expected transfer, or an attempt at it, in a block that is not final yet.
    NotFinal,
    Finalized {
        block: u64,
        /// How many of the transaction's `Transfer` logs match. A batch can hold the same transfer several times.
        transfer_count: usize,
    },
    Reverted {
        block: u64,
    },
    Mismatch,
}

#[async_trait]
pub trait UserTransfers: Send + Sync {
    async fn get_head_block_number(&self) -> Result<u64>;

    async fn inspect_transaction(&self, expected: &UserTransfer, transaction: &str) -> Result<Inspection>;
}

#[async_trait]
impl UserTransfers for Node {
    async fn get_head_block_number(&self) -> Result<u64> {
        Ok(tokio::try_join!(self.check_chain(), self.get_block_number())?.1)
    }

    async fn inspect_transaction(&self, expected: &UserTransfer, transaction: &str) -> Result<Inspection> {
        let hash: B256 = transaction.parse().map_err(|_| Error::InvalidProofData)?;
        self.check_chain().await?;
        let Some(receipt) = self.get_receipt(hash).await? else { return Ok(Inspection::NoReceipt) };
        let (payer, block) = (parse_address(&expected.payer)?, receipt.block_number);
        let succeeded = !receipt.status.is_zero();
        let transfer_count = if succeeded {
            let from_payer = receipt
                .logs
                .iter()
                .filter(|log| log.topics.starts_with(&[Transfer::SIGNATURE_HASH, payer.into_word()]));
            from_payer.filter(|log| decode_transfer(log) == Some((expected.recipient.clone(), expected.amount))).count()
        } else {
            let sent = self.get_transaction(hash).await?;
            usize::from((sent.from, sent.to, sent.input) == (payer, Some(self.token), expected.encode_call()))
        };
        if transfer_count == 0 || block <= expected.after_block {
            return Ok(Inspection::Mismatch);
        }
        let is_final = self.get_tagged_block("finalized").await?.number >= block
            && self.get_block(block).await?.is_some_and(|canonical| canonical.hash == receipt.block_hash);
        Ok(match (is_final, succeeded) {
            (false, _) => Inspection::NotFinal,
            (true, true) => Inspection::Finalized { block, transfer_count },
            (true, false) => Inspection::Reverted { block },
        })
    }
}
