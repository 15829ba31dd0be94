//! The logged-in owner, and the forms that they send.

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use farthing_auth::login::Login as LoginSession;
use farthing_core::Timestamp;
use farthing_wallet::{Account, Budget};
use maud::{Html, html};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Console;
use super::cookies::Cookie;
use super::error::{ConsoleError, Result};
use super::login::Login;
use super::login_prompt::LoginPrompt;
use super::notice::Notice;

/// The authenticated owner. Extraction rejects a request without a session with the login page, which redirects back.
pub(crate) struct Owner {
    pub account: Account,
    pub session: LoginSession,
    pub login: Login,
    pub csrf_token: String,
    pub now: Timestamp,
    /// How many payments await approval.
    pub pending_approval_count: usize,
    /// The result of the form that redirected to this page.
    pub notice: Option<Notice>,
    prompt: LoginPrompt,
}

impl FromRequestParts<Console> for Owner {
    type Rejection = ConsoleError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self> {
        let prompt = LoginPrompt::for_request(console, parts);
        let secret = Cookie::Login.read(&console.origin, &parts.headers).unwrap_or_default();
        let Some(session) = console.services.auth.find_login(secret).await? else { return Err(prompt.into()) };
        let login = Login::new(&console.origin, secret);
        let account = console.services.wallet.get_account_by_id(session.account.id).await?;
        Ok(Self {
            // A one-way hash of the cookie: it cannot be computed without the cookie, and does not reveal it.
            csrf_token: login.compute_tag(&["csrf"]),
            now: console.services.wallet.now(),
            pending_approval_count: account.list_pending_approvals().await?.len(),
            account,
            notice: Notice::read_cookie(&login, parts.uri.path(), &parts.headers),
            login,
            session,
            prompt,
        })
    }
}

impl Owner {
    /// The link to `path` under the login's prefix.
    pub fn link_to(&self, path: &str) -> String {
        self.login.link_to(path)
    }

    /// A form that [`VerifiedForm`] accepts.
    pub fn render_form(&self, action: &str, controls: Html) -> Html {
        html! {
            form method="post" action=(self.link_to(action)) {
                input type="hidden" name="csrf" value=(self.csrf_token);
                (controls)
            }
        }
    }

    /// Requires a recent login, so that a stolen cookie alone cannot take over the wallet.
    pub fn require_recent_login(&self) -> Result<()> {
        if self.session.is_recent() {
            Ok(())
        } else {
            Err(self.prompt.clone().for_reauthentication(&self.account.name).into())
        }
    }

    /// The account's budget, read as that of an unnamed agent, which has no limits of its own.
    pub async fn get_budget(&self) -> Result<Budget> {
        Ok(self.account.agent("").get_budget().await?)
    }
}

/// A form with a valid session and CSRF token. Its fields deserialize from strings.
pub(crate) struct VerifiedForm<T = NoFields>(pub Owner, pub T);

#[derive(Deserialize)]
pub(crate) struct NoFields {}

impl<T: DeserializeOwned + Send> FromRequest<Console> for VerifiedForm<T> {
    type Rejection = ConsoleError;

    async fn from_request(request: Request, console: &Console) -> Result<Self> {
        #[derive(Deserialize)]
        struct CsrfForm<T> {
            #[serde(default)]
            csrf: String,
            #[serde(flatten)]
            fields: T,
        }

        let (mut parts, body) = request.into_parts();
        let owner = Owner::from_request_parts(&mut parts, console).await?;
        let form = Form::<CsrfForm<T>>::from_request(Request::from_parts(parts, body), console).await;
        let Form(form) = form.map_err(|error| {
            ConsoleError::new(StatusCode::BAD_REQUEST, "That form cannot be read", error.body_text())
        })?;
        let is_valid = owner.login.verify_tag(&["csrf"], &form.csrf);
        if is_valid { Ok(Self(owner, form.fields)) } else { Err(ConsoleError::csrf_failure()) }
    }
}
