//! Routes requests to sellers, and lists them.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::log::{self, MAX_BODY_BYTES};
use super::mcp::{Server, Tool, Transport};
use super::request::SellerRequest;
use super::{Catalogue, ErrorResponse, RequestLog, Seller, Terms, bazaar};
use crate::facilitator::Facilitator;
use crate::usd;

/// The sellers of one origin. The routes, index and catalogue are built from the same entries, so they stay consistent.
pub struct SellerRegistry {
    facilitator: Arc<Facilitator>,
    router: Router,
    index: Vec<Value>,
    tool_index: Vec<Value>,
    listed: Vec<(String, Terms)>,
}

impl SellerRegistry {
    pub fn new(facilitator: Arc<Facilitator>) -> SellerRegistry {
        SellerRegistry {
            facilitator,
            router: Router::new(),
            index: Vec::new(),
            tool_index: Vec::new(),
            listed: Vec::new(),
        }
    }

    /// Serves `content` at `GET path` without payment.
    pub fn add_free_route(&mut self, path: &str, description: &str, content: Value) {
        self.index
            .push(json!({ "method": "GET", "path": path, "description": description, "usd": "0", "networks": [] }));
        self.router = std::mem::take(&mut self.router).route(path, get(Json(content)));
    }

    /// Calls [`SellerRegistry::add_route`], and adds `seller` to the index and the catalogue.
    pub fn add_listed_route(&mut self, method: Option<Method>, path: &str, mut seller: Seller) {
        let (listed_method, terms) = (method.as_ref().unwrap_or(&Method::GET), &mut seller.terms);
        terms.extensions.insert(bazaar::EXTENSION.to_owned(), bazaar::declare_request(listed_method, &terms.example));
        let mut entry = build_index_entry(path, terms);
        entry["method"] = json!(listed_method.as_str());
        self.index.push(entry);
        self.listed.push((path.to_owned(), terms.clone()));
        self.add_route(method, path, seller);
    }

    /// Routes `path` to `seller`, for `method` or, with `None`, for any method.
    pub fn add_route(&mut self, method: Option<Method>, path: &str, seller: Seller) {
        let facilitator = self.facilitator.clone();
        let handler = move |request: SellerRequest| async move {
            if method.is_some_and(|method| method != request.method) {
                return Err(ErrorResponse::new(StatusCode::METHOD_NOT_ALLOWED, "method not allowed"));
            }
            seller.serve(request, facilitator).await
        };
        self.router = std::mem::take(&mut self.router).route(path, any(handler));
    }

    /// Calls [`SellerRegistry::add_mcp_route`], and adds `tools` to the index and the catalogue.
    pub fn add_listed_mcp_route(&mut self, path: &str, transport: Transport, mut tools: Vec<Tool>) {
        for (name, Seller { terms, .. }) in &mut tools {
            terms.extensions.insert(bazaar::EXTENSION.to_owned(), bazaar::declare_tool(name, terms));
            let mut entry = build_index_entry(path, terms);
            entry["tool"] = json!(name);
            self.tool_index.push(entry);
            self.listed.push((path.to_owned(), terms.clone()));
        }
        self.add_mcp_route(path, transport, tools);
    }

    /// Routes `path` to an MCP server that sells `tools`.
    pub fn add_mcp_route(&mut self, path: &str, transport: Transport, tools: Vec<Tool>) {
        let server = Arc::new(Server::new(transport, tools, self.facilitator.clone()));
        let handler = move |request| async move { server.serve(request).await };
        self.router = std::mem::take(&mut self.router).route(path, any(handler));
    }

    /// Serves the sellers and their index at `/`, and writes every request to `log`.
    pub fn into_router(self, log: Arc<RequestLog>) -> (Router, Catalogue) {
        let router = self
            .router
            .route("/", get(Json(json!({ "services": self.index, "tools": self.tool_index }))))
            .layer(from_fn_with_state(log, log::record))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        (router, Catalogue { facilitator: self.facilitator, listed: self.listed })
    }
}

fn build_index_entry(path: &str, terms: &Terms) -> Value {
    json!({
        "path": path,
        "description": terms.description,
        "usd": usd::format(terms.amount_atomic),
        "networks": terms.chains.iter().map(|chain| chain.network_name()).collect::<Value>(),
    })
}
