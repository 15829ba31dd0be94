//! Signs payments, reads balances and determines settlement status, on EVM chains and Solana.
//!
//! A false `Failed` causes a double payment, while a late status only reserves budget. So inclusion is reported early,
//! and failure only from finalized data.

pub mod cache;
mod coin;
mod error;
mod evm;
mod history;
mod rpc;
mod solana;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::Arc;

use alloy_primitives::{B256, keccak256};
use async_trait::async_trait;
pub use error::{Error, Result};
pub use evm::user_transfer::{Inspection, UserTransfer, UserTransfers};
use farthing_core::signing::{Method, SettlementStatus, SignatureRecord, Signed, SignedTransaction};
use farthing_core::{Network, Terms, Timestamp, Usdc};
use farthing_signer::Keys;
pub use history::{OutgoingTransfer, ProgressCallback, TransferHistory};
pub use transaction::PreparedTransaction;
use url::Url;

/// The balances of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Balance {
    pub usdc: Usdc,
    /// The coin that pays for gas, as a decimal. On Arc it is the same money as `usdc`.
    pub native: String,
    /// The time of the newest block, if the node reports it.
    pub block_time: Option<Timestamp>,
}

/// A payment that is on chain although the ledger has no record of signing it.
#[derive(Clone, Debug)]
pub struct EarlierPayment {
    pub signature_record: SignatureRecord,
    /// The transferred amount, unless the settlement status reports it.
    pub amount: Option<Usdc>,
}

/// A payment to sign. Nothing but a payment described this way is ever signed for money.
#[derive(Clone, Copy, Debug)]
pub struct PaymentRequest<'a> {
    pub purchase_id: &'a str,
    pub terms: &'a Terms,
    pub method: &'a Method,
    /// The seller accepts no payment after this time, which bounds the signature's lifetime.
    pub not_after: Option<Timestamp>,
    /// The purchase's earlier signature, which may still be valid. The new proof data covers it too.
    pub live_signature: Option<&'a SignatureRecord>,
    /// Whether to fetch chain state instead of using cached values.
    pub bypasses_cache: bool,
    /// Whether the owner has approved the payment, which permits additional fees.
    pub is_approved: bool,
    /// The current time, corrected to the chain's.
    pub now: Timestamp,
}

/// A payment for someone else's wallet to sign.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct UnsignedPayment {
    /// EIP-712 typed data, or `{"transaction": base64}`.
    pub to_sign: serde_json::Value,
    /// Opaque state for `Chain::attach_signature`.
    state: String,
}

/// A query for the settlement status of one purchase's payments.
#[derive(Clone, Debug)]
pub struct SettlementQuery {
    pub proof_data: String,
    /// A transaction that may hold the payment.
    pub transaction_hint: Option<String>,
    /// Whether it was reported as included before. If so, its absence from logs is verified against the nonce flag.
    pub was_included: bool,
}

/// One network, behind one RPC.
#[async_trait]
pub trait Chain: Send + Sync {
    fn network(&self) -> &'static Network;

    async fn get_balance(&self, owner: &str) -> Result<Balance>;

    /// Signs in memory. Nothing is sent.
    async fn sign(&self, keys: &Keys, request: PaymentRequest<'_>) -> Result<(Signed, SignatureRecord)>;

    /// Prepares the payment for `payer`, an external wallet, to sign.
    async fn prepare_unsigned_payment(&self, payer: &str, request: PaymentRequest<'_>) -> Result<UnsignedPayment>;

    /// Verifies that `signed` matches `unsigned_payment` and is signed by its payer.
    fn attach_signature(&self, unsigned_payment: &UnsignedPayment, signed: &str) -> Result<(Signed, SignatureRecord)>;

    /// Prepares a [`Method::Direct`] payment in memory. No signature is sent.
    async fn prepare_transfer(
        &self,
        keys: &Keys,
        request: PaymentRequest<'_>,
    ) -> Result<(PreparedTransaction, SignatureRecord)>;

    /// Succeeds also if the node already has the transaction.
    async fn broadcast(&self, transaction: &SignedTransaction) -> Result<()>;

    /// Searches for a payment that `payer` made for `order.purchase_id` after `since`. A ledger that was restored from
    /// a backup can lack one. It finds only the payments that carry the hash of their purchase's id.
    async fn find_earlier_payment(
        &self,
        payer: &str,
        request: PaymentRequest<'_>,
        since: Timestamp,
    ) -> Result<Option<EarlierPayment>>;

    /// The settlement status for each of `queries`, in order. The queries of one batch share RPC calls.
    async fn get_settlement_statuses(&self, queries: &[SettlementQuery]) -> Result<Vec<Result<SettlementStatus>>>;

    /// Whether `address` is able to receive USDC.
    async fn can_receive(&self, address: &str) -> Result<bool>;

    /// All outgoing USDC transfers of `owner` after `since`. An incomplete history is an error.
    async fn get_transfer_history(
        &self,
        _owner: &str,
        _since: Timestamp,
        _progress: ProgressCallback<'_>,
    ) -> Result<TransferHistory> {
        Err(Error::HistoryMissing)
    }

    /// Absent where transfers that the user signs are not supported.
    fn get_user_transfers(&self) -> Option<&dyn UserTransfers> {
        None
    }
}

/// Makes no call until one is needed.
pub fn connect(network: &'static Network, rpc_url: Url, http: Arc<farthing_http::Clients>) -> Arc<dyn Chain> {
    let rate_limiter = rpc::RateLimiter::for_endpoint(network, &rpc_url);
    create_chain(network, rpc::Rpc::new(rpc_url, http, rate_limiter))
}

fn create_chain(network: &'static Network, rpc: rpc::Rpc) -> Arc<dyn Chain> {
    match network.evm {
        Some(token) => Arc::new(evm::Evm::new(network, token, rpc)),
        None => Arc::new(solana::Solana::new(network, rpc)),
    }
}

/// What identifies a purchase on chain. Released ledgers depend on it: on EVM it is the nonce.
fn hash_purchase_id(purchase_id: &str) -> B256 {
    keccak256(purchase_id)
}

fn decode_json<T: serde::de::DeserializeOwned>(proof_data: &str) -> Result<T> {
    serde_json::from_str(proof_data).map_err(|_| Error::InvalidProofData)
}

fn encode_json(proof_data: &impl serde::Serialize) -> String {
    serde_json::to_string(proof_data).expect("proof data serializes to JSON")
}
