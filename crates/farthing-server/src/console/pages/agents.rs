//! Each agent's spending, its own caps, and its off switch.

use axum::http::StatusCode;
use axum::response::Response;
use farthing_auth::AgentSummary;
use farthing_core::Usdc;
use farthing_core::limits::{Cap, Limits, Spent};
use farthing_wallet::LOCAL_AGENT;
use maud::{Html, html};
use serde::Deserialize;

use super::agent_caps::CapsInput;
use super::profile;
use super::stored_caps::StoredCaps;
use crate::console::error::{ConsoleError, Result};
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::widgets::{Severity, render_badge, render_detail_row, require_confirmation};

pub async fn list_agents(owner: Owner) -> Result<Page> {
    let agents = owner.session.account.list_agent_summaries().await?;
    let content = html! {
        p.lead {
            "An agent’s own limits apply on top of the account’s. One that is stopped needs your approval for every payment. "
            a href=(owner.link_to("/profile")) { "Connect or revoke an agent" } "."
        }
        div.narrow { @for agent in &agents { (render_agent_card(&owner, agent)) } }
    };
    Ok(Page::new(&owner, Section::Agents, "Agents", content))
}

fn render_agent_card(owner: &Owner, agent: &AgentSummary) -> Html {
    let is_stopped = agent.limits.spend == Some(false);
    let description = match &agent.record {
        Some(record) => profile::describe_agent(record),
        None if agent.name == LOCAL_AGENT => "The command line, and MCP hosts that run farthing themselves".into(),
        None => "A bearer from the operator’s settings".into(),
    };
    let agent_caps = Cap::ALL.iter().filter_map(|&cap| {
        Some(format!(
            "{} {}",
            format::format_dollars(agent.limits.caps[cap]?),
            format::get_cap_label(cap).to_lowercase()
        ))
    });
    let agent_caps = agent_caps.collect::<Vec<_>>().join(", ");
    let name = html! { input type="hidden" name="name" value=(agent.name); };
    html! {
        section.card {
            div.switch {
                div {
                    h2 { (agent.name) @if is_stopped { " " (render_badge(Severity::Warning, "Stopped")) } }
                    p.muted { (description) }
                }
                @if is_stopped {
                    (require_confirmation(
                        "Resume",
                        "Let this agent pay within the limits without asking?",
                        owner.render_form("/agents/spending", html! { (name) button name="spend" value="on" { "Yes, let it pay" } }),
                    ))
                } @else {
                    (owner.render_form("/agents/spending", html! { (name) button.danger name="spend" value="off" { "Stop spending" } }))
                }
            }
            p {}
            dl.facts {
                (render_detail_row("Spent", format_spending(&agent.spent)))
                @if agent.spent_on_testnets[Cap::PerDay] > Usdc::ZERO {
                    (render_detail_row("Test money spent", format_spending(&agent.spent_on_testnets)))
                }
                (render_detail_row("Its own limits", if agent_caps.is_empty() { "None" } else { &agent_caps }))
            }
            details {
                summary { "Change limits" }
                (owner.render_form("/agents", html! {
                    (name)
                    (StoredCaps(agent.limits.caps).render_field())
                    (CapsInput::from(agent.limits.caps).render_fields())
                    button { "Save limits" }
                }))
            }
        }
    }
}

fn format_spending(spent: &Spent) -> String {
    format!(
        "{} in the last hour, {} in 24 hours",
        format::format_dollars(spent[Cap::PerHour]),
        format::format_dollars(spent[Cap::PerDay])
    )
}

#[derive(Deserialize)]
pub struct CapsForm {
    name: String,
    stored_caps: StoredCaps,
    #[serde(flatten)]
    caps: CapsInput,
}

pub async fn save_caps(VerifiedForm(owner, form): VerifiedForm<CapsForm>) -> Result<Response> {
    let caps = form.caps.parse().map_err(|cause| {
        ConsoleError::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "Nothing was changed",
            format!("{cause} Go back and correct it."),
        )
    })?;
    owner.session.account.check_agent(&form.name).await?;
    let is_saved = owner.account.compare_and_set_caps(Some(&form.name), form.stored_caps.0, caps).await?;
    Ok(if is_saved { Notice::LimitsSaved } else { Notice::LimitsConflict }.show_on(&owner.login, "/agents"))
}

#[derive(Deserialize)]
pub struct SpendingForm {
    name: String,
    spend: String,
}

pub async fn set_spending(VerifiedForm(owner, form): VerifiedForm<SpendingForm>) -> Result<Response> {
    owner.session.account.check_agent(&form.name).await?;
    let may_spend = form.spend == "on";
    owner.account.change_limits(Some(&form.name), Limits { spend: Some(may_spend), ..Limits::default() }).await?;
    Ok(if may_spend { Notice::AgentResumed } else { Notice::AgentStopped }.show_on(&owner.login, "/agents"))
}
