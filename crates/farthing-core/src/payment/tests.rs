use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::signing::{Inclusion, SettlementStatus};
use crate::time::{DAY, MINUTE};
use crate::{Network, Scheme, Usdc};

pub(crate) const START: Timestamp = Timestamp(1_800_000_000_000);

fn create_terms(cents: u32) -> Terms {
    let network = Network::find("base").unwrap();
    Terms { amount: Usdc::from_cents(cents), network, pay_to: "seller".into(), scheme: Scheme::Exact }
}

pub(crate) fn create_signed_event(cents: u32, slot: u8) -> Event {
    let signature_record =
        SignatureRecord { replay_key: vec![slot], proof_data: String::new(), expires_at: START + 5 * MINUTE };
    Event::Signed { terms: create_terms(cents), payer: "buyer".into(), signature_record, authority: Authority::Caps }
}

pub(crate) fn create_delivered_event(receipt: Option<&str>, is_awaited: bool) -> Event {
    Event::Delivered { response_id: "response".into(), status: 200, receipt: receipt.map(Into::into), is_awaited }
}

pub(crate) fn create_inclusion(cents: u32, is_final: bool) -> SettlementStatus {
    let transfer = Some(("seller".into(), Usdc::from_cents(cents)));
    SettlementStatus::Included(Inclusion { transaction: Some("real".into()), transfer, at: Some(START), is_final })
}

pub(crate) fn create_status_event(status: SettlementStatus, signature_count: i64) -> Event {
    Event::StatusQueried { status, signature_count }
}

const RELEASED: Event = Event::LeaseReleased { explanation: None };

pub(crate) fn apply_events(events: impl IntoIterator<Item = Event>) -> Payment {
    let origin = PurchaseKey {
        id: "pay_1".into(),
        agent: "local".into(),
        request_key: None,
        fingerprint: [0; 32],
        sequence_number: 1,
        method: "GET".into(),
        resource: "https://seller.example/".into(),
        created_at: START,
    };
    let mut payment = Payment::new(origin, create_terms(1), "buyer".into());
    for event in events {
        payment.apply(event, START).unwrap();
    }
    payment
}

#[test]
fn a_live_purchase_signs_again_only_with_the_same_replay_key() {
    let mut payment = apply_events([create_signed_event(8, 1)]);
    assert_eq!(payment.apply(create_signed_event(8, 2), START + DAY), Err(InvalidTransition));
    payment.apply(create_signed_event(1, 1), START).unwrap();
    assert_eq!(payment.get_reservation().unwrap().amount, Usdc::from_cents(8));

    payment.apply(create_status_event(SettlementStatus::Failed, 2), START).unwrap();
    assert_eq!((payment.get_paid(), payment.get_reservation()), (Some(false), None));
    payment.apply(create_signed_event(2, 2), START).unwrap();
    assert_eq!(payment.get_reservation().unwrap().amount, Usdc::from_cents(2));
}

#[test]
fn a_proof_about_an_earlier_signature_frees_nothing() {
    let mut payment = apply_events([create_signed_event(1, 1), create_signed_event(1, 1)]);
    assert_eq!(payment.apply(create_status_event(SettlementStatus::Failed, 1), START), Err(InvalidTransition));
}

#[test]
fn the_amount_and_date_of_a_reservation_follow_the_chain_only_once_it_is_final() {
    let mut payment = apply_events([
        create_signed_event(8, 1),
        create_signed_event(1, 1),
        create_delivered_event(Some("claimed"), true),
        create_status_event(create_inclusion(1, false), 2),
    ]);
    let get_reservation =
        |payment: &Payment| payment.get_reservation().map(|hold| (hold.amount, hold.dated_second - START.seconds()));
    assert_eq!(
        (get_reservation(&payment), payment.get_transaction()),
        (Some((Usdc::from_cents(8), 300)), Some("real"))
    );

    payment.apply(create_status_event(create_inclusion(1, true), 2), START).unwrap();
    assert_eq!((get_reservation(&payment), payment.check_at), (Some((Usdc::from_cents(1), 0)), None));
}

