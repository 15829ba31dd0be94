//! A map with version history.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// A map that can be read as of any block or slot.
pub struct Versioned<K, V>(HashMap<K, BTreeMap<u64, V>>);

impl<K: Eq + Hash, V> Versioned<K, V> {
    /// The value last set at or before `position`.
    pub fn get(&self, key: &K, position: u64) -> Option<&V> {
        self.0.get(key)?.range(..=position).next_back().map(|(_, value)| value)
    }

    pub fn set(&mut self, key: K, position: u64, value: V) {
        self.0.entry(key).or_default().insert(position, value);
    }
}

impl<K, V> Default for Versioned<K, V> {
    fn default() -> Self {
        Versioned(HashMap::new())
    }
}
