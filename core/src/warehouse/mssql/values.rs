//! Values to and from tiberius.

use std::borrow::Cow;

use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime2, DateTimeOffset, Time};
use tiberius::{ColumnData, ToSql};

use super::wire;
use crate::model::{SqlType, TICKS_PER_DAY, Value};

pub fn decode<'a>(data: &'a ColumnData<'_>) -> Value<'a> {
    let of_day = |time: Time| time.increments() * wire::step(time.scale());
    let ticks = |value: DateTime2| wire::ticks(value.date().days(), of_day(value.time()));
    let value = match data {
        ColumnData::Bit(it) => it.map(Value::Bool),
        ColumnData::U8(it) => it.map(|it| Value::Int(it.into())),
        ColumnData::I16(it) => it.map(|it| Value::Int(it.into())),
        ColumnData::I32(it) => it.map(|it| Value::Int(it.into())),
        ColumnData::I64(it) => it.map(Value::Int),
        ColumnData::F32(it) => it.map(|it| Value::Float(it.into())),
        ColumnData::F64(it) => it.map(Value::Float),
        ColumnData::Numeric(it) => it.map(|it| Value::Decimal(it.value(), it.scale())),
        ColumnData::String(it) => it.as_deref().map(|it| Value::Text(it.into())),
        ColumnData::Xml(it) => it.as_ref().map(|it| it.to_string().into()),
        ColumnData::Binary(it) => it.as_deref().map(|it| Value::Bytes(it.into())),
        ColumnData::Guid(it) => it.map(Value::Guid),
        ColumnData::Date(it) => it.map(|it| wire::date(it.days())),
        ColumnData::Time(it) => it.map(|it| Value::Time(of_day(it) as i64)),
        ColumnData::SmallDateTime(it) => it.map(|it| wire::small_datetime(it.days(), it.seconds_fragments())),
        ColumnData::DateTime(it) => it.map(|it| wire::datetime(it.days(), it.seconds_fragments())),
        ColumnData::DateTime2(it) => it.map(|it| Value::DateTime(ticks(it))),
        // The date and time on the wire are already UTC.
        ColumnData::DateTimeOffset(it) => {
            it.map(|it| Value::DateTimeOffset(ticks(it.datetime2()), it.offset()))
        }
    };
    value.unwrap_or(Value::Null)
}

/// Times go out in `scale`, since tiberius would rescale them through a float.
fn encode<'a>(value: &'a Value<'_>, scale: u8) -> ColumnData<'a> {
    let date = |days: i64| Date::new((days + wire::DAYS_BEFORE_EPOCH) as u32);
    let time = |ticks: i64| Time::new(ticks.rem_euclid(TICKS_PER_DAY) as u64 / wire::step(scale), scale);
    let both = |ticks: i64| DateTime2::new(date(ticks.div_euclid(TICKS_PER_DAY)), time(ticks));
    match value {
        Value::Null => ColumnData::String(None),
        Value::Bool(it) => ColumnData::Bit(Some(*it)),
        Value::Int(it) => ColumnData::I64(Some(*it)),
        Value::Float(it) => ColumnData::F64(Some(*it)),
        Value::Decimal(digits, scale) => ColumnData::Numeric(Some(Numeric::new_with_scale(*digits, *scale))),
        Value::Text(it) => ColumnData::String(Some(Cow::Borrowed(it))),
        Value::Bytes(it) => ColumnData::Binary(Some(Cow::Borrowed(it))),
        Value::Guid(it) => ColumnData::Guid(Some(*it)),
        Value::Date(days) => ColumnData::Date(Some(date((*days).into()))),
        Value::Time(ticks) => ColumnData::Time(Some(time(*ticks))),
        Value::DateTime(ticks) => ColumnData::DateTime2(Some(both(*ticks))),
        Value::DateTimeOffset(ticks, offset) => {
            ColumnData::DateTimeOffset(Some(DateTimeOffset::new(both(*ticks), *offset)))
        }
    }
}

/// A bulk insert needs every value, NULL too, in its column's very type.
pub fn encode_as<'a>(value: &'a Value<'_>, work_type: &SqlType) -> ColumnData<'a> {
    match (value, work_type) {
        (Value::Null, SqlType::Bit) => ColumnData::Bit(None),
        (Value::Null, SqlType::BigInt) => ColumnData::I64(None),
        (Value::Null, SqlType::Float) => ColumnData::F64(None),
        (Value::Null, SqlType::VarBinary(_)) => ColumnData::Binary(None),
        (Value::Null, SqlType::Guid) => ColumnData::Guid(None),
        (Value::Null, SqlType::Date) => ColumnData::Date(None),
        (Value::Null, SqlType::DateTime2(_)) => ColumnData::DateTime2(None),
        (_, SqlType::DateTime2(scale)) => encode(value, *scale),
        _ => encode(value, 7),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> ColumnData<'_> {
        encode(self, 7)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiberius_values_have_their_literal_meaning() {
        let at = |days, increments, scale| DateTime2::new(Date::new(days), Time::new(increments, scale));
        for (data, text) in [
            (ColumnData::DateTime2(Some(at(3_652_058, 863_999_999_999, 7))), "9999-12-31 23:59:59.9999999"),
            (ColumnData::DateTime2(Some(at(0, 1_500, 3))), "0001-01-01 00:00:01.500"),
            (
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(at(719_162, 36_000, 0), 120))),
                "1970-01-01 12:00:00+02:00",
            ),
            (ColumnData::U8(Some(255)), "255"),
            (ColumnData::Numeric(Some(Numeric::new_with_scale(i64::MAX.into(), 4))), "922337203685477.5807"),
            (ColumnData::String(Some("a\0b".into())), "a\0b"),
        ] {
            let value = decode(&data);
            assert_eq!(value.to_string(), text);
            assert_eq!(decode(&encode(&value, 7)), value);
        }
    }
}
