//! Seller behaviour common to both chains.

use std::time::Duration;

use farthing_sandbox::Chain;
use serde_json::{Value, json};

use crate::buyer::{Buyer, PRICE, build_memo, decode_header, parse};

fn assert_ends_with(reason: &Value, suffix: &str) {
    assert!(reason.as_str().unwrap().ends_with(suffix), "{reason} should end with {suffix}");
}

#[tokio::test]
async fn a_payment_settles_once() {
    let buyer = Buyer::new().await;
    for (chain, replay) in [(Chain::Evm, "nonce_already_used"), (Chain::Solana, "duplicate_settlement")] {
        let path = format!("/{}/weather?city=Oslo", chain.slug());
        let payment = buyer.create_payment(&path).await;
        let response = buyer.send(&path, &payment).await.unwrap();
        assert_eq!(decode_header(&response, "payment-response")["payer"], buyer.address(chain));
        assert_eq!(response.json::<Value>().await.unwrap()["city"], "Oslo");

        assert_ends_with(&buyer.get_rejection_reason(&path, &payment).await, replay);
        assert_eq!(buyer.sandbox.settle_all(), 0);
        assert_eq!(buyer.get_spent_amount(chain), PRICE);
        assert_eq!(buyer.sandbox.get_balance(chain, &buyer.sandbox.pay_to(chain)).unwrap(), PRICE);
    }
    assert_eq!(buyer.sandbox.list_requests().iter().filter(|request| request.payment.is_some()).count(), 4);
}

#[tokio::test]
async fn payment_that_differs_from_the_offer_is_rejected() {
    let buyer = Buyer::new().await;
    for (chain, wrong_amount) in [(Chain::Evm, "value_mismatch"), (Chain::Solana, "amount_mismatch")] {
        let path = format!("/{}/weather", chain.slug());
        let underpayment = buyer.create_forged_payment(&path, |offer| offer["amount"] = json!("999")).await;
        assert_ends_with(&buyer.get_rejection_reason(&path, &underpayment).await, wrong_amount);
        let wrong_recipient =
            buyer.create_forged_payment(&path, |offer| offer["payTo"] = json!(buyer.address(chain))).await;
        assert_ends_with(&buyer.get_rejection_reason(&path, &wrong_recipient).await, "recipient_mismatch");
        let for_another_price = buyer.create_payment(&format!("{path}?usd=0.0005")).await;
        assert_eq!(buyer.get_rejection_reason(&path, &for_another_price).await, "No matching payment requirements");
        let mut empty = buyer.create_payment(&path).await;
        empty["payload"] = json!({ "transaction": "AAAA" });
        assert_eq!(buyer.get_rejection_reason(&path, &empty).await, "invalid_payload");
        assert_eq!(buyer.get_spent_amount(chain), 0);
    }
}

#[tokio::test]
async fn expired_payment_is_rejected_by_the_seller_and_the_chain() {
    let buyer = Buyer::new().await;
    for (chain, expired) in [(Chain::Evm, "valid_before"), (Chain::Solana, "simulation_failed")] {
        let path = format!("/{}/weather?timeout=60", chain.slug());
        let payment = buyer.create_payment(&path).await;
        buyer.sandbox.advance(61);
        assert_ends_with(&buyer.get_rejection_reason(&path, &payment).await, expired);
        assert_eq!(buyer.sandbox.settle_all(), 0);
    }
}

#[tokio::test]
async fn version_1_settles_but_allows_no_memo() {
    let buyer = Buyer::new().await;
    for chain in Chain::ALL {
        let path = format!("/v1/{}/weather", chain.slug());
        let offer = buyer.get(&path).await.json::<Value>().await.unwrap()["accepts"][0].clone();
        let pay = async |payload: Value| {
            let payment =
                json!({ "x402Version": 1, "scheme": "exact", "network": offer["network"], "payload": payload });
            buyer.send(&path, &payment).await.unwrap()
        };
        let payload = match chain {
            Chain::Evm => buyer.sign_evm_payload(&offer).await,
            Chain::Solana => {
                assert_eq!(pay(buyer.sign_solana_payload(&offer, &[build_memo("mine")]).await).await.status(), 402);
                buyer.sign_solana_payload(&offer, &[]).await
            }
        };
        assert_eq!(decode_header(&pay(payload).await, "x-payment-response")["network"], chain.network_name());
        assert_eq!(buyer.get_spent_amount(chain), PRICE);
    }
}

