use std::time::Duration;

use farthing_core::Network;
use farthing_core::signing::{Memo, Method, Signed};
use serde_json::json;

use super::*;

const PAYEE: &str = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8";
const SOLANA_PAYEE: &str = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";

fn get_base_network() -> &'static Network {
    Network::find("base").unwrap()
}

fn build_offer(changes: Value) -> Value {
    let mut offer = json!({
        "scheme": "exact", "network": "eip155:8453", "amount": "1000", "asset": get_base_network().usdc, "payTo": PAYEE,
        "maxTimeoutSeconds": 120, "extra": { "name": "USD Coin", "version": "2" },
    });
    offer.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    offer
}

fn build_headers(name: &'static str, json: &str) -> HeaderMap {
    HeaderMap::from_iter([(http::HeaderName::from_static(name), BASE64.encode(json).parse().unwrap())])
}

fn parse_paywall(challenge: &str) -> Paywall {
    Paywall::from_http(&build_headers(CHALLENGE_V2, challenge), b"{}").unwrap()
}

fn parse_offer_paywall(offer: &Value) -> Paywall {
    parse_paywall(&json!({ "x402Version": 2, "accepts": [offer] }).to_string())
}

fn encode_payment(paywall: &Paywall) -> String {
    let credential = paywall.offers[0].build_credential("pay_0123456789abcdef", Signed::SolanaTransaction(vec![1]));
    let crate::Credential::Header { value, .. } = credential else { panic!("no header") };
    String::from_utf8(BASE64.decode(value).unwrap()).unwrap()
}

#[test]
fn an_offer_that_is_not_plain_usdc_is_skipped_with_its_reason() {
    let cases = [
        (json!({ "asset": PAYEE }), "not USDC"),
        (json!({ "network": "cosmos:hub" }), "unknown network"),
        (json!({ "scheme": "barter" }), "scheme"),
        (json!({ "amount": "2e3" }), "amount"),
        (json!({ "amount": "18446744073709553616" }), "amount"),
        (json!({ "amount": 1000 }), "cannot be read"),
        (json!({ "payTo": "0x1234" }), "payee"),
        (json!({ "maxTimeoutSeconds": -1 }), "maxTimeoutSeconds"),
        (json!({ "extra": { "name": "GatewayWalletBatched", "version": "1" } }), "Gateway"),
        (json!({ "extra": { "verifyingContract": PAYEE } }), "Gateway"),
        (json!({ "extra": { "assetTransferMethod": "erc7710" } }), "transfer method"),
        (json!({ "extra": { "assetTransferMethod": "permit2" } }), "sponsored"),
        (json!({ "extra": { "paymentFlow": "escrow" } }), "flow"),
    ];
    for (changes, reason) in cases {
        let paywall = parse_offer_paywall(&build_offer(changes.clone()));
        assert!(paywall.offers.is_empty() && paywall.skipped[0].contains(reason), "{changes}: {:?}", paywall.skipped);
    }
}

#[test]
fn authorization_lifetime_is_as_requested_up_to_one_hour() {
    for (requested, granted) in [(json!(120), 120), (json!(7.5), 8), (json!(1e300), 3600), (Value::Null, 300)] {
        let method = &parse_offer_paywall(&build_offer(json!({ "maxTimeoutSeconds": requested }))).offers[0].method;
        assert_eq!(*method, Method::Eip3009 { lifetime: Duration::from_secs(granted), nonce: None });
    }
}

