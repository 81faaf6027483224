//! Values into Arrow arrays. Every driver goes through here, and nothing is rounded to fit.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::{ArrayRef, RecordBatch};

use super::{BATCH_ROWS, LARGEST_VALUE, Layout, Rows, Stored};
use crate::model::Value;
use crate::{Error, Result};

/// A batch is handed on at this size, so that memory does not depend on a row's width.
const BATCH_BYTES: usize = 1 << 20;

macro_rules! builders {
    ($($kind:ident($builder:ty)),*) => {
        enum Builder {
            $($kind($builder)),*
        }

        impl Builder {
            fn append_null(&mut self) {
                match self {
                    $(Self::$kind(builder) => builder.append_null()),*
                }
            }

            fn finish(&mut self) -> ArrayRef {
                match self {
                    $(Self::$kind(builder) => Arc::new(builder.finish())),*
                }
            }
        }
    };
}

builders!(
    Bool(BooleanBuilder),
    U8(UInt8Builder),
    I16(Int16Builder),
    I32(Int32Builder),
    I64(Int64Builder),
    F32(Float32Builder),
    F64(Float64Builder),
    Decimal(Decimal128Builder),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder)
);

impl Builder {
    fn new(stored: Stored, rows: usize, bytes: usize) -> Self {
        match stored {
            Stored::Bool => Self::Bool(BooleanBuilder::with_capacity(rows)),
            Stored::U8 => Self::U8(PrimitiveBuilder::with_capacity(rows)),
            Stored::I16 => Self::I16(PrimitiveBuilder::with_capacity(rows)),
            Stored::I32 => Self::I32(PrimitiveBuilder::with_capacity(rows)),
            Stored::I64 => Self::I64(PrimitiveBuilder::with_capacity(rows)),
            Stored::F32 => Self::F32(PrimitiveBuilder::with_capacity(rows)),
            Stored::F64 => Self::F64(PrimitiveBuilder::with_capacity(rows)),
            Stored::Date => Self::Date(PrimitiveBuilder::with_capacity(rows)),
            Stored::Time => Self::Time(PrimitiveBuilder::with_capacity(rows)),
            Stored::Text => Self::Text(StringBuilder::with_capacity(rows, bytes)),
            Stored::Bytes => Self::Bytes(BinaryBuilder::with_capacity(rows, bytes)),
            Stored::Decimal(..) => {
                Self::Decimal(PrimitiveBuilder::with_capacity(rows).with_data_type(stored.arrow()))
            }
            Stored::Timestamp | Stored::UtcTimestamp => {
                Self::Timestamp(PrimitiveBuilder::with_capacity(rows).with_data_type(stored.arrow()))
            }
        }
    }

    fn variable_bytes(&self) -> usize {
        match self {
            Self::Text(builder) => builder.values_slice().len(),
            Self::Bytes(builder) => builder.values_slice().len(),
            _ => 0,
        }
    }
}

struct ColumnBuilder {
    stored: Stored,
    values: Builder,
    digits: Option<UInt8Builder>,
    offsets: Option<Int16Builder>,
}

/// Splits ticks into microseconds and the digit that is left over.
fn microseconds(ticks: i64, digits: &mut Option<UInt8Builder>) -> Option<i64> {
    let digit = ticks.rem_euclid(10) as u8;
    match digits {
        Some(digits) => digits.append_value(digit),
        None if digit != 0 => return None,
        None => {}
    }
    Some(ticks.div_euclid(10))
}

