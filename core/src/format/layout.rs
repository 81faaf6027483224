//! How each SQL type is stored. This is the only place that decides it.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::model::{Column, Shape, SqlType, same_name};
use crate::{Error, Result};

/// The Parquet types that Azure SQL reads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stored {
    Bool,
    U8,
    I16,
    I32,
    I64,
    F32,
    F64,
    Decimal(u8, u8),
    Text,
    Bytes,
    Date,
    Time,
    Timestamp,
    UtcTimestamp,
}

impl Stored {
    fn of(ty: &SqlType) -> Option<Self> {
        Some(match ty {
            SqlType::Bit => Self::Bool,
            SqlType::TinyInt => Self::U8,
            SqlType::SmallInt => Self::I16,
            SqlType::Int => Self::I32,
            SqlType::BigInt => Self::I64,
            SqlType::Real => Self::F32,
            SqlType::Float | SqlType::Number => Self::F64,
            SqlType::Date => Self::Date,
            SqlType::Time(_) => Self::Time,
            SqlType::SmallDateTime | SqlType::DateTime | SqlType::DateTime2(_) => Self::Timestamp,
            SqlType::DateTimeOffset(_) => Self::UtcTimestamp,
            // Readers disagree on the byte order of a 16-byte GUID, but not on its text.
            SqlType::Guid | SqlType::DateText => Self::Text,
            _ if ty.text_length().is_some() => Self::Text,
            _ if ty.binary_length().is_some() => Self::Bytes,
            _ => return ty.decimal_digits().map(|(precision, scale)| Self::Decimal(precision, scale)),
        })
    }

    pub(super) fn arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::U8 => DataType::UInt8,
            Self::I16 => DataType::Int16,
            Self::I32 => DataType::Int32,
            Self::I64 => DataType::Int64,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
            Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::UtcTimestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LayoutColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: SqlType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    #[serde(default, rename = "codePage", skip_serializing_if = "Option::is_none")]
    pub code_page: Option<i64>,
}

impl LayoutColumn {
    /// The companion that holds a seventh fractional digit, which microseconds cannot.
    pub fn digit_column(&self) -> Option<String> {
        matches!(self.ty, SqlType::Time(7) | SqlType::DateTime2(7) | SqlType::DateTimeOffset(7))
            .then(|| format!("{}__100ns", self.name))
    }

    /// The companion that holds the offset from UTC in minutes.
    pub fn offset_column(&self) -> Option<String> {
        matches!(self.ty, SqlType::DateTimeOffset(_)).then(|| format!("{}__offset", self.name))
    }
}

/// A column's place in a file: its own field, and those of its companions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StoredColumn {
    pub stored: Stored,
    pub digit: Option<usize>,
    pub offset: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Description {
    incarnation: Option<String>,
    columns: Vec<LayoutColumn>,
}

/// The columns of a file. Companions follow the table's own columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Description", into = "Description")]
pub struct Layout {
    pub incarnation: Option<String>,
    pub columns: Vec<LayoutColumn>,
    pub stored: Vec<StoredColumn>,
    pub schema: SchemaRef,
}

impl Layout {
    /// Refuses a table with a column that would not come back exactly.
    pub fn of(shape: &Shape) -> Result<Arc<Self>> {
        Self::of_columns(shape.incarnation.clone(), &shape.columns).map_err(|error| error.within(&shape.name))
    }

    pub fn of_columns(incarnation: Option<String>, columns: &[Column]) -> Result<Arc<Self>> {
        let describe = |c: &Column| LayoutColumn {
            name: c.name.clone(),
            ty: c.ty.clone(),
            id: c.id,
            code_page: c.code_page,
        };
        Description { incarnation, columns: columns.iter().map(describe).collect() }.try_into().map(Arc::new)
    }

    /// Names the layout in file names and in the catalogue.
    pub fn id(&self) -> String {
        blake3::hash(self.to_json().as_bytes()).to_hex()[..16].to_owned()
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact
            .or_else(|| self.columns.iter().position(|column| same_name(&column.name, name)))
            .ok_or_else(|| Error::failed(format!("the file has no column {name}")))
    }
}

impl TryFrom<Description> for Layout {
    type Error = Error;

    fn try_from(Description { incarnation, columns }: Description) -> Result<Self> {
        let (mut fields, mut companions, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        for column in &columns {
            let kind = Stored::of(&column.ty).ok_or_else(|| {
                Error::invalid(format!(
                    "column {} has type {}, which cannot be archived exactly; change it to a type \
                     in the manual's type table, such as varbinary(max) or nvarchar(max)",
                    column.name, column.ty
                ))
            })?;
            fields.push(Field::new(&column.name, kind.arrow(), true));
            let mut companion = |name: String, kind: Stored| {
                companions.push(Field::new(name, kind.arrow(), true));
                columns.len() + companions.len() - 1
            };
            let digit = column.digit_column().map(|name| companion(name, Stored::U8));
            let offset = column.offset_column().map(|name| companion(name, Stored::I16));
            stored.push(StoredColumn { stored: kind, digit, offset });
        }
        let is_taken = |field: &&Field| columns.iter().any(|c| same_name(&c.name, field.name()));
        if let Some(clash) = companions.iter().find(is_taken) {
            return Err(Error::invalid(format!(
                "column {} has the name that the archive needs for part of a time value; rename it",
                clash.name()
            )));
        }
        fields.extend(companions);
        Ok(Self { incarnation, columns, stored, schema: Arc::new(Schema::new(fields)) })
    }
}

impl From<Layout> for Description {
    fn from(layout: Layout) -> Self {
        Self { incarnation: layout.incarnation, columns: layout.columns }
    }
}
