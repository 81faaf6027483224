use super::{SqlType, TableName, same_name};
use crate::{Error, Result};

/// A column as the database's own catalogue describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub ty: SqlType,
    /// Survives a rename, where the database has such an id.
    pub id: Option<i64>,
    pub nullable: bool,
    pub identity: bool,
    pub computed: bool,
    pub collation: Option<String>,
    /// Of `char`, `varchar` and `text`.
    pub code_page: Option<i64>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        let name = name.into();
        Self {
            name,
            ty,
            id: None,
            nullable: true,
            identity: false,
            computed: false,
            collation: None,
            code_page: None,
        }
    }

    pub fn required(self) -> Self {
        Self { nullable: false, ..self }
    }

    /// Whether it has every letter of a column of another code page. The server would turn one that
    /// it lacks into `?` without a word.
    pub fn holds_letters(&self, ty: &SqlType, code_page: Option<i64>) -> bool {
        const UTF_8: i64 = 65_001;
        match (self.code_page, code_page) {
            (Some(own), Some(other)) if own != other => {
                // A letter of one byte takes up to three in UTF-8.
                let (room, length) = (self.ty.text_length().flatten(), ty.text_length().flatten());
                own == UTF_8 && room.is_none_or(|room| length.is_some_and(|length| room >= 3 * length))
            }
            _ => true,
        }
    }

    /// Whether an INSERT may give it a value.
    pub fn is_writable(&self) -> bool {
        !self.computed && self.ty != SqlType::RowVersion
    }
}

/// A table as the database's own catalogue describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub name: TableName,
    /// Changes when the table is dropped and made anew, which renumbers its column ids.
    pub incarnation: Option<String>,
    pub columns: Vec<Column>,
}

impl Shape {
    pub fn find(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| same_name(&column.name, name.trim())))
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        self.find(name).ok_or_else(|| {
            let names: Vec<&str> = self.columns.iter().take(30).map(|c| c.name.as_str()).collect();
            let more = if self.columns.len() > names.len() { ", …" } else { "" };
            let names = names.join(", ");
            Error::invalid(format!("{} has no column '{name}'; use one of {names}{more}", self.name))
        })
    }

    /// `role` says what the column is wanted for.
    pub fn date_column(&self, name: &str, role: &str) -> Result<&Column> {
        let column = self.column(name)?;
        if column.ty.is_date() {
            return Ok(column);
        }
        Err(Error::invalid(format!(
            "{role} must be a date, but {} of {} is {}; name a column declared as a date or datetime",
            column.name, self.name, column.ty
        )))
    }
}
