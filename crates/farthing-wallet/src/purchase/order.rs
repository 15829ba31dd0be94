//! A caller's request to buy something.

use std::time::Duration;

use farthing_core::Usdc;
use farthing_core::outcome::Rejection;
use http::Method;

use crate::{PurchaseTarget, SessionTerms};

const MAX_KEY_CHARS: usize = 128;

/// A target, and the caller's conditions on paying for it.
#[derive(Clone)]
pub struct Order {
    pub target: PurchaseTarget,
    /// It only lowers the cap. Zero means "only if free".
    pub max_usd: Option<Usdc>,
    /// An idempotency key that never expires: the same key never pays twice.
    pub request_key: Option<String>,
    pub access: Access,
    /// Stops at the paywall, and reports its terms.
    pub dry_run: bool,
    /// In place of `FARTHING_WAIT_SECONDS`.
    pub wait: Option<Duration>,
    /// The response stays unacknowledged until [`crate::Agent::ack`]. A program that forwards it sets this, so that a
    /// repeat after a crash joins the same purchase.
    pub defers_ack: bool,
}

/// How a call uses access that was paid for earlier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// Tries a covering session and signing in, and pays if the seller still asks.
    ReuseOrPay,
    /// Goes straight to paying.
    Pay,
    /// Pays, and opens a session. It prefers EVM, since a seller matches a session token's signer to the payer.
    PayForSession(SessionTerms),
    /// Uses this session, and never pays.
    Session(String),
}

impl Order {
    pub fn new(target: impl Into<PurchaseTarget>) -> Self {
        Self {
            target: target.into(),
            max_usd: None,
            request_key: None,
            access: Access::ReuseOrPay,
            dry_run: false,
            wait: None,
            defers_ack: false,
        }
    }

    pub(super) fn validate(&self) -> Result<(), Rejection> {
        self.request_key.as_deref().map(check_request_key).transpose()?;
        match self.target.get_request().map(|request| &request.method) {
            Some(method @ &(Method::PUT | Method::PATCH | Method::DELETE)) if self.dry_run => {
                let why = format!(
                    "a quote sends the request, and a seller without a paywall would carry out this {method}; make the call with max_usd instead"
                );
                Err(Rejection::invalid("dry_run", why))
            }
            _ => Ok(()),
        }
    }

    /// Whether the owner's browser wallet can pay for it. A transfer is from the account's own address, and a session's
    /// token must be signed by the address that paid.
    pub(super) fn accepts_browser_wallet(&self) -> bool {
        !matches!(self.target, PurchaseTarget::Transfer(_)) && !matches!(self.access, Access::PayForSession(_))
    }
}

pub(crate) fn check_request_key(key: &str) -> Result<(), Rejection> {
    let is_valid = (1..=MAX_KEY_CHARS).contains(&key.chars().count()) && !key.contains(char::is_control);
    if is_valid { Ok(()) } else { Err(Rejection::invalid("request_key", "expected 1 to 128 characters on one line")) }
}