#[tokio::test]
async fn faulty_sellers_settle_or_store_the_payment() {
    let buyer = Buyer::new().await;
    for chain in Chain::ALL {
        let cases = [
            ("settle-then-500", Some(500), PRICE),
            ("settle-then-402", Some(402), PRICE),
            ("settle-then-drop", None, PRICE),
            ("slow?ms=10", Some(200), PRICE),
            ("keep", Some(500), 0),
            ("lie-settled", Some(200), 0),
            ("price-jump", Some(402), 0),
        ];
        for (name, status, settled) in cases {
            let (path, before) = (format!("/fault/{}/{name}", chain.slug()), buyer.get_spent_amount(chain));
            let response = buyer.send(&path, &buyer.create_payment(&path).await).await;
            assert_eq!(response.ok().map(|response| response.status().as_u16()), status, "{path}");
            assert_eq!(buyer.get_spent_amount(chain) - before, settled, "{path}");
        }
        assert_eq!(buyer.get_offer(&format!("/fault/{}/price-jump", chain.slug())).await["amount"], "4000");
        // Repeated `finalize` calls must not expire the three unsettled payments.
        (0..10).for_each(|_| buyer.sandbox.finalize());
        assert_eq!(buyer.sandbox.settle_all(), 3);
    }
}

#[tokio::test]
async fn idempotent_seller_replays_its_response_for_a_retry() {
    let buyer = Buyer::new().await;
    for chain in Chain::ALL {
        let path = format!("/idempotent/{}/weather", chain.slug());
        let mut payment = buyer.create_payment(&path).await;
        let info = json!({ "required": false, "id": format!("pay_0123456789ab_{}", chain.slug()) });
        payment["extensions"] = json!({ "payment-identifier": { "info": info } });
        assert!(buyer.send(&path, &payment).await.is_err());
        assert_eq!(decode_header(&buyer.send(&path, &payment).await.unwrap(), "payment-response")["success"], true);
        assert_eq!(buyer.send(&format!("{path}?city=Rome"), &payment).await.unwrap().status(), 409);
        assert_eq!(buyer.get_spent_amount(chain), PRICE);
    }
}

#[tokio::test]
async fn every_indexed_service_is_served() {
    let buyer = Buyer::new().await;
    let index: Value = buyer.get("/").await.json().await.unwrap();
    for service in index["services"].as_array().unwrap() {
        let url = buyer.sandbox.url(service["path"].as_str().unwrap());
        let response = buyer.http.request(parse(&service["method"]), &url).send().await.unwrap();
        assert_eq!(response.status(), if service["usd"] == "0" { 200 } else { 402 }, "{url}");
    }
    assert_eq!(buyer.get_offer("/sol/report").await["amount"], "250000");
    assert_eq!(buyer.get("/evm/weather?usd=0.0000001").await.status(), 400);

    let path = "/evm/large?bytes=1234";
    assert_eq!(buyer.send(path, &buyer.create_payment(path).await).await.unwrap().text().await.unwrap().len(), 1234);
}

#[tokio::test]
async fn dropping_the_sandbox_closes_a_hung_request() {
    let buyer = Buyer::new().await;
    let path = "/fault/evm/settle-then-hang";
    let payment = buyer.create_payment(path).await;
    let hung = tokio::spawn(buyer.build_paid_request(path, &payment).send());
    while buyer.get_spent_amount(Chain::Evm) == 0 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(!hung.is_finished());
    drop(buyer.sandbox);
    assert!(hung.await.unwrap().is_err());
}

#[tokio::test]
async fn catalogue_paginates_the_listed_sellers() {
    let buyer = Buyer::new().await;
    let page = async |query: &str| -> Value {
        let url = format!("{}/discovery/resources?{query}", buyer.sandbox.catalogue_url());
        buyer.http.get(url).send().await.unwrap().json().await.unwrap()
    };
    let all = page("limit=1000").await;
    let items = all["items"].as_array().unwrap();
    assert_eq!(all["pagination"], json!({ "limit": 100, "offset": 0, "total": items.len() }));
    assert_eq!(page("limit=2&offset=3").await["items"], json!(items[3..5]));
    assert_eq!(buyer.sandbox.list_requests(), []);

    let item = items.iter().find(|item| item["resource"] == buyer.sandbox.url("/sol/weather")).unwrap();
    let challenge = decode_header(&buyer.get("/sol/weather").await, "payment-required");
    assert_eq!((&item["accepts"], &item["extensions"]), (&challenge["accepts"], &challenge["extensions"]));
    assert_eq!(item["extensions"]["bazaar"]["info"]["input"]["queryParams"], json!({ "city": "Lisbon" }));
}
