//! Parses the pages of a facilitator's catalogue (the x402 "bazaar") into bounded, sanitized listings.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use farthing_core::text::to_single_line;
use farthing_core::{Network, Usdc};
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use crate::Paywall;
use crate::offer::MAX_SELLER_CHARS;

const MAX_ITEM_BYTES: usize = 4 << 20;
const MAX_URL_BYTES: usize = 2000;
const MAX_NAME_CHARS: usize = 80;
const MAX_TOOL_NAME_CHARS: usize = 128;
const MAX_TAGS: usize = 8;
const MAX_TAG_CHARS: usize = 32;
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
/// Input fields that duplicate a listing's other fields, or that only a catalogue uses.
const REDUNDANT_INPUT: [&str; 5] = ["type", "method", "toolName", "description", "discoverable"];

/// A service that accepts canonical USDC on a known network. All fields are unverified seller data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub resource: Url,
    pub is_mcp: bool,
    pub tool_name: Option<String>,
    pub name: String,
    pub description: String,
    pub tags: Vec<String>,
    pub method: Option<String>,
    pub input: Option<Value>,
    /// The cheapest offer in atomic units, by CAIP-2 id.
    prices: BTreeMap<String, u64>,
}

/// One response from `/discovery/resources`.
#[derive(Debug)]
pub struct Page {
    pub listings: Vec<Listing>,
    /// The item count, including skipped items.
    pub item_count: usize,
    /// How many items the catalogue claims to have.
    pub total: Option<u64>,
    /// The same for pages that list the same resources, within one process.
    pub fingerprint: u64,
}

impl Page {
    /// Skips the items that cannot be read or paid for. `None` if this is not a page at all.
    pub fn parse(body: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct RawPage<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
            #[serde(default)]
            pagination: Value,
        }

        let body = String::from_utf8_lossy(body);
        let RawPage { items, pagination } = serde_json::from_str(&body).ok()?;
        let mut fingerprint = DefaultHasher::new();
        let mut listings = Vec::new();
        for json in items.iter().map(|item| item.get()).filter(|json| json.len() <= MAX_ITEM_BYTES) {
            let Ok(item) = serde_json::from_str::<Value>(json) else { continue };
            (item["resource"].as_str(), get_call_description(&item)["toolName"].as_str()).hash(&mut fingerprint);
            listings.extend(Listing::parse(&item, json));
        }
        Some(Self {
            listings,
            item_count: items.len(),
            total: pagination["total"].as_u64(),
            fingerprint: fingerprint.finish(),
        })
    }
}

impl Listing {
    pub fn get_price(&self, network: &Network) -> Option<Usdc> {
        Usdc::from_atomic(*self.prices.get(network.id)?).ok()
    }

    /// Fills what this listing lacks from another catalogue's listing of the same service.
    #[must_use]
    pub fn merge(mut self, mut other: Self) -> Self {
        other.prices.append(&mut self.prices);
        Self {
            description: if self.description.is_empty() { other.description } else { self.description },
            method: self.method.or(other.method),
            input: self.input.or(other.input),
            prices: other.prices,
            ..self
        }
    }

    fn parse(item: &Value, json: &str) -> Option<Self> {
        let resource = parse_http_url(item["resource"].as_str()?)?;
        let call = get_call_description(item);
        let is_mcp = match item["type"].as_str().or(call["type"].as_str()) {
            Some("http") | None => false,
            Some("mcp") if call["transport"] != "sse" => true,
            Some(_) => return None,
        };
        // A listing has the shape of a challenge.
        let paywall = Paywall::from_http(&HeaderMap::new(), json.as_bytes()).ok()?;
        let mut prices = BTreeMap::new();
        for terms in paywall.offers.iter().map(|offer| &offer.terms) {
            let min_price = prices.entry(terms.network.id.to_owned()).or_insert(u64::MAX);
            *min_price = terms.amount.atomic().min(*min_price);
        }
        if prices.is_empty() {
            return None;
        }

        let metadata = &item["metadata"];
        let descriptions =
            [&item["description"], &call["description"], &item["accepts"][0]["description"], &metadata["description"]];
        let tags = item["tags"].as_array().into_iter().flatten();
        let is_given_method =
            |method: &&str| call["method"].as_str().is_some_and(|given| given.eq_ignore_ascii_case(method));
        Some(Self {
            is_mcp,
            tool_name: sanitize_text(&call["toolName"], MAX_TOOL_NAME_CHARS).filter(|_| is_mcp),
            name: [&item["serviceName"], &metadata["name"]]
                .into_iter()
                .find_map(|name| sanitize_text(name, MAX_NAME_CHARS))
                .unwrap_or_else(|| to_single_line(resource.authority(), MAX_NAME_CHARS)),
            description: descriptions
                .into_iter()
                .find_map(|text| sanitize_text(text, MAX_SELLER_CHARS))
                .unwrap_or_default(),
            tags: tags.filter_map(|tag| sanitize_text(tag, MAX_TAG_CHARS)).take(MAX_TAGS).collect(),
            method: METHODS.into_iter().find(is_given_method).map(String::from),
            input: paywall.input.and_then(remove_redundant_input),
            resource,
            prices,
        })
    }
}

/// Version 2 describes the call in an extension, and version 1 in its offer.
fn get_call_description(item: &Value) -> &Value {
    item.pointer("/extensions/bazaar/info/input").unwrap_or(&item["accepts"][0]["outputSchema"]["input"])
}

fn parse_http_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|_| !text.contains(char::is_control))?;
    url.set_fragment(None);
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    (matches!(url.scheme(), "http" | "https") && !has_credentials && url.as_str().len() <= MAX_URL_BYTES).then_some(url)
}

fn sanitize_text(value: &Value, max_chars: usize) -> Option<String> {
    Some(to_single_line(value.as_str()?, max_chars)).filter(|line| !line.is_empty())
}

fn remove_redundant_input(input: Value) -> Option<Value> {
    let Value::Object(mut fields) = input else { return None };
    fields.retain(|name, value| {
        let is_empty = value.is_null() || value.as_object().is_some_and(serde_json::Map::is_empty);
        !is_empty && !REDUNDANT_INPUT.contains(&name.as_str())
    });
    (!fields.is_empty()).then(|| sanitize_json(fields.into()))
}

fn sanitize_json(value: Value) -> Value {
    match value {
        Value::String(text) => to_single_line(&text, MAX_SELLER_CHARS).into(),
        Value::Array(values) => values.into_iter().map(sanitize_json).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (to_single_line(&name, MAX_NAME_CHARS), sanitize_json(value)))
            .collect(),
        other => other,
    }
}