#[test]
fn a_reorganisation_reopens_a_payment_and_a_lagging_node_does_not() {
    let mut payment = apply_events([create_signed_event(1, 1), create_status_event(create_inclusion(1, false), 1)]);
    payment.apply(create_status_event(SettlementStatus::Pending { as_of: START - MINUTE }, 1), START).unwrap();
    assert_eq!(payment.get_paid(), Some(true));
    payment.apply(create_status_event(SettlementStatus::Pending { as_of: START + MINUTE }, 1), START).unwrap();
    assert_eq!((payment.get_paid(), payment.is_verified()), (None, false));
}

#[test]
fn a_response_that_was_never_charged_for_is_kept_and_never_paid_for_again() {
    let mut payment = apply_events([
        create_signed_event(1, 1),
        create_delivered_event(Some("made up"), true),
        create_status_event(SettlementStatus::Failed, 1),
    ]);
    assert_eq!(
        (payment.get_outcome(START), payment.get_paid(), payment.get_transaction()),
        (Outcome::Ok, Some(false), None)
    );
    assert_eq!(payment.apply(create_signed_event(1, 2), START), Err(InvalidTransition));
}

#[test]
fn an_approval_covers_its_terms_for_a_day_and_stands_outside_the_caps() {
    let approved = |cents| match create_signed_event(cents, 1) {
        Event::Signed { terms, payer, signature_record, .. } => {
            Event::Signed { terms, payer, signature_record, authority: Authority::Approval }
        }
        other => other,
    };
    assert_eq!(apply_events([]).apply(approved(1), START), Err(InvalidTransition));
    assert_eq!(apply_events([Event::Approved]).apply(approved(2), START), Err(InvalidTransition));
    assert_eq!(apply_events([Event::Approved]).apply(approved(1), START + DAY), Err(InvalidTransition));
    assert_eq!(apply_events([Event::Approved, approved(1)]).get_reservation(), None);
    assert_eq!(
        apply_events([Event::Approved, approved(1), create_signed_event(2, 1)]).get_reservation().unwrap().amount,
        Usdc::from_cents(2)
    );
}

#[test]
fn a_call_without_a_key_joins_by_the_contracts_rules() {
    let cases = [
        ("awaiting approval", vec![], [true, true]),
        ("pending without a response", vec![create_signed_event(1, 1), RELEASED], [true, true]),
        (
            "undelivered",
            vec![create_signed_event(1, 1), RELEASED, create_status_event(create_inclusion(1, true), 1)],
            [true, false],
        ),
        ("uncollected", vec![create_signed_event(1, 1), create_delivered_event(None, false)], [true, false]),
        ("denied", vec![Event::Withdrawn(Reason::Denied)], [true, false]),
        (
            "collected",
            vec![create_signed_event(1, 1), create_delivered_event(None, true), Event::Acknowledged],
            [false, false],
        ),
        (
            "discarded",
            vec![create_signed_event(1, 1), create_delivered_event(None, true), Event::Acknowledged, Event::Nacked],
            [true, false],
        ),
        (
            "never settled",
            vec![create_signed_event(1, 1), create_status_event(SettlementStatus::Failed, 1)],
            [false, false],
        ),
    ];
    for (case, events, expected) in cases {
        let payment = apply_events(events);
        assert_eq!([59, 60].map(|minutes| payment.is_joined_without_key(START + minutes * MINUTE)), expected, "{case}");
    }
}

#[test]
fn a_response_awaits_acknowledgement_for_five_seconds() {
    let cases = [
        ("awaited", vec![create_signed_event(1, 1), create_delivered_event(None, true)], [true, false]),
        (
            "offered later",
            vec![create_signed_event(1, 1), create_delivered_event(None, false), Event::DeliveryStarted],
            [true, false],
        ),
        ("nobody waits", vec![create_signed_event(1, 1), create_delivered_event(None, false)], [false, false]),
        (
            "collected",
            vec![create_signed_event(1, 1), create_delivered_event(None, true), Event::Acknowledged],
            [false, false],
        ),
        ("no response", vec![create_signed_event(1, 1)], [false, false]),
    ];
    for (case, events, expected) in cases {
        let payment = apply_events(events);
        let is_at = |millis| payment.is_awaiting_ack(START + Duration::from_millis(millis));
        assert_eq!([4999, 5000].map(is_at), expected, "{case}");
    }
    let mut awaited = apply_events([create_signed_event(1, 1), create_delivered_event(None, true)]);
    assert_eq!(awaited.apply(Event::LeaseRenewed, START), Err(InvalidTransition));
    let first = awaited.leased_until;
    awaited.apply(Event::DeliveryStarted, START).unwrap();
    assert!(awaited.leased_until > first);
    awaited.apply(Event::Acknowledged, START).unwrap();
    assert_eq!(awaited.apply(Event::DeliveryStarted, START), Err(InvalidTransition));
    assert_eq!(apply_events([create_signed_event(1, 1)]).apply(Event::DeliveryStarted, START), Err(InvalidTransition));
}

