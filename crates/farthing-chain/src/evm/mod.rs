//! EVM chains. A purchase has one nonce, so at most one of its signatures is included.

mod abi;
mod direct;
mod eip3009;
mod history;
mod logs;
mod node;
mod nonce_state;
mod permit2;
mod proof;
mod proof_data;
#[cfg(test)]
mod tests;
pub(crate) mod user_transfer;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use alloy_primitives::{Address, B256};
use alloy_sol_types::{Eip712Domain, eip712_domain};
use async_trait::async_trait;
use farthing_core::network::EvmToken;
use farthing_core::signing::{
    Authorization, MAX_SIGNATURE_LIFETIME, Method, SettlementStatus, SignatureRecord, Signed,
};
use farthing_core::{Network, Timestamp, Usdc, money};
use farthing_signer::Keys;

use self::node::Node;
use self::proof_data::ProofData;
use crate::coin::EVM_COIN_DECIMALS;
use crate::rpc::Rpc;
use crate::{
    Balance, Chain, EarlierPayment, Error, PaymentRequest, PreparedTransaction, ProgressCallback, Result,
    SettlementQuery, SignedTransaction, TransferHistory, UnsignedPayment, UserTransfers, hash_purchase_id,
};

/// How far our clock may be ahead of the chain's.
const CLOCK_LEAD_SECONDS: u64 = 3600;

pub(crate) struct Evm {
    network: &'static Network,
    /// Of the USDC contract.
    domain: Eip712Domain,
    node: Node,
    /// The head block number at the last balance query, or 0.
    known_head: AtomicU64,
}

impl Evm {
    pub fn new(network: &'static Network, token: EvmToken, rpc: Rpc) -> Self {
        let usdc = network.usdc.parse().expect("the network table contains valid addresses");
        let domain = eip712_domain! {
            name: token.domain_name,
            version: EvmToken::DOMAIN_VERSION,
            chain_id: token.chain_id,
            verifying_contract: usdc,
        };
        let node = Node::new(rpc, token.chain_id, usdc);
        Self { network, domain, node, known_head: AtomicU64::new(0) }
    }

    async fn get_usdc_balance(&self, owner: Address) -> Result<Usdc> {
        let balance = self.node.call(self.node.token, &abi::balanceOfCall { owner }, None).await?;
        Usdc::from_atomic(balance).map_err(|_| Error::InvalidResponse("balanceOf"))
    }

    /// The unsigned authorization for `request`, and proof data that covers it and the earlier live signatures.
    fn build_unsigned(
        &self,
        payer: Address,
        request: PaymentRequest<'_>,
        lifetime: Duration,
        nonce: Option<[u8; 32]>,
    ) -> Result<(Authorization, ProofData)> {
        let nonce = nonce.map_or_else(|| hash_purchase_id(request.purchase_id), B256::from);
        let ends = request.now + lifetime;
        let valid_before = request.not_after.map_or(ends, |not_after| not_after.min(ends)).seconds();
        let proof_data = match request.live_signature.map(|live| ProofData::decode(&live.proof_data)).transpose()? {
            Some(mut earlier) if (earlier.payer, earlier.nonce) == (payer, nonce) => {
                if request.now.seconds() > earlier.valid_before.saturating_add(CLOCK_LEAD_SECONDS) {
                    earlier.pauses.push((earlier.valid_before, request.now.seconds()));
                }
                ProofData { valid_before: valid_before.max(earlier.valid_before), ..earlier }
            }
            _ => {
                let from_block = Some(self.known_head.load(Ordering::Relaxed)).filter(|head| *head > 0);
                ProofData {
                    payer,
                    nonce,
                    valid_before,
                    signed_at: request.now.seconds(),
                    from_block,
                    pauses: Vec::new(),
                    permit2_ceiling: None,
                }
            }
        };
        let (to, value) = (request.terms.pay_to.clone(), request.terms.amount);
        Ok((
            Authorization {
                from: payer.to_string(),
                to,
                value,
                valid_before_seconds: valid_before,
                nonce: nonce.0,
                signature: Vec::new(),
            },
            proof_data,
        ))
    }
}

