//! The purchase flow. It knows no protocol and no chain. `farthing_core::retry` decides which step is next.
//!
//! ```text
//! deduplicate     find the purchase that this call belongs to; report it if it is finished
//! probe           send the request unpaid, in a session or signed in; report it if there is no paywall
//! select_offer    pick the cheapest offer that the wallet can pay
//! sign            sign it in memory
//! authorize       one durable transaction: deduplicate again, evaluate the policy, store the signature
//! send            send the paid request; without a response, query the chain
//! store_response  one durable transaction
//! build_report    the caller acknowledges the report once it has passed it on
//! ```
//!
//! A purchase runs in its own task. Once it is authorized, cancelling the call does not stop it. Large futures are
//! boxed, so that a purchase that waits for a slow seller uses little memory.

mod authorize;
mod browser;
mod build_report;
mod call_handle;
mod deduplicate;
mod details;
mod lease;
mod order;
mod owner;
mod probe;
mod recovery_record;
mod recovery_record_v1;
mod rejection;
mod select_offer;
mod send;
mod sign;
mod store_response;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::payment::{Event, PurchaseKey, State};
use farthing_core::retry::{self, Action, CallState, Recovery, SendOutcome};
use farthing_core::{Payment, Reason, Terms};
use serde_json::Value;
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio::time::{sleep, timeout};

use self::authorize::Authorization;
pub use self::browser::BrowserDraft;
use self::call_handle::CallHandle;
use self::deduplicate::CallIdentity;
pub(crate) use self::deduplicate::key_conflict_error;
pub use self::details::{Details, RequestPreview};
use self::lease::renew_lease;
pub(crate) use self::order::check_request_key;
pub use self::order::{Access, Order};
use self::probe::ProbeResult;
use self::recovery_record::{RecoveryRecord, SignedRequest};
pub use self::rejection::PurchaseReference;
use self::sign::SignedPayment;
use crate::chain_time::get_chain_time;
use crate::session::complete_session;
use crate::{Account, Agent, Report, Result, StoredResponse};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Agent {
    /// Makes a call, and pays if it is asked to. Dropping the future cancels whatever has not been signed.
    pub async fn purchase(&self, order: Order) -> Report {
        if let Err(rejection) = order.validate() {
            let target = (!order.dry_run).then_some(order.target);
            return self
                .reject(rejection, PurchaseReference { payment_id: None, request_key: order.request_key, target })
                .await;
        }
        let acks_immediately = !order.defers_ack;
        let session_order = match (&order.access, order.target.get_url()) {
            (Access::PayForSession(terms), Some(url)) => Some((url.clone(), terms.clone())),
            _ => None,
        };
        let purchase = Purchase::new(self.clone(), order);
        let _cancel_if_dropped = purchase.call.cancel_on_drop();
        let mut report = purchase.start().await;
        if session_order.is_some() || report.replayed {
            Box::pin(complete_session(self, &mut report, session_order)).await;
        }
        if acks_immediately { self.ack_and_return(report).await } else { report }
    }

    /// The report of a call that `rejection` rejects before it starts, with the state of the purchase that it refers to.
    pub async fn reject(&self, rejection: Rejection, reference: PurchaseReference) -> Report {
        Box::pin(rejection::report_rejection(self, rejection, reference)).await
    }
}

/// Takes over a purchase whose process has died, and resends its request if that is repeatable.
pub(crate) async fn resume_orphan(account: &Account, payment: &Payment) -> Result<()> {
    let Some(recovery_record) = RecoveryRecord::load(account, payment.id()).await? else { return Ok(()) };
    let mut purchase = Purchase::from_payment(account, payment.clone(), recovery_record.order);
    purchase.call.cancel();
    purchase.start = Start::Orphan(recovery_record.sent.map(Box::new));
    account.wallet.tasks.spawn(purchase.run(oneshot::channel().0));
    Ok(())
}

/// The state of one call while it works on a purchase.
struct Purchase {
    agent: Agent,
    order: Order,
    identity: CallIdentity,
    wait: Duration,
    call: Arc<CallHandle>,
    /// False if the caller is the owner or the reconciler.
    is_for_agent: bool,
    start: Start,
    /// The ledger's payment, as last read.
    payment: Option<Payment>,
    /// The payment's signed request, once this call has signed or loaded it.
    sent: Option<Arc<SignedRequest>>,
    /// Held from signing until the seller responds, for sequential payments.
    nonce_guard: Option<OwnedMutexGuard<()>>,
    /// The price that the seller asks now.
    terms: Option<Terms>,
    response: Option<StoredResponse>,
    session_id: Option<String>,
    /// Why a payment that was sent has no response.
    explanation: Option<String>,
}

/// The first step.
enum Start {
    /// Deduplication, for an agent's or the owner's call.
    Call,
    /// Resending the request of a process that has died.
    Orphan(Option<Box<SignedRequest>>),
    /// Authorizing a payment that the owner's browser wallet has signed.
    Signed(Box<(PurchaseKey, SignedPayment)>),
}

