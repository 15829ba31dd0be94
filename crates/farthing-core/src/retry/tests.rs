use super::SendOutcome::{Delivered, Failed, Refused, Transient};
use super::*;
use crate::Reason;
use crate::payment::tests::{
    START, apply_events, create_delivered_event, create_inclusion, create_signed_event, create_status_event,
};
use crate::payment::{Event, LEASE};
use crate::signing::SettlementStatus;
use crate::time::MINUTE;

const RELEASED: Event = Event::LeaseReleased { explanation: None };

fn create_pending() -> Payment {
    apply_events([create_signed_event(1, 1), RELEASED])
}

fn create_failed() -> Payment {
    apply_events([create_signed_event(1, 1), create_status_event(SettlementStatus::Failed, 1)])
}

fn create_undelivered() -> Payment {
    apply_events([create_signed_event(1, 1), RELEASED, create_status_event(create_inclusion(1, true), 1)])
}

fn create_request() -> RetryProfile {
    RetryProfile { expires_at: START + MINUTE, ..RetryProfile::default() }
}

#[test]
fn the_next_action_follows_the_payment_and_the_call() {
    use Action::{Buy, Report, Resume, Wait};

    let plain = CallState::default();
    let calls = [
        plain,
        CallState { is_dry_run: true, ..plain },
        CallState { has_waited: true, ..plain },
        CallState { has_unstored_response: true, ..plain },
    ];
    let leased = apply_events([create_signed_event(1, 1)]);
    let cases = [
        ("no payment", None, START, [Buy, Buy, Buy, Buy]),
        ("awaiting approval", Some(apply_events([])), START, [Buy, Buy, Report, Report]),
        ("leased", Some(leased.clone()), START, [Wait, Report, Wait, Report]),
        ("lease expired", Some(leased), START + LEASE, [Resume, Report, Resume, Report]),
        ("lease released", Some(create_pending()), START, [Resume, Report, Report, Report]),
        ("undelivered", Some(create_undelivered()), START, [Resume, Report, Report, Report]),
        (
            "delivered",
            Some(apply_events([create_signed_event(1, 1), create_delivered_event(None, true)])),
            START,
            [Report; 4],
        ),
        ("proven failed", Some(create_failed()), START, [Buy, Buy, Report, Report]),
        ("denied", Some(apply_events([Event::Withdrawn(Reason::Denied)])), START, [Report; 4]),
    ];
    for (name, payment, now, expected) in cases {
        assert_eq!(calls.map(|call| next_action(call, payment.as_ref(), now)), expected, "{name}");
    }
}

#[test]
fn a_stored_request_is_resent_only_if_it_can_settle_or_be_replayed() {
    use Recovery::{QueryChain, Resend};

    let plain = create_request();
    let (idempotent, with_sign_in) =
        (RetryProfile { is_idempotent: true, ..plain }, RetryProfile { offers_sign_in: true, ..plain });
    let near_expiry = plain.expires_at - MIN_REMAINING_LIFETIME;
    let cases = [
        (Outcome::Pending, plain, START, Some(Resend)),
        (Outcome::Pending, plain, near_expiry, Some(QueryChain)),
        (Outcome::Pending, idempotent, near_expiry, Some(Resend)),
        (Outcome::Undelivered, plain, START, None),
        (Outcome::Undelivered, idempotent, near_expiry, Some(Resend)),
        (Outcome::Undelivered, with_sign_in, START, Some(QueryChain)),
    ];
    for (outcome, request, time, expected) in cases {
        let actual = is_recoverable(outcome, request).then(|| choose_recovery(outcome, request, time));
        assert_eq!(actual, expected, "{outcome} {request:?} {time}");
    }
}

#[test]
fn a_resend_is_automatic_only_if_the_handler_cannot_run_twice_to_any_effect() {
    let cases = [
        (Transient { not_sent: true }, [true, true]),
        (Transient { not_sent: false }, [false, true]),
        (Refused, [false, false]),
        (Failed, [false, false]),
        (Delivered, [false, false]),
    ];
    for (sent, expected) in cases {
        assert_eq!([false, true].map(|is_repeatable| should_resend(sent, is_repeatable)), expected, "{sent:?}");
    }
}

#[test]
fn a_resumed_call_signs_beside_a_pending_payment_only_with_the_same_replay_key() {
    let plain = create_request();
    let with_nonce = RetryProfile { nonce_space: Some(NonceSpace::Eip3009), ..plain };
    let expired = plain.expires_at;
    let cases = [
        (create_pending(), with_nonce, Refused, START, true),
        (create_pending(), with_nonce, Failed, expired, true),
        (create_pending(), with_nonce, Failed, START, false),
        (create_pending(), with_nonce, Delivered, expired, false),
        (create_pending(), plain, Refused, expired, false),
        (create_undelivered(), with_nonce, Refused, expired, false),
        (create_failed(), plain, Failed, expired, true),
    ];
    for (index, (payment, request, sent, time, expected)) in cases.into_iter().enumerate() {
        assert_eq!(should_sign_after_recovery(&payment, request, sent, time), expected, "case {index}");
    }
}

#[test]
fn a_refused_payment_is_replaced_at_once_only_if_it_has_failed_or_is_sequential() {
    let plain = create_request();
    let sequential = RetryProfile { is_sequential: true, ..plain };
    let cases = [
        (create_failed(), plain, Refused, true),
        (create_failed(), plain, Failed, false),
        (create_pending(), plain, Refused, false),
        (create_pending(), sequential, Refused, true),
        (create_undelivered(), sequential, Refused, false),
    ];
    for (index, (payment, request, sent, expected)) in cases.into_iter().enumerate() {
        assert_eq!(should_sign_after_refusal(&payment, request, sent), expected, "case {index}");
    }
}
