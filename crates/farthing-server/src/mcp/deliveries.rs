//! Acknowledges a paid response only once its reply is written, and only if the call was not cancelled.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use farthing_core::Timestamp;
use farthing_wallet::{Agent, Report};
use futures_util::TryFutureExt;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio::sync::RwLock;

/// A cancellation that races with its reply refers to one of the most recent replies.
const MAX_WRITTEN_REPLIES: usize = 2048;

#[derive(Clone)]
pub(crate) struct PendingDeliveries(Arc<Shared>);

struct Shared {
    agent: Agent,
    pending: Mutex<HashMap<RequestId, Box<Report>>>,
    /// The request id and payment id of each written reply.
    written: Mutex<VecDeque<(RequestId, String)>>,
    discard_lock: RwLock<()>,
}

impl PendingDeliveries {
    pub(super) fn new(agent: Agent) -> Self {
        let (pending, written, discard_lock) = Default::default();
        Self(Arc::new(Shared { agent, pending, written, discard_lock }))
    }

    pub(super) fn register_reply(&self, id: RequestId, report: Box<Report>) {
        if report.is_unacknowledged {
            self.0.pending.lock().insert(id, report);
        }
    }

    /// The reply to this request has been written to standard output.
    pub(super) async fn acknowledge(&self, id: RequestId) {
        let Some(report) = self.0.pending.lock().remove(&id) else { return };
        {
            let mut written = self.0.written.lock();
            written.truncate(MAX_WRITTEN_REPLIES - 1);
            written.push_front((id, report.payment_id.clone().unwrap_or_default()));
        }
        let _read_guard = self.0.discard_lock.read().await;
        self.0.agent.ack(&report).await.unwrap_or_else(log_store_error);
    }

    /// The host on standard input will drop the reply to this request, even if that is on its way.
    pub(super) async fn cancel_reply(&self, id: &RequestId) {
        let was_pending = self.0.pending.lock().remove(id).is_some();
        let written_payment_id =
            self.0.written.lock().iter().find(|(written, _)| written == id).map(|(_, paid)| paid.clone());
        if let Some(payment_id) = written_payment_id.filter(|_| !was_pending) {
            let _write_guard = self.0.discard_lock.write().await;
            self.0.agent.nack(&payment_id).await.unwrap_or_else(log_store_error);
        }
    }

    /// Waits for the cancellations that came before this call, which may be the repeat of one of them.
    pub(super) async fn wait_for_cancellations(&self) {
        drop(self.0.discard_lock.read().await);
    }

    /// Every reply to an HTTP request has been written. Its cancellation may have gone to another replica.
    pub(crate) fn acknowledge_all(self, start_time: Timestamp) {
        for (id, report) in self.0.pending.lock().drain() {
            tokio::spawn(
                self.0.agent.ack_unless_cancelled(&report, &id.to_string(), start_time).unwrap_or_else(log_store_error),
            );
        }
    }
}

fn log_store_error(error: farthing_wallet::Error) {
    tracing::warn!("cannot store the acknowledgement state of a response: {error}");
}
