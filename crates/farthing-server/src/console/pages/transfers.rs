//! Transfers that an agent prepares and the owner signs with a wallet of their own.

use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Response};
use farthing_core::outcome::Rejection;
use farthing_wallet::{Intent, IntentState};
use maud::{Html, html};
use serde::Deserialize;
use serde_json::json;

use super::IdParam;
use crate::console::error::Result;
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::wallet_panel::render_wallet_panel;
use crate::console::widgets::{
    Severity, render_amount, render_badge, render_banner, render_card, render_detail_row, render_empty_state,
    render_form_error, render_headline, render_literal, render_time, render_transaction,
};

const MAX_LISTED: usize = 100;

pub async fn list_transfers(owner: Owner) -> Result<Page> {
    let intents = owner.account.list_intents(MAX_LISTED).await?;
    let content = html! {
        p.lead { "An agent prepares these, and you sign them with a wallet of your own. farthing never holds its key." }
        div.card {
            @if intents.is_empty() {
                (render_empty_state("No transfers yet", "When an agent prepares a transfer for you to sign, it appears here."))
            } @else {
                table.list {
                    thead { tr { th { "Purpose" } th { "Status" } th.extra { "Agent" } th { "When" } th.number { "Amount" } } }
                    tbody { @for intent in &intents { (render_row(&owner, intent)) } }
                }
            }
        }
        @if intents.len() == MAX_LISTED { p.muted { "These are the latest " (MAX_LISTED) "." } }
    };
    Ok(Page::new(&owner, Section::Transfers, "Transfers", content))
}

fn render_row(owner: &Owner, intent: &Intent) -> Html {
    html! {
        tr {
            td { a href=(owner.link_to(&build_path(intent))) { (format::sanitize_name(&intent.purpose)) small { "To " (intent.recipient) } } }
            td { (render_status(intent)) }
            td.extra { (format::sanitize_name(&intent.agent)) }
            td.when { (render_time(intent.created_at, owner.now)) }
            td.number { (render_amount(intent.amount, intent.network)) }
        }
    }
}

fn build_path(intent: &Intent) -> String {
    format!("/transfers/{}", intent.id)
}

fn render_status(intent: &Intent) -> Html {
    match intent.state {
        IntentState::Ready => render_badge(Severity::Info, "Needs your signature"),
        IntentState::Unknown => render_badge(Severity::Warning, "Confirming"),
        IntentState::Committed => render_badge(Severity::Success, "Sent"),
        IntentState::FailedSafe => render_badge(Severity::Neutral, "Failed"),
    }
}

#[derive(Deserialize)]
pub struct TransferQuery {
    /// Set when the owner reports a stuck transfer. Disables auto-refresh, which would clear the input.
    stuck: Option<String>,
}

pub async fn show_transfer(
    owner: Owner,
    Path(IdParam { id }): Path<IdParam>,
    Query(view): Query<TransferQuery>,
) -> Result<Page> {
    Ok(render_page(&owner, &owner.account.get_intent(&id).await?, view.stuck.is_some(), None))
}

fn render_page(owner: &Owner, intent: &Intent, is_stuck: bool, form_error: Option<&str>) -> Page {
    let detail_rows = html! {
        dl.facts {
            (render_detail_row("To", render_literal(&intent.recipient)))
            (render_detail_row("From your wallet", render_literal(&intent.payer)))
            (render_detail_row("Network", format::format_network(intent.network)))
            (render_detail_row("Token", html! { "USDC " (render_literal(intent.network.usdc)) }))
            (render_detail_row("Agent", format::sanitize_name(&intent.agent)))
            (render_detail_row("Purpose, in its words", render_literal(&intent.purpose)))
            (render_detail_row("Prepared", format::format_timestamp(intent.created_at)))
            @if let Some(hash) = &intent.transaction_hash { (render_detail_row("Transaction", render_transaction(intent.network, hash))) }
            @if let Some(block) = intent.block_number { (render_detail_row("Block", block)) }
        }
    };
    let content = html! {
        (render_headline(intent.amount, intent.network, render_status(intent)))
        (render_form_error(form_error))
        div.columns { (render_card("Details", detail_rows)) (render_next_step(owner, intent, is_stuck)) }
    };
    Page::new(owner, Section::Transfers, "Transfer from your wallet", content)
        .with_auto_refresh(intent.state == IntentState::Unknown && !is_stuck)
}

