//! The Solana JSON-RPC methods that a wallet calls, with the defaults and error codes of an Agave node.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use solana_address::Address;
use solana_message::VersionedMessage;
use solana_signature::Signature;
use solana_transaction::TransactionError;

use super::jsonrpc::{Params, Parsed, RpcError, RpcResult};
use super::{RpcFault, solana_json};
use crate::chains::solana::programs::TokenAccount;
use crate::chains::solana::{
    BLOCKHASH_LIFETIME_BLOCKS, FINALITY_SLOTS, GENESIS_HASH, IncludedTransaction, SolanaChain, wire,
};

const MAINNET_GENESIS_HASH: &str = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d";
const SLOTS_PER_EPOCH: u64 = 432_000;
/// The number of slots for which a status is available without `searchTransactionHistory`.
const STATUS_CACHE_SLOTS: u64 = 300;
const MAX_SIGNATURES_PER_PAGE: usize = 1000;
const MAX_ACCOUNT_BYTES: usize = 10 << 20;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Commitment {
    Processed,
    Confirmed,
    #[default]
    Finalized,
}

/// The union of all methods' options. Each method reads only its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    #[serde(alias = "preflightCommitment")]
    commitment: Option<Commitment>,
    min_context_slot: Option<u64>,
    encoding: Option<String>,
    max_supported_transaction_version: Option<u8>,
    limit: Option<usize>,
    before: Option<Parsed<Signature>>,
    until: Option<Parsed<Signature>>,
    search_transaction_history: bool,
    skip_preflight: bool,
}

impl Config {
    fn require_base64(&self) -> RpcResult<()> {
        match self.encoding.as_deref() {
            Some("base64") => Ok(()),
            _ => Err(RpcError::invalid_params("this node speaks only the base64 encoding")),
        }
    }
}

/// A node's view of the chain under `fault`, for the duration of one call.
pub struct SolanaView<'a> {
    chain: &'a mut SolanaChain,
    fault: RpcFault,
    head: u64,
}

