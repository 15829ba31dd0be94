//! The time, and ids that begin with it.

use std::time::SystemTime;

use farthing_core::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::{ContextV7, Uuid};

pub const PAYMENT_ID_PREFIX: &str = "pay_";
pub const RESPONSE_ID_PREFIX: &str = "ans_";

pub struct Clock {
    /// Keeps the ids of one millisecond in order.
    ids: Mutex<ContextV7>,
    /// A reading of a shared database's clock and when it was made, in place of this machine's clock.
    followed: Mutex<Option<(Timestamp, Instant)>>,
}

impl Default for Clock {
    fn default() -> Self {
        Self { ids: Mutex::new(ContextV7::new()), followed: Mutex::new(None) }
    }
}

impl Clock {
    pub fn synchronize(&self, time: Option<Timestamp>) {
        *self.followed.lock() = time.map(|time| (time, Instant::now()));
    }

    pub fn now(&self) -> Timestamp {
        match *self.followed.lock() {
            Some((time, read_at)) => time + read_at.elapsed(),
            None => SystemTime::now().into(),
        }
    }

    /// `prefix` and a version 7 UUID in hex. A payment's id is also a valid x402 `payment-identifier`.
    pub fn new_id(&self, prefix: &str, time: Timestamp) -> String {
        let since_epoch = time.since(Timestamp::default());
        let stamp = uuid::Timestamp::from_unix(&*self.ids.lock(), since_epoch.as_secs(), since_epoch.subsec_nanos());
        format!("{prefix}{}", Uuid::new_v7(stamp).simple())
    }
}

/// Sorts after every id from before `time`, and before all the others.
pub fn get_id_boundary(prefix: &str, time: Timestamp) -> String {
    format!("{prefix}{:012x}", time.0.clamp(0, (1 << 48) - 1))
}

/// Whether `text` has the form of an id with this prefix.
pub fn is_id(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|hex| hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
