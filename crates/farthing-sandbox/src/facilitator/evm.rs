//! `exact` and MPP on EVM: an EIP-3009 authorization.

use std::sync::Arc;

use alloy_primitives::{Address, B256, FixedBytes, U256};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{INVALID_PAYLOAD, Reason, Requirements, Scheme, require};
use crate::chains::Chains;
use crate::chains::evm::{Call, ExecutionError, usdc};

/// The minimum remaining validity of an authorization, so that its transaction can be mined.
pub const MIN_REMAINING_SECONDS: u64 = 6;

/// Maps the token's revert messages to x402 error reasons.
const REVERT_REASONS: [(&str, Reason); 4] = [
    ("used or canceled", "invalid_exact_evm_nonce_already_used"),
    ("'s' value", "invalid_exact_evm_non_canonical_signature"),
    ("invalid signature", "invalid_exact_evm_signature"),
    ("exceeds balance", "invalid_exact_evm_insufficient_balance"),
];

pub struct EvmScheme {
    pub chains: Arc<Chains>,
    pub pay_to: Address,
}

impl Scheme for EvmScheme {
    fn validate(&self, payload: &Value, requirements: &Requirements) -> Result<String, Reason> {
        let Authorization { from, to, value, valid_after, valid_before, .. } = Payload::decode(payload)?.authorization;
        let now = self.chains.clock.unix_seconds();
        require(to == self.pay_to, "invalid_exact_evm_recipient_mismatch")?;
        require(valid_before >= now + MIN_REMAINING_SECONDS, "invalid_exact_evm_payload_authorization_valid_before")?;
        require(valid_after <= now, "invalid_exact_evm_payload_authorization_valid_after")?;
        require(value == requirements.amount_atomic, "invalid_exact_evm_payload_authorization_value_mismatch")?;
        Ok(from.to_string())
    }

    fn simulate(&self, payload: &Value) -> Result<(), Reason> {
        let call = Payload::decode(payload)?.into_call();
        let chain = self.chains.evm.lock();
        chain.call(&call, chain.head()).map(drop).map_err(to_reason)
    }

    fn submit(&self, payload: &Value) -> Result<String, Reason> {
        let call = Payload::decode(payload)?.into_call();
        self.chains.evm.lock().send(&call).map(|hash| hash.to_string()).map_err(to_reason)
    }
}

fn to_reason(error: ExecutionError) -> Reason {
    let message = error.to_string();
    let matched = REVERT_REASONS.into_iter().find(|(substring, _)| message.contains(substring));
    matched.map_or("invalid_exact_evm_transaction_simulation_failed", |(_, reason)| reason)
}

#[derive(Deserialize)]
struct Payload {
    signature: FixedBytes<65>,
    authorization: Authorization,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authorization {
    from: Address,
    to: Address,
    #[serde(deserialize_with = "deserialize_decimal")]
    value: U256,
    #[serde(deserialize_with = "deserialize_decimal")]
    valid_after: U256,
    #[serde(deserialize_with = "deserialize_decimal")]
    valid_before: U256,
    nonce: B256,
}

impl Payload {
    fn decode(payload: &Value) -> Result<Payload, Reason> {
        Payload::deserialize(payload).map_err(|_| INVALID_PAYLOAD)
    }

    fn into_call(self) -> Call {
        let Payload { signature, authorization } = self;
        Call::to_usdc(&usdc::transferWithAuthorizationCall {
            from: authorization.from,
            to: authorization.to,
            value: authorization.value,
            validAfter: authorization.valid_after,
            validBefore: authorization.valid_before,
            nonce: authorization.nonce,
            r: B256::from_slice(&signature[..32]),
            s: B256::from_slice(&signature[32..64]),
            v: signature[64],
        })
    }
}

/// x402 requires decimal strings, whereas `U256`'s deserializer also accepts hex and JSON numbers.
pub fn deserialize_decimal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<U256, D::Error> {
    U256::from_str_radix(&String::deserialize(deserializer)?, 10).map_err(serde::de::Error::custom)
}
