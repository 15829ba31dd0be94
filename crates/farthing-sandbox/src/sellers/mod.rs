//! The correct and faulty sellers.

mod faulty;
mod honest;
mod idempotent;
mod responses;
mod routes;
mod session;
mod signatures;
mod siwx;

use std::sync::Arc;

use axum::Router;

use crate::facilitator::Facilitator;
use crate::selling::{Catalogue, RequestLog, SellerRegistry};

pub fn build_router(facilitator: Arc<Facilitator>, log: Arc<RequestLog>) -> (Router, Catalogue) {
    let mut registry = SellerRegistry::new(facilitator);
    honest::register_routes(&mut registry);
    idempotent::register_routes(&mut registry);
    session::register_routes(&mut registry);
    siwx::register_routes(&mut registry);
    faulty::register_routes(&mut registry);
    routes::register_routes(&mut registry);
    registry.into_router(log)
}
