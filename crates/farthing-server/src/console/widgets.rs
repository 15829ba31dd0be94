//! Reusable HTML components.

use farthing_core::text::{to_printable, to_single_line};
use farthing_core::{Network, Timestamp, Usdc};
use maud::{Html, ToHtml, html};

use super::format;

const MAX_LINE_CHARS: usize = 4000;

/// Selects a colour. The text always conveys the same meaning.
#[derive(Clone, Copy)]
pub(crate) enum Severity {
    Success,
    Info,
    Warning,
    Error,
    Neutral,
}

impl Severity {
    fn get_css_class(self) -> &'static str {
        match self {
            Self::Success => "good",
            Self::Info => "info",
            Self::Warning => "warn",
            Self::Error => "bad",
            Self::Neutral => "quiet",
        }
    }
}

pub fn render_badge(severity: Severity, text: &str) -> Html {
    html! { span.badge.(severity.get_css_class()) { (text) } }
}

pub fn render_banner(severity: Severity, content: impl ToHtml) -> Html {
    html! { div.banner.(severity.get_css_class()) role=(if matches!(severity, Severity::Error) { "alert" } else { "status" }) { (content) } }
}

/// The form's validation error, if any.
pub fn render_form_error(why: Option<&str>) -> Html {
    html! { @if let Some(why) = why { (render_banner(Severity::Error, why)) } }
}

pub fn render_card(title: &str, content: Html) -> Html {
    html! { section.card { h2 { (title) } (content) } }
}

/// Shows `form` only after `label` is pressed, so that the second tap of a double tap cannot submit it.
pub fn require_confirmation(label: &str, question: &str, form: Html) -> Html {
    html! { details.confirm { summary.button { (label) } p { (question) } (form) } }
}

/// The placeholder for an empty list.
pub fn render_empty_state(title: &str, explanation: &str) -> Html {
    html! { div.empty { strong { (title) } p { (explanation) } } }
}

/// A row of a `dl.facts`.
pub fn render_detail_row(name: &str, value: impl ToHtml) -> Html {
    html! { div { dt { (name) } dd { (value) } } }
}

/// An address, id or URL, selectable with one click. Never a link, since `text` is untrusted.
pub fn render_literal(text: &str) -> Html {
    html! { code.literal { (to_single_line(text, MAX_LINE_CHARS)) } }
}

/// Untrusted multi-line text.
pub fn render_preformatted(text: &str) -> Html {
    html! { pre tabindex="0" { (to_printable(text)) } }
}

pub fn render_time(time: Timestamp, now: Timestamp) -> Html {
    html! { time datetime=(time) title=(format::format_timestamp(time)) { (format::format_age(time, now)) } }
}

/// An amount, marked where it is not real money.
pub fn render_amount(amount: Usdc, network: &Network) -> Html {
    html! { span.money { (format::format_dollars(amount)) } @if network.testnet { " " span.tag { "Test" } } }
}

/// The amount and state at the top of a detail page.
pub fn render_headline(amount: Usdc, network: &Network, state: Html) -> Html {
    html! { p.headline { (render_amount(amount, network)) " " (state) } }
}

pub fn render_transaction(network: &Network, id: &str) -> Html {
    html! {
        (render_literal(id))
        small { a href=(network.explorer_url(id)) rel="noreferrer" { "View on the " (network.title) " explorer" } }
    }
}
