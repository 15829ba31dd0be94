//! Amounts of USDC.

use std::fmt;
use std::str::FromStr;

const DECIMALS: usize = 6;
const ATOMIC_PER_DOLLAR: u64 = 1_000_000;

/// An amount of USDC, in millionths of a dollar. It serializes as decimal dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usdc(u64);

/// Why a text is not an amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("expected dollars, such as 0.05")]
    NotDollars,
    #[error("expected a whole number of millionths of a dollar, such as 50000 for $0.05")]
    NotAtomic,
    #[error("a comma can mean cents or thousands; use a point and no grouping, such as 0.10 or 1000")]
    Comma,
    #[error("USDC has 6 decimals, so the smallest step is 0.000001")]
    TooPrecise,
    #[error("an amount cannot be negative")]
    Negative,
    #[error("the amount is above a trillion dollars")]
    TooLarge,
}

impl Usdc {
    pub const ZERO: Self = Self(0);
    /// A trillion dollars: above all USDC in existence, and small enough that sums fit a database's integers.
    pub const MAX: Self = Self(1_000_000_000_000 * ATOMIC_PER_DOLLAR);

    pub const fn from_cents(cents: u32) -> Self {
        Self(cents as u64 * (ATOMIC_PER_DOLLAR / 100))
    }

    pub fn from_atomic(atomic: impl TryInto<u64>) -> Result<Self, AmountError> {
        atomic.try_into().ok().map(Self).filter(|amount| *amount <= Self::MAX).ok_or(AmountError::TooLarge)
    }

    /// Reads millionths of a dollar: digits and nothing else.
    pub fn parse_atomic(text: &str) -> Result<Self, AmountError> {
        if text.is_empty() || !is_digits(text) {
            return Err(AmountError::NotAtomic);
        }
        Self::from_atomic(text.parse::<u64>().map_err(|_| AmountError::TooLarge)?)
    }

    pub const fn atomic(self) -> u64 {
        self.0
    }

    /// The same, as databases count. It fits because of [`Usdc::MAX`].
    pub const fn atomic_i64(self) -> i64 {
        self.0.cast_signed()
    }

    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0 + other.0).min(Self::MAX)
    }

    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads dollars as people type them: `0.05`, `$0.05`, `.05`, `5 USDC`.
impl FromStr for Usdc {
    type Err = AmountError;

    fn from_str(typed: &str) -> Result<Self, AmountError> {
        let lower = typed.trim().to_ascii_lowercase();
        let bare = lower.strip_suffix("usdc").or_else(|| lower.strip_suffix("usd")).unwrap_or(&lower);
        let bare = bare.strip_prefix('$').unwrap_or(bare).trim();
        let (whole, fraction) = bare.split_once('.').unwrap_or((bare, ""));
        if bare.starts_with('-') {
            return Err(AmountError::Negative);
        }
        if bare.contains(',') {
            return Err(AmountError::Comma);
        }
        if !is_digits(whole) || !is_digits(fraction) || whole.len() + fraction.len() == 0 {
            return Err(AmountError::NotDollars);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(AmountError::TooPrecise);
        }
        Self::parse_atomic(&format!("{whole}{fraction:0<DECIMALS$}"))
    }
}

/// Dollars with no sign, and with two to six decimals.
impl fmt::Display for Usdc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_decimal(u128::from(self.0), DECIMALS as u32))
    }
}

impl serde::Serialize for Usdc {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Usdc {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Writes `units` of a coin that has `decimals` places, showing at least two.
pub fn format_decimal(units: u128, decimals: u32) -> String {
    let one = 10u128.pow(decimals);
    let fraction = format!("{:0width$}", units % one, width = decimals as usize);
    format!("{}.{:0<2}", units / one, fraction.trim_end_matches('0'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::AmountError::*;
    use super::*;

    #[test]
    fn reads_dollars_as_people_type_them() {
        for typed in ["0.10", "$0.10", " 0.1\n", ".1", "$ 0.10", "0.10 USDC", "0.1usd", "0.100000000", "\u{a0}0.1"] {
            assert_eq!(typed.parse(), Ok(Usdc::from_cents(10)), "{typed:?}");
        }
    }

    #[test]
    fn names_what_is_wrong_with_an_amount() {
        let cases = [
            ("0,10", Comma),
            ("1,000", Comma),
            ("-1", Negative),
            ("0.0000001", TooPrecise),
            ("1e3", NotDollars),
            ("1.2.3", NotDollars),
            ("1 000", NotDollars),
            (".", NotDollars),
            ("", NotDollars),
            ("1000000000001", TooLarge),
            ("99999999999999999999999999", TooLarge),
        ];
        for (typed, error) in cases {
            assert_eq!(typed.parse::<Usdc>(), Err(error), "{typed:?}");
        }
    }

    #[test]
    fn atomic_amounts_are_digits_and_never_wrap() {
        for text in ["", "+1", "-1", "1.0", "2e3", " 1", "0x10"] {
            assert_eq!(Usdc::parse_atomic(text), Err(NotAtomic), "{text:?}");
        }
        assert_eq!(Usdc::parse_atomic("18446744073709553616"), Err(TooLarge));
        assert_eq!(Usdc::from_atomic(-1i64), Err(TooLarge));
    }

    #[test]
    fn shows_two_to_six_decimals() {
        let shown = [0u64, 1, 1_000, 100_000, 12_000_000].map(|atomic| Usdc::from_atomic(atomic).unwrap().to_string());
        assert_eq!(shown, ["0.00", "0.000001", "0.001", "0.10", "12.00"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_shown_reads_back(atomic in 0..=Usdc::MAX.atomic()) {
            let amount = Usdc::from_atomic(atomic).unwrap();
            prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        }
    }
}