/// How a call ends without an error.
enum PurchaseResult {
    /// The ledger's payment has the result.
    Recorded,
    Free {
        response: StoredResponse,
        is_useful: bool,
    },
    Quote {
        input: Option<Value>,
        rejection: Option<Rejection>,
    },
}

impl Purchase {
    fn new(agent: Agent, order: Order) -> Self {
        Self {
            identity: CallIdentity::of(&agent, &order),
            wait: order.wait.unwrap_or(agent.wallet().settings.wait),
            agent,
            order,
            call: Arc::default(),
            is_for_agent: true,
            start: Start::Call,
            payment: None,
            sent: None,
            nonce_guard: None,
            terms: None,
            response: None,
            session_id: None,
            explanation: None,
        }
    }

    /// Continues `payment` for the owner or the reconciler. Its agent has yet to acknowledge the response.
    fn from_payment(account: &Account, payment: Payment, order: Order) -> Self {
        let mut purchase = Self { is_for_agent: false, ..Self::new(account.agent(&payment.key.agent), order) };
        purchase.identity.begin_at(payment.key.sequence_number);
        purchase.call.join(payment.id());
        purchase.payment = Some(payment);
        purchase
    }

    /// Spawns the task, and waits for its report for up to `wait`.
    fn start(self) -> impl Future<Output = Report> {
        let timeout_reporter = self.create_timeout_reporter();
        let (wallet, wait) = (self.agent.wallet().clone(), self.wait);
        let (sender, receiver) = oneshot::channel();
        wallet.tasks.spawn(self.run(sender));
        async move {
            match timeout(wait, receiver).await {
                Ok(Ok(report)) => report,
                _ => timeout_reporter.report().await,
            }
        }
    }

    async fn run(mut self, reply: oneshot::Sender<Report>) {
        let (account, call) = (self.agent.account.clone(), self.call.clone());
        let result = tokio::select! {
            biased;
            result = Box::pin(self.run_steps()) => Some(result),
            () = renew_lease(&account, &call) => None,
            () = account.wallet.closed.cancelled() => None,
        };
        match result {
            Some(result) => Box::pin(self.send_report(result, reply)).await,
            // An interrupted commit may still succeed, so `payment` is not reported. Without a reply, the caller reads
            // the ledger under its lock.
            None => self.release_lease().await,
        }
    }

    async fn run_steps(&mut self) -> Result<PurchaseResult> {
        let mut has_waited = false;
        match std::mem::replace(&mut self.start, Start::Call) {
            Start::Orphan(sent) => return self.take_over_orphan(sent).await,
            Start::Signed(signed) => match Box::pin(self.authorize_owner_signed(signed.0, signed.1)).await? {
                Authorization::Signed => return self.send_payment().await.map(|_| PurchaseResult::Recorded),
                Authorization::ApprovalRequired | Authorization::Recovered | Authorization::Conflict => {
                    has_waited = true
                }
            },
            Start::Call if self.payment.is_none() && self.may_have_payment() => self.find_at_start().await?,
            Start::Call => {}
        }
        let mut poll_interval = MIN_POLL_INTERVAL;
        loop {
            let wallet = self.agent.wallet();
            let is_unstored = |payment: &Payment| wallet.unstored_responses.lock().contains_key(payment.id());
            let call = CallState {
                is_dry_run: self.order.dry_run,
                has_waited,
                has_unstored_response: self.payment.as_ref().is_some_and(is_unstored),
            };
            let step = match retry::next_action(call, self.payment.as_ref(), wallet.now()) {
                Action::Buy => self.buy_unless_duplicate_has_paid().await?,
                Action::Resume => self.resume().await?,
                Action::Report => Some(PurchaseResult::Recorded),
                Action::Wait => {
                    self.run_unless_cancelled(sleep(poll_interval)).await?;
                    poll_interval = (poll_interval * 2).min(MAX_POLL_INTERVAL);
                    self.reload().await?;
                    None
                }
            };
            match step {
                Some(result) => return Ok(result),
                None => has_waited = true,
            }
            self.release_lease().await;
        }
    }

    /// A dry run belongs to a purchase only by its key, and a fetch in a session to none.
    fn may_have_payment(&self) -> bool {
        !matches!(self.order.access, Access::Session(_)) && (!self.order.dry_run || self.order.request_key.is_some())
    }

    /// A call that fails must not report `paid: false` if a concurrent identical call has paid.
    async fn buy_unless_duplicate_has_paid(&mut self) -> Result<Option<PurchaseResult>> {
        let ended = self.buy().await;
        let has_failed =
            matches!(ended, Err(crate::Error::Rejected(_)) | Ok(Some(PurchaseResult::Free { is_useful: false, .. })));
        if has_failed && self.may_have_payment() && self.get_live_payment().is_none() && self.call.is_waiting() {
            self.find().await?;
            if self.get_live_payment().is_some() {
                return Ok(None);
            }
        }
        ended
    }

