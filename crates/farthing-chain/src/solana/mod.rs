//! Solana, paid by token transfers. There is no nonce to share, so a purchase has one live message.

mod direct;
mod earlier_payment;
mod history;
mod node;
mod proof;
mod proof_data;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_core::signing::{Memo, Method, SettlementStatus, SignatureRecord, Signed};
use farthing_core::time::{DAY, MINUTE};
use farthing_core::{Network, Timestamp, money};
use farthing_signer::Keys;
use parking_lot::Mutex;
use solana_address::Address;
use solana_signature::Signature;

use self::node::{Blockhash, Node};
use self::proof_data::ProofData;
use self::transaction::{PurchaseMarker, Transfer, UnsignedTransaction, derive_token_account, verify_signed_payment};
use crate::cache::{CacheAges, RefreshingCache};
use crate::coin::SOLANA_COIN_DECIMALS;
use crate::rpc::Rpc;
use crate::{
    Balance, Chain, EarlierPayment, Error, PaymentRequest, PreparedTransaction, ProgressCallback, Result,
    SettlementQuery, SignedTransaction, TransferHistory, UnsignedPayment, decode_json, encode_json,
};

/// A blockhash is valid for about 30 s, most of which the seller should have.
const BLOCKHASH_AGES: CacheAges = CacheAges { refresh: Duration::from_secs(1), discard: Duration::from_secs(3) };
/// Any entry older than the signing is a valid anchor.
const ANCHOR_AGES: CacheAges = CacheAges { refresh: MINUTE, discard: DAY };

/// Cached data of a payer address.
struct Payer {
    account: Address,
    anchor: Arc<RefreshingCache<Option<String>>>,
}

pub(crate) struct Solana {
    network: &'static Network,
    mint: Address,
    node: Arc<Node>,
    blockhash: Arc<RefreshingCache<Blockhash>>,
    payers: Mutex<HashMap<Address, Arc<Payer>>>,
}

fn parse_address(text: &str) -> Result<Address> {
    text.parse().map_err(|_| Error::Unsignable("not a Solana address"))
}

impl Solana {
    pub fn new(network: &'static Network, rpc: Rpc) -> Self {
        let mint = network.usdc.parse().expect("the network table contains valid addresses");
        Self {
            network,
            mint,
            node: Arc::new(Node::new(rpc, network)),
            blockhash: Arc::default(),
            payers: Mutex::default(),
        }
    }

    fn get_payer(&self, owner: Address) -> Arc<Payer> {
        let new = || Arc::new(Payer { account: derive_token_account(&owner, &self.mint), anchor: Arc::default() });
        self.payers.lock().entry(owner).or_insert_with(new).clone()
    }

    /// The unsigned transaction for `request`, and its proof data without the signature.
    async fn build_unsigned(
        &self,
        owner: Address,
        request: PaymentRequest<'_>,
    ) -> Result<(UnsignedTransaction, ProofData)> {
        let Method::SolanaTransfer { fee_payer, memo } = request.method else {
            return Err(Error::Unsignable("not a way to pay a seller on Solana"));
        };
        let fee_payer = parse_address(fee_payer)?;
        if fee_payer == owner {
            return Err(Error::Unsignable("the seller names this wallet as its fee payer"));
        }
        self.build_transaction(owner, fee_payer, memo, false, request).await
    }

    async fn build_transaction(
        &self,
        owner: Address,
        fee_payer: Address,
        memo: &Memo,
        opens_account: bool,
        request: PaymentRequest<'_>,
    ) -> Result<(UnsignedTransaction, ProofData)> {
        let payer = self.get_payer(owner);
        let ((), blockhash, anchor) = tokio::try_join!(
            self.node.check_chain(),
            self.get_blockhash(request.bypasses_cache),
            self.get_anchor(&payer)
        )?;
        let transfer = Transfer {
            fee_payer,
            authority: owner,
            source: payer.account,
            mint: self.mint,
            payee: parse_address(&request.terms.pay_to)?,
            amount: request.terms.amount,
            memo,
            marker: PurchaseMarker::new(request.purchase_id),
            opens_account,
        };
        let (account, Blockhash { hash, slot, last_valid_height }) = (payer.account.to_string(), blockhash);
        let proof_data = ProofData { account, signature: Signature::default(), slot, last_valid_height, anchor };
        Ok((transfer.build_unsigned(hash)?, proof_data))
    }

