//! Checks of external services: clock skew against the chains, and catalogue availability.

use farthing_core::Timestamp;
use farthing_discovery::check_catalogue;
use farthing_wallet::{NetworkStatus, Settings};
use futures_util::future::join_all;
use url::Url;

use super::check::Check;

/// Without an RPC, a signature's lifetime, often a minute, is counted from the local clock.
const MAX_SECONDS_BEHIND: u64 = 30;
/// The newest block is always somewhat old.
const MAX_SECONDS_AHEAD: u64 = 120;

/// Compares `local_time` with the newest block of the networks that answer.
pub(super) fn check_clock(local_time: Timestamp, statuses: &[NetworkStatus]) -> Check {
    let get_skew = |status: &NetworkStatus| {
        Some((i128::from(local_time.seconds()) - i128::from(status.block_time?.seconds()), status.name))
    };
    // Uses the smallest skew, since one lagging RPC does not indicate a wrong clock.
    check_clock_skew(statuses.iter().filter_map(get_skew).min_by_key(|(skew, _)| skew.abs()))
}

/// `skew` is how many seconds the clock is ahead of the network that is named with it.
fn check_clock_skew(skew: Option<(i128, &str)>) -> Check {
    const NAME: &str = "clock";
    const REMEDIATION: &str = "Turn on this machine's automatic time. If it is right already, use another RPC.";
    match skew {
        None => Check::warning(NAME, "not checked, since no RPC tells the time", "Fix an RPC first."),
        Some((skew, network)) if skew > MAX_SECONDS_AHEAD.into() => {
            Check::failed(NAME, format!("{skew} s ahead of the newest block on {network}"), REMEDIATION)
        }
        Some((skew, network)) if -skew > MAX_SECONDS_BEHIND.into() => {
            Check::failed(NAME, format!("{} s behind the newest block on {network}", -skew), REMEDIATION)
        }
        Some((skew, network)) => Check::ok(NAME, format!("{} s from the newest block on {network}", skew.abs())),
    }
}

/// Asks each catalogue for one listing, whatever copy of it the store has.
pub(super) async fn check_catalogues(settings: &Settings) -> Vec<Check> {
    const NAME: &str = "catalogue";
    if settings.catalogues.is_empty() {
        let remediation = "Unset FARTHING_DISCOVERY_URLS for the public ones, or name your own in it.";
        return vec![Check::warning(NAME, "there is none, so a search finds nothing", remediation)];
    }
    let check = async |base: &Url| {
        // A key may be in any other part of the URL.
        let origin = base.origin().ascii_serialization();
        match check_catalogue(base).await {
            Ok(()) => Check::ok(NAME, format!("{origin} answers")),
            Err(cause) => {
                let remediation = "Correct it in FARTHING_DISCOVERY_URLS, or leave it out. Paying does not need it.";
                Check::failed(NAME, format!("{origin} {cause}"), remediation)
            }
        }
    };
    join_all(settings.catalogues.iter().map(check)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_may_be_further_ahead_of_the_newest_block_than_behind_it() {
        let fails = |skew| check_clock_skew(Some((skew, "base"))).has_failed();
        assert_eq!([-31, -30, 0, 120, 121].map(fails), [true, false, false, false, true]);
    }
}
