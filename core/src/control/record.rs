//! A control table's row as a struct. One declaration gives its DDL, its reads and its writes.

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::Result;
use crate::clock::Timestamp;
use crate::model::{Length, SqlType, TableName, Value};
use crate::warehouse::{Dialect, FromValue, Row, Session, Sql};

/// A Rust type that a control column can have.
pub trait Field: FromValue {
    const NULLABLE: bool = false;
    fn sql_type(length: Length) -> SqlType;
    fn to_value(&self) -> Value<'static>;
    /// The only values that a CHECK constraint lets in, if they are few.
    fn words() -> Vec<String> {
        Vec::new()
    }
}

macro_rules! plain_fields {
    ($($ty:ty => $sql:expr),*) => {$(
        impl Field for $ty {
            fn sql_type(length: Length) -> SqlType {
                $sql(length)
            }

            fn to_value(&self) -> Value<'static> {
                self.to_owned().into()
            }
        }
    )*};
}

plain_fields!(
    i64 => |_| SqlType::BigInt, bool => |_| SqlType::Bit, Uuid => |_| SqlType::Guid,
    Timestamp => |_| SqlType::DateTime2(3), String => SqlType::NVarChar
);

impl Field for Value<'static> {
    fn sql_type(length: Length) -> SqlType {
        SqlType::VarBinary(length)
    }

    fn to_value(&self) -> Value<'static> {
        self.clone()
    }
}

impl<T: Field> Field for Option<T> {
    const NULLABLE: bool = true;

    fn sql_type(length: Length) -> SqlType {
        T::sql_type(length)
    }

    fn to_value(&self) -> Value<'static> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }

    fn words() -> Vec<String> {
        T::words()
    }
}

/// Kept as JSON text.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: DeserializeOwned> FromValue for Json<T> {
    fn from_value(value: &Value<'static>) -> Option<Self> {
        serde_json::from_str(&String::from_value(value)?).ok().map(Self)
    }
}

impl<T: Serialize + DeserializeOwned> Field for Json<T> {
    fn sql_type(_: Length) -> SqlType {
        SqlType::NVarChar(None)
    }

    fn to_value(&self) -> Value<'static> {
        serde_json::json!(self.0).to_string().into()
    }
}

/// An enum that is stored as one of a few words, read in any letter case. The first is the default.
macro_rules! words {
    ($(#[$about:meta])* $name:ident { $first:ident = $first_word:literal, $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumIter, utoipa::ToSchema)]
        pub enum $name {
            #[default]
            #[serde(rename = $first_word)]
            #[strum(serialize = $first_word)]
            $first,
            $($(#[$doc])* #[serde(rename = $word)] #[strum(serialize = $word)] $variant,)*
        }

        impl From<$name> for $crate::model::Value<'static> {
            fn from(word: $name) -> Self {
                word.to_string().into()
            }
        }

        impl $crate::warehouse::FromValue for $name {
            fn from_value(value: &$crate::model::Value<'static>) -> Option<Self> {
                $crate::model::parse_word("", &value.to_string()).ok()
            }
        }

        impl $crate::control::record::Field for $name {
            fn sql_type(_: $crate::model::Length) -> $crate::model::SqlType {
                $crate::model::SqlType::NVarChar(Some(40))
            }

            fn to_value(&self) -> $crate::model::Value<'static> {
                (*self).into()
            }

            fn words() -> Vec<String> {
                vec![$first_word.to_uppercase(), $($word.to_uppercase()),*]
            }
        }
    };
}

pub struct ColumnSpec {
    pub name: &'static str,
    pub ty: SqlType,
    pub nullable: bool,
    pub words: Vec<String>,
}

/// The first column is the key. The database numbers it if it is called `…Id` and is a bigint.
pub trait Record: Sized + Send + Sync {
    const NAME: (&'static str, &'static str);
    const COLUMNS: &'static [&'static str];
    fn specs() -> Vec<ColumnSpec>;
    fn from_row(row: &Row) -> Result<Self>;
    fn values(&self) -> Vec<Value<'static>>;

    fn table_name() -> TableName {
        TableName::new(Self::NAME.0, Self::NAME.1)
    }

    /// The quoted name.
    fn table(dialect: &dyn Dialect) -> String {
        dialect.table(&Self::table_name())
    }

    fn is_numbered() -> bool {
        Self::COLUMNS[0].ends_with("Id") && Self::specs()[0].ty == SqlType::BigInt
    }
}

