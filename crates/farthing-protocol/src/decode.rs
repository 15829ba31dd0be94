//! Decodes challenges and receipts by trying each protocol in order.

use farthing_core::Network;
use farthing_core::text::to_single_line;
use http::HeaderMap;
use serde_json::Value;

use crate::offer::{MAX_SELLER_CHARS, Paywall, Receipt};
use crate::{mpp, problem, x402};

/// A 402 that holds no challenge of any known protocol.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct InvalidChallenge {
    cause: &'static str,
    /// The `detail` of its body, if that is a problem details object.
    pub seller_message: Option<String>,
}

impl Paywall {
    /// Parses a 402 response.
    pub fn from_http(headers: &HeaderMap, body: &[u8]) -> Result<Self, InvalidChallenge> {
        let paywall = match x402::read_challenge(headers, body) {
            Ok(paywall) => paywall.with_offers(mpp::from_http(headers)),
            Err(cause) => Some(Self::default().with_offers(mpp::from_http(headers)))
                .filter(Self::has_any)
                .ok_or_else(|| InvalidChallenge { cause, seller_message: problem::read_problem_detail(body) })?,
        };
        Ok(Self { seller_message: problem::select_http_message(paywall.seller_message, headers, body), ..paywall })
    }

    /// Parses the JSON-RPC response to a `tools/call`, if it requires payment.
    pub fn from_mcp(response: &Value) -> Option<Self> {
        let mpp = mpp::from_mcp(response);
        let paywall = x402::from_mcp(response).or_else(|| (!mpp.is_empty()).then(Self::default))?.with_offers(mpp);
        Some(Self { seller_message: problem::read_mcp_detail(response).or(paywall.seller_message), ..paywall })
    }

    fn has_any(&self) -> bool {
        !self.offers.is_empty() || !self.skipped.is_empty()
    }
}

impl Receipt {
    /// Parses the receipt in the response to a payment on `network`, if there is a valid one.
    pub fn from_http(headers: &HeaderMap, network: &Network) -> Option<Self> {
        x402::parse_http_receipt(headers)
            .or_else(|| mpp::parse_http_receipt(headers))
            .map(|receipt| receipt.sanitize(network))
    }

    /// Parses the receipt in the `_meta` of a tool's result.
    pub fn from_mcp(meta: &Value, network: &Network) -> Option<Self> {
        x402::parse_mcp_receipt(meta).or_else(|| mpp::parse_mcp_receipt(meta)).map(|receipt| receipt.sanitize(network))
    }

    fn sanitize(self, network: &Network) -> Self {
        Self {
            success: self.success,
            transaction: self.transaction.and_then(|id| crate::parse_transaction_id(network.family(), &id)),
            seller_message: self.seller_message.map(|reason| to_single_line(&reason, MAX_SELLER_CHARS)),
        }
    }
}
