//! The highest delta value that has been loaded. Extraction starts at it, inclusive.

use std::cmp::Ordering;

use crate::Result;
use crate::history::History;
use crate::model::{Column, SqlType, Value};
use crate::warehouse::{Dialect, Session};

/// A table's one or two delta columns, which have one type.
pub struct Delta<'a> {
    pub columns: Vec<&'a Column>,
}

pub type Mark = Option<Value<'static>>;

impl<'a> Delta<'a> {
    pub fn of(history: &'a History) -> Result<Option<Self>> {
        let columns: Vec<&Column> = history
            .table
            .delta_columns()
            .iter()
            .map(|name| history.shape.column(name))
            .collect::<Result<_>>()?;
        Ok((!columns.is_empty()).then_some(Self { columns }))
    }

    fn ty(&self) -> &SqlType {
        &self.columns[0].ty
    }

    /// A column or literal in the form that orders rightly.
    pub fn ordered(&self, dialect: &dyn Dialect, expression: &str) -> String {
        if self.ty().is_date() { dialect.instant(expression) } else { expression.to_owned() }
    }

    /// The greater of a row's delta values that is not NULL.
    pub fn of_row(&self, dialect: &dyn Dialect) -> String {
        match &self
            .columns
            .iter()
            .map(|column| self.ordered(dialect, &dialect.quote(&column.name)))
            .collect::<Vec<_>>()[..]
        {
            [a, b] => format!("CASE WHEN {b} IS NULL OR {a} >= {b} THEN {a} ELSE {b} END"),
            only => only.concat(),
        }
    }

    pub fn parse(&self, text: Option<&str>) -> Result<Mark> {
        let remedy = |error: crate::Error| {
            crate::Error::invalid(format!(
                "the watermark {error}; set it with `tidemark table set --watermark`"
            ))
        };
        text.filter(|text| !text.is_empty())
            .map(|text| Value::parse(text, self.ty()).map_err(remedy))
            .transpose()
    }

    /// No mark is the lowest.
    pub fn compare(&self, a: &Mark, b: &Mark) -> Ordering {
        let instant = |mark: &Mark| mark.as_ref().and_then(Value::instant);
        match self.ty().is_date() {
            true => instant(a).cmp(&instant(b)),
            false => a.partial_cmp(b).unwrap_or(Ordering::Equal),
        }
    }

    pub fn higher(&self, a: Mark, b: Mark) -> Mark {
        std::cmp::max_by(b, a, |b, a| self.compare(b, a))
    }

    /// Among the rows of `table`, which calls itself `s`, that meet `condition`.
    pub async fn highest(&self, session: &mut Session, table: &str, condition: &str) -> Result<Mark> {
        let (dialect, mut highest) = (session.dialect, None);
        for column in &self.columns {
            let value = self.ordered(dialect, &format!("s.{}", dialect.quote(&column.name)));
            let select = format!(
                "{} FROM {table} WHERE {value} IS NOT NULL AND {condition} ORDER BY {value} DESC",
                dialect.read(column)
            );
            // Through text, so that it has the same form as a stored mark.
            let found: Option<String> = session.scalar(dialect.first(1, &select)).await?;
            highest = self.higher(highest, self.parse(found.as_deref())?);
        }
        Ok(highest)
    }

    /// A mark as it is stored.
    pub fn show(&self, mark: &Mark) -> Option<String> {
        mark.as_ref().map(|mark| match (mark, self.ty()) {
            (Value::Float(number), SqlType::Number) => number.to_string(),
            _ => mark.to_string(),
        })
    }
}
