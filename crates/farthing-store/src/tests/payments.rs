use farthing_core::limits::Cap;
use farthing_core::payment::{Authority, ConfirmationLevel, Event, State};
use farthing_core::signing::SettlementStatus;
use farthing_core::time::{HOUR, MINUTE};
use farthing_core::{Payment, Reason, Timestamp, Usdc};

use super::fixtures::{Fixture, NOW, PRICE, build_pending_payment, get_network};
use crate::accounts::{AccountId, WHOLE_ACCOUNT};
use crate::payments::{self, PaymentFilter};
use crate::totals::{self, Total};
use crate::{StoreError, spending};

#[tokio::test]
async fn every_field_round_trips() {
    let expected = Payment {
        state: State::Settled,
        confirmation: ConfirmationLevel::Included,
        reason: Some(Reason::Lapsed),
        explanation: Some("explanation".into()),
        authority: Authority::Approval,
        approved_at: Some(Timestamp(1)),
        approval_expires_at: Some(Timestamp(2)),
        signed_at: Some(Timestamp(3)),
        settled_at: Some(Timestamp(4)),
        verified_transaction: Some("verified".into()),
        claimed_transaction: Some("claimed".into()),
        status: Some(201),
        seller_message: Some("message".into()),
        response_id: Some("ans_1".into()),
        is_acknowledged: true,
        ended_at: Some(Timestamp(5)),
        ..build_pending_payment(1)
    };
    let fixture = Fixture::new().await;
    fixture
        .run_transaction(move |tx, account| {
            payments::save(tx, None, &expected, Some(b"record"))?;
            assert_eq!(payments::reload(tx, account, expected.id())?, expected);
            assert_eq!(payments::get_recovery_record(tx, account, expected.id())?, Some(b"record".to_vec()));
            assert_eq!(payments::get(tx, AccountId(0), expected.id())?, None);
            Ok(())
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn events_update_spending_and_totals() {
    let fixture = Fixture::new().await;
    fixture
        .run_transaction(|tx, account| {
            let payment = build_pending_payment(1);
            payments::save(tx, None, &payment, None)?;
            let delivered = Event::Delivered {
                response_id: "ans_1".into(),
                status: 200,
                receipt: Some("hash".into()),
                is_awaited: false,
            };
            let failed = Event::StatusQueried { status: SettlementStatus::Failed, signature_count: 1 };
            let settled_total = Total { paid: 1, undelivered: 0, spent_usd: PRICE };
            for (event, is_valid, expected_spent, expected_total) in [
                (Event::Approved, false, PRICE, Total::default()),
                (delivered, true, PRICE, settled_total),
                (failed, true, Usdc::ZERO, Total::default()),
            ] {
                let result = payments::apply(tx, payment.id(), event, NOW)?;
                assert_eq!(result.took_effect, is_valid);
                assert_eq!(payments::reload(tx, account, payment.id())?, result.payment);
                for agent in [WHOLE_ACCOUNT, "ann"] {
                    assert_eq!(spending::get_spent(tx, account, agent, false, NOW)?[Cap::PerHour], expected_spent);
                    let later = spending::get_spent(tx, account, agent, false, NOW + 2 * HOUR)?;
                    assert_eq!((later[Cap::PerHour], later[Cap::PerDay]), (Usdc::ZERO, expected_spent));
                }
                let history = totals::get_purchase_history(tx, account, &payment.key.resource)?;
                assert_eq!((history.seller, history.service), (expected_total, expected_total));
            }
            Ok(())
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn duplicate_request_key_and_replay_key_are_rejected() {
    let fixture = Fixture::new().await;
    let insert = |payment: Payment| fixture.run_transaction(move |tx, _| payments::save(tx, None, &payment, None));
    let [original, mut same_request_key, mut same_replay_key] = [1, 2, 3].map(build_pending_payment);
    same_request_key.key.request_key = original.key.request_key.clone();
    same_replay_key.signature = original.signature.clone();
    assert_eq!(insert(original).await, Ok(()));
    assert_eq!(insert(same_request_key).await, Err(StoreError::Duplicate));
    assert_eq!(insert(same_replay_key).await, Err(StoreError::Duplicate));
    let spent = fixture.run_transaction(|tx, account| spending::get_spent(tx, account, "ann", false, NOW)).await;
    assert_eq!(spent.unwrap()[Cap::PerDay], PRICE);
}

#[tokio::test]
async fn parallel_transactions_never_exceed_a_cap() {
    let fixture = Fixture::new().await;
    let pay_within_cap = |index| {
        fixture.run_transaction(move |tx, account| {
            let is_allowed = spending::get_spent(tx, account, "ann", false, NOW)?[Cap::PerDay] < Usdc::from_cents(70);
            if is_allowed {
                payments::save(tx, None, &build_pending_payment(index), None)?;
            }
            Ok(usize::from(is_allowed))
        })
    };
    let counts = futures_util::future::try_join_all((0..40).map(pay_within_cap)).await.unwrap();
    assert_eq!(counts.iter().sum::<usize>(), 7);
}

#[tokio::test]
async fn queries_filter_and_paginate() {
    let fixture = Fixture::new().await;
    fixture
        .run_transaction(|tx, account| {
            let saved = [1, 2, 3].map(build_pending_payment);
            saved.iter().try_for_each(|payment| payments::save(tx, None, payment, None))?;
            let rows = saved.clone().map(|payment| (account, payment));
            let later = NOW + MINUTE;

            let start = (Timestamp(0), String::new());
            let cursor = (saved[1].check_at.unwrap(), saved[1].id().to_owned());
            assert_eq!(payments::list_due(tx, "default", get_network(), &start, NOW, 2)?, []);
            assert_eq!(payments::list_due(tx, "other", get_network(), &start, later, 2)?, []);
            assert_eq!(payments::list_due(tx, "default", get_network(), &start, later, 2)?, rows[..2]);
            assert_eq!(payments::list_due(tx, "default", get_network(), &cursor, later, 2)?, rows[2..]);

            assert_eq!(payments::list_orphans(tx, "default", NOW)?, []);
            assert_eq!(payments::list_orphans(tx, "other", later)?, []);
            assert_eq!(payments::list_orphans(tx, "default", later)?.len(), 3);

            for (agent, state) in
                [(None, None), (Some("ann"), None), (None, Some(State::Pending)), (Some("ann"), Some(State::Pending))]
            {
                let agent = agent.map(String::from);
                let mut filter =
                    PaymentFilter { agent, state, from_id: String::new(), before_id: "pay_999".into(), limit: 2 };
                assert_eq!(payments::list(tx, account, &filter)?, [3, 2].map(build_pending_payment));
                filter.before_id = saved[1].id().into();
                assert_eq!(payments::list(tx, account, &filter)?, saved[..1]);
                filter.agent = Some("bea".into());
                assert_eq!(payments::list(tx, account, &filter)?, []);
            }
            Ok(())
        })
        .await
        .unwrap();
}
