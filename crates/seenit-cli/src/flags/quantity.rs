//! Counts, rates and durations as people write them.

use std::time::Duration;

use parse_size::{ByteSuffix, Config};

/// Reads `4e9`, `1,000,000`, `10M` or `2^32`. K, M and G are powers of 1000.
pub fn count(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let count = match text.split_once('^') {
        Some((base, exponent)) => power(base, exponent),
        // A comma before anything but three digits may be a decimal comma.
        None if text.split(',').skip(1).any(|group| group.len() != 3) => None,
        // "4B" would be read as four bytes.
        None => {
            Config::new().with_byte_suffix(ByteSuffix::Deny).parse_size(text.replace(',', "")).ok()
        }
    };
    count.ok_or("expected a number such as 50000, 4e9, 10M or 2^32".into())
}

/// 2^64, the bound on integer keys, counts as the largest of them.
fn power(base: &str, exponent: &str) -> Option<u64> {
    let power = u128::from(base.parse::<u64>().ok()?).checked_pow(exponent.parse().ok()?)?;
    u64::try_from(power - u128::from(power == 1 << 64)).ok()
}

pub fn positive_count(text: &str) -> Result<u64, String> {
    count(text).and_then(|count| if count == 0 { Err("the least is 1".into()) } else { Ok(count) })
}

/// Reads `1%`, `0.01` or `1e-6`.
pub fn rate(text: &str) -> Result<f64, String> {
    let (number, whole) =
        text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let rate = number.trim().parse::<f64>().map(|number| number / whole).ok();
    let rate = rate.filter(|&rate| rate > 0.0 && rate < 1.0);
    rate.ok_or("expected a rate above 0 and below 1, such as 1%, 0.01 or 1e-6".into())
}

/// A rate as [`rate`] reads it.
pub fn show_rate(rate: f64) -> String {
    match rate {
        0.0 => "none".into(),
        ..1e-4 => format!("{rate:e}"),
        _ => format!("{}%", (rate * 100.0) as f32),
    }
}

/// Reads `24h`, `90s` or `1h 30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or("expected a time with its unit, such as 90s, 15m, 24h or 7d".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts() {
        for text in ["4e9", "4000000000", "4,000,000,000", "4_000_000_000", "4G", "4000m", "0.4e10"]
        {
            assert_eq!(count(text), Ok(4_000_000_000), "{text}");
        }
        assert_eq!([count("2^32"), count("2^64")], [Ok(1 << 32), Ok(u64::MAX)]);
        assert!(
            ["", "4B", "1,5", "1,5M", "-1", "2^65", "1e30", "many"]
                .iter()
                .all(|text| count(text).is_err())
        );
    }

    #[test]
    fn rates() {
        assert!(["1%", "1 %", "0.01", ".01", "1e-2"].iter().all(|text| rate(text) == Ok(0.01)));
        assert!(
            ["0", "1", "100%", "-1%", "nan", "0,01", ""].iter().all(|text| rate(text).is_err())
        );
    }
}
