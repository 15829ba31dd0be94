//! A cache with background refresh, which keeps RPC calls off the critical path of a purchase.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

thread_local! {
    /// The clock that timestamps cache entries on this thread. The simulation overrides it for determinism.
    pub static WALL_CLOCK: Cell<fn() -> SystemTime> = const { Cell::new(SystemTime::now) };
}

fn now() -> SystemTime {
    WALL_CLOCK.get()()
}

/// The age limits of a cache entry.
#[derive(Clone, Copy, Debug)]
pub struct CacheAges {
    /// From this age, a read also starts a background refresh.
    pub refresh: Duration,
    /// From this age, the entry is expired.
    pub discard: Duration,
}

/// Caches one value. Concurrent callers share one fetch.
pub struct RefreshingCache<T> {
    /// The value and the start time of its fetch. The wall clock, unlike the monotonic one, advances during system
    /// suspend.
    latest: Mutex<Option<(SystemTime, T)>>,
    fetch_lock: Arc<tokio::sync::Mutex<()>>,
}

impl<T> Default for RefreshingCache<T> {
    fn default() -> Self {
        Self { latest: Mutex::new(None), fetch_lock: Arc::default() }
    }
}

impl<T: Clone + Send + 'static> RefreshingCache<T> {
    /// Returns the cached value, or calls `fetch` if it is absent or expired.
    pub async fn get<E, Fetch>(self: &Arc<Self>, ages: CacheAges, fetch: impl FnOnce() -> Fetch) -> Result<T, E>
    where
        Fetch: Future<Output = Result<T, E>> + Send + 'static,
    {
        let latest = self
            .latest
            .lock()
            .clone()
            .and_then(|(started_at, value)| Some((now().duration_since(started_at).ok()?, value)));
        let Some((age, value)) = latest.filter(|(age, _)| *age < ages.discard) else {
            return self.fetch_since(now() - ages.discard, fetch()).await;
        };
        if age >= ages.refresh
            && let Ok(guard) = self.fetch_lock.clone().try_lock_owned()
        {
            let (cache, fetch) = (self.clone(), fetch());
            tokio::spawn(async move {
                // On failure the entry remains until it expires, and then a caller receives the error.
                cache.fetch_and_store(fetch).await.ok();
                drop(guard);
            });
        }
        Ok(value)
    }

    /// Returns a value whose fetch started no earlier than this call.
    pub async fn refresh<E>(&self, fetch: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.fetch_since(now(), fetch).await
    }

    /// Applies `change` to the cached value, if there is one.
    pub fn update(&self, change: impl FnOnce(&mut T)) {
        if let Some((_, value)) = self.latest.lock().as_mut() {
            change(value);
        }
    }

    async fn fetch_since<E>(&self, oldest: SystemTime, fetch: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let _guard = self.fetch_lock.lock().await;
        let shared = self.latest.lock().clone().filter(|(started_at, _)| (oldest..=now()).contains(started_at));
        match shared {
            Some((_, value)) => Ok(value),
            None => self.fetch_and_store(fetch).await,
        }
    }

    async fn fetch_and_store<E>(&self, fetch: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let started_at = now();
        let value = fetch.await?;
        *self.latest.lock() = Some((started_at, value.clone()));
        Ok(value)
    }
}
