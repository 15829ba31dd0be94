//! A caller's request to a seller, validated before it is sent.

use bytes::Bytes;
use farthing_core::outcome::Rejection;
use farthing_core::text::to_single_line;
use farthing_protocol::PAYMENT_HEADERS;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::de::IgnoredAny;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

pub const MAX_URL_BYTES: usize = 8 << 10;
pub const MAX_HEADERS: usize = 64;
pub const MAX_HEADER_BYTES: usize = 32 << 10;
pub const MAX_BODY_BYTES: usize = 4 << 20;

/// Connection-level headers, which only the HTTP client sets.
const CONNECTION_HEADERS: [&str; 6] = ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te"];

/// An HTTP request. Its headers may be secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// A GET of `url`.
    pub fn get(url: &str) -> Result<Self, Rejection> {
        Self::new(url, None, &[], None)
    }

    /// With no method, it is a POST if there is a body. A body of JSON is labelled so, unless a header says otherwise.
    pub fn new(
        url: &str,
        method: Option<&str>,
        headers: &[(String, String)],
        body: Option<Vec<u8>>,
    ) -> Result<Self, Rejection> {
        let body = Bytes::from(body.unwrap_or_default());
        if body.len() > MAX_BODY_BYTES {
            return Err(Rejection::invalid("body", "it is over 4 MiB"));
        }
        let method = match method {
            Some(name) => parse_method(name)?,
            None if body.is_empty() => Method::GET,
            None => Method::POST,
        };
        let mut headers = parse_headers(headers)?;
        if !body.is_empty() && !headers.contains_key(CONTENT_TYPE) {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(detect_content_type(&body)));
        }
        Ok(Self { method, url: parse_url(url)?, headers, body })
    }

    /// Equal for equivalent requests. It ignores the order of headers and of a compact JSON body's keys.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut headers: Vec<_> = self.headers.iter().collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let body = canonicalize_json(&self.body);
        let parts =
            [self.method.as_str().as_bytes(), self.url.as_str().as_bytes(), body.as_deref().unwrap_or(&self.body)];
        let headers = headers.iter().flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
        digest(parts.into_iter().chain(headers))
    }
}

/// Hashes `parts` with length prefixes, so that different lists have different encodings.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}

/// Accepts only JSON that round-trips exactly, so that different numbers never collide.
fn canonicalize_json(body: &[u8]) -> Option<Vec<u8>> {
    let mut json: Value = serde_json::from_slice(body).ok()?;
    (serde_json::to_vec(&json).ok()? == body).then(|| json.sort_all_objects())?;
    serde_json::to_vec(&json).ok()
}

fn detect_content_type(body: &[u8]) -> &'static str {
    match str::from_utf8(body) {
        Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => "application/json",
        Ok(_) => "text/plain; charset=utf-8",
        Err(_) => "application/octet-stream",
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url, Rejection> {
    let invalid = |why| Rejection::invalid("the URL", why);
    if text.len() > MAX_URL_BYTES {
        return Err(invalid("it is over 8 KiB"));
    }
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| invalid("expected a full address, such as https://api.example.com/weather"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("a password in it would go into the ledger; send an Authorization header instead"));
    }
    url.set_fragment(None);
    Ok(url)
}

fn parse_method(name: &str) -> Result<Method, Rejection> {
    let known = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::HEAD, Method::OPTIONS];
    let found = known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| Rejection::invalid("method", "expected GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS"))
}

fn parse_headers(pairs: &[(String, String)]) -> Result<HeaderMap, Rejection> {
    let bytes: usize = pairs.iter().map(|(name, value)| name.len() + value.len()).sum();
    if pairs.len() > MAX_HEADERS || bytes > MAX_HEADER_BYTES {
        return Err(Rejection::invalid("headers", "there may be 64 of them, of 32 KiB in all"));
    }
    let parse = |(name, value): &(String, String)| {
        let invalid = |why| Rejection::invalid("headers", format!("{:?} {why}", to_single_line(name, 40)));
        let parsed: HeaderName = name.trim().parse().map_err(|_| invalid("is not a header's name"))?;
        if CONNECTION_HEADERS.contains(&parsed.as_str()) || PAYMENT_HEADERS.contains(&parsed.as_str()) {
            return Err(invalid("is set by farthing; leave it out"));
        }
        let mut value = HeaderValue::from_bytes(value.trim().as_bytes())
            .map_err(|_| invalid("has a line break or control character"))?;
        value.set_sensitive(true);
        Ok((parsed, value))
    };
    pairs.iter().map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(url: &str, headers: &[(&str, &str)], body: &str) -> Result<Request, Rejection> {
        let headers: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Request::new(url, None, &headers, Some(body.into()))
    }

    fn fingerprint(url: &str, headers: &[(&str, &str)], body: &str) -> [u8; 32] {
        request(url, headers, body).unwrap().fingerprint()
    }

    #[test]
    fn fingerprint_ignores_notation_and_order() {
        assert_eq!(
            fingerprint("https://a.example/x", &[("A", "1"), ("B", "é")], r#"{"p":1,"q":{"r":2,"s":3}}"#),
            fingerprint(" HTTPS://A.example:443/x#top", &[("b", " é"), ("a", "1")], r#"{"q":{"s":3,"r":2},"p":1}"#),
        );
    }

    #[test]
    fn numbers_that_a_float_cannot_tell_apart_do() {
        let of = |body| fingerprint("https://a.example/", &[], body);
        assert_ne!(of("[100000000000000000000001]"), of("[100000000000000000000002]"));
    }

    #[test]
    fn what_could_smuggle_a_request_or_leak_a_secret_is_refused() {
        for header in [("X", "a\r\nY: b"), ("Host", "inside"), ("X-Payment", "x"), ("a b", "c")] {
            assert!(request("https://a.example/", &[header], "").is_err(), "{header:?}");
        }
        for url in ["file:///etc/passwd", "a.example/x", "https://user:secret@a.example/"] {
            assert!(request(url, &[], "").is_err(), "{url}");
        }
    }
}
