//! Joins the edges: MCP on standard I/O with its console, and the hosted wallet (`/mcp`, OAuth, the console, `/healthz`
//! and `/metrics`).
//!
//! Only rate limits and metrics live in the process. All else is in the store, so any replica can answer any request.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use axum::serve::ListenerExt;
use farthing_core::time::MINUTE;
use farthing_wallet::Agent;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::lazy_console::LazyConsole;
use crate::services::Services;
use crate::state::{ServerState, SharedState};
use crate::throttle::{self, Throttle};
use crate::{console, links, mcp, metrics, oauth, probes, redirect_server};

/// The maximum wait for in-flight calls at shutdown. With the wallet's grace period it stays under the usual 30 s.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// The options of a hosted server. Its origin is the wallet's `public_url`.
pub struct ServerOptions {
    pub listener: TcpListener,
    /// Serves `/metrics` without access control.
    pub metrics_listener: Option<TcpListener>,
    /// Whether the origin is the listening address, and so reaches no further than this machine.
    pub is_local: bool,
    /// How many requests an agent may make each second, and how many it may have in flight.
    pub agent_rate: NonZeroU32,
    pub agent_calls: NonZeroU32,
    pub refresh_grace: Duration,
    /// Added to the MCP instructions.
    pub extra_instructions: Option<String>,
}

/// A console that starts to listen when the first link to it is needed.
pub fn create_lazy_console(services: &Services) -> LazyConsole {
    LazyConsole::new(services.clone(), console::build_router)
}

/// Serves MCP for `agent` until standard input closes. `extra_instructions` is appended to the MCP instructions.
pub async fn serve_stdio(services: &Services, agent: Agent, extra_instructions: Option<String>) -> io::Result<()> {
    mcp::serve_stdio(mcp::Server::new(services, agent, extra_instructions, create_lazy_console(services))).await
}

/// Serves until `shutdown`, and then until the calls in flight have completed.
pub async fn serve(
    services: Services,
    server_options: ServerOptions,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let ServerOptions {
        listener,
        metrics_listener,
        is_local,
        agent_rate,
        agent_calls,
        refresh_grace,
        extra_instructions,
    } = server_options;
    let origin = links::get_origin(&services.wallet.settings);
    let throttle = Arc::new(Throttle::new(agent_rate, agent_calls, origin.starts_with("https:")));
    let console = create_lazy_console(&services);
    let (health_check, metrics) = Default::default();
    let state = Arc::new(ServerState {
        services,
        console,
        origin,
        is_local,
        refresh_grace,
        extra_instructions,
        throttle,
        health_check,
        metrics,
    });

    if let Some(listener) = metrics_listener {
        let router = Router::new().route("/metrics", get(probes::get_metrics)).with_state(state.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
    }
    if is_local {
        redirect_server::start(&state.services.wallet.settings.home, &state.origin).await;
    }

    let shutdown_token = CancellationToken::new();
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    let service = build_router(&state).into_make_service_with_connect_info::<SocketAddr>();
    let serving = axum::serve(listener, service).with_graceful_shutdown(shutdown_token.clone().cancelled_owned());
    let drain = async {
        shutdown.await;
        tracing::info!("draining");
        shutdown_token.cancel();
        tokio::time::sleep(DRAIN_TIMEOUT).await;
        tracing::warn!("calls were still in flight; repeating them resumes their purchases");
    };
    let cleanup = async {
        loop {
            tokio::time::sleep(MINUTE).await;
            state.throttle.remove_idle_entries();
        }
    };
    tokio::select! {
        result = serving => result,
        () = drain => Ok(()),
        result = cleanup => result,
    }
}

fn build_router(state: &SharedState) -> Router {
    let public_routes = oauth::build_routes()
        .with_state(state.clone())
        .merge(console::build_router(state.services.clone(), &state.origin))
        .layer(from_fn_with_state(state.throttle.clone(), throttle::limit_by_address));
    Router::new()
        .route("/mcp", any(mcp::http::handle_request))
        .route("/healthz", get(probes::get_health))
        .route("/metrics", get(probes::get_local_metrics))
        .with_state(state.clone())
        .merge(public_routes)
        .layer(from_fn_with_state(state.metrics.clone(), metrics::observe_request))
}
