mod fixtures;
mod outbox;
mod payments;
mod responses;

use farthing_core::limits::{Cap, Reservation, get_window_start};
use farthing_core::{Timestamp, Usdc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::accounts::{AccountId, WHOLE_ACCOUNT};
use super::*;

async fn new_sqlite() -> (Store, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("ledger.db"), "").unwrap();
    (Store::sqlite(&directory.path().join("ledger.db")).await.unwrap(), directory)
}

/// An empty store: in a new database on the PostgreSQL of `FARTHING_TEST_POSTGRES` where that is set, or else SQLite.
pub(crate) async fn new_store() -> (Store, Option<TempDir>) {
    let Ok(server) = std::env::var("FARTHING_TEST_POSTGRES") else {
        let (store, directory) = new_sqlite().await;
        return (store, Some(directory));
    };
    let name = format!("test_{}", rand::random::<u64>());
    let (admin_connection, create) =
        (postgres::Postgres::open(&server.parse().unwrap()).unwrap(), format!("CREATE DATABASE {name}"));
    admin_connection.read(move |db| db.define(&create)).await.unwrap();
    let address: PostgresAddress = format!("{}/{name}", server.rsplit_once('/').unwrap().0).parse().unwrap();
    // Replicas that start together migrate once.
    let (store, other) = tokio::join!(Store::postgres(&address), Store::postgres(&address));
    other.unwrap();
    (store.unwrap(), None)
}

#[tokio::test]
async fn windows_equal_the_sum_of_reservations() {
    let (store, _directory) = new_store().await;
    let check = |db: &mut dyn Db| {
        let mut random = StdRng::seed_from_u64(1);
        let account = AccountId(1);
        let mut reservations: Vec<(&str, Option<Reservation>)> =
            (0..60).map(|index| (["ann", "bea"][index % 2], None)).collect();
        for _ in 0..600 {
            let (agent, old) = &mut reservations[random.random_range(0..60)];
            let amount = Usdc::from_cents(random.random_range(1..100));
            let new = Reservation {
                amount,
                testnet: random.random(),
                dated_second: random.random_range(1_000_000..1_100_000),
            };
            let new = random.random_ratio(5, 6).then_some(new);
            spending::replace(db, account, agent, *old, new)?;
            *old = new;

            // A window that starts right at a reservation, or a second either side of it.
            let cap = [Cap::PerHour, Cap::PerDay][random.random_range(0..2)];
            let boundary = reservations
                .iter()
                .filter_map(|(_, reservation)| *reservation)
                .nth(random.random_range(0..9))
                .map_or(1_000_000, |reservation| reservation.dated_second);
            let now = Timestamp::from_seconds(boundary - 1 + random.random_range(0..3)) + cap.window().unwrap();
            for (agent, testnet) in [(WHOLE_ACCOUNT, true), ("ann", false)] {
                let own = reservations
                    .iter()
                    .filter(|(owner, _)| agent.is_empty() || *owner == agent)
                    .filter_map(|(_, reservation)| *reservation);
                let counted = own.filter(|reservation| {
                    reservation.testnet == testnet
                        && reservation.dated_second >= get_window_start(cap.window().unwrap(), now)
                });
                assert_eq!(
                    spending::get_spent(db, account, agent, testnet, now)?[cap].atomic(),
                    counted.map(|reservation| reservation.amount.atomic()).sum::<u64>()
                );
            }
        }
        Ok(())
    };
    store.write(Durability::Buffered, check).await.unwrap();
}

#[tokio::test]
async fn failed_job_rolls_back_without_affecting_its_batch() {
    let (store, _directory) = new_store().await;
    let create = |index: usize| {
        store.write(Durability::Synced, move |db| {
            accounts::create(db, "default", &index.to_string(), b"sealed", Timestamp(0))?;
            if index.is_multiple_of(2) { Ok(()) } else { Err(StoreError::Duplicate) }
        })
    };
    for (index, result) in futures_util::future::join_all((0..40).map(create)).await.into_iter().enumerate() {
        let found = store.read(move |db| accounts::find(db, "default", &index.to_string())).await.unwrap();
        assert_eq!((result.is_ok(), found.is_some()), (index % 2 == 0, index % 2 == 0));
    }
}

#[tokio::test]
async fn writes_commit_in_submission_order() {
    let (store, _directory) = new_sqlite().await;
    let add = |_| {
        store.write(Durability::Buffered, |db| {
            accounts::add_phrase(db, AccountId(1), b"sealed")?;
            Ok(accounts::list_phrases(db, AccountId(1))?.len())
        })
    };
    assert_eq!(futures_util::future::try_join_all((0..5).map(add)).await, Ok(vec![1, 2, 3, 4, 5]));
}

#[tokio::test]
async fn a_write_does_not_block_the_runtime_while_another_process_has_the_lock() {
    let (store, directory) = new_sqlite().await;
    let other = rusqlite::Connection::open(directory.path().join("ledger.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let write = store.write(Durability::Synced, |db| accounts::add_phrase(db, AccountId(1), b"sealed"));
    let (written, ()) = tokio::join!(biased; write, async { other.execute_batch("COMMIT").unwrap() });
    assert_eq!(written, Ok(()));
}

#[tokio::test]
async fn a_job_that_panics_leaves_the_store_working() {
    let (store, _directory) = new_sqlite().await;
    let job = |db: &mut dyn Db| accounts::add_phrase(db, AccountId(1), b"sealed").map(|()| panic!("planted"));
    assert_eq!(store.write::<()>(Durability::Buffered, job).await, Err(StoreError::interrupted()));
    assert_eq!(store.write(Durability::Buffered, |db| accounts::list_phrases(db, AccountId(1))).await, Ok(Vec::new()));
}

#[tokio::test]
async fn full_disk_is_reported_and_recoverable() {
    let (store, _directory) = new_sqlite().await;
    let limit = |pages: u32| {
        store.write(Durability::Buffered, move |db| db.define(&format!("PRAGMA max_page_count = {pages}")))
    };
    let create =
        || store.write(Durability::Synced, |db| accounts::create(db, "default", "owner", &[0; 100_000], Timestamp(0)));
    limit(1).await.unwrap();
    assert_eq!(create().await, Err(StoreError::Full));
    limit(10_000).await.unwrap();
    assert_eq!(create().await, Ok(true));
}
