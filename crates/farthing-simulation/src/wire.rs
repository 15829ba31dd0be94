//! How a model seller writes its challenges and receipts, and reads payments: x402 and MPP, over HTTP and MCP.

use alloy_primitives::{B256, U256};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_core::Timestamp;
use http::{HeaderMap, Response};
use serde_json::{Value, json};
use solana_transaction::versioned::VersionedTransaction;

use super::chain::{BLOCKHASH_LIFETIME_BLOCKS, NetworkId, SignedPayment};
use super::clock::{Millis, SECOND, now, wall_clock};

pub const EVM_PAYEES: [&str; 2] =
    ["0x1111111111111111111111111111111111111111", "0x2222222222222222222222222222222222222222"];
pub const SOLANA_PAYEE: &str = "4vJ9JU1bJJE96FWSJKvHsmmFADCg4gpZQff4P3bkLKi";
const FEE_PAYER: &str = "8qbHbw2BbbTHBW1sbeqakYXVKRQM8Ne7pLK7m6CVfeR";
const TRANSFER_CHECKED: u8 = 12;

pub type HttpResponse = Response<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    X402V1,
    X402V2,
    Permit2,
    Upto,
    Mpp,
}

/// The terms of a seller's challenge.
#[derive(Clone, Copy, Debug)]
pub struct SellerTerms {
    pub protocol: Protocol,
    pub network_id: NetworkId,
    pub price: u64,
    pub evm_payee: &'static str,
    pub lifetime: Millis,
    /// It offers x402's `payment-identifier`.
    pub is_idempotent: bool,
}

pub fn build_response(status: u16, header: Option<(&str, String)>, body: &Value) -> HttpResponse {
    let date = httpdate::fmt_http_date(wall_clock());
    let builder = Response::builder().status(status).header("content-type", "application/json").header("date", date);
    header
        .into_iter()
        .fold(builder, |builder, (name, value)| builder.header(name, value))
        .body(body.to_string())
        .unwrap()
}

pub fn build_mcp_response(result: &Value) -> HttpResponse {
    build_response(200, None, &json!({ "jsonrpc": "2.0", "id": 1, "result": result }))
}

impl SellerTerms {
    fn pay_to(&self) -> &'static str {
        if self.network_id == NetworkId::Base { self.evm_payee } else { SOLANA_PAYEE }
    }

    /// `serial` is new for each challenge.
    pub fn build_challenge(&self, is_mcp: bool, serial: u64) -> HttpResponse {
        match self.protocol {
            Protocol::Mpp => self.build_mpp_challenge(is_mcp, serial),
            _ if is_mcp => {
                build_mcp_response(&json!({ "isError": true, "structuredContent": self.build_x402_challenge() }))
            }
            Protocol::X402V1 => build_response(402, None, &self.build_x402_challenge()),
            _ => build_response(
                402,
                Some(("payment-required", BASE64_STANDARD.encode(self.build_x402_challenge().to_string()))),
                &json!({}),
            ),
        }
    }

    fn build_x402_challenge(&self) -> Value {
        let (network, price) = (self.network_id.network(), self.price.to_string());
        let mut offer = json!({
            "scheme": "exact", "network": network.id, "asset": network.usdc, "payTo": self.pay_to(),
            "maxTimeoutSeconds": self.lifetime / SECOND, "extra": { "feePayer": FEE_PAYER },
        });
        if self.protocol == Protocol::X402V1 {
            (offer["network"], offer["maxAmountRequired"]) = (json!(network.name), json!(price));
            return json!({ "x402Version": 1, "accepts": [offer] });
        }
        let mut extensions = if self.is_idempotent { json!({ "payment-identifier": {} }) } else { json!({}) };
        offer["amount"] = json!(price);
        if self.network_id == NetworkId::Base && self.protocol != Protocol::X402V2 {
            offer["scheme"] = json!(if self.protocol == Protocol::Upto { "upto" } else { "exact" });
            offer["extra"] = json!({ "assetTransferMethod": "permit2", "facilitatorAddress": EVM_PAYEES[0] });
            extensions["eip2612GasSponsoring"] = json!({});
        }
        json!({ "x402Version": 2, "accepts": [offer], "extensions": extensions })
    }

    fn build_mpp_challenge(&self, is_mcp: bool, serial: u64) -> HttpResponse {
        let (method, details) = match self.network_id {
            NetworkId::Base => ("evm", json!({ "chainId": 8453, "credentialTypes": ["authorization"] })),
            NetworkId::Solana => ("solana", json!({ "feePayer": true, "feePayerKey": FEE_PAYER })),
        };
        let request = json!({
            "amount": self.price.to_string(), "currency": self.network_id.network().usdc, "recipient": self.pay_to(),
            "methodDetails": details,
        });
        let expires_at = Timestamp((now() + self.lifetime) as i64);
        if is_mcp {
            let challenge = json!({
                "id": serial.to_string(), "realm": "shop", "method": method, "intent": "charge", "expires": expires_at,
                "request": request,
            });
            let error = json!({ "code": -32042, "message": "Payment Required", "data": { "challenges": [challenge] } });
            return build_response(200, None, &json!({ "jsonrpc": "2.0", "id": 1, "error": error }));
        }
        let request = BASE64_URL_SAFE_NO_PAD.encode(request.to_string());
        let challenge = format!(
            r#"Payment id="{serial}", realm="shop", method="{method}", intent="charge", expires="{expires_at}", request="{request}""#
        );
        build_response(402, Some(("www-authenticate", challenge)), &json!({}))
    }

    pub fn build_paid_response(&self, is_mcp: bool, response: &Value, transaction: Option<String>) -> HttpResponse {
        let receipt = transaction.map(|id| match self.protocol {
            Protocol::Mpp => {
                let timestamp = Timestamp(now() as i64);
                let receipt = json!({ "status": "success", "method": "evm", "timestamp": timestamp, "reference": id, "challengeId": "1" });
                ("payment-receipt", "org.paymentauth/receipt", BASE64_URL_SAFE_NO_PAD.encode(receipt.to_string()), receipt)
            }
            _ => {
                let receipt = json!({ "success": true, "transaction": id });
                ("payment-response", "x402/payment-response", BASE64_STANDARD.encode(receipt.to_string()), receipt)
            }
        });
        if !is_mcp {
            return build_response(200, receipt.map(|(header, _, encoded, _)| (header, encoded)), response);
        }
        let meta = receipt.map_or(json!({}), |(_, key, _, receipt)| json!({ key: receipt }));
        build_mcp_response(&json!({ "content": [], "structuredContent": response, "_meta": meta }))
    }
}

