//! OAuth's authorization endpoint: the owner decides whether a client becomes an agent of theirs.

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_auth::{Client, Consent, RedirectUri, Scope, Scopes};
use maud::html;
use serde::Deserialize;
use url::form_urlencoded;

use super::agent_caps::{CapsInput, describe_scope};
use super::stored_caps::StoredCaps;
use crate::console::document::{PrefixScript, render_standalone};
use crate::console::error::{ConsoleError, Result};
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::widgets::{render_detail_row, render_form_error, render_literal};
use crate::console::{Console, format};
use crate::urls::{self, build_mcp_url};

/// Omits `form-action`: browsers apply it to the redirect after a form, and this form redirects to the client.
const POLICY: &str =
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'";
/// Hosts request these scopes by default. They grant nothing here.
const IGNORED_SCOPES: [&str; 2] = ["offline_access", "openid"];
const SHA256_BYTES: usize = 32;

/// A request whose `redirect_uri` is registered for `client`, so that redirecting to it is safe.
struct Authorization {
    console: Console,
    query: String,
    client: Client,
    redirect_uri: RedirectUri,
}

/// The validated parameters of an authorization request.
struct AuthorizationParams {
    challenge: String,
    scopes: Scopes,
}

impl Authorization {
    async fn parse(console: Console, owner: &Owner, query: Option<String>) -> Result<Self> {
        let query = query.unwrap_or_default();
        let client =
            owner.session.account.resolve_client(&get_parameter(&query, "client_id").unwrap_or_default()).await?;
        let redirect_uri =
            client.resolve_redirect_uri(get_parameter(&query, "redirect_uri").as_deref()).ok_or_else(|| {
                let message =
                    "The app asked to be answered at an address that it has not registered, so it was given nothing.";
                ConsoleError::new(StatusCode::BAD_REQUEST, "This link is not safe", message)
            })?;
        Ok(Self { console, query, client, redirect_uri })
    }

    /// On invalid parameters, returns a redirect to the client with the OAuth error.
    fn parse_params(&self) -> std::result::Result<AuthorizationParams, Redirect> {
        let get_value = |name| get_parameter(&self.query, name);
        if get_value("response_type").as_deref() != Some("code") {
            return Err(self.redirect_with_error("unsupported_response_type", "response_type must be code."));
        }
        let is_s256 = get_value("code_challenge_method").as_deref() == Some("S256");
        let is_digest =
            |text: &String| BASE64_URL_SAFE_NO_PAD.decode(text).is_ok_and(|bytes| bytes.len() == SHA256_BYTES);
        let Some(challenge) = get_value("code_challenge").filter(|challenge| is_s256 && is_digest(challenge)) else {
            return Err(
                self.redirect_with_error("invalid_request", "PKCE with code_challenge_method S256 is required.")
            );
        };
        if !urls::is_our_resource(&self.console.origin, get_value("resource").as_deref()) {
            return Err(self.redirect_with_error("invalid_target", "resource must be this server's MCP URL."));
        }
        let names = get_value("scope").unwrap_or_default();
        let scopes = names.split_whitespace().filter(|name| !IGNORED_SCOPES.contains(name)).map(str::parse::<Scope>);
        match scopes.collect::<std::result::Result<Scopes, _>>() {
            Ok(scopes) => Ok(AuthorizationParams { challenge, scopes: scopes.or_all() }),
            Err(message) => Err(self.redirect_with_error("invalid_scope", &message)),
        }
    }

    fn redirect_with_error(&self, error: &str, description: &str) -> Redirect {
        self.redirect_to_client(&[("error", error), ("error_description", description)])
    }

    fn redirect_to_client(&self, fields: &[(&str, &str)]) -> Redirect {
        let mut url = self.redirect_uri.url().clone();
        let state = get_parameter(&self.query, "state").map(|state| ("state", state));
        url.query_pairs_mut().extend_pairs(fields).extend_pairs(state).append_pair("iss", &self.console.origin);
        Redirect::to(url.as_str())
    }

