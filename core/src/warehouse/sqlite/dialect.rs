//! SQLite's SQL.

use super::lake_table;
use crate::model::{Column, SqlType, TableName, Value};
use crate::warehouse::{Catalog, Dialect, LakeScan, LakeSource};

pub struct SqliteDialect;

/// Times are written as [`Dialect::instant`] spells them, so that they compare as text.
pub fn as_text(value: &Value<'_>) -> String {
    match (value, value.instant()) {
        (Value::DateTime(_) | Value::DateTimeOffset(..), Some(time)) => time.format("%F %T%.3f").to_string(),
        _ => value.to_string(),
    }
}

pub fn flat_name(name: &TableName) -> String {
    if name.schema.is_empty() { name.name.clone() } else { format!("{}.{}", name.schema, name.name) }
}

impl Dialect for SqliteDialect {
    fn catalog(&self) -> &'static dyn Catalog {
        &Self
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn table(&self, name: &TableName) -> String {
        self.quote(&flat_name(name))
    }

    fn literal(&self, value: &Value<'_>) -> String {
        match value {
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Decimal(..) => {
                value.to_string()
            }
            Value::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
            other => format!("'{}'", as_text(other).replace('\'', "''")),
        }
    }

    fn type_name(&self, ty: &SqlType) -> String {
        match ty {
            SqlType::Real | SqlType::Float => "REAL",
            SqlType::Guid => "TEXT",
            _ if ty.is_integer() => "INTEGER",
            _ if ty.is_date() => "DATETIME",
            _ if ty.text_length().is_some() => "TEXT",
            _ if ty.binary_length().is_some() => "BLOB",
            _ => "NUMERIC",
        }
        .to_owned()
    }

    fn instant(&self, expression: &str) -> String {
        format!("strftime('%Y-%m-%d %H:%M:%f', {expression})")
    }

    fn convert(&self, expression: &str, _: &Column) -> String {
        expression.to_owned()
    }

    fn read(&self, column: &Column) -> String {
        self.quote(&column.name)
    }

    fn concat(&self, parts: &[String]) -> String {
        parts.join(" || ")
    }

    fn hash_text(&self, expression: &str, ty: &SqlType) -> String {
        match ty {
            // Two spellings of one date are one value. strftime would cut microseconds.
            SqlType::DateText => format!(
                "CASE WHEN {expression} GLOB '*.[0-9][0-9][0-9][0-9]*' THEN {expression} ELSE COALESCE({}, {expression}) END",
                self.instant(expression)
            ),
            _ if ty.text_length().is_some() => expression.to_owned(),
            _ => format!("NULLIF(quote({expression}), 'NULL')"),
        }
    }

    fn length_text(&self, expression: &str) -> String {
        format!("octet_length({expression})")
    }

    fn hash(&self, parts: &[String]) -> String {
        let groups: Vec<String> =
            parts.chunks(100).map(|group| format!("concat({})", group.join(", "))).collect();
        format!("tidemark_sha512({})", groups.join(" || "))
    }

    fn json_object(&self, members: &[(String, String)]) -> String {
        let member = |(name, it): &(String, String)| {
            format!("{}, iif(typeof({it}) = 'blob', hex({it}), {it})", self.text(name))
        };
        format!("json_object({})", members.iter().map(member).collect::<Vec<_>>().join(", "))
    }

    fn zero_or_fail(&self, message: &str) -> String {
        // RAISE works only in triggers, but a bad JSON path is quoted in its error.
        format!("json_extract('0', COALESCE({message}, '$'))")
    }

    fn seconds_between(&self, start: &str, end: &str) -> String {
        format!("(strftime('%s', {end}) - strftime('%s', {start}))")
    }

    fn count(&self) -> &'static str {
        "COUNT"
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn first(&self, rows: usize, select: &str) -> String {
        format!("SELECT {select} LIMIT {rows}")
    }

    // A transaction already has the whole database to itself.
    fn for_update(&self) -> &'static str {
        ""
    }

    fn lock_table(&self, _: &TableName) -> Option<String> {
        None
    }

    fn delete_returning(&self, table: &TableName, column: &Column, condition: &str) -> String {
        format!("DELETE FROM {} WHERE {condition} RETURNING {}", self.table(table), self.read(column))
    }

    fn identity_insert(&self, _: &TableName, _: bool) -> Option<String> {
        None
    }

    fn call(&self, _: &TableName, _: &[(&str, Value<'_>)]) -> Option<String> {
        None
    }

    fn work_table(&self, name: &str) -> String {
        format!("temp.tidemark_{name}")
    }

    fn work_type(&self, ty: &SqlType) -> SqlType {
        ty.clone()
    }

    fn select_into_work(&self, name: &str, columns: &str, from: &str) -> String {
        format!("CREATE TABLE {} AS SELECT {columns} FROM {from}", self.work_table(name))
    }

    fn index_work(&self, name: &str, column: &str) -> Option<String> {
        Some(format!("CREATE INDEX {}_index ON tidemark_{name} ({column})", self.work_table(name)))
    }

    fn object_named(&self, name: &TableName) -> String {
        format!("sqlite_schema WHERE name = {} COLLATE NOCASE", self.text(&flat_name(name)))
    }

    fn create_schema(&self, _: &str) -> Option<String> {
        None
    }

    fn identity_key(&self) -> &'static str {
        "INTEGER PRIMARY KEY AUTOINCREMENT"
    }

    fn create_index(&self, table: &TableName, name: &str, columns: &str) -> String {
        let name = self.table(&table.with_suffix(&format!(".{name}")));
        format!("CREATE INDEX {name} ON {} ({columns})", self.table(table))
    }

    fn replace_view(&self, name: &TableName, select: &str) -> Vec<String> {
        let name = self.table(name);
        vec![format!("DROP VIEW IF EXISTS {name}"), format!("CREATE VIEW {name} AS\n{select}")]
    }

    fn append_only(&self, table: &TableName) -> Vec<String> {
        let trigger = |event: &str| {
            format!(
                "CREATE TRIGGER {} BEFORE {event} ON {} BEGIN SELECT RAISE(ABORT, {}); END",
                self.table(&table.with_suffix(&format!("_No{event}"))),
                self.table(table),
                self.text(&format!("{table} is append-only")),
            )
        };
        vec![trigger("UPDATE"), trigger("DELETE")]
    }

    fn needs_lake_location(&self) -> bool {
        false
    }

    fn lake_scan(&self, source: &LakeSource<'_>) -> LakeScan {
        let table = self.quote(&format!("LoadManagement.Lake_{}", source.layout.id()));
        let width = source.layout.columns.len();
        LakeScan {
            preparation: vec![format!(
                "CREATE VIRTUAL TABLE IF NOT EXISTS {table} USING {}({width})",
                lake_table::MODULE
            )],
            from: format!(
                "(SELECT f.* {}) f CROSS JOIN {table}(f.Path, f.FileRows, f.FileBytes, f.Digest) r",
                source.files
            ),
            values: (0..width).map(|at| format!("r.c{at}")).collect(),
            is_incomplete: None,
        }
    }
}
