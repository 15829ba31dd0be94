//! Reading the ledger back, and pruning what it has stored.

use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::payment::{Event, State};
use farthing_core::{Payment, Reason, Timestamp};
use farthing_store::clock::{PAYMENT_ID_PREFIX, RESPONSE_ID_PREFIX, get_id_boundary, is_id};
use farthing_store::payments::{self, PaymentFilter};
use farthing_store::{Durability, responses};
use serde::Serialize;

use crate::session::complete_session;
use crate::{Account, Agent, Entry, Error, Report, Result};

/// Which entries to list. Both times are included.
#[derive(Clone, Debug, Default)]
pub struct HistoryQuery {
    pub agent: Option<String>,
    pub state: Option<State>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    pub limit: usize,
}

/// One page of the ledger, newest first.
#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub payments: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// What pruning removed.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Pruned {
    pub answers: usize,
    pub bytes: usize,
}

impl Agent {
    /// One of this agent's purchases, or long free responses, with the page at `offset`. It never pays.
    pub async fn get_payment(&self, id: &str, offset: usize) -> Report {
        self.ack_and_return(self.get_payment_unacknowledged(id, offset).await).await
    }

    /// The same, but the response stays unacknowledged until [`Self::ack`].
    pub async fn get_payment_unacknowledged(&self, id: &str, offset: usize) -> Report {
        let mut report =
            self.account.find_report(id, offset, Some(&self.name)).await.unwrap_or_else(report_lookup_error);
        complete_session(self, &mut report, None).await;
        report
    }

    pub async fn list_payments(&self, query: HistoryQuery) -> Result<History> {
        self.account.list_payments(HistoryQuery { agent: Some(self.name.to_string()), ..query }).await
    }
}

impl Account {
    /// Any agent's purchase. Reading it does not acknowledge its response.
    pub async fn get_payment(&self, id: &str, offset: usize) -> Report {
        self.find_report(id, offset, None).await.unwrap_or_else(report_lookup_error)
    }

    async fn find_report(&self, id: &str, offset: usize, agent: Option<&str>) -> Result<Report> {
        let id = id.trim().to_ascii_lowercase();
        let is_visible = |owner: &str| agent.is_none_or(|agent| agent == owner);
        if is_id(RESPONSE_ID_PREFIX, &id)
            && let Some(response) = self.find_response(&id).await?.filter(|response| is_visible(&response.agent))
        {
            let is_useful = (200..300).contains(&response.status);
            return Ok(Report { payment_id: Some(id), ..self.report_free(response, is_useful, offset).await? });
        }
        let payment = self.find_payment(&id).await?.filter(|payment| is_visible(&payment.key.agent));
        let payment = payment.ok_or_else(payment_not_found)?;
        let mut report = self.report(&payment, None, offset).await;
        if agent.is_some() {
            self.begin_delivery(&mut report).await;
        }
        Ok(report)
    }

    pub async fn find_payment(&self, id: &str) -> Result<Option<Payment>> {
        let (account, id) = (self.id, id.trim().to_ascii_lowercase());
        if !is_id(PAYMENT_ID_PREFIX, &id) {
            return Ok(None);
        }
        let mut payment = self.wallet.store.read(move |db| payments::get(db, account, &id)).await?;
        self.void_lapsed(payment.as_mut_slice()).await?;
        Ok(payment)
    }

    /// No server may be running to void the approval requests that have lapsed. Returns whether there were any.
    async fn void_lapsed(&self, payments: &mut [Payment]) -> Result<bool> {
        let (now, mut has_changed) = (self.wallet.now(), false);
        for payment in payments.iter_mut().filter(|payment| payment.has_lapsed(now)) {
            *payment = self.record(payment.id(), Event::Checked).await?.payment;
            has_changed = true;
        }
        Ok(has_changed)
    }

    pub async fn list_payments(&self, query: HistoryQuery) -> Result<History> {
        let found = self.query_payments(&query, query.limit.saturating_add(1)).await?;
        let payments: Vec<Entry> = found.iter().take(query.limit).map(Entry::from).collect();
        let next_cursor = payments.last().filter(|_| found.len() > query.limit).map(|last| last.id.clone());
        Ok(History { payments, next_cursor })
    }

    pub async fn query_payments(&self, query: &HistoryQuery, limit: usize) -> Result<Vec<Payment>> {
        if query.cursor.as_ref().is_some_and(|cursor| !is_id(PAYMENT_ID_PREFIX, cursor)) {
            return Err(Rejection::invalid("cursor", "pass the next_cursor of the page before, unchanged").into());
        }
        let end = get_id_boundary(
            PAYMENT_ID_PREFIX,
            query.until.map_or(Timestamp(i64::MAX), |until| until + Duration::from_millis(1)),
        );
        let selection = PaymentFilter {
            agent: query.agent.clone(),
            state: query.state,
            from_id: get_id_boundary(PAYMENT_ID_PREFIX, query.since.unwrap_or_default()),
            before_id: query.cursor.clone().filter(|cursor| *cursor < end).unwrap_or(end),
            limit,
        };
        let account = self.id;
        loop {
            let selection = selection.clone();
            let mut page = self.wallet.store.read(move |db| payments::list(db, account, &selection)).await?;
            if !self.void_lapsed(&mut page).await? {
                return Ok(page);
            }
        }
    }

    /// Drops the stored responses that are older than `age`, and returns their disk space. Ledger entries and request keys stay.
    pub async fn prune(&self, age: Duration) -> Result<Pruned> {
        let (account, before) = (self.id, get_id_boundary(RESPONSE_ID_PREFIX, self.wallet.clock.now() - age));
        let mut pruned = Pruned::default();
        loop {
            let before = before.clone();
            let sizes = self
                .wallet
                .store
                .write(Durability::Buffered, move |db| responses::delete_older(db, account, &before))
                .await?;
            if sizes.is_empty() {
                self.wallet.store.reclaim_space().await?;
                return Ok(pruned);
            }
            pruned =
                Pruned { answers: pruned.answers + sizes.len(), bytes: pruned.bytes + sizes.iter().sum::<usize>() };
        }
    }
}

/// Reading a purchase that was found cannot fail this way, so the id named a free response or nothing.
fn report_lookup_error(error: Error) -> Report {
    Report::without_purchase(error.into())
}

pub(crate) fn payment_not_found() -> Rejection {
    Rejection::new(Reason::NotFound, "No payment has this id; the history lists them. Free answers are kept for a day.")
}
