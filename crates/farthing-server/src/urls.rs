//! The URLs that more than one edge refers to.

use url::Url;

pub const AUTHORIZE: &str = "/oauth/authorize";
pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// The URL that agents are given, and that their OAuth tokens are bound to.
pub fn build_mcp_url(origin: &str) -> String {
    format!("{origin}/mcp")
}

pub fn build_resource_metadata_url(origin: &str) -> String {
    build_mcp_url(&format!("{origin}{RESOURCE_METADATA}"))
}

/// Whether a `resource` parameter means this server. Hosts send its URL with or without the path and a last slash.
pub fn is_our_resource(origin: &str, resource: Option<&str>) -> bool {
    let is_ours = |url: Url| [origin, &build_mcp_url(origin)].contains(&url.as_str().trim_end_matches('/'));
    resource.is_none_or(|resource| Url::parse(resource).is_ok_and(is_ours))
}
