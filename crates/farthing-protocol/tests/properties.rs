//! Property tests of session scopes and of the message codecs.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_core::network::NETWORKS;
use farthing_core::signing::{Authorization, Signed};
use farthing_core::{Network, Scheme, Terms, Usdc};
use farthing_protocol::session::{Claims, Scope, Token};
use farthing_protocol::{Credential, Offer, Paywall, Receipt, parse_typed_address};
use http::{HeaderMap, HeaderName};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use url::Url;

const ENDPOINT: &str = "https://shop.example/v1";

fn header(name: &'static str, value: String) -> HeaderMap {
    HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())])
}

fn evm_address() -> impl Strategy<Value = String> {
    any::<[u8; 20]>().prop_map(|bytes| alloy_primitives::Address::from(bytes).to_string())
}

fn evm_terms() -> impl Strategy<Value = Terms> {
    let networks: Vec<_> = NETWORKS.iter().filter(|network| network.evm.is_some()).collect();
    (select(networks), 1..=Usdc::MAX.atomic(), evm_address()).prop_map(|(network, atomic, pay_to)| Terms {
        amount: Usdc::from_atomic(atomic).unwrap(),
        network,
        pay_to,
        scheme: Scheme::Exact,
    })
}

fn x402_offer(terms: &Terms) -> Value {
    json!({
        "scheme": "exact", "network": terms.network.id, "amount": terms.amount.atomic().to_string(),
        "asset": terms.network.usdc, "payTo": terms.pay_to.to_lowercase(), "maxTimeoutSeconds": 60,
        "extra": { "name": terms.network.evm.unwrap().domain_name, "version": "2" },
    })
}

/// The payment header value for `offer`, after a serialization round trip as in the ledger.
fn encode_payment(offer: &Offer) -> String {
    let stored: Offer = serde_json::from_str(&serde_json::to_string(offer).unwrap()).unwrap();
    let Terms { amount: value, pay_to: to, .. } = stored.terms.clone();
    let signed =
        Authorization { from: to.clone(), to, value, valid_before_seconds: 9, nonce: [1; 32], signature: vec![2; 65] };
    let Credential::Header { value, .. } = stored.build_credential("pay_0123456789abcdef", Signed::Eip3009(signed))
    else {
        panic!("no header")
    };
    value
}

