//! No test server has OPENROWSET. A view runs with only that call replaced, by a table that holds
//! the stored values of every file that its pattern matches, as Parquet's own row reader gives them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use chrono::DateTime;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use tidemark_core::control::Context;
use tidemark_core::model::Value;
use tidemark_core::warehouse::{Dialect, TSql};

#[derive(Default)]
pub struct StandIn {
    /// By pattern, the files that its table holds.
    tables: Mutex<BTreeMap<String, Vec<String>>>,
}

fn table_of(pattern: &str) -> String {
    format!("dbo.Lake{}", uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, pattern.as_bytes()).simple())
}

fn matches(pattern: &str, path: &str) -> bool {
    let fits = |(pattern, part): (&str, &str)| {
        pattern.strip_prefix('*').map_or(pattern == part, |end| part.ends_with(end))
    };
    pattern.split('/').count() == path.split('/').count() && pattern.split('/').zip(path.split('/')).all(fits)
}

fn bound_name(name: &str, ordinal: usize) -> String {
    match name.trim_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').is_empty()
        && name.as_bytes()[0].is_ascii_alphabetic()
    {
        true => format!("[{name}]"),
        false => format!("[tidemark_{ordinal}]"),
    }
}

fn literal(field: &Field) -> String {
    let time = |micros: i64, format| DateTime::from_timestamp_micros(micros).unwrap().format(format);
    match field {
        Field::Null => "NULL".to_owned(),
        Field::Bool(it) => u8::from(*it).to_string(),
        Field::Float(it) => format!("{:e}", f64::from(*it)),
        Field::Double(it) => format!("{it:e}"),
        Field::Decimal(_) => format!("'{field}'"),
        Field::Str(it) => TSql::SQL_SERVER.text(it),
        Field::Bytes(it) => Value::Bytes(it.data().into()).to_string(),
        Field::Date(days) => format!("'{}'", time(i64::from(*days) * 86_400_000_000, "%F")),
        Field::TimeMicros(it) => format!("'{}'", time(*it, "%T%.6f")),
        Field::TimestampMicros(it) => format!("'{}'", time(*it, "%F %T%.6f")),
        integer => integer.to_string(),
    }
}

impl StandIn {
    /// The statements to run in place of `sql`.
    pub fn rewrite(&self, sql: &str) -> Vec<String> {
        if sql.contains("CREATE DATABASE SCOPED CREDENTIAL") || sql.contains("CREATE EXTERNAL DATA SOURCE") {
            return Vec::new();
        }
        let (mut statements, mut sql) = (Vec::new(), sql.replace("r.filename()", "r.tidemark_file"));
        while let Some((before, call)) = sql.split_once("OPENROWSET(BULK '") {
            let (pattern, rest) = call.split_once('\'').unwrap();
            let (fields, after) = rest.split_once("WITH (").unwrap().1.split_once(") AS r\n").unwrap();
            let table = table_of(pattern);
            // A column that is bound by position has that position in its name too.
            let without_ordinal = |field: &str| match field.rsplit_once(' ') {
                Some((head, ordinal)) if head.starts_with(&format!("[tidemark_{ordinal}]")) => {
                    head.to_owned()
                }
                _ => field.to_owned(),
            };
            let fields = fields.split(", ").map(without_ordinal).collect::<Vec<_>>().join(", ");
            statements.push(format!(
                "IF OBJECT_ID('{table}') IS NULL CREATE TABLE {table} ({fields}, tidemark_file nvarchar(400))"
            ));
            self.tables.lock().unwrap().entry(pattern.to_owned()).or_default();
            sql = format!("{before}{table} AS r\n{after}");
        }
        // A call that only counts names just one column.
        statements.sort_by_key(|create| std::cmp::Reverse(create.len()));
        statements.push(sql);
        statements
    }

    pub async fn fill(&self, context: &Context) {
        let (lake, tables) = (context.lake().unwrap(), self.tables.lock().unwrap().clone());
        for (pattern, held) in tables {
            let mut session = context.warehouse.session().await.unwrap();
            let paths = lake.list("archive").await.unwrap().into_iter().map(|entry| entry.path);
            let (paths, table): (Vec<String>, _) =
                (paths.filter(|path| matches(&pattern, path)).collect(), table_of(&pattern));
            if paths == held
                || session.scalar::<i64>(format!("SELECT OBJECT_ID('{table}')")).await.unwrap().is_none()
            {
                continue;
            }
            let mut statements = vec![format!("DELETE FROM {table}")];
            for path in &paths {
                let reader = SerializedFileReader::new(lake.read(path).await.unwrap().unwrap()).unwrap();
                for row in reader.get_row_iter(None).unwrap() {
                    let (names, values): (Vec<_>, Vec<_>) = row
                        .unwrap()
                        .get_column_iter()
                        .zip(1..)
                        .map(|((name, it), ordinal)| (bound_name(name, ordinal), literal(it)))
                        .unzip();
                    let (names, values, file) =
                        (names.join(", "), values.join(", "), path.rsplit('/').next().unwrap());
                    statements.push(format!(
                        "INSERT INTO {table} ({names}, tidemark_file) VALUES ({values}, '{file}')"
                    ));
                }
            }
            session.batch(&statements.join(";\n")).await.unwrap();
            self.tables.lock().unwrap().insert(pattern, paths);
        }
    }
}
