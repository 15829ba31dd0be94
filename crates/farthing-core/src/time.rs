//! Points in time, and ages as people type them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How far the clocks of two correctly set machines are assumed to differ.
pub const CLOCK_TOLERANCE: Duration = Duration::from_secs(120);

/// Milliseconds since the Unix epoch. It is shown in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn from_seconds(seconds: u64) -> Self {
        Self::default() + Duration::from_secs(seconds)
    }

    /// Whole seconds since the epoch, rounded down.
    pub fn seconds(self) -> u64 {
        u64::try_from(self.0 / 1000).unwrap_or(0)
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// Whether this deadline, which was set at most `duration` ahead, has yet to pass. One that is further ahead was
    /// set by a wrong clock, and counts as passed.
    pub fn is_pending_deadline(self, duration: Duration, now: Self) -> bool {
        now < self && self <= now + duration + CLOCK_TOLERANCE
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl serde::Serialize for Timestamp {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A stretch of time that someone named: a whole UTC day, or a single millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |text: &str| text.parse::<jiff::Timestamp>().map(|time| Timestamp(time.as_millisecond()));
        let text = text.trim();
        read(text)
            .map(|time| Self { first: time, last: time })
            .or_else(|_| {
                read(&format!("{text}T00:00:00Z")).map(|first| Self { first, last: Timestamp((first + DAY).0 - 1) })
            })
            .map_err(|_| "expected a date such as 2027-01-31, or a time with its zone such as 2027-01-31T09:00:00Z")
    }
}

/// Reads a whole number with `s`, `m`, `h` or `d`.
pub fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    [("s", Duration::from_secs(1)), ("m", MINUTE), ("h", HOUR), ("d", DAY)]
        .into_iter()
        .find_map(|(suffix, unit)| unit.checked_mul(text.strip_suffix(suffix)?.trim_end().parse().ok()?))
        .ok_or("expected a whole number with s, m, h or d, such as 30d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_covers_its_whole_day_and_a_time_needs_its_zone() {
        let day: Period = "2027-01-31".parse().unwrap();
        assert_eq!(day.first.to_string(), "2027-01-31T00:00:00.000Z");
        assert_eq!(day.last.to_string(), "2027-01-31T23:59:59.999Z");
        assert_eq!("2027-01-31T01:00:00+01:00".parse::<Period>().unwrap().last, day.first);
        for ambiguous in ["01/02/2027", "2027-01-31T09:00:00", "yesterday"] {
            assert!(ambiguous.parse::<Period>().is_err(), "{ambiguous}");
        }
    }

    #[test]
    fn an_age_needs_its_unit() {
        assert_eq!(parse_age(" 30 d"), Ok(30 * DAY));
        assert_eq!(parse_age("90m"), Ok(90 * MINUTE));
        for wrong in ["30", "d", "-1d", "1.5h", "1w", "1M"] {
            assert!(parse_age(wrong).is_err(), "{wrong}");
        }
    }
}
