//! Signed payments in a stored home are resent unchanged, proven by their claims, and charged at most once.

use std::time::Duration;

use farthing_core::Usdc;
use farthing_wallet::Order;
use serde_json::json;

use super::fixture::{EXPIRY, Fixture, assert_contains};
use super::transport::{DELIVERED, SellerMode};

test_each_format!(
    a_repeat_resends_the_stored_payment,
    a_repeat_compares_max_usd_with_the_stored_amount,
    a_late_settlement_is_proven,
    expired_payments_become_void,
    an_expired_payment_is_not_resent,
    only_a_sequential_payment_is_signed_again_for_the_same_offer,
    a_payment_for_new_terms_reuses_the_stored_nonce,
    undelivered_purchases_are_recovered_as_their_sellers_allow,
    a_solana_payment_is_resent_and_proven,
    a_transfer_is_sent_at_most_once,
    expired_transfers_are_sent_by_a_repeat,
);

const PENDING_ON_EVM: [&str; 9] = [
    "pending-eip3009",
    "pending-keyless",
    "pending-v1",
    "pending-permit2",
    "pending-upto",
    "pending-mpp",
    "pending-tool",
    "pending-redirect",
    "pending-post",
];
/// Enough for a blockhash to expire at finality.
const SOLANA_EXPIRY_BLOCKS: u64 = 1000;

fn replay_solana(fixture: &Fixture, recording: &str, block_count: u64) {
    fixture.transport.state.lock().solana_recording =
        Some((fixture.expected["solana"][recording].clone(), block_count));
}

/// Repeats the purchase `name`, and asserts that it is delivered for one request, equal to the released binary's.
async fn assert_resent(fixture: &Fixture, name: &str) {
    let (purchase, report) = (&fixture.purchases[name], fixture.repeat_purchase(name).await);
    assert_contains(&report, &json!({ "outcome": "ok", "payment_id": purchase.id, "result": DELIVERED }), name);
    assert_eq!(fixture.transport.take_requests(), [purchase.get_paid_request().normalize()], "{name}");
}

async fn a_repeat_resends_the_stored_payment(format: u32) {
    let fixture = Fixture::open(format).await;
    for name in PENDING_ON_EVM {
        let spent_before = fixture.get_spent(name);
        assert_resent(&fixture, name).await;
        assert_eq!(fixture.get_spent(name) - spent_before, fixture.purchases[name].get_amount(), "{name}");
    }
    fixture.reconcile_payments().await;
    for name in PENDING_ON_EVM {
        fixture.assert_verified(name, "settled").await;
    }
}

async fn a_repeat_compares_max_usd_with_the_stored_amount(format: u32) {
    let (fixture, name) = (Fixture::open(format).await, "pending-eip3009");
    let amount = fixture.purchases[name].get_amount();
    for (max_atomic, expected_request_count) in [(amount - 1, 0), (amount, 1)] {
        let order = Order { max_usd: Some(Usdc::from_atomic(max_atomic).unwrap()), ..fixture.build_order(name) };
        let report = fixture.submit_order(name, order).await;
        assert_eq!(fixture.transport.take_requests().len(), expected_request_count, "{report}");
    }
}

async fn a_late_settlement_is_proven(format: u32) {
    let fixture = Fixture::open(format).await;
    let names = Vec::from_iter(PENDING_ON_EVM.into_iter().chain(["unverified", "included"]));
    for name in &names {
        assert!(fixture.transport.settle_payment(fixture.purchases[*name].get_paid_request()).await, "{name}");
    }
    fixture.advance_time(EXPIRY);
    fixture.reconcile_payments().await;
    for name in names {
        fixture.assert_verified(name, "settled").await;
        let (report, terms) = (fixture.get_report(name).await, &fixture.purchases[name].report["terms"]);
        assert_contains(&report["terms"], terms, name);
        assert!(report["payment"]["transaction"].is_string(), "{name}: {report}");
    }

    // A proof without the claim's block would succeed too, so only the RPC calls show that the block was read.
    let first_block = json!(format!("{:#x}", fixture.purchases["unverified"].from_block.unwrap()));
    assert!(fixture.transport.state.lock().rpc_calls.iter().any(|call| call["params"][0]["fromBlock"] == first_block));
}

async fn expired_payments_become_void(format: u32) {
    let fixture = Fixture::open(format).await;
    let names = PENDING_ON_EVM.into_iter().chain(["pending-solana", "pending-transfer", "pending-solana-transfer"]);
    replay_solana(&fixture, "unspent", 0);
    fixture.reconcile_payments().await;
    for name in names.clone() {
        assert_eq!(fixture.get_report(name).await["payment"]["state"], "pending", "{name}");
    }

    fixture.advance_time(EXPIRY);
    replay_solana(&fixture, "unspent", SOLANA_EXPIRY_BLOCKS);
    fixture.reconcile_payments().await;
    for name in names {
        fixture.assert_verified(name, "void").await;
    }
}

