//! Determines the settlement status of signed transfers.
//!
//! The nonce's on-chain flag is authoritative and needs no history. Logs only identify the transaction, but one log
//! query covers many payments, so logs are queried first.

use std::collections::{BTreeSet, HashMap};
use std::iter::once;
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::time::Duration;

use alloy_primitives::{Address, B256, U256};
use alloy_sol_types::SolEvent;
use farthing_core::signing::{Inclusion, SettlementStatus};
use farthing_core::time::DAY;
use farthing_core::{Timestamp, Usdc};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::Mutex;

use super::abi::{AuthorizationCanceled, AuthorizationUsed, Transfer};
use super::node::{Block, LOG_SPAN, Log, Node};
use super::nonce_state::read_nonce_state;
use super::{CLOCK_LEAD_SECONDS, ProofData};
use crate::{Error, Result, SettlementQuery};

/// Nodes limit the alternatives in one topic.
const NONCES_PER_SEARCH: usize = 200;
/// A `from_block` further back than this is too stale to search from: over two hours of the fastest chain.
const MAX_START_BLOCK_DISTANCE: u64 = 80 * LOG_SPAN;
/// How long the transaction of a used nonce is searched for. The wallet may be offline for days, and then reach a
/// faulty node.
const SEARCH_TIMEOUT: Duration = DAY.saturating_mul(30);

type Authorization = (Address, B256);

struct SettlementChecker<'a> {
    node: &'a Node,
    finalized: Block,
    head: Block,
    /// The blocks fetched in this batch, which its payments share.
    blocks: Mutex<HashMap<u64, Option<Block>>>,
    /// Once set, the batch queries no more nonce flags.
    outage: OnceLock<Error>,
}

pub(super) async fn get_settlement_statuses(
    node: &Node,
    queries: &[SettlementQuery],
) -> Result<Vec<Result<SettlementStatus>>> {
    node.check_chain().await?;
    // The finalized block is read before any flag, so that no settlement can fall between the two.
    let finalized = node.get_tagged_block("finalized").await?;
    let latest = node.get_tagged_block("latest").await?;
    let head = if latest.number >= finalized.number { latest } else { finalized };
    let checker = SettlementChecker { node, finalized, head, blocks: Mutex::default(), outage: OnceLock::new() };
    node.unfinalized_blocks.lock().retain(|_, block| block.number > finalized.number);

    let proof_records: Vec<Result<ProofData>> =
        queries.iter().map(|query| ProofData::decode(&query.proof_data)).collect();
    let scanned = checker
        .scan_initial_blocks(
            proof_records.iter().flatten().filter(|proof_data| proof_data.permit2_ceiling.is_none()).collect(),
        )
        .await;
    let (checker, scanned) = (&checker, &scanned);
    let statuses = queries.iter().zip(proof_records).map(|(query, proof_data)| async move {
        let proof_data = proof_data?;
        match scanned.get(&(proof_data.payer, proof_data.nonce)) {
            Some(Some(status)) => Ok(status.clone()),
            Some(None) if !checker.has_expired(&proof_data) && !query.was_included => Ok(checker.pending_status()),
            _ => {
                checker
                    .run_unless_outage(checker.get_status_from_nonce(&proof_data, query.transaction_hint.as_deref()))
                    .await
            }
        }
    });
    Ok(stream::iter(Vec::from_iter(statuses)).buffered(node.rpc.get_job_concurrency()).collect().await)
}

