//! Deduplicates concurrent checks of the store.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

/// The in-flight check of the store. Concurrent probes share it, so that they use one connection in total.
#[derive(Default)]
pub struct HealthCheck(Arc<Mutex<Option<Shared<BoxFuture<'static, bool>>>>>);

impl HealthCheck {
    /// Joins the in-flight check, or else starts `check`.
    pub fn join_or_start(&self, check: impl Future<Output = bool> + Send + 'static) -> impl Future<Output = bool> {
        let in_flight = self.0.clone();
        // A separate task, so that probes that disconnect cannot accumulate abandoned queries.
        let start = || {
            let task = tokio::spawn(check.inspect(move |_| *in_flight.lock() = None));
            task.map(|is_up| is_up.unwrap_or(false)).boxed().shared()
        };
        self.0.lock().get_or_insert_with(start).clone()
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn concurrent_probes_share_a_check_and_later_ones_start_another() {
        let health_check = HealthCheck::default();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        drop(health_check.join_or_start(receiver.map(Result::unwrap)));
        let joined = health_check.join_or_start(ready(true));
        sender.send(false).unwrap();

        assert!(!joined.await);
        assert!(health_check.join_or_start(ready(true)).await);
    }
}
