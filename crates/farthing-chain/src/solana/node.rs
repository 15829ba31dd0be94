//! Solana JSON-RPC calls. Successive calls may reach different nodes, some of them lagging.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_core::{Network, Timestamp, Usdc};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use solana_address::Address;
use solana_hash::Hash;
use solana_signature::Signature;
use solana_transaction::versioned::VersionedTransaction;
use tokio::sync::OnceCell;

use super::transaction::TOKEN_PROGRAM;
use crate::rpc::Rpc;
use crate::{Error, Result};

/// The offset of the balance in a token account's data.
const AMOUNT_BYTES: std::ops::Range<usize> = 64..72;
/// The account whose data begins with the current slot and ends with its time in seconds.
const CLOCK_SYSVAR: &str = "SysvarC1ock11111111111111111111111111111111";
/// The most that one page of an account's history can hold.
pub(super) const PAGE_ENTRIES: usize = 1000;
const GENESIS_CHARS_IN_ID: usize = 32;
const MAX_CACHED_TRANSACTIONS: usize = 20_000;

pub(super) struct Node {
    rpc: Rpc,
    network: &'static Network,
    chain_check: OnceCell<()>,
    /// A cache, so that spam transactions are fetched once across settlement checks.
    transactions: Mutex<HashMap<String, Arc<ConfirmedTransaction>>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blockhash {
    pub hash: Hash,
    pub slot: u64,
    pub last_valid_height: u64,
}

pub(super) struct AccountBalances {
    /// Whether the supposed owner is itself a token account, where money sent to it would be stuck.
    pub is_token_account: bool,
    pub lamports: u64,
    /// Absent without a token account.
    pub usdc: Option<Usdc>,
    pub slot: u64,
    /// The time of `slot`, unless the cluster is a local one that does not keep its clock account current.
    pub block_time: Option<Timestamp>,
}

/// The finalized slot and height, as one node sees them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tip {
    pub absolute_slot: u64,
    pub block_height: u64,
}

/// A transaction in an account's history.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HistoryEntry {
    pub signature: String,
    pub slot: u64,
    pub err: Option<IgnoredAny>,
    pub block_time: Option<u64>,
    /// Each memo after its length, joined by semicolons.
    pub memo: Option<String>,
    pub confirmation_status: Option<String>,
}

#[derive(Deserialize)]
struct InContext<T> {
    context: Context,
    value: T,
}

#[derive(Deserialize)]
struct Context {
    slot: u64,
}

#[derive(Deserialize)]
struct Account {
    lamports: u64,
    owner: String,
    data: Encoded,
}

const ACCOUNTS_METHOD: &str = "getMultipleAccounts";
const ENTRIES_METHOD: &str = "getSignaturesForAddress";

/// Anyone can send lamports to the address of a token account that does not exist yet.
fn decode_token_balance(account: Option<Account>) -> Result<Option<Usdc>> {
    let amount = |account: Account| {
        let data = BASE64_STANDARD.decode(account.data.0).ok()?;
        Usdc::from_atomic(u64::from_le_bytes(data.get(AMOUNT_BYTES)?.try_into().ok()?)).ok()
    };
    account
        .filter(|account| !account.data.0.is_empty())
        .map(|account| amount(account).ok_or(Error::InvalidResponse(ACCOUNTS_METHOD)))
        .transpose()
}

fn read_block_time(clock: Account, slot: u64) -> Option<Timestamp> {
    let data = BASE64_STANDARD.decode(clock.data.0).ok().filter(|data| data.starts_with(&slot.to_le_bytes()))?;
    Some(Timestamp::from_seconds(u64::from_le_bytes(*data.last_chunk()?)))
}

/// The fields of a transaction that settlement checks and histories use.
pub(super) struct ConfirmedTransaction {
    /// Our messages are version 0, so other versions show none.
    pub signatures: Vec<Signature>,
    /// The post-transaction balance of each token account involved.
    pub token_balances: Vec<Usdc>,
    /// The USDC in those accounts by their owners, before it and after.
    pub usdc_before: ByOwner,
    pub usdc_after: ByOwner,
}

type ByOwner = HashMap<String, Usdc>;

fn parse_token_amount(balance: &Value) -> Option<Usdc> {
    Usdc::parse_atomic(balance["uiTokenAmount"]["amount"].as_str()?).ok()
}

/// Bytes in base64, and the name of that encoding.
type Encoded = (String, IgnoredAny);

impl Node {
    pub fn new(rpc: Rpc, network: &'static Network) -> Self {
        Self { rpc, network, chain_check: OnceCell::new(), transactions: Mutex::default() }
    }

    pub async fn check_chain(&self) -> Result<()> {
        let check = || async {
            let genesis: String = self.rpc.call("getGenesisHash", json!([])).await?;
            let is_expected =
                genesis.get(..GENESIS_CHARS_IN_ID).is_some_and(|reference| self.network.id.ends_with(reference));
            if is_expected { Ok(()) } else { Err(Error::WrongChain) }
        };
        self.chain_check.get_or_try_init(check).await.copied()
    }

    pub async fn get_latest_blockhash(&self) -> Result<Blockhash> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Latest {
            blockhash: String,
            last_valid_block_height: u64,
        }

