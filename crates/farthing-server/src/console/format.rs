//! Formats amounts, times and names for display.

use std::time::Duration;

use farthing_core::limits::{Cap, PerCap};
use farthing_core::text::to_single_line;
use farthing_core::time::{DAY, HOUR, MINUTE};
use farthing_core::{Network, Timestamp, Usdc};
use url::{Position, Url};

const MAX_NAME_CHARS: usize = 80;

pub fn format_dollars(amount: Usdc) -> String {
    let text = amount.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, "00"));
    format!("${}.{fraction}", group_digits(whole))
}

/// `2 payments`, of a noun whose plural takes an s.
pub fn format_count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", group_digits(&number.to_string()), if number == 1 { "" } else { "s" })
}

fn group_digits(digits: &str) -> String {
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// In its largest whole unit.
pub fn format_duration(length: Duration) -> String {
    let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")];
    let unit = units.into_iter().find(|(unit, _)| length >= *unit);
    unit.map_or("less than a minute".into(), |(unit, name)| format_count(length.as_secs() / unit.as_secs(), name))
}

/// How long ago, or the date once that is over a week.
pub fn format_age(time: Timestamp, now: Timestamp) -> String {
    match now.since(time) {
        age if age < MINUTE => "Just now".into(),
        age if age < 7 * DAY => format!("{} ago", format_duration(age)),
        _ => format_utc(time, "%b %-d, %Y"),
    }
}

pub fn format_day(time: Timestamp) -> String {
    format_utc(time, "%b %-d")
}

pub fn format_timestamp(time: Timestamp) -> String {
    format_utc(time, "%b %-d, %Y, %H:%M:%S UTC")
}

fn format_utc(time: Timestamp, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default().strftime(format).to_string()
}

pub fn get_cap_label(cap: Cap) -> &'static str {
    match cap {
        Cap::PerCall => "Per payment",
        Cap::PerHour => "Per hour",
        Cap::PerDay => "Per day",
    }
}

/// `$0.10 a payment, $1.00 an hour and $10.00 a day`.
pub fn format_caps(caps: &PerCap<Usdc>) -> String {
    let [payment, hour, day] = [Cap::PerCall, Cap::PerHour, Cap::PerDay].map(|cap| format_dollars(caps[cap]));
    format!("{payment} a payment, {hour} an hour and {day} a day")
}

pub fn format_network(network: &Network) -> String {
    format!("{}{}", network.title, if network.testnet { " (test money)" } else { "" })
}

/// A name or a label that an agent chose.
pub fn sanitize_name(text: &str) -> String {
    to_single_line(text, MAX_NAME_CHARS)
}

/// Splits `resource` into its host, never truncated since the suffix identifies the domain, and its path.
/// A plain transfer has no URL, and ends in its recipient's address.
pub fn split_resource(resource: &str) -> (String, String) {
    match Url::parse(resource).ok().filter(Url::has_host) {
        Some(url) => {
            (url[Position::BeforeHost..Position::AfterPort].into(), sanitize_name(&url[Position::BeforePath..]))
        }
        None => (sanitize_name(resource.rsplit(':').next().unwrap_or(resource)), "Sent from the agents’ wallet".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_grouped_and_never_rounded() {
        let shown = ["0", "0.000001", "999.5", "1234567.891"].map(|text| format_dollars(text.parse().unwrap()));
        assert_eq!(shown, ["$0.00", "$0.000001", "$999.50", "$1,234,567.891"]);
    }

    #[test]
    fn a_user_name_cannot_pose_as_the_seller() {
        assert_eq!(split_resource("https://bank.example@evil.example/a?b"), ("evil.example".into(), "/a?b".into()));
    }
}
