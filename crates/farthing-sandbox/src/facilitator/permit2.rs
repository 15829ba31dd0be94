//! `exact` and `upto` through Permit2, with or without a sponsored allowance.

use std::sync::Arc;

use alloy_primitives::{Address, B256, Bytes, FixedBytes, U256};
use alloy_sol_types::SolError;
use serde::Deserialize;
use serde_json::Value;

use super::evm::{MIN_REMAINING_SECONDS, deserialize_decimal};
use super::{INVALID_PAYLOAD, PaymentKind, Reason, Requirements, Scheme, require};
use crate::chains::Chains;
use crate::chains::evm::permit2::{self, Exact, ExactWitness, TokenPermit, Upto, UptoWitness};
use crate::chains::evm::{Call, ExecutionError, OPERATOR, usdc};

/// The extension that carries an EIP-2612 permit. Its `info` reaches this scheme as a payload field of the same name.
pub const SPONSORING: &str = "eip2612GasSponsoring";
pub const ALLOWANCE_REQUIRED: Reason = "permit2_allowance_required";

pub struct Permit2Scheme {
    pub chains: Arc<Chains>,
    pub pay_to: Address,
}

impl Permit2Scheme {
    /// Settles `upto` for `charge`. A zero charge sends no transaction, and returns an empty id.
    pub fn submit_partial(&self, payload: &Value, charge: u64) -> Result<String, Reason> {
        let payload = Payload::decode(payload)?;
        require(
            payload.authorization.permitted.amount >= charge,
            "invalid_upto_evm_payload_settlement_exceeds_amount",
        )?;
        if charge == 0 { Ok(String::new()) } else { self.send(&payload, U256::from(charge)) }
    }

    fn send(&self, payload: &Payload, charge: U256) -> Result<String, Reason> {
        let result = self.chains.evm.lock().send(&payload.build_call(charge));
        result.map(|hash| hash.to_string()).map_err(|error| self.classify_error(payload, &error))
    }

    /// Like the official facilitator, reports an insufficient balance or allowance even if the nonce is also used.
    fn classify_error(&self, Payload { authorization, .. }: &Payload, error: &ExecutionError) -> Reason {
        let chain = self.chains.evm.lock();
        let reverted_with =
            |selector: [u8; 4]| matches!(error, ExecutionError::Reverted(data) if data.starts_with(&selector));
        if reverted_with(permit2::InvalidSigner::SELECTOR) {
            "invalid_permit2_signature"
        } else if reverted_with(permit2::Permit2612AmountMismatch::SELECTOR) {
            "permit2_2612_amount_mismatch"
        } else if chain
            .get_usdc_balance(authorization.from)
            .is_ok_and(|balance| authorization.permitted.amount > balance)
        {
            "permit2_insufficient_balance"
        } else if chain
            .get_permit2_allowance(authorization.from)
            .is_ok_and(|allowance| authorization.permitted.amount > allowance)
        {
            ALLOWANCE_REQUIRED
        } else {
            "permit2_simulation_failed"
        }
    }
}

impl Scheme for Permit2Scheme {
    fn validate(&self, payload: &Value, requirements: &Requirements) -> Result<String, Reason> {
        let Payload { authorization, sponsored_permit, .. } = Payload::decode(payload)?;
        let (now, is_upto) = (self.chains.clock.unix_seconds(), requirements.kind == PaymentKind::Upto);
        let proxy = if is_upto { permit2::UPTO_PROXY } else { permit2::EXACT_PROXY };
        require(authorization.spender == proxy, "invalid_permit2_spender")?;
        require(authorization.witness.to == self.pay_to, "invalid_permit2_recipient_mismatch")?;
        require(!is_upto || authorization.witness.facilitator == OPERATOR, "upto_facilitator_mismatch")?;
        require(authorization.deadline >= now + MIN_REMAINING_SECONDS, "permit2_deadline_expired")?;
        require(authorization.witness.valid_after <= now, "permit2_not_yet_valid")?;
        require(authorization.permitted.amount == requirements.amount_atomic, "permit2_amount_mismatch")?;
        require(authorization.permitted.token == usdc::ADDRESS, "permit2_token_mismatch")?;
        if let Some(permit) = sponsored_permit {
            require(permit.from == authorization.from, "eip2612_from_mismatch")?;
            require(permit.asset == usdc::ADDRESS, "eip2612_asset_mismatch")?;
            require(permit.spender == permit2::ADDRESS, "eip2612_spender_not_permit2")?;
            require(permit.deadline >= now + MIN_REMAINING_SECONDS, "eip2612_deadline_expired")?;
        }
        Ok(authorization.from.to_string())
    }

