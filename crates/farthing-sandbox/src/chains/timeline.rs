//! Block numbers and slots as a function of time.

use super::clock::Clock;

/// The initial age of a chain, so that a client can query as much history as on a real one.
const TICKS_BEFORE_START: u64 = 1_000_000;

/// A position (a block number or a slot) that moves by one on each tick of the clock, and can skip ahead between ticks.
///
/// Only the skips are stored, so memory use does not depend on elapsed time.
pub struct Timeline {
    clock: Clock,
    tick_ms: u64,
    origin_ms: u64,
    /// The end of each skip, in order.
    skips: Vec<Checkpoint>,
}

#[derive(Clone, Copy, Default)]
struct Checkpoint {
    position: u64,
    tick: u64,
}

impl Timeline {
    pub fn new(clock: Clock, tick_ms: u64) -> Timeline {
        let origin_ms = (clock.unix_ms() / tick_ms).saturating_sub(TICKS_BEFORE_START) * tick_ms;
        Timeline { clock, tick_ms, origin_ms, skips: Vec::new() }
    }

    pub fn head(&self) -> u64 {
        self.now().position
    }

    /// Advances the head by `positions` without advancing time, and returns the new head.
    pub fn skip(&mut self, positions: u64) -> u64 {
        let now = self.now();
        let position = now.position + positions;
        self.skips.push(Checkpoint { position, ..now });
        position
    }

    /// The number of ticks elapsed at `position`.
    pub fn tick_at(&self, position: u64) -> u64 {
        let (past, future) = self.skips.split_at(self.skips.partition_point(|skip| skip.position <= position));
        let from = past.last().copied().unwrap_or_default();
        let tick = from.tick + (position - from.position);
        future.first().map_or(tick, |next| tick.min(next.tick))
    }

    pub fn unix_seconds_at(&self, position: u64) -> u64 {
        (self.origin_ms + self.tick_at(position) * self.tick_ms) / 1000
    }

    fn now(&self) -> Checkpoint {
        let tick = (self.clock.unix_ms() - self.origin_ms) / self.tick_ms;
        let from = self.skips.last().copied().unwrap_or_default();
        Checkpoint { position: from.position + (tick - from.tick), tick }
    }
}
