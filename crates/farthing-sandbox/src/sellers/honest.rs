//! Sellers without faults.

use axum::Json;
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use serde_json::{Map, json};

use super::responses;
use crate::facilitator::PaymentKind;
use crate::selling::{Sale, Seller, SellerRegistry, SellerResult, Terms};
use crate::{Chain, usd};

const GET: Option<Method> = Some(Method::GET);
const COIN_PNG: &[u8] = include_bytes!("../../assets/coin.png");
const DEFAULT_TEXT_BYTES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 256 << 20;

pub fn register_routes(registry: &mut SellerRegistry) {
    registry.add_free_route("/free", "Never asks for payment", json!({ "message": "This one is free." }));
    for chain in Chain::ALL {
        let slug = chain.slug();
        registry.add_listed_route(
            GET,
            &format!("/{slug}/weather"),
            Seller::new(responses::build_default_terms(&[chain]), sell_weather),
        );
        let v1_terms =
            responses::build_weather_terms(&[chain], "Weather by x402 version 1", "The weather, for older wallets");
        registry.add_listed_route(
            GET,
            &format!("/v1/{slug}/weather"),
            Seller::new(v1_terms.with_kind(PaymentKind::ExactV1), sell_weather),
        );
        let mpp_terms = responses::build_weather_terms(&[chain], "Weather by MPP", "The weather, sold by MPP");
        registry.add_listed_route(
            GET,
            &format!("/mpp/{slug}/weather"),
            Seller::new(mpp_terms.with_kind(PaymentKind::Mpp), sell_weather),
        );
        let report_terms =
            Terms::new(&[chain], "Market report", "An analyst's report on the outlook for the umbrella market");
        registry.add_listed_route(
            GET,
            &format!("/{slug}/report"),
            Seller::new(Terms { amount_atomic: 250_000, ..report_terms }, sell_report),
        );
    }
    let multichain_terms = responses::build_weather_terms(
        &Chain::ALL,
        "Weather on two networks",
        "The weather, paid for on either network",
    );
    registry.add_listed_route(GET, "/both/weather", Seller::new(multichain_terms, sell_weather));
    let dual_protocol_terms = responses::build_weather_terms(
        &[Chain::Evm],
        "Weather by MPP or x402",
        "The weather, paid for in either protocol",
    );
    registry.add_listed_route(
        GET,
        "/mpp/dual/weather",
        Seller::new(Terms { kinds: vec![PaymentKind::Mpp, PaymentKind::Exact], ..dual_protocol_terms }, sell_weather),
    );

    let permit2_terms = |description| {
        responses::build_weather_terms(&[Chain::Evm], "Weather by Permit2", description).with_kind(PaymentKind::Permit2)
    };
    registry.add_listed_route(
        GET,
        "/permit2/weather",
        Seller::new(permit2_terms("The weather, with the allowance sponsored"), sell_weather),
    );
    let unsponsored = Terms { extensions: Map::new(), ..permit2_terms("The weather, once Permit2 has an allowance") };
    registry.add_listed_route(GET, "/permit2/unsponsored", Seller::new(unsponsored, sell_weather));

    let evm_terms = |name, description, example| Terms { example, ..Terms::new(&[Chain::Evm], name, description) };
    let echo_terms =
        evm_terms("Echo", "Returns the request's method, content type and body", json!({ "message": "Hello" }));
    registry.add_listed_route(Some(Method::POST), "/evm/echo", Seller::new(echo_terms, sell_echo));
    let metered_terms =
        evm_terms("Meter", "Charges the dollars in its query, up to a ceiling", json!({ "charge": "0.001" }));
    registry.add_listed_route(
        GET,
        "/upto/meter",
        Seller::new(metered_terms.with_kind(PaymentKind::Upto), sell_metered),
    );
    let image_terms = evm_terms("Coin image", "A picture of a coin, as a PNG image", json!({}));
    registry.add_listed_route(
        GET,
        "/evm/image",
        Seller::new(Terms { mime_type: "image/png", ..image_terms }, sell_image),
    );
    let text = evm_terms("Long text", "As many bytes of plain text as are asked for", json!({ "bytes": "1000" }));
    registry.add_listed_route(
        GET,
        "/evm/large",
        Seller::new(Terms { mime_type: "text/plain", ..text }, sell_large_text),
    );
}

pub async fn sell_weather(sale: Sale) -> SellerResult {
    sale.sell(responses::build_weather(&sale)?).await
}

async fn sell_metered(sale: Sale) -> SellerResult {
    sale.sell(Json(json!({ "chargedUsd": usd::format(sale.terms.charge) }))).await
}

async fn sell_report(sale: Sale) -> SellerResult {
    sale.sell(Json(json!({ "title": "The umbrella market", "outlook": "Weak, as it is sunny everywhere." }))).await
}

async fn sell_echo(sale: Sale) -> SellerResult {
    let request = &sale.request;
    let body = String::from_utf8_lossy(&request.body);
    sale.sell(Json(
        json!({ "method": request.method.as_str(), "contentType": request.header(CONTENT_TYPE), "body": body }),
    ))
    .await
}

async fn sell_image(sale: Sale) -> SellerResult {
    sale.sell(([(CONTENT_TYPE, sale.terms.mime_type)], COIN_PNG)).await
}

async fn sell_large_text(sale: Sale) -> SellerResult {
    const LINE: &str = "Take care of the pence, and the pounds will take care of themselves.\n";
    let within_limit = |text: &str| text.parse().ok().filter(|&bytes| bytes <= MAX_TEXT_BYTES);
    let bytes = sale.request.get_param_with("bytes", within_limit)?.unwrap_or(DEFAULT_TEXT_BYTES);
    let receipt = sale.verify_and_settle().await?;
    let mut text = LINE.repeat(bytes.div_ceil(LINE.len()));
    text.truncate(bytes);
    Ok(receipt.attach_to(text))
}