    fn simulate(&self, payload: &Value) -> Result<(), Reason> {
        let payload = Payload::decode(payload)?;
        let result = {
            let chain = self.chains.evm.lock();
            chain.call(&payload.build_call(payload.authorization.permitted.amount), chain.head())
        };
        result.map(drop).map_err(|error| self.classify_error(&payload, &error))
    }

    fn submit(&self, payload: &Value) -> Result<String, Reason> {
        let payload = Payload::decode(payload)?;
        self.send(&payload, payload.authorization.permitted.amount)
    }
}

#[derive(Deserialize)]
struct Payload {
    signature: Bytes,
    #[serde(rename = "permit2Authorization")]
    authorization: Authorization,
    #[serde(skip)]
    sponsored_permit: Option<SponsoredPermit>,
}

#[derive(Deserialize)]
struct Authorization {
    from: Address,
    permitted: Permitted,
    spender: Address,
    #[serde(deserialize_with = "deserialize_decimal")]
    nonce: U256,
    #[serde(deserialize_with = "deserialize_decimal")]
    deadline: U256,
    witness: Witness,
}

#[derive(Deserialize)]
struct Permitted {
    token: Address,
    #[serde(deserialize_with = "deserialize_decimal")]
    amount: U256,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Witness {
    to: Address,
    /// Only in `upto`.
    #[serde(default)]
    facilitator: Address,
    #[serde(deserialize_with = "deserialize_decimal")]
    valid_after: U256,
}

#[derive(Deserialize)]
struct SponsoredPermit {
    from: Address,
    asset: Address,
    spender: Address,
    #[serde(deserialize_with = "deserialize_decimal")]
    amount: U256,
    /// Required on the wire but unused, because the token tracks its own nonce.
    #[serde(rename = "nonce", deserialize_with = "deserialize_decimal")]
    _nonce: U256,
    #[serde(deserialize_with = "deserialize_decimal")]
    deadline: U256,
    signature: FixedBytes<65>,
}

impl Payload {
    fn decode(payload: &Value) -> Result<Payload, Reason> {
        // A buyer that needs no sponsoring may still echo the advertised extension, without a signature.
        let info = Some(&payload[SPONSORING]).filter(|info| info.get("signature").is_some());
        let sponsored_permit =
            info.map(SponsoredPermit::deserialize).transpose().map_err(|_| "invalid_eip2612_extension_format")?;
        Ok(Payload { sponsored_permit, ..Payload::deserialize(payload).map_err(|_| INVALID_PAYLOAD)? })
    }

    /// Only the `upto` proxy uses `amount`.
    fn build_call(&self, amount: U256) -> Call {
        let Authorization { from: owner, spender, nonce, deadline, ref permitted, ref witness } = self.authorization;
        let permitted = permit2::TokenPermissions { token: permitted.token, amount: permitted.amount };
        let (transfer, signature) = (permit2::Transfer { permitted, nonce, deadline }, self.signature.clone());
        let permit = self.sponsored_permit.as_ref().map(|permit| TokenPermit {
            value: permit.amount,
            deadline: permit.deadline,
            r: B256::from_slice(&permit.signature[..32]),
            s: B256::from_slice(&permit.signature[32..64]),
            v: permit.signature[64],
        });
        let Witness { to, facilitator, valid_after } = *witness;
        if spender == permit2::UPTO_PROXY {
            let witness = UptoWitness { to, facilitator, validAfter: valid_after };
            return match permit {
                Some(permit) => Call::to(
                    spender,
                    &Upto::settleWithPermitCall { permit, transfer, amount, owner, witness, signature },
                ),
                None => Call::to(spender, &Upto::settleCall { transfer, amount, owner, witness, signature }),
            };
        }
        let (proxy, witness) = (permit2::EXACT_PROXY, ExactWitness { to, validAfter: valid_after });
        match permit {
            Some(permit) => {
                Call::to(proxy, &Exact::settleWithPermitCall { permit, transfer, owner, witness, signature })
            }
            None => Call::to(proxy, &Exact::settleCall { transfer, owner, witness, signature }),
        }
    }
}
