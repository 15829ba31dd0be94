//! Finding things to buy.
//!
//! The store holds a copy of each catalogue, which `load` keeps up to date. A search asks an `index` of that copy
//! for matches, and `rank` orders them. Nothing here is touched until the first search.

mod error;
mod fetch;
mod index;
mod index_cache;
mod load;
mod query;
mod rank;
mod results;
mod search;
mod service;
mod source;
mod wait;

pub use error::{Error, Result};
pub use fetch::{FetchError, check_catalogue};
pub use query::{DEFAULT_LIMIT, LIMITS, Search, ServiceType};
pub use results::{SearchResults, Service, TrackRecord};
pub use service::{Discovery, DiscoveryConfig};
