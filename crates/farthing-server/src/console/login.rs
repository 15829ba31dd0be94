//! The values derived from a login's cookie: its path prefix, and tags that only its holder can compute.
//!
//! Browsers send a host's cookies to all of its ports. The cookie is therefore scoped to an unguessable path prefix,
//! which every link and redirect of a logged-in page begins with. No response to a logged-out request contains it.

use std::sync::Arc;

use axum::response::Redirect;
use farthing_auth::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::cookies::needs_path_prefix;

/// Where the pages are mounted a second time. The server accepts the cookie whatever the prefix is.
pub const PREFIX_ROUTE: &str = "/s/{prefix}/";
const PREFIX_START: &str = "/s/";
const PREFIX_BYTES: usize = 16;

#[derive(Clone)]
pub(crate) struct Login {
    pub origin: Arc<str>,
    /// Has no trailing slash, and is empty where the origin needs none.
    pub prefix: String,
    secret: Secret,
}

impl Login {
    pub fn new(origin: &Arc<str>, secret: &str) -> Self {
        let mut login = Self { origin: origin.clone(), prefix: String::new(), secret: secret.to_owned().into() };
        if needs_path_prefix(origin) {
            login.prefix = format!("{PREFIX_START}{}", hex::encode(&login.derive_key(&["prefix"])[..PREFIX_BYTES]));
        }
        login
    }

    /// The link to `path`, which begins with a slash.
    pub fn link_to(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    pub fn redirect_to(&self, path: &str) -> Redirect {
        Redirect::to(&self.link_to(path))
    }

    /// A hash of `fields` and the secret. The first field names the purpose.
    pub fn derive_key(&self, fields: &[&str]) -> [u8; 32] {
        let mut hasher = Sha256::new();
        for field in fields.iter().chain([&self.secret.as_str()]) {
            hasher.update((field.len() as u64).to_be_bytes());
            hasher.update(field);
        }
        hasher.finalize().into()
    }

    pub fn compute_tag(&self, fields: &[&str]) -> String {
        hex::encode(self.derive_key(fields))
    }

    pub fn verify_tag(&self, fields: &[&str], tag: &str) -> bool {
        self.compute_tag(fields).as_bytes().ct_eq(tag.as_bytes()).into()
    }
}

/// `path` without any login's prefix.
pub fn strip_path_prefix(path: &str) -> &str {
    path.strip_prefix(PREFIX_START).map_or(path, |rest| rest.find('/').map_or("/", |index| &rest[index..]))
}
