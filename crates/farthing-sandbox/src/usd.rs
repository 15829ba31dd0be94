//! Converts between decimal USD strings and atomic USDC.

/// USDC's decimal places, on both chains.
pub const DECIMALS: u8 = 6;
const FRACTION_DIGITS: usize = DECIMALS as usize;

/// Parses a plain decimal such as `0.25`. More than [`DECIMALS`] fractional digits are rejected, not rounded.
pub fn parse(text: &str) -> Option<u64> {
    let (integer, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_decimal = !integer.is_empty() && integer.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_decimal && fraction.len() <= FRACTION_DIGITS)
        .then(|| format!("{integer}{fraction:0<FRACTION_DIGITS$}").parse().ok())?
}

/// Formats `amount_atomic` as the shortest exact decimal.
pub fn format(amount_atomic: u64) -> String {
    let unit = 10u64.pow(DECIMALS.into());
    let padded = format!("{}.{:0FRACTION_DIGITS$}", amount_atomic / unit, amount_atomic % unit);
    padded.trim_end_matches('0').trim_end_matches('.').to_owned()
}
