//! The spend switch and the caps.

use axum::response::{IntoResponse, Response};
use farthing_core::Usdc;
use farthing_core::limits::{Cap, Limits, PerCap, Source};
use farthing_wallet::Budget;
use maud::{Html, html};
use serde::Deserialize;

use super::stored_caps::StoredCaps;
use crate::console::error::Result;
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::widgets::{Severity, render_badge, render_card, render_form_error, require_confirmation};

pub async fn show_limits(owner: Owner) -> Result<Page> {
    // Read before `budget`, so that a change between the two reads causes a conflict instead of being overwritten.
    let stored_caps = StoredCaps(owner.account.get_stored_caps().await?);
    let budget = owner.get_budget().await?;
    Ok(render_page(&owner, &budget, stored_caps, &PerCap::from_fn(|cap| budget.caps[cap].to_string()), None))
}

fn render_page(
    owner: &Owner,
    budget: &Budget,
    stored_caps: StoredCaps,
    input: &PerCap<String>,
    form_error: Option<&str>,
) -> Page {
    let caps = html! {
        p.muted { "A payment that would go over a limit waits for your approval. Test money is counted separately." }
        (render_form_error(form_error))
        (owner.render_form("/limits", html! {
            (stored_caps.render_field())
            @for &cap in Cap::ALL {
                label.field {
                    (format::get_cap_label(cap))
                    span.dollars { input name=(cap) value=(input[cap]) inputmode="decimal" autocomplete="off" required; }
                    small {
                        @match cap {
                            Cap::PerCall => "The most that any one payment may cost.",
                            Cap::PerHour => "The most that all agents together may spend in any 60 minutes.",
                            Cap::PerDay => "The most that all agents together may spend in any 24 hours.",
                        }
                        @if budget.set_by.caps[cap] == cap.setting() {
                            " The setting " code { (cap.setting()) } " holds it at " (format::format_dollars(budget.caps[cap])) " or less."
                        }
                    }
                }
            }
            button.primary { "Save limits" }
        }))
    };
    let content = html! { div.narrow { (render_switch_card(owner, budget)) (render_card("What agents may spend without asking", caps)) } };
    Page::new(owner, Section::Limits, "Limits", content)
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct CapsForm {
    per_call: String,
    per_hour: String,
    per_day: String,
    #[serde(rename = "stored_caps")]
    stored_caps: StoredCaps,
}

pub async fn save_caps(VerifiedForm(owner, form): VerifiedForm<CapsForm>) -> Result<Response> {
    let input = PerCap { per_call_usd: form.per_call, per_hour_usd: form.per_hour, per_day_usd: form.per_day };
    let read =
        |cap| input[cap].parse::<Usdc>().map(Some).map_err(|cause| format!("{}: {cause}.", format::get_cap_label(cap)));
    let caps = match PerCap::try_from_fn(read) {
        Ok(caps) => caps,
        Err(cause) => {
            return Ok(render_page(&owner, &owner.get_budget().await?, form.stored_caps, &input, Some(&cause))
                .with_validation_error()
                .into_response());
        }
    };
    if !owner.account.compare_and_set_caps(None, form.stored_caps.0, caps).await? {
        return Ok(Notice::LimitsConflict.show_on(&owner.login, "/limits"));
    }
    let effective_caps = owner.get_budget().await?.caps;
    let is_effective = Cap::ALL.iter().all(|cap| caps[*cap] == Some(effective_caps[*cap]));
    Ok(if is_effective { Notice::LimitsSaved } else { Notice::Overridden }.show_on(&owner.login, "/limits"))
}

#[derive(Deserialize)]
#[serde(tag = "spend", rename_all = "lowercase")]
pub enum SpendingForm {
    On,
    Off,
}

pub async fn set_spending(VerifiedForm(owner, switch): VerifiedForm<SpendingForm>) -> Result<Response> {
    let should_enable = matches!(switch, SpendingForm::On);
    owner.account.change_limits(None, Limits { spend: Some(should_enable), ..Limits::default() }).await?;
    let notice = match (should_enable, owner.get_budget().await?.spend_enabled) {
        (_, true) => Notice::SpendingOn,
        (true, false) => Notice::Overridden,
        (false, false) => Notice::SpendingOff,
    };
    Ok(notice.show_on(&owner.login, "/"))
}

/// Whether `set_by` names a source other than the default.
pub fn is_configured(set_by: &str) -> bool {
    set_by != Source::Default.describe("")
}

pub fn render_switch_card(owner: &Owner, budget: &Budget) -> Html {
    let setting = owner.account.wallet.settings.spend_setting;
    html! {
        section.card.switch {
            div {
                @if budget.spend_enabled {
                    h2 { "Spending " (render_badge(Severity::Success, "On")) }
                    p.muted { "Agents pay within your limits without asking." }
                } @else {
                    h2 { "Spending " (render_badge(Severity::Neutral, "Off")) }
                    p.muted {
                        "Every payment waits for your approval."
                        @if budget.set_by.spend_enabled == setting { " The setting " code { (setting) } " keeps it off." }
                    }
                }
            }
            @if budget.spend_enabled {
                (owner.render_form("/spending", html! { button.danger name="spend" value="off" { "Stop all spending" } }))
            } @else {
                (require_confirmation(
                    "Turn spending on",
                    "Let agents pay within your limits without asking?",
                    render_turn_on_form(owner, "Yes, let them pay"),
                ))
            }
        }
    }
}

pub fn render_turn_on_form(owner: &Owner, label: &str) -> Html {
    owner.render_form("/spending", html! { button name="spend" value="on" { (label) } })
}
