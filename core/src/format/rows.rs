//! A batch of rows, read value by value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, RecordBatch};

use super::{Layout, Stored};
use crate::model::{SqlType, Value};

/// The batch always has its layout's schema.
#[derive(Debug, Clone)]
pub struct Rows {
    layout: Arc<Layout>,
    pub(super) batch: RecordBatch,
}

impl Rows {
    pub(super) fn new(layout: Arc<Layout>, batch: RecordBatch) -> Self {
        Self { layout, batch }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn slice(&self, start: usize, length: usize) -> Self {
        Self::new(self.layout.clone(), self.batch.slice(start, length))
    }

    pub fn value(&self, row: usize, column: usize) -> Value<'_> {
        let (array, place) = (self.batch.column(column), self.layout.stored[column]);
        if array.is_null(row) {
            return Value::Null;
        }
        let digit = || place.digit.map_or(0, |at| self.primitive::<UInt8Type>(row, at).into());
        let ticks = || self.primitive::<TimestampMicrosecondType>(row, column) * 10 + digit();
        match place.stored {
            Stored::Bool => Value::Bool(array.as_boolean().value(row)),
            Stored::U8 => Value::Int(self.primitive::<UInt8Type>(row, column).into()),
            Stored::I16 => Value::Int(self.primitive::<Int16Type>(row, column).into()),
            Stored::I32 => Value::Int(self.primitive::<Int32Type>(row, column).into()),
            Stored::I64 => Value::Int(self.primitive::<Int64Type>(row, column)),
            Stored::F32 => Value::Float(self.primitive::<Float32Type>(row, column).into()),
            Stored::F64 => {
                let value = self.primitive::<Float64Type>(row, column);
                let whole = value.fract() == 0.0 && value.abs() <= 2f64.powi(53);
                match self.layout.columns[column].ty {
                    SqlType::Number if whole => Value::Int(value as i64),
                    _ => Value::Float(value),
                }
            }
            Stored::Decimal(_, scale) => Value::Decimal(self.primitive::<Decimal128Type>(row, column), scale),
            Stored::Text => {
                let text = array.as_string::<i32>().value(row);
                let is_guid = self.layout.columns[column].ty == SqlType::Guid;
                let guid = is_guid.then(|| text.parse().ok()).flatten();
                guid.map_or(Value::Text(text.into()), Value::Guid)
            }
            Stored::Bytes => Value::Bytes(array.as_binary::<i32>().value(row).into()),
            Stored::Date => Value::Date(self.primitive::<Date32Type>(row, column)),
            Stored::Time => Value::Time(self.primitive::<Time64MicrosecondType>(row, column) * 10 + digit()),
            Stored::Timestamp => Value::DateTime(ticks()),
            Stored::UtcTimestamp => {
                let offset = place.offset.map_or(0, |at| self.primitive::<Int16Type>(row, at));
                Value::DateTimeOffset(ticks(), offset)
            }
        }
    }

    fn primitive<T: ArrowPrimitiveType>(&self, row: usize, field: usize) -> T::Native {
        self.batch.column(field).as_primitive::<T>().value(row)
    }

    /// Stands for the values of one row in the given columns.
    pub fn fingerprint(&self, row: usize, columns: &[usize]) -> u128 {
        let mut hasher = blake3::Hasher::new();
        columns.iter().for_each(|column| self.value(row, *column).hash_into(&mut hasher));
        let mut head = [0; 16];
        hasher.finalize_xof().fill(&mut head);
        u128::from_le_bytes(head)
    }

    /// The row and column at which two equally long batches of one layout first differ.
    pub fn first_difference(&self, other: &Self) -> Option<(usize, usize)> {
        if self.batch.columns() == other.batch.columns() {
            return None;
        }
        let mut cells = (0..self.len()).flat_map(|row| (0..self.layout.columns.len()).map(move |c| (row, c)));
        let differs =
            |&(row, c): &(usize, usize)| self.fingerprint(row, &[c]) != other.fingerprint(row, &[c]);
        Some(cells.find(differs).unwrap_or_default())
    }
}
