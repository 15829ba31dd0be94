//! What another process needs to resume a purchase. It is stored encrypted, since it has the caller's headers and a
//! payment that anyone could settle.

use farthing_core::Usdc;
use farthing_core::retry::RetryProfile;
use farthing_protocol::Credential;
use farthing_store::{StoreError, payments};

use super::Order;
use super::recovery_record_v1::RecoveryRecordV1;
use crate::{Account, PurchaseTarget, Result};

pub(super) struct RecoveryRecord {
    pub order: Order,
    /// Absent while nothing is signed.
    pub sent: Option<SignedRequest>,
}

/// A signed payment, and how to send it.
pub(super) struct SignedRequest {
    /// The target after redirects or an MCP handshake, if that differs from the order's.
    pub resolved_target: Option<PurchaseTarget>,
    pub credential: Credential,
    /// The offer that was signed for, as the seller wrote it.
    pub offer: String,
    pub amount: Usdc,
    pub retry: RetryProfile,
}

impl RecoveryRecord {
    pub async fn load(account: &Account, payment_id: &str) -> Result<Option<Self>> {
        let (account_id, id) = (account.id, payment_id.to_owned());
        let encrypted = account.wallet.store.read(move |db| payments::get_recovery_record(db, account_id, &id)).await?;
        let Some(encrypted) = encrypted else { return Ok(None) };
        let stored: RecoveryRecordV1 = account.wallet.master_key.decrypt_json(payment_id, &encrypted)?;
        let damaged = || StoreError::Damaged(format!("the stored request of {payment_id} is invalid"));
        Ok(Some(stored.decode().ok_or_else(damaged)?))
    }

    pub fn encrypt(account: &Account, payment_id: &str, order: &Order, sent: Option<&SignedRequest>) -> Vec<u8> {
        account.wallet.master_key.encrypt_json(payment_id, &RecoveryRecordV1::encode(order, sent))
    }
}
