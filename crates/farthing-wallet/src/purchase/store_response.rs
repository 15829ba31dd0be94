//! Stores a paid response. While the ledger takes no writes, the response stays in memory and the write is retried.

use std::time::Duration;

use farthing_core::Payment;
use farthing_core::payment::Event;
use farthing_store::{self as store, AccountTx, Db, Durability, StoreError, payments};
use tokio::time::{sleep, timeout};

use super::Purchase;
use crate::{StoredResponse, Wallet};

/// How long the caller waits for the ledger before it gets the response from memory.
const STORE_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, so that the response is stored before a repeat in another process can report it missing.
const RETRY_DELAY: Duration = Duration::from_millis(100);

impl Purchase {
    /// Stores the response and ends the purchase, in one transaction. `receipt` is the seller's claimed transaction.
    pub(super) async fn store_response(&mut self, response: StoredResponse, receipt: Option<String>) {
        let Some(payment_id) = self.payment.as_ref().map(|payment| payment.id().to_owned()) else { return };
        let (wallet, is_awaited) = (self.agent.wallet().clone(), self.is_awaited());
        if is_awaited {
            wallet.pending_deliveries.add(&payment_id, wallet.now());
        }
        let (account, id, stored_response) = (self.agent.account.clone(), payment_id.clone(), response.clone());
        let write = move |db: &mut dyn Db| {
            let tx = &mut AccountTx::lock(db, account.id)?;
            let event = Event::Delivered {
                response_id: stored_response.id.clone(),
                status: stored_response.status,
                receipt,
                is_awaited,
            };
            let applied = payments::apply(tx, &id, event, account.wallet.clock.now())?;
            if applied.took_effect {
                stored_response.store(tx, account.id, None)?;
            }
            Ok(applied.payment)
        };
        let started_at = tokio::time::Instant::now();
        let stored = match wallet.store.write(Durability::Synced, write.clone()).await {
            Ok(payment) => Some(payment),
            Err(error) => {
                tracing::warn!("the response to {payment_id} is kept in memory until it can be stored: {error}");
                wallet.unstored_responses.lock().insert(payment_id.clone(), response.clone());
                let retry = wallet.tasks.spawn(retry_write(wallet.clone(), payment_id, write));
                timeout(STORE_TIMEOUT.saturating_sub(started_at.elapsed()), retry)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .flatten()
            }
        };
        self.call.set_lease(None);
        self.response = Some(response);
        self.payment = stored.or(self.payment.take());
    }
}

/// Returns `None` if the wallet closes first, or the failure is permanent.
async fn retry_write(
    wallet: Wallet,
    payment_id: String,
    write: impl FnOnce(&mut dyn Db) -> store::Result<Payment> + Clone + Send + 'static,
) -> Option<Payment> {
    loop {
        wallet.closed.run_until_cancelled(sleep(RETRY_DELAY)).await?;
        match wallet.store.write(Durability::Synced, write.clone()).await {
            Ok(payment) => {
                wallet.unstored_responses.lock().remove(&payment_id);
                return Some(payment);
            }
            Err(StoreError::Full | StoreError::Unavailable(_)) => {}
            Err(error) => {
                tracing::warn!("the response to {payment_id} cannot be stored: {error}");
                return None;
            }
        }
    }
}
