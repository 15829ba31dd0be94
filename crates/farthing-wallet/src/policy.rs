//! Reads an agent's limits and usage from the ledger, and evaluates a payment against them.

use farthing_core::limits::{Cap, Source, Spent};
use farthing_core::names::OWNER_ACCOUNT;
use farthing_core::outcome::Rejection;
use farthing_core::policy::{self, Context, Decision, Policy, Usage, Violation};
use farthing_core::{Payment, Scheme, Terms, Timestamp};
use farthing_store::accounts::{self, WHOLE_ACCOUNT};
use farthing_store::totals::{self, Group};
use farthing_store::{self as store, Db, spending};

use crate::Agent;

/// A payment to evaluate.
pub(crate) struct PolicyQuery<'a> {
    pub terms: &'a Terms,
    /// The URL that is paid, or a transfer's recipient.
    pub resource: &'a str,
    /// The pending payment that this one would replace, whose reservation it takes over.
    pub replaces: Option<&'a Payment>,
    /// Where the caps' windows end, in the chain's time.
    pub window_end: Timestamp,
}

/// Why the payment needs the owner's approval, if it does.
pub(crate) fn check_policy(db: &mut dyn Db, agent: &Agent, query: PolicyQuery<'_>) -> store::Result<Option<Rejection>> {
    let PolicyQuery { terms, resource, replaces, window_end } = query;
    let (policy, usage) = load_policy(db, agent, terms.network.testnet, window_end)?;
    let usage =
        replaces.and_then(Payment::get_reservation).map_or(usage, |reservation| usage.without(reservation, window_end));
    let is_new_recipient = terms.scheme == Scheme::Transfer
        && totals::get_total(db, agent.account.id, &Group::Seller(resource.into()))?.paid == 0;
    let context = Context {
        amount: terms
            .get_counted_amount()
            .max(replaces.map(|payment| payment.terms.get_counted_amount()).unwrap_or_default()),
        new_recipient_on: is_new_recipient.then_some(terms.network),
    };
    let Decision::RequireApproval(violations) = policy::evaluate(&policy, context, &usage) else { return Ok(None) };
    let sentences: Vec<String> = violations.iter().copied().map(describe_violation).collect();
    Ok(violations.first().map(|first| Rejection::new(first.get_reason(), sentences.join(" "))))
}

/// The limits on `agent`, and the spending on the test or the main networks in windows that end at `now`.
pub(crate) fn load_policy(
    db: &mut dyn Db,
    agent: &Agent,
    testnet: bool,
    now: Timestamp,
) -> store::Result<(Policy, Usage)> {
    let (account, settings) = (&agent.account, &agent.wallet().settings);
    let (account_limits, agent_limits) = accounts::get_limits(db, account.id, &agent.name)?;
    let policy = Policy {
        settings: settings.limits,
        spend_setting: settings.spend_setting,
        account: account_limits,
        agent: agent_limits,
        is_owner_account: account.name == OWNER_ACCOUNT,
    };
    let has_own_windows = [Cap::PerHour, Cap::PerDay].iter().any(|cap| agent_limits.caps[*cap].is_some());
    let mut get_spent = |name: &str| spending::get_spent(db, account.id, name, testnet, now);
    let agent_spent = if has_own_windows { get_spent(&agent.name)? } else { Spent::default() };
    Ok((policy, Usage { account: get_spent(WHOLE_ACCOUNT)?, agent: agent_spent }))
}

fn describe_violation(violation: Violation) -> String {
    match violation {
        Violation::SpendDisabled { source: Source::Default } => {
            "Spending is off until the owner runs `farthing spend on`.".into()
        }
        Violation::SpendDisabled { source } => format!("Spending is off (set by {}).", source.describe("spend")),
        Violation::SpendNotEnabledByOperator => "Spending is off until the operator sets FARTHING_SPEND=1.".into(),
        Violation::OverCap { cap, amount, limit, remaining, source } => {
            let part = if cap.window().is_some() { format!("the ${remaining} left of ") } else { String::new() };
            let source = match source {
                Source::Default => format!("the default; `farthing limits --{cap}` changes it"),
                source => format!("set by {}", source.describe("limits")),
            };
            format!("${amount} is over {part}the {cap} cap of ${limit} ({source}).")
        }
        Violation::NewRecipient { network } => format!(
            "This account has never sent to this address on {}. Once it has, sends there need only fit the caps.",
            network.title
        ),
    }
}