        const METHOD: &str = "getLatestBlockhash";
        let latest: InContext<Latest> = self.rpc.call(METHOD, json!([{ "commitment": "confirmed" }])).await?;
        let hash = latest.value.blockhash.parse().map_err(|_| Error::InvalidResponse(METHOD))?;
        Ok(Blockhash { hash, slot: latest.context.slot, last_valid_height: latest.value.last_valid_block_height })
    }

    pub async fn get_account_balances(&self, owner: Address, token_account: Address) -> Result<AccountBalances> {
        let addresses = [owner.to_string(), token_account.to_string(), CLOCK_SYSVAR.into()];
        let options = json!({ "commitment": "confirmed", "encoding": "base64" });
        let InContext { value: [owner, tokens, clock], context }: InContext<[Option<Account>; 3]> =
            self.rpc.call(ACCOUNTS_METHOD, json!([addresses, options])).await?;
        let is_token_account = owner.as_ref().is_some_and(|account| account.owner.parse() == Ok(TOKEN_PROGRAM));
        Ok(AccountBalances {
            is_token_account,
            lamports: owner.map_or(0, |account| account.lamports),
            usdc: decode_token_balance(tokens)?,
            slot: context.slot,
            block_time: clock.and_then(|clock| read_block_time(clock, context.slot)),
        })
    }

    /// A token account's balance at a finalized slot no earlier than `slot`, and that slot.
    pub async fn get_finalized_balance(&self, account: &str, slot: u64) -> Result<(Usdc, u64)> {
        let options = json!({ "commitment": "finalized", "encoding": "base64", "minContextSlot": slot });
        let InContext { context, value: [account] }: InContext<[Option<Account>; 1]> =
            self.rpc.call_throttled(ACCOUNTS_METHOD, json!([[account], options])).await?;
        Ok((decode_token_balance(account)?.unwrap_or_default(), context.slot))
    }

    pub async fn get_block_time(&self, slot: u64) -> Result<Timestamp> {
        self.rpc.call("getBlockTime", json!([slot])).await.map(Timestamp::from_seconds)
    }

    pub async fn get_rent_exemption(&self, bytes: usize) -> Result<u64> {
        self.rpc.call("getMinimumBalanceForRentExemption", json!([bytes])).await
    }

    pub async fn send_transaction(&self, transaction: &[u8]) -> Result<()> {
        let options = json!({ "encoding": "base64", "preflightCommitment": "confirmed" });
        let id: String =
            self.rpc.call("sendTransaction", json!([BASE64_STANDARD.encode(transaction), options])).await?;
        id.parse::<Signature>().map(drop).map_err(|_| Error::InvalidResponse("sendTransaction"))
    }

    pub async fn get_finalized_tip(&self) -> Result<Tip> {
        self.rpc.call_throttled("getEpochInfo", json!([{ "commitment": "finalized" }])).await
    }

    pub async fn get_newest_entry(&self, account: &str) -> Result<Option<String>> {
        let options = json!({ "commitment": "confirmed", "limit": 1 });
        let entries: Vec<HistoryEntry> = self.rpc.call(ENTRIES_METHOD, json!([account, options])).await?;
        Ok(entries.into_iter().next().map(|entry| entry.signature))
    }

    /// One page of an account's history, newest first.
    pub async fn list_entries(&self, account: &str, options: Value) -> Result<Vec<HistoryEntry>> {
        let page: Vec<HistoryEntry> = self.rpc.call_throttled(ENTRIES_METHOD, json!([account, options])).await?;
        let repeats = page.iter().any(|entry| options["before"] == entry.signature);
        let is_malformed = page.iter().any(|entry| entry.signature.parse::<Signature>().is_err());
        if repeats || is_malformed { Err(Error::InvalidResponse(ENTRIES_METHOD)) } else { Ok(page) }
    }

    /// Bypasses the cache: a transaction that was cached before finality may have been dropped.
    pub async fn get_uncached_transaction(&self, id: &str) -> Result<Option<Arc<ConfirmedTransaction>>> {
        self.transactions.lock().remove(id);
        self.get_transaction(id).await
    }

    /// Returns `None` if the node does not have it.
    pub async fn get_transaction(&self, id: &str) -> Result<Option<Arc<ConfirmedTransaction>>> {
        #[derive(Deserialize)]
        struct RpcResponse {
            transaction: Encoded,
            version: Value,
            meta: Value,
        }

        const METHOD: &str = "getTransaction";
        if let Some(confirmed) = self.transactions.lock().get(id) {
            return Ok(Some(confirmed.clone()));
        }
        let options = json!({ "commitment": "confirmed", "encoding": "base64", "maxSupportedTransactionVersion": 1 });
        let Some(response) = self.rpc.call_throttled::<Option<RpcResponse>>(METHOD, json!([id, options])).await? else {
            return Ok(None);
        };
        let signatures = if response.version == 0 {
            let bytes = BASE64_STANDARD.decode(response.transaction.0).map_err(|_| Error::InvalidResponse(METHOD))?;
            wincode::deserialize::<VersionedTransaction>(&bytes).map_err(|_| Error::InvalidResponse(METHOD))?.signatures
        } else {
            Vec::new()
        };
        let balances = response.meta["postTokenBalances"].as_array().into_iter().flatten();
        let confirmed = Arc::new(ConfirmedTransaction {
            signatures,
            token_balances: balances.filter_map(parse_token_amount).collect(),
            usdc_before: self.sum_usdc_by_owner(&response.meta["preTokenBalances"]),
            usdc_after: self.sum_usdc_by_owner(&response.meta["postTokenBalances"]),
        });
        let mut cache = self.transactions.lock();
        if cache.len() >= MAX_CACHED_TRANSACTIONS {
            cache.clear();
        }
        cache.insert(id.to_owned(), confirmed.clone());
        Ok(Some(confirmed))
    }

    fn sum_usdc_by_owner(&self, balances: &Value) -> ByOwner {
        let mut sums = ByOwner::new();
        for balance in balances.as_array().into_iter().flatten().filter(|balance| balance["mint"] == self.network.usdc)
        {
            if let Some((owner, amount)) = balance["owner"].as_str().zip(parse_token_amount(balance)) {
                let sum = sums.entry(owner.to_owned()).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        sums
    }
}
