//! Transactions that farthing broadcasts itself. Each gets its nonce under the account's lock, is stored in the same
//! commit as its payment, and is rebroadcast unchanged until it is included or expires.

use std::collections::HashSet;
use std::sync::Arc;

use farthing_chain::{Chain, PaymentRequest, PreparedTransaction};
use farthing_core::payment::State;
use farthing_core::signing::{SignatureRecord, SignedTransaction};
use farthing_core::{Payment, Timestamp};
use farthing_store::{self as store, AccountTx, outbox};

use crate::chain_time::get_chain_time;
use crate::{Account, Result, Wallet};

/// A transaction that the sender can afford, unless its other transactions take the money first.
#[derive(Clone)]
pub(crate) struct OutboxDraft {
    prepared: PreparedTransaction,
    /// The sender's transactions that had settled before its balances were read. Any other may yet lower them.
    settled_ids: HashSet<String>,
    chain_time: Timestamp,
}

pub(crate) async fn prepare_draft(
    account: &Account,
    chain: &dyn Chain,
    order: PaymentRequest<'_>,
) -> Result<farthing_chain::Result<(OutboxDraft, SignatureRecord)>> {
    let (id, network) = (account.id, chain.network());
    let sender = account.get_address(network.family()).to_owned();
    let entries = account.wallet.store.read(move |db| outbox::list(db, id, network, &sender)).await?;
    let settled = entries.into_iter().filter(|entry| entry.payment_state == State::Settled);
    let settled_ids = settled.map(|entry| entry.transaction.id).collect();
    Ok(chain.prepare_transfer(account.keys(), order).await.and_then(|(prepared, signature_record)| {
        prepared.check_funds([&prepared.sign(account.keys(), &[], order.now)?])?;
        Ok((OutboxDraft { prepared, settled_ids, chain_time: order.now }, signature_record))
    }))
}

impl OutboxDraft {
    /// Signs with the next nonce, if the balances cover it and the sender's unconfirmed transactions.
    pub fn sign(
        &self,
        tx: &mut AccountTx<'_>,
        account: &Account,
        payment: &Payment,
    ) -> store::Result<farthing_chain::Result<SignedTransaction>> {
        let entries = outbox::list(tx, account.id, payment.terms.network, &payment.payer)?;
        let stored: Vec<_> = entries.into_iter().map(|entry| entry.transaction).collect();
        let is_unconfirmed =
            |other: &&SignedTransaction| other.expires_at > self.chain_time && !self.settled_ids.contains(&other.id);
        Ok(self.prepared.sign(account.keys(), &stored, self.chain_time).and_then(|signed| {
            self.prepared.check_funds(stored.iter().filter(is_unconfirmed).chain([&signed]))?;
            Ok(signed)
        }))
    }

    pub fn store(&self, tx: &mut AccountTx<'_>, payment: &Payment, signed: &SignedTransaction) -> store::Result<()> {
        outbox::insert(tx, payment, signed, self.prepared.get_mined_count(), self.chain_time)
    }
}

/// The unexpired transactions of `sender` whose payments are pending, lowest nonce first, each with its payment's id.
pub(crate) async fn list_pending_transactions(
    account: &Account,
    chain: &Arc<dyn Chain>,
    sender: &str,
) -> Result<Vec<(String, SignedTransaction)>> {
    let now = get_chain_time(account, chain, None, account.wallet.settings.wait).await.signing_time;
    let (id, network, sender) = (account.id, chain.network(), sender.to_owned());
    let entries = account.wallet.store.read(move |db| outbox::list(db, id, network, &sender)).await?;
    let pending =
        entries.into_iter().filter(|entry| entry.payment_state == State::Pending && entry.transaction.expires_at > now);
    Ok(pending.map(|entry| (entry.payment_id, entry.transaction)).collect())
}

/// Broadcasts every pending transaction of the workspace on `chain`.
pub(crate) async fn rebroadcast_pending(wallet: &Wallet, chain: &Arc<dyn Chain>) -> Result<()> {
    let (workspace, network) = (wallet.settings.workspace.clone(), chain.network());
    for (account, sender) in wallet.store.read(move |db| outbox::list_pending_senders(db, &workspace, network)).await? {
        let account = wallet.get_account_by_id(account).await?;
        for (payment_id, transaction) in list_pending_transactions(&account, chain, &sender).await? {
            if let Err(error) = chain.broadcast(&transaction).await {
                tracing::info!("the broadcast of {payment_id} failed: {error}");
            }
        }
    }
    Ok(())
}
