//! The hidden field in which a form of caps carries the values that were stored when it was rendered.

use farthing_auth::OwnCaps;
use farthing_core::limits::{Cap, PerCap};
use maud::{Html, html};
use serde::Deserialize;

/// Three amounts separated by commas, each empty where no cap was stored.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct StoredCaps(pub OwnCaps);

impl StoredCaps {
    pub fn render_field(self) -> Html {
        let amounts = Cap::ALL.iter().map(|cap| self.0[*cap].map(|amount| amount.to_string()).unwrap_or_default());
        html! { input type="hidden" name="stored_caps" value=(amounts.collect::<Vec<_>>().join(",")); }
    }
}

impl TryFrom<String> for StoredCaps {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut amounts = text.split(',');
        let parse_next = |cap| match amounts.next() {
            None => Err(format!("stored_caps has no {cap} value")),
            Some("") => Ok(None),
            Some(amount) => amount.parse().map(Some).map_err(|why| format!("invalid {cap} in stored_caps: {why}")),
        };
        PerCap::try_from_fn(parse_next).map(Self)
    }
}
