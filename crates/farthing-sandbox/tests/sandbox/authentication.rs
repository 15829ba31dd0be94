//! Sellers that authenticate a previous payer.

use alloy_primitives::eip191_hash_message;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_sandbox::Chain;
use serde_json::{Value, json};
use solana_signer::Signer;

use crate::buyer::{Buyer, PRICE, decode_header};

fn sign_text(buyer: &Buyer, chain: Chain, text: &str) -> String {
    match chain {
        Chain::Evm => buyer.sign_evm(eip191_hash_message(text)).to_string(),
        Chain::Solana => buyer.solana_key.sign_message(text.as_bytes()).to_string(),
    }
}

async fn create_siwx_proof(buyer: &Buyer, chain: Chain, path: &str) -> Value {
    let mut proof =
        decode_header(&buyer.get(path).await, "payment-required")["extensions"]["sign-in-with-x"]["info"].take();
    let (account, kind) = if chain == Chain::Evm { ("Ethereum", "eip191") } else { ("Solana", "ed25519") };
    let (address, (_, id)) = (buyer.address(chain), chain.caip2().split_once(':').unwrap());
    let [domain, statement, uri, nonce, issued, expires] =
        ["domain", "statement", "uri", "nonce", "issuedAt", "expirationTime"].map(|name| proof[name].as_str().unwrap());
    let text = format!(
        "{domain} wants you to sign in with your {account} account:\n{address}\n\n{statement}\n\nURI: {uri}\n\
         Version: 1\nChain ID: {id}\nNonce: {nonce}\nIssued At: {issued}\nExpiration Time: {expires}\nResources:\n- {uri}"
    );
    proof["signature"] = json!(sign_text(buyer, chain, &text));
    (proof["address"], proof["chainId"], proof["type"]) = (json!(address), json!(chain.caip2()), json!(kind));
    proof
}

#[tokio::test]
async fn siwx_accepts_each_nonce_once_and_only_for_its_own_domain() {
    let buyer = Buyer::new().await;
    for (index, chain) in Chain::ALL.into_iter().enumerate() {
        for (path, delivers, expected_status) in
            [("/siwx/article", true, 200), ("/siwx/dropped", false, 200), ("/siwx/foreign", true, 402)]
        {
            let send_credentials = async |proof: &Value| {
                let request = buyer.http.get(buyer.sandbox.url(path));
                request
                    .header("sign-in-with-x", BASE64_STANDARD.encode(proof.to_string()))
                    .send()
                    .await
                    .unwrap()
                    .status()
            };
            let proof = create_siwx_proof(&buyer, chain, path).await;
            assert_eq!(send_credentials(&proof).await, 402, "{path} is not paid for yet");

            let challenge = decode_header(&buyer.get(path).await, "payment-required");
            let mut payment = buyer.create_x402_payment(&challenge["accepts"][index]).await;
            payment["extensions"] = challenge["extensions"].clone();
            assert_eq!(buyer.send(path, &payment).await.is_ok(), delivers, "{path}");

            let mut altered = proof.clone();
            altered["nonce"] = json!("0123456789abcdef");
            assert_eq!(send_credentials(&altered).await, 402);
            assert_eq!(send_credentials(&proof).await, expected_status, "{path}");
            assert_eq!(send_credentials(&proof).await, 402, "the nonce is used");
        }
        assert_eq!(buyer.get_spent_amount(chain), 3 * PRICE);
    }
}

#[tokio::test]
async fn session_token_authenticates_its_payer_within_its_scope_and_lifetime() {
    let buyer = Buyer::new().await;
    let claims = json!({
        "endpoint": buyer.sandbox.url("/session/data"),
        "expiresAt": jiff::Timestamp::now().as_second() + 600,
        "paymentTxHash": buyer.buy("/session/data").await,
        "scope": "prefix",
        "sessionId": "one",
        "version": "clawpay/1.1",
        "walletAddress": buyer.address(Chain::Evm),
    });
    let send_credentials = async |name: &str, value: Value| {
        let mut claims = claims.clone();
        claims[name] = value;
        let text = claims.to_string();
        let token = format!("{}.{}", BASE64_URL_SAFE_NO_PAD.encode(&text), sign_text(&buyer, Chain::Evm, &text));
        let request = buyer.http.put(buyer.sandbox.url("/session/data/more")).header("x-session-token", token);
        request.header("x-session-wallet", buyer.address(Chain::Evm)).header("payment-session", "one").send().await
    };
    let body: Value = send_credentials("scope", json!("prefix")).await.unwrap().json().await.unwrap();
    assert_eq!(body, json!({ "url": "/session/data/more", "method": "PUT", "admittedBy": "session" }));
    for (name, value, reason) in [
        ("walletAddress", json!(buyer.sandbox.pay_to(Chain::Evm)), "bad-signature"),
        ("sessionId", json!("two"), "wrong-session-id"),
        ("expiresAt", json!(1), "expired"),
        ("scope", json!("exact"), "out-of-scope"),
        ("endpoint", json!(buyer.sandbox.url("/session/dat")), "out-of-scope"),
        ("paymentTxHash", json!("0x00"), "not-paid"),
    ] {
        let response = send_credentials(name, value).await.unwrap();
        assert_eq!(response.status(), 402);
        assert_eq!(response.headers()["x-session-refused"], reason);
    }
    assert_eq!(buyer.get_spent_amount(Chain::Evm), 10_000);
}
