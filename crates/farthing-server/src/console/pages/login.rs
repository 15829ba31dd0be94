//! Login and logout.

use axum::Form;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use farthing_auth::login::{ATTEMPT_WINDOW, LoginResult};
use serde::Deserialize;

use crate::console::cookies::Cookie;
use crate::console::error::Result;
use crate::console::login::Login;
use crate::console::login_prompt::LoginPrompt;
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::return_target::ReturnTarget;
use crate::console::{Console, format};

pub async fn show_login(owner: Owner) -> Redirect {
    owner.login.redirect_to("/")
}

pub async fn log_in_by_link(
    State(console): State<Console>,
    Path(link): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let Some(secret) = console.services.auth.login_with_link(&link).await? else {
        let form_error = "That link has been used or has expired. Each link works once.".into();
        return Err(LoginPrompt::new(&console, ReturnTarget::default())
            .with_error(StatusCode::UNAUTHORIZED, form_error)
            .into());
    };
    let target = ReturnTarget::decode(Cookie::Return.read(&console.origin, &headers).unwrap_or_default());
    complete_login(&console, &headers, &secret, &target).await
}

#[derive(Deserialize)]
pub struct Credentials {
    account: String,
    passphrase: String,
    return_to: String,
}

pub async fn log_in_by_passphrase(
    State(console): State<Console>,
    headers: HeaderMap,
    Form(form): Form<Credentials>,
) -> Result<Response> {
    let target = ReturnTarget::decode(&form.return_to);
    let account = format::sanitize_name(&form.account);
    let (status, form_error) =
        match console.services.auth.login_with_passphrase(&account, form.passphrase.into()).await? {
            LoginResult::Admitted(secret) => return complete_login(&console, &headers, &secret, &target).await,
            LoginResult::Wrong => (StatusCode::UNAUTHORIZED, "That account and passphrase do not match.".into()),
            LoginResult::TooManyTries => {
                let wait = format::format_duration(ATTEMPT_WINDOW);
                (
                    StatusCode::TOO_MANY_REQUESTS,
                    format!("Too many wrong tries. Wait {wait}, or sign in from a terminal."),
                )
            }
        };
    Err(LoginPrompt::new(&console, target).with_error(status, form_error).with_account(account).into())
}

pub async fn log_out(State(console): State<Console>, VerifiedForm(owner, _): VerifiedForm) -> Result<Response> {
    owner.session.end().await?;
    Ok(([Cookie::Login.clear(&console.origin, &owner.login.prefix)], Redirect::to("/")).into_response())
}

/// Sets the cookies of the new login, ends the browser's previous one, and redirects to `target`.
async fn complete_login(
    console: &Console,
    headers: &HeaderMap,
    secret: &str,
    target: &ReturnTarget,
) -> Result<Response> {
    let Console { services, origin } = console;
    let session = services.auth.find_login(secret).await?.ok_or_else(|| LoginPrompt::new(console, target.clone()))?;
    if let Some(previous_id) = Cookie::LoginId.read(origin, headers) {
        services.auth.end_login(previous_id).await?;
    }
    let (login, path) = (Login::new(origin, secret), target.get_path_for(&session.account.name));
    let mut cookies = vec![
        Cookie::Login.set(origin, &login.prefix, secret),
        Cookie::LoginId.set(origin, "", &session.get_id()),
        Cookie::Return.clear(origin, ""),
    ];
    cookies.extend(target.has_discarded_form.then(|| Notice::FormDiscarded.build_cookie(&login, path)));
    Ok((AppendHeaders(cookies), Redirect::to(&format!("{origin}{}", login.link_to(path)))).into_response())
}
