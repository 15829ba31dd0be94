//! The console's cookies, and the paths that they are scoped to.

use std::time::Duration;

use axum::http::header::{COOKIE, HeaderMap, HeaderName, SET_COOKIE};
use farthing_auth::login::{LINK_LIFETIME, LOGIN_LIFETIME};
use farthing_core::time::MINUTE;
use url::{Host, Url};

#[derive(Clone, Copy)]
pub enum Cookie {
    /// The secret of a sign-in. No other cookie authenticates a request.
    Login,
    /// The result of the last form, until the page that it redirects to shows it.
    Notice,
    /// The encoded `ReturnTarget` of a one-time link.
    Return,
    /// The id of the browser's sign-in. The next login ends it, since a cookie with a new path overwrites nothing.
    LoginId,
}

impl Cookie {
    pub fn read<'a>(self, origin: &str, headers: &'a HeaderMap) -> Option<&'a str> {
        let name = self.build_name(origin);
        // Other programs on this host set cookies too, which may not be UTF-8.
        let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs
            .filter_map(|pair| str::from_utf8(pair).ok())
            .find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='))
    }

    /// `prefix` is the login's path prefix. `Return` and `LoginId` ignore it.
    pub fn set(self, origin: &str, prefix: &str, value: &str) -> (HeaderName, String) {
        let lifetime = match self {
            Self::Login | Self::LoginId => LOGIN_LIFETIME,
            Self::Notice => MINUTE,
            Self::Return => LINK_LIFETIME,
        };
        self.build_header(origin, prefix, value, lifetime)
    }

    pub fn clear(self, origin: &str, prefix: &str) -> (HeaderName, String) {
        self.build_header(origin, prefix, "", Duration::ZERO)
    }

    /// `Lax`, so that a link in an agent's chat opens logged in.
    fn build_header(self, origin: &str, prefix: &str, value: &str, lifetime: Duration) -> (HeaderName, String) {
        let (name, seconds) = (self.build_name(origin), lifetime.as_secs());
        let path = match self {
            _ if !needs_path_prefix(origin) => "/".into(),
            Self::Login | Self::Notice => format!("{prefix}/"),
            Self::Return | Self::LoginId => "/sign-in".into(),
        };
        // prefix.js deletes the return target when it finds a sign-in.
        let http_only = if matches!(self, Self::Return) { "" } else { "; HttpOnly" };
        let secure = if origin.starts_with("https:") { "; Secure" } else { "" };
        (SET_COOKIE, format!("{name}={value}; Path={path}; Max-Age={seconds}; SameSite=Lax{http_only}{secure}"))
    }

    /// Browsers share cookies among the ports of a host, so the port in the name keeps two consoles apart.
    fn build_name(self, origin: &str) -> String {
        let host_only = if needs_path_prefix(origin) { "" } else { "__Host-" };
        let port = Url::parse(origin).ok().and_then(|url| url.port_or_known_default()).unwrap_or_default();
        let suffix = match self {
            Self::Login => "",
            Self::Notice => "-notice",
            Self::Return => "-return",
            Self::LoginId => "-id",
        };
        format!("{host_only}farthing-{port}{suffix}")
    }
}

/// Whether a cookie with `Path=/` would reach a program on another port that has no certificate for the host.
/// Browsers send `Secure` cookies to loopback over plain HTTP. Other HTTPS origins use `__Host-` cookies, which a
/// sibling domain cannot overwrite and which require `Path=/`.
pub fn needs_path_prefix(origin: &str) -> bool {
    let Ok(url) = Url::parse(origin) else { return true };
    url.scheme() != "https"
        || url.host().is_none_or(|host| match host {
            Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.to_canonical().is_loopback(),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_beyond_loopback_gets_a_cookie_for_every_path() {
        let get_header = |origin| Cookie::Login.set(origin, "/s/abc", "secret").1;
        for origin in ["http://127.0.0.1:4020", "http://wallet.example", "https://a.localhost", "https://[::1]:8443"] {
            assert!(get_header(origin).contains("; Path=/s/abc/;"), "{origin}");
        }
        assert_eq!(
            get_header("https://wallet.example"),
            "__Host-farthing-443=secret; Path=/; Max-Age=86400; SameSite=Lax; HttpOnly; Secure"
        );
    }
}
