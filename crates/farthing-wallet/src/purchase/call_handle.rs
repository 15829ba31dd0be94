//! State shared by a call and the task that does its work.
//!
//! One lock orders cancellation and authorization: either the call is cancelled first and nothing is committed for
//! it, or the payment is recorded here first and the caller learns of it.

use std::sync::Arc;

use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(super) struct CallHandle {
    progress: Mutex<Progress>,
    cancelled: CancellationToken,
}

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The purchase that the call belongs to.
    pub payment_id: Option<String>,
    /// Whether this call created the purchase, or signed for it when no other payment was live.
    pub is_own: bool,
    /// The purchase whose lease the task holds.
    lease: Option<String>,
}

pub(super) fn cancelled_error() -> Rejection {
    Rejection::new(Reason::Unreachable, "The call ended before anything was signed.")
}

impl CallHandle {
    pub fn get_progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    pub fn is_waiting(&self) -> bool {
        !self.cancelled.is_cancelled()
    }

    pub async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    pub fn cancel(&self) {
        let _guard = self.progress.lock();
        self.cancelled.cancel();
    }

    pub fn cancel_on_drop(self: &Arc<Self>) -> impl Drop + use<> {
        struct CancelOnDrop(Arc<CallHandle>);

        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        CancelOnDrop(self.clone())
    }

    pub fn join(&self, payment_id: &str) {
        self.progress.lock().payment_id = Some(payment_id.to_owned());
    }

    /// Binds the call to a payment that is about to be committed. Returns false if the call is already cancelled.
    pub fn bind_unless_cancelled(&self, payment_id: &str, is_own: bool) -> bool {
        let mut progress = self.progress.lock();
        if self.is_waiting() {
            progress.payment_id = Some(payment_id.to_owned());
            progress.is_own |= is_own;
        }
        self.is_waiting()
    }

    pub fn get_lease(&self) -> Option<String> {
        self.progress.lock().lease.clone()
    }

    pub fn set_lease(&self, payment_id: Option<&str>) {
        self.progress.lock().lease = payment_id.map(str::to_owned);
    }
}
