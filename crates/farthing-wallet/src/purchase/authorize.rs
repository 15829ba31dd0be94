//! The one transaction that authorizes a payment. No signature leaves the process before it has committed.

use std::sync::Arc;

use farthing_core::outcome::Rejection;
use farthing_core::payment::{Authority, Event, PurchaseKey, State};
use farthing_core::signing::SignatureRecord;
use farthing_core::{Outcome, Payment, Reason, Terms, Timestamp};
use farthing_store::clock::PAYMENT_ID_PREFIX;
use farthing_store::credentials::agents::check_not_revoked;
use farthing_store::totals::Group;
use farthing_store::{self as store, AccountTx, Durability, payments};

use super::call_handle::{self, CallHandle};
use super::deduplicate::{CallIdentity, Lookup};
use super::recovery_record::RecoveryRecord;
use super::sign::{SignedPayment, Source, explain_chain_error};
use super::{Access, Order, Purchase};
use crate::outbox::OutboxDraft;
use crate::policy::{PolicyQuery, check_policy};
use crate::session::store_session_order;
use crate::{Account, Result};

/// The most purchases that one agent can leave in the owner's inbox.
const MAX_WAITING: usize = 100;

pub(super) enum Authorization {
    /// The signature is on disk, and may be sent.
    Signed,
    /// It waits for the owner.
    ApprovalRequired,
    /// The ledger now has a payment that was found on chain, and there is nothing to send.
    Recovered,
    /// Another call has changed the purchase, so this signature is discarded.
    Conflict,
}

/// The inputs of the transaction.
struct Proposal {
    identity: CallIdentity,
    call: Arc<CallHandle>,
    order: Order,
    /// The ledger's payment as it was read before signing.
    basis: Option<Payment>,
    /// The transaction assigns a new payment's sequence number.
    key: PurchaseKey,
    terms: Terms,
    payer: String,
    /// Where the caps' windows end, in the chain's time.
    window_end: Timestamp,
    /// The signed proposal, or the reason that signing failed.
    signed: std::result::Result<SignedProposal, Rejection>,
    /// Why the search for an earlier payment failed. The search needs the id of `basis`, so `basis` is then not
    /// superseded.
    lookup_failure: Option<Rejection>,
}

#[derive(Clone)]
struct SignedProposal {
    signature_record: SignatureRecord,
    recovery_record: Vec<u8>,
    /// Set where the policy is not consulted.
    authority: Option<Authority>,
    is_recovered: bool,
    draft: Option<Box<OutboxDraft>>,
}

enum AuthorizationResult {
    Signed(Payment),
    ApprovalRequired(Payment),
    Conflict(Option<Payment>),
    Rejected(Rejection),
}

impl Purchase {
    pub(super) async fn authorize_owner_signed(
        &mut self,
        key: PurchaseKey,
        prepared: SignedPayment,
    ) -> Result<Authorization> {
        if self.payment.as_ref().is_none_or(|payment| payment.state != State::AwaitingApproval) {
            return Ok(Authorization::Conflict);
        }
        self.authorize(key, prepared.terms.clone(), Ok(prepared), self.agent.wallet().now(), None).await
    }

