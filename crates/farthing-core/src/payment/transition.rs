//! The one function through which a payment changes.

use std::time::Duration;

use super::{APPROVAL_LIFETIME, Authority, ConfirmationLevel, LEASE, Payment, State};
use crate::outcome::Rejection;
use crate::signing::{Inclusion, SettlementStatus, SignatureRecord};
use crate::time::MINUTE;
use crate::{Outcome, Reason, Terms, Timestamp};

/// Time for a seller to settle before the reconciler's first check.
const FIRST_CHECK_DELAY: Duration = Duration::from_secs(10);
/// Time to write a response and acknowledge it. After it, the response counts as not received.
pub const ACK_TIMEOUT: Duration = Duration::from_secs(5);

/// Something that happens to a purchase.
#[derive(Clone, Debug)]
pub enum Event {
    /// The policy requires the owner's approval.
    ApprovalRequired { terms: Terms, payer: String, rejection: Rejection },
    /// The owner agrees to its terms.
    Approved,
    /// The owner has turned spending off or revoked the agent, so an approval signs nothing more. What was signed
    /// under it keeps its record.
    Revoked,
    /// It is closed while no signature of it can settle.
    Withdrawn(Reason),
    /// A payment was signed, and is about to be sent.
    Signed { terms: Terms, payer: String, signature_record: SignatureRecord, authority: Authority },
    /// A process acquires the lease.
    LeaseAcquired,
    /// The lease is renewed.
    LeaseRenewed,
    /// The lease is released.
    LeaseReleased { explanation: Option<String> },
    /// The seller returned the response. `receipt` is the transaction that it claims. With `is_awaited`, this
    /// includes [`Event::DeliveryStarted`].
    Delivered { response_id: String, status: u16, receipt: Option<String>, is_awaited: bool },
    /// A payment was sent and got no successful response. `transaction` is a hint.
    Sent { status: Option<u16>, seller_message: Option<String>, transaction: Option<String> },
    /// The response is about to be written to the agent.
    DeliveryStarted,
    /// The response has been written.
    Acknowledged,
    /// The agent had cancelled the call to which the response was written.
    Nacked,
    /// The settlement status, queried when the payment had `signature_count` signatures.
    StatusQueried { status: SettlementStatus, signature_count: i64 },
    /// The reconciler claims the check scheduled at `check_at`. A payment in `AwaitingApproval` becomes `Void` with
    /// reason `lapsed`.
    Checked,
}

/// The event is not valid in the payment's state. The payment is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the event is not valid in the payment's state")]
pub struct InvalidTransition;

fn require(condition: bool) -> Result<(), InvalidTransition> {
    if condition { Ok(()) } else { Err(InvalidTransition) }
}

impl Payment {
    pub fn apply(&mut self, event: Event, now: Timestamp) -> Result<(), InvalidTransition> {
        match event {
            Event::ApprovalRequired { terms, payer, rejection } => {
                require(self.state == State::AwaitingApproval && !self.has_lapsed(now))?;
                let lapses_at = self.check_at.unwrap_or(now + APPROVAL_LIFETIME);
                self.restart(terms, payer);
                (self.reason, self.explanation) = (Some(rejection.reason), Some(rejection.message));
                self.check_at = Some(lapses_at);
            }
            Event::Approved => {
                require(self.state == State::AwaitingApproval && !self.has_lapsed(now))?;
                let expiry = Some(now + APPROVAL_LIFETIME);
                (self.approved_at, self.approval_expires_at) = (Some(now), expiry);
                (self.explanation, self.check_at) = (None, expiry);
            }
            Event::Revoked => {
                self.approval_expires_at = None;
                self.approved_at.take_if(|_| self.state == State::AwaitingApproval);
            }
            Event::Withdrawn(reason) => {
                require(self.state == State::AwaitingApproval || (reason == Reason::Superseded && self.can_restart()))?;
                self.void(reason);
                if reason == Reason::Superseded {
                    self.key.request_key = None;
                }
            }
            Event::Signed { terms, payer, signature_record, authority } => {
                require(authority != Authority::Approval || self.is_approved_for(&terms, now))?;
                let approval = (self.approved_at, self.approval_expires_at);
                self.sign(terms, payer, signature_record, now)?;
                (self.approved_at, self.approval_expires_at) =
                    if authority == Authority::Approval { approval } else { (None, None) };
                self.authority = authority;
            }
            Event::LeaseAcquired => {
                require(self.get_paid() != Some(false) && !self.is_delivered() && !self.has_active_lease(now))?;
                self.leased_until = Some(now + LEASE);
            }
            Event::LeaseRenewed => {
                require(self.leased_until.is_some() && self.response_id.is_none())?;
                self.leased_until = Some(now + LEASE);
            }
            Event::LeaseReleased { explanation } => {
                require(self.leased_until.is_some())?;
                (self.leased_until, self.explanation) = (None, explanation);
            }
            Event::Delivered { response_id, status, receipt, is_awaited } => {
                require(self.signature_count > 0 && !self.is_delivered())?;
                (self.response_id, self.status, self.ended_at) = (Some(response_id), Some(status), Some(now));
                (self.seller_message, self.explanation) = (None, None);
                self.leased_until = is_awaited.then(|| now + ACK_TIMEOUT);
                if self.state == State::Pending && receipt.is_some() {
                    (self.state, self.claimed_transaction) = (State::Settled, receipt);
                    self.settled_at = Some(self.clamp_to_expiry(now));
                }
            }
            Event::Sent { status, seller_message, transaction } => {
                require(self.get_paid() != Some(false) && !self.is_delivered())?;
                (self.status, self.seller_message) = (status, seller_message);
                self.claimed_transaction = transaction.or(self.claimed_transaction.take());
            }
            Event::DeliveryStarted => {
                require(self.is_delivered() && !self.is_acknowledged)?;
                // The deadline identifies a delivery, so no two have the same.
                let last = self.leased_until.filter(|_| self.has_active_lease(now));
                let after_last = last.map(|last| last + Duration::from_millis(1));
                self.leased_until = Some(now + ACK_TIMEOUT).max(after_last);
            }
            Event::Acknowledged => {
                require(self.is_delivered())?;
                self.is_acknowledged = true;
            }
            Event::Nacked => {
                require(self.is_delivered())?;
                (self.is_acknowledged, self.leased_until) = (false, None);
            }
            Event::StatusQueried { status, signature_count } => {
                require(
                    signature_count == self.signature_count
                        && self.signature.is_some()
                        && self.confirmation != ConfirmationLevel::Final,
                )?;
                self.apply_status(status, now);
            }
            Event::Checked => {
                require(self.is_check_due(now))?;
                if self.state == State::AwaitingApproval {
                    require(self.has_lapsed(now))?;
                    return self.apply(Event::Withdrawn(Reason::Lapsed), now);
                }
                let age = now.since(self.signed_at.unwrap_or(now));
                self.check_at = Some(now + (age / 4).clamp(FIRST_CHECK_DELAY / 2, 10 * MINUTE));
            }
        }
        match self.get_outcome(now) {
            Outcome::NeedsApproval => self.ended_at = None,
            // Another attempt to get a paid response does not restart the join window.
            Outcome::Pending if self.state == State::Settled => {}
            Outcome::Pending => self.ended_at = None,
            _ => self.ended_at = self.ended_at.or(Some(now)),
        }
        Ok(())
    }

