//! The steps from a new wallet to one that agents can use.

use std::time::Duration;

use farthing_core::Usdc;
use farthing_core::limits::Cap;
use farthing_wallet::Budget;
use maud::{Html, html};

use super::limits::{is_configured, render_turn_on_form};
use crate::console::error::Result;
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::owner::Owner;
use crate::console::widgets::{Severity, render_badge};

/// An unreachable RPC must not block the first page that the owner sees.
const BALANCE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn show_setup(owner: Owner) -> Result<Page> {
    let (safeguards, budget) = (owner.session.account.get_security_status().await?, owner.get_budget().await?);
    let networks = tokio::time::timeout(BALANCE_TIMEOUT, owner.account.get_network_statuses()).await;
    let is_funded = networks.unwrap_or_default().iter().any(|network| network.usdc > Some(Usdc::ZERO));
    let link = |path: &str, label: &str| html! { a.button href=(owner.link_to(path)) { (label) } };
    let steps = [
        render_step(
            is_funded,
            "Add money",
            "Agents pay in USDC, a digital dollar. A few dollars go a long way, and test money is free.",
            link("/fund", "Add money"),
        ),
        render_step(
            safeguards.is_backed_up,
            "Back up your wallet",
            "Write down the words that bring your money back if this computer is lost.",
            link("/security/phrase", "Back up"),
        ),
        render_step(
            has_configured_caps(&budget),
            "Set your limits",
            &format!("Now {}. Anything more waits for you.", format::format_caps(&budget.caps)),
            link("/limits", "Set limits"),
        ),
        render_step(
            budget.spend_enabled,
            "Turn spending on",
            "Agents then pay within your limits by themselves. Leave it off to approve every payment.",
            render_turn_on_form(&owner, "Turn spending on"),
        ),
        render_step(
            safeguards.has_passphrase,
            "Choose a passphrase",
            "Sign in next time without a terminal.",
            link("/security", "Choose"),
        ),
    ];
    let content = html! {
        p.lead { "Your agents get a wallet of their own, and you decide what they may spend." }
        ol.card.steps { @for step in steps { (step) } }
        p { a href=(owner.link_to("/")) { "Go to the overview" } }
    };
    Ok(Page::new(&owner, Section::Overview, "Set up your wallet", content))
}

fn has_configured_caps(budget: &Budget) -> bool {
    Cap::ALL.iter().any(|cap| is_configured(&budget.set_by.caps[*cap]))
}

fn render_step(is_done: bool, title: &str, explanation: &str, action: Html) -> Html {
    html! {
        li.done[is_done] {
            div { h2 { (title) } p.muted { (explanation) } }
            @if is_done { (render_badge(Severity::Success, "Done")) } @else { (action) }
        }
    }
}