    /// Commits the signed payment, or stores the purchase for approval. `terms` are those of the selected offer.
    pub(super) async fn authorize(
        &mut self,
        key: PurchaseKey,
        mut terms: Terms,
        prepared: std::result::Result<SignedPayment, Rejection>,
        window_end: Timestamp,
        lookup_failure: Option<Rejection>,
    ) -> Result<Authorization> {
        let account = self.agent.account.clone();
        let (mut payer, mut sent) = (account.get_address(terms.network.family()).to_owned(), None);
        let signed = prepared.map(|prepared| {
            let is_approved = self
                .payment
                .as_ref()
                .is_some_and(|payment| payment.is_approved_for(&prepared.terms, account.wallet.now()));
            let (authority, draft);
            (sent, authority, draft) = match prepared.source {
                Source::Account(sent) => (Some(sent), None, None),
                Source::Transfer(sent, draft) => (Some(sent), None, Some(draft)),
                Source::OwnersWallet(sent) => (Some(sent), Some(Authority::OwnersWallet), None),
                Source::Recovered => {
                    (None, Some(if is_approved { Authority::Approval } else { Authority::Caps }), None)
                }
            };
            (terms, payer) = (prepared.terms, prepared.payer);
            let recovery_record = RecoveryRecord::encrypt(&account, &key.id, &self.order, sent.as_ref());
            SignedProposal {
                signature_record: prepared.signature_record,
                recovery_record,
                authority,
                is_recovered: sent.is_none(),
                draft,
            }
        });
        let proposal = Proposal {
            identity: self.identity.clone(),
            call: self.call.clone(),
            order: self.order.clone(),
            basis: self.payment.clone(),
            key,
            terms,
            payer,
            window_end,
            signed,
            lookup_failure,
        };
        let wallet = &account.wallet;
        match wallet.store.with_account(account.id, Durability::Synced, move |tx| proposal.decide(tx)).await? {
            AuthorizationResult::Signed(payment) => {
                if let Some(sent) = sent.as_ref().filter(|_| !payment.is_paid_by_owner()) {
                    account.balances.debit(payment.terms.network, sent.amount);
                }
                self.call.set_lease(Some(payment.id()));
                (self.payment, self.sent, self.explanation) = (Some(payment), sent.map(Arc::new), None);
                Ok(if self.sent.is_some() { Authorization::Signed } else { Authorization::Recovered })
            }
            AuthorizationResult::ApprovalRequired(payment) => {
                self.join(Some(payment)).map(|()| Authorization::ApprovalRequired)
            }
            AuthorizationResult::Conflict(joined) => self.join(joined).map(|()| Authorization::Conflict),
            AuthorizationResult::Rejected(rejection) => Err(rejection.into()),
        }
    }
}

impl Proposal {
    /// Runs under the account's lock, so no other process claims this purchase or spends this budget meanwhile.
    fn decide(mut self, tx: &mut AccountTx<'_>) -> store::Result<AuthorizationResult> {
        let agent = self.identity.agent.clone();
        let account = &agent.account;
        let now = agent.wallet().clock.now();
        let Lookup { joined, latest_sequence_number } =
            self.identity.find(tx, self.basis.as_ref().map(Payment::id), now)?;
        let stage = |payment: &Payment| {
            (payment.key.id.clone(), payment.state, payment.signature_count, payment.is_delivered())
        };
        if joined.as_ref().map(stage) != self.basis.as_ref().map(stage) {
            return Ok(AuthorizationResult::Conflict(joined));
        }
        if let Err(rejection) = check_not_revoked(tx, &agent.name)? {
            return Ok(AuthorizationResult::Rejected(rejection));
        }
        self.key.sequence_number = latest_sequence_number + 1;

        let is_live = joined.as_ref().is_some_and(|payment| payment.state == State::Pending);
        let (authority, signed) = match (self.find_authority(tx, joined.as_ref(), now)?, self.signed.clone()) {
            (Err(rejection), _) if !is_live => return self.require_approval(tx, joined, rejection, now),
            (_, Err(rejection)) if !is_live && rejection.reason.outcome() == Outcome::NeedsApproval => {
                return self.require_approval(tx, joined, rejection, now);
            }
            (Err(rejection), _) | (_, Err(rejection)) => return Ok(AuthorizationResult::Rejected(rejection)),
            (Ok(authority), Ok(signed)) => (authority, signed),
        };
        let SignedProposal { signature_record, recovery_record, is_recovered, draft, .. } = signed;
        let mut payment = self.build_payment(joined.as_ref());
        if payment
            .apply(Event::Signed { terms: self.terms, payer: self.payer, signature_record, authority }, now)
            .is_err()
        {
            return Ok(AuthorizationResult::Conflict(joined));
        }
        let transaction = match draft.as_ref().map(|draft| draft.sign(tx, account, &payment)).transpose()?.transpose() {
            Ok(transaction) => transaction,
            Err(error) => {
                let Rejection { reason, message } = explain_chain_error(&error, payment.terms.network, &payment.payer);
                let message =
                    format!("Transfers that are not confirmed yet have reserved part of the balance. {message}");
                return Ok(AuthorizationResult::Rejected(Rejection { reason, message }));
            }
        };
        if !self.call.bind_unless_cancelled(payment.id(), !is_live && !is_recovered) {
            return Ok(AuthorizationResult::Rejected(call_handle::cancelled_error()));
        }
        if let Some((draft, transaction)) = draft.zip(transaction) {
            draft.store(tx, &payment, &transaction)?;
            payment.claimed_transaction = Some(transaction.id);
        }
        save_payment(tx, account, &self.order, joined.as_ref(), &payment, &recovery_record)?;
        Ok(AuthorizationResult::Signed(payment))
    }

