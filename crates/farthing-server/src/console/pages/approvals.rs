//! The payments that wait for the owner, and the owner's decision.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::{Outcome, Payment, Reason, Scheme};
use farthing_wallet::{Details, Report, Total};
use maud::{Html, html};
use serde::Deserialize;
use serde_json::json;

use super::{IdParam, fund, payment};
use crate::console::error::{Result, ScriptResult};
use crate::console::format::{self, format_count, format_dollars};
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::wallet_panel::render_wallet_panel;
use crate::console::widgets::{
    Severity, render_amount, render_badge, render_banner, render_card, render_detail_row, render_empty_state,
    render_headline, render_literal, render_preformatted, render_time,
};

/// After this timeout, the payment's page shows the purchase as in progress.
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn list_approvals(owner: Owner) -> Result<Page> {
    let pending = owner.account.list_pending_approvals().await?;
    let content = html! {
        p.lead {
            "A request is paid if you approve it, or if its agent asks again when your limits allow it. "
            "Deny one that you do not want. It expires after a day."
        }
        div.card {
            @if pending.is_empty() {
                (render_empty_state("Nothing is waiting", "When an agent wants to pay for something outside your limits, it appears here."))
            } @else {
                table.list {
                    thead { tr { th { "Payee" } th { "Why" } th.extra { "Agent" } th { "When" } th.number { "Amount" } } }
                    tbody { @for payment in &pending { (render_row(&owner, payment)) } }
                }
            }
        }
    };
    Ok(Page::new(&owner, Section::Approvals, "Approvals", content))
}

fn render_row(owner: &Owner, payment: &Payment) -> Html {
    let (seller, item) = format::split_resource(&payment.key.resource);
    html! {
        tr {
            td { a href=(owner.link_to(&build_path(payment.id()))) { (seller) small { (item) } } }
            td { (render_badge(Severity::Info, describe_reason(payment))) }
            td.extra { (format::sanitize_name(&payment.key.agent)) }
            td.when { (render_time(payment.key.created_at, owner.now)) }
            td.number { (render_amount(payment.terms.amount, payment.terms.network)) }
        }
    }
}

fn build_path(id: &str) -> String {
    format!("/pay/{id}")
}

fn describe_reason(payment: &Payment) -> &'static str {
    match payment.reason {
        _ if payment.approved_at.is_some() => "Approved, not yet paid",
        Some(Reason::SpendDisabled) => "Spending is off",
        Some(Reason::OverCallCap) => "Over your limit per payment",
        Some(Reason::OverHourCap) => "Over your limit per hour",
        Some(Reason::OverDayCap) => "Over your limit per day",
        Some(Reason::NewRecipient) => "First payment to this address",
        _ => "Needs approval",
    }
}

pub async fn show_approval(owner: Owner, Path(IdParam { id }): Path<IdParam>) -> Result<Response> {
    let details = owner.account.get_details(&id).await?;
    Ok(match details.payment.get_outcome(owner.now) {
        Outcome::NeedsApproval => render_page(&owner, &details, None).into_response(),
        _ => owner.login.redirect_to(&payment::build_path(details.payment.id())).into_response(),
    })
}

fn render_page(owner: &Owner, details: &Details, failure: Option<&Report>) -> Page {
    let Details { payment, request, record, .. } = details;
    let (terms, page_path) = (&payment.terms, build_path(payment.id()));
    let (agent, (seller, _)) =
        (format::sanitize_name(&payment.key.agent), format::split_resource(&payment.key.resource));
    let is_purchase = terms.scheme != Scheme::Transfer;
    let detail_rows = html! {
        dl.facts {
            (payment::render_terms(payment))
            (render_detail_row("Asked", render_time(payment.key.created_at, owner.now)))
            @if let Some(request) = request {
                @if let Some(tool) = &request.tool { (render_detail_row("Tool", render_literal(tool))) }
                @if !request.header_names.is_empty() { (render_detail_row("Headers", render_literal(&request.header_names.join(", ")))) }
                @if !request.body.is_empty() { (render_detail_row(if is_purchase { "What the agent sends" } else { "Memo" }, render_preformatted(&request.body))) }
            }
        }
    };
    let browser_wallet = html! {
        p.muted { "Pay from a wallet in this browser instead. Your agents’ balance is not touched." }
        (render_wallet_panel(owner, "/assets/pay.js", terms.network, json!({ "path": owner.link_to(&page_path) })))
    };
    let content = html! {
        @if let Some(report) = failure { (render_failure(owner, report, payment)) }
        div.columns {
            div {
                section.card {
                    (render_headline(terms.amount, terms.network, render_badge(Severity::Info, describe_reason(payment))))
                    p { "The agent " strong { (agent) } " wants to pay " strong { (seller) } "." }
                    p.muted { "Approving pays for this one request, outside your limits. A payment cannot be undone." }
                    p.muted { "Until you decide, it is also paid if the agent asks again when your limits allow it." }
                    @if terms.scheme == Scheme::Transfer { p.muted { "From then on, agents can send to this address within your limits, without asking." } }
                    (owner.render_form(&page_path, html! {
                        div.actions {
                            button.primary name="decision" value="approve" { "Approve and pay " (format_dollars(terms.amount)) }
                            button name="decision" value="deny" { "Deny" }
                        }
                    }))
                }
                (render_card("Details", detail_rows))
            }
            div {
                (render_card("Your history with this payee", render_history(record.seller)))
                @if details.accepts_browser_wallet { (render_card("Use your own wallet", browser_wallet)) }
            }
        }
    };
    Page::new(owner, Section::Approvals, "Approve this payment?", content)
}

