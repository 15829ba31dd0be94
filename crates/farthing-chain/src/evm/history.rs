//! An address's transfer history, from logs. A node that has pruned its logs returns none, so completeness is verified.

use std::ops::RangeInclusive;

use alloy_primitives::{Address, U256, address};
use alloy_sol_types::SolEvent;
use farthing_core::{Timestamp, Usdc};
use serde_json::json;

use super::Evm;
use super::abi::{Transfer, balanceOfCall};
use super::logs::MAX_LOG_SPAN;
use super::node::{Block, LOG_SPAN, Log};
use crate::coin::COIN_UNITS_PER_ATOMIC;
use crate::history::sum_amounts;
use crate::{Error, OutgoingTransfer, ProgressCallback, Result, TransferHistory};

/// Where USDC is the native coin, this address logs a plain send of it, which the token does not.
const NATIVE_EMITTER: Address = address!("0xfffffffffffffffffffffffffffffffffffffffe");
/// How many blocks are probed to verify that a node still has their logs. USDC is rarely idle for so long.
const LOG_PROBE_BLOCKS: u64 = 16 * LOG_SPAN;

impl Evm {
    pub(super) async fn read_transfer_history(
        &self,
        owner: Address,
        since: Timestamp,
        progress: ProgressCallback<'_>,
    ) -> Result<TransferHistory> {
        self.node.check_chain().await?;
        let head = self.node.get_block_number().await?;
        // Read first, since the node may have dropped this state by the time that the logs are read.
        let closing_balance = self.get_usdc_balance_at(owner, head).await?;
        let before = self.find_last_block_before(since, head).await?;
        let opening = match self.get_usdc_balance_at(owner, before).await {
            // Arc's public endpoint refuses old state with a 429.
            Err(Error::RpcError { .. } | Error::RateLimited) => None,
            read => Some(read?),
        };

        let (mut outflows, mut received) = (Vec::new(), Usdc::ZERO);
        for first in (before + 1..=head).step_by(MAX_LOG_SPAN as usize) {
            let last = first.saturating_add(MAX_LOG_SPAN - 1).min(head);
            let (sent, incoming) = tokio::try_join!(
                self.get_outgoing_transfers(owner, first..=last),
                self.get_received_amount(owner, first..=last)
            )?;
            outflows.extend(sent);
            received = received.saturating_add(incoming);
            progress(last - before, head - before);
        }

        let accounted = closing_balance.saturating_add(sum_amounts(outflows.iter().map(|outgoing| outgoing.amount)));
        let is_complete = match opening {
            Some(opening) if opening.saturating_add(received) == accounted => true,
            // Gas leaves no log, so where it is paid in USDC the sums cannot agree.
            Some(_) => self.network.has_native_usdc() && (received > Usdc::ZERO || self.has_logs_near(before).await?),
            None => (self.network.has_native_usdc() || received <= accounted) && self.has_logs_near(before).await?,
        };
        let opening = opening.unwrap_or(accounted.saturating_sub(received));
        if is_complete {
            Ok(TransferHistory { last_block: head, opening_balance: opening, outgoing_transfers: outflows })
        } else {
            Err(Error::HistoryMissing)
        }
    }

    async fn get_usdc_balance_at(&self, owner: Address, block: u64) -> Result<Usdc> {
        match self.node.call(self.node.token, &balanceOfCall { owner }, Some(block)).await {
            // A chain's first block is older than its token.
            Err(Error::InvalidResponse(_)) if block == 0 => Ok(Usdc::ZERO),
            read => Usdc::from_atomic(read?).map_err(|_| Error::InvalidResponse("balanceOf")),
        }
    }

    async fn find_last_block_before(&self, since: Timestamp, head: u64) -> Result<u64> {
        let before = self.node.find_first_block_at(since.seconds(), 0..=head).await?.saturating_sub(1);
        // The binary search skips blocks that the node omits, and would then start too late.
        let is_early = |block: &Block| before == 0 || block.timestamp < since.seconds();
        self.node.get_prunable_block(before).await?.filter(is_early).map(|_| before).ok_or(Error::HistoryMissing)
    }

    /// Whether the node has any USDC log at `block` or shortly before. Nodes prune their oldest logs first.
    async fn has_logs_near(&self, block: u64) -> Result<bool> {
        let (mut last, mut span) = (block, 1);
        while last > 0 && block - last < LOG_PROBE_BLOCKS {
            let first = last.saturating_sub(span - 1);
            if !self.node.get_token_logs(&json!([]), first..=last).await?.is_empty() {
                return Ok(true);
            }
            (last, span) = (first.saturating_sub(1), (span * 2).min(LOG_SPAN));
        }
        Ok(false)
    }

    async fn get_outgoing_transfers(
        &self,
        owner: Address,
        blocks: RangeInclusive<u64>,
    ) -> Result<Vec<OutgoingTransfer>> {
        let transfers = self.get_transfers(json!([Transfer::SIGNATURE_HASH, owner.into_word()]), blocks).await?;
        let outgoing = |(log, amount): (Log, Usdc)| OutgoingTransfer {
            transaction: log.transaction_hash.to_string(),
            block: log.block_number,
            to: log.topics.get(2).filter(|to| !to.is_zero()).map(|to| Address::from_word(*to).to_string()),
            amount,
        };
        Ok(transfers.into_iter().map(outgoing).collect())
    }

    async fn get_received_amount(&self, owner: Address, blocks: RangeInclusive<u64>) -> Result<Usdc> {
        let transfers = self.get_transfers(json!([Transfer::SIGNATURE_HASH, null, owner.into_word()]), blocks).await?;
        Ok(sum_amounts(transfers.into_iter().map(|(_, amount)| amount)))
    }

    /// The nonzero transfers between distinct addresses, deduplicated.
    async fn get_transfers(&self, topics: serde_json::Value, blocks: RangeInclusive<u64>) -> Result<Vec<(Log, Usdc)>> {
        let mut transfers = decode_amounts(self.node.get_token_logs(&topics, blocks.clone()).await?, 1)?;
        if self.network.has_native_usdc() {
            let native =
                decode_amounts(self.node.get_logs(NATIVE_EMITTER, &topics, blocks).await?, COIN_UNITS_PER_ATOMIC)?;
            let identity = |(log, amount): &(Log, Usdc)| (log.transaction_hash, log.topics.clone(), *amount);
            let mut duplicates: Vec<_> = transfers.iter().map(identity).collect();
            for transfer in native {
                match duplicates.iter().position(|duplicate| *duplicate == identity(&transfer)) {
                    Some(position) => drop(duplicates.swap_remove(position)),
                    None => transfers.push(transfer),
                }
            }
            transfers.sort_by_key(|(log, _)| (log.block_number, log.log_index));
        }
        transfers.retain(|(log, amount)| *amount > Usdc::ZERO && log.topics.get(1) != log.topics.get(2));
        Ok(transfers)
    }
}

fn decode_amounts(logs: Vec<Log>, units_per_atomic: u64) -> Result<Vec<(Log, Usdc)>> {
    let read = |log: Log| {
        let atomic = U256::try_from_be_slice(&log.data)?.div_ceil(U256::from(units_per_atomic));
        Some((log, Usdc::from_atomic(atomic).ok()?))
    };
    logs.into_iter().map(|log| read(log).ok_or(Error::InvalidResponse("eth_getLogs"))).collect()
}
