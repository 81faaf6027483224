//! Where the databases' SQL differs. Every function here only builds text.

use super::Catalog;
use crate::format::Layout;
use crate::model::{Column, SqlType, TableName, Value};

/// The purged files of one layout, as a view should read them.
pub struct LakeSource<'a> {
    /// The `ArchiveLakeLocation` setting.
    pub location: &'a str,
    /// Matches the files' paths, and may match other files too.
    pub pattern: &'a str,
    pub layout: &'a Layout,
    /// `FROM … WHERE …` over the catalogue rows of the files, which it calls `f`.
    pub files: &'a str,
}

pub struct LakeScan {
    /// Statements that create what the scan needs, if it is not there.
    pub preparation: Vec<String>,
    /// What follows `FROM`.
    pub from: String,
    /// An expression for each column of the layout.
    pub values: Vec<String>,
    /// A condition that holds if a file is gone, where the scan would not fail by itself.
    pub is_incomplete: Option<String>,
}

pub trait Dialect: Send + Sync {
    fn catalog(&self) -> &'static dyn Catalog;

    // Names and values

    fn quote(&self, name: &str) -> String;
    fn table(&self, name: &TableName) -> String;
    fn literal(&self, value: &Value<'_>) -> String;
    fn type_name(&self, ty: &SqlType) -> String;

    fn text(&self, text: &str) -> String {
        self.literal(&Value::Text(text.into()))
    }

    fn quote_all(&self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.quote(&column.name)).collect::<Vec<_>>().join(", ")
    }

    // Expressions

    /// A date in the form that compares rightly with other dates and with date literals.
    fn instant(&self, expression: &str) -> String;
    /// An expression as a value of `column`'s type, which must hold it.
    fn convert(&self, expression: &str, column: &Column) -> String;
    /// A column in the form that the driver decodes exactly.
    fn read(&self, column: &Column) -> String;
    fn concat(&self, parts: &[String]) -> String;
    /// Text that differs for any two values of the type, and is NULL for NULL.
    fn hash_text(&self, expression: &str, ty: &SqlType) -> String;
    /// A number that grows with a text's length, as text.
    fn length_text(&self, expression: &str) -> String;
    /// SHA-512 of the concatenation of `parts`, of which NULLs count as empty.
    fn hash(&self, parts: &[String]) -> String;
    fn json_object(&self, members: &[(String, String)]) -> String;
    /// 0 where `message` is NULL. Otherwise the statement fails, showing the message.
    fn zero_or_fail(&self, message: &str) -> String;
    fn seconds_between(&self, start: &str, end: &str) -> String;
    /// The aggregate that counts beyond 2^31.
    fn count(&self) -> &'static str;

    /// `expression`, a value of the column `from`, as one of `to`.
    fn carry(&self, expression: &str, from: &Column, to: &Column) -> String {
        // Typed xml cannot leave its database, and work tables lie in another.
        match from.ty == to.ty && from.collation == to.collation && to.ty != SqlType::Xml {
            true => expression.to_owned(),
            false => self.convert(expression, to),
        }
    }

    fn read_all(&self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.read(column)).collect::<Vec<_>>().join(", ")
    }

    // Statements

    fn begin(&self) -> &'static str;
    /// `SELECT {select}`, cut to its first rows.
    fn first(&self, rows: usize, select: &str) -> String;
    /// Follows a table's name: the rows read stay locked until the transaction ends.
    fn for_update(&self) -> &'static str;
    /// Keeps every other writer out of a table until the transaction ends.
    fn lock_table(&self, table: &TableName) -> Option<String>;
    fn delete_returning(&self, table: &TableName, column: &Column, condition: &str) -> String;
    /// Lets an INSERT give a table's identity column its values, or no longer.
    fn identity_insert(&self, table: &TableName, allowed: bool) -> Option<String>;
    /// `None` where the database has no stored procedures.
    fn call(&self, procedure: &TableName, arguments: &[(&str, Value<'_>)]) -> Option<String>;

    // Work tables, which only their connection sees

    fn work_table(&self, name: &str) -> String;
    fn work_type(&self, ty: &SqlType) -> SqlType;
    fn select_into_work(&self, name: &str, columns: &str, from: &str) -> String;
    /// Needed where the database would otherwise join by nested scans.
    fn index_work(&self, name: &str, column: &str) -> Option<String>;

    // Definitions

    /// What follows `FROM` to give one row if an object has this name.
    fn object_named(&self, name: &TableName) -> String;
    fn create_schema(&self, schema: &str) -> Option<String>;
    /// The type and constraints of a generated key whose numbers are never used twice.
    fn identity_key(&self) -> &'static str;
    fn create_index(&self, table: &TableName, name: &str, columns: &str) -> String;
    /// Creates or replaces a view, and keeps the grants on it.
    fn replace_view(&self, name: &TableName, select: &str) -> Vec<String>;
    fn append_only(&self, table: &TableName) -> Vec<String>;
    /// Whether [`Self::lake_scan`] needs the `ArchiveLakeLocation` setting.
    fn needs_lake_location(&self) -> bool;
    fn lake_scan(&self, source: &LakeSource<'_>) -> LakeScan;
}
