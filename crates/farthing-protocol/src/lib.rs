//! Paywall protocols: bytes to types and back, with no I/O and no keys.
//!
//! A seller's response is parsed into a [`Paywall`] of [`Offer`]s. An offer encodes a signed payment as the
//! [`Credential`] that the seller expects, and [`Receipt`] is the settlement result that the seller reports.

mod address;
pub mod bazaar;
mod constraints;
mod credential;
mod decode;
mod mpp;
mod offer;
mod problem;
pub mod redaction;
pub mod session;
pub mod siwx;
mod x402;

pub use address::{parse_address, parse_transaction_id, parse_typed_address};
pub use credential::Credential;
pub use decode::InvalidChallenge;
pub use offer::{Offer, Paywall, Receipt};
pub use problem::read_problem_detail;

/// The maximum size of a challenge, in a header or in a body.
pub const MAX_CHALLENGE_BYTES: usize = 1 << 20;

/// Headers that carry a payment or a proof of an earlier one. Only the wallet sets them.
pub const PAYMENT_HEADERS: [&str; 7] = [
    credential::x402::PAYMENT_V2,
    credential::x402::PAYMENT_V1,
    mpp::ALTERNATE_HEADER,
    siwx::HEADER,
    session::TOKEN_HEADER,
    session::WALLET_HEADER,
    session::ID_HEADER,
];
