use farthing_core::time::HOUR;

use super::fixtures::{Fixture, NOW};
use crate::responses::{self, ResponseRecord};

fn build_response(id: &str, size: usize) -> ResponseRecord {
    ResponseRecord {
        id: id.into(),
        agent: "ann".into(),
        resource: "https://seller.example/data".into(),
        status: 200,
        content_type: Some("text/plain".into()),
        size,
        head: b"head".into(),
    }
}

#[tokio::test]
async fn response_is_readable_from_completion_until_pruning() {
    let fixture = Fixture::new().await;
    fixture
        .run_transaction(|tx, account| {
            responses::put_incomplete(tx, account, &build_response("a", 0), NOW + HOUR)?;
            responses::put_part(tx, "a", 1, b"tail")?;
            assert!(responses::get(tx, account, "a", NOW)?.is_none());
            assert!(responses::delete_older(tx, account, "b")?.is_empty());

            responses::put(tx, account, &build_response("a", 8), None)?;
            let stored = responses::get(tx, account, "a", NOW + 2 * HOUR)?.unwrap();
            assert_eq!((stored.size, stored.head), (8, b"head".to_vec()));
            assert_eq!(responses::get_part(tx, "a", 1)?, Some(b"tail".to_vec()));

            assert!(responses::delete_older(tx, account, "a")?.is_empty());
            assert_eq!(responses::delete_older(tx, account, "b")?, [8]);
            assert_eq!(responses::get_part(tx, "a", 1)?, None);
            Ok(())
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn only_free_responses_are_evicted_or_expire() {
    const SIZE: usize = 100 << 20;
    let fixture = Fixture::new().await;
    fixture
        .run_transaction(|tx, account| {
            for (id, expires_at) in [("a", None), ("b", Some(NOW + HOUR)), ("c", Some(NOW + HOUR))] {
                responses::put(tx, account, &build_response(id, SIZE), expires_at)?;
            }
            responses::evict_free(tx, account, SIZE)?;
            for (id, is_retained) in [("a", true), ("b", false), ("c", true)] {
                assert_eq!(responses::get(tx, account, id, NOW)?.is_some(), is_retained, "{id}");
            }
            assert!(responses::delete_expired(tx, NOW)?.is_empty());
            assert_eq!(responses::delete_expired(tx, NOW + HOUR)?, [SIZE]);
            assert!(responses::get(tx, account, "a", NOW + HOUR)?.is_some());
            Ok(())
        })
        .await
        .unwrap();
}