#[test]
fn a_failed_status_does_not_apply_to_the_one_signed_after_it() {
    let mut restarted = apply_events([
        create_signed_event(1, 1),
        create_status_event(SettlementStatus::Failed, 1),
        create_signed_event(1, 2),
    ]);
    assert_eq!(restarted.apply(create_status_event(SettlementStatus::Failed, 1), START), Err(InvalidTransition));
}

fn create_approval_required_event() -> Event {
    let rejection = crate::outcome::Rejection::new(Reason::OverCallCap, "too dear");
    Event::ApprovalRequired { terms: create_terms(1), payer: "buyer".into(), rejection }
}

fn create_sent_event(transaction: &str) -> Event {
    Event::Sent { status: Some(500), seller_message: None, transaction: Some(transaction.into()) }
}

fn create_modified_signed_event(change: impl FnOnce(&mut Terms, &mut String, &mut Authority)) -> Event {
    let mut event = create_signed_event(1, 1);
    if let Event::Signed { terms, payer, authority, .. } = &mut event {
        change(terms, payer, authority);
    }
    event
}

#[test]
fn each_state_allows_only_its_own_events() {
    let events = [
        create_approval_required_event(),
        Event::Approved,
        Event::Withdrawn(Reason::Denied),
        create_signed_event(1, 1),
        Event::LeaseAcquired,
        create_delivered_event(None, true),
        create_sent_event("hint"),
        create_status_event(SettlementStatus::Failed, 1),
    ];
    let cases = [
        ("waiting", vec![create_approval_required_event()], "yyyy----"),
        ("denied", vec![Event::Withdrawn(Reason::Denied)], "--------"),
        ("driven", vec![create_signed_event(1, 1)], "---y-yyy"),
        ("left", vec![create_signed_event(1, 1), RELEASED], "---yyyyy"),
        ("delivered", vec![create_signed_event(1, 1), create_delivered_event(None, true)], "-------y"),
        (
            "final",
            vec![create_signed_event(1, 1), RELEASED, create_status_event(create_inclusion(1, true), 1)],
            "----yyy-",
        ),
        ("dead", vec![create_signed_event(1, 1), create_status_event(SettlementStatus::Failed, 1)], "---y-y--"),
    ];
    for (case, history, expected) in cases {
        let allows =
            |event: &Event| if apply_events(history.clone()).apply(event.clone(), START).is_ok() { 'y' } else { '-' };
        assert_eq!(events.iter().map(allows).collect::<String>(), expected, "{case}");
    }
}

#[test]
fn a_live_purchase_keeps_its_network_and_its_payer() {
    let elsewhere = create_modified_signed_event(|terms, _, _| terms.network = Network::find("polygon").unwrap());
    for other in [elsewhere, create_modified_signed_event(|_, payer, _| *payer = "another".into())] {
        assert_eq!(apply_events([create_signed_event(1, 1)]).apply(other, START), Err(InvalidTransition));
    }
}

#[test]
fn a_purchase_waits_a_day_for_the_owner_and_an_approval_a_day_more() {
    let mut payment = apply_events([create_approval_required_event()]);
    assert_eq!(payment.clone().apply(Event::Approved, START + DAY), Err(InvalidTransition));
    payment.apply(Event::Approved, START + HOUR).unwrap();
    assert_eq!(payment.apply(Event::Checked, START + DAY), Err(InvalidTransition));
    payment.apply(Event::Checked, START + DAY + HOUR).unwrap();
    assert_eq!((payment.state, payment.reason), (State::Void, Some(Reason::Lapsed)));
}

