//! Values from mssql-tds, which lends each one straight from its network buffer.

use std::borrow::Cow;

use encoding_rs::mem::{convert_utf16_to_str, utf16_valid_up_to};
use mssql_tds::datatypes::column_values::*;
use mssql_tds::datatypes::decoder::DecimalParts;
use mssql_tds::datatypes::row_writer::RowWriter;
use mssql_tds::datatypes::sql_json::SqlJson;
use mssql_tds::datatypes::sql_string::{EncodingType, SqlString};
use mssql_tds::datatypes::sql_vector::SqlVector;
use uuid::Uuid;

use super::wire;
use crate::format::RowsBuilder;
use crate::model::Value;
use crate::{Error, Result};

pub trait Cells {
    fn put(&mut self, column: usize, value: Value<'_>) -> Result<()>;
    fn refusal(&self, column: usize, holds: &str) -> Error;
}

impl Cells for RowsBuilder {
    #[inline(always)]
    fn put(&mut self, column: usize, value: Value<'_>) -> Result<()> {
        self.push(column, &value)
    }

    fn refusal(&self, column: usize, holds: &str) -> Error {
        RowsBuilder::refusal(self, column, holds)
    }
}

impl Cells for Vec<Value<'static>> {
    fn put(&mut self, _: usize, value: Value<'_>) -> Result<()> {
        self.push(value.into_owned());
        Ok(())
    }

    fn refusal(&self, column: usize, holds: &str) -> Error {
        Error::failed(format!("column {} holds {holds}; cast it to varbinary to see it", column + 1))
    }
}

/// The driver's callbacks cannot fail, so the first error waits here until the row ends.
pub struct Decoder<C> {
    pub cells: C,
    units: Vec<u16>,
    text: String,
    failure: Option<Error>,
}

impl<C: Cells> Decoder<C> {
    pub fn new(cells: C) -> Self {
        Self { cells, units: Vec::new(), text: String::new(), failure: None }
    }

    pub fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn put(&mut self, column: usize, value: Value<'_>) {
        if let Err(error) = self.cells.put(column, value) {
            self.failure.get_or_insert(error);
        }
    }

    fn refuse(&mut self, column: usize, holds: &str) {
        self.failure.get_or_insert(self.cells.refusal(column, holds));
    }

    fn put_utf16(&mut self, column: usize, bytes: &[u8]) {
        self.units.clear();
        self.units.extend(bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)));
        if self.units.len() * 2 != bytes.len() || utf16_valid_up_to(&self.units) != self.units.len() {
            return self.refuse(column, "half of a UTF-16 surrogate pair, which is not valid text");
        }
        let mut text = std::mem::take(&mut self.text);
        if text.len() < self.units.len() * 3 {
            text = "\0".repeat(self.units.len() * 3);
        }
        let length = convert_utf16_to_str(&self.units, &mut text);
        self.put(column, Value::Text(Cow::Borrowed(&text[..length])));
        // One huge value must not leave the buffers huge.
        match text.len() <= 1 << 20 {
            true => self.text = text,
            false => self.units = Vec::new(),
        }
    }
}

/// Despite its name, `time_nanoseconds` counts ticks of 100 ns.
fn ticks(value: &SqlDateTime2) -> i64 {
    wire::ticks(value.days, value.time.time_nanoseconds)
}

fn decimal(value: DecimalParts) -> Value<'static> {
    let digits = value.magnitude() as i128;
    Value::Decimal(if value.is_positive { digits } else { -digits }, value.scale)
}

macro_rules! writers {
    ($($method:ident($it:ident: $source:ty) => $value:expr;)*) => {$(
        #[inline]
        fn $method(&mut self, column: usize, $it: $source) {
            self.put(column, $value);
        }
    )*};
}

