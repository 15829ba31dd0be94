//! What passes between a paywall protocol, a chain and the ledger, so that none needs to know the others.

use std::time::Duration;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize};

use crate::time::HOUR;
use crate::{Network, Timestamp, Usdc};

/// A signature reserves budget while it is valid, so none is valid for longer than this, in the chain's time.
pub const MAX_SIGNATURE_LIFETIME: Duration = HOUR;

crate::named_enum! {
    /// How a price is to be read.
    pub enum Scheme {
        Exact = "exact",
        /// A ceiling, of which the seller takes what it likes.
        Upto = "upto",
        /// Money sent for nothing in return.
        Transfer = "transfer",
    }
}

/// What is paid, to whom and where. The asset is always the network's USDC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    pub amount: Usdc,
    pub network: &'static Network,
    pub pay_to: String,
    pub scheme: Scheme,
}

impl Terms {
    /// What counts against the caps. The wallet pays a transfer's gas, so a stream of tiny ones must not be free.
    pub fn get_counted_amount(&self) -> Usdc {
        if self.scheme == Scheme::Transfer { self.amount.max(Usdc::from_cents(1)) } else { self.amount }
    }

    /// Whether whoever agreed to these terms has also agreed to `other`.
    pub fn cover(&self, other: &Self) -> bool {
        self.network == other.network
            && self.network.same_address(&self.pay_to, &other.pay_to)
            && other.amount <= self.amount
    }
}

impl Serialize for Terms {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut terms = serializer.serialize_struct("Terms", 6)?;
        terms.serialize_field("amount_usd", &self.amount)?;
        terms.serialize_field("amount_atomic", &self.amount.atomic().to_string())?;
        terms.serialize_field("network", self.network.id)?;
        terms.serialize_field("asset", self.network.usdc)?;
        terms.serialize_field("pay_to", &self.pay_to)?;
        terms.serialize_field("scheme", &self.scheme)?;
        terms.end()
    }
}

impl<'de> Deserialize<'de> for Terms {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Written {
            amount_usd: Usdc,
            network: String,
            pay_to: String,
            scheme: Scheme,
        }

        let Written { amount_usd, network, pay_to, scheme } = Written::deserialize(deserializer)?;
        let network = Network::find(&network).ok_or_else(|| serde::de::Error::custom("an unknown network"))?;
        Ok(Self { amount: amount_usd, network, pay_to, scheme })
    }
}

/// A way of paying.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// An EIP-3009 authorization. The nonce is the purchase's own, unless the seller dictates one.
    Eip3009 { lifetime: Duration, nonce: Option<[u8; 32]> },
    /// A Permit2 transfer, with a permit for that amount alone. Only `facilitator`, if named, can settle it.
    Permit2 { lifetime: Duration, facilitator: Option<String> },
    /// A token transfer whose fee the seller pays.
    SolanaTransfer { fee_payer: String, memo: Memo },
    /// The wallet puts it on chain itself, and pays the gas.
    Direct { memo: Option<String> },
}

/// A space of nonces in which a purchase has one of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NonceSpace {
    Eip3009,
    Permit2,
}

impl Method {
    /// Set if every signature of one purchase by this method has the same [`SignatureRecord::replay_key`].
    pub fn get_nonce_space(&self) -> Option<NonceSpace> {
        match self {
            Self::Eip3009 { nonce: None, .. } => Some(NonceSpace::Eip3009),
            Self::Permit2 { .. } => Some(NonceSpace::Permit2),
            _ => None,
        }
    }

    /// Whether it depends on a counter of the payer's, so that only one of several concurrent payments succeeds.
    pub fn is_sequential(&self) -> bool {
        matches!(self, Self::Permit2 { .. })
    }
}

/// What a Solana seller allows as a memo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Memo {
    BuyersChoice,
    Exactly(String),
    Forbidden,
}

/// A signed payment. Whoever holds it can settle it, so it has no `Debug`.
#[derive(Clone)]
pub enum Signed {
    Eip3009(Authorization),
    Permit2(Permit),
    /// A wire transaction. A seller that pays its fee has yet to sign it.
    SolanaTransaction(Vec<u8>),
}

/// An EIP-3009 transfer, valid from the beginning of time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Authorization {
    pub from: String,
    pub to: String,
    pub value: Usdc,
    pub valid_before_seconds: u64,
    pub nonce: [u8; 32],
    pub signature: Vec<u8>,
}

/// A Permit2 transfer, and the EIP-2612 permit that gives Permit2 an allowance of the same amount.
#[derive(Clone)]
pub struct Permit {
    /// Here `valid_before_seconds` is the deadline of both.
    pub transfer: Authorization,
    pub token: String,
    /// The contract that may draw on the transfer.
    pub proxy: String,
    pub facilitator: Option<String>,
    /// The Permit2 contract.
    pub allowance_spender: String,
    pub allowance_nonce: u64,
    pub allowance_signature: Vec<u8>,
}

/// What the ledger keeps of the payments that a purchase has signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignatureRecord {
    /// What the chain accepts only once: a payer's nonce, or a message. Payments that share it exclude each other.
    pub replay_key: Vec<u8>,
    /// What the chain client needs to query their status, in its own format.
    pub proof_data: String,
    /// When the last of them stops being valid, in the chain's time. This dates budgets, and never proves anything.
    pub expires_at: Timestamp,
}

/// What a chain shows of a signed payment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettlementStatus {
    /// It was not included as of the chain's time `as_of`, and still may be.
    Pending {
        as_of: Timestamp,
    },
    Included(Inclusion),
    /// Finalized data shows that it was not included and never can be.
    Failed,
}

/// A payment on chain. A node that has lost its history can prove that money moved, but not where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inclusion {
    pub transaction: Option<String>,
    /// The payee and the amount that moved.
    pub transfer: Option<(String, Usdc)>,
    pub at: Option<Timestamp>,
    pub is_final: bool,
}

/// A transaction as it is stored before its first broadcast. Every broadcast sends the same `raw` bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedTransaction {
    pub id: String,
    /// The sender's account nonce. Solana has none.
    pub nonce: Option<u64>,
    pub raw: Vec<u8>,
    pub amount: Usdc,
    /// The most that it can cost, in the smallest unit of the network's coin.
    pub max_fee: u64,
    /// When it can no longer move `amount`, in the chain's time.
    pub expires_at: Timestamp,
}
