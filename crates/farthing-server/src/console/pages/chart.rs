//! Spending by day, as bars.

use farthing_core::time::DAY;
use farthing_core::{Timestamp, Usdc};
use farthing_wallet::Total;
use maud::{Html, html};

use crate::console::format::{self, format_dollars};

pub const DAYS: u32 = 30;
const HEIGHT: u128 = 150;
const STEP: u32 = 20;
const BAR_WIDTH: u32 = 14;
/// A day with any spending must look different from a day with none.
const MIN_HEIGHT: u128 = 2;

/// The start of the first UTC day that the chart shows.
pub fn get_first_day(now: Timestamp) -> Timestamp {
    Timestamp::from_seconds(now.seconds() / DAY.as_secs() * DAY.as_secs()) - (DAYS - 1) * DAY
}

pub fn render_chart(days: &[(Timestamp, Total)], first_day: Timestamp) -> Html {
    let max_spent = days.iter().map(|(_, total)| total.spent_usd).max().unwrap_or_default();
    let height =
        |spent: Usdc| (u128::from(spent.atomic()) * HEIGHT / u128::from(max_spent.atomic().max(1))).max(MIN_HEIGHT);
    html! {
        figure.chart {
            div.scale { span { (format_dollars(max_spent)) } }
            svg viewBox={ "0 0 " (DAYS * STEP) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                aria-label={ "Spending by day. The most in one day was " (format_dollars(max_spent)) "." } {
                @for (day, total) in days {
                    @let index = day.since(first_day).as_secs() / DAY.as_secs();
                    @let height = height(total.spent_usd);
                    rect x=(index * u64::from(STEP) + u64::from(STEP - BAR_WIDTH) / 2) y=(HEIGHT - height) width=(BAR_WIDTH) height=(height) rx="2" {
                        title { (format::format_day(*day)) ": " (format_dollars(total.spent_usd)) ", " (format::format_count(total.paid, "payment")) }
                    }
                }
            }
            div.scale { span { (format::format_day(first_day)) } span { (format::format_day(first_day + DAYS / 2 * DAY)) } span { "Today" } }
        }
    }
}
