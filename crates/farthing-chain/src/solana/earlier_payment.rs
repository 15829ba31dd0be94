//! Finds a purchase's payment by its marker. No nonce stops Solana from executing a second one.

use farthing_core::signing::{Memo, Method};
use farthing_core::time::HOUR;
use farthing_core::{Timestamp, Usdc};
use solana_address::Address;
use solana_signature::Signature;

use super::node::HistoryEntry;
use super::transaction::PurchaseMarker;
use super::{ProofData, Solana};
use crate::{EarlierPayment, Error, PaymentRequest, Result};

impl Solana {
    pub(super) async fn find_marked_payment(
        &self,
        owner: Address,
        request: PaymentRequest<'_>,
        since: Timestamp,
    ) -> Result<Option<EarlierPayment>> {
        let (marker, account) = (PurchaseMarker::new(request.purchase_id), self.get_payer(owner).account.to_string());
        let (listed_address, memo) = match request.method {
            Method::Direct { .. } => (marker.to_reference().to_string(), None),
            Method::SolanaTransfer { memo: Memo::BuyersChoice, .. } => (account.clone(), Some(marker.to_memo())),
            _ => return Ok(None),
        };
        self.node.check_chain().await?;
        // `since` is in the local clock, which may have been ahead of the cluster's.
        let is_older = |entry: &HistoryEntry| entry.block_time.is_some_and(|time| time < (since - HOUR).seconds());
        let is_marked = |entry: &&HistoryEntry| {
            memo.as_ref().is_none_or(|memo| entry.memo.as_ref().is_some_and(|memos| memos.contains(memo)))
        };
        let entries = self.list_entries_until(&listed_address, 0, is_older).await?;
        let owner = owner.to_string();
        // Oldest first, since anyone can copy a marker once it is public. Only the owner can lower its own balance.
        for entry in entries.iter().rev().filter(|entry| entry.err.is_none()).filter(is_marked) {
            let confirmed = self.node.get_transaction(&entry.signature).await?.ok_or(Error::HistoryMissing)?;
            let [before, after] = [&confirmed.usdc_before, &confirmed.usdc_after]
                .map(|by_owner| by_owner.get(&owner).copied().unwrap_or_default());
            let amount = before.saturating_sub(after);
            let Some(&signature) = confirmed.signatures.last().filter(|_| amount > Usdc::ZERO) else { continue };
            let proof_data = ProofData {
                account,
                signature: Signature::default(),
                slot: entry.slot,
                last_valid_height: self.get_blockhash(true).await?.last_valid_height,
                anchor: None,
            };
            return Ok(Some(EarlierPayment {
                signature_record: proof_data.into_signature_record(signature, request.now),
                amount: Some(amount),
            }));
        }
        Ok(None)
    }
}
