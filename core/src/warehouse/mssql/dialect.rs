//! T-SQL.

use super::lake_scan;
use crate::model::{Column, SqlType, TableName, Value};
use crate::warehouse::{Catalog, Dialect, LakeScan, LakeSource};

pub struct TSql {
    /// Babelfish speaks T-SQL but lacks `ALTER VIEW` and parts of the catalogue.
    pub(super) babelfish: bool,
}

impl TSql {
    pub const SQL_SERVER: Self = Self { babelfish: false };
    pub(super) const BABELFISH: Self = Self { babelfish: true };

    /// The type, out of a few, that holds every value of `ty`.
    pub(super) fn plain_type(ty: &SqlType) -> SqlType {
        match (ty, ty.text_length(), ty.binary_length(), ty.decimal_digits()) {
            (SqlType::Bit, ..) => SqlType::Bit,
            (SqlType::Real, ..) => SqlType::Float,
            (SqlType::SmallDateTime | SqlType::DateTime, ..) => SqlType::DateTime2(3),
            _ if ty.is_integer() => SqlType::BigInt,
            // tiberius declares longer text as (max), whatever the column is.
            (_, Some(length), ..) => SqlType::NVarChar(length.filter(|length| *length <= 2000)),
            (_, _, Some(length), _) => SqlType::VarBinary(length),
            (.., Some((precision, scale))) => SqlType::Decimal(precision, scale),
            _ => ty.clone(),
        }
    }

    /// tiberius reads money as a float, and knows only some code pages.
    fn decodable(&self, value: String, ty: &SqlType) -> String {
        use SqlType::*;
        match ty {
            Money | SmallMoney | Char(_) | VarChar(_) | Text | NText | Xml | Image | RowVersion => {
                format!("CAST({value} AS {})", Self::plain_type(ty))
            }
            _ => value,
        }
    }
}

/// CONCAT takes at most 254 arguments.
const CONCAT_ARGUMENTS: usize = 90;

