//! Errors of calls and transactions.

use std::convert::Infallible;
use std::fmt;

use alloy_primitives::Bytes;
use alloy_sol_types::{Revert, SolError};
use revm::context::result::{EVMError, InvalidTransaction};

/// An execution error. `Display` uses geth's messages, because clients match on them.
#[derive(Debug)]
pub enum ExecutionError {
    /// The code ran and reverted with this data.
    Reverted(Bytes),
    /// The transaction was invalid, or execution halted.
    Invalid(String),
}

impl From<EVMError<Infallible>> for ExecutionError {
    fn from(error: EVMError<Infallible>) -> ExecutionError {
        ExecutionError::Invalid(match error {
            EVMError::Transaction(InvalidTransaction::NonceTooLow { .. }) => "nonce too low".into(),
            EVMError::Transaction(InvalidTransaction::NonceTooHigh { .. }) => "nonce too high".into(),
            EVMError::Transaction(InvalidTransaction::LackOfFundForMaxFee { .. }) => {
                "insufficient funds for gas * price + value".into()
            }
            other => other.to_string(),
        })
    }
}

impl fmt::Display for ExecutionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ExecutionError::Reverted(data) => match Revert::abi_decode(data) {
                Ok(revert) => write!(formatter, "execution reverted: {}", revert.reason),
                Err(_) => formatter.write_str("execution reverted"),
            },
            ExecutionError::Invalid(reason) => formatter.write_str(reason),
        }
    }
}

impl std::error::Error for ExecutionError {}
