//! A server's periodic tasks.

use std::time::Duration;

use farthing_core::payment::LEASE;
use farthing_core::time::{HOUR, MINUTE};
use farthing_store::{Durability, calls, payments, responses};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{Result, Wallet, outbox, purchase};

/// The delay between batches, which keeps within a public RPC's rate limit.
const RECONCILE_INTERVAL: Duration = Duration::from_secs(2);
const REBROADCAST_INTERVAL: Duration = Duration::from_secs(4);

impl Wallet {
    /// Reconciles, rebroadcasts, resumes purchases whose process has died and deletes expired rows, until the wallet
    /// closes.
    pub fn start_background_tasks(&self) {
        let wallet = self.clone();
        self.tasks.spawn(async move {
            let chains = wallet
                .chains
                .iter()
                .map(|chain| run_periodically(RECONCILE_INTERVAL, || wallet.reconcile_due_on(&**chain)));
            let outboxes = wallet
                .chains
                .iter()
                .map(|chain| run_periodically(REBROADCAST_INTERVAL, || outbox::rebroadcast_pending(&wallet, chain)));
            let work = async {
                tokio::join!(
                    join_all(chains),
                    join_all(outboxes),
                    run_periodically(LEASE / 3, || wallet.evict_replaced_accounts()),
                    run_periodically(LEASE / 3, || wallet.resume_orphans()),
                    run_periodically(MINUTE, || wallet.delete_old_calls()),
                    run_periodically(HOUR, || wallet.delete_expired_responses()),
                    run_periodically(MINUTE, || wallet.sync_database_clock())
                )
            };
            wallet.closing.run_until_cancelled(work).await;
        });
    }

    /// It calls no chain, so a slow RPC does not hold it up.
    async fn resume_orphans(&self) -> Result<()> {
        let (workspace, now) = (self.settings.workspace.clone(), self.clock.now());
        let orphans = self.store.read(move |db| payments::list_orphans(db, &workspace, now)).await?;
        for (account, payment) in orphans.iter().filter(|(_, payment)| self.chain(payment.terms.network).is_some()) {
            let resume = async { purchase::resume_orphan(&self.get_account_by_id(*account).await?, payment).await };
            if let Err(error) = resume.await {
                tracing::warn!("{} cannot be resumed: {error}", payment.id());
            }
        }
        Ok(())
    }

    async fn sync_database_clock(&self) -> Result<()> {
        if let Some(time) = self.store.get_time().await? {
            self.clock.synchronize(Some(time));
        }
        Ok(())
    }

    /// Deletes the records that are older than any running call.
    async fn delete_old_calls(&self) -> Result<()> {
        let time = self.clock.now() - self.settings.wait - 2 * MINUTE;
        Ok(self.store.write(Durability::Buffered, move |db| calls::delete_before(db, time)).await?)
    }

    async fn delete_expired_responses(&self) -> Result<()> {
        let now = self.clock.now();
        while !self.store.write(Durability::Buffered, move |db| responses::delete_expired(db, now)).await?.is_empty() {}
        Ok(())
    }
}

async fn run_periodically<Work: Future<Output = Result<()>>>(period: Duration, work: impl Fn() -> Work) {
    // A process that has just started serves its first call before this.
    sleep(RECONCILE_INTERVAL).await;
    loop {
        if let Err(error) = work().await {
            tracing::warn!("background work is put off: {error}");
        }
        sleep(period).await;
    }
}
