//! A small result, held in memory.

use std::sync::Arc;

use uuid::Uuid;

use crate::clock::Timestamp;
use crate::model::Value;
use crate::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value<'static>>>,
}

impl Table {
    pub fn into_rows(self) -> impl Iterator<Item = Row> {
        let columns: Arc<[String]> = self.columns.into();
        self.rows.into_iter().map(move |values| Row { columns: columns.clone(), values })
    }
}

#[derive(Debug, Clone)]
pub struct Row {
    columns: Arc<[String]>,
    pub values: Vec<Value<'static>>,
}

impl Row {
    pub fn get<T: FromValue>(&self, at: usize) -> Result<T> {
        let value = self.values.get(at).unwrap_or(&Value::Null);
        T::from_value(value).ok_or_else(|| {
            let column = self.columns.get(at).map_or("a column", String::as_str);
            Error::failed(format!("{column} holds {value}, which Tidemark cannot use there; correct it"))
        })
    }
}

pub trait FromValue: Sized {
    fn from_value(value: &Value<'static>) -> Option<Self>;
}

macro_rules! from_value {
    ($($target:ty: $($pattern:pat => $result:expr),+;)*) => {$(
        impl FromValue for $target {
            fn from_value(value: &Value<'static>) -> Option<Self> {
                match value {
                    Value::Null => None,
                    $($pattern => $result,)+
                }
            }
        }
    )*};
}

from_value! {
    i64: Value::Int(it) => Some(*it), Value::Bool(it) => Some((*it).into()),
        Value::Decimal(digits, 0) => (*digits).try_into().ok(), _ => None;
    bool: other => i64::from_value(other).map(|it| it != 0);
    String: other => Some(other.to_string());
    Uuid: Value::Guid(it) => Some(*it), other => other.to_string().parse().ok();
    Timestamp: other => other.instant();
    Value<'static>: other => Some(other.clone());
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value<'static>) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}