    /// Fetched from the RPC, never from the seller's hint: the proof of expiry depends on it.
    async fn get_blockhash(&self, fresh: bool) -> Result<Blockhash> {
        let read = || {
            let node = self.node.clone();
            async move { node.get_latest_blockhash().await }
        };
        if fresh { self.blockhash.refresh(read()).await } else { self.blockhash.get(BLOCKHASH_AGES, read).await }
    }

    async fn get_anchor(&self, payer: &Payer) -> Result<Option<String>> {
        let read = || {
            let (node, account) = (self.node.clone(), payer.account.to_string());
            async move { node.get_newest_entry(&account).await }
        };
        payer.anchor.get(ANCHOR_AGES, read).await
    }
}

#[async_trait]
impl Chain for Solana {
    fn network(&self) -> &'static Network {
        self.network
    }

    async fn get_balance(&self, owner: &str) -> Result<Balance> {
        let owner = parse_address(owner)?;
        let ((), balances) = tokio::try_join!(
            self.node.check_chain(),
            self.node.get_account_balances(owner, self.get_payer(owner).account)
        )?;
        let block_time = match balances.block_time {
            None => self.node.get_block_time(balances.slot).await.ok(),
            time => time,
        };
        Ok(Balance {
            usdc: balances.usdc.unwrap_or_default(),
            native: money::format_decimal(balances.lamports.into(), SOLANA_COIN_DECIMALS),
            block_time,
        })
    }

    async fn sign(&self, keys: &Keys, request: PaymentRequest<'_>) -> Result<(Signed, SignatureRecord)> {
        let (unsigned, proof_data) = self.build_unsigned(keys.solana.address(), request).await?;
        let signature = keys.solana.sign(&unsigned.message());
        Ok((
            Signed::SolanaTransaction(unsigned.with_signature(signature)?),
            proof_data.into_signature_record(signature, request.now),
        ))
    }

    async fn prepare_unsigned_payment(&self, payer: &str, request: PaymentRequest<'_>) -> Result<UnsignedPayment> {
        let (unsigned, proof_data) = self.build_unsigned(parse_address(payer)?, request).await?;
        let bytes = unsigned.with_signature(Signature::default())?;
        let to_sign = serde_json::json!({ "transaction": BASE64_STANDARD.encode(&bytes) });
        Ok(UnsignedPayment { to_sign, state: encode_json(&(bytes, proof_data.encode(), request.now.0)) })
    }

    fn attach_signature(&self, unsigned_payment: &UnsignedPayment, signed: &str) -> Result<(Signed, SignatureRecord)> {
        let (prepared, proof_data, prepared_at): (Vec<u8>, String, i64) = decode_json(&unsigned_payment.state)?;
        let signed = BASE64_STANDARD.decode(signed).unwrap_or_default();
        let signature = verify_signed_payment(&prepared, &signed);
        let signature =
            signature.ok_or(Error::Unsignable("the wallet returned another transaction, or did not sign it"))?;
        Ok((
            Signed::SolanaTransaction(signed),
            ProofData::decode(&proof_data)?.into_signature_record(signature, Timestamp(prepared_at)),
        ))
    }

    async fn prepare_transfer(
        &self,
        keys: &Keys,
        request: PaymentRequest<'_>,
    ) -> Result<(PreparedTransaction, SignatureRecord)> {
        self.prepare_transaction(&keys.solana, request).await
    }

    async fn broadcast(&self, transaction: &SignedTransaction) -> Result<()> {
        self.broadcast_transaction(transaction).await
    }

    async fn find_earlier_payment(
        &self,
        payer: &str,
        request: PaymentRequest<'_>,
        since: Timestamp,
    ) -> Result<Option<EarlierPayment>> {
        self.find_marked_payment(parse_address(payer)?, request, since).await
    }

    async fn get_settlement_statuses(&self, queries: &[SettlementQuery]) -> Result<Vec<Result<SettlementStatus>>> {
        proof::get_settlement_statuses(&self.node, queries).await
    }

    async fn get_transfer_history(
        &self,
        owner: &str,
        since: Timestamp,
        progress: ProgressCallback<'_>,
    ) -> Result<TransferHistory> {
        self.read_transfer_history(parse_address(owner)?, since, progress).await
    }

    async fn can_receive(&self, owner: &str) -> Result<bool> {
        let owner = parse_address(owner)?;
        Ok(self.node.get_account_balances(owner, derive_token_account(&owner, &self.mint)).await?.usdc.is_some())
    }
}