impl SettlementChecker<'_> {
    fn pending_status(&self) -> SettlementStatus {
        SettlementStatus::Pending { as_of: Timestamp::from_seconds(self.head.timestamp) }
    }

    async fn run_unless_outage(
        &self,
        check: impl Future<Output = Result<SettlementStatus>>,
    ) -> Result<SettlementStatus> {
        if let Some(outage) = self.outage.get() {
            return Err(outage.clone());
        }
        check.await.map_err(|error| if error.is_outage() { self.outage.get_or_init(|| error).clone() } else { error })
    }

    /// Block timestamps are monotonic, so no block after the finalized one can include the payment.
    fn has_expired(&self, proof_data: &ProofData) -> bool {
        self.finalized.timestamp >= proof_data.valid_before
    }

    /// Searches the blocks just after each signing. `None` means that no block up to the head includes the payment. A
    /// missing key means that its status is unknown.
    async fn scan_initial_blocks(
        &self,
        mut proof_records: Vec<&ProofData>,
    ) -> HashMap<Authorization, Option<SettlementStatus>> {
        let start = |proof_data: &ProofData| {
            proof_data.from_block.unwrap_or(self.head.number.saturating_sub(LOG_SPAN - 1)).min(self.head.number)
        };
        proof_records.sort_by_key(|proof_data| start(proof_data));
        let mut scanned = HashMap::new();
        let adjacent_groups = proof_records.chunk_by(|a, b| start(a) / (LOG_SPAN / 2) == start(b) / (LOG_SPAN / 2));
        for group in adjacent_groups.flat_map(|group| group.chunks(NONCES_PER_SEARCH)) {
            let first = start(group[0]);
            let last = first.saturating_add(LOG_SPAN - 1).min(self.head.number);
            let found = match self.search_logs(group, first..=last).await {
                Ok(found) => found,
                Err(error) if error.is_outage() => break,
                Err(_) => continue,
            };
            let covered = group.iter().filter(|proof_data| proof_data.from_block.is_some() && last == self.head.number);
            scanned.extend(covered.map(|proof_data| ((proof_data.payer, proof_data.nonce), None)));
            scanned.extend(found.into_iter().map(|(authorization, status)| (authorization, Some(status))));
        }
        scanned
    }

    async fn get_status_from_nonce(&self, proof_data: &ProofData, hint: Option<&str>) -> Result<SettlementStatus> {
        let state = read_nonce_state(self.node, proof_data, self.head, self.finalized).await?;
        if !state.is_used {
            let has_failed = self.has_expired(proof_data) && state.block_timestamp >= proof_data.valid_before;
            return Ok(if has_failed {
                SettlementStatus::Failed
            } else {
                SettlementStatus::Pending { as_of: Timestamp::from_seconds(state.block_timestamp) }
            });
        }
        // A set flag with no log means "used, transaction unknown". A failed search proves nothing.
        let located = self.find_inclusion(proof_data, hint).await;
        let has_timed_out = self.finalized.timestamp >= proof_data.valid_before + SEARCH_TIMEOUT.as_secs()
            && !located.as_ref().is_err_and(Error::is_outage);
        let located = located.ok().flatten();
        Ok(located.unwrap_or(SettlementStatus::Included(Inclusion { is_final: has_timed_out, ..Inclusion::default() })))
    }

    async fn find_inclusion(&self, proof_data: &ProofData, hint: Option<&str>) -> Result<Option<SettlementStatus>> {
        if proof_data.permit2_ceiling.is_some() {
            return find_permit2_inclusion(self, proof_data).await;
        }
        let authorization = (proof_data.payer, proof_data.nonce);
        if let Some(transaction) = hint.and_then(|hint| hint.parse().ok())
            && let Some(receipt) = self.node.get_receipt(transaction).await?
            && let Some(status) = self.derive_statuses(&receipt.logs, &receipt.logs).await?.remove(&authorization)
        {
            return Ok(Some(status));
        }
        for blocks in self.get_valid_block_ranges(proof_data).await? {
            if let Some(status) = self.search_logs(&[proof_data], blocks).await?.remove(&authorization) {
                return Ok(Some(status));
            }
        }
        Ok(None)
    }

    /// The block ranges in which the payment could have been included.
    async fn get_valid_block_ranges(&self, proof_data: &ProofData) -> Result<Vec<RangeInclusive<u64>>> {
        let head = self.head.number;
        let signing_times = once(proof_data.signed_at).chain(proof_data.pauses.iter().map(|(_, signed_at)| *signed_at));
        let ends = proof_data.pauses.iter().map(|(end, _)| *end).chain([proof_data.valid_before]);
        let (mut known_first, mut ranges) = (proof_data.from_block.map(|block| block.min(head)), Vec::new());
        for (signed_at, end) in signing_times.zip(ends) {
            let floor = known_first.unwrap_or(0);
            let is_near = head - floor < LOG_SPAN || self.head.timestamp < end;
            let last = if is_near { head } else { self.node.find_first_block_at(end, floor..=head).await? };
            let first = match known_first.take().filter(|first| last - first < MAX_START_BLOCK_DISTANCE) {
                Some(first) => first,
                None => {
                    self.node.find_first_block_at(signed_at.saturating_sub(CLOCK_LEAD_SECONDS), floor..=last).await?
                }
            };
            ranges.push(first..=last);
        }
        Ok(ranges)
    }

    /// The block of `log`. A finalized block is always fetched again, to verify that it is canonical.
    async fn get_log_block(&self, log: &Log) -> Result<Option<Block>> {
        let known = self.node.unfinalized_blocks.lock().get(&log.block_hash).copied();
        if let Some(block) = known.filter(|block| block.number > self.finalized.number) {
            return Ok(Some(block));
        }
        let mut blocks = self.blocks.lock().await;
        let block = match blocks.get(&log.block_number) {
            Some(block) => *block,
            None => self.node.get_block(log.block_number).await?,
        };
        blocks.insert(log.block_number, block);
        let unfinalized = block.filter(|block| block.number > self.finalized.number);
        self.node.unfinalized_blocks.lock().extend(unfinalized.map(|block| (block.hash, block)));
        Ok(block.filter(|block| block.hash == log.block_hash))
    }

    /// The transaction and time of `log`, or `None` if its block was reorganized.
    async fn get_inclusion(&self, log: &Log) -> Result<Option<Inclusion>> {
        Ok(self.get_log_block(log).await?.map(|block| Inclusion {
            transaction: Some(log.transaction_hash.to_string()),
            transfer: None,
            at: Some(Timestamp::from_seconds(block.timestamp)),
            is_final: block.number <= self.finalized.number,
        }))
    }

    async fn search_logs(
        &self,
        proof_records: &[&ProofData],
        blocks: RangeInclusive<u64>,
    ) -> Result<HashMap<Authorization, SettlementStatus>> {
        let payers: BTreeSet<B256> = proof_records.iter().map(|proof_data| proof_data.payer.into_word()).collect();
        let nonces: Vec<B256> = proof_records.iter().map(|proof_data| proof_data.nonce).collect();
        let events = [AuthorizationUsed::SIGNATURE_HASH, AuthorizationCanceled::SIGNATURE_HASH];
        let mut uses = self.node.get_token_logs(&json!([events, payers, nonces]), blocks.clone()).await?;
        uses.retain(|log| blocks.contains(&log.block_number));
        let numbers = || uses.iter().map(|log| log.block_number);
        let Some((first, last)) = numbers().min().zip(numbers().max()) else { return Ok(HashMap::new()) };
        let transfers = self.node.get_token_logs(&json!([Transfer::SIGNATURE_HASH, payers]), first..=last).await?;
        self.derive_statuses(&uses, &transfers).await
    }

    /// The statuses that the authorization events in `uses` prove.
    async fn derive_statuses(
        &self,
        uses: &[Log],
        transfers: &[Log],
    ) -> Result<HashMap<Authorization, SettlementStatus>> {
        let mut statuses = HashMap::new();
        for log in uses {
            let &[event, payer, nonce] = log.topics.as_slice() else { continue };
            if event != AuthorizationUsed::SIGNATURE_HASH && event != AuthorizationCanceled::SIGNATURE_HASH {
                continue;
            }
            let Some(inclusion) = self.get_inclusion(log).await? else { continue };
            let status = if event == AuthorizationUsed::SIGNATURE_HASH {
                let transfer = find_next_transfer(log, payer, transfers);
                SettlementStatus::Included(Inclusion {
                    is_final: inclusion.is_final && transfer.is_some(),
                    transfer,
                    ..inclusion
                })
            } else if inclusion.is_final {
                SettlementStatus::Failed
            } else {
                self.pending_status()
            };
            statuses.insert((Address::from_word(payer), nonce), status);
        }
        Ok(statuses)
    }
}

