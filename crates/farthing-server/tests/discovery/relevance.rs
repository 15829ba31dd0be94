//! Model-labelled queries against a small made-up catalogue.

use serde_json::json;

use crate::support::{Home, MockCatalogue, build_listing, find_services, list_resources, with_field};

/// Each line has a URL, a name and a description.
const CATALOGUE: &str = include_str!("relevance/catalogue.txt");
/// Each line has a query, and then the end of each URL that answers it.
const QUERIES: &str = include_str!("relevance/queries.txt");

fn parse_table(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split('|').map(str::trim).collect()).collect()
}

#[tokio::test]
async fn labelled_queries_find_their_services() {
    let items = parse_table(CATALOGUE)
        .into_iter()
        .map(|row| with_field(build_listing(row[0], row[2]), "serviceName", json!(row[1])));
    let (catalogue, home) = (MockCatalogue::of(items.collect()).await, Home::new());
    let searcher = home.open_searcher(&catalogue.url, &[]).await;

    let queries = parse_table(QUERIES);
    let (mut first, mut in_five) = (0, 0);
    for row in &queries {
        let results = find_services(&searcher, row[0]).await;
        let index = list_resources(&results).iter().position(|url| row[1..].iter().any(|end| url.ends_with(end)));
        first += usize::from(index == Some(0));
        in_five += usize::from(index.is_some_and(|index| index < 5));
        if index != Some(0) {
            println!("{:?}: place {:?}", row[0], index.map(|index| index + 1));
        }
    }
    println!("of {} queries, {first} have an answer first and {in_five} in the first five", queries.len());
    assert!(first >= 36 && in_five >= 39);
}