async fn an_expired_payment_is_not_resent(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.advance_time(EXPIRY);
    let mut expected_spent = 0;
    for name in ["pending-eip3009", "void"] {
        let (purchase, report) = (&fixture.purchases[name], fixture.repeat_purchase(name).await);
        assert_contains(&report, &json!({ "outcome": "ok", "payment_id": purchase.id }), name);
        let requests = fixture.transport.take_paid_requests();
        assert_eq!(requests.len(), 1, "{name}");
        assert_ne!(Some(&requests[0]), purchase.paid_request.as_ref().map(|request| request.normalize()).as_ref());
        expected_spent += purchase.get_amount();
        assert_eq!(fixture.get_spent(name), expected_spent, "{name}");
    }
}

async fn only_a_sequential_payment_is_signed_again_for_the_same_offer(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.transport.state.lock().seller_mode = SellerMode::Refuse;
    for (name, is_sequential) in [("pending-eip3009", false), ("pending-permit2", true)] {
        let report = fixture.repeat_purchase(name).await;
        assert_eq!(report["outcome"], "pending", "{name}: {report}");
        assert_eq!(fixture.transport.take_paid_requests().len() > 1, is_sequential, "{name}: {report}");
    }
}

async fn a_payment_for_new_terms_reuses_the_stored_nonce(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.transport.state.lock().seller_mode = SellerMode::NewPayee;
    let mut expected_spent = 0;
    for name in ["pending-eip3009", "pending-permit2"] {
        let (purchase, report) = (&fixture.purchases[name], fixture.repeat_purchase(name).await);
        assert_contains(&report, &json!({ "outcome": "ok", "payment_id": purchase.id }), name);
        assert_eq!(fixture.transport.take_paid_requests().len(), 2, "{name}");
        assert!(!fixture.transport.settle_payment(purchase.get_paid_request()).await, "{name} was charged twice");
        expected_spent += purchase.get_amount();
        assert_eq!(fixture.get_spent(name), expected_spent, "{name}");
    }
}

async fn undelivered_purchases_are_recovered_as_their_sellers_allow(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.transport.state.lock().seller_mode = SellerMode::Deliver;
    assert_resent(&fixture, "undelivered-idempotent").await;

    fixture.repeat_purchase("undelivered-sign-in").await;
    let requests = fixture.transport.take_requests();
    assert!(requests.iter().any(|request| request.headers.contains_key("sign-in-with-x")), "{requests:?}");
    assert!(!requests.iter().any(|request| request.has_payment()), "{requests:?}");
}

async fn a_solana_payment_is_resent_and_proven(format: u32) {
    let (fixture, name) = (Fixture::open(format).await, "pending-solana");
    fixture.transport.state.lock().seller_mode = SellerMode::Deliver;
    replay_solana(&fixture, "unspent", 0);
    assert_resent(&fixture, name).await;

    replay_solana(&fixture, "spent", SOLANA_EXPIRY_BLOCKS);
    fixture.reconcile_payments().await;
    fixture.assert_verified(name, "settled").await;
    let transaction = &fixture.expected["solana"]["spent"]["entries"][0]["signature"];
    assert_eq!(fixture.get_report(name).await["payment"]["transaction"], *transaction);
}

async fn a_transfer_is_sent_at_most_once(format: u32) {
    let (fixture, name) = (Fixture::open(format).await, "pending-transfer");
    let purchase = &fixture.purchases[name];
    let order = Order { wait: Some(Duration::from_secs(2)), ..fixture.build_order(name) };
    let report = fixture.submit_order(name, order).await;
    assert!(report["outcome"] == "ok" || report["outcome"] == "pending", "{report}");
    assert!([0, purchase.get_amount()].contains(&fixture.get_spent(name)));

    fixture.advance_time(EXPIRY);
    fixture.reconcile_payments().await;
    assert_contains(&fixture.repeat_purchase(name).await, &json!({ "outcome": "ok", "payment_id": purchase.id }), name);
    assert_eq!(fixture.get_spent(name), purchase.get_amount());
}

async fn expired_transfers_are_sent_by_a_repeat(format: u32) {
    let fixture = Fixture::open(format).await;
    fixture.advance_time(EXPIRY);
    replay_solana(&fixture, "unspent", SOLANA_EXPIRY_BLOCKS);
    fixture.reconcile_payments().await;
    fixture.transport.state.lock().solana_recording = None;
    for name in ["pending-transfer", "pending-solana-transfer"] {
        let purchase = &fixture.purchases[name];
        assert_eq!(fixture.get_spent(name), 0, "{name}");
        for _ in 0..2 {
            let expected = json!({ "outcome": "ok", "payment_id": purchase.id });
            assert_contains(&fixture.repeat_purchase(name).await, &expected, name);
            assert_eq!(fixture.get_spent(name), purchase.get_amount(), "{name}");
        }
    }
}
