//! Console errors, rendered as a page or as JSON for a script.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use maud::html;
use serde_json::json;

use super::document::{PrefixScript, render_standalone};
use super::login_prompt::LoginPrompt;

pub(crate) type Result<T> = std::result::Result<T, ConsoleError>;
/// The result of a handler that a script calls.
pub(crate) type ScriptResult = std::result::Result<Response, ScriptError>;

pub(crate) enum ConsoleError {
    LoginRequired(Box<LoginPrompt>),
    Status { status: StatusCode, title: &'static str, message: String },
}

impl ConsoleError {
    pub fn new(status: StatusCode, title: &'static str, message: impl Into<String>) -> Self {
        Self::Status { status, title, message: message.into() }
    }

    pub fn not_found() -> Self {
        let message = "There is nothing at this address. If you followed a link, it may be for another account.";
        Self::new(StatusCode::NOT_FOUND, "Not found", message)
    }

    pub fn csrf_failure() -> Self {
        let message =
            "The form came from another site, or from before you last signed in. Reload its page and try again.";
        Self::new(StatusCode::FORBIDDEN, "Nothing was changed", message)
    }
}

impl From<LoginPrompt> for ConsoleError {
    fn from(prompt: LoginPrompt) -> Self {
        Self::LoginRequired(Box::new(prompt))
    }
}

impl From<Rejection> for ConsoleError {
    fn from(Rejection { reason, message }: Rejection) -> Self {
        match reason {
            Reason::NotFound => Self::not_found(),
            Reason::StoreUnavailable => {
                // The cause may name the database, and whoever asks may not be logged in.
                tracing::error!(cause = message, "the ledger is not available");
                let message = "The wallet's database is not available. farthing's log has the cause.";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "Try again shortly", message)
            }
            _ => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "That did not work", message),
        }
    }
}

impl From<farthing_wallet::Error> for ConsoleError {
    fn from(error: farthing_wallet::Error) -> Self {
        Rejection::from(error).into()
    }
}

impl From<farthing_auth::Error> for ConsoleError {
    fn from(error: farthing_auth::Error) -> Self {
        Rejection::from(error).into()
    }
}

impl IntoResponse for ConsoleError {
    fn into_response(self) -> Response {
        match self {
            Self::LoginRequired(prompt) => prompt.into_response(),
            Self::Status { status, title, message } => {
                let content = html! { p { (message) } p { a.button href="/" { "Go to the overview" } } };
                (status, render_standalone(title, PrefixScript::Store, content)).into_response()
            }
        }
    }
}

pub(crate) struct ScriptError(String);

impl<E: Into<Rejection>> From<E> for ScriptError {
    fn from(error: E) -> Self {
        Self(error.into().message)
    }
}

impl IntoResponse for ScriptError {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({ "message": self.0 }))).into_response()
    }
}
