use super::*;
use crate::limits::PerCap;

fn evaluate_amount(policy: &Policy, amount: Usdc, usage: &Usage) -> Decision {
    evaluate(policy, Context { amount, new_recipient_on: None }, usage)
}

fn create_policy(settings: Limits, account: Limits, agent: Limits) -> Policy {
    Policy { settings, spend_setting: "FARTHING_SPEND", account, agent, is_owner_account: true }
}

fn create_switch(spend: Option<bool>) -> Limits {
    Limits { spend, ..Limits::default() }
}

fn create_hourly_cap(cents: Option<u32>) -> Limits {
    Limits { spend: Some(true), caps: PerCap { per_hour_usd: cents.map(Usdc::from_cents), ..PerCap::default() } }
}

fn create_spent(cents: u32) -> Spent {
    Spent { per_hour_usd: Usdc::from_cents(cents), per_day_usd: Usdc::from_cents(cents), ..Spent::default() }
}

#[test]
fn spending_requires_one_source_that_enables_it_and_none_that_disables_it() {
    let (on, off) = (Some(true), Some(false));
    let cases = [
        (None, None, None, false),
        (on, None, None, true),
        (None, on, None, true),
        (None, None, on, false),
        (on, off, on, false),
        (off, on, None, false),
        (on, on, off, false),
    ];
    for (settings, account, agent, expected) in cases {
        let policy = create_policy(create_switch(settings), create_switch(account), create_switch(agent));
        assert_eq!(policy.get_spend_switch().value, expected, "{policy:?}");
    }
}

#[test]
fn another_account_spends_only_if_the_operator_enables_it() {
    let create_other_account = |settings| Policy {
        is_owner_account: false,
        ..create_policy(create_switch(settings), create_switch(Some(true)), create_switch(None))
    };
    assert_eq!(
        [
            create_other_account(None).get_spend_switch().value,
            create_other_account(Some(true)).get_spend_switch().value
        ],
        [false, true]
    );
    let decide = |settings| evaluate_amount(&create_other_account(settings), Usdc::ZERO, &Usage::default());
    assert_eq!(decide(None), Decision::RequireApproval(vec![Violation::SpendNotEnabledByOperator]));
    let source = Source::Setting("FARTHING_SPEND");
    assert_eq!(decide(Some(false)), Decision::RequireApproval(vec![Violation::SpendDisabled { source }]));
}

#[test]
fn the_stricter_cap_binds_and_the_default_only_where_none_is_set() {
    let setting = Source::Setting("X402_MAX_PER_HOUR_ATOMIC");
    let cases = [
        (None, None, None, 100, Source::Default),
        (None, Some(500), None, 500, Source::Account),
        (Some(20), Some(500), None, 20, setting),
        (Some(500), Some(20), None, 20, Source::Account),
        (None, None, Some(500), 100, Source::Default),
        (None, None, Some(5), 5, Source::Agent),
    ];
    for (settings, account, agent, cents, source) in cases {
        let bound = create_policy(create_hourly_cap(settings), create_hourly_cap(account), create_hourly_cap(agent))
            .get_cap(Cap::PerHour);
        assert_eq!(bound, Bound { value: Usdc::from_cents(cents), source });
    }
}

#[test]
fn a_cap_can_be_used_to_the_last_millionth_by_account_and_by_agent() {
    let policy = create_policy(create_hourly_cap(Some(50)), create_hourly_cap(None), create_hourly_cap(Some(20)));
    let five = Usdc::from_cents(5);
    let over = five.saturating_add(Usdc::from_atomic(1u64).unwrap());
    for usage in [
        Usage { account: create_spent(45), agent: create_spent(0) },
        Usage { account: create_spent(15), agent: create_spent(15) },
    ] {
        assert_eq!(evaluate_amount(&policy, five, &usage), Decision::Allow);
        let Decision::RequireApproval(violations) = evaluate_amount(&policy, over, &usage) else { panic!("allowed") };
        assert_eq!(violations[0].get_reason(), Reason::OverHourCap);
    }
}

#[test]
fn a_violation_has_the_remaining_amount_and_precedes_a_new_recipient() {
    let policy = create_policy(create_hourly_cap(None), create_hourly_cap(Some(20)), create_hourly_cap(Some(20)));
    let usage = Usage { account: create_spent(15), agent: create_spent(15) };
    assert_eq!(policy.get_remaining(Cap::PerHour, &usage), Usdc::from_cents(5));
    let [amount, limit, remaining] = [6, 20, 5].map(Usdc::from_cents);
    let over_cap = Violation::OverCap { cap: Cap::PerHour, amount, limit, remaining, source: Source::Account };
    let network = Network::find("base").unwrap();
    let decide = |amount| evaluate(&policy, Context { amount, new_recipient_on: Some(network) }, &usage);
    assert_eq!(decide(amount), Decision::RequireApproval(vec![over_cap, Violation::NewRecipient { network }]));
    assert_eq!(decide(remaining), Decision::RequireApproval(vec![Violation::NewRecipient { network }]));
}

#[test]
fn a_replaced_reservation_frees_only_its_own_windows() {
    let now = Timestamp::from_seconds(100_000);
    let reservation = Reservation { amount: Usdc::from_cents(3), testnet: true, dated_second: 100_000 - 3601 };
    let left = Usage { account: create_spent(10), agent: create_spent(10) }.without(reservation, now).account;
    assert_eq!([left.per_hour_usd, left.per_day_usd], [Usdc::from_cents(10), Usdc::from_cents(7)]);
}
