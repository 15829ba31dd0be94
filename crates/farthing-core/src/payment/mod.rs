//! A purchase's entry in the ledger, and what can be told from it.
//!
//! ```text
//!  awaiting_approval ──sign──► pending ──receipt or chain──► settled
//!         │                    │  ▲  ▲                          │
//!  denied, superseded,   proven│  │  └──────reorganisation──────┤
//!  lapsed │              failed│  │sign again                   │ proven failed
//!         ▼                    ▼  │                             │ (a false receipt)
//!        void ◄────────────── void ◄────────────────────────────┘
//! ```

mod transition;

#[cfg(test)]
pub(crate) mod tests;

use std::time::Duration;

pub use transition::{ACK_TIMEOUT, Event, InvalidTransition};

use crate::limits::Reservation;
use crate::signing::SignatureRecord;
use crate::time::{DAY, HOUR};
use crate::{Outcome, Reason, Scheme, Terms, Timestamp};

/// How long after its last renewal another process may take over a purchase. Safety never depends on it.
pub const LEASE: Duration = Duration::from_secs(15);
/// How long a purchase waits for the owner's decision, and how long an approval then permits signing.
pub const APPROVAL_LIFETIME: Duration = DAY;
/// How long a call without a request key joins an unacknowledged purchase that the owner authorized.
const APPROVED_JOIN_WINDOW: Duration = DAY.saturating_mul(7);

crate::named_enum! {
    /// Where the money stands.
    pub enum State {
        AwaitingApproval = "awaiting_approval",
        Pending = "pending",
        Settled = "settled",
        Void = "void",
    }
}

crate::named_enum! {
    /// How strongly the chain confirms the state.
    pub enum ConfirmationLevel {
        /// At most the seller's receipt.
        Unverified = "unverified",
        /// A block that could still be reorganised.
        Included = "included",
        /// Finalized chain data.
        Final = "final",
    }
}

crate::named_enum! {
    /// What permitted a signature. Only `Caps` counts against the caps.
    pub enum Authority {
        Caps = "caps",
        Approval = "approval",
        /// The owner signed with a wallet of their own.
        OwnersWallet = "owners_wallet",
    }
}

/// Identifies a purchase. Only two fields change: `request_key` passes to a successor, and `resource` follows
/// redirects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PurchaseKey {
    pub id: String,
    pub agent: String,
    pub request_key: Option<String>,
    /// A digest of the request.
    pub fingerprint: [u8; 32],
    /// Counts this agent's purchases of the same request, so that "the latest" needs no clock.
    pub sequence_number: i64,
    pub method: String,
    /// The URL that is paid, after redirects and with credentials masked, or a transfer's recipient.
    pub resource: String,
    pub created_at: Timestamp,
}

/// One purchase. It changes only through [`Payment::apply`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payment {
    pub key: PurchaseKey,
    /// Until the chain decides, the amount is the largest that could still land.
    pub terms: Terms,
    pub payer: String,
    pub state: State,
    pub confirmation: ConfirmationLevel,
    /// Why it awaits approval, or why it is void.
    pub reason: Option<Reason>,
    /// farthing's explanation of why it is not finished.
    pub explanation: Option<String>,
    /// What permitted the latest signature.
    pub authority: Authority,
    /// When the owner agreed to its terms.
    pub approved_at: Option<Timestamp>,
    /// Until when that approval permits signing. Turning spending off clears it.
    pub approval_expires_at: Option<Timestamp>,
    pub signature: Option<SignatureRecord>,
    /// The number of signatures. A settlement status applies only to the count at which it was queried.
    pub signature_count: i64,
    pub signed_at: Option<Timestamp>,
    pub settled_at: Option<Timestamp>,
    /// The transaction in which the chain shows the payment.
    pub verified_transaction: Option<String>,
    /// The transaction that the seller reports or the wallet broadcast. It only guides the search on chain.
    pub claimed_transaction: Option<String>,
    /// The HTTP status of the last response to a payment.
    pub status: Option<u16>,
    /// What the seller said when it did not deliver.
    pub seller_message: Option<String>,
    /// The id of the stored response. It stays when the response is pruned.
    pub response_id: Option<String>,
    /// Whether the response has been acknowledged.
    pub is_acknowledged: bool,
    /// When the lease ends, of the process that is sending the payment or delivering the response.
    pub leased_until: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// When the reconciler next checks it. Absent once its state is final.
    pub check_at: Option<Timestamp>,
}

impl Payment {
    /// A purchase for which nothing is signed.
    pub fn new(origin: PurchaseKey, terms: Terms, payer: String) -> Self {
        Self {
            key: origin,
            terms,
            payer,
            state: State::AwaitingApproval,
            confirmation: ConfirmationLevel::Unverified,
            reason: None,
            explanation: None,
            authority: Authority::Caps,
            approved_at: None,
            approval_expires_at: None,
            signature: None,
            signature_count: 0,
            signed_at: None,
            settled_at: None,
            verified_transaction: None,
            claimed_transaction: None,
            status: None,
            seller_message: None,
            response_id: None,
            is_acknowledged: false,
            leased_until: None,
            ended_at: None,
            check_at: None,
        }
    }

