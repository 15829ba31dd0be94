//! A response is acknowledged only after it has been written to its agent. Until then, the same call returns it
//! again.
//!
//! If one of these writes fails, the response stays unacknowledged, which costs nothing.

use std::collections::HashMap;
use std::time::Duration;

use farthing_core::Timestamp;
use farthing_core::payment::{ACK_TIMEOUT, Event};
use farthing_store::calls::{self, Call};
use farthing_store::secret::hash_secret;
use farthing_store::{self as store, AccountTx, Db, Durability, payments};
use parking_lot::Mutex;

use crate::{Account, Agent, Report, Result};

/// How long after a response a cancellation may arrive that was sent before it.
const CANCELLATION_WINDOW: Duration = Duration::from_secs(3);

/// The payments whose responses this process is about to write, with their deadlines.
#[derive(Default)]
pub(crate) struct PendingDeliveries(Mutex<HashMap<String, Timestamp>>);

impl PendingDeliveries {
    pub fn add(&self, payment_id: &str, now: Timestamp) {
        let mut ends = self.0.lock();
        if ends.len() == ends.capacity() {
            ends.retain(|_, end| *end > now);
        }
        ends.insert(payment_id.to_owned(), now + ACK_TIMEOUT);
    }

    pub fn has(&self, payment_id: &str) -> bool {
        self.0.lock().contains_key(payment_id)
    }
}

impl Account {
    /// Records that the response in `report` is about to be written. If that fails the response stays unacknowledged,
    /// since another call could attribute its acknowledgement to an earlier delivery.
    pub(crate) async fn begin_delivery(&self, report: &mut Report) {
        if let Some(id) = report.payment_id.as_ref().filter(|_| report.is_unacknowledged) {
            self.wallet.pending_deliveries.add(id, self.wallet.now());
            report.is_unacknowledged = self.record(id, Event::DeliveryStarted).await.is_ok();
        }
    }
}

impl Agent {
    /// Acknowledges the response of an order with `defers_ack`, so that the same call is a new purchase. This process
    /// knows at once, and the ledger when the future completes.
    pub fn ack(&self, report: &Report) -> impl Future<Output = Result<()>> + use<> {
        self.record_ack(report, |_, _, _| Ok(true))
    }

    /// Reverses an acknowledgement, since the agent had cancelled the call.
    pub async fn nack(&self, payment_id: &str) -> Result<()> {
        if let Some(entry) = self.account.find_payment(payment_id).await?.filter(|entry| entry.key.agent == *self.name)
        {
            self.account.record(entry.id(), Event::Nacked).await?;
        }
        Ok(())
    }

    /// [`Self::ack`], for a call that the agent may cancel by its id in any process.
    pub fn ack_unless_cancelled(
        &self,
        report: &Report,
        call_id: &str,
        began: Timestamp,
    ) -> impl Future<Output = Result<()>> + use<> {
        let call = self.call(call_id);
        self.record_ack(report, move |db, payment_id, now| {
            calls::record_end(db, &call, payment_id, now)?;
            Ok(!calls::is_cancelled_since(db, &call, began)?)
        })
    }

    /// Leaves this call's response unacknowledged, whether or not it has been written yet. It stops no work, since
    /// another client of the same agent may use the same id.
    pub async fn cancel_call(&self, call_id: &str) -> Result<()> {
        let (call, now) = (self.call(call_id), self.wallet().now());
        let cancel = move |tx: &mut AccountTx<'_>| {
            for payment in calls::list_payments_since(tx, &call, now - CANCELLATION_WINDOW)? {
                payments::apply(tx, &payment, Event::Nacked, now)?;
            }
            calls::record_end(tx, &call, calls::CANCELLED, now)
        };
        Ok(self.wallet().store.with_account(self.account.id, Durability::Buffered, cancel).await?)
    }

    fn call(&self, id: &str) -> Call {
        Call { account: self.account.id, agent: self.name.to_string(), id: hash_secret(id) }
    }

    /// Records the acknowledgement of `report`, if `is_received` returns true in the same transaction.
    fn record_ack<Check>(&self, report: &Report, is_received: Check) -> impl Future<Output = Result<()>> + use<Check>
    where
        Check: FnOnce(&mut dyn Db, &str, Timestamp) -> store::Result<bool> + Send + 'static,
    {
        let shown = report.payment.as_ref().filter(|entry| report.is_unacknowledged && entry.agent == *self.name);
        let (wallet, account, id) = (self.wallet().clone(), self.account.id, shown.map(|entry| entry.id.clone()));
        if let Some(id) = &id {
            wallet.pending_deliveries.0.lock().remove(id);
        }
        async move {
            let (Some(id), now) = (id, wallet.now()) else { return Ok(()) };
            let record = move |tx: &mut AccountTx<'_>| {
                if is_received(tx, &id, now)? {
                    payments::apply(tx, &id, Event::Acknowledged, now)?;
                }
                Ok(())
            };
            Ok(wallet.store.with_account(account, Durability::Buffered, record).await?)
        }
    }

    /// For a caller that consumes the response itself.
    pub(crate) async fn ack_and_return(&self, report: Report) -> Report {
        self.ack(&report).await.ok();
        report
    }
}