macro_rules! record {
    ($(#[$about:meta])* $name:ident in $schema:literal . $table:literal {
        $($(#[$doc:meta])* $field:ident: $ty:ty = $column:literal $([$length:literal])?,)*
    }) => {
        $(#[$about])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {
            $($(#[$doc])* pub $field: $ty,)*
        }

        impl $crate::control::Record for $name {
            const NAME: (&'static str, &'static str) = ($schema, $table);
            const COLUMNS: &'static [&'static str] = &[$($column),*];

            fn specs() -> Vec<$crate::control::record::ColumnSpec> {
                use $crate::control::record::{ColumnSpec, Field};
                vec![$(ColumnSpec {
                    name: $column,
                    ty: <$ty>::sql_type(None$(.or(Some($length)))?),
                    nullable: <$ty>::NULLABLE,
                    words: <$ty>::words(),
                }),*]
            }

            fn from_row(row: &$crate::warehouse::Row) -> $crate::Result<Self> {
                let mut at = 0..;
                Ok(Self { $($field: row.get(at.next().unwrap_or_default())?,)* })
            }

            fn values(&self) -> Vec<$crate::model::Value<'static>> {
                vec![$($crate::control::record::Field::to_value(&self.$field)),*]
            }
        }
    };
}

/// A condition on a control table. It may end in ORDER BY where it is used to select.
pub fn filter(condition: impl Into<String>) -> Sql {
    Sql::from(condition)
}

pub fn all() -> Sql {
    filter("1 = 1")
}

/// Keeps a statement well under SQL Server's 2,100 parameters.
const PARAMETERS: usize = 1000;

impl Session {
    fn columns_of<R: Record>(&self, skip: usize) -> String {
        R::COLUMNS[skip..].iter().map(|name| self.dialect.quote(name)).collect::<Vec<_>>().join(", ")
    }

    async fn records<R: Record>(&mut self, limit: Option<usize>, mut sql: Sql) -> Result<Vec<R>> {
        let order = if sql.text.contains("ORDER BY") { "" } else { " ORDER BY 1" };
        let select =
            format!("{} FROM {} WHERE {}{order}", self.columns_of::<R>(0), R::table(self.dialect), sql.text);
        sql.text = limit.map_or_else(|| format!("SELECT {select}"), |rows| self.dialect.first(rows, &select));
        let rows = self.query(sql).await?;
        rows.iter().map(|row| R::from_row(row).map_err(|error| error.within(R::table_name()))).collect()
    }

    /// In key order, unless the filter gives another.
    pub async fn select<R: Record>(&mut self, filter: Sql) -> Result<Vec<R>> {
        self.records(None, filter).await
    }

    pub async fn select_first<R: Record>(&mut self, rows: usize, filter: Sql) -> Result<Vec<R>> {
        self.records(Some(rows), filter).await
    }

    pub async fn find<R: Record>(&mut self, filter: Sql) -> Result<Option<R>> {
        Ok(self.records(Some(1), filter).await?.pop())
    }

    pub async fn get<R: Record>(&mut self, key: impl Into<Value<'static>>) -> Result<R> {
        let key = key.into();
        let found = self.find(filter(format!("{} = @P1", R::COLUMNS[0])).bind(key.clone())).await?;
        found.ok_or_else(|| crate::Error::not_found(format!("{} has no row {key}", R::table_name())))
    }

    pub async fn add<R: Record>(&mut self, record: &R) -> Result<()> {
        self.add_all(std::slice::from_ref(record)).await
    }

    pub async fn add_all<R: Record>(&mut self, records: &[R]) -> Result<()> {
        let skip = usize::from(R::is_numbered());
        for records in records.chunks(PARAMETERS / R::COLUMNS.len()) {
            let mut sql = Sql::default();
            let row = |record: &R| {
                let values: Vec<String> =
                    record.values().into_iter().skip(skip).map(|it| sql.parameter(it)).collect();
                format!("({})", values.join(", "))
            };
            let rows = records.iter().map(row).collect::<Vec<_>>().join(", ");
            sql.text = format!(
                "INSERT INTO {} ({}) VALUES {rows}",
                R::table(self.dialect),
                self.columns_of::<R>(skip)
            );
            self.execute(sql).await?;
        }
        Ok(())
    }

    /// Returns the number of rows that matched.
    pub async fn set<R: Record>(
        &mut self,
        changes: Vec<(&str, Value<'static>)>,
        mut sql: Sql,
    ) -> Result<i64> {
        let assign = |(column, value)| format!("{} = {}", self.dialect.quote(column), sql.parameter(value));
        let changes = changes.into_iter().map(assign).collect::<Vec<_>>().join(", ");
        // The hint holds the row under optimized locking too, even where no value changes.
        let (table, hint) = (R::table(self.dialect), self.dialect.for_update());
        sql.text = format!("UPDATE {table}{hint} SET {changes} WHERE {}", sql.text);
        self.execute(sql).await
    }

    /// Writes only the columns that differ, so that another writer's columns stay as they are.
    pub async fn save<R: Record>(&mut self, before: &R, after: &R) -> Result<()> {
        let (old, new) = (before.values(), after.values());
        let key = filter(format!("{} = @P1", R::COLUMNS[0])).bind(old[0].clone());
        let changed = R::COLUMNS.iter().zip(new).zip(old).filter(|((_, new), old)| new != old);
        let changes: Vec<_> = changed.map(|((column, new), _)| (*column, new)).collect();
        if !changes.is_empty() {
            self.set::<R>(changes, key).await?;
        }
        Ok(())
    }

    /// Changes a record, here and in its table.
    pub async fn change<R: Record + Clone>(
        &mut self,
        record: &mut R,
        edit: impl FnOnce(&mut R),
    ) -> Result<()> {
        let mut after = record.clone();
        edit(&mut after);
        self.save(record, &after).await?;
        *record = after;
        Ok(())
    }

    /// Locks a row until the transaction ends, and reads it.
    pub async fn lock<R: Record>(&mut self, key: impl Into<Value<'static>>) -> Result<R> {
        let (key, table) = (key.into(), R::table(self.dialect) + self.dialect.for_update());
        let (id, other) = (R::COLUMNS[0], R::COLUMNS[1]);
        self.execute(
            Sql::from(format!("UPDATE {table} SET {other} = {other} WHERE {id} = @P1")).bind(key.clone()),
        )
        .await?;
        self.get(key).await
    }

    pub async fn remove<R: Record>(&mut self, mut sql: Sql) -> Result<i64> {
        sql.text = format!("DELETE FROM {} WHERE {}", R::table(self.dialect), sql.text);
        self.execute(sql).await
    }
}
