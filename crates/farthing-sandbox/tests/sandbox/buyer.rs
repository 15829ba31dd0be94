//! A minimal buyer, and its sandbox.

use std::sync::atomic::{AtomicU32, Ordering};

use alloy_primitives::{Address as EvmAddress, B256, Signature as EvmSignature, U256};
use alloy_sol_types::{SolStruct, eip712_domain, sol};
use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_sandbox::{Chain, Sandbox};
use reqwest::{Client, RequestBuilder, Response};
use secp256k1::ecdsa::RecoverableSignature;
use secp256k1::{Message, SecretKey};
use serde_json::{Value, json};
use solana_address::Address;
use solana_instruction::{AccountMeta, Instruction};
use solana_keypair::Keypair;
use solana_message::{VersionedMessage, v0};
use solana_signature::Signature;
use solana_signer::Signer;
use solana_transaction::versioned::VersionedTransaction;

pub const INITIAL_BALANCE: u64 = 1_000_000;
pub const PRICE: u64 = 1_000;
const TOKEN_PROGRAM: Address = Address::from_str_const("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA");
const USDC_MINT: Address = Address::from_str_const("4zMMC9srt5Ri5X14GAgXhaHii3GnPAEERYPJgZJDncDU");

sol! {
    struct TransferWithAuthorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }
}

/// A funded buyer on both chains of its own sandbox.
pub struct Buyer {
    pub sandbox: Sandbox,
    pub http: Client,
    pub solana_key: Keypair,
    evm_key: SecretKey,
    next_unit_limit: AtomicU32,
}

impl Buyer {
    pub async fn new() -> Buyer {
        let buyer = Buyer {
            sandbox: Sandbox::start().await.unwrap(),
            http: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            solana_key: Keypair::new(),
            next_unit_limit: AtomicU32::new(100_000),
            evm_key: SecretKey::from_secret_bytes(rand::random()).unwrap(),
        };
        for chain in Chain::ALL {
            buyer.sandbox.fund(chain, &buyer.address(chain), INITIAL_BALANCE).unwrap();
        }
        buyer
    }

    pub fn address(&self, chain: Chain) -> String {
        let evm_public_key = self.evm_key.public_key().serialize_uncompressed();
        match chain {
            Chain::Evm => EvmAddress::from_raw_public_key(&evm_public_key[1..]).to_string(),
            Chain::Solana => self.solana_key.pubkey().to_string(),
        }
    }

    pub fn get_spent_amount(&self, chain: Chain) -> u64 {
        INITIAL_BALANCE - self.sandbox.get_balance(chain, &self.address(chain)).unwrap()
    }

    pub async fn post_rpc(&self, chain: Chain, body: &Value) -> reqwest::Result<Response> {
        self.http.post(self.sandbox.rpc_url(chain)).json(body).send().await
    }

    /// A call's result, or the code of its error.
    pub async fn try_call_rpc(&self, chain: Chain, method: &str, params: Value) -> Result<Value, i64> {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let reply: Value = self.post_rpc(chain, &call).await.unwrap().json().await.unwrap();
        reply.get("result").cloned().ok_or_else(|| reply["error"]["code"].as_i64().unwrap())
    }

