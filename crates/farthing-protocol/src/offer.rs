//! The protocol-independent types: paywalls, offers and receipts.

use farthing_core::signing::{Method, Signed};
use farthing_core::text::to_single_line;
use farthing_core::{Network, Terms, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::credential::{Credential, mpp, x402};
use crate::siwx::SiwxChallenge;

/// The maximum length of free text from a seller.
pub(crate) const MAX_SELLER_CHARS: usize = 300;
const MAX_SKIPPED_REASONS: usize = 6;
const MAX_NAME_CHARS: usize = 48;

/// A seller's demand for payment. Whatever protocols its offers are in, one of them is paid.
#[derive(Debug, Default)]
pub struct Paywall {
    /// The offers in canonical USDC on a known network.
    pub offers: Vec<Offer>,
    /// The deduplicated reasons why other offers were skipped.
    pub skipped: Vec<String>,
    /// The seller's explanation of the 402.
    pub seller_message: Option<String>,
    /// The seller's description of how to call it.
    pub input: Option<Value>,
    /// The SIWX challenge, by which an earlier payer authenticates.
    pub siwx: Option<SiwxChallenge>,
    /// The seller's clock, from the `Date` header.
    pub date: Option<Timestamp>,
}

impl Paywall {
    /// A synthetic paywall for a direct transfer, which has no seller.
    pub fn direct(terms: Terms, memo: Option<String>) -> Self {
        let offer = Offer {
            terms,
            method: Method::Direct { memo },
            is_idempotent: true,
            expires_at_ms: None,
            reply: CredentialContext::Direct,
        };
        Self { offers: vec![offer], ..Self::default() }
    }

    /// Adds offers, or the reasons why they cannot be paid.
    pub(crate) fn with_offers(mut self, offers: impl IntoIterator<Item = Result<Offer, String>>) -> Self {
        for offer in offers {
            match offer {
                Ok(offer) => self.offers.push(offer),
                Err(reason) if self.skipped.len() < MAX_SKIPPED_REASONS && !self.skipped.contains(&reason) => {
                    self.skipped.push(reason)
                }
                Err(_) => {}
            }
        }
        self
    }
}

/// Sanitizes and quotes a seller-supplied `name` for use in a message.
pub(crate) fn quote_name(name: &str) -> String {
    format!("{:?}", to_single_line(name, MAX_NAME_CHARS))
}

/// One way to pay a paywall.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub terms: Terms,
    pub(crate) method: Method,
    /// Whether the seller declares that it deduplicates a resent payment.
    pub is_idempotent: bool,
    /// After this time, the seller accepts no payment for the offer.
    pub expires_at_ms: Option<i64>,
    pub(crate) reply: CredentialContext,
}

/// The challenge data that a protocol needs to build its credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CredentialContext {
    X402(x402::CredentialContext),
    Mpp(Box<mpp::CredentialContext>),
    Direct,
}

impl Offer {
    /// How a purchase must sign for this offer. `purchase_id` is the same whenever one purchase is paid for again.
    pub fn get_signing_method(&self, purchase_id: &str) -> Method {
        match (&self.reply, &self.method) {
            (CredentialContext::X402(reply), &Method::Eip3009 { lifetime, .. }) => {
                Method::Eip3009 { lifetime, nonce: reply.compute_bound_nonce(purchase_id) }
            }
            (_, method) => method.clone(),
        }
    }

    /// See [`Method::is_sequential`].
    pub fn is_sequential(&self) -> bool {
        self.method.is_sequential()
    }

    /// The raw offer, for detecting whether the seller has changed it.
    pub fn get_raw_offer(&self) -> &str {
        match &self.reply {
            CredentialContext::X402(reply) => reply.accepted.get(),
            CredentialContext::Mpp(reply) => reply.get_challenge_id(),
            CredentialContext::Direct => "",
        }
    }

    /// Wraps a payment for this offer.
    pub fn build_credential(&self, purchase_id: &str, signed: Signed) -> Credential {
        match &self.reply {
            CredentialContext::X402(reply) => reply.build_credential(purchase_id, &signed),
            CredentialContext::Mpp(reply) => reply.build_credential(&signed),
            CredentialContext::Direct => Credential::Direct,
        }
    }
}

/// The settlement result that a seller reports. It is unsigned, and so only a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub success: bool,
    pub transaction: Option<String>,
    pub seller_message: Option<String>,
}

/// Validates an offer's raw fields and returns its terms.
pub(crate) fn parse_terms(
    network: &'static Network,
    scheme: farthing_core::Scheme,
    asset: &str,
    amount: &str,
    pay_to: &str,
) -> Result<Terms, String> {
    if !network.same_address(asset, network.usdc) {
        return Err(format!("a token on {network} that is not USDC"));
    }
    let amount = farthing_core::Usdc::parse_atomic(amount).map_err(|reason| format!("a wrong amount ({reason})"))?;
    let pay_to = crate::parse_address(network.family(), pay_to).ok_or("a payee that is not an address")?;
    Ok(Terms { amount, network, pay_to, scheme })
}
