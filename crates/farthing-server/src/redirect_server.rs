//! Redirects the home's console port to the server, since commands without a public URL link to that port.

use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;
use farthing_wallet::Home;

use crate::port::PortClaim;

/// Does nothing where another process already serves a console for this home.
pub async fn start(home: &Home, origin: &str) {
    let (home, origin) = (home.clone(), origin.to_owned());
    let claimed = tokio::task::spawn_blocking(move || PortClaim::acquire(&home).ok()?.listener).await;
    let Ok(Some(listener)) = claimed else { return };
    let redirect = async move |uri: Uri| {
        let path = uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        Redirect::to(&format!("{origin}{}", path.unwrap_or("/")))
    };
    if let Err(error) = listener.serve(Router::new().fallback(redirect)) {
        tracing::warn!("cannot redirect the console port to the server: {error}");
    }
}
