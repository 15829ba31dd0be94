//! The wallet's simulated environment: fault rates, the RNG, the chains, the sellers and the recorded evidence.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::chain::Chains;
use super::clock::{MINUTE, Millis, START, now, start_clock, wall_clock};
use super::evidence::Evidence;
use super::mempool::Mempool;
use super::random::SeededRng;
use super::seller::Seller;

/// The fault rate of each component, per mille. Each seed leaves some at zero, so that they mask no others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub disk: u32,
    pub crash: u32,
    pub network: u32,
    pub node: u32,
    pub seller: u32,
    /// Until then, every node keeps only its last few blocks.
    pub pruned_until: Millis,
}

pub struct State {
    pub rng: SeededRng,
    pub faults: Faults,
    pub chains: Chains,
    pub mempool: Mempool,
    pub sellers: Vec<Seller>,
    pub evidence: Evidence,
    trace: DefaultHasher,
    is_traced: bool,
}

impl State {
    /// Adds to the digest by which two runs are compared. Ids and signatures are random, and stay out of it.
    pub fn trace(&mut self, event: std::fmt::Arguments<'_>) {
        let line = format!("{:>9} {event}", now() - START);
        line.hash(&mut self.trace);
        if self.is_traced {
            println!("{line}");
        }
    }

    pub fn digest(&self) -> u64 {
        self.trace.finish()
    }
}

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

impl World {
    /// Starts the clock of this thread's runtime.
    pub fn new(seed: u64, is_traced: bool) -> Self {
        start_clock();
        farthing_chain::cache::WALL_CLOCK.set(wall_clock);
        let mut rng = SeededRng::new(seed);
        let faults = Faults {
            disk: rng.choose(&[0, 10, 60]),
            crash: rng.choose(&[0, 3, 15]),
            network: rng.choose(&[0, 30, 150]),
            node: rng.choose(&[0, 100, 400]),
            seller: rng.choose(&[100, 400, 700]),
            pruned_until: rng.choose(&[0, 0, START + 3 * MINUTE]),
        };
        let (chains, sellers) = (Chains::new(&mut rng), Seller::generate_all(&mut rng));
        let (evidence, trace) = (Evidence::default(), DefaultHasher::new());
        Self(Arc::new(Mutex::new(State {
            rng,
            faults,
            chains,
            mempool: Mempool::default(),
            sellers,
            evidence,
            trace,
            is_traced,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn random_bool(&self, per_mille: u32) -> bool {
        self.state().rng.random_bool(per_mille)
    }

    /// Whether a fault of this kind happens now.
    pub fn should_inject(&self, kind: fn(&Faults) -> u32) -> bool {
        let rate = kind(&self.state().faults);
        self.random_bool(rate)
    }

    pub fn random_range(&self, range: Range<u64>) -> u64 {
        self.state().rng.random_range(range)
    }

    pub fn choose<T: Clone>(&self, candidates: &[T]) -> T {
        self.state().rng.choose(candidates)
    }

    pub fn trace(&self, event: std::fmt::Arguments<'_>) {
        self.state().trace(event);
    }
}
