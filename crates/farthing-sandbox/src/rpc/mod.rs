//! A JSON-RPC node for each chain.

mod evm;
mod evm_json;
mod fault;
mod jsonrpc;
mod solana;
mod solana_json;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Bytes;
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::Value;

use self::evm::EvmView;
pub use self::fault::RpcFault;
use self::jsonrpc::Request;
use self::solana::SolanaView;
use crate::Chain;
use crate::chains::Chains;
use crate::server::{ConnectionHandle, run_blocking};

pub struct Node {
    chain: Chain,
    chains: Arc<Chains>,
    fault: Mutex<RpcFault>,
    call_count: AtomicUsize,
}

impl Node {
    pub fn new(chain: Chain, chains: Arc<Chains>) -> Node {
        Node { chain, chains, fault: Mutex::default(), call_count: AtomicUsize::new(0) }
    }

    /// Serves every path, because providers put an API key in the path.
    pub fn router(self: Arc<Node>) -> Router {
        Router::new().fallback(post(handle_request)).with_state(self)
    }

    pub fn set_fault(&self, fault: RpcFault) {
        *self.fault.lock() = fault;
    }

    pub fn call_count(&self) -> usize {
        self.call_count.load(Ordering::Relaxed)
    }

    /// Returns the fault for the next request, and decrements the remaining count of a rate limit.
    fn take_fault(&self) -> RpcFault {
        let mut fault = self.fault.lock();
        if let RpcFault::RateLimited { next_calls } = *fault {
            *fault =
                next_calls.checked_sub(1).map_or(RpcFault::None, |next_calls| RpcFault::RateLimited { next_calls });
        }
        *fault
    }

    fn respond(&self, request: &Request, fault: RpcFault) -> Value {
        request.respond(|method, params| match self.chain {
            Chain::Evm => EvmView::new(&mut self.chains.evm.lock(), fault).dispatch(method, params),
            Chain::Solana => SolanaView::new(&mut self.chains.solana.lock(), fault).dispatch(method, params),
        })
    }
}

async fn handle_request(
    State(node): State<Arc<Node>>,
    ConnectInfo(connection): ConnectInfo<ConnectionHandle>,
    body: Bytes,
) -> Response {
    let request = Request::parse(&body);
    node.call_count.fetch_add(request.call_count(), Ordering::Relaxed);
    match node.take_fault() {
        RpcFault::Down => connection.close(),
        RpcFault::RateLimited { .. } => (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "0")]).into_response(),
        RpcFault::Garbage => Html("<!doctype html><title>Sign in to this network</title>").into_response(),
        fault => Json(run_blocking(move || node.respond(&request, fault)).await).into_response(),
    }
}
