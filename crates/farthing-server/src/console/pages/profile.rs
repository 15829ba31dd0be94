//! Personal bearers, and how to connect a host to this wallet.

use axum::extract::State;
use axum::response::Response;
use farthing_auth::login::generate_secret;
use farthing_auth::{AgentKind, AgentRecord, Scope, Scopes};
use farthing_core::outcome::Rejection;
use farthing_core::{Reason, Timestamp};
use maud::{Html, html};
use serde::Deserialize;
use serde_json::json;

use super::agent_caps::{CapsInput, describe_scope};
use crate::console::Console;
use crate::console::error::Result;
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::widgets::{
    Severity, render_badge, render_banner, render_card, render_empty_state, render_form_error, render_literal,
    render_preformatted, render_time,
};
use crate::urls::build_mcp_url;

#[derive(Default, Deserialize)]
pub struct BearerForm {
    name: String,
    scope: Option<Scope>,
    /// Random for each rendering of the form, so that a repeated submission derives the same token.
    nonce: String,
    #[serde(flatten)]
    caps: CapsInput,
}

pub async fn show_profile(State(console): State<Console>, owner: Owner) -> Result<Page> {
    render_page(&console, &owner, &BearerForm::default(), None).await
}

async fn render_page(console: &Console, owner: &Owner, input: &BearerForm, form_error: Option<&str>) -> Result<Page> {
    let records = owner.session.account.list_agent_records().await?;
    let by_url = html! {
        @if let Some(url) = get_mcp_url(console) {
            p { "Add this address to your MCP host. It sends you back here to approve it, and needs no token." }
            div.address { (render_literal(&url)) }
        } @else {
            p { "Agents on other machines connect to " code { "farthing serve" } ". Its console shows the address." }
        }
    };
    let create = html! {
        p.muted { "For a script, or a host without OAuth. Each token is an agent with payments and limits of its own." }
        (render_form_error(form_error))
        (owner.render_form("/profile", html! {
            input type="hidden" name="nonce" value=(generate_secret().as_str());
            label.field {
                "Name"
                input name="name" value=(input.name) maxlength="64" autocomplete="off" autocapitalize="none" required;
                small { "Such as laptop or ci-runner. A name is never used twice." }
            }
            @for &scope in Scope::ALL.iter().rev() {
                label.check {
                    input type="radio" name="scope" value=(scope) checked[scope == input.scope.unwrap_or(Scope::Write)];
                    (describe_scope(scope))
                }
            }
            p.muted { "Its own limits are optional, and apply on top of the account’s." }
            (input.caps.render_fields())
            button.primary { "Create token" }
        }))
    };
    let content = html! {
        div.narrow {
            (render_card("Connect by address", by_url))
            (render_card("New token", create))
            (render_card("Tokens and connected apps", render_agent_list(owner, &records)))
        }
    };
    Ok(Page::new(owner, Section::Profile, "Profile", content))
}

/// `None` unless `serve` runs this console, since no other command has `/mcp`.
fn get_mcp_url(console: &Console) -> Option<String> {
    console.services.wallet.settings.public_url.as_ref().map(|_| build_mcp_url(&console.origin))
}

fn render_agent_list(owner: &Owner, records: &[AgentRecord]) -> Html {
    html! {
        @if records.is_empty() {
            (render_empty_state("Nothing is connected", "Tokens and the apps that you approve are listed here."))
        } @else {
            table.list {
                thead { tr { th { "Name" } th { "Last used" } th { span.unseen { "Action" } } } }
                tbody {
                    @for record in records {
                        tr {
                            td { strong { (record.name) } small { (describe_agent(record)) } }
                            td.when { (render_last_use(record.last_used_at, owner.now)) }
                            td.number {
                                @if record.revoked_at.is_some() { (render_badge(Severity::Neutral, "Revoked")) }
                                @else { (owner.render_form("/profile/revoke", html! { button.danger name="name" value=(record.name) { "Revoke" } })) }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn describe_agent(record: &AgentRecord) -> String {
    let kind = match record.kind {
        AgentKind::Bearer => "Token",
        AgentKind::OAuth => "Connected app",
    };
    if record.scopes.allows(Scope::Write) {
        format!("{kind} · can spend")
    } else {
        format!("{kind} · {}", record.scopes)
    }
}

fn render_last_use(used_at: Option<Timestamp>, now: Timestamp) -> Html {
    used_at.map_or(html! { "Never" }, |used_at| render_time(used_at, now))
}

pub async fn create_bearer(
    State(console): State<Console>,
    VerifiedForm(owner, form): VerifiedForm<BearerForm>,
) -> Result<Page> {
    let create = async {
        let caps = form.caps.parse().map_err(|cause| Rejection::new(Reason::InvalidArgument, cause))?;
        let (name, scopes) = (form.name.trim(), form.scope.map_or(Scopes::ALL, Scopes::from));
        let seed = owner.login.derive_key(&["bearer", &form.nonce, name, &scopes.to_string(), &format!("{caps:?}")]);
        owner.session.account.create_bearer_from_seed(name, scopes, caps, seed).await
    };
    let token = match create.await {
        Ok(token) => token,
        Err(farthing_auth::Error::Rejected(rejection)) => {
            return Ok(render_page(&console, &owner, &form, Some(&rejection.message)).await?.with_validation_error());
        }
        Err(error) => return Err(error.into()),
    };
    let content = html! {
        div.narrow {
            (render_banner(Severity::Warning, "Copy this token now. It is not shown again."))
            (render_card(form.name.trim(), html! { div.address { (render_literal(&token)) } }))
            @if let Some(url) = get_mcp_url(&console) {
                (render_card("Add it to your host", html! {
                    @for (host, configuration) in build_host_configurations(&url, &token) {
                        p { strong { (host) } }
                        (render_preformatted(&configuration))
                    }
                }))
            }
            p { a.button href=(owner.link_to("/profile")) { "Done" } }
        }
    };
    Ok(Page::new(&owner, Section::Profile, "Your new token", content))
}

fn build_host_configurations(url: &str, token: &str) -> [(&'static str, String); 6] {
    let headers = json!({ "Authorization": format!("Bearer {token}") });
    let format_file = |key: &str, entry| format!("{:#}", json!({ key: { "farthing": entry } }));
    let typed_entry = json!({ "type": "http", "url": url, "headers": headers });
    [
        (
            "Claude Code",
            format!(r#"claude mcp add --transport http farthing {url} --header "Authorization: Bearer {token}""#),
        ),
        ("VS Code, in ~/.copilot/mcp-config.json", format_file("mcpServers", typed_entry.clone())),
        ("VS Code, in its older mcp.json", format_file("servers", typed_entry)),
        ("Cursor, in ~/.cursor/mcp.json", format_file("mcpServers", json!({ "url": url, "headers": headers }))),
        (
            "Gemini CLI, in ~/.gemini/settings.json",
            format_file("mcpServers", json!({ "httpUrl": url, "headers": headers })),
        ),
        (
            "Codex, in ~/.codex/config.toml, with the token in FARTHING_TOKEN",
            format!("[mcp_servers.farthing]\nurl = \"{url}\"\nbearer_token_env_var = \"FARTHING_TOKEN\""),
        ),
    ]
}

#[derive(Deserialize)]
pub struct RevokeForm {
    name: String,
}

pub async fn revoke_agent(VerifiedForm(owner, agent): VerifiedForm<RevokeForm>) -> Result<Response> {
    owner.session.account.revoke_agent(&agent.name).await?;
    Ok(Notice::AgentRevoked.show_on(&owner.login, "/profile"))
}
