//! The outgoing transfers of an address, from chain data only.

use farthing_core::Usdc;

/// Receives the completed and the total step count.
pub type ProgressCallback<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// An address's transfers in a range of blocks.
#[derive(Clone, Debug)]
pub struct TransferHistory {
    /// The last block or slot that it covers.
    pub last_block: u64,
    /// The balance at the start of the range.
    pub opening_balance: Usdc,
    /// Oldest first.
    pub outgoing_transfers: Vec<OutgoingTransfer>,
}

/// A USDC transfer to another address. Zero transfers, which anyone can create for any sender, are excluded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutgoingTransfer {
    pub transaction: String,
    /// Its block or slot.
    pub block: u64,
    /// Absent if it was burnt.
    pub to: Option<String>,
    pub amount: Usdc,
}

pub(crate) fn sum_amounts(amounts: impl IntoIterator<Item = Usdc>) -> Usdc {
    amounts.into_iter().fold(Usdc::ZERO, Usdc::saturating_add)
}
