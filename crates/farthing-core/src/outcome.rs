//! The stable codes of a call's result.

crate::named_enum! {
    /// The result of a call.
    pub enum Outcome {
        /// A useful response: free, in a session, or bought.
        Ok = "ok",
        /// A dry run met a paywall.
        Quote = "quote",
        /// No useful response, and nothing charged.
        Failed = "failed",
        /// This call signed nothing.
        Refused = "refused",
        /// Nothing is signed until the owner decides.
        NeedsApproval = "needs_approval",
        /// Signed, with no response and no settlement status yet.
        Pending = "pending",
        /// Charged, and the seller did not deliver.
        Undelivered = "undelivered",
    }
}

impl Outcome {
    pub fn is_error(self) -> bool {
        matches!(self, Self::Failed | Self::Refused | Self::Undelivered)
    }
}

crate::named_enum! {
    /// Why a call did not simply succeed.
    pub enum Reason {
        Unreachable = "unreachable",
        HttpError = "http_error",
        TooLarge = "too_large",
        NeverSettled = "never_settled",
        PaymentRequired = "payment_required",
        StoreUnavailable = "store_unavailable",
        InvalidArgument = "invalid_argument",
        OverMaxUsd = "over_max_usd",
        NoSupportedOffer = "no_supported_offer",
        BadChallenge = "bad_challenge",
        InsufficientFunds = "insufficient_funds",
        HostNotAllowed = "host_not_allowed",
        RequestKeyConflict = "request_key_conflict",
        OtherWallet = "other_wallet",
        Denied = "denied",
        Superseded = "superseded",
        Lapsed = "lapsed",
        AgentRevoked = "agent_revoked",
        FeeTooHigh = "fee_too_high",
        Pruned = "pruned",
        NotFound = "not_found",
        TooManyWaiting = "too_many_waiting",
        SessionExpired = "session_expired",
        OutOfScope = "out_of_scope",
        HashConflict = "hash_conflict",
        HashInUse = "hash_in_use",
        TransactionMismatch = "transaction_mismatch",
        SpendDisabled = "spend_disabled",
        OverCallCap = "over_call_cap",
        OverHourCap = "over_hour_cap",
        OverDayCap = "over_day_cap",
        NewRecipient = "new_recipient",
    }
}

impl Reason {
    /// The outcome of a call that stops for this reason.
    pub fn outcome(self) -> Outcome {
        use Reason::*;
        match self {
            Unreachable | HttpError | TooLarge | NeverSettled | PaymentRequired | StoreUnavailable => Outcome::Failed,
            SpendDisabled | OverCallCap | OverHourCap | OverDayCap | NewRecipient => Outcome::NeedsApproval,
            InvalidArgument | OverMaxUsd | NoSupportedOffer | BadChallenge | InsufficientFunds | HostNotAllowed
            | RequestKeyConflict | OtherWallet | Denied | Superseded | Lapsed | NotFound | TooManyWaiting
            | SessionExpired | OutOfScope | HashConflict | HashInUse | TransactionMismatch | AgentRevoked
            | FeeTooHigh => Outcome::Refused,
            Pruned => Outcome::Ok,
        }
    }
}

/// A reason, and a sentence that says what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub reason: Reason,
    pub message: String,
}

impl Rejection {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// An argument that cannot be used, and why.
    pub fn invalid(argument: &str, why: impl std::fmt::Display) -> Self {
        Self::new(Reason::InvalidArgument, format!("{argument}: {why}."))
    }
}
