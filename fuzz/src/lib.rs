//! Helpers for the fuzz targets. Most treat their input as an edit of a valid sample, which gives coverage without a
//! corpus.

use std::sync::LazyLock;

use farthing_core::Network;
use farthing_core::signing::Signed;
use farthing_protocol::{Offer, Paywall, parse_address};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

const PAYEE: &str = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8";

/// `edit` is a 2-byte offset, a 1-byte delete count (255 deletes to the end), and the bytes to insert.
pub fn apply_edit(sample: &str, edit: &[u8]) -> String {
    let [high, low, delete_count, inserted @ ..] = edit else { return sample.into() };
    let (before, rest) =
        sample.as_bytes().split_at(usize::from(u16::from_be_bytes([*high, *low])) % (sample.len() + 1));
    let after = rest.get(usize::from(*delete_count)..).filter(|_| *delete_count < u8::MAX).unwrap_or_default();
    String::from_utf8_lossy(&[before, inserted, after].concat()).into_owned()
}

/// Empty if `value` is not a valid header value.
pub fn build_headers(name: &'static str, value: &str) -> HeaderMap {
    HeaderValue::from_bytes(value.as_bytes()).into_iter().map(|value| (HeaderName::from_static(name), value)).collect()
}

pub fn get_base_network() -> &'static Network {
    Network::find("base").unwrap()
}

pub fn build_x402_offer() -> Value {
    json!({
        "scheme": "exact", "network": get_base_network().id, "amount": "1000", "asset": get_base_network().usdc,
        "payTo": PAYEE, "maxTimeoutSeconds": 120, "extra": { "name": "USD Coin", "version": "2" },
    })
}

/// Version 2 on EVM, and version 1 on Solana.
pub fn get_x402_challenges() -> &'static [String; 2] {
    static SAMPLES: LazyLock<[String; 2]> = LazyLock::new(|| {
        let mint = Network::find("solana").unwrap().usdc;
        let v1_offer = json!({
            "scheme": "exact", "network": "solana", "maxAmountRequired": "1000", "asset": mint, "payTo": mint,
            "maxTimeoutSeconds": 60, "extra": { "feePayer": mint, "memo": "m" },
        });
        let extensions = json!({ "payment-identifier": { "info": { "required": false } } });
        let resource = json!({ "url": "https://shop.example/a" });
        [
            json!({
                "x402Version": 2, "error": "e", "resource": resource, "accepts": [build_x402_offer()],
                "extensions": extensions,
            }),
            json!({ "x402Version": 1, "accepts": [v1_offer] }),
        ]
        .map(|challenge| challenge.to_string())
    });
    &SAMPLES
}

pub fn build_mpp_charge() -> Value {
    let details = json!({ "chainId": 8453, "credentialTypes": ["authorization"] });
    json!({ "amount": "5", "currency": get_base_network().usdc, "recipient": PAYEE, "methodDetails": details })
}

pub fn assert_one_line(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

/// Asserts that parsed text is safe to display, and that each offer is payable after a serialization round trip.
pub fn check_paywall(paywall: Option<Paywall>) {
    let Some(paywall) = paywall else { return };
    paywall.skipped.iter().chain(&paywall.seller_message).for_each(|text| assert_one_line(text));
    for offer in paywall.offers {
        let terms = &offer.terms;
        assert_eq!(parse_address(terms.network.family(), &terms.pay_to).as_ref(), Some(&terms.pay_to));
        let stored: Offer = serde_json::from_str(&serde_json::to_string(&offer).unwrap()).unwrap();
        assert_eq!((&stored.terms, stored.get_signing_method("pay_1")), (terms, offer.get_signing_method("pay_1")));
        stored.build_credential("pay_1", Signed::SolanaTransaction(vec![1]));
    }
}
