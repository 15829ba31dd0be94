//! Search parameters.

use std::ops::RangeInclusive;

use farthing_core::Usdc;

farthing_core::named_enum! {
    /// How a service is called.
    pub enum ServiceType {
        Http = "http",
        Mcp = "mcp",
    }
}

/// How many services a search may ask for.
pub const LIMITS: RangeInclusive<usize> = 1..=50;
pub const DEFAULT_LIMIT: usize = 15;

/// Keywords and filters.
#[derive(Clone, Debug)]
pub struct Search {
    pub query: String,
    pub kind: Option<ServiceType>,
    /// A name, a CAIP-2 id, or a pattern for either with `*` in it.
    pub network: Option<String>,
    pub max_price: Option<Usdc>,
    pub limit: usize,
}

impl Search {
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), kind: None, network: None, max_price: None, limit: DEFAULT_LIMIT }
    }
}
