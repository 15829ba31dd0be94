//! The simulated clock, which follows the paused Tokio clock.

use std::cell::Cell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// Milliseconds since the epoch, by the true clock, which the chains keep.
pub type Millis = u64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
pub const START: Millis = 1_800_000_000 * SECOND;

thread_local! {
    static STARTED_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn now() -> Millis {
    START + STARTED_AT.get().map_or(0, |started_at| started_at.elapsed().as_millis() as Millis)
}

pub fn wall_clock() -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(now())
}

pub async fn sleep_ms(time: Millis) {
    tokio::time::sleep(Duration::from_millis(time)).await;
}

/// Sets `now()` on this thread to `START`.
pub fn start_clock() {
    STARTED_AT.set(Some(Instant::now()));
}