#[test]
fn only_a_superseded_purchase_gives_up_its_key() {
    for (reason, keeps_key) in [(Reason::Denied, true), (Reason::Superseded, false)] {
        let mut payment = apply_events([]);
        payment.key.request_key = Some("key".into());
        payment.apply(Event::Withdrawn(reason), START).unwrap();
        assert_eq!((payment.id(), payment.key.request_key.is_some()), ("pay_1", keeps_key));
    }
}

#[test]
fn the_owner_has_paid_only_what_their_own_wallet_signed() {
    let by = |given| {
        apply_events([Event::Approved, create_modified_signed_event(|_, _, authority| *authority = given)])
            .is_paid_by_owner()
    };
    assert_eq!([Authority::Caps, Authority::Approval, Authority::OwnersWallet].map(by), [false, false, true]);
}

#[test]
fn a_paid_purchase_is_undelivered_from_the_moment_that_its_lease_ends() {
    for lease in [vec![], vec![Event::LeaseRenewed], vec![RELEASED, Event::LeaseAcquired]] {
        let payment = apply_events(
            [create_signed_event(1, 1), create_status_event(create_inclusion(1, true), 1)].into_iter().chain(lease),
        );
        assert_eq!(
            [START, START + LEASE].map(|now| payment.get_outcome(now)),
            [Outcome::Pending, Outcome::Undelivered]
        );
    }
}

#[test]
fn the_hour_of_joining_starts_when_a_purchase_first_ends() {
    let undelivered = [create_signed_event(1, 1), RELEASED, create_status_event(create_inclusion(1, false), 1)];
    let ended_after = |event| apply_events(undelivered.clone().into_iter().chain([event])).ended_at;
    assert_eq!(ended_after(Event::LeaseAcquired), Some(START));
    assert_eq!(ended_after(create_status_event(SettlementStatus::Pending { as_of: START + MINUTE }, 1)), None);
    assert_eq!(ended_after(create_status_event(SettlementStatus::Pending { as_of: START }, 1)), Some(START));
    assert_eq!(apply_events([create_approval_required_event()]).ended_at, None);
}

#[test]
fn the_chain_overrides_a_sellers_receipt() {
    let unlocated = || create_status_event(SettlementStatus::Included(Inclusion::default()), 1);
    let cases = [
        (vec![create_sent_event("claimed")], None),
        (vec![create_delivered_event(Some("claimed"), true)], Some("claimed")),
        (vec![create_delivered_event(Some("claimed"), true), unlocated()], None),
        (vec![create_sent_event("claimed"), unlocated()], None),
        (
            vec![create_status_event(create_inclusion(1, false), 1), create_sent_event("claimed"), unlocated()],
            Some("real"),
        ),
    ];
    for (events, expected) in cases {
        assert_eq!(apply_events([create_signed_event(1, 1)].into_iter().chain(events)).get_transaction(), expected);
    }
    let paid = |receipt| apply_events([create_signed_event(1, 1), create_delivered_event(receipt, true)]).get_paid();
    assert_eq!([None, Some("claimed")].map(paid), [None, Some(true)]);
}

#[test]
fn status_checks_back_off() {
    let mut payment = apply_events([create_signed_event(1, 1)]);
    assert_eq!(payment.apply(Event::Checked, START), Err(InvalidTransition));
    for (age, pause) in [(10, 5), (400, 100), (4000, 600)].map(|(age, pause)| (Duration::from_secs(age), pause)) {
        payment.apply(Event::Checked, START + age).unwrap();
        assert_eq!(payment.check_at, Some(START + age + Duration::from_secs(pause)));
    }
}

#[test]
fn a_transfer_is_delivered_once_it_has_settled() {
    let transfer = create_modified_signed_event(|terms, _, _| terms.scheme = Scheme::Transfer);
    assert!(!apply_events([transfer.clone()]).is_delivered());
    assert!(apply_events([transfer, create_status_event(create_inclusion(1, false), 1)]).is_delivered());
}

fn create_event_signed_by(authority: Authority) -> Event {
    create_modified_signed_event(|_, _, signed_by| *signed_by = authority)
}

