//! Decides whether a payment may be signed without the owner. Quotes and commits call the same [`evaluate`].

#[cfg(test)]
mod tests;

use crate::limits::{Cap, Limits, Reservation, Source, Spent, get_window_start};
use crate::{Network, Reason, Timestamp, Usdc};

/// The payment that is evaluated.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// What it would count against the caps.
    pub amount: Usdc,
    /// Set for a transfer to an address that the account has never paid on that network.
    pub new_recipient_on: Option<&'static Network>,
}

/// A rule that a payment fails, with the values that explain why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    SpendDisabled {
        source: Source,
    },
    /// The account is not the owner's, and the operator has not enabled spending.
    SpendNotEnabledByOperator,
    OverCap {
        cap: Cap,
        amount: Usdc,
        limit: Usdc,
        remaining: Usdc,
        source: Source,
    },
    NewRecipient {
        network: &'static Network,
    },
}

impl Violation {
    pub fn get_reason(self) -> Reason {
        match self {
            Self::SpendDisabled { .. } | Self::SpendNotEnabledByOperator => Reason::SpendDisabled,
            Self::OverCap { cap, .. } => cap.reason(),
            Self::NewRecipient { .. } => Reason::NewRecipient,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    /// At least one violation, in order of precedence.
    RequireApproval(Vec<Violation>),
}

/// Checks the spend switch, then each cap from the shortest window, then the recipient. Of the limits, only the first
/// that fails is reported.
pub fn evaluate(policy: &Policy, context: Context, usage: &Usage) -> Decision {
    let Context { amount, new_recipient_on } = context;
    let spend = policy.get_spend_switch();
    let limit_violation = match spend.source {
        _ if spend.value => Cap::ALL.iter().find_map(|&cap| {
            let (Bound { value: limit, source }, remaining) = policy.find_tightest_cap(cap, usage);
            (amount > remaining).then_some(Violation::OverCap { cap, amount, limit, remaining, source })
        }),
        Source::Setting(_) if policy.settings.spend.is_none() => Some(Violation::SpendNotEnabledByOperator),
        source => Some(Violation::SpendDisabled { source }),
    };
    let recipient_violation = new_recipient_on.map(|network| Violation::NewRecipient { network });
    let violations: Vec<_> = limit_violation.into_iter().chain(recipient_violation).collect();
    if violations.is_empty() { Decision::Allow } else { Decision::RequireApproval(violations) }
}

/// The limit that binds, and who set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound<T> {
    pub value: T,
    pub source: Source,
}

/// All that binds one agent of one account.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub settings: Limits,
    /// The setting that `settings.spend` came from.
    pub spend_setting: &'static str,
    pub account: Limits,
    pub agent: Limits,
    /// Other accounts spend unasked only where the operator has turned spending on.
    pub is_owner_account: bool,
}

/// What the account, and the agent within it, have spent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub account: Spent,
    pub agent: Spent,
}

impl Usage {
    /// The usage without `reservation`, for a purchase that is about to replace it.
    #[must_use]
    pub fn without(self, reservation: Reservation, now: Timestamp) -> Self {
        let is_in_window =
            |cap: Cap| cap.window().is_some_and(|window| reservation.dated_second >= get_window_start(window, now));
        let subtract = |spent: Spent| {
            Spent::from_fn(|cap| {
                spent[cap].saturating_sub(if is_in_window(cap) { reservation.amount } else { Usdc::ZERO })
            })
        };
        Self { account: subtract(self.account), agent: subtract(self.agent) }
    }
}

impl Policy {
    /// Whether the agent may pay without asking. Any "off" wins, and an agent's own "on" decides nothing.
    pub fn get_spend_switch(&self) -> Bound<bool> {
        let setting = Source::Setting(self.spend_setting);
        let operator = self.settings.spend.or((!self.is_owner_account).then_some(false));
        let agent_off = self.agent.spend.filter(|on| !on);
        find_strictest([(operator, setting), (self.account.spend, Source::Account), (agent_off, Source::Agent)])
            .unwrap_or(Bound { value: false, source: Source::Default })
    }

    /// The tightest cap of this kind on the agent.
    pub fn get_cap(&self, cap: Cap) -> Bound<Usdc> {
        self.find_tightest_cap(cap, &Usage::default()).0
    }

    /// What the agent can still spend under this kind of cap.
    pub fn get_remaining(&self, cap: Cap, usage: &Usage) -> Usdc {
        self.find_tightest_cap(cap, usage).1
    }

    /// Of the account's cap and the agent's, the one with less left, and how much that is.
    fn find_tightest_cap(&self, cap: Cap, usage: &Usage) -> (Bound<Usdc>, Usdc) {
        let set =
            [(self.settings.caps[cap], Source::Setting(cap.setting())), (self.account.caps[cap], Source::Account)];
        let account = find_strictest(set).unwrap_or(Bound { value: cap.default_amount(), source: Source::Default });
        let account_remaining = account.value.saturating_sub(usage.account[cap]);
        self.agent.caps[cap]
            .map(|value| (Bound { value, source: Source::Agent }, value.saturating_sub(usage.agent[cap])))
            .filter(|(_, remaining)| *remaining < account_remaining)
            .unwrap_or((account, account_remaining))
    }
}

fn find_strictest<T: Ord + Copy>(limits: impl IntoIterator<Item = (Option<T>, Source)>) -> Option<Bound<T>> {
    limits
        .into_iter()
        .filter_map(|(value, source)| Some(Bound { value: value?, source }))
        .min_by_key(|bound| bound.value)
}
