//! One payment: its state and its stored response.

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use farthing_core::payment::State;
use farthing_core::{Outcome, Payment, Reason, Scheme, Timestamp};
use farthing_wallet::{Entry, StoredResponse};
use futures_util::{StreamExt, stream};
use maud::{Html, html};

use super::{IdParam, ledger};
use crate::console::error::{ConsoleError, Result};
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::Owner;
use crate::console::widgets::{
    Severity, render_badge, render_banner, render_card, render_detail_row, render_headline, render_literal,
    render_preformatted, render_transaction,
};

const PREVIEW_BYTES: usize = 8 << 10;
const DOWNLOAD_PART_BYTES: usize = 128 << 10;

pub fn build_path(id: &str) -> String {
    format!("/payments/{id}")
}

pub async fn show_payment(owner: Owner, Path(IdParam { id }): Path<IdParam>) -> Result<Response> {
    let details = owner.account.get_details(&id).await?;
    let (payment, outcome) = (&details.payment, details.payment.get_outcome(owner.now));
    if outcome == Outcome::NeedsApproval {
        return Ok(owner.login.redirect_to(&format!("/pay/{}", payment.id())).into_response());
    }
    let entry = Entry::from(payment);
    let stored_response = match &details.response {
        Some(stored_response) => Some(render_preview(&owner, payment, stored_response).await?),
        None => payment.response_id.is_some().then(|| html! { p.muted { "The answer has been pruned." } }),
    };
    let detail_rows = html! {
        dl.facts {
            (render_terms(payment))
            @if payment.signed_at.is_some() { (render_detail_row("Paid from", render_literal(&payment.payer))) }
            @if let Some(id) = &entry.transaction { (render_detail_row("Transaction", render_transaction(payment.terms.network, id))) }
            @if let Some(key) = &entry.request_key { (render_detail_row("Request key", render_literal(key))) }
            (render_detail_row("Payment ID", render_literal(&entry.id)))
        }
    };
    let (severity, outcome_text) = describe_outcome(payment, outcome);
    let is_late_denial = owner.notice == Some(Notice::DeniedTooLate);
    let succeeded_despite_denial = is_late_denial && matches!(severity, Severity::Success);
    let status = if succeeded_despite_denial && payment.state == State::Settled {
        render_badge(Severity::Warning, "Already paid")
    } else {
        ledger::render_status(&entry)
    };
    let content = html! {
        (render_headline(payment.terms.amount, payment.terms.network, status))
        (render_banner(if succeeded_despite_denial { Severity::Neutral } else { severity }, outcome_text))
        div.columns {
            div {
                (render_card("Details", detail_rows))
                @if let Some(stored_response) = stored_response { (render_card("What the seller sent", stored_response)) }
                @if let Some(message) = &payment.seller_message { (render_card("What the seller said", render_preformatted(message))) }
            }
            (render_card("Timeline", render_timeline(payment)))
        }
    };
    let title = format!("Payment to {}", format::split_resource(&entry.resource).0);
    // A reload would remove the notice before it is read.
    let is_in_progress = !is_late_denial && outcome == Outcome::Pending && payment.has_active_lease(owner.now);
    Ok(Page::new(&owner, Section::Ledger, &title, content).with_auto_refresh(is_in_progress).into_response())
}

/// The agent, request, payee and network, as rows of a `dl.facts`.
pub fn render_terms(Payment { key: origin, terms, .. }: &Payment) -> Html {
    html! {
        (render_detail_row("Agent", format::sanitize_name(&origin.agent)))
        @if terms.scheme != Scheme::Transfer { (render_detail_row("Request", html! { code { (origin.method) } " " (render_literal(&origin.resource)) })) }
        (render_detail_row("Payee’s address", render_literal(&terms.pay_to)))
        (render_detail_row("Network", format::format_network(terms.network)))
    }
}

