//! The state that the handlers of a hosted wallet share.

use std::sync::Arc;
use std::time::Duration;

use crate::health_check::HealthCheck;
use crate::lazy_console::LazyConsole;
use crate::metrics::Metrics;
use crate::services::Services;
use crate::throttle::Throttle;

pub type SharedState = Arc<ServerState>;

pub struct ServerState {
    pub services: Services,
    pub origin: String,
    pub is_local: bool,
    pub refresh_grace: Duration,
    pub extra_instructions: Option<String>,
    pub console: LazyConsole,
    pub throttle: Arc<Throttle>,
    pub health_check: HealthCheck,
    pub metrics: Arc<Metrics>,
}
