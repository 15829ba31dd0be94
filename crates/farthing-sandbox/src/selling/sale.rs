//! The protocol-independent steps of a sale. Each seller chooses their order.

use std::sync::Arc;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::mpp::{self, Credential};
use super::request::SellerRequest;
use super::x402::{self, Payment};
use super::{ErrorResponse, SellerResult, Terms};
use crate::facilitator::{Facilitator, PaymentKind, Reason, Requirements};
use crate::server::run_blocking;

/// The reason in a challenge that does not reject a payment.
pub const PAYMENT_REQUIRED: Reason = "Payment required";

/// One request to one seller.
pub struct Sale {
    pub request: SellerRequest,
    pub terms: Terms,
    pub(super) facilitator: Arc<Facilitator>,
}

/// A payment that has not been verified, and the requirements of the offer that it selects.
#[derive(Clone)]
pub struct MatchedPayment {
    pub payload: Value,
    pub requirements: Requirements,
    /// Only in MPP.
    pub challenge_id: Option<String>,
}

/// A payment that passed validation and simulation, and is not settled yet.
#[derive(Clone)]
pub struct VerifiedPayment {
    matched: MatchedPayment,
    payer: String,
}

/// A seller's report that a payment settled.
#[derive(Clone)]
pub struct Receipt {
    pub payer: String,
    pub transaction: String,
    wire: WireReceipt,
}

/// A receipt encoded for HTTP and for MCP.
#[derive(Clone)]
pub struct WireReceipt {
    pub header: (&'static str, String),
    pub meta: Value,
}

/// The payment data of a response, attached as an HTTP extension so that the MCP server can convert it.
#[derive(Clone)]
pub enum PaymentMetadata {
    X402Challenge(Value),
    MppChallenge { is_rejection: bool, data: Value },
    Receipt(Value),
}

impl Sale {
    /// The normal flow: verifies, settles, and returns `response` with a receipt.
    pub async fn sell(&self, response: impl IntoResponse) -> SellerResult {
        Ok(self.verify_and_settle().await?.attach_to(response))
    }

    /// Verifies the payment and settles it.
    pub async fn verify_and_settle(&self) -> Result<Receipt, ErrorResponse> {
        self.settle(self.verify().await?).await
    }

    /// The time on the chains.
    pub fn unix_seconds(&self) -> u64 {
        self.facilitator.unix_seconds()
    }

    /// Builds a challenge in every protocol that the terms allow, with `error` as the reason.
    pub fn build_challenge(&self, error: &str) -> ErrorResponse {
        ErrorResponse::with(match self.terms.x402_kind().map(|kind| x402::build_challenge(self, kind, error)) {
            Some(x402) if self.terms.accepts_mpp() => {
                (x402.into_parts().0.headers, mpp::build_challenge(self, error)).into_response()
            }
            Some(x402) => x402,
            None => mpp::build_challenge(self, error),
        })
    }

    /// The `info` of the extension `name`, as the buyer echoed it.
    pub fn get_extension_info(&self, name: &str) -> Option<Value> {
        Payment::from_sale(self)?.extensions.get(name)?.get("info").cloned()
    }

    /// Verifies the request's payment. If it is missing or invalid, the error response is a challenge.
    pub async fn verify(&self) -> Result<VerifiedPayment, ErrorResponse> {
        let matched = match (Credential::from_sale(self), Payment::from_sale(self)) {
            (Some(credential), _) => credential.match_offer(self),
            (None, Some(payment)) => payment.match_offer(self),
            (None, None) => Err(PAYMENT_REQUIRED),
        };
        let (matched, facilitator) =
            (matched.map_err(|reason| self.build_challenge(reason))?, self.facilitator.clone());
        let verified = run_blocking(move || {
            Ok(VerifiedPayment { payer: facilitator.verify(&matched.payload, &matched.requirements)?, matched })
        });
        verified.await.map_err(|reason| self.build_challenge(reason))
    }

    /// Settles `verified` on its chain.
    pub async fn settle(&self, verified: VerifiedPayment) -> Result<Receipt, ErrorResponse> {
        let (facilitator, matched) = (self.facilitator.clone(), verified.matched.clone());
        let settled = run_blocking(move || facilitator.settle(&matched.payload, &matched.requirements)).await;
        let requirements = &verified.matched.requirements;
        // Only x402 version 2 over HTTP distinguishes a failed settlement from a rejected payment.
        let can_report_failure =
            self.request.call.is_none() && !matches!(requirements.kind, PaymentKind::ExactV1 | PaymentKind::Mpp);
        match settled {
            Ok(transaction) => Ok(verified.build_receipt(&transaction)),
            Err(reason) if can_report_failure => {
                Err(ErrorResponse::with(x402::build_settlement_failure(requirements, &verified.payer, reason)))
            }
            Err(reason) => Err(self.build_challenge(reason)),
        }
    }
}

impl VerifiedPayment {
    /// The same `upto` payment, with another charge.
    pub fn with_charge(&self, amount_atomic: u64) -> VerifiedPayment {
        let mut verified = self.clone();
        verified.matched.requirements.charge = amount_atomic;
        verified
    }

    /// A receipt for `transaction`, which need not exist.
    pub fn build_receipt(&self, transaction: &str) -> Receipt {
        let wire = match self.matched.requirements.kind {
            PaymentKind::Mpp => mpp::build_receipt(&self.matched, transaction),
            _ => x402::build_receipt(&self.matched.requirements, &self.payer, Ok(transaction)),
        };
        Receipt { payer: self.payer.clone(), transaction: transaction.to_owned(), wire }
    }
}

impl Receipt {
    pub fn attach_to(self, response: impl IntoResponse) -> Response {
        ([self.wire.header], Extension(PaymentMetadata::Receipt(self.wire.meta)), response).into_response()
    }
}
