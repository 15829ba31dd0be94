//! Every behaviour in every protocol, and cases specific to MPP and MCP.

use alloy_primitives::keccak256;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_sandbox::{Chain, Protocol, SellerRoute};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use solana_instruction::Instruction;

use crate::buyer::{Buyer, PRICE, build_memo, decode_header};

#[derive(Debug, PartialEq)]
enum SellerResponse {
    OkWithReceipt,
    Challenge(Value),
    Failure,
    Dropped,
}

fn decode(text: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).unwrap()).unwrap()
}

fn parse_mpp_challenge(response: &Response) -> Value {
    let parameters = response.headers()["www-authenticate"].to_str().unwrap().strip_prefix("Payment ").unwrap();
    let pairs = parameters.split("\", ").map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| (name, value.trim_matches('"'))).collect()
}

impl Buyer {
    fn build_mcp_request(&self, url: &str, method: &str, params: Value) -> RequestBuilder {
        let message = json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params });
        self.http.post(url).header("accept", "application/json, text/event-stream").json(&message)
    }

    async fn create_credential(&self, challenge: &Value, memos: &[Instruction]) -> Value {
        let request = challenge["request"].as_str().map_or(challenge["request"].clone(), decode);
        let offer = json!({
            "amount": request["amount"],
            "asset": request["currency"],
            "payTo": request["recipient"],
            "maxTimeoutSeconds": 60,
            "extra": { "feePayer": request["methodDetails"]["feePayerKey"] },
        });
        let payload = if challenge["method"] == "evm" {
            let nonce = keccak256(format!("[{},{}]", challenge["id"], challenge["realm"]));
            let signed = self.sign_evm_payload_with_nonce(&offer, nonce).await;
            let mut flat = signed["authorization"].clone();
            (flat["type"], flat["signature"]) = (json!("authorization"), signed["signature"].clone());
            flat
        } else {
            let signed = self.sign_solana_payload(&offer, memos).await;
            json!({ "type": "transaction", "transaction": signed["transaction"] })
        };
        json!({ "challenge": challenge, "payload": payload })
    }

    async fn pay_challenge(&self, protocol: Protocol, chain: Chain, challenge: &Value) -> Value {
        let offer = &challenge["accepts"][0];
        let payload = match (protocol, chain) {
            (Protocol::Mpp | Protocol::McpMpp, _) => return self.create_credential(challenge, &[]).await,
            (Protocol::X402V1, Chain::Evm) => self.sign_evm_payload(offer).await,
            (Protocol::X402V1, Chain::Solana) => self.sign_solana_payload(offer, &[]).await,
            _ => return self.create_x402_payment(offer).await,
        };
        json!({ "x402Version": 1, "scheme": "exact", "network": offer["network"], "payload": payload })
    }

    async fn call_route(&self, protocol: Protocol, route: &SellerRoute, payment: Option<&Value>) -> SellerResponse {
        let url = format!("{}?ms=1", route.url);
        let Some(tool) = &route.tool else { return self.call_http_route(protocol, &url, payment).await };
        let (key, receipt) = match protocol {
            Protocol::McpMpp => ("org.paymentauth/credential", "org.paymentauth/receipt"),
            _ => ("x402/payment", "x402/payment-response"),
        };
        let meta = payment.map_or(json!({}), |payment| json!({ key: payment }));
        let call = self.build_mcp_request(
            &url,
            "tools/call",
            json!({ "name": tool, "arguments": { "city": "Oslo" }, "_meta": meta }),
        );
        let Ok(response) = call.send().await else { return SellerResponse::Dropped };
        let reply: Value = response.json().await.unwrap();
        let (result, content) = (&reply["result"], &reply["result"]["structuredContent"]);
        if reply["error"]["code"] == -32042 {
            SellerResponse::Challenge(reply["error"]["data"]["challenges"][0].clone())
        } else if content["accepts"].is_array() {
            SellerResponse::Challenge(content.clone())
        } else if result["isError"] == true {
            SellerResponse::Failure
        } else {
            assert!(content["city"] == "Oslo" && result["_meta"][receipt].is_object(), "{reply}");
            SellerResponse::OkWithReceipt
        }
    }

    async fn call_http_route(&self, protocol: Protocol, url: &str, payment: Option<&Value>) -> SellerResponse {
        let (name, receipt) = match protocol {
            Protocol::Mpp => ("authorization", "payment-receipt"),
            Protocol::X402V1 => ("x-payment", "x-payment-response"),
            _ => ("payment-signature", "payment-response"),
        };
        let request = match payment.map(Value::to_string) {
            Some(json) if protocol == Protocol::Mpp => {
                self.http.get(url).header(name, format!("Payment {}", BASE64_URL_SAFE_NO_PAD.encode(json)))
            }
            Some(json) => self.http.get(url).header(name, BASE64_STANDARD.encode(json)),
            None => self.http.get(url),
        };
        let Ok(response) = request.send().await else { return SellerResponse::Dropped };
        match (response.status().as_u16(), protocol) {
            (200, _) if response.headers().contains_key(receipt) => SellerResponse::OkWithReceipt,
            (500, _) => SellerResponse::Failure,
            (402, Protocol::Mpp) => SellerResponse::Challenge(parse_mpp_challenge(&response)),
            (402, Protocol::X402V1) => SellerResponse::Challenge(response.json().await.unwrap()),
            (402, _) => SellerResponse::Challenge(decode_header(&response, "payment-required")),
            _ => panic!("{response:?}"),
        }
    }
}

