//! The login form.

use axum::http::header::REFERER;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use farthing_wallet::OWNER_ACCOUNT;
use maud::{Html, html};

use super::Console;
use super::cookies::Cookie;
use super::document::{PrefixScript, render_standalone};
use super::return_target::ReturnTarget;
use super::widgets::{Severity, render_banner, render_form_error};

/// The login page, shown in place of the page that was asked for.
#[derive(Clone)]
pub(crate) struct LoginPrompt {
    console: Console,
    title: &'static str,
    status: StatusCode,
    form_error: Option<String>,
    account: String,
    target: ReturnTarget,
    /// Whether the browser may hold a login under another path prefix.
    should_find_prefix: bool,
}

impl LoginPrompt {
    pub fn new(console: &Console, target: ReturnTarget) -> Self {
        Self {
            console: console.clone(),
            title: "Sign in",
            status: StatusCode::UNAUTHORIZED,
            form_error: None,
            account: OWNER_ACCOUNT.into(),
            target,
            should_find_prefix: false,
        }
    }

    /// A form is never sent again by itself: the login returns to the page that it was on.
    pub fn for_request(console: &Console, request: &Parts) -> Self {
        let is_form = request.method == Method::POST;
        let path = if is_form {
            request.headers.get(REFERER).and_then(|url| url.to_str().ok()?.strip_prefix(&*console.origin))
        } else {
            request.uri.path_and_query().map(|path| path.as_str())
        };
        Self { should_find_prefix: !is_form, ..Self::new(console, ReturnTarget::new(path.unwrap_or("/"), is_form)) }
    }

    /// For an owner whose login is too old for what they asked.
    pub fn for_reauthentication(mut self, account: &str) -> Self {
        self.target.account = Some(account.into());
        Self { title: "Confirm that it is you", account: account.into(), should_find_prefix: false, ..self }
    }

    /// Shows why an attempt to log in failed.
    pub fn with_error(self, status: StatusCode, message: String) -> Self {
        Self { status, form_error: Some(message), ..self }
    }

    pub fn with_account(self, account: String) -> Self {
        Self { account, ..self }
    }

    fn render_terminal_hint(&self) -> Html {
        let settings = &self.console.services.wallet.settings;
        html! {
            "Run "
            code {
                "farthing console"
                @if let Some(account) = self.target.account.as_ref().filter(|name| *name != OWNER_ACCOUNT) { " --user " (account) }
                @if settings.is_sandbox { " --home " (settings.home.get_directory().display()) }
            }
            " in a terminal. It signs you in and brings you back here."
            @if self.target.account.is_none() {
                " If your account is not named " (OWNER_ACCOUNT) ", add " code { "--user" } " and its name."
            }
        }
    }
}

impl IntoResponse for LoginPrompt {
    fn into_response(self) -> Response {
        let (origin, return_path, target) = (&self.console.origin, self.target.get_path(), self.target.encode());
        let content = html! {
            (render_form_error(self.form_error.as_deref()))
            @if self.target.has_discarded_form {
                (render_banner(Severity::Warning, html! {
                    span { "Nothing was changed. Sign in, and then do it again." }
                    a href=(return_path) { "I have signed in elsewhere in this browser" }
                }))
            }
            form method="post" action="/sign-in" {
                input type="hidden" name="return_to" value=(target);
                label.field { "Account" input name="account" value=(self.account) autocomplete="username" autocapitalize="none" required; }
                label.field { "Passphrase" input type="password" name="passphrase" autocomplete="current-password" required; }
                button.primary.wide { "Sign in" }
            }
            div.aside { h2 { "No passphrase yet, or forgotten it?" } p { (self.render_terminal_hint()) } }
        };
        let (_, expired_cookie) = &Cookie::Return.clear(origin, "");
        let script = if self.should_find_prefix {
            PrefixScript::Redirect { return_path, expired_cookie }
        } else {
            PrefixScript::Omit
        };
        let return_cookie =
            (return_path != "/" || self.target.has_discarded_form).then(|| [Cookie::Return.set(origin, "", &target)]);
        (self.status, return_cookie, render_standalone(self.title, script, content)).into_response()
    }
}
