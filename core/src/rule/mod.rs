//! The archiving rule: one value, with a literal cutoff, that copy, purge and load all use.

pub mod admitted;
mod block;
mod clause;
mod cutoff;
mod retention;

use chrono::NaiveDate;

pub use block::{Block, remember, rename_in_memory, unblock};
pub use clause::{Clause, rename_column};
pub use cutoff::check_cutoff_unit;
pub use retention::Retention;

use crate::control::{Mode, UsedTable};
use crate::history::{History, Versions, no_versions};
use crate::warehouse::{Dialect, Session};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub mode: Mode,
    pub cutoff: Option<NaiveDate>,
    /// Its columns are unqualified, so that it applies to STAGE as it does to history.
    pub condition: String,
    /// Stands for the rule without its cutoff. Of two rules with one key, the later cutoff covers the other.
    pub key: String,
}

fn short_digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

fn present(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

impl Rule {
    /// `None` while archiving is off. The cutoff is the start of `today` minus the retention.
    pub fn of(table: &UsedTable, dialect: &dyn Dialect, today: NaiveDate) -> Result<Option<Self>> {
        let Some(mode) = table.mode else { return Ok(None) };
        let clause = present(&table.clause).map(Clause::parse).transpose()?;
        let column = present(&table.column).filter(|_| mode == Mode::Business && clause.is_none());
        if mode == Mode::Business && column.is_none() && clause.is_none() {
            return Err(Error::invalid(
                "BUSINESS archiving needs a date to go by; give --column C or --clause SQL",
            ));
        }
        let cutoff = match Retention::of(table) {
            _ if clause.as_ref().is_some_and(|clause| !clause.has_cutoff()) => None,
            Some(retention) => Some(retention.cutoff(today)?),
            None => {
                return Err(Error::invalid("archiving needs a retention; give one such as --retention 10y"));
            }
        };
        let day = cutoff.unwrap_or(today);
        let clause_sql = clause.as_ref().map(|clause| format!("({})", clause.to_sql(dialect, day)));
        let versions = || Versions::of(table, dialect).ok_or_else(|| no_versions(table, "CLOSED archiving"));
        let condition = match (mode, clause_sql) {
            (Mode::Closed, None) => versions()?.ended_before("", day),
            // A version that ends in the future is still in force.
            (Mode::Closed, Some(clause)) => {
                format!("{} AND {clause}", versions()?.ended_before("", today + chrono::Days::new(1)))
            }
            (Mode::Business, Some(clause)) => clause,
            (Mode::Business, None) => {
                format!(
                    "{} < {}",
                    dialect.instant(&dialect.quote(column.unwrap_or_default())),
                    dialect.literal(&day.into())
                )
            }
        };
        let key = short_digest(&format!(
            "{mode} {column:?} {:?} {:?}",
            clause.map(|clause| clause.to_sql(dialect, NaiveDate::default())),
            table.mapping()
        ));
        Ok(Some(Self { mode, cutoff, condition, key }))
    }

    /// Every check that must pass before rows are moved.
    pub async fn check_on_rows(session: &mut Session, history: &History) -> Result<()> {
        Self::check(history)?;
        check_cutoff_unit(session, &history.table, &history.shape).await
    }

    /// The checks that need the table's columns.
    pub fn check(history: &History) -> Result<()> {
        Self::check_columns(history).and_then(|()| Self::check_age(history))
    }

    /// A retention beside a clause that tests no date would be ignored, and new rows would be purged.
    fn check_age(history: &History) -> Result<()> {
        let table = &history.table;
        let (Some(_), Some(clause), Some(retention)) =
            (table.mode, present(&table.clause), Retention::of(table))
        else {
            return Ok(());
        };
        let clause = Clause::parse(clause)?;
        let is_date =
            |(name, _): &(String, bool)| history.shape.find(name).is_some_and(|column| column.ty.is_date());
        if clause.has_cutoff() || clause.names().iter().any(is_date) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the clause replaces the date test and has none of its own, so the retention of {retention} would keep \
             nothing; add a test such as `AND {} < @cutoff`, or pass --retention '' to move rows of any age",
            table
                .column
                .as_ref()
                .or(table.valid_to.as_ref().filter(|_| table.mode == Some(Mode::Closed)))
                .map_or("OrderDate", String::as_str)
        )))
    }

    pub fn check_columns(history: &History) -> Result<()> {
        let table = &history.table;
        let refuse_framework =
            |name: &str| match table.mode == Some(Mode::Business) && history.is_framework(name) {
                true => Err(Error::invalid(format!(
                    "a BUSINESS rule cannot use the framework column {name}, because loads test the rule on \
                 STAGE, which lacks it; use a data column, or --mode closed"
                ))),
                false => Ok(()),
            };
        match (table.mode, present(&table.clause), present(&table.column)) {
            (Some(Mode::Business), Some(clause), _) => {
                Clause::parse(clause)?.plain_names()?.iter().try_for_each(|name| refuse_framework(name))
            }
            (Some(Mode::Business), None, Some(column)) => {
                refuse_framework(&history.shape.date_column(column, "the archiving column")?.name)
            }
            _ => Ok(()),
        }
    }

    /// `FROM … WHERE …`, as `vwExtractor` shows it.
    pub fn script(&self, table: &UsedTable, dialect: &dyn Dialect) -> String {
        format!("FROM {}", self.rows_of(table, dialect))
    }

    /// What follows `FROM` to give the matching rows.
    pub fn rows_of(&self, table: &UsedTable, dialect: &dyn Dialect) -> String {
        format!("{} WHERE {}", dialect.table(&table.name()), self.condition)
    }

    /// A filter for the extractor that leaves at the source what a load would block anyway.
    pub fn suggested_load_filter(&self, table: &UsedTable, dialect: &dyn Dialect) -> Option<String> {
        match (self.mode, present(&table.clause), present(&table.column), self.cutoff) {
            (Mode::Closed, ..) => None,
            (_, None, Some(column), Some(cutoff)) => {
                let column = dialect.quote(column);
                Some(format!("{column} >= '{cutoff}' OR {column} IS NULL"))
            }
            _ => Some(format!("CASE WHEN {} THEN 1 ELSE 0 END = 0", self.condition)),
        }
    }
}
