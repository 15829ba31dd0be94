use farthing_core::Timestamp;
use farthing_core::signing::SignedTransaction;
use farthing_core::time::{HOUR, MINUTE};

use super::fixtures::{Fixture, NOW, PRICE, build_pending_payment, get_network};
use crate::{AccountTx, Result, outbox, payments};

/// Inserts a transaction for a new payment, and returns the payment ids in the outbox.
fn insert_transaction(
    tx: &mut AccountTx<'_>,
    index: u8,
    nonce: u64,
    mined_count: u64,
    now: Timestamp,
) -> Result<Vec<String>> {
    let (account, payment) = (tx.get_account(), build_pending_payment(index));
    payments::save(tx, None, &payment, None)?;
    let transaction = SignedTransaction {
        id: format!("hash-{index}"),
        nonce: Some(nonce),
        raw: "raw".into(),
        amount: PRICE,
        max_fee: 9,
        expires_at: now + MINUTE,
    };
    outbox::insert(tx, &payment, &transaction, mined_count, now)?;
    let entries = outbox::list(tx, account, get_network(), "payer")?;
    assert!(entries.iter().any(|entry| entry.transaction == transaction));
    Ok(entries.into_iter().map(|entry| entry.payment_id).collect())
}

#[tokio::test]
async fn transactions_are_ordered_replaced_and_deleted_by_nonce() {
    let fixture = Fixture::new().await;
    fixture
        .run_transaction(|tx, account| {
            insert_transaction(tx, 1, 1, 0, NOW)?;
            assert_eq!(insert_transaction(tx, 2, 0, 0, NOW)?, ["pay_002", "pay_001"]);
            assert_eq!(insert_transaction(tx, 3, 1, 0, NOW)?, ["pay_002", "pay_003"]);
            // Both have expired, but only nonce 0 is used on chain.
            assert_eq!(insert_transaction(tx, 4, 2, 1, NOW + HOUR)?, ["pay_003", "pay_004"]);
            assert_eq!(outbox::list_pending_senders(tx, "default", get_network())?, [(account, "payer".into())]);
            assert_eq!(outbox::list_pending_senders(tx, "other", get_network())?, []);
            Ok(())
        })
        .await
        .unwrap();
}
