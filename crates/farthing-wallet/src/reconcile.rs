//! Queries the settlement status of signed payments. Only finalized chain data voids one.

use std::collections::BTreeSet;
use std::sync::Arc;

use farthing_chain::{Chain, SettlementQuery};
use farthing_core::payment::{ConfirmationLevel, Event, State};
use farthing_core::{Payment, Timestamp};
use farthing_store::accounts::AccountId;
use farthing_store::payments::{self, DueCursor};
use farthing_store::{self as store, AccountTx, Db, Durability};
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::{Result, Wallet, outbox};

/// How many payments are queried together, sharing their RPC calls.
const BATCH_SIZE: usize = 200;

/// The result of a reconciliation.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reconciliation {
    pub checked: usize,
    pub settled: usize,
    pub void: usize,
    /// Those that no chain has decided yet.
    pub open: usize,
    pub errors: BTreeSet<String>,
}

type Due = Vec<(AccountId, Payment)>;

/// The query for `payment`, unless its status is final.
pub(crate) fn build_settlement_query(payment: &Payment) -> Option<SettlementQuery> {
    let signature_record = payment.signature.as_ref().filter(|_| payment.confirmation != ConfirmationLevel::Final)?;
    Some(SettlementQuery {
        proof_data: signature_record.proof_data.clone(),
        transaction_hint: payment.verified_transaction.clone().or_else(|| payment.claimed_transaction.clone()),
        was_included: payment.is_verified(),
    })
}

impl Wallet {
    /// Asks about every payment on an enabled network that is not final, now.
    pub async fn reconcile(&self) -> Result<Reconciliation> {
        let parts = try_join_all(self.chains.iter().map(|chain| self.reconcile_all_on(chain))).await?;
        Ok(parts.into_iter().fold(Reconciliation::default(), |sum, part| Reconciliation {
            checked: sum.checked + part.checked,
            settled: sum.settled + part.settled,
            void: sum.void + part.void,
            open: sum.open + part.open,
            errors: &sum.errors | &part.errors,
        }))
    }

    /// Asks about one payment now.
    pub async fn reconcile_one(&self, account: AccountId, payment: Payment) -> Result<()> {
        let Some(chain) = self.chain(payment.terms.network) else { return Ok(()) };
        self.check_settlements(&**chain, vec![(account, payment)], &mut Reconciliation::default()).await
    }

    async fn reconcile_all_on(&self, chain: &Arc<dyn Chain>) -> Result<Reconciliation> {
        outbox::rebroadcast_pending(self, chain).await?;
        let chain = &**chain;
        let mut summary = Reconciliation::default();
        let mut cursor = DueCursor::default();
        self.reconcile_intents(chain, Timestamp(i64::MAX)).await?;
        loop {
            let due = self.store.read(self.create_due_query(chain, cursor, Timestamp(i64::MAX))).await?;
            let Some((_, last)) = due.last() else { return Ok(summary) };
            cursor = (last.check_at.unwrap_or_default(), last.id().to_owned());
            self.check_settlements(chain, due, &mut summary).await?;
        }
    }

    pub(crate) async fn reconcile_due_on(&self, chain: &dyn Chain) -> Result<()> {
        let now = self.clock.now();
        self.reconcile_intents(chain, now).await?;
        let mut due = self.store.read(self.create_due_query(chain, DueCursor::default(), now)).await?;
        if due.is_empty() {
            // Checks that were scheduled by a clock that was ahead.
            let cursor = (payments::get_latest_check_time(now), String::new());
            due = self.store.read(self.create_due_query(chain, cursor, Timestamp(i64::MAX))).await?;
            due.retain(|(_, payment)| payment.state != State::AwaitingApproval);
        }
        if due.is_empty() {
            return Ok(());
        }
        let taken = self.store.write(Durability::Buffered, move |db| claim_checks(db, due, now)).await?;
        let mut summary = Reconciliation::default();
        self.check_settlements(chain, taken, &mut summary).await?;
        summary.errors.iter().for_each(|error| tracing::info!("some payments stay open. {error}"));
        Ok(())
    }

    fn create_due_query(
        &self,
        chain: &dyn Chain,
        after: DueCursor,
        time: Timestamp,
    ) -> impl FnOnce(&mut dyn Db) -> store::Result<Due> + use<> {
        let (workspace, network) = (self.settings.workspace.clone(), chain.network());
        move |db| payments::list_due(db, &workspace, network, &after, time, BATCH_SIZE)
    }

    async fn check_settlements(&self, chain: &dyn Chain, due: Due, summary: &mut Reconciliation) -> Result<()> {
        let (signed, unsigned): (Due, Due) =
            due.into_iter().partition(|(_, payment)| build_settlement_query(payment).is_some());
        let queries: Vec<SettlementQuery> =
            signed.iter().filter_map(|(_, payment)| build_settlement_query(payment)).collect();
        let statuses = if queries.is_empty() { Ok(Vec::new()) } else { chain.get_settlement_statuses(&queries).await };
        let statuses = statuses.unwrap_or_else(|error| vec![Err(error); queries.len()]);

        let mut events = Vec::new();
        for ((account, payment), status) in signed.into_iter().zip(statuses) {
            match status {
                Ok(status) => events.push((
                    account,
                    payment.key.id,
                    Event::StatusQueried { status, signature_count: payment.signature_count },
                )),
                Err(error) => drop(summary.errors.insert(format!("{}: {error}", chain.network()))),
            }
        }
        events.extend(unsigned.into_iter().map(|(account, payment)| (account, payment.key.id, Event::Checked)));
        // Accounts are locked in one order, so that two reconcilers cannot wait for each other.
        events.sort_by_key(|(account, ..)| account.0);

        let now = self.clock.now();
        let record = move |db: &mut dyn Db| -> store::Result<Vec<Payment>> {
            events
                .into_iter()
                .map(|(account, id, event)| {
                    Ok(payments::apply(&mut AccountTx::lock(db, account)?, &id, event, now)?.payment)
                })
                .collect()
        };
        let after = self.store.write(Durability::Synced, record).await?;
        let count = |state| after.iter().filter(|payment| payment.is_verified() && payment.state == state).count();
        let (settled, void) = (count(State::Settled), count(State::Void));
        summary.checked += queries.len();
        summary.settled += settled;
        summary.void += void;
        summary.open += queries.len().saturating_sub(settled + void);
        Ok(())
    }
}

/// Postpones the next check of each payment that is still due, so that other processes skip it.
fn claim_checks(db: &mut dyn Db, mut due: Due, now: Timestamp) -> store::Result<Due> {
    due.sort_by_key(|(account, _)| account.0);
    let mut taken = Vec::new();
    for (account, payment) in due {
        let applied = payments::apply(&mut AccountTx::lock(db, account)?, payment.id(), Event::Checked, now)?;
        if applied.took_effect {
            taken.push((account, payment));
        }
    }
    Ok(taken)
}
