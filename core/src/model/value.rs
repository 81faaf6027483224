use std::borrow::Cow;
use std::fmt;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};
use uuid::Uuid;

use super::SqlType;
use crate::{Error, Result};

/// A tick is 100 ns, SQL Server's finest step. Unlike nanoseconds, ticks reach the year 9999.
pub const TICKS_PER_SECOND: i64 = 10_000_000;
pub const TICKS_PER_DAY: i64 = 86_400 * TICKS_PER_SECOND;

/// One exact value. Values of the same column are ordered.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Digits, and how many of them follow the point.
    Decimal(i128, u8),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Guid(Uuid),
    /// Days since 1970.
    Date(i32),
    /// Ticks since midnight.
    Time(i64),
    /// Ticks since 1970.
    DateTime(i64),
    /// Ticks since 1970 in UTC, and the offset in minutes.
    DateTimeOffset(i64, i16),
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(digits, scale) => Value::Decimal(digits, scale),
            Self::Guid(value) => Value::Guid(value),
            Self::Date(days) => Value::Date(days),
            Self::Time(ticks) => Value::Time(ticks),
            Self::DateTime(ticks) => Value::DateTime(ticks),
            Self::DateTimeOffset(ticks, offset) => Value::DateTimeOffset(ticks, offset),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The instant that a date of any type names. One without an offset is UTC.
    pub fn instant(&self) -> Option<DateTime<Utc>> {
        self.ticks().and_then(from_ticks)
    }

    /// [`Self::instant`] as ticks since 1970.
    #[inline]
    pub fn ticks(&self) -> Option<i64> {
        match self {
            Self::Date(days) => Some(i64::from(*days) * TICKS_PER_DAY),
            Self::DateTime(ticks) | Self::DateTimeOffset(ticks, _) => Some(*ticks),
            Self::Text(text) => parse_with_offset(text).map(|time| to_ticks(time.to_utc())),
            _ => None,
        }
    }

    /// Feeds a hash so that equal values, and only those, give equal input.
    pub fn hash_into(&self, hasher: &mut blake3::Hasher) {
        let (tag, number, extra, bytes): (u8, i128, i16, &[u8]) = match self {
            Self::Null => (0, 0, 0, &[]),
            Self::Bool(value) => (1, (*value).into(), 0, &[]),
            Self::Int(value) => (1, (*value).into(), 0, &[]),
            Self::Decimal(digits, scale) => (1, *digits, (*scale).into(), &[]),
            Self::Float(value) => (2, value.to_bits().into(), 0, &[]),
            Self::Text(text) => (3, text.len() as i128, 0, text.as_bytes()),
            Self::Bytes(bytes) => (4, bytes.len() as i128, 0, bytes),
            Self::Guid(value) => (5, 0, 0, value.as_bytes()),
            Self::Date(days) => (6, (*days).into(), 0, &[]),
            Self::Time(ticks) => (7, (*ticks).into(), 0, &[]),
            Self::DateTime(ticks) => (8, (*ticks).into(), 0, &[]),
            Self::DateTimeOffset(ticks, offset) => (9, (*ticks).into(), *offset, &[]),
        };
        let mut head = [tag; 19];
        head[1..17].copy_from_slice(&number.to_le_bytes());
        head[17..].copy_from_slice(&extra.to_le_bytes());
        hasher.update(&head).update(bytes);
    }

    /// Reads what `Display` wrote for a column of type `ty`.
    pub fn parse(text: &str, ty: &SqlType) -> Result<Value<'static>> {
        let trimmed = text.trim();
        let time = || parse_with_offset(trimmed);
        let value = match ty {
            _ if ty.is_integer() => trimmed.parse().ok().map(Value::Int),
            _ if ty.text_length().is_some() => Some(Value::from(text)),
            _ if ty.binary_length().is_some() => {
                hex::decode(trimmed.trim_start_matches("0x")).ok().map(|b| Value::Bytes(b.into()))
            }
            SqlType::Real | SqlType::Float | SqlType::Number => {
                trimmed.parse().ok().filter(|value: &f64| value.is_finite()).map(Value::Float)
            }
            SqlType::Guid => trimmed.parse().ok().map(Value::Guid),
            // As typed, since SQLite's dates are text, but in a form that its date functions read.
            SqlType::DateText => time().map(|_| trimmed.replace('/', "-").into()),
            SqlType::Date => time().map(|time| time.date_naive().into()),
            SqlType::Time(_) => NaiveTime::parse_from_str(trimmed, "%H:%M:%S%.f")
                .ok()
                .map(|time| Value::Time(to_ticks(NaiveDate::default().and_time(time).and_utc()))),
            SqlType::DateTimeOffset(_) => time().map(|time| {
                let minutes = time.offset().local_minus_utc() / 60;
                Value::DateTimeOffset(to_ticks(time.to_utc()), minutes as i16)
            }),
            _ if ty.is_date() => time().map(|time| time.to_utc().into()),
            _ => ty.decimal_digits().and_then(|(_, scale)| parse_decimal(trimmed, scale)),
        };
        value.ok_or_else(|| match ty.is_date() {
            true => {
                Error::invalid(format!("'{text}' is not a date; write it year first, as 2999-01-31 00:00:00"))
            }
            false => Error::invalid(format!("'{text}' is not a value of type {ty}")),
        })
    }

    /// Decimals are strings, since JSON's numbers would round them.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Float(value) if value.is_finite() => (*value).into(),
            other => other.to_string().into(),
        }
    }
}

