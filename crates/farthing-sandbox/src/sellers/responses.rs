//! The weather response and its terms, which several sellers share.

use axum::Json;
use serde_json::{Value, json};

use crate::Chain;
use crate::selling::{ErrorResponse, Sale, Terms};

/// The default terms for [`build_weather`].
pub fn build_default_terms(chains: &[Chain]) -> Terms {
    build_weather_terms(chains, "City weather forecast", "The weather forecast for a city, with its temperature")
}

/// Terms for [`build_weather`] with a custom `name` and `description`.
pub fn build_weather_terms(chains: &[Chain], name: &'static str, description: &'static str) -> Terms {
    Terms { example: json!({ "city": "Lisbon" }), ..Terms::new(chains, name, description) }
}

/// A fixed forecast for the query's `city`.
pub fn build_weather(sale: &Sale) -> Result<Json<Value>, ErrorResponse> {
    let city = sale.request.get_param("city")?.unwrap_or_else(|| "London".to_owned());
    Ok(Json(json!({ "city": city, "weather": "sunny", "temperatureC": 21 })))
}
