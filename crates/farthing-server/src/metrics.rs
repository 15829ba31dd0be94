//! Metrics of requests and tool calls, in the OpenMetrics text format. No label holds a name, a URL or an amount.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use farthing_core::Outcome;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUCKET_SECONDS: [f64; 10] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: String,
    status: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    tool: &'static str,
    outcome: &'static str,
}

pub struct Metrics {
    requests: Family<RequestLabels, Counter>,
    calls: Family<CallLabels, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { requests: Family::default(), calls: Family::new_with_constructor(|| Histogram::new(BUCKET_SECONDS)) }
    }
}

impl Metrics {
    pub fn observe_call(&self, tool: &'static str, outcome: Outcome, elapsed: Duration) {
        self.calls.get_or_create(&CallLabels { tool, outcome: outcome.name() }).observe(elapsed.as_secs_f64());
    }

    pub fn render(&self, calls_in_flight: usize, is_store_up: bool) -> String {
        let mut registry = Registry::with_prefix("farthing");
        registry.register("store_up", "Whether the ledger answers", ConstGauge::new(i64::from(is_store_up)));
        let in_flight = ConstGauge::new(calls_in_flight as i64);
        registry.register("calls_in_flight", "MCP requests that are being answered", in_flight);
        // The encoder appends `_total` to the samples of a counter.
        registry.register("http_requests", "Requests answered, by route and status", self.requests.clone());
        registry.register("tool_call_seconds", "Tool calls, by tool and outcome", self.calls.clone());
        let mut output = String::new();
        text::encode(&mut output, &registry).expect("writing to a String cannot fail");
        output
    }
}

/// Counts and logs a request by its route's pattern, since a path or a query may hold a secret.
pub async fn observe_request(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let start_time = Instant::now();
    let response = next.run(request).await;
    let (status, millis) = (response.status().as_u16(), start_time.elapsed().as_millis());
    tracing::debug!(route, status, millis, "request");
    metrics.requests.get_or_create(&RequestLabels { route, status }).inc();
    response
}
