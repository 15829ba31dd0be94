//! The order of results.

use farthing_core::Family;
use farthing_discovery::Search;
use farthing_sandbox::{Chain, Sandbox};
use farthing_wallet::{LOCAL_AGENT, Order, Request};
use serde_json::json;

use crate::support::{
    Home, MockCatalogue, build_listing, build_map_listings, build_offer, find_services, list_resources,
    search_listings, with_field,
};

#[tokio::test]
async fn relevance_comes_before_price() {
    let priced = |url, text, atomic| {
        with_field(build_listing(url, text), "accepts", json!([build_offer("base-sepolia", atomic)]))
    };
    let items = vec![
        priced("https://vague.example/", "Train times", 1),
        priced("https://dear.example/", "Tide times", 900),
        priced("https://cheap.example/", "Tide times", 20),
    ];
    let results = search_listings(items, Search::new("tide times")).await;
    assert_eq!(list_resources(&results), ["https://cheap.example/", "https://dear.example/", "https://vague.example/"]);
}

#[tokio::test]
async fn one_host_cannot_displace_the_results_of_others() {
    let duplicates = (0..500)
        .map(|port| build_listing(&format!("https://flood.example:{}/tides", 1000 + port), "Tides tides tides"));
    let others = (0..6)
        .map(|n| build_listing(&format!("https://host{}.example/{n}", n % 3), "Tides for any harbour in the world"));
    let results =
        search_listings(duplicates.chain(others).chain(build_map_listings(100)).collect(), Search::new("tides")).await;
    assert_eq!((results.count, list_resources(&results).iter().filter(|url| url.contains("host")).count()), (15, 6));
}

#[tokio::test]
async fn a_service_with_undelivered_purchases_ranks_last() {
    let (sandbox, home) = (Sandbox::start().await.unwrap(), Home::new());
    let urls =
        [sandbox.url("/evm/weather"), "https://untried.example/".into(), sandbox.url("/fault/evm/settle-then-drop")];
    let catalogue = MockCatalogue::of(urls.iter().map(|url| build_listing(url, "Forecast")).collect()).await;
    let settings = [("networks", &*sandbox.networks_setting()), ("allow_hosts", &sandbox.host()), ("spend", "1")];
    let searcher = home.open_searcher(&catalogue.url, &settings).await;
    let account = &searcher.account;
    sandbox.fund(Chain::Evm, account.get_address(Family::Evm), 1_000_000).unwrap();
    for url in [&urls[0], &urls[2]] {
        account.agent(LOCAL_AGENT).purchase(Order::new(Request::get(url).unwrap())).await;
    }

    let results = find_services(&searcher, "forecast").await;
    let record =
        |index: usize| results.services[index].record.clone().map(|record| (record.total.paid, record.warning));
    let warning = "This service took the money and delivered nothing in 1 of 1 purchases.";
    assert_eq!(list_resources(&results)[2], urls[2]);
    assert_eq!(record(2), Some((1, Some(warning.into()))));
    assert!([record(0), record(1)].contains(&Some((1, None))) && [record(0), record(1)].contains(&None));
}
