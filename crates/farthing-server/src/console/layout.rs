//! The layout of the pages that require a login.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{HeaderName, REFRESH};
use axum::response::{IntoResponse, Response};
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, StreamExt, stream};
use maud::{Html, html};

use super::cookies::Cookie;
use super::document::{PrefixScript, render_brand, render_document};
use super::owner::Owner;
use super::widgets::{Severity, render_banner};

const REFRESH_SECONDS: &str = "3";
const SANDBOX: &str = "This is a sandbox. Its money is play money, no public faucet or explorer knows its chains, and \
                       the wallet goes when farthing exits.";
/// HTML escaping prevents page content from containing this marker.
const DEFERRED_PLACEHOLDER: &str = "<!--late-->";

/// An entry of the navigation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Overview,
    Approvals,
    Ledger,
    Transfers,
    Sessions,
    Fund,
    Limits,
    Agents,
    Profile,
    Security,
}

/// Section, path, label and SVG icon path.
#[rustfmt::skip]
const NAVIGATION: [(Section, &str, &str, &str); 10] = [
    (Section::Overview, "/", "Overview", "M2 7.5 8 2l6 5.5V14h-4v-4H6v4H2z"),
    (Section::Approvals, "/pay", "Approvals", "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 2h3l1-2H14"),
    (Section::Ledger, "/payments", "Payments", "M2 4h12M2 8h12M2 12h8"),
    (Section::Transfers, "/transfers", "Transfers", "M2 5h11l-3-3M14 11H3l3 3"),
    (Section::Sessions, "/sessions", "Sessions", "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 2"),
    (Section::Fund, "/fund", "Add money", "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5.5v5M5.5 8h5"),
    (Section::Limits, "/limits", "Limits", "M2 5h12M2 11h12M6 3v4M10 9v4"),
    (Section::Agents, "/agents", "Agents", "M3 5h10v8H3zM8 2v3M6 8.5v1M10 8.5v1"),
    (Section::Profile, "/profile", "Profile", "M8 2a3 3 0 100 6 3 3 0 000-6zM2.5 14a5.5 4 0 0111 0"),
    (Section::Security, "/security", "Security", "M3 7h10v7H3zM5.5 7V4.5a2.5 2.5 0 015 0V7"),
];

/// A page for the logged-in owner.
pub(crate) struct Page {
    html: Html,
    status: StatusCode,
    refreshes: bool,
    /// Deletes the cookie of the notice that the page shows.
    cleared_notice: Option<(HeaderName, String)>,
    deferred_part: Option<BoxFuture<'static, Html>>,
}

impl Page {
    pub fn new(owner: &Owner, section: Section, title: &str, content: Html) -> Self {
        let body = html! {
            a.skip href="#content" { "Skip to content" }
            div.shell {
                (render_sidebar(owner, section))
                main #content .after-form[owner.notice.is_some()] {
                    h1 { (title) }
                    @if owner.account.wallet.settings.is_sandbox { (render_banner(Severity::Info, SANDBOX)) }
                    @if let Some(notice) = owner.notice { (notice.render_banner()) }
                    (content)
                }
            }
        };
        let cleared_notice = owner.notice.map(|_| Cookie::Notice.clear(&owner.login.origin, &owner.login.prefix));
        let html = render_document(title, PrefixScript::Store, body);
        Self { html, status: StatusCode::OK, refreshes: false, cleared_notice, deferred_part: None }
    }

    /// Sets status 422, for a form that is rendered again with its validation error.
    pub fn with_validation_error(self) -> Self {
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, ..self }
    }

    /// Has the browser load the page again every few seconds, which needs no script.
    pub fn with_auto_refresh(self, refreshes: bool) -> Self {
        Self { refreshes, ..self }
    }

    /// Streams the HTML before [`render_deferred_placeholder`] at once, so that a slow RPC delays only `part`.
    pub fn with_deferred_part(self, part: impl Future<Output = Html> + Send + 'static) -> Self {
        Self { deferred_part: Some(part.boxed()), ..self }
    }
}

/// The placeholder for the part given to [`Page::with_deferred_part`].
pub(crate) fn render_deferred_placeholder() -> Html {
    Html::from_already_escaped_const(DEFERRED_PLACEHOLDER)
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let html = self.html.into_string();
        let body = match self.deferred_part.zip(html.split_once(DEFERRED_PLACEHOLDER)) {
            None => Body::from(html),
            Some((part, (start, end))) => {
                let end = end.to_owned();
                let rest = part.map(move |part| part.into_string() + &end);
                Body::from_stream(
                    stream::once(ready(start.to_owned())).chain(stream::once(rest)).map(Ok::<_, Infallible>),
                )
            }
        };
        let refresh = self.refreshes.then_some([(REFRESH, REFRESH_SECONDS)]);
        (self.status, refresh, self.cleared_notice.map(|cookie| [cookie]), axum::response::Html(body)).into_response()
    }
}

fn render_sidebar(owner: &Owner, current: Section) -> Html {
    html! {
        header.sidebar {
            (render_brand(&owner.link_to("/")))
            nav aria-label="Console" {
                @for (section, path, name, icon) in NAVIGATION {
                    a href=(owner.link_to(path)) aria-current=[(section == current).then_some("page")] {
                        svg viewBox="0 0 16 16" aria-hidden="true" { path d=(icon) {} }
                        (name)
                        @if section == Section::Approvals && owner.pending_approval_count > 0 {
                            span.count { (owner.pending_approval_count) span.unseen { " waiting" } }
                        }
                    }
                }
            }
            div.account {
                span { (owner.account.name) }
                (owner.render_form("/sign-out", html! { button.plain { "Sign out" } }))
            }
        }
    }
}
