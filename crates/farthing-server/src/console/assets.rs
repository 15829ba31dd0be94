//! The style sheet, icon and scripts, embedded in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::Console;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 7] = [
    ("/assets/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/assets/panel.js", SCRIPT, include_str!("assets/panel.js")),
    ("/assets/pay.js", SCRIPT, include_str!("assets/pay.js")),
    ("/assets/prefix.js", SCRIPT, include_str!("assets/prefix.js")),
    ("/assets/transfer.js", SCRIPT, include_str!("assets/transfer.js")),
    ("/assets/wallets.js", SCRIPT, include_str!("assets/wallets.js")),
];

pub fn build_routes() -> Router<Console> {
    ASSETS.into_iter().fold(Router::new(), |routes, (path, content_type, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, content_type)], text)))
    })
}
