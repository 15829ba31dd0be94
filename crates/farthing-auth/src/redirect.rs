//! Where an authorization code may be sent.

use std::str::FromStr;

use url::{Host, Position, Url};

/// A browser executes or fetches these schemes itself, and does not pass them to an application.
const BROWSER_SCHEMES: [&str; 10] =
    ["javascript", "data", "file", "blob", "about", "vbscript", "filesystem", "ws", "wss", "ftp"];

/// HTTPS, HTTP on loopback, or an application's own scheme.
#[derive(Clone, Debug)]
pub struct RedirectUri {
    text: String,
    url: Url,
}

impl FromStr for RedirectUri {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_graphic()));
        let uri = Self { text: text.into(), url: url.ok_or("expected an absolute URI in plain ASCII")? };
        if uri.url.fragment().is_some() || !uri.url.username().is_empty() || uri.url.password().is_some() {
            return Err("it may have no fragment, user name or password");
        }
        if BROWSER_SCHEMES.contains(&uri.url.scheme()) || (uri.url.scheme() == "http" && !uri.is_loopback()) {
            return Err("expected https, http on loopback, or an application's own scheme");
        }
        Ok(uri)
    }
}

impl RedirectUri {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The recipient of the code, without the client-controlled path.
    pub fn destination(&self) -> &str {
        &self.url[..Position::AfterPort]
    }

    /// Whether a program on the owner's own computer gets the code.
    pub fn is_local(&self) -> bool {
        self.url.scheme() != "https"
    }

    /// A loopback client binds any free port, so only there may the port of `requested` differ.
    pub(super) fn matches_redirect(&self, requested: &Self) -> bool {
        let (ours, theirs) = (&self.url, &requested.url);
        self.text == requested.text
            || (self.is_loopback()
                && ours[..Position::AfterHost] == theirs[..Position::AfterHost]
                && ours[Position::BeforePath..] == theirs[Position::BeforePath..])
    }

    fn is_loopback(&self) -> bool {
        self.url.scheme() == "http"
            && self.url.host().is_some_and(|host| match host {
                Host::Domain(name) => name == "localhost",
                Host::Ipv4(address) => address.is_loopback(),
                Host::Ipv6(address) => address.is_loopback(),
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_safe_redirect_uris_can_be_registered() {
        for good in ["https://app.example/cb?a=1", "http://[::1]:9/cb", "cursor://anysphere.cursor-mcp/oauth/callback"]
        {
            assert!(good.parse::<RedirectUri>().is_ok(), "{good}");
        }
        for bad in [
            "http://app.example/cb",
            "http://localhost.app.example/cb",
            "JavaScript:alert(1)",
            "https://app.example/cb#x",
            "https://bank.example@app.example/",
            "https://app.example/\n",
            "/cb",
        ] {
            assert!(bad.parse::<RedirectUri>().is_err(), "{bad}");
        }
    }

    #[test]
    fn only_a_loopback_port_may_differ() {
        let matches_redirect = |ours: &str, requested: &str| {
            ours.parse::<RedirectUri>().unwrap().matches_redirect(&requested.parse().unwrap())
        };
        assert!(matches_redirect("http://localhost/cb", "http://localhost:8123/cb"));
        assert!(!matches_redirect("http://localhost/cb", "http://127.0.0.1/cb"));
        assert!(!matches_redirect("http://localhost/cb", "http://localhost:8123/cb?x"));
        assert!(!matches_redirect("https://app.example/cb", "https://app.example:8443/cb"));
    }
}