#[test]
fn the_offer_and_extensions_are_echoed_byte_for_byte_with_our_identifier() {
    let accepted = build_offer(json!({})).to_string().replace("\"version\"", "\"odd\": 1.50e400, \"version\"");
    let extensions =
        r#"{"shop": {"z": 123456789012345678901234567890}, "payment-identifier": {"info": {"required": true}}}"#;
    let paywall = parse_paywall(&format!(r#"{{"x402Version":2,"accepts":[{accepted}],"extensions":{extensions}}}"#));
    let payment = encode_payment(&paywall);

    assert!(paywall.offers[0].is_idempotent);
    for part in
        [&accepted, r#"{"z": 123456789012345678901234567890}"#, r#"{"required":true,"id":"pay_0123456789abcdef"}"#]
    {
        assert!(payment.contains(part), "{part} is not in {payment}");
    }
}

#[test]
fn a_listing_too_large_for_a_header_is_left_out() {
    for (bytes, is_echoed) in [(100, true), (20_000, false)] {
        let extensions = json!({ "bazaar": { "info": { "output": "x".repeat(bytes) } }, "shop": {} });
        let challenge = json!({ "x402Version": 2, "accepts": [build_offer(json!({}))], "extensions": extensions });
        let payment = encode_payment(&parse_paywall(&challenge.to_string()));
        assert_eq!((payment.contains("bazaar"), payment.contains("shop")), (is_echoed, true));
    }
}

#[test]
fn version_1_is_read_from_the_body_and_allows_no_memo() {
    let usdc = Network::find("solana").unwrap().usdc;
    let entry = build_offer(json!({
        "network": "solana", "asset": usdc, "payTo": SOLANA_PAYEE, "maxAmountRequired": "7",
        "extra": { "feePayer": SOLANA_PAYEE },
    }));
    let body = json!({ "x402Version": 1, "accepts": [entry] }).to_string();
    let paywall = Paywall::from_http(&HeaderMap::new(), body.as_bytes()).unwrap();

    assert_eq!(paywall.offers[0].terms.amount.atomic(), 7);
    assert!(matches!(paywall.offers[0].method, Method::SolanaTransfer { memo: Memo::Forbidden, .. }));
    let expected = r#"{"x402Version":1,"scheme":"exact","network":"solana","payload":{"transaction":"AQ=="}}"#;
    assert_eq!(encode_payment(&paywall), expected);
}

#[test]
fn body_without_a_challenge_is_rejected() {
    let nested = format!(r#"{{"x402Version":2,"accepts":[],"error":{}}}"#, "[".repeat(100_000));
    for body in ["", "<h1>Subscribe</h1>", "{}", r#"{"x402Version":3,"accepts":[]}"#, &nested] {
        assert!(Paywall::from_http(&HeaderMap::new(), body.as_bytes()).is_err());
    }
}

#[test]
fn a_receipt_names_a_transaction_only_in_the_networks_own_form() {
    let hash = format!("0x{}", "ab".repeat(32));
    for (claimed, is_retained) in [(hash.as_str(), true), ("", false), ("../../evil", false)] {
        let headers = build_headers(RECEIPTS[0], &json!({ "success": true, "transaction": claimed }).to_string());
        assert_eq!(
            Receipt::from_http(&headers, get_base_network()).unwrap().transaction.is_some(),
            is_retained,
            "{claimed}"
        );
    }
}

#[test]
fn every_token_address_in_the_table_is_well_formed() {
    for network in farthing_core::network::NETWORKS {
        assert_eq!(crate::parse_address(network.family(), network.usdc).as_deref(), Some(network.usdc), "{network}");
    }
}

/// The expected nonce is the output of `RouteBinding.nonce` in `mppx` 0.26.0.
#[test]
fn mppx_extension_binds_the_nonce_to_the_route_and_the_purchase() {
    let extension =
        json!({ "info": { "method": "GET", "_mppx_scope": "GET /weather" }, "schema": { "type": "object" } });
    let challenge = json!({
        "x402Version": 2, "accepts": [build_offer(json!({}))], "resource": { "url": "https://shop.example/weather" },
        "extensions": { "mppx": extension },
    });
    let expected = alloy_primitives::hex!("49cff4f1d93d79843562b010f9a05c895152f84f8f73932494ece365dfbe0058");
    assert_eq!(
        parse_paywall(&challenge.to_string()).offers[0].get_signing_method("pay_0123456789abcdef"),
        Method::Eip3009 { lifetime: Duration::from_secs(120), nonce: Some(expected) }
    );
}