    /// The authority under which these terms may be signed, or why they need approval.
    fn find_authority(
        &self,
        tx: &mut AccountTx<'_>,
        payment: Option<&Payment>,
        now: Timestamp,
    ) -> store::Result<std::result::Result<Authority, Rejection>> {
        if let Ok(SignedProposal { authority: Some(authority), .. }) = self.signed {
            return Ok(Ok(authority));
        }
        if payment.is_some_and(|payment| payment.is_approved_for(&self.terms, now)) {
            return Ok(Ok(Authority::Approval));
        }
        let query = PolicyQuery {
            terms: &self.terms,
            resource: &self.key.resource,
            replaces: payment.filter(|payment| payment.state == State::Pending),
            window_end: self.window_end,
        };
        Ok(check_policy(tx, &self.identity.agent, query)?.map_or(Ok(Authority::Caps), Err))
    }

    /// Stores the purchase for approval. The owner may have a stale page open, so the terms under one id never get
    /// worse, and an id that has stopped waiting never waits again.
    fn require_approval(
        mut self,
        tx: &mut AccountTx<'_>,
        mut joined: Option<Payment>,
        rejection: Rejection,
        now: Timestamp,
    ) -> store::Result<AuthorizationResult> {
        let agent = self.identity.agent.clone();
        let (account, clock) = (&agent.account, &agent.wallet().clock);
        let is_waiting =
            joined.as_ref().is_some_and(|payment| payment.state == State::AwaitingApproval && !payment.has_lapsed(now));
        if !is_waiting && payments::count_awaiting_approval(tx, account.id, &agent.name, now)? >= MAX_WAITING {
            let message = format!(
                "{} {MAX_WAITING} of your purchases already wait for the owner. Ask them to decide on those first.",
                rejection.message
            );
            return Ok(AuthorizationResult::Rejected(Rejection::new(Reason::TooManyWaiting, message)));
        }
        let get_seller = |key: &PurchaseKey| Group::from_resource(&key.resource).into_iter().next();
        let is_covered =
            |payment: &Payment| payment.terms.cover(&self.terms) && get_seller(&payment.key) == get_seller(&self.key);
        if let Some(outdated) = joined.take_if(|payment| payment.can_restart() && !(is_waiting && is_covered(payment)))
        {
            if let Some(rejection) = self.lookup_failure {
                return Ok(AuthorizationResult::Rejected(rejection));
            }
            payments::apply(tx, outdated.id(), Event::Withdrawn(Reason::Superseded), now)?;
            self.key = PurchaseKey { id: clock.new_id(PAYMENT_ID_PREFIX, now), created_at: now, ..self.key };
        }
        let mut payment = self.build_payment(joined.as_ref());
        if payment.apply(Event::ApprovalRequired { terms: self.terms, payer: self.payer, rejection }, now).is_err() {
            return Ok(AuthorizationResult::Conflict(joined));
        }
        self.call.bind_unless_cancelled(payment.id(), joined.is_none());
        let order = Order { request_key: payment.key.request_key.clone(), ..self.order };
        save_payment(
            tx,
            account,
            &order,
            joined.as_ref(),
            &payment,
            &RecoveryRecord::encrypt(account, payment.id(), &order, None),
        )?;
        Ok(AuthorizationResult::ApprovalRequired(payment))
    }

    fn build_payment(&self, joined: Option<&Payment>) -> Payment {
        let Some(joined) = joined else {
            return Payment::new(self.key.clone(), self.terms.clone(), self.payer.clone());
        };
        let (method, resource) = (self.key.method.clone(), self.key.resource.clone());
        Payment { key: PurchaseKey { method, resource, ..joined.key.clone() }, ..joined.clone() }
    }
}

fn save_payment(
    tx: &mut AccountTx<'_>,
    account: &Account,
    order: &Order,
    before: Option<&Payment>,
    payment: &Payment,
    recovery_record: &[u8],
) -> store::Result<()> {
    if let (Access::PayForSession(terms), Some(endpoint)) = (&order.access, order.target.get_url()) {
        store_session_order(tx, account, payment.id(), endpoint, terms)?;
    }
    payments::save(tx, before, payment, Some(recovery_record))
}
