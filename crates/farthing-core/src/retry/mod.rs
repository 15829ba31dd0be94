//! The retry rules: what a call does next, given its payment and what has happened so far.

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::payment::State;
use crate::signing::NonceSpace;
use crate::{Outcome, Payment, Timestamp};

/// Facilitators reject an authorization that expires sooner than this.
const MIN_REMAINING_LIFETIME: Duration = Duration::from_secs(6);

/// What a call knows beside its payment.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallState {
    pub is_dry_run: bool,
    /// The call has waited for another call's attempt. It reports that attempt, and makes none of its own.
    pub has_waited: bool,
    /// The payment's response is in this process's memory, and not yet in the ledger.
    pub has_unstored_response: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Probe the seller, and pay if it asks.
    Buy,
    /// Another call has the lease, so poll the ledger.
    Wait,
    /// A payment is signed and has no response. See [`choose_recovery`].
    Resume,
    /// Report the payment as it is.
    Report,
}

/// `payment` is that of the purchase which the call has joined.
pub fn next_action(call: CallState, payment: Option<&Payment>, now: Timestamp) -> Action {
    let Some(payment) = payment else { return Action::Buy };
    if call.has_unstored_response || payment.is_delivered() || (call.is_dry_run && !payment.can_restart()) {
        Action::Report
    } else if payment.has_active_lease(now) {
        Action::Wait
    } else if call.has_waited && payment.leased_until.is_none() {
        Action::Report
    } else if payment.can_restart() {
        Action::Buy
    } else if payment.state == State::Void {
        Action::Report
    } else {
        Action::Resume
    }
}

/// The properties of a signed request that decide whether it is sent or signed again.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetryProfile {
    pub expires_at: Timestamp,
    /// Set if every signature of the purchase in this space has the same replay key.
    pub nonce_space: Option<NonceSpace>,
    /// It depends on a counter of the payer's, which another payment may use first.
    pub is_sequential: bool,
    /// The seller declares `payment-identifier`, and so replays its response.
    pub is_idempotent: bool,
    /// The seller accepts Sign-In-With-X from an address that has paid.
    pub offers_sign_in: bool,
}

impl RetryProfile {
    /// Whether a facilitator would accept it at `chain_time`.
    pub fn is_valid_at(self, chain_time: Timestamp) -> bool {
        chain_time + MIN_REMAINING_LIFETIME < self.expires_at
    }
}

/// The result of sending a payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOutcome {
    Delivered,
    /// A transfer has been submitted to the chain.
    Broadcast,
    /// The seller asked for payment again.
    Refused,
    /// There is no response, and the same request may succeed.
    Transient {
        not_sent: bool,
    },
    /// There is no response, and the same request would fail again.
    Failed,
}

/// How a call resumes a signed payment that has no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Send the stored request again.
    Resend,
    /// Read the settlement status, and sign in if the payment has settled.
    QueryChain,
}

/// False if the seller has been paid and offers no way to get the response again.
pub fn is_recoverable(outcome: Outcome, request: RetryProfile) -> bool {
    outcome != Outcome::Undelivered || request.is_idempotent || request.offers_sign_in
}

/// `outcome` is the purchase's, before this call took its lease.
pub fn choose_recovery(outcome: Outcome, request: RetryProfile, chain_time: Timestamp) -> Recovery {
    let can_settle = outcome != Outcome::Undelivered && request.is_valid_at(chain_time);
    if request.is_idempotent || can_settle { Recovery::Resend } else { Recovery::QueryChain }
}

/// Whether a request is sent again without a repeat of the call. Money is safe either way, but the seller's handler
/// must not run twice. `is_repeatable` is true for a safe method or an idempotent seller.
pub fn should_resend(sent: SendOutcome, is_repeatable: bool) -> bool {
    matches!(sent, SendOutcome::Transient { not_sent } if not_sent || is_repeatable)
}

/// Whether a resumed call signs again. Beside a pending payment it may only if the chain accepts just one of the two.
pub fn should_sign_after_recovery(
    payment: &Payment,
    request: RetryProfile,
    sent: SendOutcome,
    chain_time: Timestamp,
) -> bool {
    let is_unusable = sent == SendOutcome::Refused || !request.is_valid_at(chain_time);
    let can_replace = payment.is_unresolved() && request.nonce_space.is_some() && is_unusable;
    sent != SendOutcome::Delivered && (payment.can_restart() || can_replace)
}

/// Whether a call whose own new payment was refused signs once more: the payment is proven failed, or it lost a race
/// for the payer's counter.
pub fn should_sign_after_refusal(payment: &Payment, request: RetryProfile, sent: SendOutcome) -> bool {
    sent == SendOutcome::Refused && (payment.can_restart() || (payment.is_unresolved() && request.is_sequential))
}
