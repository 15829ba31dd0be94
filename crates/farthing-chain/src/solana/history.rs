//! An owner's transfers, from the history of its token account. They must add up to the account's balance.

use farthing_core::{Timestamp, Usdc};
use serde_json::json;
use solana_address::Address;

use super::Solana;
use super::node::{ConfirmedTransaction, HistoryEntry, PAGE_ENTRIES};
use crate::{Error, OutgoingTransfer, ProgressCallback, Result, TransferHistory};

impl Solana {
    pub(super) async fn read_transfer_history(
        &self,
        owner: Address,
        since: Timestamp,
        progress: ProgressCallback<'_>,
    ) -> Result<TransferHistory> {
        self.node.check_chain().await?;
        let (account, owner) = (self.get_payer(owner).account.to_string(), owner.to_string());
        let (mut balance, balance_slot) = self.node.get_finalized_balance(&account, 0).await?;
        let head = self.node.get_latest_blockhash().await?.slot;
        let is_older = |entry: &HistoryEntry| entry.block_time.is_some_and(|time| time < since.seconds());
        let entries = self.list_entries_until(&account, head, is_older).await?;
        let count = entries.iter().take_while(|entry| !is_older(entry)).count();

        // An address index can lag or be pruned, so its entries must sum to the finalized balance.
        let (mut outflows, mut opening, mut reaches_start) = (Vec::new(), Usdc::ZERO, entries.is_empty());
        let (mut sent, mut received) = (Usdc::ZERO, Usdc::ZERO);
        for (entry, position) in entries.iter().zip(0..).filter(|(entry, _)| entry.err.is_none()) {
            let confirmed = self.node.get_transaction(&entry.signature).await?.ok_or(Error::HistoryMissing)?;
            let (before, after) =
                (confirmed.usdc_before.get(&owner).copied(), confirmed.usdc_after.get(&owner).copied());
            if before.or(after).is_none() {
                continue;
            }
            let (created, before, after) = (before.is_none(), before.unwrap_or_default(), after.unwrap_or_default());
            let is_in_balance = entry.slot <= balance_slot;
            if is_older(entry) {
                (opening, reaches_start) = (after, true);
                // A balance that predates `since` cannot verify the history.
                balance = if is_in_balance { balance } else { after };
                break;
            }
            reaches_start = created;
            if is_in_balance {
                sent = sent.saturating_add(before.saturating_sub(after));
                received = received.saturating_add(after.saturating_sub(before));
            }
            if after < before {
                let (transaction, amount) = (entry.signature.clone(), before.saturating_sub(after));
                outflows.push(OutgoingTransfer {
                    transaction,
                    block: entry.slot,
                    to: find_largest_recipient(&confirmed),
                    amount,
                });
            }
            progress(position + 1, count as u64);
        }
        outflows.reverse();
        let is_complete = reaches_start && opening.saturating_add(received) == balance.saturating_add(sent);
        if is_complete {
            Ok(TransferHistory { last_block: head, opening_balance: opening, outgoing_transfers: outflows })
        } else {
            Err(Error::HistoryMissing)
        }
    }

    /// Newest first, up to the first page that ends with an `is_older` entry, or to the end of the node's history.
    pub(super) async fn list_entries_until(
        &self,
        account: &str,
        head: u64,
        is_older: impl Fn(&HistoryEntry) -> bool,
    ) -> Result<Vec<HistoryEntry>> {
        let mut options = json!({ "limit": PAGE_ENTRIES, "commitment": "confirmed", "minContextSlot": head });
        let mut entries = Vec::new();
        loop {
            let page = self.node.list_entries(account, options.clone()).await?;
            let next = page.last().filter(|oldest| page.len() == PAGE_ENTRIES && !is_older(oldest));
            let next = next.map(|oldest| json!(oldest.signature));
            entries.extend(page);
            let Some(next) = next else { return Ok(entries) };
            options["before"] = next;
        }
    }
}

/// The owner who gained the most.
fn find_largest_recipient(confirmed: &ConfirmedTransaction) -> Option<String> {
    let before = |owner| confirmed.usdc_before.get(owner).copied().unwrap_or_default();
    let gains = confirmed.usdc_after.iter().map(|(owner, after)| (after.saturating_sub(before(owner)), owner));
    let (_, owner) = gains.filter(|(gain, _)| *gain > Usdc::ZERO).max()?;
    owner.parse::<Address>().ok().map(|address| address.to_string())
}
