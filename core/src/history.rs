//! A user's table as a history: which column plays which part, and what open and closed mean.

use chrono::NaiveDate;

use crate::clock::Timestamp;
use crate::control::{LoadType, UsedTable};
use crate::format::Rows;
use crate::model::{Column, Shape, Value, same_name};
use crate::warehouse::{Dialect, Session};
use crate::{Error, Result};

pub const VALID_FROM: &str = "ETL_Date";
pub const VALID_TO: &str = "ETL_EndDate";
pub const CURRENT_FLAG: &str = "IsCurrent";
pub const KEY_HASH: &str = "KeyHash";
pub const ROW_HASH: &str = "RowHash";
pub const CHANGE_KIND: &str = "Delta";
pub const OPEN_VALUE: &str = "2999-01-01 00:00:00";

/// Any end from here on is a sentinel. `smalldatetime` goes no further than this year.
pub const FAR_FUTURE: NaiveDate = NaiveDate::from_ymd_opt(2079, 1, 1).expect("a date");

pub fn default_row_id(table: &str) -> String {
    format!("{}_RowID", table.replace(|c: char| !c.is_alphanumeric(), ""))
}

/// SQL for the state of a version. `row` is empty, or an alias with its dot.
pub struct Versions<'a> {
    dialect: &'a dyn Dialect,
    from: &'a str,
    to: &'a str,
    flag: Option<&'a str>,
    /// A sentinel that lies in the past, as some warehouses have.
    early_sentinel: Option<Timestamp>,
}

impl<'a> Versions<'a> {
    pub fn of(table: &'a UsedTable, dialect: &'a dyn Dialect) -> Option<Self> {
        let (from, to) = (table.valid_from.as_deref()?, table.valid_to.as_deref()?);
        Some(Self {
            dialect,
            from,
            to,
            flag: table.current_flag.as_deref(),
            early_sentinel: early_sentinel(table),
        })
    }

    pub fn start(&self, row: &str) -> String {
        self.dialect.instant(&format!("{row}{}", self.dialect.quote(self.from)))
    }

    pub fn end(&self, row: &str) -> String {
        self.dialect.instant(&format!("{row}{}", self.dialect.quote(self.to)))
    }

    pub fn is_current(&self, row: &str) -> String {
        if let Some(flag) = self.flag {
            return format!("{row}{} = 1", self.dialect.quote(flag));
        }
        let end = self.end(row);
        let early = self.early_sentinel.map(|at| format!(" OR {end} = {}", self.dialect.literal(&at.into())));
        format!(
            "({end} IS NULL OR {end} >= {}{})",
            self.dialect.literal(&FAR_FUTURE.into()),
            early.unwrap_or_default()
        )
    }

    /// Not current, and ended before `bound`.
    pub fn ended_before(&self, row: &str, bound: NaiveDate) -> String {
        format!(
            "{} AND {} < {}",
            self.is_not_current(row),
            self.end(row),
            self.dialect.literal(&bound.into())
        )
    }

    /// Use it together with an upper bound on the end, which rules out the usual sentinels.
    pub fn is_not_current(&self, row: &str) -> String {
        match self.flag {
            Some(flag) => format!("{row}{} = 0", self.dialect.quote(flag)),
            // An end before the start may be a sentinel that nobody declared.
            None => format!("{} >= {} AND NOT {}", self.end(row), self.start(row), self.is_current(row)),
        }
    }
}

fn early_sentinel(table: &UsedTable) -> Option<Timestamp> {
    Value::from(table.open_value.clone()).instant().filter(|at| at.date_naive() < FAR_FUTURE)
}

/// Positions in the table's columns.
#[derive(Debug, Clone, Copy)]
pub struct Validity {
    pub from: usize,
    pub to: usize,
    pub flag: Option<usize>,
    early_sentinel: Option<Timestamp>,
}

impl Validity {
    /// As [`Versions::is_current`], for values in hand.
    pub fn is_current(&self, end: &Value<'_>, flag: Option<&Value<'_>>) -> bool {
        match flag {
            Some(flag) => matches!(flag, Value::Bool(true) | Value::Int(1)),
            None => end
                .instant()
                .is_none_or(|end| end.date_naive() >= FAR_FUTURE || Some(end) == self.early_sentinel),
        }
    }

