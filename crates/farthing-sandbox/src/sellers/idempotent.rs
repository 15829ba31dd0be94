//! A seller that drops its first response, and replays it for a retry with the same `payment-identifier`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::http::{Method, StatusCode};
use serde_json::json;
use tokio::sync::Mutex;

use super::responses;
use crate::Chain;
use crate::selling::{ErrorResponse, Receipt, Sale, Seller, SellerRegistry, SellerResult, Terms};

const EXTENSION: &str = "payment-identifier";
const ID_LENGTHS: RangeInclusive<usize> = 16..=128;

/// Keyed by payment id. The lock is held during settlement, so that a retry waits for the first request's outcome.
type ReceiptCache = Arc<Mutex<HashMap<String, CachedReceipt>>>;

struct CachedReceipt {
    url: String,
    receipt: Receipt,
}

pub fn register_routes(registry: &mut SellerRegistry) {
    let cache = ReceiptCache::default();
    let declaration = json!({
        "info": { "required": false },
        "schema": {
            "type": "object",
            "properties": { "required": { "type": "boolean" }, "id": { "type": "string" } },
            "required": ["required"],
        },
    });
    for chain in Chain::ALL {
        let mut terms =
            Terms::new(&[chain], "Forgetful seller", "Drops the first paid request, and answers a resend of it");
        terms.extensions.insert(EXTENSION.to_owned(), declaration.clone());
        let (path, cache) = (format!("/idempotent/{}/weather", chain.slug()), cache.clone());
        registry.add_listed_route(
            Some(Method::GET),
            &path,
            Seller::new(terms, move |sale| sell_weather(sale, cache.clone())),
        );
    }
}

async fn sell_weather(sale: Sale, cache: ReceiptCache) -> SellerResult {
    let id = parse_payment_id(&sale)?;
    let mut cache = cache.lock().await;
    match id.as_ref().and_then(|id| cache.get(id)) {
        Some(cached) if cached.url == sale.request.url() => {
            Ok(cached.receipt.clone().attach_to(([("x-replayed", "true")], responses::build_weather(&sale)?)))
        }
        Some(_) => Err(ErrorResponse::new(StatusCode::CONFLICT, "this payment id was used for another request")),
        None => {
            let receipt = sale.verify_and_settle().await?;
            cache.extend(id.map(|id| (id, CachedReceipt { url: sale.request.url(), receipt })));
            Ok(sale.request.connection.close())
        }
    }
}

fn parse_payment_id(sale: &Sale) -> Result<Option<String>, ErrorResponse> {
    let Some(id) = sale.get_extension_info(EXTENSION).and_then(|info| info.get("id").cloned()) else { return Ok(None) };
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    match id.as_str() {
        Some(id) if ID_LENGTHS.contains(&id.len()) && id.bytes().all(is_allowed) => Ok(Some(id.to_owned())),
        _ => Err(ErrorResponse::new(StatusCode::BAD_REQUEST, "the payment id is not valid")),
    }
}
