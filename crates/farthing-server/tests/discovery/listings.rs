//! What is shown of a listing, and which are not shown at all.

use farthing_discovery::Search;
use serde_json::json;

use crate::support::{
    Home, MockCatalogue, build_listing, build_map_listings, build_offer, find_services, list_resources,
    search_listings, with_field,
};

#[tokio::test]
async fn only_what_the_wallet_can_pay_is_shown() {
    let build_sold_listing = |path, offer| {
        with_field(build_listing(&format!("https://a.example/{path}"), "Birdsong"), "accepts", json!([offer]))
    };
    let items = vec![
        build_sold_listing("disabled", build_offer("polygon", 1)),
        build_sold_listing(
            "token",
            with_field(build_offer("base-sepolia", 1), "asset", json!("0x2222222222222222222222222222222222222222")),
        ),
        build_sold_listing("scheme", with_field(build_offer("base-sepolia", 1), "scheme", json!("barter"))),
        build_listing("http://plain.example/", "Birdsong"),
        build_listing("https://user:secret@a.example/", "Birdsong"),
        build_listing("javascript:alert(1)", "Birdsong"),
        json!("birdsong"),
        build_sold_listing("sound", build_offer("base-sepolia", 1)),
    ];
    assert_eq!(list_resources(&search_listings(items, Search::new("birdsong")).await), ["https://a.example/sound"]);
}

#[tokio::test]
async fn seller_text_is_truncated_sanitized_and_marked() {
    let input = json!({ "type": "http", "method": "post", "body": { "a\u{1b}b": ["c\u{202e}\0d"] } });
    let item = build_listing("https://a.example/", &format!("Birdsong\u{1b}[2J\n{}", "la ".repeat(50_000)));
    let item = with_field(item, "extensions", json!({ "bazaar": { "info": { "input": input } } }));
    let results = search_listings(vec![item], Search::new("birdsong")).await;

    let service = &results.services[0];
    assert!(service.description.starts_with("Birdsong [2J la") && service.description.chars().count() == 300);
    assert_eq!(
        (service.method.as_deref(), &service.input),
        (Some("POST"), &Some(json!({ "body": { "a b": ["c d"] } })))
    );
    assert!(results.notice.is_some());
}

#[tokio::test]
async fn listings_of_one_service_are_merged_across_catalogues() {
    let on_arc = with_field(build_map_listings(1).remove(0), "accepts", json!([build_offer("arc-testnet", 500)]));
    let (one, two, home) =
        (MockCatalogue::of(build_map_listings(1)).await, MockCatalogue::of(vec![on_arc]).await, Home::new());
    let searcher = home.open_searcher(&format!("{},{}", one.url, two.url), &[]).await;
    assert_eq!(find_services(&searcher, "map").await.services[0].networks, ["base-sepolia", "arc-testnet"]);

    for (network, prices) in [("*", &[500][..]), ("BASE-*", &[1000]), ("eip*:84*2", &[1000]), ("solana:*", &[])] {
        let results =
            searcher.find_services(Search { network: Some(network.into()), ..Search::new("map") }).await.unwrap();
        assert_eq!(results.services.iter().map(|service| service.price_usd.atomic()).collect::<Vec<_>>(), prices);
    }
}

#[tokio::test]
async fn a_query_has_no_syntax_and_a_bad_search_fetches_nothing() {
    let (catalogue, home) = (MockCatalogue::of(build_map_listings(1)).await, Home::new());
    let searcher = home.open_searcher(&catalogue.url, &[]).await;
    let unknown_network = Search { network: Some("bsae".into()), ..Search::new("map") };
    for bad in
        [Search::new(" "), Search::new("a".repeat(1001)), Search { limit: 0, ..Search::new("map") }, unknown_network]
    {
        assert!(searcher.find_services(bad).await.is_err());
    }
    assert_eq!(catalogue.get_request_count(), 0);
    assert_eq!(find_services(&searcher, "-map AND (words:\"*").await.count, 1);
    assert_eq!(find_services(&searcher, "the ?").await.count, 0);
}
