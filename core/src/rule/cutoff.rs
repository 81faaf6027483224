//! A column that a clause compares with the cutoff must be in the cutoff's unit. A number such as
//! 20270104 is below every cutoff, so the newest rows would be purged with the oldest.

use super::clause::{Clause, Unit};
use super::present;
use crate::control::UsedTable;
use crate::model::{Column, Shape, SqlType};
use crate::warehouse::Session;
use crate::{Error, Result};

/// Above every yyyymmdd, and below every Unix time since March 1973.
const LEAST_UNIX_TIME: i64 = 100_000_000;

/// `shape` is that of the history, or of its STAGE table.
pub async fn check_cutoff_unit(session: &mut Session, table: &UsedTable, shape: &Shape) -> Result<()> {
    let (Some(_), Some(clause)) = (table.mode, present(&table.clause)) else { return Ok(()) };
    for (name, unit) in Clause::parse(clause)?.bounded_columns() {
        let Some(column) = shape.find(&name) else { continue };
        let (name, ty) = (&column.name, &column.ty);
        let mismatch = match unit {
            Unit::Date if !ty.is_date() => format!("@cutoff, a date, with {name}, which is {ty}"),
            Unit::UnixSeconds if !is_number(ty) => format!("@cutoff_unix with {name}, which is no number"),
            Unit::UnixSeconds if is_too_small(session, shape, column).await? => {
                format!("@cutoff_unix with {name}, whose values are too small to be seconds since 1970")
            }
            _ => continue,
        };
        return Err(Error::invalid(format!(
            "the clause compares {mismatch}; compare a date with @cutoff, as in \
             CONVERT(date, CAST({name} AS char(8)), 112) < @cutoff for yyyymmdd"
        )));
    }
    Ok(())
}

fn is_number(ty: &SqlType) -> bool {
    ty.decimal_digits().is_some() || matches!(ty, SqlType::Real | SqlType::Float | SqlType::Number)
}

async fn is_too_small(session: &mut Session, shape: &Shape, column: &Column) -> Result<bool> {
    let rows =
        format!("{} WHERE {}", session.dialect.table(&shape.name), session.dialect.quote(&column.name));
    Ok(!session.any(&format!("{rows} >= {LEAST_UNIX_TIME}")).await?
        && session.any(&format!("{rows} > 0")).await?)
}