    pub fn id(&self) -> &str {
        &self.key.id
    }

    /// A transfer has no response, and is delivered once it has settled.
    pub fn is_delivered(&self) -> bool {
        self.response_id.is_some() || (self.terms.scheme == Scheme::Transfer && self.state == State::Settled)
    }

    /// Whether it is signed, and has neither a response nor a settlement.
    pub fn is_unresolved(&self) -> bool {
        self.state == State::Pending && !self.is_delivered()
    }

    /// Whether the owner's approval still stands, and covers `terms`.
    pub fn is_approved_for(&self, terms: &Terms, now: Timestamp) -> bool {
        self.approval_expires_at.is_some_and(|expiry| expiry.is_pending_deadline(APPROVAL_LIFETIME, now))
            && self.terms.cover(terms)
    }

    /// Whether `check_at` has passed.
    pub fn is_check_due(&self, now: Timestamp) -> bool {
        self.check_at.is_some_and(|check_at| !check_at.is_pending_deadline(APPROVAL_LIFETIME, now))
    }

    /// Whether it has waited too long for approval, so that [`Event::Checked`] voids it. A deadline that a wrong clock
    /// set too far ahead stands, since waiting permits nothing.
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.state == State::AwaitingApproval && self.check_at.is_some_and(|deadline| deadline <= now)
    }

    /// The transaction of a settled payment. Once the payment is verified, it is never the seller's claim.
    pub fn get_transaction(&self) -> Option<&str> {
        let transaction = if self.is_verified() { &self.verified_transaction } else { &self.claimed_transaction };
        transaction.as_deref().filter(|_| self.state == State::Settled)
    }

    /// Whether the owner signed for it with a wallet of their own.
    pub fn is_paid_by_owner(&self) -> bool {
        self.authority == Authority::OwnersWallet
    }

    pub fn is_verified(&self) -> bool {
        self.confirmation != ConfirmationLevel::Unverified
    }

    /// Whether a process holds its lease.
    pub fn has_active_lease(&self, now: Timestamp) -> bool {
        self.leased_until.is_some_and(|until| until.is_pending_deadline(LEASE, now))
    }

    /// Whether its response is being written to the agent.
    pub fn is_awaiting_ack(&self, now: Timestamp) -> bool {
        self.is_delivered() && !self.is_acknowledged && self.has_active_lease(now)
    }

    /// `Some(false)` means that nothing was or can be charged; `None`, that the status is not known.
    pub fn get_paid(&self) -> Option<bool> {
        match self.state {
            State::Settled => Some(true),
            State::Pending => None,
            State::AwaitingApproval | State::Void => Some(false),
        }
    }

    pub fn get_outcome(&self, now: Timestamp) -> Outcome {
        match self.state {
            _ if self.is_delivered() => Outcome::Ok,
            State::AwaitingApproval => Outcome::NeedsApproval,
            State::Void => self.reason.map_or(Outcome::Failed, Reason::outcome),
            State::Settled if !self.has_active_lease(now) => Outcome::Undelivered,
            State::Settled | State::Pending => Outcome::Pending,
        }
    }

    /// What it counts against the caps: from the moment it settled or, until that is final, the last that it could.
    pub fn get_reservation(&self) -> Option<Reservation> {
        let signature_record =
            self.signature.as_ref().filter(|_| self.authority == Authority::Caps && self.state != State::Void)?;
        let dated = self
            .settled_at
            .filter(|_| self.confirmation == ConfirmationLevel::Final)
            .unwrap_or(signature_record.expires_at);
        Some(Reservation {
            amount: self.terms.get_counted_amount(),
            testnet: self.terms.network.testnet,
            dated_second: dated.seconds(),
        })
    }

    /// Whether a call for the same request, with no request key, belongs to this purchase.
    pub fn is_joined_without_key(&self, now: Timestamp) -> bool {
        let has_ended_within = |window| self.ended_at.is_none_or(|ended| now < ended + window);
        let is_recent = has_ended_within(HOUR);
        match self.get_outcome(now) {
            Outcome::NeedsApproval | Outcome::Pending => true,
            Outcome::Undelivered => is_recent,
            Outcome::Ok if self.authority == Authority::Caps => is_recent && !self.is_acknowledged,
            Outcome::Ok => has_ended_within(APPROVED_JOIN_WINDOW) && !self.is_acknowledged,
            Outcome::Refused => is_recent && self.reason == Some(Reason::Denied),
            Outcome::Failed | Outcome::Quote => false,
        }
    }

    /// Whether no signature of it can settle, and it may still be paid.
    pub fn can_restart(&self) -> bool {
        match self.state {
            _ if self.is_delivered() => false,
            State::AwaitingApproval => true,
            State::Void => matches!(self.reason, Some(Reason::NeverSettled | Reason::Lapsed | Reason::AgentRevoked)),
            State::Pending | State::Settled => false,
        }
    }
}
