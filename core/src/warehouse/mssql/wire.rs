//! What the numbers in TDS date and time values mean.

use crate::model::{TICKS_PER_DAY, TICKS_PER_SECOND, Value};

/// Days from 0001-01-01, and from 1900-01-01, to 1970-01-01.
pub const DAYS_BEFORE_EPOCH: i64 = 719_162;
const DAYS_SINCE_1900: i64 = 25_567;

pub fn date(days: u32) -> Value<'static> {
    Value::Date((i64::from(days) - DAYS_BEFORE_EPOCH) as i32)
}

pub fn ticks(days: u32, ticks_of_day: u64) -> i64 {
    (i64::from(days) - DAYS_BEFORE_EPOCH) * TICKS_PER_DAY + ticks_of_day as i64
}

/// `datetime` counts 1/300 s. The nearest millisecond is how SQL Server shows it, and converts
/// back to the same count.
pub fn datetime(days: i32, three_hundredths: u32) -> Value<'static> {
    let milliseconds = (i64::from(three_hundredths) * 10 + 1) / 3;
    Value::DateTime((i64::from(days) - DAYS_SINCE_1900) * TICKS_PER_DAY + milliseconds * 10_000)
}

pub fn small_datetime(days: u16, minutes: u16) -> Value<'static> {
    Value::DateTime(
        (i64::from(days) - DAYS_SINCE_1900) * TICKS_PER_DAY + i64::from(minutes) * 60 * TICKS_PER_SECOND,
    )
}

/// The ticks in one step of a time that has `scale` fractional digits.
pub fn step(scale: u8) -> u64 {
    10u64.pow(7 - u32::from(scale.min(7)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_have_their_literal_values() {
        let last = Value::DateTime(ticks(3_652_058, 863_999_999_999));
        assert_eq!(last.to_string(), "9999-12-31 23:59:59.9999999");
        assert_eq!(date(0).to_string(), "0001-01-01");
        assert_eq!(datetime(-53_690, 0).to_string(), "1753-01-01 00:00:00");
        assert_eq!(datetime(0, 42_271 * 300 + 257).to_string(), "1900-01-01 11:44:31.857");
        assert_eq!(datetime(0, 250).to_string(), "1900-01-01 00:00:00.833");
        assert_eq!(small_datetime(65_535, 1439).to_string(), "2079-06-06 23:59:00");
    }

    #[test]
    fn every_datetime_step_converts_back() {
        for step in 0..300 {
            let Value::DateTime(ticks) = datetime(25_567, step) else { panic!("a date and time") };
            assert_eq!((ticks as f64 * 300.0 / 1e7).round() as u32, step);
        }
    }
}