/// No event contains the nonce, so the calldata of the payer's transfers is searched for it. A seller could embed it in
/// a cheaper transfer, so its hint is ignored and the largest match is used.
async fn find_permit2_inclusion(
    checker: &SettlementChecker<'_>,
    proof_data: &ProofData,
) -> Result<Option<SettlementStatus>> {
    let topics = json!([Transfer::SIGNATURE_HASH, proof_data.payer.into_word()]);
    let mut logs = Vec::new();
    for blocks in checker.get_valid_block_ranges(proof_data).await? {
        logs.extend(checker.node.get_token_logs(&topics, blocks).await?);
    }
    let mut transfers: Vec<_> = logs.iter().filter_map(|log| Some((decode_transfer(log)?, log))).collect();
    transfers.sort_by_key(|((_, amount), _)| std::cmp::Reverse(*amount));
    for (transfer, log) in transfers.into_iter().filter(|((_, amount), _)| Some(*amount) <= proof_data.permit2_ceiling)
    {
        let input = checker.node.get_calldata(log.transaction_hash).await?;
        if input.windows(B256::len_bytes()).any(|word| word == proof_data.nonce) {
            let inclusion = checker.get_inclusion(log).await?;
            return Ok(inclusion
                .map(|inclusion| SettlementStatus::Included(Inclusion { transfer: Some(transfer), ..inclusion })));
        }
    }
    Ok(None)
}

/// The payee and amount of the included authorization. Anyone may submit it, also in a batch with others.
fn find_next_transfer(used: &Log, payer: B256, logs: &[Log]) -> Option<(String, Usdc)> {
    let later =
        logs.iter().filter(|log| log.transaction_hash == used.transaction_hash && log.log_index > used.log_index);
    let next = later
        .filter(|log| log.topics.starts_with(&[Transfer::SIGNATURE_HASH, payer]))
        .min_by_key(|log| log.log_index)?;
    decode_transfer(next)
}

/// The payee and amount in a `Transfer` log.
pub(super) fn decode_transfer(transfer: &Log) -> Option<(String, Usdc)> {
    let amount = Usdc::from_atomic(U256::try_from_be_slice(&transfer.data)?).ok()?;
    Some((Address::from_word(*transfer.topics.get(2)?).to_string(), amount))
}
