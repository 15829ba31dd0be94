//! The console of a process that has no other listener.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use tokio::sync::Mutex;

use crate::links;
use crate::port::PortClaim;
use crate::services::Services;

const TAKEOVER_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Binds a loopback port when the first link is needed. Clones share the listener.
#[derive(Clone)]
pub struct LazyConsole(Arc<Shared>);

/// Builds the console's router for an origin.
type RouterBuilder = fn(Services, &str) -> Router;

struct Shared {
    services: Services,
    build_router: RouterBuilder,
    /// The origin, once this process serves it.
    served_origin: OnceLock<String>,
    is_takeover_started: Mutex<bool>,
}

impl LazyConsole {
    pub(crate) fn new(services: Services, build_router: RouterBuilder) -> Self {
        Self(Arc::new(Shared {
            services,
            build_router,
            served_origin: OnceLock::new(),
            is_takeover_started: Mutex::new(false),
        }))
    }

    /// The console's origin. A failure to listen is only logged, so that the call that needs a link still succeeds.
    pub async fn get_origin(&self) -> String {
        self.start().await.unwrap_or_else(|error| {
            tracing::warn!("cannot start the console listener: {error}");
            links::get_origin(&self.0.services.wallet.settings)
        })
    }

    /// Returns the origin once this process, or another with the same home, listens on it.
    pub async fn start(&self) -> io::Result<String> {
        if let Some(origin) = links::get_public_origin(&self.0.services.wallet.settings) {
            return Ok(origin);
        }
        let mut is_takeover_started = self.0.is_takeover_started.lock().await;
        let origin = self.serve_if_unlocked().await?;
        if !self.is_served_here() && !std::mem::replace(&mut *is_takeover_started, true) {
            tokio::spawn(self.clone().wait_for_takeover());
        }
        Ok(origin)
    }

    pub fn is_served_here(&self) -> bool {
        self.0.served_origin.get().is_some()
    }

    /// Binds the port when the listening process exits, so that existing links keep working.
    async fn wait_for_takeover(self) {
        while !self.is_served_here() {
            tokio::time::sleep(TAKEOVER_POLL_INTERVAL).await;
            if let Err(error) = self.serve_if_unlocked().await {
                tracing::debug!("cannot take over the console port: {error}");
            }
        }
    }

    async fn serve_if_unlocked(&self) -> io::Result<String> {
        if let Some(origin) = self.0.served_origin.get() {
            return Ok(origin.clone());
        }
        let home = self.0.services.wallet.settings.home.clone();
        let claim = move || PortClaim::acquire(&home).map(|claim| (claim.port, claim.listener));
        let (port, listener) = tokio::task::spawn_blocking(claim).await?.map_err(io::Error::other)?;
        let origin = links::build_loopback_origin(port);
        if let Some(listener) = listener {
            listener.serve((self.0.build_router)(self.0.services.clone(), &origin))?;
            self.0.served_origin.get_or_init(|| origin.clone());
        }
        Ok(origin)
    }
}
