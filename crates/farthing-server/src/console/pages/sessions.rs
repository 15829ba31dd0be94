//! The sessions that agents have paid for.

use axum::response::Response;
use maud::html;
use serde::Deserialize;

use crate::console::error::Result;
use crate::console::format;
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::widgets::render_empty_state;

pub async fn list_sessions(owner: Owner) -> Result<Page> {
    let sessions = owner.account.list_all_sessions().await?;
    let content = html! {
        p.lead { "In a session an agent pays a seller once, and then calls it for a while at no further cost. Ending one refunds nothing." }
        div.card {
            @if sessions.is_empty() {
                (render_empty_state("No open sessions", "A session is listed here from when an agent pays for it until it expires."))
            } @else {
                table.list {
                    thead { tr { th { "Seller" } th { "Used" } th.extra { "Agent" } th { "Time left" } th { span.unseen { "Action" } } } }
                    tbody {
                        @for session in &sessions {
                            @let (seller, item) = format::split_resource(session.endpoint.as_str());
                            tr {
                                td {
                                    strong { (seller) }
                                    small { (item) @if let Some(label) = &session.label { " · " (format::sanitize_name(label)) } }
                                }
                                td { (format::format_count(session.calls, "call")) }
                                td.extra { (format::sanitize_name(&session.agent)) }
                                td.when { (format::format_duration(session.expires_at.since(owner.now))) }
                                td.number { (owner.render_form("/sessions", html! { button name="id" value=(session.id) { "End session" } })) }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new(&owner, Section::Sessions, "Sessions", content))
}

#[derive(Deserialize)]
pub struct EndSessionForm {
    id: String,
}

pub async fn end_session(VerifiedForm(owner, session): VerifiedForm<EndSessionForm>) -> Result<Response> {
    owner.account.end_session(&session.id).await?;
    Ok(Notice::SessionEnded.show_on(&owner.login, "/sessions"))
}
