//! The spend switch and the caps, and who set them.

use std::time::Duration;

use crate::time::{DAY, HOUR};
use crate::{Reason, Timestamp, Usdc};

crate::named_enum! {
    /// One of the three caps.
    pub enum Cap {
        PerCall = "per-call",
        PerHour = "per-hour",
        PerDay = "per-day",
    }
}

impl Cap {
    /// The setting that holds it.
    pub const fn setting(self) -> &'static str {
        match self {
            Self::PerCall => "X402_MAX_PER_CALL_ATOMIC",
            Self::PerHour => "X402_MAX_PER_HOUR_ATOMIC",
            Self::PerDay => "X402_MAX_PER_DAY_ATOMIC",
        }
    }

    /// The rolling window over which it counts earlier payments.
    pub const fn window(self) -> Option<Duration> {
        match self {
            Self::PerCall => None,
            Self::PerHour => Some(HOUR),
            Self::PerDay => Some(DAY),
        }
    }

    pub(crate) const fn default_amount(self) -> Usdc {
        Usdc::from_cents(match self {
            Self::PerCall => 10,
            Self::PerHour => 100,
            Self::PerDay => 1000,
        })
    }

    pub(crate) const fn reason(self) -> Reason {
        match self {
            Self::PerCall => Reason::OverCallCap,
            Self::PerHour => Reason::OverHourCap,
            Self::PerDay => Reason::OverDayCap,
        }
    }
}

/// A value for each cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct PerCap<T> {
    pub per_call_usd: T,
    pub per_hour_usd: T,
    pub per_day_usd: T,
}

impl<T> PerCap<T> {
    pub fn from_fn(mut value: impl FnMut(Cap) -> T) -> Self {
        Self { per_call_usd: value(Cap::PerCall), per_hour_usd: value(Cap::PerHour), per_day_usd: value(Cap::PerDay) }
    }

    pub fn try_from_fn<E>(mut value: impl FnMut(Cap) -> Result<T, E>) -> Result<Self, E> {
        Ok(Self {
            per_call_usd: value(Cap::PerCall)?,
            per_hour_usd: value(Cap::PerHour)?,
            per_day_usd: value(Cap::PerDay)?,
        })
    }
}

impl<T> std::ops::Index<Cap> for PerCap<T> {
    type Output = T;

    fn index(&self, cap: Cap) -> &T {
        match cap {
            Cap::PerCall => &self.per_call_usd,
            Cap::PerHour => &self.per_hour_usd,
            Cap::PerDay => &self.per_day_usd,
        }
    }
}

/// The limits that one party has set. `None` leaves the matter to the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub spend: Option<bool>,
    pub caps: PerCap<Option<Usdc>>,
}

/// Who set a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    /// The named setting of this process.
    Setting(&'static str),
    /// The owner, for the account.
    Account,
    /// The owner, for this agent.
    Agent,
}

impl Source {
    /// The setting or `command` by which the owner changes the limit.
    pub fn describe(self, command: &str) -> String {
        match self {
            Self::Default => "default".into(),
            Self::Setting(name) => name.into(),
            Self::Account => format!("farthing {command}"),
            Self::Agent => format!("farthing {command} --agent"),
        }
    }
}

/// What counts against each cap now. Nothing counts against the cap per call.
pub type Spent = PerCap<Usdc>;

/// An amount that counts against the caps until one window after the second that it is dated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub amount: Usdc,
    pub testnet: bool,
    pub dated_second: u64,
}

/// The first second whose reservations still count at `now`. Rounding keeps a reservation slightly longer, never shorter.
pub fn get_window_start(window: Duration, now: Timestamp) -> u64 {
    (now - window).seconds()
}