fn render_next_step(owner: &Owner, intent: &Intent, is_stuck: bool) -> Html {
    let page_path = build_path(intent);
    let hash_form = |step: &str| {
        owner.render_form(&page_path, html! {
            label.field { "Transaction hash" input name="hash" placeholder="0x…" autocomplete="off" spellcheck="false" required; }
            button name="step" value=(step) { "Check this transaction" }
        })
    };
    let (title, content) = match intent.state {
        IntentState::Ready if intent.signing_since.is_none() => (
            "Sign and send",
            html! {
                p.muted { "Check the amount and the address first: a transfer cannot be undone. Your wallet adds a small network fee." }
                (render_wallet_panel(owner, "/assets/transfer.js", intent.network, json!({
                    "path": owner.link_to(&page_path),
                    "transaction": { "from": intent.payer, "to": intent.network.usdc, "data": farthing_wallet::encode_calldata(intent), "value": "0x0" },
                })))
                details { summary { "I have already sent it" } (hash_form("submit")) }
            },
        ),
        IntentState::Ready => (
            "Check your wallet",
            html! {
                (render_banner(Severity::Warning, "Your wallet has already been asked to sign. It will not be asked twice."))
                p.muted { "If it shows the transfer as sent, copy the transaction’s hash from it." }
                (hash_form("submit"))
                div.aside {
                    p.muted { "Start again only if your wallet shows no request and no such transfer. Otherwise you could pay twice." }
                    (owner.render_form(&page_path, html! { button name="step" value="restart" { "My wallet shows nothing" } }))
                }
            },
        ),
        IntentState::Unknown => (
            "Waiting for the network",
            html! {
                p.muted { "Do not send it again. You can close this page, and farthing will keep checking." }
                @if is_stuck {
                    p.muted { "If you sped the transfer up in your wallet, it has a new hash. Enter that once it is confirmed." }
                    (hash_form("rebind"))
                } @else {
                    a href={ (owner.link_to(&page_path)) "?stuck" } { "Taking too long?" }
                }
            },
        ),
        IntentState::Committed => (
            "Transfer complete",
            render_banner(Severity::Success, "The network confirms that this amount reached this address."),
        ),
        IntentState::FailedSafe => (
            "No money was transferred",
            html! {
                p.muted { "The network rejected the transfer, and charged only its fee. Check your balance, then ask the agent for a new one." }
            },
        ),
    };
    render_card(title, content)
}

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub enum RecoveryStep {
    Submit { hash: String },
    Rebind { hash: String },
    Restart,
}

/// Manual recovery for when the page did not receive the browser wallet's result.
pub async fn recover_transfer(
    Path(IdParam { id }): Path<IdParam>,
    VerifiedForm(owner, step): VerifiedForm<RecoveryStep>,
) -> Result<Response> {
    let account = &owner.account;
    let result = match step {
        RecoveryStep::Submit { hash } => account.submit_transfer(&id, hash.trim()).await.map(drop),
        RecoveryStep::Rebind { hash } => account.rebind_transfer(&id, hash.trim()).await.map(drop),
        RecoveryStep::Restart => account.cancel_signing(&id).await.map(drop),
    };
    let intent = account.get_intent(&id).await?;
    Ok(match result {
        Ok(()) => owner.login.redirect_to(&build_path(&intent)).into_response(),
        Err(error) => render_page(&owner, &intent, true, Some(&Rejection::from(error).message))
            .with_validation_error()
            .into_response(),
    })
}
