//! The owner's pages, rendered on the server. All their state is in the store, so any process can answer any request.
//!
//! A page is a handler that takes an [`owner::Owner`] and returns a [`layout::Page`]. A form's handler takes an
//! [`owner::VerifiedForm`], which has checked the login and the CSRF token.

mod assets;
mod cookies;
mod document;
mod error;
mod format;
mod guard;
mod layout;
mod login;
mod login_prompt;
mod notice;
mod owner;
mod pages;
mod return_target;
mod wallet_panel;
mod widgets;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;

use self::error::ConsoleError;
use crate::services::Services;

const MAX_FORM_BYTES: usize = 64 << 10;

/// The state that all handlers share.
#[derive(Clone)]
pub(crate) struct Console {
    pub services: Services,
    pub origin: Arc<str>,
}

/// The console's router. It rejects requests whose host is not that of `origin`.
pub fn build_router(services: Services, origin: &str) -> Router {
    let console = Console { services, origin: origin.trim_end_matches('/').into() };
    pages::build_routes()
        .merge(assets::build_routes())
        .fallback(async || ConsoleError::not_found())
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(from_fn_with_state(console.clone(), guard::check_request))
        .with_state(console)
}
