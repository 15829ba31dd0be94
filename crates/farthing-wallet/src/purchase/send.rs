//! Sends a payment and stores the response. From here on every failure is ambiguous, a 402 included: only the chain
//! shows whether the seller has settled.

use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::payment::{Event, State};
use farthing_core::retry::{self, SendOutcome};
use farthing_core::text::to_single_line;
use farthing_core::time::CLOCK_TOLERANCE;
use farthing_core::{Payment, Reason, Scheme};
use farthing_protocol::redaction::mask_echoed_credentials;
use farthing_protocol::{Paywall, Receipt, read_problem_detail};
use tokio::time::{sleep, timeout};

use super::probe::ProbeResult;
use super::{Purchase, PurchaseResult};
use crate::target::{CallCredentials, Reply, SellerResponse};
use crate::{Result, StoredResponse, reconcile};

const RESEND_DELAYS: [Duration; 2] = [Duration::from_millis(150), Duration::from_millis(500)];
/// Our RPC may be a block behind the seller's.
const STATUS_RETRY_DELAY: Duration = Duration::from_millis(700);
const RPC_TIMEOUT: Duration = Duration::from_secs(5);
/// Enough for most sellers to settle. A slower one must not block the other sequential payments.
const NONCE_GUARD_TIMEOUT: Duration = Duration::from_secs(5);
const PAYMENT_REQUIRED: u16 = 402;
const MAX_REFUSAL_CHARS: usize = 300;

impl Purchase {
    /// Sends the stored signed request, with automatic resends where they are allowed.
    pub(super) async fn send_payment(&mut self) -> Result<SendOutcome> {
        if self.payment.as_ref().is_some_and(|payment| payment.terms.scheme == Scheme::Transfer) {
            return Box::pin(self.send_transfer()).await;
        }
        let closing = self.agent.wallet().closing.clone();
        let mut send_outcome = match self.nonce_guard.take() {
            None => self.send_once().await?,
            Some(guard) => {
                tokio::select! { sent = self.send_once() => sent?, never = release_after_timeout(guard) => match never {} }
            }
        };
        for delay in RESEND_DELAYS {
            if !retry::should_resend(send_outcome, self.is_repeatable())
                || closing.run_until_cancelled(sleep(delay)).await.is_none()
            {
                break;
            }
            send_outcome = self.send_once().await?;
        }
        match send_outcome {
            SendOutcome::Delivered => Ok(send_outcome),
            _ => Box::pin(self.recover_response(send_outcome)).await,
        }
    }

