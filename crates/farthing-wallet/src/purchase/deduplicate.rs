//! Finds the purchase that a call belongs to.

use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::{Payment, Reason, Timestamp};
use farthing_store::{self as store, AccountTx, Db, Durability, accounts, payments, sessions};
use tokio::time::sleep;

use super::{Order, Purchase};
use crate::{Agent, Result};

/// Polling delays while another process acknowledges a response. After 400 ms in total, the response counts as
/// unacknowledged and this call joins its purchase.
const ACK_POLL_DELAYS_MS: [u64; 7] = [0, 1, 4, 15, 60, 120, 200];

/// The values by which two calls are the same purchase.
#[derive(Clone)]
pub(super) struct CallIdentity {
    pub agent: Agent,
    key: Option<String>,
    pub fingerprint: [u8; 32],
    /// The sequence number of the agent's latest purchase of this request when the call began. A later one is
    /// concurrent with the call.
    sequence_number_at_start: Option<i64>,
}

/// The purchase that a call joins, and the highest sequence number for its request.
pub(super) struct Lookup {
    pub joined: Option<Payment>,
    pub latest_sequence_number: i64,
}

impl CallIdentity {
    pub fn of(agent: &Agent, order: &Order) -> Self {
        Self {
            agent: agent.clone(),
            key: order.request_key.clone(),
            fingerprint: order.target.compute_fingerprint(),
            sequence_number_at_start: None,
        }
    }

    pub fn begin_at(&mut self, sequence_number: i64) {
        self.sequence_number_at_start.get_or_insert(sequence_number);
    }

    /// Whether the first lookup has succeeded.
    pub fn has_begun(&self) -> bool {
        self.sequence_number_at_start.is_some()
    }

    /// `joined_before` is the id of the purchase that the call has already joined.
    pub fn find(&self, db: &mut dyn Db, joined_before: Option<&str>, now: Timestamp) -> store::Result<Lookup> {
        let (account, agent) = (self.agent.account.id, &*self.agent.name);
        let latest = payments::find_latest(db, account, agent, self.fingerprint)?;
        let latest_sequence_number = latest.as_ref().map_or(0, |latest| latest.key.sequence_number);
        let current = joined_before.map(|id| payments::get(db, account, id)).transpose()?.flatten();
        let joined = match (current.filter(|current| current.reason != Some(Reason::Superseded)), &self.key) {
            (None, Some(key)) => payments::find_by_request_key(db, account, agent, key)?,
            // A void purchase yields to a later one of the same request.
            (Some(current), key)
                if key.is_some()
                    || current.state != State::Void
                    || current.key.sequence_number == latest_sequence_number =>
            {
                Some(current)
            }
            _ => match latest {
                Some(latest)
                    if self.sequence_number_at_start.is_some_and(|at_start| latest_sequence_number > at_start)
                        || latest.is_joined_without_key(now)
                        || is_session_outstanding(db, account, &latest)? =>
                {
                    Some(latest)
                }
                _ => None,
            },
        };
        Ok(Lookup { joined, latest_sequence_number })
    }
}

/// Whether `payment` has paid for a session that is not open yet. It is then unfinished, however old it is.
fn is_session_outstanding(db: &mut dyn Db, account: accounts::AccountId, payment: &Payment) -> store::Result<bool> {
    Ok(payment.is_delivered()
        && !payment.is_acknowledged
        && sessions::get_order(db, account, payment.id())?.is_some()
        && sessions::find_by_payment(db, account, payment.id())?.is_none())
}

impl Purchase {
    pub(super) async fn find_at_start(&mut self) -> Result<()> {
        let Lookup { mut joined, latest_sequence_number } =
            self.agent.wallet().store.read(self.create_lookup()).await?;
        self.identity.begin_at(latest_sequence_number);
        let is_unconfirmed = |payment: &&Payment| {
            self.order.request_key.is_none()
                && payment.is_awaiting_ack(self.agent.wallet().now())
                && !self.agent.wallet().pending_deliveries.has(payment.id())
        };
        if let Some(payment) = joined.as_ref().filter(is_unconfirmed)
            && matches!(self.run_unless_cancelled(self.wait_for_ack(payment)).await, Ok(Ok(true)))
        {
            joined = None;
        }
        self.join(joined)
    }

    /// Without a request key, a repeat is a new purchase once the response is acknowledged, and the same purchase
    /// otherwise. Returns whether the delivery in progress is acknowledged.
    async fn wait_for_ack(&self, offered: &Payment) -> store::Result<bool> {
        let (wallet, account) = (self.agent.wallet(), self.agent.account.id);
        for delay in ACK_POLL_DELAYS_MS {
            if delay > 0 {
                sleep(Duration::from_millis(delay)).await;
            }
            // Under the lock, this read queues behind the acknowledgement, so one is usually enough.
            let id = offered.id().to_owned();
            let read_payment = move |tx: &mut AccountTx<'_>| payments::reload(tx, account, &id);
            let payment = wallet.store.with_account(account, Durability::Buffered, read_payment).await?;
            let is_same = payment.leased_until == offered.leased_until;
            if payment.is_acknowledged || !is_same {
                return Ok(is_same);
            }
        }
        Ok(false)
    }

    pub(super) async fn find(&mut self) -> Result<()> {
        let found = self.agent.wallet().store.read(self.create_lookup()).await?;
        self.join(found.joined)
    }

    fn create_lookup(&self) -> impl FnOnce(&mut dyn Db) -> store::Result<Lookup> + use<> {
        let (identity, now) = (self.identity.clone(), self.agent.wallet().now());
        let before = self.payment.as_ref().map(|payment| payment.id().to_owned());
        move |db| identity.find(db, before.as_deref(), now)
    }

    pub(super) fn join(&mut self, joined: Option<Payment>) -> Result<()> {
        self.payment = joined;
        let Some(payment) = &self.payment else { return Ok(()) };
        if payment.key.fingerprint != self.identity.fingerprint {
            return Err(key_conflict_error().into());
        }
        self.call.join(payment.id());
        Ok(())
    }
}

pub(crate) fn key_conflict_error() -> Rejection {
    Rejection::new(
        Reason::RequestKeyConflict,
        "This request_key names another request, and nothing new was paid. Repeat that one unchanged, or use a new key for \
         this one.",
    )
}
