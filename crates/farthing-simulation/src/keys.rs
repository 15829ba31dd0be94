//! The keys of the simulated wallet.

use std::sync::LazyLock;

use farthing_signer::{Keys, Phrase};

pub static KEYS: LazyLock<Keys> = LazyLock::new(|| Phrase::generate().derive_keys());
