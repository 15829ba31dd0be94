//! Problem details (RFC 9457), in which a seller says why it refused a request or a payment.

use farthing_core::text::to_single_line;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;

use crate::mpp;
use crate::offer::MAX_SELLER_CHARS;

const MEDIA_TYPE: &str = "application/problem+json";

/// Returns the `detail` of a problem details `body` as one line of at most 300 characters, without control characters.
///
/// Returns `None` unless `body` is a JSON object whose `detail` is a string that is not blank.
pub fn read_problem_detail(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Problem {
        detail: String,
    }
    // serde would also read a struct from an array.
    if !body.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    sanitize_message(&serde_json::from_slice::<Problem>(body).ok()?.detail)
}

fn sanitize_message(message: &str) -> Option<String> {
    Some(to_single_line(message, MAX_SELLER_CHARS)).filter(|line| !line.is_empty())
}

fn has_problem_media_type(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

/// The seller's message in a 402 whose x402 challenge has `x402_error`.
///
/// `detail` replaces that only in an `application/problem+json` body, since web frameworks put a generic `detail` in
/// plain JSON.
pub(crate) fn select_http_message(x402_error: Option<String>, headers: &HeaderMap, body: &[u8]) -> Option<String> {
    let detail = || read_problem_detail(body);
    if has_problem_media_type(headers) { detail().or(x402_error) } else { x402_error.or_else(detail) }
}

/// The `failure` or `problem` beside the challenges in a JSON-RPC `response`.
pub(crate) fn read_mcp_detail(response: &Value) -> Option<String> {
    let data = mpp::get_mcp_challenge_data(response);
    ["/failure/detail", "/problem/detail", "/failure/reason"]
        .into_iter()
        .find_map(|pointer| sanitize_message(data.pointer(pointer)?.as_str()?))
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use farthing_core::Network;
    use http::HeaderName;
    use serde_json::json;

    use super::*;
    use crate::credential::BASE64;
    use crate::{InvalidChallenge, Paywall};

    const DETAIL: &str = "Payment verification failed: EVM authorization challenge hash mismatch.";

    fn build_request() -> Value {
        let usdc = Network::find("base").unwrap().usdc;
        let details = json!({ "chainId": 8453, "credentialTypes": ["authorization"] });
        json!({ "amount": "5", "currency": usdc, "recipient": usdc, "methodDetails": details })
    }

    fn read_paywall(headers: &[(&'static str, &str)]) -> Result<Paywall, InvalidChallenge> {
        let headers = headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        Paywall::from_http(&headers.collect(), json!({ "status": 402, "detail": DETAIL }).to_string().as_bytes())
    }

    #[test]
    fn detail_is_one_bounded_line() {
        assert_eq!(read_problem_detail(br#" {"title":"t","detail":"two\n\u001blines"}"#).unwrap(), "two lines");
        let long_body = json!({ "detail": "x".repeat(1000) }).to_string();
        assert_eq!(read_problem_detail(long_body.as_bytes()).unwrap(), format!("{}…", "x".repeat(299)));
    }

    #[test]
    fn body_without_a_detail_string_has_no_detail() {
        for body in ["", "<p>", r#"{"title":"t"}"#, r#"{"detail":" "}"#, r#"{"detail":[1]}"#, r#"["text"]"#] {
            assert_eq!(read_problem_detail(body.as_bytes()), None, "{body}");
        }
    }

    #[test]
    fn detail_beside_an_mpp_challenge_is_the_seller_message() {
        let request = ::mpp::base64url_encode(build_request().to_string().as_bytes());
        let challenge = format!(r#"Payment id="a", realm="b", method="evm", intent="charge", request="{request}""#);
        let paywall = read_paywall(&[("www-authenticate", &challenge), ("content-type", MEDIA_TYPE)]).unwrap();
        assert_eq!((paywall.offers.len(), paywall.seller_message.as_deref()), (1, Some(DETAIL)));
    }

    #[test]
    fn detail_replaces_the_x402_error_only_under_the_problem_media_type() {
        for (content_type, error, expected) in [
            ("Application/Problem+JSON; charset=utf-8", Some("insufficient_funds"), DETAIL),
            ("application/json", Some("insufficient_funds"), "insufficient_funds"),
            ("application/json", None, DETAIL),
        ] {
            let challenge = BASE64.encode(json!({ "x402Version": 2, "accepts": [], "error": error }).to_string());
            let paywall = read_paywall(&[("payment-required", &challenge), ("content-type", content_type)]).unwrap();
            assert_eq!(paywall.seller_message.as_deref(), Some(expected), "{content_type}");
        }
    }

    #[test]
    fn problem_without_a_challenge_is_not_a_paywall() {
        assert!(read_paywall(&[("content-type", MEDIA_TYPE), ("www-authenticate", r#"Bearer realm="a""#)]).is_err());
        let response = json!({ "error": { "data": { "challenges": [], "problem": { "detail": DETAIL } } } });
        assert!(Paywall::from_mcp(&response).is_none());
    }

    #[test]
    fn mcp_failure_or_problem_is_the_seller_message() {
        let challenge =
            json!({ "id": "a", "realm": "b", "method": "evm", "intent": "charge", "request": build_request() });
        for (mut data, expected) in [
            (json!({ "problem": { "detail": DETAIL } }), Some(DETAIL)),
            (json!({ "failure": { "reason": "signature-invalid", "detail": DETAIL } }), Some(DETAIL)),
            (json!({ "failure": { "reason": "signature-invalid" } }), Some("signature-invalid")),
            (json!({}), None),
        ] {
            data["challenges"] = json!([challenge]);
            let as_error = json!({ "error": { "code": -32043, "data": data } });
            let as_result = json!({ "result": { "_meta": { "org.paymentauth/payment-required": data } } });
            for response in [as_error, as_result] {
                let paywall = Paywall::from_mcp(&response).unwrap();
                assert_eq!((paywall.offers.len(), paywall.seller_message.as_deref()), (1, expected), "{response}");
            }
        }
    }
}
