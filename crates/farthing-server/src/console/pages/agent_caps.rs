//! Form fields for an agent's caps and scopes.

use farthing_auth::{OwnCaps, Scope};
use farthing_core::limits::{Cap, PerCap};
use maud::{Html, html};
use serde::Deserialize;

use crate::console::format;

/// An agent's caps as unparsed input. Where one is empty, only the account's cap applies.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct CapsInput {
    per_call: String,
    per_hour: String,
    per_day: String,
}

impl From<OwnCaps> for CapsInput {
    fn from(caps: OwnCaps) -> Self {
        let text = |cap| caps[cap].map(|amount| amount.to_string()).unwrap_or_default();
        Self { per_call: text(Cap::PerCall), per_hour: text(Cap::PerHour), per_day: text(Cap::PerDay) }
    }
}

impl CapsInput {
    pub fn parse(&self) -> Result<OwnCaps, String> {
        PerCap::try_from_fn(|cap| {
            let input = Some(self.get_text(cap)).filter(|text| !text.is_empty());
            input.map(str::parse).transpose().map_err(|cause| format!("{}: {cause}.", format::get_cap_label(cap)))
        })
    }

    pub fn render_fields(&self) -> Html {
        html! {
            div.filters {
                @for &cap in Cap::ALL {
                    label.field {
                        (format::get_cap_label(cap))
                        span.dollars { input name=(cap) value=(self.get_text(cap)) inputmode="decimal" autocomplete="off"; }
                    }
                }
            }
        }
    }

    fn get_text(&self, cap: Cap) -> &str {
        match cap {
            Cap::PerCall => self.per_call.trim(),
            Cap::PerHour => self.per_hour.trim(),
            Cap::PerDay => self.per_day.trim(),
        }
    }
}

pub fn describe_scope(scope: Scope) -> &'static str {
    match scope {
        Scope::Read => "See balances and its own payments, and search",
        Scope::Transfers => "Prepare transfers for you to sign",
        Scope::Write => "Spend your money, within the limits",
    }
}
