//! A seller's price and payment options.

use serde_json::{Map, Value, json};

use super::request::SellerRequest;
use super::{ErrorResponse, infer_schema};
use crate::facilitator::{PaymentKind, Requirements, SPONSORING};
use crate::{Chain, usd};

const PRICE_ATOMIC: u64 = 1_000;
const CEILING_ATOMIC: u64 = 50_000;

#[derive(Clone)]
pub struct Terms {
    pub name: &'static str,
    pub description: &'static str,
    /// An example of valid input.
    pub example: Value,
    pub mime_type: &'static str,
    /// MPP, one kind of x402 payment, or both.
    pub kinds: Vec<PaymentKind>,
    /// The accepted chains, in the order offered.
    pub chains: Vec<Chain>,
    /// The price, or for `upto` the ceiling.
    pub amount_atomic: u64,
    /// The amount that `upto` settles.
    pub charge: u64,
    pub max_timeout_seconds: u64,
    /// The memo that a Solana payment must carry.
    pub memo: Option<String>,
    pub extensions: Map<String, Value>,
}

impl Terms {
    /// The default terms: $0.001 for a JSON response, by x402 version 2.
    pub fn new(chains: &[Chain], name: &'static str, description: &'static str) -> Terms {
        Terms {
            name,
            description,
            example: json!({}),
            mime_type: "application/json",
            kinds: vec![PaymentKind::Exact],
            chains: chains.to_vec(),
            amount_atomic: PRICE_ATOMIC,
            charge: PRICE_ATOMIC,
            max_timeout_seconds: 300,
            memo: None,
            extensions: Map::new(),
        }
    }

    /// Sets the payment kind to `kind`, and applies its defaults.
    pub fn with_kind(mut self, kind: PaymentKind) -> Terms {
        self.kinds = vec![kind];
        match kind {
            PaymentKind::ExactV1 => self.max_timeout_seconds = 60,
            PaymentKind::Upto => self.amount_atomic = CEILING_ATOMIC,
            PaymentKind::Exact | PaymentKind::Permit2 | PaymentKind::Mpp => {}
        }
        if matches!(kind, PaymentKind::Permit2 | PaymentKind::Upto) {
            let info =
                json!({ "description": "The facilitator accepts an EIP-2612 permit to Permit2", "version": "1" });
            self.extensions.insert(SPONSORING.to_owned(), json!({ "schema": infer_schema(&info), "info": info }));
        }
        self
    }

    /// Applies the query parameters `usd`, `charge`, `timeout` and `memo`.
    pub(super) fn with_query_overrides(self, request: &SellerRequest) -> Result<Terms, ErrorResponse> {
        let amount_atomic = request.get_param_with("usd", usd::parse)?.unwrap_or(self.amount_atomic);
        Ok(Terms {
            amount_atomic,
            charge: request.get_param_with("charge", usd::parse)?.unwrap_or(self.charge.min(amount_atomic)),
            max_timeout_seconds: request.get_param("timeout")?.unwrap_or(self.max_timeout_seconds),
            memo: request.get_param("memo")?.or(self.memo),
            ..self
        })
    }

    pub(super) fn accepts_mpp(&self) -> bool {
        self.kinds.contains(&PaymentKind::Mpp)
    }

    pub(super) fn x402_kind(&self) -> Option<PaymentKind> {
        self.kinds.iter().copied().find(|&kind| kind != PaymentKind::Mpp)
    }

    /// The requirements for `kind` on each chain.
    pub(super) fn list_requirements(&self, kind: PaymentKind) -> impl Iterator<Item = Requirements> {
        let Terms { amount_atomic, charge, .. } = *self;
        self.chains.iter().map(move |&chain| Requirements {
            kind,
            chain,
            amount_atomic,
            charge,
            memo: self.memo.clone(),
        })
    }
}
