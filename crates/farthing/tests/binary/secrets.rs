//! Payments and a caller's headers are sent only to their origin, and the home directory holds no plaintext secret.

use std::fs;
use std::future::ready;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect};
use serde_json::json;

use crate::support::{Fixture, MockSeller, PRICE, as_str, assert_json_includes, forward_request};

const SECRET: &str = "s3cret-of-the-caller";
const HEADER: &str = "X-Api-Key: s3cret-of-the-caller";
const PAYMENT_HEADER: &str = "payment-signature";

async fn start_redirect_server(url: String) -> MockSeller {
    MockSeller::start(move |_, _| ready(Redirect::temporary(&url).into_response())).await
}

async fn start_free_server() -> MockSeller {
    MockSeller::start(|_, _| ready("hello".into_response())).await
}

#[tokio::test]
async fn a_paywall_behind_a_redirect_is_paid_without_the_callers_headers() {
    let fixture = Fixture::funded().await;
    let redirect_server = start_redirect_server(fixture.sandbox.url("/evm/weather")).await;
    let purchase = fixture
        .farthing
        .with_allowed_host(&redirect_server.host)
        .json(&["pay", &redirect_server.url(), "-H", HEADER])
        .await;
    assert_json_includes(&purchase, json!({ "outcome": "ok", "paid": true }));

    let [headers] = &redirect_server.list_request_headers()[..] else { panic!("the payment went to the redirect") };
    assert!(headers["x-api-key"] == SECRET && !headers.contains_key(PAYMENT_HEADER));
    assert!(!format!("{:?}", fixture.sandbox.list_requests()).contains(SECRET));
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn a_payment_does_not_follow_a_redirect_to_another_origin() {
    let fixture = Fixture::funded().await;
    let other = start_free_server().await;
    let (paywall, other_url) = (fixture.sandbox.url("/evm/weather"), other.url());
    let seller = MockSeller::start(move |request: Request, _| {
        let (paywall, redirect) = (paywall.clone(), Redirect::temporary(&other_url));
        async move {
            if request.headers().contains_key(PAYMENT_HEADER) {
                redirect.into_response()
            } else {
                forward_request(request, paywall).await
            }
        }
    })
    .await;
    fixture
        .farthing
        .with_allowed_host(&seller.host)
        .with_allowed_host(&other.host)
        .json(&["pay", &seller.url(), "-H", HEADER])
        .await;

    assert!(
        seller.list_request_headers()[1].contains_key(PAYMENT_HEADER)
            && seller.list_request_headers()[1]["x-api-key"] == SECRET
    );
    let [followed] = &other.list_request_headers()[..] else { panic!("the redirect was not followed once") };
    assert!(!followed.contains_key(PAYMENT_HEADER) && !followed.contains_key("x-api-key"), "{followed:?}");
}

#[tokio::test]
async fn a_host_that_is_not_listed_is_not_reached_even_by_a_redirect() {
    let fixture = Fixture::new().await;
    let unlisted = start_free_server().await;
    let redirect_server = start_redirect_server(unlisted.url()).await;
    for url in [unlisted.url(), redirect_server.url()] {
        let refused = fixture.farthing.with_allowed_host(&redirect_server.host).json(&["pay", &url]).await;
        assert_json_includes(&refused, json!({ "reason": "host_not_allowed", "paid": false }));
    }
    assert_eq!((redirect_server.list_request_headers().len(), unlisted.list_request_headers().len()), (1, 0));
}

#[tokio::test]
async fn home_directory_contains_no_plaintext_header_payment_or_phrase() {
    let fixture = Fixture::funded().await;
    // A running server keeps the write-ahead log on disk, and a pending purchase stores its request.
    let mcp = fixture.farthing.mcp().await;
    let url = fixture.sandbox.url("/fault/evm/keep");
    let arguments = json!({ "resource_url": url, "method": "POST", "headers": { "x-api-key": SECRET } });
    assert_json_includes(&mcp.call("pay_and_call", arguments).await, json!({ "outcome": "pending" }));
    let payment = fixture.list_paid_requests().remove(0).payment.unwrap();
    let exported = fixture.farthing.json(&["wallet", "export"]).await;

    let files = fs::read_dir(fixture.farthing.home()).unwrap().map(|file| file.unwrap().path());
    let bytes: Vec<u8> = files.filter(|path| path.is_file()).flat_map(|path| fs::read(path).unwrap()).collect();
    let stored = String::from_utf8_lossy(&bytes);
    assert!(stored.contains(&url), "the plaintext URL is missing, so the search for secrets is invalid");
    for secret in [SECRET, &payment[..80], as_str(&exported["phrase"])] {
        assert!(!stored.contains(secret), "{secret}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn home_directory_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let fixture = Fixture::new().await;
    fixture.farthing.with_shell_script("umask 0").run(&["status"]).await.assert_exit(0, "");
    let mode = |name| fs::metadata(fixture.farthing.home().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "master.key", "ledger.db"].map(mode), [0o700, 0o600, 0o600]);
}

#[tokio::test]
async fn credentials_that_a_seller_echoes_in_an_error_are_masked() {
    let fixture = Fixture::funded().await;
    let paywall_url = fixture.sandbox.url("/evm/weather");
    let seller = MockSeller::start(move |request: Request, _| {
        let paywall_url = paywall_url.clone();
        async move {
            if !request.headers().contains_key("payment-signature") {
                return forward_request(request, paywall_url).await;
            }
            let message = format!("failed for {} with {:?}", request.uri(), request.headers()["x-api-key"]);
            (axum::http::StatusCode::BAD_REQUEST, message).into_response()
        }
    });
    let seller = seller.await;
    let arguments = ["pay", &format!("{}?api_key=query-value", seller.url()), "-H", "X-Api-Key: header-value"];
    let pending = fixture.farthing.with_allowed_host(&seller.host).json(&arguments).await;
    assert_eq!(pending["seller_message"], r#"failed for /?api_key=*** with "***""#);
}
