//! Builds the report of a call that has ended or timed out.

use std::sync::Arc;
use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::{Outcome, Payment, Reason};
use farthing_store::{AccountTx, Db, Durability, StoreError, responses};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::call_handle::CallHandle;
use super::deduplicate::CallIdentity;
use super::{Purchase, PurchaseResult};
use crate::response::FREE_RESPONSE_LIFETIME;
use crate::{Account, Error, Report, Result, StoredResponse};

/// How long a call that has timed out waits to read its payment.
const FINAL_READ_TIMEOUT: Duration = Duration::from_secs(3);

impl Purchase {
    pub(super) async fn send_report(mut self, result: Result<PurchaseResult>, reply: oneshot::Sender<Report>) {
        self.release_lease().await;
        let now = self.agent.wallet().now();
        let has_offered =
            self.response.is_some() && self.payment.as_ref().is_some_and(|payment| payment.is_awaiting_ack(now));
        let report = match result {
            Ok(result) => self.report(result).await,
            Err(error) => Err(error),
        };
        let mut report = report.unwrap_or_else(|error| self.report_rejection(error));
        report.replayed = self.payment.is_some() && report.payment.is_some() && !self.call.get_progress().is_own;
        report.resource.get_or_insert_with(|| self.order.target.get_resource());
        report.session_id = self.session_id.take();

        if self.is_awaited() && !has_offered {
            self.agent.account.begin_delivery(&mut report).await;
        }
        reply.send(report).ok();
    }

    /// Whether the agent waits for this call's report.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_for_agent && self.call.is_waiting()
    }

    async fn report(&mut self, result: PurchaseResult) -> Result<Report> {
        let account = &self.agent.account;
        match (result, &self.payment) {
            (PurchaseResult::Free { response, is_useful }, _) => self.report_free(response, is_useful).await,
            (PurchaseResult::Quote { input, rejection }, _) => {
                let describe_next_step = || match self.terms {
                    Some(_) => "Nothing was paid. Repeat the call without dry_run to buy.".to_owned(),
                    None => "This is an MCP server. Pass one of its tools as `tool`, with the arguments as `body`."
                        .to_owned(),
                };
                let (reason, message) = rejection.map_or_else(
                    || (None, describe_next_step()),
                    |rejection| (Some(rejection.reason), rejection.message),
                );
                let mut quote = Report {
                    reason,
                    message: Some(message),
                    terms: self.terms.take(),
                    input,
                    paid: Some(false),
                    ..Report::new(Outcome::Quote)
                };
                if reason.map(Reason::outcome) == Some(Outcome::NeedsApproval) {
                    quote.add_message("The call without dry_run asks the owner.");
                }
                Ok(quote)
            }
            (PurchaseResult::Recorded, Some(payment)) => Ok(account.report(payment, self.response.take(), 0).await),
            (PurchaseResult::Recorded, None) => Err(super::call_handle::cancelled_error().into()),
        }
    }

    /// A free response is stored only if it has more pages.
    async fn report_free(&self, response: StoredResponse, is_useful: bool) -> Result<Report> {
        let account = &self.agent.account;
        let mut report = account.report_free(response, is_useful, 0).await?;
        if let Some(response) = report.response.clone().filter(|_| report.next_offset.is_some()) {
            report.payment_id = Some(response.id.clone());
            let (id, now) = (account.id, account.wallet.now());
            let put = move |db: &mut dyn Db| {
                responses::delete_expired(db, now)?;
                responses::evict_free(db, id, response.size)?;
                response.store(db, id, Some(now + FREE_RESPONSE_LIFETIME))
            };
            account.wallet.store.write(Durability::Buffered, put).await?;
        }
        if self.order.dry_run && is_useful {
            report.add_message("The seller asked for no payment, so it has carried out this request, free of charge.");
        }
        Ok(report)
    }

    pub(super) fn create_timeout_reporter(&self) -> TimeoutReporter {
        TimeoutReporter {
            identity: self.identity.clone(),
            may_have_payment: self.may_have_payment(),
            call: self.call.clone(),
            resource: self.order.target.get_resource(),
            wait: self.wait,
            is_for_agent: self.is_for_agent,
        }
    }

    fn report_rejection(&mut self, error: Error) -> Report {
        // A commit that failed on a full disk wrote nothing. After any other failure it may have.
        let is_definite = self.identity.has_begun() && matches!(error, Error::Store(StoreError::Full));
        let mut report = build_rejected_report(error.into(), self.payment.as_ref(), &self.agent.account);
        if report.reason == Some(Reason::StoreUnavailable) && self.get_live_payment().is_none() {
            report.paid = is_definite.then_some(false);
        }
        if report.outcome != Outcome::Pending {
            report.terms = self.terms.take().or(report.terms);
        }
        report
    }
}

