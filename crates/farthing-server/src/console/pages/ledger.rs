//! The list of payments, and its export.

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::time::Period;
use farthing_wallet::{Account, Entry, HistoryQuery};
use futures_util::{StreamExt, stream};
use maud::{Html, html};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use crate::console::error::Result;
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::owner::Owner;
use crate::console::widgets::{Severity, render_amount, render_badge, render_empty_state, render_time};
use crate::export::{encode_csv_header, encode_csv_rows};

const PAGE_ROWS: usize = 50;
const EXPORT_BATCH_ROWS: usize = 500;

/// A field that is left empty filters nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    state: String,
    agent: String,
    since: String,
    until: String,
    cursor: Option<String>,
}

impl Filter {
    fn to_query(&self, limit: usize) -> Result<HistoryQuery> {
        let non_empty = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let period = |name, text| {
            non_empty(text)
                .map(|text| text.parse::<Period>())
                .transpose()
                .map_err(|cause| Rejection::invalid(name, cause))
        };
        Ok(HistoryQuery {
            agent: non_empty(&self.agent),
            state: non_empty(&self.state)
                .map(|text| text.parse())
                .transpose()
                .map_err(|cause| Rejection::invalid("Status", cause))?,
            since: period("From", &self.since)?.map(|period| period.first),
            until: period("To", &self.until)?.map(|period| period.last),
            cursor: self.cursor.clone(),
            limit,
        })
    }

    /// The query string of this filter, without the cursor.
    fn to_query_string(&self) -> String {
        let fields = [("state", &self.state), ("agent", &self.agent), ("since", &self.since), ("until", &self.until)];
        Serializer::new(String::new()).extend_pairs(fields.into_iter().filter(|(_, value)| !value.is_empty())).finish()
    }
}

pub async fn list_payments(owner: Owner, Query(filter): Query<Filter>) -> Result<Page> {
    let history = owner.account.list_payments(filter.to_query(PAGE_ROWS)?).await?;
    let filter_query = filter.to_query_string();
    let content = html! {
        form.filters method="get" action=(owner.link_to("/payments")) {
            label.field {
                "Status"
                select name="state" {
                    option value="" { "Any" }
                    @for &state in State::ALL {
                        option value=(state) selected[filter.state == state.name()] { (get_state_label(state).1) }
                    }
                }
            }
            label.field { "Agent" input name="agent" value=(filter.agent) placeholder="Any" autocapitalize="none"; }
            label.field { "From (UTC)" input type="date" name="since" value=(filter.since); }
            label.field { "To (UTC)" input type="date" name="until" value=(filter.until); }
            button { "Filter" }
            button formaction=(owner.link_to("/payments.csv")) { "Export CSV" }
        }
        div.card {
            @if !history.payments.is_empty() {
                (render_table(&owner, &history.payments))
            } @else if filter_query.is_empty() {
                (render_empty_state("No payments yet", "Everything that your agents buy, or ask to buy, is listed here."))
            } @else {
                (render_empty_state("No payments match", "Try a wider range of dates, or another status."))
            }
        }
        div.actions {
            @if filter.cursor.is_some() { a.button href={ (owner.link_to("/payments?")) (filter_query) } { "Newest" } }
            @if let Some(cursor) = &history.next_cursor { a.button href={ (owner.link_to("/payments?cursor=")) (cursor) "&" (filter_query) } { "Older" } }
            @if !filter_query.is_empty() { a href=(owner.link_to("/payments")) { "Clear filters" } }
        }
    };
    Ok(Page::new(&owner, Section::Ledger, "Payments", content))
}

/// Buffers one batch, and reads the next only when the client has consumed it.
pub async fn export_csv(owner: Owner, Query(filter): Query<Filter>) -> Result<Response> {
    let start = (owner.account, Some(filter.to_query(EXPORT_BATCH_ROWS)?));
    let rows = stream::try_unfold(start, async |(account, query): (Account, Option<HistoryQuery>)| {
        let Some(query) = query else { return farthing_wallet::Result::Ok(None) };
        // Reads need not yield, and purchases share this thread.
        tokio::task::yield_now().await;
        let batch = account.list_payments(query.clone()).await?;
        let next = batch.next_cursor.map(|cursor| HistoryQuery { cursor: Some(cursor), ..query });
        Ok(Some((encode_csv_rows(&account.name, &batch.payments), (account, next))))
    });
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"farthing-payments.csv\""),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(encode_csv_header())]).chain(rows))).into_response())
}

pub fn render_table(owner: &Owner, entries: &[Entry]) -> Html {
    html! {
        table.list {
            thead { tr { th { "Payee" } th { "Status" } th.extra { "Agent" } th { "When" } th.number { "Amount" } } }
            tbody {
                @for entry in entries {
                    @let (seller, item) = format::split_resource(&entry.resource);
                    tr {
                        td { a href={ (owner.link_to("/payments/")) (entry.id) } { (seller) small { (item) } } }
                        td { (render_status(entry)) }
                        td.extra { (format::sanitize_name(&entry.agent)) }
                        td.when { (render_time(entry.created_at, owner.now)) }
                        td.number { (render_amount(entry.terms.amount, entry.terms.network)) }
                    }
                }
            }
        }
    }
}

pub fn render_status(entry: &Entry) -> Html {
    let is_undelivered = entry.state == State::Settled && !entry.delivered;
    let (severity, text) =
        if is_undelivered { (Severity::Error, "Not delivered") } else { get_state_label(entry.state) };
    render_badge(severity, text)
}

fn get_state_label(state: State) -> (Severity, &'static str) {
    match state {
        State::AwaitingApproval => (Severity::Info, "Needs approval"),
        State::Pending => (Severity::Warning, "Pending"),
        State::Settled => (Severity::Success, "Paid"),
        State::Void => (Severity::Neutral, "Not charged"),
    }
}