    /// A purchase may sign if no earlier signature can settle, or if the new one has the same replay key.
    fn sign(
        &mut self,
        terms: Terms,
        payer: String,
        mut signature_record: SignatureRecord,
        now: Timestamp,
    ) -> Result<(), InvalidTransition> {
        if self.can_restart() {
            self.restart(terms, payer);
            (self.state, self.signed_at) = (State::Pending, Some(now.min(signature_record.expires_at)));
        } else {
            let live = self.signature.as_ref().filter(|_| self.state == State::Pending && !self.is_delivered());
            let live = live.ok_or(InvalidTransition)?;
            require(
                live.replay_key == signature_record.replay_key
                    && self.terms.network == terms.network
                    && self.payer == payer,
            )?;
            signature_record.expires_at = signature_record.expires_at.max(live.expires_at);
            self.terms = Terms { amount: terms.amount.max(self.terms.amount), ..terms };
        }
        self.signature = Some(signature_record);
        self.signature_count += 1;
        self.leased_until = Some(now + LEASE);
        self.check_at = Some(now + FIRST_CHECK_DELAY);
        Ok(())
    }

    fn apply_status(&mut self, status: SettlementStatus, now: Timestamp) {
        match status {
            SettlementStatus::Included(inclusion) => self.apply_inclusion(inclusion, now),
            SettlementStatus::Failed => {
                self.void(Reason::NeverSettled);
                self.confirmation = ConfirmationLevel::Final;
            }
            // A node that is behind the inclusion's block proves nothing about it.
            SettlementStatus::Pending { as_of } if self.is_verified() && Some(as_of) > self.settled_at => {
                (self.state, self.confirmation, self.settled_at) =
                    (State::Pending, ConfirmationLevel::Unverified, None);
                self.claimed_transaction = self.verified_transaction.take().or(self.claimed_transaction.take());
            }
            SettlementStatus::Pending { .. } => {}
        }
    }

    fn apply_inclusion(&mut self, inclusion: Inclusion, now: Timestamp) {
        self.verified_transaction = inclusion.transaction.or(self.verified_transaction.take());
        // Without a block time, a final reservation is dated at the latest time that the payment could have been
        // included.
        let latest = self.clamp_to_expiry(if inclusion.is_final { Timestamp(i64::MAX) } else { now });
        self.settled_at = Some(inclusion.at.unwrap_or(latest)).max(self.signed_at);
        (self.state, self.confirmation) = (State::Settled, ConfirmationLevel::Included);
        if self.is_delivered() {
            self.explanation = None;
        }
        if inclusion.is_final {
            (self.confirmation, self.check_at) = (ConfirmationLevel::Final, None);
            if let Some((pay_to, amount)) = inclusion.transfer {
                (self.terms.pay_to, self.terms.amount) = (pay_to, amount);
            }
        }
    }

    /// A signature's expiry is in the chain's time, so it bounds a reading of a local clock that is ahead.
    fn clamp_to_expiry(&self, time: Timestamp) -> Timestamp {
        self.signature.as_ref().map_or(time, |signature_record| signature_record.expires_at.min(time))
    }

    fn void(&mut self, reason: Reason) {
        (self.state, self.reason, self.explanation) = (State::Void, Some(reason), None);
        (self.verified_transaction, self.claimed_transaction) = (None, None);
        (self.settled_at, self.leased_until, self.check_at) = (None, None, None);
    }

    fn restart(&mut self, terms: Terms, payer: String) {
        *self = Self { signature_count: self.signature_count, ..Self::new(self.key.clone(), terms, payer) };
    }
}