#[tokio::test]
async fn each_behaviour_is_the_same_in_every_protocol() {
    let buyer = Buyer::new().await;
    let new_challenge = || SellerResponse::Challenge(Value::Null);
    for protocol in Protocol::ALL {
        for &chain in protocol.chains() {
            for (behaviour, expected, settled) in [
                ("honest", SellerResponse::OkWithReceipt, true),
                ("slow", SellerResponse::OkWithReceipt, true),
                ("settle-then-500", SellerResponse::Failure, true),
                ("settle-then-drop", SellerResponse::Dropped, true),
                ("settle-then-402", new_challenge(), true),
                ("keep", SellerResponse::Failure, false),
                ("lie-settled", SellerResponse::OkWithReceipt, false),
                ("price-jump", new_challenge(), false),
            ] {
                let (route, before) =
                    (buyer.sandbox.get_route(protocol, chain, behaviour), buyer.get_spent_amount(chain));
                let SellerResponse::Challenge(challenge) = buyer.call_route(protocol, &route, None).await else {
                    panic!("{route:?}")
                };
                let payment = buyer.pay_challenge(protocol, chain, &challenge).await;
                let reply = buyer.call_route(protocol, &route, Some(&payment)).await;
                assert_eq!(std::mem::discriminant(&reply), std::mem::discriminant(&expected), "{route:?} {reply:?}");
                assert_eq!(buyer.get_spent_amount(chain) - before, if settled { PRICE } else { 0 }, "{route:?}");
                assert!(buyer.sandbox.list_requests().last().unwrap().payment.is_some(), "{route:?}");
                if !settled {
                    assert_eq!(buyer.sandbox.settle_all(), 1, "{route:?}");
                }
            }
        }
    }
}

#[tokio::test]
async fn mpp_returns_a_new_challenge_for_an_invalid_credential() {
    let buyer = Buyer::new().await;
    let is_rejected = async |path: &str, credential: &Value| {
        let reply = buyer.call_http_route(Protocol::Mpp, &buyer.sandbox.url(path), Some(credential)).await;
        matches!(reply, SellerResponse::Challenge(fresh) if fresh["id"] != credential["challenge"]["id"])
    };
    let (dual, solana) = ("/mpp/dual/weather", "/mpp/sol/weather");
    let challenge = parse_mpp_challenge(&buyer.get(dual).await);
    assert!(decode(challenge["opaque"].as_str().unwrap())["_mppx_nonce"].is_string());
    let credential = buyer.create_credential(&challenge, &[]).await;
    assert!(is_rejected("/mpp/evm/weather", &credential).await, "the credential is for another seller");
    let mut for_another_challenge = credential.clone();
    for_another_challenge["challenge"] = parse_mpp_challenge(&buyer.get(dual).await);
    assert!(is_rejected(dual, &for_another_challenge).await);
    assert!(!is_rejected(dual, &credential).await);
    assert!(is_rejected(dual, &credential).await, "the credential is already used");
    buyer.buy(dual).await;
    assert_eq!(buyer.get_spent_amount(Chain::Evm), 2 * PRICE);

    let challenge = parse_mpp_challenge(&buyer.get(solana).await);
    assert!(is_rejected(solana, &buyer.create_credential(&challenge, &[build_memo("mine")]).await).await);
    buyer.sandbox.advance(301);
    assert!(is_rejected(solana, &buyer.create_credential(&challenge, &[]).await).await, "the challenge has expired");
    assert_eq!(buyer.get_spent_amount(Chain::Solana), 0);
}

#[tokio::test]
async fn sse_server_tracks_sessions() {
    let buyer = Buyer::new().await;
    let url = buyer.sandbox.url("/mcp/sse");
    let opened =
        buyer.build_mcp_request(&url, "initialize", json!({ "protocolVersion": "2025-06-18" })).send().await.unwrap();
    let session = opened.headers()["mcp-session-id"].to_str().unwrap();
    let list = || buyer.build_mcp_request(&url, "tools/list", json!({}));
    assert_eq!(list().send().await.unwrap().status(), 400);

    let events = list().header("mcp-session-id", session).send().await.unwrap().text().await.unwrap();
    let reply: Value = serde_json::from_str(events.split_once("data: ").unwrap().1).unwrap();
    let names: Vec<_> = reply["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["ping", "weather", "weather_mpp"]);

    buyer.http.delete(&url).header("mcp-session-id", session).send().await.unwrap();
    assert_eq!(list().header("mcp-session-id", session).send().await.unwrap().status(), 404);
}
