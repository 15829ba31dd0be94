//! The lease says which call is working on a purchase. It avoids duplicate work, and safety never depends on it.

use farthing_core::Payment;
use farthing_core::payment::{Event, LEASE};
use tokio::time::sleep;

use super::Purchase;
use super::call_handle::CallHandle;
use crate::{Account, Result};

impl Purchase {
    /// Returns whether this call now holds the lease.
    pub(super) async fn acquire_lease(&mut self) -> Result<bool> {
        let is_acquired = self.record(Event::LeaseAcquired).await?;
        if is_acquired {
            self.call.set_lease(self.payment.as_ref().map(Payment::id));
        }
        Ok(is_acquired)
    }

    /// Releases the lease, if this call holds it. If the write fails, the lease expires.
    pub(super) async fn release_lease(&mut self) {
        let Some(id) = self.call.get_lease() else { return };
        self.call.set_lease(None);
        let released =
            self.agent.account.record(&id, Event::LeaseReleased { explanation: self.explanation.clone() }).await;
        if let (Ok(released), Some(payment)) = (released, self.payment.as_mut().filter(|payment| payment.id() == id)) {
            *payment = released.payment;
        }
    }
}

/// Never returns.
pub(super) async fn renew_lease(account: &Account, call: &CallHandle) {
    loop {
        sleep(LEASE / 3).await;
        if let Some(id) = call.get_lease() {
            account.record(&id, Event::LeaseRenewed).await.ok();
        }
    }
}
