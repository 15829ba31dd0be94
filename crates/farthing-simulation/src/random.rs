//! The seeded random number generator.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub struct SeededRng(StdRng);

impl SeededRng {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn random_bool(&mut self, per_mille: u32) -> bool {
        self.0.random_ratio(per_mille, 1000)
    }

    pub fn random_range(&mut self, range: Range<u64>) -> u64 {
        self.0.random_range(range)
    }

    pub fn choose<T: Clone>(&mut self, candidates: &[T]) -> T {
        candidates[self.random_range(0..candidates.len() as u64) as usize].clone()
    }
}
