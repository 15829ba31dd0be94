//! The errors of chain operations.

use farthing_core::Usdc;

/// A failed chain operation. It never contains an RPC's URL, which may include a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the RPC cannot be reached ({0})")]
    Unreachable(String),
    #[error("the RPC is limiting our rate")]
    RateLimited,
    #[error("the RPC refused {method}: {message}")]
    RpcError { method: &'static str, message: String },
    #[error("the RPC's answer to {0} makes no sense")]
    InvalidResponse(&'static str),
    #[error("the RPC serves another chain")]
    WrongChain,
    #[error("the RPC's history of the account is not complete")]
    HistoryMissing,
    #[error("the ledger's record of the payment cannot be read")]
    InvalidProofData,
    #[error("this payment cannot be signed: {0}")]
    Unsignable(&'static str),
    #[error("the wallet needs ${0} more USDC")]
    InsufficientUsdc(Usdc),
    #[error("the fee could reach {fee}, above the ceiling of {ceiling}")]
    FeeTooHigh { fee: String, ceiling: String },
    #[error("the transaction reverted")]
    Reverted,
    #[error("the wallet needs {0} more for fees")]
    InsufficientGas(String),
    #[error("the recipient has no USDC token account, and opening one costs {0}")]
    NoTokenAccount(String),
}

impl Error {
    /// Whether the endpoint is unavailable, so that the next call would fail too.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::RateLimited)
    }
}

pub type Result<T> = std::result::Result<T, Error>;
