//! Tests `farthing serve` as agents, OAuth clients, owners and operators use it.

mod bearer_tokens;
mod oauth;
mod operations;
pub mod server;
