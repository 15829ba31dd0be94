//! The page to open after a sign-in.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::login::strip_path_prefix;

/// It passes through a cookie or a form field, so a decoded one is untrusted.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct ReturnTarget {
    /// With its query, and without a path prefix, since other ports can read the cookie.
    path: String,
    /// The account that was logged in on that page, if known.
    pub account: Option<String>,
    /// Whether the login page was the response to a form, which then had no effect.
    pub has_discarded_form: bool,
}

impl ReturnTarget {
    pub fn new(path: &str, has_discarded_form: bool) -> Self {
        Self { path: strip_path_prefix(path).into(), account: None, has_discarded_form }
    }

    pub fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).unwrap_or_default())
    }

    pub fn decode(text: &str) -> Self {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// A path of this console, whatever was decoded.
    pub fn get_path(&self) -> &str {
        let is_path = self.path.starts_with('/')
            && !self.path.starts_with("//")
            && self.path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if is_path { &self.path } else { "/" }
    }

    /// Where a login to `account` leads. Only the account that asked for its recovery phrase is taken to one.
    pub fn get_path_for(&self, account: &str) -> &str {
        match &self.account {
            Some(expected) if expected != account => "/",
            None if self.path.starts_with("/security/phrase") => "/security",
            _ => self.get_path(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_never_leaves_the_console_or_keeps_a_prefix() {
        let round_trip = |path| ReturnTarget::decode(&ReturnTarget::new(path, false).encode()).get_path().to_owned();
        for path in ["//evil.example", "/\\evil.example", "@evil.example", "https://evil.example", "/\n", "/s/abc"] {
            assert_eq!(round_trip(path), "/", "{path}");
        }
        assert_eq!(round_trip("/s/abc/pay/1?a=b"), "/pay/1?a=b");
    }
}