/// The report of a rejected call. Its `paid` is that of `payment`.
fn build_rejected_report(rejection: Rejection, payment: Option<&Payment>, account: &Account) -> Report {
    let Some(payment) = payment else { return Report::without_purchase(rejection) };
    let mut report = Report::of(payment, account.wallet.clock.now());
    let is_callers_error = matches!(rejection.reason, Reason::OverMaxUsd | Reason::RequestKeyConflict);
    if payment.get_paid() == Some(false) || is_callers_error || payment.is_delivered() {
        return report.with_rejection(rejection);
    }
    report.message = Some(format!("{} {}", rejection.message, report.message.unwrap_or_default()));
    report
}

/// Reports a call that has timed out while its task continues.
pub(super) struct TimeoutReporter {
    identity: CallIdentity,
    may_have_payment: bool,
    call: Arc<CallHandle>,
    resource: String,
    wait: Duration,
    is_for_agent: bool,
}

impl TimeoutReporter {
    /// If nothing is signed by now, nothing will be.
    pub async fn report(self) -> Report {
        self.call.cancel();
        let progress = self.call.get_progress();
        let unknown = || {
            Report {
            message: Some("The ledger is slow to say where this purchase stands. Repeat this call unchanged: that never pays twice.".into()),
            payment_id: progress.payment_id.clone(),
            ..Report::new(Outcome::Pending)
        }
        };
        let read_payment = Box::pin(self.read_payment(progress.payment_id.clone(), progress.is_own));
        let report = timeout(FINAL_READ_TIMEOUT, read_payment).await.ok().and_then(Result::ok).unwrap_or_else(unknown);
        Report { replayed: report.payment.is_some() && !progress.is_own, resource: Some(self.resource), ..report }
    }

    async fn read_payment(&self, joined: Option<String>, is_own: bool) -> Result<Report> {
        let account = &self.identity.agent.account;
        let seconds = self.wait.as_secs();
        let message = match account.wallet.closed.is_cancelled() {
            true => "farthing is shutting down, and nothing was signed. Repeat the call.".into(),
            false => format!("No response within {seconds} s, and nothing was signed. Check the URL, or try again."),
        };
        let stalled = Rejection::new(Reason::Unreachable, message);
        if !self.may_have_payment {
            return Ok(Report::without_purchase(stalled));
        }
        // Reading under the lock waits for a commit that is in progress.
        let (identity, id, now) = (self.identity.clone(), account.id, account.wallet.clock.now());
        let read = move |tx: &mut AccountTx<'_>| identity.find(tx, joined.as_deref(), now);
        match account.wallet.store.with_account(id, Durability::Buffered, read).await?.joined {
            Some(payment) if payment.key.fingerprint != self.identity.fingerprint => {
                Ok(build_rejected_report(super::key_conflict_error(), Some(&payment), account))
            }
            Some(payment) if is_own || !payment.can_restart() => {
                let mut report = account.report(&payment, None, 0).await;
                if self.is_for_agent {
                    account.begin_delivery(&mut report).await;
                }
                Ok(report)
            }
            payment => Ok(build_rejected_report(stalled, payment.as_ref(), account)),
        }
    }
}