impl ColumnBuilder {
    /// `None` if the column cannot hold the value exactly.
    #[inline(always)]
    fn append(&mut self, value: &Value<'_>) -> Option<()> {
        match (&mut self.values, value) {
            (values, Value::Null) => {
                values.append_null();
                self.digits.iter_mut().for_each(PrimitiveBuilder::append_null);
                self.offsets.iter_mut().for_each(PrimitiveBuilder::append_null);
            }
            (Builder::Bool(to), Value::Bool(value)) => to.append_value(*value),
            (Builder::U8(to), Value::Int(value)) => to.append_value((*value).try_into().ok()?),
            (Builder::I16(to), Value::Int(value)) => to.append_value((*value).try_into().ok()?),
            (Builder::I32(to), Value::Int(value)) => to.append_value((*value).try_into().ok()?),
            (Builder::I64(to), Value::Int(value)) => to.append_value(*value),
            (Builder::F32(to), Value::Float(value)) if f64::from(*value as f32) == *value => {
                to.append_value(*value as f32);
            }
            (Builder::F64(to), Value::Float(value)) => to.append_value(*value),
            (Builder::F64(to), Value::Int(value)) if value.unsigned_abs() <= 1 << 53 => {
                to.append_value(*value as f64);
            }
            (Builder::Decimal(to), Value::Decimal(digits, scale)) => {
                let Stored::Decimal(_, wanted) = self.stored else { return None };
                match wanted.checked_sub(*scale)? {
                    0 => to.append_value(*digits),
                    zeros => to.append_value(digits.checked_mul(10i128.pow(zeros.into()))?),
                }
            }
            (Builder::Text(to), Value::Text(text)) if text.len() <= LARGEST_VALUE => to.append_value(text),
            (Builder::Text(to), Value::Guid(guid)) => {
                to.append_value(guid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
            }
            (Builder::Bytes(to), Value::Bytes(bytes)) if bytes.len() <= LARGEST_VALUE => {
                to.append_value(bytes)
            }
            (Builder::Date(to), Value::Date(days)) => to.append_value(*days),
            (Builder::Time(to), Value::Time(ticks)) => {
                to.append_value(microseconds(*ticks, &mut self.digits)?)
            }
            (Builder::Timestamp(to), Value::DateTime(ticks)) if self.offsets.is_none() => {
                to.append_value(microseconds(*ticks, &mut self.digits)?);
            }
            (Builder::Timestamp(to), Value::DateTimeOffset(ticks, offset)) => {
                self.offsets.as_mut()?.append_value(*offset);
                to.append_value(microseconds(*ticks, &mut self.digits)?);
            }
            _ => return None,
        }
        Some(())
    }
}

pub struct RowsBuilder {
    layout: Arc<Layout>,
    columns: Vec<ColumnBuilder>,
    rows: usize,
    bytes: usize,
}

impl RowsBuilder {
    pub fn new(layout: Arc<Layout>) -> Self {
        let columns = layout.stored.iter().map(|column| ColumnBuilder {
            stored: column.stored,
            values: Builder::new(column.stored, 0, 0),
            digits: column.digit.map(|_| UInt8Builder::new()),
            offsets: column.offset.map(|_| Int16Builder::new()),
        });
        Self { columns: columns.collect(), layout, rows: 0, bytes: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, column: usize, value: &Value<'_>) -> Result<()> {
        self.bytes += match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 4,
        };
        match self.columns.get_mut(column).and_then(|builder| builder.append(value)) {
            Some(()) => Ok(()),
            None => Err(self.misfit(column, value)),
        }
    }

    #[cold]
    fn misfit(&self, column: usize, value: &Value<'_>) -> Error {
        let cause = match value {
            Value::Text(text) if text.len() > LARGEST_VALUE => "more than 256 MB",
            Value::Bytes(bytes) if bytes.len() > LARGEST_VALUE => "more than 256 MB",
            Value::Text(_) => "text",
            Value::Bytes(_) => "binary data",
            Value::Int(_) | Value::Float(_) | Value::Decimal(..) => "a number",
            _ => "a value",
        };
        self.refusal(column, &format!("{cause} that the archive cannot keep exactly under that type"))
    }

    /// The error for a value that cannot be archived as it is.
    pub fn refusal(&self, column: usize, holds: &str) -> Error {
        match self.layout.columns.get(column) {
            Some(column) => Error::failed(format!(
                "column {} ({}) holds {holds}; correct the value or the column's type",
                column.name, column.ty
            )),
            None => Error::failed("the database sent more columns than were asked for"),
        }
    }

    /// Ends a row, and says whether the batch is full.
    #[inline]
    pub fn end_row(&mut self) -> bool {
        self.rows += 1;
        self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn take(&mut self) -> Result<Rows> {
        let (mut arrays, mut companions) = (Vec::<ArrayRef>::new(), Vec::<ArrayRef>::new());
        for column in &mut self.columns {
            // The next batch will be much like this one.
            let bytes = column.values.variable_bytes().min(BATCH_BYTES);
            let next = Builder::new(column.stored, self.rows + self.rows / 8, bytes + bytes / 8);
            arrays.push(std::mem::replace(&mut column.values, next).finish());
            companions.extend(column.digits.as_mut().map(|digits| Arc::new(digits.finish()) as _));
            companions.extend(column.offsets.as_mut().map(|offsets| Arc::new(offsets.finish()) as _));
        }
        arrays.extend(companions);
        (self.rows, self.bytes) = (0, 0);
        let batch = RecordBatch::try_new(self.layout.schema.clone(), arrays)?;
        Ok(Rows::new(self.layout.clone(), batch))
    }
}
