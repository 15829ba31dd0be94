//! The clock that both chains use.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

/// The system time plus an adjustable offset. It never decreases, and clones share state.
#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<ClockState>>);

#[derive(Default)]
struct ClockState {
    offset_ms: u64,
    latest_wall_ms: u64,
}

impl Clock {
    pub fn unix_ms(&self) -> u64 {
        let wall_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let mut state = self.0.lock();
        state.latest_wall_ms = state.latest_wall_ms.max(wall_ms.try_into().unwrap_or(u64::MAX));
        state.latest_wall_ms.saturating_add(state.offset_ms)
    }

    pub fn unix_seconds(&self) -> u64 {
        self.unix_ms() / 1000
    }

    pub fn advance(&self, seconds: u64) {
        let mut state = self.0.lock();
        state.offset_ms = state.offset_ms.saturating_add(seconds.saturating_mul(1000));
    }
}
