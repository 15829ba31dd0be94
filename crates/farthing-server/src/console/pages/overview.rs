//! The overview page: balances, spending, and payments that need attention.

use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use farthing_core::limits::Cap;
use farthing_core::{Network, Usdc};
use farthing_wallet::{Budget, Entry, HistoryQuery, NetworkStatus, Summary};
use maud::{Html, html};
use serde::Deserialize;

use super::{chart, fund, ledger, limits};
use crate::console::error::Result;
use crate::console::format::{self, format_count, format_dollars};
use crate::console::layout::{Page, Section, render_deferred_placeholder};
use crate::console::owner::Owner;
use crate::console::widgets::{Severity, render_amount, render_banner, render_card, render_empty_state};

const LIST_LENGTH: usize = 5;

#[derive(Deserialize)]
pub struct OverviewQuery {
    test: Option<bool>,
}

pub async fn show_overview(owner: Owner, Query(view): Query<OverviewQuery>) -> Result<Response> {
    let account = owner.account.clone();
    let (budget, safeguards) = (owner.get_budget().await?, owner.session.account.get_security_status().await?);
    let recent = account.list_payments(HistoryQuery { limit: LIST_LENGTH, ..HistoryQuery::default() }).await?.payments;
    if recent.is_empty() && !safeguards.is_backed_up && !limits::is_configured(&budget.set_by.spend_enabled) {
        return Ok(owner.login.redirect_to("/setup").into_response());
    }

    let networks = &account.wallet.settings.networks;
    let has_network = |testnet| networks.iter().any(|(network, _)| network.testnet == testnet);
    let testnet = view.test.unwrap_or_else(|| recent.first().map_or(!has_network(false), |latest| latest.testnet));
    let first_day = chart::get_first_day(owner.now);
    let summary = account.get_summary(testnet, first_day).await?;
    let unfinished: Vec<Entry> = account.list_unfinished(LIST_LENGTH).await?.iter().map(Entry::from).collect();

    let content = html! {
        @if owner.pending_approval_count > 0 {
            (render_banner(Severity::Info, html! { span { (format_count(owner.pending_approval_count as u64, "payment")) " waiting for your approval." } a href=(owner.link_to("/pay")) { "Review" } }))
        }
        @if !safeguards.is_backed_up {
            (render_banner(Severity::Warning, html! { span { "Your wallet is not backed up yet." } a href=(owner.link_to("/setup")) { "Finish setting up" } }))
        }
        (limits::render_switch_card(&owner, &budget))
        div.columns {
            div {
                section.card {
                    div.heading {
                        h2 { @if testnet { "Test money spent" } @else { "Spent" } " in the last " (chart::DAYS) " days" }
                        @if has_network(!testnet) {
                            a href={ (owner.link_to("/?test=")) (!testnet) } { "Show " (if testnet { "real" } else { "test" }) " money" }
                        }
                    }
                    @if summary.days.is_empty() {
                        (render_empty_state("Nothing spent", "Ask your agent to find a paid service and call it."))
                    } @else {
                        (render_total(&summary)) (chart::render_chart(&summary.days, first_day))
                    }
                }
                @if !unfinished.is_empty() { (render_card("Pending or not delivered", ledger::render_table(&owner, &unfinished))) }
                @if !recent.is_empty() {
                    section.card {
                        div.heading { h2 { "Latest payments" } a href=(owner.link_to("/payments")) { "View all" } }
                        (ledger::render_table(&owner, &recent))
                    }
                }
            }
            div.side {
                (render_budget(&owner, &budget, testnet && has_network(false)))
                @if !summary.top_sellers.is_empty() { (render_top_sellers(&summary)) }
                (render_deferred_placeholder())
            }
        }
    };
    let page = Page::new(&owner, Section::Overview, "Overview", content);
    Ok(page
        .with_deferred_part(async move { render_balances(&owner, &account.get_network_statuses().await) })
        .into_response())
}

fn render_total(summary: &Summary) -> Html {
    let totals = || summary.days.iter().map(|(_, total)| total);
    let spent = totals().fold(Usdc::ZERO, |sum, total| sum.saturating_add(total.spent_usd));
    html! { p.headline { span.money { (format_dollars(spent)) } " " small { (format_count(totals().map(|total| total.paid).sum(), "payment")) } } }
}

/// The budget is that of mainnets if any is enabled, so it is labelled when the chart shows testnets.
fn render_budget(owner: &Owner, budget: &Budget, is_beside_test_money: bool) -> Html {
    html! {
        section.card {
            div.heading { h2 { @if is_beside_test_money { "Real money left" } @else { "Left to spend" } } a href=(owner.link_to("/limits")) { "Edit limits" } }
            ul.rows {
                @for &cap in Cap::ALL {
                    @let (left, limit) = (budget.remaining[cap], budget.caps[cap]);
                    li {
                        span { (format::get_cap_label(cap)) }
                        @if cap.window().is_some() {
                            span { span.money { (format_dollars(left)) } span.muted { " of " (format_dollars(limit)) } }
                            progress value=(left.atomic()) max=(limit.atomic().max(1)) aria-hidden="true" {}
                        } @else {
                            span { span.muted { "up to " } span.money { (format_dollars(limit)) } }
                        }
                    }
                }
            }
            p.muted { "What you approve does not count." }
        }
    }
}

fn render_top_sellers(summary: &Summary) -> Html {
    let rows = html! {
        ul.rows {
            @for (seller, total) in &summary.top_sellers {
                li {
                    span { (format::split_resource(seller).0) small { (format_count(total.paid, "payment")) } }
                    span.money { (format_dollars(total.spent_usd)) }
                }
            }
        }
    };
    render_card("Top sellers, all time", rows)
}

fn render_balances(owner: &Owner, statuses: &[NetworkStatus]) -> Html {
    html! {
        section.card.first {
            div.heading { h2 { "Balances" } a href=(owner.link_to("/fund")) { "Add money" } }
            ul.rows {
                @for (status, network) in statuses.iter().filter_map(|status| Some((status, Network::find(status.network)?))) {
                    li {
                        a href=(owner.link_to(&fund::build_path(network))) { (network.title) }
                        @match status.usdc {
                            Some(usdc) => span { (render_amount(usdc, network)) },
                            None => span.muted title=[&status.error] { "Cannot be reached" },
                        }
                    }
                }
            }
        }
    }
}
