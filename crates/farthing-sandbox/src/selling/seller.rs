//! A seller's handler and terms.

use std::sync::Arc;

use axum::http::StatusCode;
use tokio::task::JoinHandle;

use super::request::SellerRequest;
use super::{ErrorResponse, Sale, SellerResult, Terms};
use crate::facilitator::Facilitator;

#[derive(Clone)]
pub struct Seller {
    pub terms: Terms,
    spawn_handler: Arc<dyn Fn(Sale) -> JoinHandle<SellerResult> + Send + Sync>,
}

impl Seller {
    pub fn new<HandlerFuture>(terms: Terms, handler: impl Fn(Sale) -> HandlerFuture + Send + Sync + 'static) -> Seller
    where
        HandlerFuture: Future<Output = SellerResult> + Send + 'static,
    {
        // Runs in a separate task, because a real seller continues to settle after the buyer disconnects.
        Seller { terms, spawn_handler: Arc::new(move |sale| tokio::spawn(handler(sale))) }
    }

    pub(super) async fn serve(&self, request: SellerRequest, facilitator: Arc<Facilitator>) -> SellerResult {
        let sale = Sale { terms: self.terms.clone().with_query_overrides(&request)?, request, facilitator };
        (self.spawn_handler)(sale)
            .await
            .map_err(|_| ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, "the seller failed"))?
    }
}