    /// Probes, signs and sends. `None` means that another call committed first, and this one must wait for it.
    async fn buy(&mut self) -> Result<Option<PurchaseResult>> {
        let mut may_retry = true;
        loop {
            let (paywall, resolved_target) = match self.send_unpaid_request().await? {
                ProbeResult::Paywall(paywall, resolved_target) => (paywall, resolved_target),
                ProbeResult::Success(response) => return Ok(Some(self.accept_free_response(response).await)),
                ProbeResult::Failure(response) => return Ok(Some(Box::pin(self.accept_free_failure(response)).await)),
            };
            if matches!(self.order.access, Access::Session(_)) {
                let message =
                    "The seller asks for payment in spite of the session. Nothing was paid; x402_pay would pay.";
                return Err(Rejection::new(Reason::PaymentRequired, message).into());
            }
            if self.order.dry_run {
                return self.quote(*paywall).await.map(Some);
            }
            let committed = Box::pin(self.sign_and_authorize(&paywall, resolved_target)).await;
            self.nonce_guard.take_if(|_| !matches!(committed, Ok(Authorization::Signed)));
            match committed? {
                Authorization::Signed => {}
                Authorization::ApprovalRequired | Authorization::Recovered => {
                    return Ok(Some(PurchaseResult::Recorded));
                }
                Authorization::Conflict => return Ok(None),
            }
            let send_outcome = self.send_payment().await?;
            let should_sign_again = self
                .payment
                .as_ref()
                .zip(self.sent.as_ref())
                .is_some_and(|(payment, sent)| retry::should_sign_after_refusal(payment, sent.retry, send_outcome));
            if !(should_sign_again && std::mem::take(&mut may_retry)) {
                return Ok(Some(PurchaseResult::Recorded));
            }
        }
    }

    /// Resumes a signed payment that has no response. It signs again only if the stored request cannot succeed.
    async fn resume(&mut self) -> Result<Option<PurchaseResult>> {
        let Some(payment) = self.payment.clone() else { return Ok(None) };
        let now = self.agent.wallet().clock.now();
        let Some(sent) = RecoveryRecord::load(&self.agent.account, payment.id())
            .await?
            .and_then(|recovery_record| recovery_record.sent)
        else {
            return self.reload().await.map(|()| Some(PurchaseResult::Recorded));
        };
        let (outcome, profile) = (payment.get_outcome(now), sent.retry);
        if !retry::is_recoverable(outcome, profile) {
            return Ok(Some(PurchaseResult::Recorded));
        }
        if payment.state == State::Pending {
            self.check_max_usd(sent.amount)?;
        }
        if !self.acquire_lease().await? {
            return Ok(None);
        }
        self.sent = Some(Arc::new(sent));
        let chain_time = match self.agent.wallet().chain(payment.terms.network) {
            Some(chain) => get_chain_time(&self.agent.account, chain, None, self.wait).await.signing_time,
            None => now,
        };
        let send_outcome = match retry::choose_recovery(outcome, profile, chain_time) {
            Recovery::Resend => self.send_payment().await?,
            Recovery::QueryChain => Box::pin(self.recover_response(SendOutcome::Failed)).await?,
        };
        match &self.payment {
            Some(payment) if retry::should_sign_after_recovery(payment, profile, send_outcome, chain_time) => {
                self.buy().await
            }
            _ => Ok(Some(PurchaseResult::Recorded)),
        }
    }

    async fn take_over_orphan(&mut self, sent: Option<Box<SignedRequest>>) -> Result<PurchaseResult> {
        self.sent = sent.map(Arc::from);
        if self.acquire_lease().await? && self.is_repeatable() {
            self.send_payment().await?;
        }
        Ok(PurchaseResult::Recorded)
    }

    /// Applies `event` to the payment. Returns whether the transition was valid.
    async fn record(&mut self, event: Event) -> Result<bool> {
        let Some(payment) = &mut self.payment else { return Ok(false) };
        let applied = self.agent.account.record(payment.id(), event).await?;
        *payment = applied.payment;
        Ok(applied.took_effect)
    }

    async fn reload(&mut self) -> Result<()> {
        if let Some(payment) = &self.payment {
            self.payment = self.agent.account.find_payment(payment.id()).await?;
        }
        Ok(())
    }

    /// Runs `work` until the call is cancelled or the wallet starts closing.
    async fn run_unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.call.cancelled() => Err(call_handle::cancelled_error().into()),
            () = self.agent.wallet().closing.cancelled() => Err(Rejection::new(Reason::Unreachable, "farthing is shutting down. Repeat the call.").into()),
            done = work => Ok(done),
        }
    }

    /// The payment, if it has settled or still can.
    fn get_live_payment(&self) -> Option<&Payment> {
        self.payment.as_ref().filter(|payment| payment.get_paid() != Some(false))
    }
}
