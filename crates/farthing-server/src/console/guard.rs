//! Validates the host and origin of each request, and adds security headers to each response.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Console;
use super::error::ConsoleError;

/// Defaults: a header that the handler has set is kept.
const HEADERS: [(HeaderName, &str); 6] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self' data:; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Keeps the path prefix from other origins. Under `no-referrer` a browser would send `Origin: null` with our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn check_request(State(Console { origin, .. }): State<Console>, request: Request, next: Next) -> Response {
    let mut response = if !is_addressed_to(&origin, &request) {
        let message = format!("This console is at {origin}. Behind a proxy, pass the Host header on unchanged.");
        ConsoleError::new(StatusCode::MISDIRECTED_REQUEST, "Wrong address", message).into_response()
    } else if !request.method().is_safe() && !is_same_origin(&origin, request.headers()) {
        ConsoleError::csrf_failure().into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Prevents DNS rebinding, where the `Host` header still has the other site's name.
fn is_addressed_to(origin: &str, request: &Request) -> bool {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let host = host.or_else(|| request.uri().authority().map(Authority::as_str));
    host.zip(origin.split_once("://"))
        .is_some_and(|(host, (_, expected_host))| host.eq_ignore_ascii_case(expected_host))
}

/// A client that sends neither header is not a browser, so the request cannot be cross-site.
fn is_same_origin(origin: &str, headers: &HeaderMap) -> bool {
    headers.get(header::ORIGIN).is_none_or(|sender| sender == origin)
        && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none")
}
