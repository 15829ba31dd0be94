//! The owner's decisions on a purchase that waits. Nothing here is open to an agent.

use std::time::Duration;

use farthing_core::payment::{Event, State};
use farthing_core::{Payment, Reason};
use farthing_store::{Durability, payments};

use super::Purchase;
use super::recovery_record::RecoveryRecord;
use crate::history::payment_not_found;
use crate::{Account, Error, HistoryQuery, Report, Result};

const MAX_LISTED: usize = 1000;

impl Account {
    /// The purchases that wait for a decision, newest first.
    pub async fn list_pending_approvals(&self) -> Result<Vec<Payment>> {
        self.query_payments(
            &HistoryQuery { state: Some(State::AwaitingApproval), ..HistoryQuery::default() },
            MAX_LISTED,
        )
        .await
    }

    /// The newest purchases that are pending or undelivered.
    pub async fn list_unfinished(&self, limit: usize) -> Result<Vec<Payment>> {
        let account = self.id;
        Ok(self.wallet.store.read(move |db| payments::list_unfinished(db, account, limit)).await?)
    }

    /// Agrees to the purchase's terms and makes it at once, outside the caps. Dropping the future does not stop it.
    pub async fn approve(&self, id: &str, wait: Duration) -> Report {
        let (account, id) = (self.clone(), id.to_owned());
        self.run_detached(&id.clone(), wait, async move {
            let (payment, is_approved) = account.decide(&id, Event::Approved).await?;
            match account.resume_as_owner(&payment).await?.filter(|_| is_approved) {
                Some(purchase) => Ok(purchase.start().await),
                None => {
                    Ok(account.report(&account.find_payment(payment.id()).await?.unwrap_or(payment), None, 0).await)
                }
            }
        })
        .await
    }

    /// Closes a purchase that waits. Its request key stays denied. A purchase that has gone ahead is reported as it stands.
    pub async fn deny(&self, id: &str) -> Report {
        match self.decide(id, Event::Withdrawn(Reason::Denied)).await {
            Ok((payment, _)) => self.report(&payment, None, 0).await,
            Err(error) => self.report_error(id, error).await,
        }
    }

    /// Closes a purchase that waits as `lapsed`. Unlike a denial, that does not refuse a repeat of its call.
    pub async fn withdraw(&self, id: &str) -> Result<()> {
        self.decide(id, Event::Withdrawn(Reason::Lapsed)).await.map(drop)
    }

    /// Commits `decision`. Returns the payment, and whether it was still awaiting approval.
    async fn decide(&self, id: &str, decision: Event) -> Result<(Payment, bool)> {
        let payment = self.find_payment(id).await?.ok_or_else(payment_not_found)?;
        let (account, now) = (self.id, self.wallet.now());
        let applied = self
            .wallet
            .store
            .with_account(account, Durability::Synced, move |tx| payments::apply(tx, payment.id(), decision, now))
            .await?;
        Ok((applied.payment, applied.took_effect))
    }

    pub(super) async fn resume_as_owner(&self, payment: &Payment) -> Result<Option<Purchase>> {
        Ok(RecoveryRecord::load(self, payment.id())
            .await?
            .map(|recovery_record| Purchase::from_payment(self, payment.clone(), recovery_record.order)))
    }

    async fn report_error(&self, payment_id: &str, error: Error) -> Report {
        match self.find_payment(payment_id).await {
            Ok(Some(payment)) if !matches!(error, Error::Store(_)) => {
                Report::of(&payment, self.wallet.now()).with_rejection(error.into())
            }
            Ok(None) => Report::without_purchase(error.into()),
            _ => Report::of_unknown_purchase(error.into()),
        }
    }

    /// Runs `work` in its own task, which continues after `wait`.
    pub(super) async fn run_detached(
        &self,
        payment_id: &str,
        wait: Duration,
        work: impl Future<Output = Result<Report>> + Send + 'static,
    ) -> Report {
        match tokio::time::timeout(wait, self.wallet.tasks.spawn(work)).await {
            Ok(Ok(Ok(report))) => report,
            Ok(Ok(Err(error))) => self.report_error(payment_id, error).await,
            _ => Report {
                message: Some("The purchase is under way.".into()),
                ..Report::new(farthing_core::Outcome::Pending)
            },
        }
    }
}
