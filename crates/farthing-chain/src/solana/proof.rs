//! Determines the settlement status of Solana payments from the history of their source token account.
//!
//! A payment has failed when, in this order, its blockhash has expired at finality, a node at that slot or later lists
//! the account's history back to before the signing, no transaction in that range contains its signature, and the
//! account's balance matches the history.

use std::collections::HashMap;

use farthing_core::signing::{Inclusion, SettlementStatus};
use farthing_core::{Timestamp, Usdc};
use serde_json::json;

use super::ProofData;
use super::node::{HistoryEntry, Node, PAGE_ENTRIES, Tip};
use crate::{Error, Result, SettlementQuery};

/// Blocks to wait after expiry, since an address index can lag its node.
const EXPIRY_MARGIN_BLOCKS: u64 = 48;
const FIRST_PAGE_ENTRIES: usize = 100;
const MAX_PAGES: usize = 100;

/// The newest part of an account's history, read as far back as it has been needed.
struct History<'a> {
    node: &'a Node,
    account: String,
    /// If set, only finalized entries are accepted, from a node that has reached this slot.
    finalized_slot: Option<u64>,
    /// The finalized balance and its slot, read before the first page.
    balance: Option<(Usdc, u64)>,
    /// Whether the history matches `balance`, once computed.
    is_balance_explained: Option<bool>,
    entries: Vec<HistoryEntry>,
    page_count: usize,
    is_exhausted: bool,
}

pub(super) async fn get_settlement_statuses(
    node: &Node,
    queries: &[SettlementQuery],
) -> Result<Vec<Result<SettlementStatus>>> {
    node.check_chain().await?;
    // Expiry is read before any history, so that no inclusion can occur between the two reads.
    let tip = node.get_finalized_tip().await?;
    let mut histories = HashMap::new();
    let mut statuses = Vec::with_capacity(queries.len());
    for query in queries {
        let status = async {
            let proof_data = ProofData::decode(&query.proof_data)?;
            let has_expired = tip.block_height > proof_data.last_valid_height.saturating_add(EXPIRY_MARGIN_BLOCKS);
            let history = histories.entry((proof_data.account.clone(), has_expired)).or_insert_with(|| History {
                node,
                account: proof_data.account.clone(),
                finalized_slot: has_expired.then_some(tip.absolute_slot),
                balance: None,
                is_balance_explained: None,
                entries: Vec::new(),
                page_count: 0,
                is_exhausted: false,
            });
            history.get_status(&proof_data, query.transaction_hint.as_deref(), tip).await
        };
        match status.await {
            Err(error) if error.is_outage() => statuses.resize(queries.len(), Err(error)),
            status => statuses.push(status),
        }
        if statuses.len() == queries.len() {
            break;
        }
    }
    Ok(statuses)
}

impl History<'_> {
    async fn get_status(&mut self, proof_data: &ProofData, hint: Option<&str>, tip: Tip) -> Result<SettlementStatus> {
        let payer_signature = proof_data.signature;
        let older = self.read_until_signing(proof_data).await?;
        // Slots can be skipped and heights cannot, so the gap between them only grows.
        let last_slot = proof_data
            .last_valid_height
            .saturating_add(tip.absolute_slot.saturating_sub(tip.block_height))
            .saturating_add(1);
        let since_signing = &self.entries[..older.unwrap_or(self.entries.len())];
        let hinted = since_signing.iter().filter(|entry| Some(entry.signature.as_str()) == hint);
        let in_lifetime = since_signing.iter().rev().filter(|entry| entry.slot <= last_slot);

        let mut has_read_all = true;
        for entry in hinted.chain(in_lifetime) {
            match self.node.get_transaction(&entry.signature).await? {
                Some(confirmed) if confirmed.signatures.contains(&payer_signature) => {
                    return Ok(self.get_entry_status(entry));
                }
                Some(_) => {}
                None => has_read_all = false,
            }
        }
        if self.finalized_slot.is_none() {
            return Ok(pending_status());
        }
        let hinted = match hint {
            Some(hint) => self.node.get_uncached_transaction(hint).await?,
            None => None,
        };
        let is_unlisted = hinted.is_some_and(|confirmed| confirmed.signatures.contains(&payer_signature));
        let is_complete = older.is_some() && has_read_all && !is_unlisted && self.explains_balance().await?;
        if is_complete { Ok(SettlementStatus::Failed) } else { Err(Error::HistoryMissing) }
    }

    /// An address index can lag its node, and then omits the newest entries without an error.
    async fn explains_balance(&mut self) -> Result<bool> {
        if let Some(known) = self.is_balance_explained {
            return Ok(known);
        }
        let Some((balance, slot)) = self.balance else { return Ok(false) };
        let Some(newest) = self.entries.iter().find(|entry| entry.slot <= slot) else { return Ok(false) };
        // On another fork the same transaction leaves another balance.
        let confirmed = self.node.get_uncached_transaction(&newest.signature).await?;
        // A transaction that closes the account leaves it no balance to report.
        Ok(*self.is_balance_explained.insert(confirmed.is_some_and(|confirmed| {
            confirmed.token_balances.contains(&balance)
                || (confirmed.token_balances.is_empty() && balance == Usdc::ZERO)
        })))
    }

    /// A failed execution consumes the message and transfers no USDC.
    fn get_entry_status(&self, entry: &HistoryEntry) -> SettlementStatus {
        let is_final = self.finalized_slot.is_some() || entry.confirmation_status.as_deref() == Some("finalized");
        match entry.err {
            None => SettlementStatus::Included(Inclusion {
                transaction: Some(entry.signature.clone()),
                transfer: None,
                at: entry.block_time.map(Timestamp::from_seconds),
                is_final,
            }),
            Some(_) if is_final => SettlementStatus::Failed,
            Some(_) => pending_status(),
        }
    }

    /// The position of the first entry from before the signing. A pruned node ends its list early, and has none.
    async fn read_until_signing(&mut self, proof_data: &ProofData) -> Result<Option<usize>> {
        let is_older =
            |entry: &HistoryEntry| entry.slot < proof_data.slot || proof_data.anchor.as_ref() == Some(&entry.signature);
        let mut searched = 0;
        loop {
            if let Some(position) = self.entries[searched..].iter().position(is_older) {
                return Ok(Some(searched + position));
            }
            if self.is_exhausted || self.page_count == MAX_PAGES {
                return Ok(None);
            }
            searched = self.entries.len();
            self.read_page().await?;
        }
    }

    async fn read_page(&mut self) -> Result<()> {
        if let Some(slot) = self.finalized_slot.filter(|_| self.page_count == 0) {
            self.balance = Some(self.node.get_finalized_balance(&self.account, slot).await?);
        }
        let limit = if self.page_count == 0 { FIRST_PAGE_ENTRIES } else { PAGE_ENTRIES };
        let mut options = match self.finalized_slot {
            Some(slot) => json!({ "limit": limit, "commitment": "finalized", "minContextSlot": slot }),
            None => json!({ "limit": limit, "commitment": "confirmed" }),
        };
        if let Some(oldest) = self.entries.last() {
            options["before"] = oldest.signature.as_str().into();
        }
        let page = self.node.list_entries(&self.account, options).await?;
        (self.page_count, self.is_exhausted) = (self.page_count + 1, page.len() < limit);
        self.entries.extend(page);
        Ok(())
    }
}

/// Has no `as_of` time, so that a lagging node never reverts an inclusion. A dropped transaction eventually becomes
/// `Failed`.
fn pending_status() -> SettlementStatus {
    SettlementStatus::Pending { as_of: Timestamp::default() }
}