/// The segments that a server sees if it drops `;` parameters and decodes the path before it resolves dots.
fn normalize_path_leniently(url: &Url) -> Vec<String> {
    let decoded: String = url::form_urlencoded::parse(url.path().as_bytes()).map(|(name, _)| name).collect();
    let mut segments = Vec::new();
    for segment in decoded.split(['/', '\\']).filter_map(|segment| segment.split(';').next()) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name.to_owned()),
        }
    }
    segments
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn scope_rejects_path_traversal(
        tails in prop::collection::vec(r"(/|/|\.|\.\.|%2e|%2E|%2f|%2F|%5c|%5C|\\|;|%3b|a|0){0,6}", 50),
    ) {
        for url in tails.iter().map(|tail| Url::parse(&format!("{ENDPOINT}{tail}")).unwrap()) {
            if Scope::Prefix.covers(&ENDPOINT.parse().unwrap(), &url) {
                let segments = normalize_path_leniently(&url);
                prop_assert!(segments.first().is_some_and(|first| first == "v1"), "{url}");
            }
        }
    }

    #[test]
    fn a_scope_covers_plain_paths_below_it_on_its_own_origin_only(
        origin in r"https?://(a\.)?shop\.example(\.a)?(:443|:80|:8443)?", below in "(/[a-z0-9]{1,5}){0,3}",
    ) {
        let (endpoint, url) = (ENDPOINT.parse().unwrap(), format!("{origin}/v1{below}").parse().unwrap());
        let is_own = ["https://shop.example", "https://shop.example:443"].contains(&origin.as_str());
        prop_assert_eq!(Scope::Prefix.covers(&endpoint, &url), is_own);
        prop_assert_eq!(Scope::Exact.covers(&endpoint, &url), is_own && below.is_empty());
    }

    #[test]
    fn an_x402_offer_is_read_as_written_and_sent_back_unchanged(terms in evm_terms(), note in any::<String>()) {
        let mut offer = x402_offer(&terms);
        offer["extra"]["note"] = note.into();
        let challenge = json!({ "x402Version": 2, "accepts": [offer] }).to_string();
        let paywall = Paywall::from_http(&header("payment-required", BASE64_STANDARD.encode(challenge)), b"").unwrap();
        prop_assert_eq!(&paywall.offers[0].terms, &terms);
        let sent: Value = serde_json::from_slice(&BASE64_STANDARD.decode(encode_payment(&paywall.offers[0])).unwrap()).unwrap();
        prop_assert_eq!(&sent["accepted"], &offer);
        prop_assert_eq!(&sent["payload"]["authorization"]["value"], &offer["amount"]);
    }

    #[test]
    fn an_offer_of_any_other_token_is_never_payable(terms in evm_terms(), token in evm_address()) {
        let mut offer = x402_offer(&terms);
        offer["asset"] = token.into();
        let challenge = json!({ "x402Version": 2, "accepts": [offer] }).to_string();
        prop_assert!(Paywall::from_http(&HeaderMap::new(), challenge.as_bytes()).unwrap().offers.is_empty());
    }

    #[test]
    fn an_mpp_charge_is_read_as_written_and_its_challenge_echoed(terms in evm_terms(), id in "[A-Za-z0-9_-]{1,43}") {
        let details = json!({ "chainId": terms.network.evm.unwrap().chain_id, "credentialTypes": ["authorization"] });
        let amount = terms.amount.atomic().to_string();
        let charge = json!({ "amount": amount, "currency": terms.network.usdc, "recipient": terms.pay_to, "methodDetails": details });
        let request = BASE64_URL_SAFE_NO_PAD.encode(charge.to_string());
        let challenge = format!(r#"Payment id="{id}", realm="shop", method="evm", intent="charge", request="{request}""#);
        let paywall = Paywall::from_http(&header("www-authenticate", challenge), b"").unwrap();
        prop_assert_eq!(&paywall.offers[0].terms, &terms);
        let sent = BASE64_URL_SAFE_NO_PAD.decode(encode_payment(&paywall.offers[0]).trim_start_matches("Payment ")).unwrap();
        let sent: Value = serde_json::from_slice(&sent).unwrap();
        prop_assert_eq!(&sent["challenge"]["id"], &json!(id));
        prop_assert_eq!(&sent["challenge"]["request"], &json!(request));
        prop_assert_eq!(&sent["payload"]["value"], &json!(amount));
    }

    #[test]
    fn receipt_has_a_valid_id_and_a_sanitized_message(id in "(0x)?[0-9a-g]{63,65}", reason in "(?s).{0,400}") {
        let settlement = json!({ "success": false, "transaction": id, "errorReason": reason }).to_string();
        let headers = header("payment-response", BASE64_STANDARD.encode(settlement));
        let receipt = Receipt::from_http(&headers, Network::find("base").unwrap()).unwrap();
        let is_valid = id.len() == 66 && id.starts_with("0x") && !id.contains('g');
        prop_assert_eq!(receipt.transaction, is_valid.then_some(id));
        let message = receipt.seller_message.unwrap();
        prop_assert!(message.chars().count() <= 300 && !message.contains(char::is_control));
    }

    #[test]
    fn session_token_round_trips(text in any::<String>(), time in any::<u64>(), signature in any::<[u8; 32]>()) {
        let claims = Claims {
            created_at: time, endpoint: text.clone(), expires_at: !time, payment_amount: "1".into(),
            payment_tx_hash: "0x".into(), scope: Scope::Exact, session_id: text, version: "1".into(),
            wallet_address: "0x".into(),
        };
        let token = Token::parse(&claims.to_token(&alloy_primitives::hex::encode_prefixed(signature))).unwrap();
        prop_assert_eq!((token.claims, token.signature), (claims, signature.to_vec()));
    }

    #[test]
    fn typed_address_accepts_lowercase_and_rejects_a_bad_checksum(address in evm_address(), at in any::<Index>()) {
        let base = Network::find("base").unwrap();
        prop_assert_eq!(parse_typed_address(base, &format!(" {}\n", address.to_lowercase())), Ok(address.clone()));
        let uppercase_indexes: Vec<usize> = address.match_indices(char::is_uppercase).map(|(position, _)| position).collect();
        prop_assume!(uppercase_indexes.len() > 1);
        let (mut typo, position) = (address, *at.get(&uppercase_indexes));
        typo[position..=position].make_ascii_lowercase();
        prop_assert!(parse_typed_address(base, &typo).is_err());
    }
}