    async fn render_page(
        &self,
        owner: &Owner,
        scopes: Scopes,
        stored_caps: StoredCaps,
        caps: &CapsInput,
        form_error: Option<&str>,
    ) -> Result<Response> {
        let budget = owner.get_budget().await?;
        let form = html! {
            div.aside {
                @if scopes.allows(Scope::Write) {
                    h2 { "Limits for this agent" }
                    p.muted { "Optional. The account’s limits always apply: " (format::format_caps(&budget.caps)) "." }
                    (stored_caps.render_field())
                    (caps.render_fields())
                }
                div.actions {
                    button.primary name="decision" value="approve" { "Allow" }
                    button name="decision" value="deny" { "Deny" }
                }
            }
        };
        let content = html! {
            (render_form_error(form_error))
            p { "Allow it only if you have just asked an app to connect to this wallet." }
            dl.facts {
                (render_detail_row("App", html! { strong { (self.client.name()) } small { "The app chose this name itself." } }))
                @if let Some(publisher) = &self.client.publisher { (render_detail_row("Published by", render_literal(publisher))) }
                (render_detail_row("Access goes to", html! {
                    (render_literal(self.redirect_uri.destination()))
                    @if self.redirect_uri.is_local() { small { "A program on this computer." } }
                }))
                (render_detail_row("Account", &owner.account.name))
                (render_detail_row("It may", html! {
                    @for &scope in Scope::ALL.iter().rev().filter(|scope| scopes.allows(**scope)) {
                        p { (describe_scope(scope)) small { (scope) } }
                    }
                }))
            }
            (owner.render_form(&format!("{}?{}", urls::AUTHORIZE, self.query), form))
        };
        let status = if form_error.is_some() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
        Ok((
            status,
            [(CONTENT_SECURITY_POLICY, POLICY)],
            render_standalone("Connect an agent?", PrefixScript::Store, content),
        )
            .into_response())
    }
}

fn get_parameter(query: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

pub async fn show_consent(State(console): State<Console>, owner: Owner, RawQuery(query): RawQuery) -> Result<Response> {
    let request = Authorization::parse(console, &owner, query).await?;
    match request.parse_params() {
        Ok(params) => {
            let caps = owner.session.account.get_client_caps(&request.client).await?;
            request.render_page(&owner, params.scopes, StoredCaps(caps), &caps.into(), None).await
        }
        Err(redirect) => Ok(redirect.into_response()),
    }
}

#[derive(Deserialize)]
pub struct Decision {
    decision: String,
    /// Absent where the page showed no caps.
    stored_caps: Option<StoredCaps>,
    #[serde(flatten)]
    caps: CapsInput,
}

pub async fn submit_decision(
    State(console): State<Console>,
    RawQuery(query): RawQuery,
    VerifiedForm(owner, form): VerifiedForm<Decision>,
) -> Result<Response> {
    let request = Authorization::parse(console, &owner, query).await?;
    let AuthorizationParams { challenge, scopes } = match request.parse_params() {
        Ok(params) if form.decision == "approve" => params,
        Ok(_) => return Ok(request.redirect_with_error("access_denied", "The owner said no.").into_response()),
        Err(redirect) => return Ok(redirect.into_response()),
    };
    let current_caps = owner.session.account.get_client_caps(&request.client).await?;
    let shown_caps = form.stored_caps.unwrap_or(StoredCaps(current_caps));
    let caps = match form.caps.parse() {
        Ok(caps) if shown_caps.0 != current_caps && caps != current_caps => {
            let message =
                "This agent’s limits changed after you opened the page. Check the current ones, and decide again.";
            return request
                .render_page(&owner, scopes, StoredCaps(current_caps), &current_caps.into(), Some(message))
                .await;
        }
        Ok(caps) if scopes.allows(Scope::Write) => caps,
        // The page showed no caps, and those of an earlier consent are kept for the next.
        Ok(_) => current_caps,
        Err(message) => return request.render_page(&owner, scopes, shown_caps, &form.caps, Some(&message)).await,
    };
    let (client, redirect_uri) = (request.client.clone(), request.redirect_uri.clone());
    let resource = build_mcp_url(&request.console.origin);
    let code = owner
        .session
        .account
        .grant_consent(Consent { client, redirect_uri, challenge, resource, scopes, caps })
        .await?;
    Ok(request.redirect_to_client(&[("code", &code)]).into_response())
}
