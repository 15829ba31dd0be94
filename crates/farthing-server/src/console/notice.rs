//! The banner that reports what a form did.
//!
//! It travels in a cookie that is tagged for one login and one page, and that the page deletes. No link, reload or
//! history entry can therefore show it.

use axum::http::header::{HeaderMap, HeaderName};
use axum::response::{IntoResponse, Response};
use maud::Html;

use super::cookies::Cookie;
use super::login::Login;
use super::widgets::{Severity, render_banner};

farthing_core::named_enum! {
    pub(crate) enum Notice {
        SpendingOn = "spending-on",
        SpendingOff = "spending-off",
        LimitsSaved = "limits-saved",
        LimitsConflict = "limits-conflict",
        Overridden = "overruled",
        AgentStopped = "agent-stopped",
        AgentResumed = "agent-resumed",
        AgentRevoked = "agent-revoked",
        PassphraseSet = "passphrase-set",
        BackedUp = "backed-up",
        SessionEnded = "session-ended",
        TermsChanged = "terms-changed",
        InProgress = "under-way",
        DeniedTooLate = "denied-too-late",
        FormDiscarded = "form-discarded",
    }
}

impl Notice {
    /// Redirects to `path`, which shows this notice once.
    pub fn show_on(self, login: &Login, path: &str) -> Response {
        ([self.build_cookie(login, path)], login.redirect_to(path)).into_response()
    }

    /// `path` may have a query, which the tag leaves out.
    pub fn build_cookie(self, login: &Login, path: &str) -> (HeaderName, String) {
        let tag = login.compute_tag(&["notice", self.name(), path.split_once('?').map_or(path, |(path, _)| path)]);
        Cookie::Notice.set(&login.origin, &login.prefix, &format!("{self}.{tag}"))
    }

    pub fn read_cookie(login: &Login, path: &str, headers: &HeaderMap) -> Option<Self> {
        let (name, tag) = Cookie::Notice.read(&login.origin, headers)?.split_once('.')?;
        name.parse().ok().filter(|_| login.verify_tag(&["notice", name, path], tag))
    }

    pub fn render_banner(self) -> Html {
        let (severity, text) = match self {
            Self::SpendingOn => {
                (Severity::Success, "Spending is on. Agents can pay within your limits without asking.")
            }
            Self::SpendingOff => (Severity::Success, "Spending is off. Every new payment now waits for your approval."),
            Self::LimitsSaved => (Severity::Success, "Limits saved. They apply from the next payment."),
            Self::LimitsConflict => (
                Severity::Error,
                "Nothing was saved, because the limits changed after you opened the page. These are the current ones.",
            ),
            Self::Overridden => {
                (Severity::Warning, "Saved, but a stricter setting that farthing was started with still applies.")
            }
            Self::AgentStopped => {
                (Severity::Success, "The agent is stopped. Its new payments now wait for your approval.")
            }
            Self::AgentResumed => {
                (Severity::Success, "The agent is no longer stopped. The account’s limits still apply.")
            }
            Self::AgentRevoked => (Severity::Success, "Access revoked. That agent can no longer connect."),
            Self::PassphraseSet => (Severity::Success, "Passphrase saved. Other browsers have been signed out."),
            Self::BackedUp => (Severity::Success, "Your recovery phrase is marked as backed up."),
            Self::InProgress => {
                (Severity::Info, "The seller is slow to answer. Reload in a moment. Approving again never pays twice.")
            }
            Self::SessionEnded => (Severity::Success, "The session has ended."),
            Self::TermsChanged => {
                (Severity::Warning, "The seller changed its terms, so nothing was paid. These are the new ones.")
            }
            Self::DeniedTooLate => (
                Severity::Error,
                "It was too late to deny this payment. It had already gone ahead, and cannot be undone.",
            ),
            Self::FormDiscarded => {
                (Severity::Warning, "Nothing was changed, because you had to sign in first. Please do it again.")
            }
        };
        render_banner(severity, text)
    }
}
