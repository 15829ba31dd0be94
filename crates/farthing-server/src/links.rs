//! Where links to the owner's pages point.

use farthing_wallet::{Account, Settings};
use maud::{DOCTYPE, html};

use crate::port::PortClaim;
use crate::services::get_account_auth;

/// Used if the port cannot be stored in the home directory.
const FALLBACK_PORT: u16 = 4020;

/// The console's origin. Does not start the console.
pub fn get_origin(settings: &Settings) -> String {
    get_public_origin(settings).unwrap_or_else(|| {
        let port = PortClaim::acquire(&settings.home).map(|claim| claim.port);
        build_loopback_origin(port.inspect_err(|error| tracing::warn!("{error}")).unwrap_or(FALLBACK_PORT))
    })
}

/// A new link that signs its first holder in to `account`.
pub async fn create_login_link(account: &Account, origin: &str) -> farthing_auth::Result<String> {
    Ok(format!("{origin}/sign-in/{}", *get_account_auth(account).create_login_link().await?))
}

/// An HTML document that redirects to `link` without script.
pub fn render_redirect_page(link: &str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; meta http-equiv="refresh" content={ "0; url=" (link) }; title { "farthing" } }
            body { a href=(link) { "Open the farthing console" } }
        }
    };
    page.into_string()
}

pub(crate) fn get_public_origin(settings: &Settings) -> Option<String> {
    settings.public_url.as_ref().map(|url| url.origin().ascii_serialization())
}

pub(crate) fn build_loopback_origin(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}