impl Dialect for TSql {
    fn catalog(&self) -> &'static dyn Catalog {
        if self.babelfish { &Self::BABELFISH } else { &Self::SQL_SERVER }
    }

    fn quote(&self, name: &str) -> String {
        if name.contains(']') { format!("\"{}\"", name.replace('"', "\"\"")) } else { format!("[{name}]") }
    }

    fn table(&self, name: &TableName) -> String {
        format!("{}.{}", self.quote(&name.schema), self.quote(&name.name))
    }

    fn literal(&self, value: &Value<'_>) -> String {
        // These types read year-first text alike under every language and DATEFORMAT.
        let cast = |ty: &str| format!("CAST('{value}' AS {ty})");
        match value {
            Value::Text(text) => {
                // In a literal, a backslash before a line break would swallow both.
                let text =
                    text.replace('\'', "''").replace("\\\n", "\\' + N'\n").replace("\\\r", "\\' + N'\r");
                format!("N'{text}'")
            }
            Value::Float(number) => format!("{number:e}"),
            Value::Guid(_) => cast("uniqueidentifier"),
            Value::Date(_) => cast("date"),
            Value::Time(_) => cast("time(7)"),
            Value::DateTime(_) => cast("datetime2(7)"),
            Value::DateTimeOffset(..) => cast("datetimeoffset(7)"),
            _ => value.to_string(),
        }
    }

    fn type_name(&self, ty: &SqlType) -> String {
        ty.to_string()
    }

    fn instant(&self, expression: &str) -> String {
        expression.to_owned()
    }

    fn convert(&self, expression: &str, column: &Column) -> String {
        match (&column.ty, column.collation.as_ref().filter(|_| expression != "NULL")) {
            // Style 1 keeps white space.
            (SqlType::Xml, _) => format!("CONVERT(xml, {expression}, 1)"),
            (SqlType::RowVersion, _) => format!("CAST({expression} AS binary(8))"),
            // The collation decides the code page. On anything but Unicode it would itself lose letters.
            (ty, Some(collation)) => {
                let unicode = SqlType::NVarChar(ty.text_length().flatten().filter(|length| *length <= 4000));
                format!("CAST(CAST({expression} AS {unicode}) COLLATE {collation} AS {ty})")
            }
            (ty, None) => format!("CAST({expression} AS {ty})"),
        }
    }

    fn read(&self, column: &Column) -> String {
        self.decodable(self.quote(&column.name), &column.ty)
    }

    fn concat(&self, parts: &[String]) -> String {
        parts.join(" + ")
    }

    fn hash_text(&self, expression: &str, ty: &SqlType) -> String {
        let through = |ty: &str| format!("CAST(CAST({expression} AS {ty}) AS nvarchar(50))");
        match ty {
            // Style 3 gives the 17 digits that tell any two floats apart.
            SqlType::Real | SqlType::Float => {
                format!("CONVERT(nvarchar(50), CAST({expression} AS float), 3)")
            }
            // Left alone, these would be cut to cents or to minutes.
            SqlType::Money | SqlType::SmallMoney => through("decimal(19,4)"),
            SqlType::DateTime | SqlType::SmallDateTime => through("datetime2(3)"),
            _ if ty.text_length().is_some() => format!("CAST({expression} AS nvarchar(max))"),
            _ if ty.binary_length().is_some() => format!(
                "CASE WHEN {expression} IS NOT NULL THEN CAST(CAST(CAST(HASHBYTES('SHA2_256', \
                 CAST({expression} AS varbinary(max))) AS binary(16)) AS uniqueidentifier) AS nvarchar(36)) END"
            ),
            _ => format!("CAST({expression} AS nvarchar(50))"),
        }
    }

    fn length_text(&self, expression: &str) -> String {
        format!("CAST(DATALENGTH({expression}) AS nvarchar(20))")
    }

    fn hash(&self, parts: &[String]) -> String {
        // Without a (max) argument CONCAT cuts its result at 4,000 characters.
        let concat = |parts: &[String]| format!("CONCAT(CAST(N'' AS nvarchar(max)), {})", parts.join(", "));
        // Columns may differ in collation, which CONCAT refuses.
        let collate = if self.babelfish { "" } else { " COLLATE DATABASE_DEFAULT" };
        let parts: Vec<String> = parts.iter().map(|part| format!("({part}){collate}")).collect();
        let groups: Vec<String> = parts.chunks(CONCAT_ARGUMENTS).map(concat).collect();
        // Left as varbinary(8000), it would make every sort and join ask for that much memory a row.
        format!("CAST(HASHBYTES('SHA2_512', {}) AS varbinary(64))", groups.join(" + "))
    }

    fn json_object(&self, members: &[(String, String)]) -> String {
        let members: Vec<String> =
            members.iter().map(|(name, it)| format!("{it} AS {}", self.quote(name))).collect();
        format!("(SELECT {} FOR JSON PATH, WITHOUT_ARRAY_WRAPPER, INCLUDE_NULL_VALUES)", members.join(", "))
    }

    fn zero_or_fail(&self, message: &str) -> String {
        // A view cannot THROW, but a failed conversion quotes its text.
        format!("CAST(COALESCE({message}, N'0') AS int)")
    }

    fn seconds_between(&self, start: &str, end: &str) -> String {
        format!("DATEDIFF(second, {start}, {end})")
    }

    fn count(&self) -> &'static str {
        "COUNT_BIG"
    }

    fn begin(&self) -> &'static str {
        "BEGIN TRANSACTION"
    }

    fn first(&self, rows: usize, select: &str) -> String {
        format!("SELECT TOP ({rows}) {select}")
    }

    fn for_update(&self) -> &'static str {
        " WITH (UPDLOCK)"
    }

    fn lock_table(&self, table: &TableName) -> Option<String> {
        Some(format!("SELECT TOP (1) 1 FROM {} WITH (TABLOCKX, HOLDLOCK)", self.table(table)))
    }

    fn delete_returning(&self, table: &TableName, column: &Column, condition: &str) -> String {
        let value = format!("deleted.{}", self.quote(&column.name));
        // Babelfish takes no CAST in OUTPUT.
        let value = if self.babelfish { value } else { self.decodable(value, &column.ty) };
        format!("DELETE FROM {} OUTPUT {value} WHERE {condition}", self.table(table))
    }

    fn identity_insert(&self, table: &TableName, allowed: bool) -> Option<String> {
        Some(format!("SET IDENTITY_INSERT {} {}", self.table(table), if allowed { "ON" } else { "OFF" }))
    }

    fn call(&self, procedure: &TableName, arguments: &[(&str, Value<'_>)]) -> Option<String> {
        let argument = |(name, value): &(&str, Value<'_>)| match value {
            Value::Null => format!("@{name} = NULL"),
            // EXEC takes constants only, so no CAST.
            value => format!("@{name} = N'{}'", value.to_string().replace('\'', "''")),
        };
        let arguments: Vec<String> = arguments.iter().map(argument).collect();
        Some(format!("EXEC {} {}", self.table(procedure), arguments.join(", ")))
    }

    fn work_table(&self, name: &str) -> String {
        format!("#tidemark_{name}")
    }

    fn work_type(&self, ty: &SqlType) -> SqlType {
        match Self::plain_type(ty) {
            // In a bulk insert tiberius misdeclares these times' scale, and sends a decimal in a length
            // of its own choosing, which Babelfish misreads. As text they arrive exactly.
            SqlType::Time(_) | SqlType::DateTimeOffset(_) | SqlType::Decimal(..) => {
                SqlType::NVarChar(Some(50))
            }
            plain => plain,
        }
    }

    fn select_into_work(&self, name: &str, columns: &str, from: &str) -> String {
        format!("SELECT {columns} INTO {} FROM {from}", self.work_table(name))
    }

    fn index_work(&self, name: &str, column: &str) -> Option<String> {
        // SQL Server makes statistics of a work table by itself, and then joins it by hashing.
        self.babelfish.then(|| format!("CREATE INDEX IX_{column} ON {} ({column})", self.work_table(name)))
    }

    fn object_named(&self, name: &TableName) -> String {
        format!("(SELECT OBJECT_ID({}) AS id) o WHERE o.id IS NOT NULL", self.text(&self.table(name)))
    }

    fn create_schema(&self, schema: &str) -> Option<String> {
        // Owned by dbo whoever runs this, so that views and procedures can chain to dbo's tables.
        let create = self.text(&format!("CREATE SCHEMA {} AUTHORIZATION dbo", self.quote(schema)));
        Some(format!("IF SCHEMA_ID({}) IS NULL EXEC({create})", self.text(schema)))
    }

    fn identity_key(&self) -> &'static str {
        "bigint IDENTITY(1, 1) NOT NULL PRIMARY KEY"
    }

    fn create_index(&self, table: &TableName, name: &str, columns: &str) -> String {
        format!("CREATE INDEX {} ON {} ({columns})", self.quote(name), self.table(table))
    }

    fn replace_view(&self, name: &TableName, select: &str) -> Vec<String> {
        let name = self.table(name);
        match self.babelfish {
            true => vec![format!("DROP VIEW IF EXISTS {name}"), format!("CREATE VIEW {name} AS\n{select}")],
            false => vec![format!("CREATE OR ALTER VIEW {name} AS\n{select}")],
        }
    }

    fn append_only(&self, table: &TableName) -> Vec<String> {
        vec![format!(
            "CREATE TRIGGER {} ON {} INSTEAD OF UPDATE, DELETE AS\nBEGIN\n  THROW 50000, {}, 1;\nEND",
            self.table(&table.with_suffix("_AppendOnly")),
            self.table(table),
            self.text(&format!("{table} is append-only")),
        )]
    }

    fn needs_lake_location(&self) -> bool {
        true
    }

    fn lake_scan(&self, source: &LakeSource<'_>) -> LakeScan {
        lake_scan::openrowset(self, source)
    }
}
