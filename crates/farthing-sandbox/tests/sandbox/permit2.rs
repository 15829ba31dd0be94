//! Payments through Permit2.

use alloy_primitives::{Address, U256, address};
use alloy_sol_types::{SolCall, SolStruct, eip712_domain, sol};
use farthing_sandbox::Chain;
use serde_json::{Value, json};

use crate::buyer::{Buyer, PRICE, decode_header, parse};

const PERMIT2: Address = address!("0x000000000022D473030F116dDEE9F6B43aC78BA3");
const CEILING: u64 = 50_000;

sol! {
    struct Permit { address owner; address spender; uint256 value; uint256 nonce; uint256 deadline; }
    function nonces(address owner);
    function nonceBitmap(address owner, uint256 word);
}

/// The two schemes sign types of the same names, which differ only in the witness.
macro_rules! signed_types {
    ($module:ident, $($witness:tt)*) => {
        mod $module {
            alloy_sol_types::sol! {
                struct TokenPermissions { address token; uint256 amount; }
                struct Witness { $($witness)* }
                struct PermitWitnessTransferFrom {
                    TokenPermissions permitted; address spender; uint256 nonce; uint256 deadline; Witness witness;
                }
            }

            pub fn build_transfer(offer: &serde_json::Value, signed: &serde_json::Value, witness: Witness) -> PermitWitnessTransferFrom {
                use crate::buyer::parse;
                PermitWitnessTransferFrom {
                    permitted: TokenPermissions { token: parse(&offer["asset"]), amount: parse(&offer["amount"]) },
                    spender: parse(&signed["spender"]),
                    nonce: parse(&signed["nonce"]),
                    deadline: parse(&signed["deadline"]),
                    witness,
                }
            }
        }
    };
}
signed_types!(exact, address to; uint256 validAfter;);
signed_types!(upto, address to; address facilitator; uint256 validAfter;);

impl Buyer {
    /// A payment for `offer`, with a sponsored permit.
    pub async fn create_permit2_payment(&self, offer: &Value) -> Value {
        let (owner, deadline) = (self.address(Chain::Evm).parse().unwrap(), self.get_deadline(offer).await);
        let (token, to) = (parse(&offer["asset"]), parse(&offer["payTo"]));
        let mut signed = json!({
            "from": owner,
            "permitted": { "token": token, "amount": offer["amount"] },
            "nonce": U256::from_be_bytes::<32>(rand::random()).to_string(),
            "deadline": deadline.to_string(),
            "witness": { "to": to, "validAfter": "0" },
        });
        let domain = eip712_domain! { name: "Permit2", chain_id: 84532, verifying_contract: PERMIT2, };
        let digest = if let Some(facilitator) = offer["extra"].get("facilitatorAddress") {
            signed["spender"] = json!("0x4020A4f3b7b90ccA423B9fabCc0CE57C6C240002");
            signed["witness"]["facilitator"] = facilitator.clone();
            let witness = upto::Witness { to, facilitator: parse(facilitator), validAfter: U256::ZERO };
            upto::build_transfer(offer, &signed, witness).eip712_signing_hash(&domain)
        } else {
            signed["spender"] = json!("0x402085c248EeA27D92E8b30b2C58ed07f9E20001");
            exact::build_transfer(offer, &signed, exact::Witness { to, validAfter: U256::ZERO })
                .eip712_signing_hash(&domain)
        };

        let nonce = self.call_contract(token, &noncesCall { owner }).await;
        let permit = Permit { owner, spender: PERMIT2, value: parse(&offer["amount"]), nonce, deadline };
        let domain = eip712_domain! { name: "USDC", version: "2", chain_id: 84532, verifying_contract: token, };
        let info = json!({
            "description": "The facilitator accepts an EIP-2612 permit to Permit2",
            "version": "1",
            "from": owner,
            "asset": token,
            "spender": PERMIT2,
            "amount": offer["amount"],
            "nonce": nonce.to_string(),
            "deadline": deadline.to_string(),
            "signature": self.sign_evm(permit.eip712_signing_hash(&domain)).to_string(),
        });
        json!({
            "x402Version": 2,
            "accepted": offer,
            "payload": { "signature": self.sign_evm(digest).to_string(), "permit2Authorization": signed },
            "extensions": { "eip2612GasSponsoring": { "info": info } },
        })
    }

    async fn call_contract(&self, to: Address, call: &impl SolCall) -> U256 {
        let call = json!({ "to": to, "data": alloy_primitives::Bytes::from(call.abi_encode()) });
        parse(&self.call_rpc(Chain::Evm, "eth_call", json!([call, "latest"])).await)
    }
}

#[tokio::test]
async fn permit2_needs_an_allowance_and_the_payers_own_signature() {
    let buyer = Buyer::new().await;
    let path = "/permit2/unsponsored";
    let unsponsored = buyer.create_payment(path).await;
    let response = buyer.send(path, &unsponsored).await.unwrap();
    assert_eq!(response.status(), 412);
    assert_eq!(decode_header(&response, "payment-required")["error"], "permit2_allowance_required");

    let mut altered = buyer.create_payment("/permit2/weather").await;
    altered["payload"]["permit2Authorization"]["nonce"] = json!("1");
    assert_eq!(buyer.get_rejection_reason("/permit2/weather", &altered).await, "invalid_permit2_signature");

    buyer.buy("/upto/meter").await;
    assert_eq!(buyer.sandbox.get_permit2_allowance(&buyer.address(Chain::Evm)).unwrap(), CEILING - PRICE);
    assert_eq!(buyer.send(path, &unsponsored).await.unwrap().status(), 200);
    assert_eq!(buyer.get_rejection_reason(path, &unsponsored).await, "permit2_simulation_failed");

    let signed = &unsponsored["payload"]["permit2Authorization"];
    let nonce: U256 = parse(&signed["nonce"]);
    let word = buyer.call_contract(PERMIT2, &nonceBitmapCall { owner: parse(&signed["from"]), word: nonce >> 8 }).await;
    assert!(word.bit(nonce.byte(0).into()));
}

#[tokio::test]
async fn upto_charges_within_its_ceiling_and_a_zero_charge_leaves_the_authorization_valid() {
    let buyer = Buyer::new().await;
    let payment = buyer.create_payment("/upto/meter").await;
    let receipt =
        async |path: &str, payment| decode_header(&buyer.send(path, payment).await.unwrap(), "payment-response");
    assert_eq!(receipt("/upto/meter?charge=0.050001", &payment).await["success"], false);
    let free = receipt("/upto/meter?charge=0", &payment).await;
    assert_eq!(
        (&free["transaction"], &free["amount"], buyer.get_spent_amount(Chain::Evm)),
        (&json!(""), &json!("0"), 0)
    );
    assert_eq!((buyer.sandbox.settle_all(), buyer.get_spent_amount(Chain::Evm)), (1, CEILING));

    let path = "/stall/upto/evm/understates";
    let payment = buyer.create_payment(path).await;
    assert_eq!(receipt(path, &payment).await["amount"], "1000");
    assert_eq!(buyer.get_spent_amount(Chain::Evm), 2 * CEILING);
}