    /// Whether running the seller's handler twice has no further effect.
    pub(super) fn is_repeatable(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| {
            sent.retry.is_idempotent || sent.resolved_target.as_ref().unwrap_or(&self.order.target).is_safe()
        })
    }

    /// After a send without a response: queries the settlement status, and signs in if the payment has settled.
    pub(super) async fn recover_response(&mut self, send_outcome: SendOutcome) -> Result<SendOutcome> {
        self.query_settlement().await?;
        if self.is_pending() && send_outcome == SendOutcome::Refused {
            self.explanation = self.diagnose_refusal().await.or(self.explanation.take());
        }
        if self.is_pending() && self.run_unless_cancelled(sleep(STATUS_RETRY_DELAY)).await.is_ok() {
            self.query_settlement().await?;
        }
        // Signing in runs the handler again, so a request that is not repeatable waits for the caller's repeat.
        let may_recover = self.sent.as_ref().is_some_and(|sent| sent.retry.offers_sign_in)
            && self.payment.as_ref().is_some_and(|payment| payment.state == State::Settled && !payment.is_delivered())
            && (self.is_repeatable() || !self.call.get_progress().is_own);
        if may_recover
            && let Some(Ok((ProbeResult::Success(response), _))) =
                self.agent.wallet().closing.run_until_cancelled(self.send_with_credentials()).await
        {
            self.store_response(response, None).await;
            return Ok(SendOutcome::Delivered);
        }
        Ok(send_outcome)
    }

    pub(super) fn is_pending(&self) -> bool {
        self.payment.as_ref().is_some_and(Payment::is_unresolved)
    }

    async fn send_once(&mut self) -> Result<SendOutcome> {
        let (Some(payment), Some(sent)) = (&self.payment, self.sent.clone()) else { return Ok(SendOutcome::Failed) };
        let credentials =
            CallCredentials { payment: Some((&sent.credential, payment.terms.network)), ..CallCredentials::default() };
        let original = &self.order.target;
        let SellerResponse { reply, receipt, .. } =
            match sent.resolved_target.as_ref().unwrap_or(original).call(&self.agent, original, credentials).await {
                Ok(response) => response,
                Err(failure) => return Ok(self.record_send_failure(&failure.rejection, failure.not_sent)),
            };
        let mut clock_lag = None;
        let (send_outcome, status, seller_text) = match reply {
            Reply::Success(response) => {
                let transaction = receipt.filter(|receipt| receipt.success).and_then(|receipt| receipt.transaction);
                self.store_response(response, transaction).await;
                return Ok(SendOutcome::Delivered);
            }
            Reply::Paywall(paywall) => {
                let paywall = paywall.map_or_else(
                    |unreadable| Paywall { seller_message: unreadable.seller_message, ..Paywall::default() },
                    |paywall| *paywall,
                );
                let local_time = self.agent.wallet().now();
                if let Some(lag) = paywall.date.map(|date| date.since(local_time)).filter(|lag| *lag > CLOCK_TOLERANCE)
                    && paywall.date.is_some_and(|date| !sent.retry.is_valid_at(date))
                {
                    clock_lag = Some(lag);
                }
                (SendOutcome::Refused, PAYMENT_REQUIRED, paywall.seller_message)
            }
            Reply::Failure(response) => {
                // Masked before it is truncated, which could cut a credential in two.
                let body = self.mask_credentials_in(&String::from_utf8_lossy(&response.head));
                let seller_text = read_problem_detail(body.as_bytes()).or_else(|| {
                    Some(to_single_line(&body, MAX_REFUSAL_CHARS)).filter(|seller_text| seller_text.len() > "{}".len())
                });
                (
                    if response.status >= 500 {
                        SendOutcome::Transient { not_sent: false }
                    } else {
                        SendOutcome::Failed
                    },
                    response.status,
                    seller_text,
                )
            }
        };
        self.record_failed_response(status, receipt, seller_text).await?;
        if let Some(lag) = clock_lag {
            self.explanation = Some(format!(
                "The payment had expired by the seller's clock, and this machine's clock is {} s behind that. Correct it.",
                lag.as_secs()
            ));
        }
        Ok(send_outcome)
    }

    /// Records only the first failure, since a resend is often refused because the first request settled.
    async fn record_failed_response(
        &mut self,
        status: u16,
        receipt: Option<Receipt>,
        seller_text: Option<String>,
    ) -> Result<()> {
        if self.explanation.is_some() {
            return Ok(());
        }
        self.explanation = Some(match status {
            200..300 => "The tool answered the payment with an error.".into(),
            PAYMENT_REQUIRED => "The seller answered the payment by asking for another.".into(),
            _ => format!("The seller answered the payment with {status}."),
        });
        let (transaction, in_receipt) =
            receipt.map_or((None, None), |receipt| (receipt.transaction, receipt.seller_message));
        let seller_message = in_receipt.or(seller_text).map(|text| self.mask_credentials_in(&text));
        self.record(Event::Sent { status: Some(status), seller_message, transaction }).await.map(drop)
    }

    fn mask_credentials_in(&self, seller_text: &str) -> String {
        match self.order.target.get_request() {
            Some(request) => mask_echoed_credentials(seller_text, &request.url, &request.headers),
            None => seller_text.to_owned(),
        }
    }

    fn record_send_failure(&mut self, rejection: &Rejection, not_sent: bool) -> SendOutcome {
        // The rest of the message advises a caller who has paid nothing.
        let cause = rejection.message.split_inclusive(". ").next().unwrap_or_default();
        self.explanation = Some(cause.trim_end().to_owned());
        if rejection.reason == Reason::Unreachable { SendOutcome::Transient { not_sent } } else { SendOutcome::Failed }
    }

    /// Accepts a response that needed no payment. If a payment is live, it is that payment's response.
    pub(super) async fn accept_free_response(&mut self, response: StoredResponse) -> PurchaseResult {
        if self.get_live_payment().is_none() {
            PurchaseResult::Free { response, is_useful: true }
        } else {
            self.store_response(response, None).await;
            PurchaseResult::Recorded
        }
    }

    pub(super) async fn accept_free_failure(&self, response: StoredResponse) -> PurchaseResult {
        if self.get_live_payment().is_some() {
            return PurchaseResult::Recorded;
        }
        let tools = async {
            if self.order.dry_run {
                self.order.target.list_tools_if_mcp(&self.agent, response.status).await
            } else {
                None
            }
        };
        match self.run_unless_cancelled(tools).await {
            Ok(Some(tools)) => PurchaseResult::Quote { input: Some(tools), rejection: None },
            _ => PurchaseResult::Free { response, is_useful: false },
        }
    }

    /// Queries the status once. An RPC failure proves nothing, and the reconciler retries.
    pub(super) async fn query_settlement(&mut self) -> Result<()> {
        let wallet = self.agent.wallet();
        let question = self.payment.as_ref().and_then(|payment| {
            Some((
                wallet.chain(payment.terms.network)?,
                reconcile::build_settlement_query(payment)?,
                payment.signature_count,
            ))
        });
        let Some((chain, query, signature_count)) = question else { return Ok(()) };
        let status = self
            .with_rpc_timeout(chain.get_settlement_statuses(&[query]))
            .await
            .and_then(|mut statuses| statuses.pop()?.ok());
        if let Some(status) = status {
            self.record(Event::StatusQueried { status, signature_count }).await?;
        }
        Ok(())
    }

    /// Why the seller may have refused, where the chain can tell.
    async fn diagnose_refusal(&self) -> Option<String> {
        let payment = self.payment.as_ref()?;
        let (terms, chain) = (&payment.terms, self.agent.wallet().chain(payment.terms.network)?);
        let (balance, can_receive) = tokio::join!(
            self.with_rpc_timeout(chain.get_balance(&payment.payer)),
            self.with_rpc_timeout(chain.can_receive(&terms.pay_to))
        );
        if let Some(balance) = balance.filter(|balance| balance.usdc < terms.amount) {
            self.agent.account.balances.debit(terms.network, farthing_core::Usdc::MAX);
            return Some(format!(
                "The seller refused the payment, and the wallet has insufficient funds: ${} on {}.",
                balance.usdc, terms.network
            ));
        }
        (can_receive == Some(false))
            .then(|| "The seller refused the payment, and its payee has no USDC token account.".into())
    }

    async fn with_rpc_timeout<T>(&self, call: impl Future<Output = farthing_chain::Result<T>>) -> Option<T> {
        self.agent.wallet().closing.run_until_cancelled(timeout(RPC_TIMEOUT, call)).await?.ok()?.ok()
    }
}

async fn release_after_timeout(guard: tokio::sync::OwnedMutexGuard<()>) -> std::convert::Infallible {
    sleep(NONCE_GUARD_TIMEOUT).await;
    drop(guard);
    std::future::pending().await
}