    /// Of a batch that has the table's own columns.
    pub fn is_current_row(&self, rows: &Rows, row: usize) -> bool {
        self.is_current(&rows.value(row, self.to), self.flag.map(|at| rows.value(row, at)).as_ref())
    }
}

/// A table's configuration, checked against its columns.
#[derive(Debug, Clone)]
pub struct History {
    pub table: UsedTable,
    pub shape: Shape,
    pub row_id: usize,
    pub validity: Option<Validity>,
    /// What the versions of one thing share. Empty where versions do not follow one another.
    pub key: Vec<usize>,
}

impl History {
    pub async fn read(session: &mut Session, table: &UsedTable) -> Result<Self> {
        Self::new(table, session.shape(&table.name()).await?)
    }

    pub fn new(table: &UsedTable, shape: Shape) -> Result<Self> {
        let at = |name: &str, option: &str| {
            let column =
                shape.column(name).map_err(|error| Error::invalid(format!("{error} for {option}")))?;
            Ok::<_, Error>(shape.columns.iter().position(|other| other == column).unwrap_or_default())
        };
        let validity = match (&table.valid_from, &table.valid_to) {
            (Some(from), Some(to)) => Some(Validity {
                from: at(from, "--valid-from")?,
                to: at(to, "--valid-to")?,
                flag: table.current_flag.as_ref().map(|flag| at(flag, "--current-flag")).transpose()?,
                early_sentinel: early_sentinel(table),
            }),
            _ => None,
        };
        let key = match shape.find(KEY_HASH) {
            _ if validity.is_none() || table.load_type == LoadType::Additional => Vec::new(),
            Some(hash) => vec![at(&hash.name, "--key")?],
            None => table.key.iter().map(|name| at(name, "--key")).collect::<Result<_>>()?,
        };
        Ok(Self { table: table.clone(), row_id: at(&table.row_id, "--row-id")?, validity, key, shape })
    }

    pub fn column(&self, at: usize) -> &Column {
        &self.shape.columns[at]
    }

    pub fn row_id(&self) -> &Column {
        self.column(self.row_id)
    }

    /// Whether a column belongs to the versioning, and so not to the source's data.
    pub fn is_framework(&self, name: &str) -> bool {
        let table = &self.table;
        let mapped = [&table.valid_from, &table.valid_to, &table.current_flag].into_iter().flatten();
        let has_hashes = self.shape.find(KEY_HASH).is_some();
        let usual = [KEY_HASH, ROW_HASH, CHANGE_KIND].into_iter().filter(|_| has_hashes);
        // A fact table's row id is one of its source's columns.
        let row_id = self.validity.map(|_| table.row_id.as_str());
        mapped.map(String::as_str).chain(usual).chain(row_id).any(|framework| same_name(framework, name))
    }

    /// `what` names the operation that cannot do without versions.
    pub fn versions<'a>(&'a self, dialect: &'a dyn Dialect, what: &str) -> Result<(Validity, Versions<'a>)> {
        self.validity.zip(Versions::of(&self.table, dialect)).ok_or_else(|| no_versions(&self.table, what))
    }

    /// The SET list that ends a version at `end`, or reopens it.
    pub fn set_end(&self, dialect: &dyn Dialect, validity: Validity, end: Option<&str>) -> String {
        let flag = validity
            .flag
            .map(|at| format!(", {} = {}", dialect.quote(&self.column(at).name), u8::from(end.is_none())));
        let end = end.map_or_else(|| self.open_end(dialect, validity), str::to_owned);
        format!("{} = {end}{}", dialect.quote(&self.column(validity.to).name), flag.unwrap_or_default())
    }

    /// What valid-to holds in an open version.
    pub fn open_end(&self, dialect: &dyn Dialect, validity: Validity) -> String {
        let column = self.column(validity.to);
        let value = self.table.open_value.as_ref().and_then(|text| Value::parse(text, &column.ty).ok());
        dialect.convert(&dialect.literal(&value.unwrap_or(Value::Null)), column)
    }
}

pub fn no_versions(table: &UsedTable, what: &str) -> Error {
    let name = table.name();
    Error::invalid(format!(
        "{what} needs to know when a version of {name} begins and ends; name those columns with \
         `tidemark table set {name} --valid-from C --valid-to C`"
    ))
}

/// A value in the very type of its column, so that it compares as the column's own values do.
pub fn typed_literal(dialect: &dyn Dialect, value: &Value<'_>, column: &Column) -> String {
    dialect.convert(&dialect.literal(value), column)
}