    pub async fn call_rpc(&self, chain: Chain, method: &str, params: Value) -> Value {
        self.try_call_rpc(chain, method, params).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Response {
        self.http.get(self.sandbox.url(path)).send().await.unwrap()
    }

    /// The first entry of `accepts` in a version 2 challenge.
    pub async fn get_offer(&self, path: &str) -> Value {
        decode_header(&self.get(path).await, "payment-required")["accepts"][0].clone()
    }

    /// A version 2 payment for the offer at `path`.
    pub async fn create_payment(&self, path: &str) -> Value {
        self.create_forged_payment(path, |_| {}).await
    }

    /// A payment that echoes the offer at `path`, but is signed for that offer as modified by `forge`.
    pub async fn create_forged_payment(&self, path: &str, forge: impl FnOnce(&mut Value)) -> Value {
        let accepted = self.get_offer(path).await;
        let mut signed = accepted.clone();
        forge(&mut signed);
        let mut payment = self.create_x402_payment(&signed).await;
        payment["accepted"] = accepted;
        payment
    }

    /// A version 2 payment for `offer`.
    pub async fn create_x402_payment(&self, offer: &Value) -> Value {
        if offer["extra"]["assetTransferMethod"] == "permit2" {
            return self.create_permit2_payment(offer).await;
        }
        let payload = if offer["network"] == Chain::Evm.caip2() {
            self.sign_evm_payload(offer).await
        } else {
            self.sign_solana_payload(offer, &[build_memo(&rand::random::<u64>().to_string())]).await
        };
        json!({ "x402Version": 2, "accepted": offer, "payload": payload })
    }

    pub fn build_paid_request(&self, path: &str, payment: &Value) -> RequestBuilder {
        let name = if payment["x402Version"] == 1 { "x-payment" } else { "payment-signature" };
        self.http.get(self.sandbox.url(path)).header(name, BASE64_STANDARD.encode(payment.to_string()))
    }

    pub async fn send(&self, path: &str, payment: &Value) -> reqwest::Result<Response> {
        self.build_paid_request(path, payment).send().await
    }

    /// Pays for `path` and returns the transaction's id.
    pub async fn buy(&self, path: &str) -> Value {
        let response = self.send(path, &self.create_payment(path).await).await.unwrap();
        assert_eq!(response.status(), 200, "{response:?}");
        decode_header(&response, "payment-response")["transaction"].clone()
    }

    /// The seller's error reason for rejecting `payment`.
    pub async fn get_rejection_reason(&self, path: &str, payment: &Value) -> Value {
        decode_header(&self.send(path, payment).await.unwrap(), "payment-required")["error"].clone()
    }

    pub fn sign_evm(&self, digest: B256) -> EvmSignature {
        let signature = RecoverableSignature::sign_ecdsa_recoverable(Message::from_digest(digest.0), &self.evm_key);
        let (recovery_id, bytes) = signature.serialize_compact();
        EvmSignature::from_bytes_and_parity(&bytes, recovery_id.to_u8() == 1)
    }

    /// The expiry time of a signature for `offer`.
    pub async fn get_deadline(&self, offer: &Value) -> U256 {
        let block = self.call_rpc(Chain::Evm, "eth_getBlockByNumber", json!(["latest", false])).await;
        parse::<U256>(&block["timestamp"]) + U256::from(offer["maxTimeoutSeconds"].as_u64().unwrap())
    }

    pub async fn sign_evm_payload(&self, offer: &Value) -> Value {
        self.sign_evm_payload_with_nonce(offer, B256::new(rand::random())).await
    }

    pub async fn sign_evm_payload_with_nonce(&self, offer: &Value, nonce: B256) -> Value {
        let authorization = TransferWithAuthorization {
            from: self.address(Chain::Evm).parse().unwrap(),
            to: parse(&offer["payTo"]),
            value: U256::from(get_amount(offer)),
            validAfter: U256::ZERO,
            validBefore: self.get_deadline(offer).await,
            nonce,
        };
        let domain =
            eip712_domain! { name: "USDC", version: "2", chain_id: 84532, verifying_contract: parse(&offer["asset"]), };
        json!({
            "signature": self.sign_evm(authorization.eip712_signing_hash(&domain)).to_string(),
            "authorization": {
                "from": authorization.from,
                "to": authorization.to,
                "value": authorization.value.to_string(),
                "validAfter": "0",
                "validBefore": authorization.validBefore.to_string(),
                "nonce": authorization.nonce,
            },
        })
    }

    /// The three required instructions, followed by `rest`. A unique compute limit distinguishes equal payments.
    pub async fn sign_solana_payload(&self, offer: &Value, rest: &[Instruction]) -> Value {
        let budget = Address::from_str_const("ComputeBudget111111111111111111111111111111");
        let transfer_accounts = vec![
            AccountMeta::new(derive_token_account(self.solana_key.pubkey()), false),
            AccountMeta::new_readonly(USDC_MINT, false),
            AccountMeta::new(derive_token_account(parse(&offer["payTo"])), false),
            AccountMeta::new_readonly(self.solana_key.pubkey(), true),
        ];
        let first = [
            (
                budget,
                Vec::new(),
                [&[2][..], &self.next_unit_limit.fetch_add(1, Ordering::Relaxed).to_le_bytes()].concat(),
            ),
            (budget, Vec::new(), [&[3][..], &1u64.to_le_bytes()].concat()),
            (TOKEN_PROGRAM, transfer_accounts, [&[12][..], &get_amount(offer).to_le_bytes(), &[6]].concat()),
        ]
        .map(|(program_id, accounts, data)| Instruction { program_id, accounts, data });
        let latest = self.call_rpc(Chain::Solana, "getLatestBlockhash", json!([{ "commitment": "confirmed" }])).await;
        let (fee_payer, blockhash) = (parse(&offer["extra"]["feePayer"]), parse(&latest["value"]["blockhash"]));
        let message = v0::Message::try_compile(&fee_payer, &[&first, rest].concat(), &[], blockhash).unwrap();
        let message = VersionedMessage::V0(message);
        let mut signatures = vec![Signature::default(); message.header().num_required_signatures.into()];
        *signatures.last_mut().unwrap() = self.solana_key.sign_message(&message.serialize());
        let transaction = wincode::serialize(&VersionedTransaction { signatures, message }).unwrap();
        json!({ "transaction": BASE64_STANDARD.encode(transaction) })
    }
}

pub fn decode_header(response: &Response, name: &str) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(&response.headers()[name]).unwrap()).unwrap()
}

pub fn parse<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &Value) -> T {
    text.as_str().unwrap().parse().unwrap()
}

pub fn build_memo(text: &str) -> Instruction {
    let program_id = Address::from_str_const("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr");
    Instruction { program_id, accounts: Vec::new(), data: text.into() }
}

pub fn derive_token_account(owner: Address) -> Address {
    let program = Address::from_str_const("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL");
    Address::find_program_address(&[owner.as_ref(), TOKEN_PROGRAM.as_ref(), USDC_MINT.as_ref()], &program).0
}

fn get_amount(offer: &Value) -> u64 {
    parse(offer.get("amount").unwrap_or(&offer["maxAmountRequired"]))
}
