//! The Bazaar extension: a seller's discovery metadata, and the catalogue that a facilitator builds from it.

use std::sync::Arc;

use axum::extract::Query;
use axum::http::Method;
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Terms, x402};
use crate::facilitator::Facilitator;

pub const EXTENSION: &str = "bazaar";
const DEFAULT_PAGE_ITEMS: usize = 20;
const MAX_PAGE_ITEMS: usize = 100;

/// The extension of a seller that takes `example` as its query or, for a `POST`, as its body.
pub fn declare_request(method: &Method, example: &Value) -> Value {
    let mut input = json!({ "type": "http", "method": method.as_str() });
    if method == Method::POST {
        input["bodyType"] = json!("json");
        input["body"] = example.clone();
    } else {
        input["queryParams"] = example.clone();
    }
    declare(input)
}

/// The extension of an MCP tool that takes the terms' example as its arguments.
pub fn declare_tool(name: &str, terms: &Terms) -> Value {
    declare(json!({
        "type": "mcp",
        "toolName": name,
        "description": terms.description,
        "transport": "streamable-http",
        "inputSchema": infer_schema(&terms.example),
        "example": terms.example,
    }))
}

fn declare(input: Value) -> Value {
    let info = json!({ "input": input });
    json!({ "schema": infer_schema(&info), "info": info })
}

/// The JSON Schema of values shaped like `example`.
pub fn infer_schema(example: &Value) -> Value {
    match example {
        Value::Object(fields) => {
            let properties: Map<_, _> =
                fields.iter().map(|(name, value)| (name.clone(), infer_schema(value))).collect();
            json!({ "type": "object", "properties": properties })
        }
        Value::String(_) => json!({ "type": "string" }),
        _ => json!({}),
    }
}

/// The listed sellers, by path.
pub struct Catalogue {
    pub(super) facilitator: Arc<Facilitator>,
    pub(super) listed: Vec<(String, Terms)>,
}

#[derive(Deserialize)]
struct Page {
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

impl Catalogue {
    /// Serves `/discovery/resources` for the sellers at `origin`.
    pub fn router(&self, origin: &str) -> Router {
        let items = self.listed.iter().filter_map(|(path, terms)| self.build_item(&format!("{origin}{path}"), terms));
        let items: Arc<[Value]> = items.collect();
        let page = move |Query(Page { limit, offset })| async move {
            let limit = limit.unwrap_or(DEFAULT_PAGE_ITEMS).clamp(1, MAX_PAGE_ITEMS);
            Json(json!({
                "x402Version": 2,
                "items": items.iter().skip(offset).take(limit).collect::<Vec<_>>(),
                "pagination": { "limit": limit, "offset": offset, "total": items.len() },
            }))
        };
        Router::new().route("/discovery/resources", get(page))
    }

    /// Returns `None` for an MPP-only seller, which the Bazaar cannot represent.
    fn build_item(&self, url: &str, terms: &Terms) -> Option<Value> {
        let kind = terms.x402_kind()?;
        Some(json!({
            "resource": url,
            "type": terms.extensions.get(EXTENSION)?["info"]["input"]["type"],
            "x402Version": x402::Version::of(kind) as u8,
            "accepts": x402::build_accepts(&self.facilitator, terms, kind, url),
            "lastUpdated": format!("{:.3}", Timestamp::now()),
            "serviceName": terms.name,
            "description": terms.description,
            "mimeType": terms.mime_type,
            "extensions": terms.extensions,
        }))
    }
}
