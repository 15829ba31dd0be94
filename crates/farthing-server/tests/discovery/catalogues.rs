//! Faulty catalogues, and processes that share a home.

use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use farthing_discovery::Search;
use parking_lot::Mutex;

use crate::support::{
    Home, MockCatalogue, build_listing, build_map_listings, build_page, build_page_at, find_services, list_resources,
};

const SHORT_WAIT: &[(&str, &str)] = &[("wait_seconds", "3")];

#[tokio::test]
async fn an_incorrect_total_changes_neither_results_nor_request_count() {
    for total in [0, 5, usize::MAX] {
        let catalogue = MockCatalogue::with_handler(move |offset, _| {
            ready(build_page(&build_map_listings(250).into_iter().skip(offset).take(100).collect::<Vec<_>>(), total))
        })
        .await;
        let results = find_services(&Home::new().open_searcher(&catalogue.url, &[]).await, "249").await;
        assert_eq!((results.count, results.partial, catalogue.get_request_count()), (1, false, 4));
    }
}

#[tokio::test]
async fn paging_stops_if_the_catalogue_ignores_the_offset() {
    let catalogue = MockCatalogue::with_handler(|_, _| ready(build_page(&build_map_listings(3), 1_000_000))).await;
    let results = find_services(&Home::new().open_searcher(&catalogue.url, &[]).await, "map").await;
    assert_eq!((results.count, catalogue.get_request_count()), (3, 4));
    assert!(results.errors[0].contains("repeats its pages"), "{results:?}");
}

#[tokio::test]
async fn an_endless_catalogue_returns_partial_results() {
    let endless =
        |offset, _| ready(build_page(&[build_listing(&format!("https://maps.example/{offset}"), "Map")], usize::MAX));
    let catalogue = MockCatalogue::with_handler(endless).await;
    let results = find_services(&Home::new().open_searcher(&catalogue.url, SHORT_WAIT).await, "map").await;
    assert!(results.partial && results.errors[0].contains("still loading"), "{results:?}");
}

#[tokio::test]
async fn page_size_decreases_until_a_page_is_accepted() {
    let catalogue = MockCatalogue::with_handler(|offset, limit| {
        ready(match limit {
            101.. => StatusCode::BAD_REQUEST.into_response(),
            11.. => " ".repeat(33 << 20).into_response(),
            _ => build_page_at(&build_map_listings(3), offset),
        })
    })
    .await;
    assert_eq!(find_services(&Home::new().open_searcher(&catalogue.url, &[]).await, "map").await.count, 3);
}

#[tokio::test]
async fn a_short_retry_after_is_awaited_and_a_long_one_defers_the_load() {
    for (seconds, expected) in [("1", (3, 3)), ("600", (0, 1))] {
        let has_refused = Arc::new(AtomicBool::new(false));
        let catalogue = MockCatalogue::with_handler(move |offset, _| {
            let busy = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response();
            ready(if has_refused.swap(true, Ordering::Relaxed) {
                build_page_at(&build_map_listings(3), offset)
            } else {
                busy
            })
        })
        .await;
        let home = Home::new();
        let searcher = home.open_searcher(&catalogue.url, &[]).await;
        find_services(&searcher, "map").await;
        assert_eq!((find_services(&searcher, "map").await.count, catalogue.get_request_count()), expected);
    }
}

#[tokio::test]
async fn listings_persist_during_an_outage_and_are_deleted_when_withdrawn() {
    let items = Arc::new(Mutex::new(Some(build_map_listings(3))));
    let served = items.clone();
    let catalogue = MockCatalogue::with_handler(move |offset, _| {
        ready(
            served
                .lock()
                .as_ref()
                .map_or(StatusCode::BAD_GATEWAY.into_response(), |items| build_page_at(items, offset)),
        )
    })
    .await;
    let home = Home::new();
    let searcher =
        home.open_searcher(&format!("{}?key=secret", catalogue.url.replace("//", "//user:secret@")), &[]).await;
    let refresh_to = async |now_served| {
        *items.lock() = now_served;
        home.expire_catalogues();
        searcher.discovery.refresh_and_find(searcher.account.id, Search::new("map"), drop).await.unwrap()
    };
    assert_eq!(find_services(&searcher, "map").await.count, 3);

    let during = refresh_to(None).await;
    let error =
        format!("The catalogue at {} answers with HTTP 502, so its listings may be out of date.", catalogue.url);
    assert_eq!((during.count, during.errors), (3, vec![error]));

    let after = refresh_to(Some(build_map_listings(1))).await;
    assert_eq!((list_resources(&after), after.errors.len()), (vec!["https://maps.example/0"], 0));
}

#[tokio::test]
async fn an_interrupted_load_resumes_at_its_offset() {
    let (should_hang, offsets) = (Arc::new(AtomicBool::new(true)), Arc::new(Mutex::new(Vec::new())));
    let shared = (should_hang.clone(), offsets.clone());
    let catalogue = MockCatalogue::with_handler(move |offset, _| {
        shared.1.lock().push(offset);
        let should_hang = offset > 0 && shared.0.load(Ordering::Relaxed);
        async move { if should_hang { pending().await } else { build_page_at(&build_map_listings(150), offset) } }
    })
    .await;
    let home = Home::new();
    let first = home.open_searcher(&catalogue.url, SHORT_WAIT).await;
    assert!(find_services(&first, "map").await.partial);
    first.account.wallet.close().await;

    should_hang.store(false, Ordering::Relaxed);
    let results = find_services(&home.open_searcher(&catalogue.url, &[]).await, "149").await;
    assert_eq!((results.count, results.partial), (1, false));
    assert_eq!(*offsets.lock(), [0, 100, 100, 150]);
}

#[tokio::test]
async fn wallets_on_one_home_read_a_catalogue_once_and_show_only_their_own() {
    let (catalogue, other, home) =
        (MockCatalogue::of(build_map_listings(150)).await, MockCatalogue::of(build_map_listings(1)).await, Home::new());
    let (one, two) = (home.open_searcher(&catalogue.url, &[]).await, home.open_searcher(&catalogue.url, &[]).await);
    let (by_one, by_two) = tokio::join!(find_services(&one, "149"), find_services(&two, "149"));
    assert_eq!((by_one.count, by_two.count, catalogue.get_request_count()), (1, 1, 3));
    assert_eq!(find_services(&home.open_searcher(&other.url, &[]).await, "map").await.count, 1);
}

#[tokio::test]
async fn a_corrupt_index_is_rebuilt_from_the_store() {
    let (catalogue, home) = (MockCatalogue::of(build_map_listings(3)).await, Home::new());
    find_services(&home.open_searcher(&catalogue.url, &[]).await, "map").await;
    let index = std::fs::read_dir(home.0.path().join("search")).unwrap().next().unwrap().unwrap().path();
    for extension in ["idx", "json"] {
        let mut files = std::fs::read_dir(&index).unwrap().map(|file| file.unwrap().path());
        let file = files.find(|file| file.extension().is_some_and(|results| results == extension)).unwrap();
        let mut bytes = std::fs::read(&file).unwrap();
        bytes[..8].fill(0xff);
        std::fs::write(file, bytes).unwrap();
        assert_eq!(find_services(&home.open_searcher(&catalogue.url, &[]).await, "map").await.count, 3);
    }
    assert_eq!(catalogue.get_request_count(), 2);
}