/// The payment in a request, and whether it lets the seller take less than its amount.
pub fn parse_payment(headers: &HeaderMap, message: &Value) -> Option<(SignedPayment, bool)> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let x402 = header("payment-signature").or(header("x-payment")).map(|text| BASE64_STANDARD.decode(text));
    let mpp = header("authorization").map(|text| BASE64_URL_SAFE_NO_PAD.decode(text.trim_start_matches("Payment ")));
    let in_header = x402.or(mpp).map(|json| serde_json::from_slice::<Value>(&json.unwrap()).unwrap());
    let credential = in_header.as_ref().or_else(|| message["params"]["_meta"].as_object()?.values().next())?;
    let payload = &credential["payload"];
    if let Some(transaction) = payload["transaction"].as_str() {
        return Some((parse_solana_payment(BASE64_STANDARD.decode(transaction).unwrap()), false));
    }
    let number = |json: &Value| json.as_str().unwrap().parse::<U256>().unwrap();
    let payment = |nonce, pay_to: &Value, amount, expires_second: u64, permit| SignedPayment {
        network_id: NetworkId::Base,
        nonce: number(nonce).into(),
        permit,
        pay_to: pay_to.as_str().unwrap().into(),
        amount: number(amount).to(),
        expires_at: expires_second * SECOND,
        wire: Vec::new(),
    };
    let Some(signed) = payload.get("permit2Authorization") else {
        let signed = payload.get("authorization").unwrap_or(payload);
        return Some((
            payment(&signed["nonce"], &signed["to"], &signed["value"], number(&signed["validBefore"]).to(), None),
            false,
        ));
    };
    let permit = Some(number(&credential["extensions"]["eip2612GasSponsoring"]["info"]["nonce"]).to());
    // Permit2 accepts a payment at its deadline.
    let (witness, expires_at) = (&signed["witness"], number(&signed["deadline"]).to::<u64>() + 1);
    let payment = payment(&signed["nonce"], &witness["to"], &signed["permitted"]["amount"], expires_at, permit);
    Some((payment, witness.get("facilitator").is_some()))
}

pub fn parse_solana_payment(wire: Vec<u8>) -> SignedPayment {
    let VersionedTransaction { signatures, message } = wincode::deserialize(&wire).unwrap();
    let transfer = message.instructions().iter().find(|call| call.data.first() == Some(&TRANSFER_CHECKED)).unwrap();
    let slot: u64 = U256::from_be_slice(message.recent_blockhash().as_ref()).to();
    SignedPayment {
        network_id: NetworkId::Solana,
        nonce: B256::from_slice(&signatures.last().unwrap().as_ref()[..32]),
        permit: None,
        pay_to: SOLANA_PAYEE.into(),
        amount: u64::from_le_bytes(transfer.data[1..9].try_into().unwrap()),
        expires_at: NetworkId::Solana.get_block_time(slot + BLOCKHASH_LIFETIME_BLOCKS + 1),
        wire,
    }
}