fn describe_outcome(payment: &Payment, outcome: Outcome) -> (Severity, &'static str) {
    match (outcome, payment.state, payment.reason) {
        (Outcome::Ok, ..) if payment.terms.scheme == Scheme::Transfer => {
            (Severity::Success, "The money has reached the payee.")
        }
        (Outcome::Ok, State::Settled, _) => {
            (Severity::Success, "Paid and delivered. The agent can collect the result without paying again.")
        }
        (Outcome::Ok, State::Void, _) => {
            (Severity::Success, "Delivered. The seller never took the payment, and no longer can.")
        }
        (Outcome::Ok, ..) => (Severity::Info, "Delivered. The network has not shown the payment yet."),
        (Outcome::Undelivered, ..) => (
            Severity::Error,
            "The seller took the money and did not deliver. The transaction below is your proof of payment.",
        ),
        (Outcome::Pending, State::Settled, _) => (Severity::Info, "Paid. The seller’s answer is on its way."),
        (Outcome::Pending, ..) => (
            Severity::Warning,
            "This payment may still go through. farthing keeps checking, and it cannot be charged twice.",
        ),
        (.., Some(Reason::Denied)) => (Severity::Neutral, "You denied this payment. Nothing was charged."),
        (.., Some(Reason::Lapsed)) => {
            (Severity::Neutral, "This request waited a day and has expired. Nothing was charged.")
        }
        (.., Some(Reason::Superseded)) => (
            Severity::Neutral,
            "The seller changed its terms, so a new request replaced this one. Nothing was charged.",
        ),
        _ => (Severity::Neutral, "This payment never went through, and it no longer can. Nothing was charged."),
    }
}

fn render_timeline(payment: &Payment) -> Html {
    let settled = if payment.is_verified() { "Confirmed by the network" } else { "Reported as paid by the seller" };
    let ended = match (payment.is_delivered(), payment.reason) {
        (true, _) => "Delivered",
        (false, Some(Reason::Denied)) => "Denied by you",
        (false, _) if payment.state == State::Void => "Closed with no charge",
        (false, _) => "Ended with no delivery",
    };
    // In causal order, since block timestamps are too coarse to sort by.
    let events: [(Option<Timestamp>, &str); 5] = [
        (Some(payment.key.created_at), "Requested by the agent"),
        (payment.approved_at, "Approved by you"),
        (payment.signed_at, "Payment signed"),
        (payment.settled_at, settled),
        (payment.ended_at, ended),
    ];
    html! {
        ol.timeline {
            @for (time, event) in events {
                @if let Some(time) = time { li { (event) small { time datetime=(time) { (format::format_timestamp(time)) } } } }
            }
        }
    }
}

async fn render_preview(owner: &Owner, payment: &Payment, stored_response: &StoredResponse) -> Result<Html> {
    let start = owner.account.read_response(stored_response, 0, PREVIEW_BYTES).await?;
    let is_truncated = start.len() < stored_response.size;
    let is_text = str::from_utf8(&start).map_or_else(|error| is_truncated && error.error_len().is_none(), |_| true);
    Ok(html! {
        @if is_text && !start.is_empty() { (render_preformatted(&String::from_utf8_lossy(&start))) }
        div.actions {
            a.button href={ (owner.link_to(&build_path(payment.id()))) "/answer" } { "Download" }
            span.muted {
                (format::format_count(stored_response.size as u64, "byte"))
                @if let Some(kind) = stored_response.content_type.as_deref() { " · " (format::sanitize_name(kind)) }
                @if is_text && is_truncated { " · only the start is shown" }
            }
        }
    })
}

/// Never uses the seller's content type, or a file extension that a browser would execute.
pub async fn download_response(Owner { account, .. }: Owner, Path(IdParam { id }): Path<IdParam>) -> Result<Response> {
    let details = account.get_details(&id).await?;
    let stored_response = details.response.ok_or_else(ConsoleError::not_found)?;
    let name = format!(
        "{}.{}",
        details.payment.id(),
        get_file_extension(stored_response.content_type.as_deref().unwrap_or_default())
    );
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        (CONTENT_LENGTH, stored_response.size.to_string()),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".into()),
    ];
    let parts = stream::iter((0..stored_response.size).step_by(DOWNLOAD_PART_BYTES)).then(move |offset| {
        let (account, stored_response) = (account.clone(), stored_response.clone());
        async move { account.read_response(&stored_response, offset, DOWNLOAD_PART_BYTES).await }
    });
    Ok((headers, Body::from_stream(parts)).into_response())
}

fn get_file_extension(content_type: &str) -> &'static str {
    match content_type.split(';').next().unwrap_or_default().trim() {
        "application/json" => "json",
        "application/pdf" => "pdf",
        "image/png" => "png",
        "image/jpeg" => "jpg",
        "image/webp" => "webp",
        "audio/mpeg" => "mp3",
        "audio/wav" => "wav",
        other if other.starts_with("text/") => "txt",
        _ => "bin",
    }
}