fn render_failure(owner: &Owner, report: &Report, payment: &Payment) -> Html {
    let network = payment.terms.network;
    let content = html! {
        @if report.reason == Some(Reason::InsufficientFunds) {
            span {
                "Nothing was paid. Your agents’ wallet needs " (format_dollars(payment.terms.amount)) " of USDC on " (network.title)
                @if payment.terms.scheme == Scheme::Transfer { ", and a little " (network.coin) " for the network’s fee" } "."
            }
            a href=(owner.link_to(&fund::build_path(network))) { "Add money" }
        } @else {
            "Nothing was paid. " (report.message.as_deref().unwrap_or_default())
        }
    };
    render_banner(Severity::Error, content)
}

fn render_history(total: Total) -> Html {
    html! {
        @if total.paid == 0 {
            p.muted { "You have never paid them before." }
        } @else {
            p { (format_count(total.paid, "payment")) ", " (format_dollars(total.spent_usd)) " in all." }
            @if total.undelivered == 0 { (render_badge(Severity::Success, "All delivered")) }
            @else { (render_badge(Severity::Error, &format!("{} not delivered", total.undelivered))) }
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "decision", rename_all = "lowercase")]
pub enum Decision {
    Approve,
    Deny,
}

pub async fn submit_decision(
    Path(IdParam { id }): Path<IdParam>,
    VerifiedForm(owner, decision): VerifiedForm<Decision>,
) -> Result<Response> {
    let report = match decision {
        Decision::Approve => owner.account.approve(&id, APPROVAL_TIMEOUT).await,
        Decision::Deny => owner.account.deny(&id).await,
    };
    let details = owner.account.get_details(&id).await?;
    if matches!(decision, Decision::Deny) && matches!(details.payment.state, State::Pending | State::Settled) {
        return Ok(Notice::DeniedTooLate.show_on(&owner.login, &payment::build_path(details.payment.id())));
    }
    Ok(match get_next_page(&details.payment, &report) {
        Some((path, Some(notice))) => notice.show_on(&owner.login, &path),
        Some((path, None)) => owner.login.redirect_to(&path).into_response(),
        None => render_page(&owner, &details, Some(&report)).with_validation_error().into_response(),
    })
}

/// The redirect path and notice after a decision, or `None` if the payment still awaits approval.
fn get_next_page(decided: &Payment, report: &Report) -> Option<(String, Option<Notice>)> {
    match report.payment.as_ref().map(|entry| &entry.id) {
        Some(successor) if successor != decided.id() => Some((build_path(successor), Some(Notice::TermsChanged))),
        _ if decided.state != State::AwaitingApproval => Some((payment::build_path(decided.id()), None)),
        _ if report.outcome == Outcome::Pending => Some((build_path(decided.id()), Some(Notice::InProgress))),
        _ => None,
    }
}

#[derive(Deserialize)]
pub struct PayerForm {
    payer: String,
}

pub async fn prepare_browser_payment(
    Path(IdParam { id }): Path<IdParam>,
    VerifiedForm(owner, form): VerifiedForm<PayerForm>,
) -> ScriptResult {
    let unsigned_payment = owner.account.prepare_browser_payment(&id, &form.payer).await?;
    Ok(Json(json!({ "ticket": unsigned_payment.ticket, "toSign": unsigned_payment.to_sign })).into_response())
}

#[derive(Deserialize)]
pub struct SignedPaymentForm {
    ticket: String,
    signed: String,
}

pub async fn pay_from_browser(
    Path(IdParam { id }): Path<IdParam>,
    VerifiedForm(owner, form): VerifiedForm<SignedPaymentForm>,
) -> ScriptResult {
    let report = owner.account.pay_from_browser(&id, &form.ticket, &form.signed, APPROVAL_TIMEOUT).await;
    let next = get_next_page(&owner.account.get_details(&id).await?.payment, &report);
    let (path, notice) =
        next.ok_or_else(|| Rejection::new(Reason::InvalidArgument, report.message.unwrap_or_default()))?;
    let cookie = notice.map(|notice| [notice.build_cookie(&owner.login, &path)]);
    Ok((cookie, Json(json!({ "next": owner.link_to(&path) }))).into_response())
}
