//! Keeps credentials out of what is stored in plain text or shown to an agent.

use http::HeaderMap;
use memchr::memmem::Finder;
use url::{Url, form_urlencoded};

const MASK: &str = "***";
/// A parameter is a credential if its name, without separators and in lower case, ends with one of these.
const CREDENTIAL_SUFFIXES: [&str; 14] = [
    "key",
    "token",
    "secret",
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "signature",
    "credential",
    "credentials",
    "authorization",
    "jwt",
    "bearer",
    "sessionid",
];
/// A shorter value would match unrelated text.
const MIN_CREDENTIAL_BYTES: usize = 4;
/// Names that are credentials only as a whole.
const CREDENTIAL_NAMES: [&str; 5] = ["auth", "sig", "pass", "appid", "hmac"];

/// `url` with the value of each credential-like query parameter masked. The other parameters keep their bytes.
pub fn mask_credentials(url: &Url) -> Url {
    let mask_pair = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if !value.is_empty() && is_credential(name) => format!("{name}={MASK}"),
        _ => pair.to_owned(),
    };
    let query = url.query().map(|query| query.split('&').map(mask_pair).collect::<Vec<_>>().join("&"));
    let mut masked = url.clone();
    masked.set_query(query.as_deref());
    masked
}

/// `text` with the values of a request's credential-like query parameters and headers masked, for a seller that echoes
/// them in an error.
pub fn mask_echoed_credentials(text: &str, url: &Url, headers: &HeaderMap) -> String {
    let encoded = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let decoded: Vec<_> = url.query_pairs().collect();
    // An `Authorization` header's secret follows its scheme.
    let headers =
        headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?.rsplit(' ').next()?)));
    encoded
        .chain(decoded.iter().map(|(name, value)| (&**name, &**value)))
        .chain(headers)
        .filter(|(name, value)| value.len() >= MIN_CREDENTIAL_BYTES && is_credential(name))
        .fold(text.to_owned(), |text, (_, value)| text.replace(value, MASK))
}

fn is_credential(encoded_name: &str) -> bool {
    let (mut name, _) = form_urlencoded::parse(encoded_name.as_bytes()).into_owned().next().unwrap_or_default();
    name.retain(|c| c.is_ascii_alphabetic());
    name.make_ascii_lowercase();
    CREDENTIAL_NAMES.contains(&name.as_str()) || CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// A secret in hex that a seller may echo.
#[derive(Clone)]
pub struct SecretMask(Finder<'static>);

impl SecretMask {
    pub fn new(secret: &[u8]) -> Self {
        Self(Finder::new(&hex::encode(secret)).into_owned())
    }

    pub fn get_length(&self) -> usize {
        self.0.needle().len()
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.find(text.to_ascii_lowercase().as_bytes()).is_some()
    }

    /// Overwrites each occurrence, in either letter case, with asterisks.
    pub fn apply(&self, bytes: &mut [u8]) {
        for start in self.0.find_iter(&bytes.to_ascii_lowercase()) {
            bytes[start..start + self.get_length()].fill(b'*');
        }
    }

    pub fn apply_to_text(&self, text: String) -> String {
        let mut bytes = text.into_bytes();
        self.apply(&mut bytes);
        String::from_utf8_lossy_owned(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn echoed_credentials_are_masked_whether_encoded_or_not() {
        let url = "https://seller.example/?api_key=s3%2Fcret&city=Lisbon".parse().unwrap();
        let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, "Bearer t0ken".parse().unwrap())]);
        let masked = mask_echoed_credentials("no s3%2Fcret, s3/cret or t0ken in Lisbon", &url, &headers);
        assert_eq!(masked, "no ***, *** or *** in Lisbon");
    }

    #[test]
    fn credentials_are_masked_however_they_are_spelled_and_nothing_else_changes() {
        let cases = [
            ("city=S%C3%A3o+Paulo&api_key=s3cret&x", "city=S%C3%A3o+Paulo&api_key=***&x"),
            ("apiKey=a&API-KEY=b&api%5Fkey=c&key2=d", "apiKey=***&API-KEY=***&api%5Fkey=***&key2=***"),
            ("access_token=a=b&client_secret=c&password=d", "access_token=***&client_secret=***&password=***"),
            ("X-Amz-Signature=a&sig=b&auth[token]=c", "X-Amz-Signature=***&sig=***&auth[token]=***"),
            (
                "keyword=a&author=b&token_address=c&max_tokens=5&key=",
                "keyword=a&author=b&token_address=c&max_tokens=5&key=",
            ),
        ];
        for (query, expected) in cases {
            let masked = mask_credentials(&format!("https://seller.example/?{query}").parse().unwrap());
            assert_eq!(masked.query(), Some(expected));
            assert_eq!(mask_credentials(&masked), masked);
        }
    }
}