#[test]
fn an_unacknowledged_purchase_that_the_owner_authorized_is_joined_for_seven_days() {
    for authority in [Authority::Approval, Authority::OwnersWallet] {
        let mut payment = apply_events([
            Event::Approved,
            create_event_signed_by(authority),
            create_delivered_event(None, false),
            Event::Revoked,
        ]);
        assert_eq!([167, 168].map(|hours| payment.is_joined_without_key(START + hours * HOUR)), [true, false]);
        payment.apply(Event::Acknowledged, START).unwrap();
        assert!(!payment.is_joined_without_key(START));
    }
}

#[test]
fn revoking_an_approval_stops_signing_and_keeps_the_record_of_what_was_signed() {
    let mut signed = apply_events([Event::Approved, create_event_signed_by(Authority::Approval), Event::Revoked]);
    assert_eq!(
        (signed.authority, signed.approved_at, signed.get_reservation()),
        (Authority::Approval, Some(START), None)
    );
    assert_eq!(signed.apply(create_event_signed_by(Authority::Approval), START), Err(InvalidTransition));
    assert_eq!(apply_events([create_approval_required_event(), Event::Approved, Event::Revoked]).approved_at, None);
}

#[test]
fn deadlines_from_a_clock_that_was_ahead_do_not_outlast_its_correction() {
    let wrong_time = START + 30 * DAY;
    let mut pending = apply_events([]);
    pending.apply(create_signed_event(1, 1), wrong_time).unwrap();
    assert!(!pending.has_active_lease(START) && pending.is_check_due(START));
    pending.apply(create_status_event(create_inclusion(1, true), 1), START).unwrap();
    assert_eq!(pending.get_reservation().unwrap().dated_second, (START + 5 * MINUTE).seconds());

    let mut approved = apply_events([]);
    approved.apply(Event::Approved, wrong_time).unwrap();
    assert!(!approved.has_lapsed(START) && !approved.is_approved_for(&create_terms(1), START));
}

#[test]
fn a_clock_that_is_behind_does_not_date_a_reservation_early() {
    let mut payment = apply_events([]);
    payment.apply(create_signed_event(1, 1), START - DAY).unwrap();
    payment.apply(create_status_event(create_inclusion(1, true), 1), START - DAY).unwrap();
    assert_eq!(payment.get_reservation().unwrap().dated_second, START.seconds());
}

fn generate_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        (1..9u32, 1..3u8).prop_map(|(cents, slot)| create_signed_event(cents, slot)),
        any::<bool>().prop_map(|receipt| create_delivered_event(receipt.then_some("claimed"), true)),
        (any::<bool>(), 1..4i64).prop_map(|(is_final, signature_count)| create_status_event(
            create_inclusion(1, is_final),
            signature_count
        )),
        (1..4i64).prop_map(|signature_count| create_status_event(SettlementStatus::Failed, signature_count)),
        (1..4i64).prop_map(|signature_count| create_status_event(
            SettlementStatus::Pending { as_of: START + DAY },
            signature_count
        )),
        Just(Event::Sent { status: Some(402), seller_message: None, transaction: None }),
        Just(Event::Withdrawn(Reason::Lapsed)),
        Just(Event::LeaseAcquired),
        Just(Event::Checked),
        Just(RELEASED),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_one_slot_is_live_and_it_is_counted(events in prop::collection::vec(generate_event(), 0..24)) {
        let mut payment = apply_events([]);
        let mut live: Vec<(Vec<u8>, Usdc)> = Vec::new();
        for (hour, event) in (0..).zip(events) {
            let before = payment.clone();
            if payment.apply(event.clone(), START + hour * HOUR).is_err() {
                prop_assert_eq!(&payment, &before);
                continue;
            }
            match event {
                Event::Signed { terms, signature_record, .. } => live.push((signature_record.replay_key, terms.amount)),
                Event::StatusQueried { status: SettlementStatus::Failed, .. } => live.clear(),
                _ => {}
            }
            prop_assert!(live.iter().all(|(slot, _)| *slot == live[0].0));
            prop_assert_eq!(payment.get_paid() == Some(false), live.is_empty());
            if payment.confirmation != ConfirmationLevel::Final {
                prop_assert_eq!(payment.get_reservation().map(|hold| hold.amount), live.iter().map(|(_, amount)| *amount).max());
            }
        }
    }
}
