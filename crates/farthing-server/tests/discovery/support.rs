use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use farthing_core::Network;
use farthing_discovery::{Discovery, Search, SearchResults};
use farthing_server::Services;
use farthing_wallet::settings::Sources;
use farthing_wallet::{Account, OWNER_ACCOUNT, Settings, Wallet};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct MockCatalogue {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl MockCatalogue {
    /// `respond` is given the offset and the limit.
    pub async fn with_handler<ResponseFuture: Future<Output = Response> + Send>(
        respond: impl Fn(usize, usize) -> ResponseFuture + Clone + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let handler = move |Query(query): Query<HashMap<String, String>>| async move {
            counter.fetch_add(1, Ordering::Relaxed);
            respond(query["offset"].parse().unwrap(), query["limit"].parse().unwrap()).await
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/discovery/resources", get(handler))).into_future());
        Self { url, requests }
    }

    pub async fn of(items: Vec<Value>) -> Self {
        let items = Arc::new(items);
        Self::with_handler(move |offset, _| std::future::ready(build_page_at(&items, offset))).await
    }

    pub fn get_request_count(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }
}

pub fn build_page(items: &[Value], total: usize) -> Response {
    Json(json!({ "x402Version": 2, "items": items, "pagination": { "total": total } })).into_response()
}

pub fn build_page_at(items: &[Value], offset: usize) -> Response {
    build_page(&items[offset.min(items.len())..(offset + 100).min(items.len())], items.len())
}

pub fn build_offer(network: &str, atomic: u64) -> Value {
    let network = Network::find(network).unwrap();
    let pay_to = "0x1111111111111111111111111111111111111111";
    json!({ "scheme": "exact", "network": network.id, "asset": network.usdc, "payTo": pay_to, "amount": atomic.to_string() })
}

pub fn build_listing(resource: &str, description: &str) -> Value {
    let accepts = [build_offer("base-sepolia", 1000)];
    json!({ "resource": resource, "type": "http", "x402Version": 2, "accepts": accepts, "description": description })
}

pub fn with_field(mut item: Value, field: &str, value: Value) -> Value {
    item[field] = value;
    item
}

pub fn build_map_listings(count: usize) -> Vec<Value> {
    (0..count).map(|number| build_listing(&format!("https://maps.example/{number}"), "Street map")).collect()
}

/// One process's search service, with the account that it ranks for.
pub struct Searcher {
    pub account: Account,
    pub discovery: Discovery,
}

impl Searcher {
    pub async fn find_services(&self, search: Search) -> farthing_discovery::Result<SearchResults> {
        self.discovery.find_services(self.account.id, search).await
    }
}

pub struct Home(pub TempDir);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Opens another wallet on this home, which simulates a second process.
    pub async fn open_searcher(&self, catalogues: &str, settings: &[(&str, &str)]) -> Searcher {
        let defaults = [
            ("home", self.0.path().to_str().unwrap()),
            ("networks", "base-sepolia=http://127.0.0.1:1,arc-testnet=http://127.0.0.1:1"),
            ("discovery_urls", catalogues),
        ];
        let add = |sources: Sources, (name, value): &(&str, &str)| sources.with(name, *value).unwrap();
        let sources = settings.iter().chain(&defaults).fold(Sources::default(), add);
        let wallet = Wallet::open(Settings::load(sources).unwrap()).await.unwrap();
        Searcher { account: wallet.account(OWNER_ACCOUNT).await.unwrap(), discovery: Services::new(&wallet).discovery }
    }

    /// Makes every catalogue due for a refresh.
    pub fn expire_catalogues(&self) {
        let ledger = rusqlite::Connection::open(self.0.path().join("ledger.db")).unwrap();
        ledger.execute("UPDATE catalogues SET due_at = 0", []).unwrap();
    }
}

pub async fn find_services(searcher: &Searcher, query: &str) -> SearchResults {
    searcher.find_services(Search::new(query)).await.unwrap()
}

pub async fn search_listings(items: Vec<Value>, search: Search) -> SearchResults {
    let home = Home::new();
    home.open_searcher(&MockCatalogue::of(items).await.url, &[]).await.find_services(search).await.unwrap()
}

pub fn list_resources(results: &SearchResults) -> Vec<&str> {
    results.services.iter().map(|service| service.resource.as_str()).collect()
}