impl<'a> SolanaView<'a> {
    pub fn new(chain: &'a mut SolanaChain, fault: RpcFault) -> SolanaView<'a> {
        SolanaView { head: fault.visible_head(chain.head()), chain, fault }
    }

    pub fn dispatch(&mut self, method: &str, params: &Params) -> RpcResult {
        let config = |index| params.get::<Option<Config>>(index).map(Option::unwrap_or_default);
        let address = || params.get::<Parsed<Address>>(0).map(|Parsed(address)| address);
        match method {
            "getGenesisHash" if self.fault == RpcFault::WrongChain => Ok(MAINNET_GENESIS_HASH.into()),
            "getGenesisHash" => Ok(GENESIS_HASH.into()),
            "getSlot" => Ok(self.get_slot(&config(0)?)?.into()),
            "getBlockHeight" => Ok(self.chain.block_height(self.get_slot(&config(0)?)?).into()),
            "getEpochInfo" => Ok(self.get_epoch_info(self.get_slot(&config(0)?)?)),
            "getLatestBlockhash" => self.with_context(&config(0)?, |slot| Ok(self.get_latest_blockhash(slot))),
            "getBalance" => self.with_context(&config(1)?, |slot| {
                Ok(solana_json::encode_lamports(self.chain.get_account(address()?, slot).as_ref()))
            }),
            "getAccountInfo" => {
                let config = config(1)?;
                self.with_context(&config, |slot| self.get_account(address()?, slot, &config))
            }
            "getMultipleAccounts" => {
                let (addresses, config) = (params.get::<Vec<Parsed<Address>>>(0)?, config(1)?);
                self.with_context(&config, |slot| {
                    addresses.iter().map(|Parsed(address)| self.get_account(*address, slot, &config)).collect()
                })
            }
            "getTokenAccountBalance" => self.with_context(&config(1)?, |slot| self.get_token_balance(address()?, slot)),
            "getMinimumBalanceForRentExemption" => match params.get(0)? {
                data_bytes @ ..=MAX_ACCOUNT_BYTES => Ok(self.chain.rent_exempt_lamports(data_bytes).into()),
                _ => Err(RpcError::invalid_params("no account can be that large")),
            },
            "getSignaturesForAddress" => self.list_signatures(address()?, &config(1)?),
            "getSignatureStatuses" => Ok(self.get_statuses(&params.get::<Vec<_>>(0)?, &config(1)?)),
            "getTransaction" => self.get_transaction(params.get(0)?, &config(1)?),
            "sendTransaction" => self.send(&params.get::<String>(0)?, &config(1)?),
            _ => Err(RpcError::method_not_found()),
        }
    }

    fn finalized_slot(&self) -> u64 {
        self.head.saturating_sub(FINALITY_SLOTS)
    }

    /// The slot that a call reads at.
    fn get_slot(&self, config: &Config) -> RpcResult<u64> {
        let slot = match config.commitment.unwrap_or_default() {
            Commitment::Processed | Commitment::Confirmed => self.head,
            Commitment::Finalized => self.finalized_slot(),
        };
        if config.min_context_slot.is_some_and(|min_slot| slot < min_slot) {
            let error = RpcError::new(-32016, "Minimum context slot has not been reached");
            return Err(error.with_data(json!({ "contextSlot": slot })));
        }
        Ok(slot)
    }

    fn get_history_slot(&self, config: &Config) -> RpcResult<u64> {
        if config.commitment == Some(Commitment::Processed) {
            return Err(RpcError::invalid_params("Method does not support commitment below `confirmed`"));
        }
        self.get_slot(config)
    }

    fn with_context(&self, config: &Config, read: impl FnOnce(u64) -> RpcResult) -> RpcResult {
        let slot = self.get_slot(config)?;
        Ok(solana_json::with_context(slot, read(slot)?))
    }

    fn is_visible(&self, included: &IncludedTransaction, slot: u64) -> bool {
        self.fault != RpcFault::Pruned && included.slot <= slot
    }

    fn find_transaction(&self, signature: Signature, slot: u64) -> Option<&IncludedTransaction> {
        self.chain.find_transaction(signature).filter(|included| self.is_visible(included, slot))
    }

    fn get_commitment(&self, included: &IncludedTransaction) -> Commitment {
        if included.slot <= self.finalized_slot() { Commitment::Finalized } else { Commitment::Confirmed }
    }

    fn get_epoch_info(&self, slot: u64) -> Value {
        json!({
            "absoluteSlot": slot,
            "blockHeight": self.chain.block_height(slot),
            "epoch": slot / SLOTS_PER_EPOCH,
            "slotIndex": slot % SLOTS_PER_EPOCH,
            "slotsInEpoch": SLOTS_PER_EPOCH,
            "transactionCount": null,
        })
    }

    fn get_latest_blockhash(&self, slot: u64) -> Value {
        let height = self.chain.block_height(slot);
        json!({
            "blockhash": self.chain.blockhash(height).to_string(),
            "lastValidBlockHeight": height + BLOCKHASH_LIFETIME_BLOCKS,
        })
    }

    fn get_account(&self, address: Address, slot: u64, config: &Config) -> RpcResult {
        config.require_base64()?;
        Ok(self.chain.get_account(address, slot).as_ref().map(solana_json::encode_account).into())
    }

    fn get_token_balance(&self, address: Address, slot: u64) -> RpcResult {
        let invalid = |reason| RpcError::new(-32602, format!("Invalid param: {reason}"));
        let account = self.chain.get_account(address, slot).ok_or_else(|| invalid("could not find account"))?;
        let token_account = TokenAccount::decode(&account).ok_or_else(|| invalid("not a Token account"))?;
        Ok(solana_json::encode_token_amount(token_account.amount_atomic))
    }

    fn list_signatures(&self, address: Address, config: &Config) -> RpcResult {
        let slot = self.get_history_slot(config)?;
        let limit = config.limit.unwrap_or(MAX_SIGNATURES_PER_PAGE);
        if !(1..=MAX_SIGNATURES_PER_PAGE).contains(&limit) {
            return Err(RpcError::invalid_params(format!("Invalid limit; max {MAX_SIGNATURES_PER_PAGE}")));
        }
        let find_slot = |Parsed(signature): &Parsed<Signature>| {
            let not_found = || RpcError::new(-32020, format!("Transaction {signature} not found"));
            self.chain.find_transaction(*signature).map(|included| included.slot).ok_or_else(not_found)
        };
        let before = config.before.as_ref().map_or(Ok(u64::MAX), find_slot)?;
        let until = config.until.as_ref().map_or(Ok(0), find_slot)?;
        let in_page = |included: &&IncludedTransaction| {
            self.is_visible(included, slot) && until < included.slot && included.slot < before
        };
        let to_json = |included: &IncludedTransaction| {
            json!({
                "signature": included.signature.to_string(),
                "slot": included.slot,
                "blockTime": self.chain.block_time(included.slot),
                "confirmationStatus": self.get_commitment(included),
                "err": included.error.as_ref().map(solana_json::encode_error),
                "memo": solana_json::encode_memos(included),
            })
        };
        Ok(self.chain.list_transactions(address).filter(in_page).take(limit).map(to_json).collect())
    }

    fn get_statuses(&self, signatures: &[Parsed<Signature>], config: &Config) -> Value {
        let status = |Parsed(signature): &Parsed<Signature>| {
            let included = self.find_transaction(*signature, self.head)?;
            let is_cached = self.finalized_slot().saturating_sub(included.slot) < STATUS_CACHE_SLOTS;
            let commitment = self.get_commitment(included);
            (is_cached || config.search_transaction_history).then(|| {
                json!({
                    "slot": included.slot,
                    "confirmationStatus": commitment,
                    "confirmations": (commitment != Commitment::Finalized).then_some(self.head - included.slot),
                    "err": included.error.as_ref().map(solana_json::encode_error),
                    "status": solana_json::encode_status(included),
                })
            })
        };
        solana_json::with_context(self.head, signatures.iter().map(status).collect())
    }

    fn get_transaction(&self, Parsed(signature): Parsed<Signature>, config: &Config) -> RpcResult {
        config.require_base64()?;
        let Some(included) = self.find_transaction(signature, self.get_history_slot(config)?) else {
            return Ok(Value::Null);
        };
        let version = match (&included.transaction.message, config.max_supported_transaction_version) {
            (VersionedMessage::Legacy(_), _) => json!("legacy"),
            (_, Some(_)) => json!(0),
            (_, None) => {
                return Err(RpcError::new(-32015, "Transaction version (0) is not supported by the requesting client"));
            }
        };
        Ok(json!({
            "slot": included.slot,
            "blockTime": self.chain.block_time(included.slot),
            "version": version,
            "transaction": [wire::encode(&included.transaction).map_err(RpcError::internal)?, "base64"],
            "meta": solana_json::encode_meta(self.chain, included),
        }))
    }

    fn send(&mut self, base64: &str, config: &Config) -> RpcResult {
        config.require_base64()?;
        let transaction = wire::decode(base64).map_err(RpcError::invalid_params)?;
        if !config.skip_preflight {
            self.chain.simulate(&transaction, self.get_slot(config)?).map_err(to_preflight_error)?;
        }
        let signature = transaction.signatures.first().map(Signature::to_string);
        // A node only forwards a transaction, so it returns the id even if the transaction can never be included.
        self.chain.submit(transaction).ok();
        Ok(signature.into())
    }
}

fn to_preflight_error(error: TransactionError) -> RpcError {
    match error {
        TransactionError::SignatureFailure => RpcError::new(-32003, "Transaction signature verification failure"),
        _ => RpcError::new(-32002, format!("Transaction simulation failed: {error}"))
            .with_data(json!({ "err": solana_json::encode_error(&error), "logs": [] })),
    }
}