impl<C: Cells> RowWriter for Decoder<C> {
    writers! {
        write_bool(it: bool) => Value::Bool(it);
        write_u8(it: u8) => Value::Int(it.into());
        write_i16(it: i16) => Value::Int(it.into());
        write_i32(it: i32) => Value::Int(it.into());
        write_i64(it: i64) => Value::Int(it);
        write_f32(it: f32) => Value::Float(it.into());
        write_f64(it: f64) => Value::Float(it);
        write_bytes(it: Cow<'_, [u8]>) => Value::Bytes(it);
        write_decimal(it: DecimalParts) => decimal(it);
        write_numeric(it: DecimalParts) => decimal(it);
        write_money(it: SqlMoney) => Value::Decimal(i128::from(it.msb_part) << 32 | i128::from(it.lsb_part as u32), 4);
        write_smallmoney(it: SqlSmallMoney) => Value::Decimal(it.int_val.into(), 4);
        write_uuid(it: Uuid) => Value::Guid(it);
        write_date(it: SqlDate) => wire::date(it.get_days());
        write_time(it: SqlTime) => Value::Time(it.time_nanoseconds as i64);
        write_smalldatetime(it: SqlSmallDateTime) => wire::small_datetime(it.days, it.time);
        write_datetime(it: SqlDateTime) => wire::datetime(it.days, it.time);
        write_datetime2(it: SqlDateTime2) => Value::DateTime(ticks(&it));
        write_datetimeoffset(it: SqlDateTimeOffset) => Value::DateTimeOffset(ticks(&it.datetime2), it.offset);
        write_json(it: SqlJson) => it.as_string().into();
    }

    #[inline]
    fn write_null(&mut self, column: usize) {
        self.put(column, Value::Null);
    }

    #[inline]
    fn write_string(&mut self, column: usize, bytes: Cow<'_, [u8]>, encoding: EncodingType) {
        match encoding {
            EncodingType::Utf16 => self.put_utf16(column, &bytes),
            EncodingType::Utf8 => match std::str::from_utf8(&bytes) {
                Ok(text) => self.put(column, Value::Text(text.into())),
                Err(_) => self.refuse(column, "bytes that are not UTF-8"),
            },
            // Only a user's own query gets here: a copy has the server convert code pages.
            other => self.put(column, SqlString::decode(&bytes, other).into()),
        }
    }

    fn write_xml(&mut self, column: usize, xml: SqlXml) {
        self.put_utf16(column, xml.bytes.strip_prefix(&[0xFF, 0xFE]).unwrap_or(&xml.bytes));
    }

    fn write_vector(&mut self, column: usize, _: SqlVector) {
        self.refuse(column, "a vector");
    }

    fn end_row(&mut self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(write: impl FnOnce(&mut Decoder<Vec<Value<'static>>>)) -> Result<String> {
        let mut decoder = Decoder::new(Vec::new());
        write(&mut decoder);
        decoder.check().map(|()| decoder.cells[0].to_string())
    }

    #[test]
    fn money_keeps_its_last_digit() {
        let money =
            |msb_part, lsb_part| decoded(|to| to.write_money(0, SqlMoney { lsb_part, msb_part })).unwrap();
        assert_eq!(money(i32::MAX, -1), "922337203685477.5807");
        assert_eq!(money(-1, -1), "-0.0001");
    }

    #[test]
    fn text_keeps_a_nul_and_a_leading_byte_order_mark() {
        let bytes = [0xFF, 0xFE, b'a', 0, 0, 0, 0x3D, 0xD8, 0x00, 0xDE];
        let text = decoded(|to| to.write_string(0, bytes[..].into(), EncodingType::Utf16));
        assert_eq!(text.unwrap(), "\u{FEFF}a\0😀");
    }

    #[test]
    fn a_lone_surrogate_is_refused_for_good() {
        let error =
            decoded(|to| to.write_string(0, [0x3D, 0xD8][..].into(), EncodingType::Utf16)).unwrap_err();
        assert!(error.message.contains("surrogate") && error.is_permanent());
    }
}
