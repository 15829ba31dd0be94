//! The pages and their routes.

mod agent_caps;
mod agents;
mod approvals;
mod chart;
mod consent;
mod fund;
mod ledger;
mod limits;
mod login;
mod overview;
mod payment;
mod profile;
mod security;
mod sessions;
mod setup;
mod signing;
mod stored_caps;
mod transfers;

use axum::Router;
use axum::routing::{get, post};
use serde::Deserialize;

use super::Console;
use super::error::ConsoleError;
use super::login::PREFIX_ROUTE;
use super::owner::Owner;
use crate::urls;

/// The `{id}` of a route, which may also have a `{prefix}`.
#[derive(Deserialize)]
pub struct IdParam {
    id: String,
}

pub fn build_routes() -> Router<Console> {
    build_owner_routes()
        .nest(PREFIX_ROUTE, build_owner_routes().fallback(async |_: Owner| ConsoleError::not_found()))
        .route("/sign-in/{secret}", get(login::log_in_by_link).head(async || ()))
}

fn build_owner_routes() -> Router<Console> {
    Router::new()
        .route("/", get(overview::show_overview))
        .route("/setup", get(setup::show_setup))
        .route("/fund", get(fund::show_funding))
        .route("/sign-in", get(login::show_login).post(login::log_in_by_passphrase))
        .route("/sign-out", post(login::log_out))
        .route("/pay", get(approvals::list_approvals))
        .route("/pay/{id}", get(approvals::show_approval).post(approvals::submit_decision))
        .route("/pay/{id}/draft", post(approvals::prepare_browser_payment))
        .route("/pay/{id}/signed", post(approvals::pay_from_browser))
        .route("/payments", get(ledger::list_payments))
        .route("/payments.csv", get(ledger::export_csv))
        .route("/payments/{id}", get(payment::show_payment))
        .route("/payments/{id}/answer", get(payment::download_response))
        .route("/transfers", get(transfers::list_transfers))
        .route("/transfers/{id}", get(transfers::show_transfer).post(transfers::recover_transfer))
        .route("/transfers/{id}/begin", post(signing::begin_signing))
        .route("/transfers/{id}/cancel", post(signing::cancel_signing))
        .route("/transfers/{id}/submit", post(signing::submit_transfer))
        .route("/sessions", get(sessions::list_sessions).post(sessions::end_session))
        .route("/limits", get(limits::show_limits).post(limits::save_caps))
        .route("/spending", post(limits::set_spending))
        .route("/agents", get(agents::list_agents).post(agents::save_caps))
        .route("/agents/spending", post(agents::set_spending))
        .route("/profile", get(profile::show_profile).post(profile::create_bearer))
        .route("/profile/revoke", post(profile::revoke_agent))
        .route(urls::AUTHORIZE, get(consent::show_consent).post(consent::submit_decision))
        .route("/security", get(security::show_security).post(security::set_passphrase))
        .route("/security/phrase", get(security::show_phrase).post(security::confirm_backup))
}
