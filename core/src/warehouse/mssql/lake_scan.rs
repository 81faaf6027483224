//! Reading Parquet from a view, through Azure SQL's data virtualization.

use super::TSql;
use crate::format::{LayoutColumn, Stored};
use crate::model::SqlType;
use crate::warehouse::{Dialect, LakeScan, LakeSource};

const CREDENTIAL: &str = "TidemarkArchiveLake";

/// One for each location, so that none is ever altered under a view that uses it.
fn data_source(location: &str) -> String {
    format!("{CREDENTIAL}_{}", &blake3::hash(location.as_bytes()).to_hex()[..8])
}

impl TSql {
    /// Creates the credential and the data source, if they are not there.
    pub fn lake_access(location: &str) -> Vec<String> {
        let name = data_source(location);
        let is_missing =
            format!("NOT EXISTS (SELECT 1 FROM sys.external_data_sources WHERE name = N'{name}')");
        vec![
            // Only a login with CONTROL sees credentials, so the data source is asked about first.
            format!(
                "IF {is_missing}\n  AND NOT EXISTS (SELECT 1 FROM sys.database_scoped_credentials WHERE name = N'{CREDENTIAL}')\n\
                 CREATE DATABASE SCOPED CREDENTIAL [{CREDENTIAL}] WITH IDENTITY = 'Managed Identity'"
            ),
            format!(
                "IF {is_missing}\nCREATE EXTERNAL DATA SOURCE [{name}] WITH (LOCATION = '{}', CREDENTIAL = [{CREDENTIAL}])",
                location.replace('\'', "''")
            ),
        ]
    }

    pub fn lake_grants(user: &str) -> [String; 2] {
        let user = Self::SQL_SERVER.quote(user);
        [
            format!("GRANT ADMINISTER DATABASE BULK OPERATIONS TO {user}"),
            format!("GRANT REFERENCES ON DATABASE SCOPED CREDENTIAL::[{CREDENTIAL}] TO {user}"),
        ]
    }
}

/// The type under which OPENROWSET is asked for a stored column. Inferred text would be cut.
fn stored_type(column: &LayoutColumn, stored: Stored) -> SqlType {
    match stored {
        Stored::Timestamp | Stored::UtcTimestamp => SqlType::DateTime2(6),
        Stored::Time => SqlType::Time(6),
        Stored::Text if column.ty == SqlType::Guid => SqlType::NVarChar(Some(36)),
        Stored::Text | Stored::Bytes | Stored::Decimal(..) => TSql::plain_type(&column.ty),
        _ => column.ty.clone(),
    }
}

pub fn openrowset(dialect: &TSql, source: &LakeSource<'_>) -> LakeScan {
    let (mut fields, mut values) = (Vec::new(), Vec::new());
    let mut field = |at: usize, ty: SqlType| {
        let name = source.layout.schema.field(at).name();
        let is_regular = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // Binding by name is documented only for regular identifiers.
        let (name, ordinal) = match is_regular {
            true => (dialect.quote(name), String::new()),
            false => (format!("[tidemark_{}]", at + 1), format!(" {}", at + 1)),
        };
        fields.push(format!("{name} {ty}{ordinal}"));
        format!("r.{name}")
    };
    for (at, (column, place)) in source.layout.columns.iter().zip(&source.layout.stored).enumerate() {
        let mut value = field(at, stored_type(column, place.stored));
        if let Some(digit) = place.digit {
            let fine = if place.stored == Stored::Time { SqlType::Time(7) } else { SqlType::DateTime2(7) };
            value = format!(
                "DATEADD(nanosecond, 100 * {}, CAST({value} AS {fine}))",
                field(digit, SqlType::TinyInt)
            );
        }
        if let Some(offset) = place.offset {
            value =
                format!("SWITCHOFFSET(TODATETIMEOFFSET({value}, 0), {})", field(offset, SqlType::SmallInt));
        }
        if column.ty == SqlType::DateTime {
            // Live rows reach a widened column from 1/300 s steps, and so must these.
            value = format!("CAST({value} AS datetime)");
        }
        values.push(value);
    }
    let (name, pattern, files) =
        (data_source(source.location), source.pattern.replace('\'', "''"), source.files);
    // By default up to ten rows that cannot be converted would be left out.
    let scan = |fields: &[String]| {
        format!(
            "OPENROWSET(BULK '{pattern}', DATA_SOURCE = '{name}', FORMAT = 'PARQUET', MAXERRORS = 0)\n  WITH ({}) AS r\n\
             WHERE r.filename() COLLATE DATABASE_DEFAULT IN (SELECT f.FileName {files})",
            fields.join(", ")
        )
    };
    // A pattern matches only the files that are there.
    let is_incomplete =
        format!("(SELECT COUNT_BIG(*) FROM {}) <> (SELECT SUM(f.FileRows) {files})", scan(&fields[..1]));
    LakeScan {
        preparation: TSql::lake_access(source.location),
        from: scan(&fields),
        values,
        is_incomplete: Some(is_incomplete),
    }
}