fn parse_decimal(text: &str, scale: u8) -> Option<Value<'static>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, width) = (fraction.trim_end_matches('0'), usize::from(scale));
    let digits = format!("{whole}{fraction:0<width$}").parse().ok()?;
    (!text.is_empty() && fraction.len() <= width).then_some(Value::Decimal(digits, scale))
}

/// Reads a year-first date with an optional time of day, the only order that is never ambiguous.
pub fn parse_date_time(text: &str) -> Option<NaiveDateTime> {
    let text = text.trim().replace(['T', 't'], " ").replace('/', "-");
    if !text.get(..4)?.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let with_time = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"]
        .iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok());
    with_time.or_else(|| NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok().map(Into::into))
}

fn parse_with_offset(text: &str) -> Option<DateTime<FixedOffset>> {
    parse_date_time(text).map(|time| time.and_utc().fixed_offset()).or_else(|| text.parse().ok())
}

fn from_ticks(ticks: i64) -> Option<DateTime<Utc>> {
    let nanoseconds = ticks.rem_euclid(TICKS_PER_SECOND) * 100;
    DateTime::from_timestamp(ticks.div_euclid(TICKS_PER_SECOND), nanoseconds as u32)
}

fn to_ticks(time: DateTime<Utc>) -> i64 {
    time.timestamp() * TICKS_PER_SECOND + i64::from(time.nanosecond() / 100)
}

/// Writes as few of three, six or seven fractional digits as the value needs.
fn write_ticks(f: &mut fmt::Formatter<'_>, ticks: i64, format: &str) -> fmt::Result {
    write!(f, "{}", from_ticks(ticks).unwrap_or_default().format(format))?;
    match ticks.rem_euclid(TICKS_PER_SECOND) {
        0 => Ok(()),
        part if part % 10_000 == 0 => write!(f, ".{:03}", part / 10_000),
        part if part % 10 == 0 => write!(f, ".{:06}", part / 10),
        part => write!(f, ".{part:07}"),
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => write!(f, "{}", u8::from(*value)),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Decimal(digits, 0) => write!(f, "{digits}"),
            Self::Decimal(digits, scale) => {
                let (unit, width) = (10u128.pow((*scale).into()), usize::from(*scale));
                let (sign, size) = (if *digits < 0 { "-" } else { "" }, digits.unsigned_abs());
                write!(f, "{sign}{}.{:0width$}", size / unit, size % unit)
            }
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => write!(f, "0x{}", hex::encode_upper(bytes)),
            Self::Guid(value) => write!(f, "{value}"),
            Self::Date(days) => write_ticks(f, i64::from(*days) * TICKS_PER_DAY, "%F"),
            Self::Time(ticks) => write_ticks(f, *ticks, "%T"),
            Self::DateTime(ticks) => write_ticks(f, *ticks, "%F %T"),
            Self::DateTimeOffset(ticks, offset) => {
                write_ticks(f, ticks + i64::from(*offset) * 60 * TICKS_PER_SECOND, "%F %T")?;
                let sign = if *offset < 0 { '-' } else { '+' };
                write!(f, "{sign}{:02}:{:02}", offset.abs() / 60, offset.abs() % 60)
            }
        }
    }
}

macro_rules! value_from {
    ($($source:ty => |$it:ident| $value:expr;)*) => {$(
        impl From<$source> for Value<'static> {
            fn from($it: $source) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    bool => |it| Value::Bool(it);
    i64 => |it| Value::Int(it);
    Uuid => |it| Value::Guid(it);
    String => |it| Value::Text(it.into());
    &str => |it| Value::Text(it.to_owned().into());
    DateTime<Utc> => |it| Value::DateTime(to_ticks(it));
    NaiveDate => |it| Value::Date((it - NaiveDate::default()).num_days() as i32);
}

impl<T: Into<Value<'static>>> From<Option<T>> for Value<'static> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_forms_read_back_as_the_same_value() {
        for (text, ty, value) in [
            ("9999-12-31 23:59:59.9999999", "datetime2(7)", Value::DateTime(2534023007999999999)),
            ("0001-01-01 00:00:00", "datetime2(7)", Value::DateTime(-621355968000000000)),
            ("1970-01-01 02:00:00+02:00", "datetimeoffset(0)", Value::DateTimeOffset(0, 120)),
            ("1969-12-31", "date", Value::Date(-1)),
            ("00:00:01.500", "time(3)", Value::Time(15_000_000)),
            ("-0.0500", "money", Value::Decimal(-500, 4)),
            ("0x000000000011AC8A", "rowversion", Value::Bytes(0x11AC8A_u64.to_be_bytes().to_vec().into())),
        ] {
            assert_eq!(Value::parse(text, &ty.to_owned().into()).unwrap(), value);
            assert_eq!(value.to_string(), text);
        }
    }

    #[test]
    fn a_value_is_not_rounded_to_fit() {
        assert!(Value::parse("1.234", &SqlType::Decimal(9, 2)).is_err());
        assert!(Value::parse("01/02/2024", &SqlType::Date).is_err());
    }
}
