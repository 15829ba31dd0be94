//! Checks payments by the rules of the official x402 facilitator and MPP sellers, and settles them.

mod evm;
mod permit2;
mod solana;

use std::sync::Arc;

use alloy_primitives::Address;
use serde_json::{Value, json};

use self::evm::EvmScheme;
use self::permit2::Permit2Scheme;
pub use self::permit2::{ALLOWANCE_REQUIRED, SPONSORING};
use self::solana::SolanaScheme;
use crate::Chain;
use crate::chains::Chains;
use crate::chains::evm::{OPERATOR, usdc};
use crate::chains::solana::programs;

/// The x402 error reason for a rejected payment.
pub type Reason = &'static str;

/// The protocol and scheme of a payment.
#[derive(Clone, Copy, PartialEq)]
pub enum PaymentKind {
    Exact,
    ExactV1,
    Permit2,
    Upto,
    Mpp,
}

/// The requirements that a payment must satisfy.
#[derive(Clone)]
pub struct Requirements {
    pub kind: PaymentKind,
    pub chain: Chain,
    /// The amount to sign for.
    pub amount_atomic: u64,
    /// The part of `amount_atomic` that `upto` settles.
    pub charge: u64,
    /// The memo that a Solana payment must carry.
    pub memo: Option<String>,
}

/// One kind of signature on one chain. A payload is the `payload` field of an x402 payment.
trait Scheme {
    /// Validates the payload's fields without executing it, and returns the payer.
    fn validate(&self, payload: &Value, requirements: &Requirements) -> Result<String, Reason>;

    /// Executes the payment without committing. This is the step that verifies its signature.
    fn simulate(&self, payload: &Value) -> Result<(), Reason>;

    /// Submits the payment if its simulation succeeds, and returns the transaction id.
    fn submit(&self, payload: &Value) -> Result<String, Reason>;
}

pub struct Facilitator {
    chains: Arc<Chains>,
    evm: EvmScheme,
    permit2: Permit2Scheme,
    solana: SolanaScheme,
}

impl Facilitator {
    pub fn new(chains: Arc<Chains>) -> anyhow::Result<Facilitator> {
        let pay_to = Address::new(rand::random());
        Ok(Facilitator {
            evm: EvmScheme { chains: chains.clone(), pay_to },
            permit2: Permit2Scheme { chains: chains.clone(), pay_to },
            solana: SolanaScheme::new(chains.clone())?,
            chains,
        })
    }

    pub fn unix_seconds(&self) -> u64 {
        self.chains.clock.unix_seconds()
    }

    pub fn asset(&self, chain: Chain) -> String {
        match chain {
            Chain::Evm => usdc::ADDRESS.to_string(),
            Chain::Solana => programs::USDC_MINT.to_string(),
        }
    }

    pub fn pay_to(&self, chain: Chain) -> String {
        match chain {
            Chain::Evm => self.evm.pay_to.to_string(),
            Chain::Solana => self.solana.pay_to.to_string(),
        }
    }

    /// The fee payer's address on Solana.
    pub fn fee_payer(&self) -> String {
        self.solana.fee_payer().to_string()
    }

    /// The `extra` field of an x402 offer.
    pub fn build_extra(&self, Requirements { kind, chain, memo, .. }: &Requirements) -> Value {
        let mut extra = match (chain, memo) {
            (Chain::Evm, _) => json!({ "name": usdc::DOMAIN_NAME, "version": usdc::DOMAIN_VERSION }),
            (Chain::Solana, None) => json!({ "feePayer": self.fee_payer() }),
            (Chain::Solana, Some(memo)) => json!({ "feePayer": self.fee_payer(), "memo": memo }),
        };
        if matches!(kind, PaymentKind::Permit2 | PaymentKind::Upto) {
            extra["assetTransferMethod"] = json!("permit2");
        }
        if *kind == PaymentKind::Upto {
            extra["facilitatorAddress"] = json!(OPERATOR.to_string());
        }
        extra
    }

    /// Returns the payer if `payload` satisfies `requirements` and its simulation succeeds.
    pub fn verify(&self, payload: &Value, requirements: &Requirements) -> Result<String, Reason> {
        let scheme = self.select_scheme(requirements);
        let payer = scheme.validate(payload, requirements)?;
        scheme.simulate(payload)?;
        Ok(payer)
    }

    /// Revalidates the payment, since time has passed, then submits it and returns the transaction id.
    pub fn settle(&self, payload: &Value, requirements: &Requirements) -> Result<String, Reason> {
        let scheme = self.select_scheme(requirements);
        scheme.validate(payload, requirements)?;
        match requirements.kind {
            PaymentKind::Upto => self.permit2.submit_partial(payload, requirements.charge),
            _ => scheme.submit(payload),
        }
    }

    /// Submits `payload` by each scheme in turn, ignoring requirements. Returns whether one succeeded.
    pub fn force_settle(&self, payload: &Value) -> bool {
        let schemes: [&dyn Scheme; 3] = [&self.evm, &self.permit2, &self.solana];
        schemes.iter().any(|scheme| scheme.submit(payload).is_ok())
    }

    fn select_scheme(&self, requirements: &Requirements) -> &dyn Scheme {
        match requirements.chain {
            Chain::Evm if matches!(requirements.kind, PaymentKind::Permit2 | PaymentKind::Upto) => &self.permit2,
            Chain::Evm => &self.evm,
            Chain::Solana => &self.solana,
        }
    }
}

const INVALID_PAYLOAD: Reason = "invalid_payload";

pub fn require(condition: bool, reason: Reason) -> Result<(), Reason> {
    if condition { Ok(()) } else { Err(reason) }
}