fn parse_address(text: &str) -> Result<Address> {
    text.parse().map_err(|_| Error::Unsignable("not an EVM address"))
}

#[async_trait]
impl Chain for Evm {
    fn network(&self) -> &'static Network {
        self.network
    }

    async fn get_balance(&self, owner: &str) -> Result<Balance> {
        let owner = parse_address(owner)?;
        // Checked first: on another chain `balanceOf` returns invalid data, which would hide the cause.
        self.node.check_chain().await?;
        let (usdc, native, head) = tokio::try_join!(
            self.get_usdc_balance(owner),
            self.node.get_native_balance(owner),
            self.node.get_latest_block(),
        )?;
        self.known_head.store(head.number, Ordering::Relaxed);
        let block_time = Some(Timestamp::from_seconds(head.timestamp));
        Ok(Balance { usdc, native: money::format_decimal(native.saturating_to(), EVM_COIN_DECIMALS), block_time })
    }

    async fn sign(&self, keys: &Keys, request: PaymentRequest<'_>) -> Result<(Signed, SignatureRecord)> {
        match request.method {
            Method::Eip3009 { lifetime, nonce } => {
                let (authorization, signature_record) =
                    self.sign_eip3009(&keys.evm, request, *lifetime, *nonce).await?;
                Ok((Signed::Eip3009(authorization), signature_record))
            }
            Method::Permit2 { lifetime, facilitator } => {
                self.sign_permit2(&keys.evm, request, *lifetime, facilitator.as_deref()).await
            }
            Method::Direct { .. } | Method::SolanaTransfer { .. } => {
                Err(Error::Unsignable("not a way to pay a seller on EVM"))
            }
        }
    }

    async fn prepare_unsigned_payment(&self, payer: &str, request: PaymentRequest<'_>) -> Result<UnsignedPayment> {
        match request.method {
            Method::Eip3009 { lifetime, nonce } => {
                self.prepare_unsigned_eip3009(parse_address(payer)?, request, *lifetime, *nonce).await
            }
            _ => Err(Error::Unsignable("a browser wallet can only sign EIP-3009 payments here")),
        }
    }

    fn attach_signature(&self, unsigned_payment: &UnsignedPayment, signed: &str) -> Result<(Signed, SignatureRecord)> {
        self.attach_eip3009_signature(unsigned_payment, signed)
    }

    async fn prepare_transfer(
        &self,
        keys: &Keys,
        request: PaymentRequest<'_>,
    ) -> Result<(PreparedTransaction, SignatureRecord)> {
        self.prepare_transaction(&keys.evm, request).await
    }

    async fn broadcast(&self, transaction: &SignedTransaction) -> Result<()> {
        self.broadcast_transaction(&transaction.raw).await
    }

    async fn find_earlier_payment(
        &self,
        payer: &str,
        request: PaymentRequest<'_>,
        since: Timestamp,
    ) -> Result<Option<EarlierPayment>> {
        let (payer, nonce) = (parse_address(payer)?, hash_purchase_id(request.purchase_id));
        let has_own_nonce = matches!(request.method, Method::Eip3009 { nonce: None, .. } | Method::Direct { .. });
        if !has_own_nonce || !self.is_nonce_used(payer, nonce).await? {
            return Ok(None);
        }
        let proof_data = ProofData {
            payer,
            nonce,
            valid_before: (request.now + MAX_SIGNATURE_LIFETIME).seconds(),
            signed_at: since.seconds(),
            from_block: None,
            pauses: Vec::new(),
            permit2_ceiling: None,
        };
        Ok(Some(EarlierPayment { signature_record: proof_data.to_signature_record(), amount: None }))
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

    async fn can_receive(&self, _address: &str) -> Result<bool> {
        Ok(true)
    }

    fn get_user_transfers(&self) -> Option<&dyn UserTransfers> {
        Some(&self.node)
    }
}
