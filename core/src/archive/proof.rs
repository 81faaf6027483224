//! Deletes a file's rows only where they equal, value for value, what was read back from the lake.

use std::cmp::Ordering;

use crate::format::Rows;
use crate::history::{History, typed_literal};
use crate::model::Value;
use crate::rule::Rule;
use crate::warehouse::Session;
use crate::{Error, Result};

/// Walks one file's range of row ids, inside the caller's transaction.
pub struct Proof<'a> {
    history: &'a History,
    rule: &'a Rule,
    /// The last id proven, as SQL.
    after: Option<String>,
}

/// The table does not hold what the file does. The caller must roll back.
pub struct Difference(pub String);

impl<'a> Proof<'a> {
    pub fn new(history: &'a History, rule: &'a Rule) -> Self {
        Self { history, rule, after: None }
    }

    /// Takes the file's next batch.
    pub async fn delete(&mut self, session: &mut Session, archived: &Rows) -> Result<Option<Difference>> {
        let (dialect, history, row_id) = (session.dialect, self.history, self.history.row_id());
        let table = dialect.table(&history.shape.name);
        let id = format!("{table}.{}", dialect.quote(&row_id.name));
        let id_at = |row: usize| archived.value(row, history.row_id);
        let (first, last) = (
            typed_literal(dialect, &id_at(0), row_id),
            typed_literal(dialect, &id_at(archived.len() - 1), row_id),
        );
        let from =
            self.after.replace(last.clone()).map_or(format!(">= {first}"), |after| format!("> {after}"));
        let range = format!("{id} {from} AND {id} <= {last} AND {}", self.rule.condition);

        // Locked as they are read, so that they are still these values when they are deleted.
        let columns = dialect.read_all(&history.shape.columns);
        let select =
            format!("SELECT {columns} FROM {table}{} WHERE {range} ORDER BY {id}", dialect.for_update());
        let (mut seen, mut difference) = (0, None);
        let compare = |live: Rows| {
            if difference.is_none() && seen + live.len() <= archived.len() {
                difference = archived
                    .slice(seen, live.len())
                    .first_difference(&live)
                    .map(|(row, column)| (seen + row, column));
            }
            seen += live.len();
            Ok(())
        };
        session.for_each(&select, archived.layout().clone(), compare).await?;
        let between = || format!("with {} from {} to {}", row_id.name, id_at(0), id_at(archived.len() - 1));
        if seen != archived.len() {
            return Ok(Some(Difference(format!(
                "{seen} rows {} match the rule, and the file has {}",
                between(),
                archived.len()
            ))));
        }
        if let Some((row, column)) = difference {
            let column = &history.column(column).name;
            return Ok(Some(Difference(format!(
                "{column} of the row with {} {} is not what the file holds",
                row_id.name,
                id_at(row)
            ))));
        }

        // The locks do not stop a new row, or a change in a table that the clause looks at.
        let deleted = session.query(dialect.delete_returning(&history.shape.name, row_id, &range)).await?;
        let deleted = sorted(deleted.into_iter().flat_map(|row| row.values).collect())?;
        let is_same = deleted == sorted((0..archived.len()).map(id_at).collect())?;
        Ok((!is_same)
            .then(|| Difference(format!("the rows {} changed while they were being deleted", between()))))
    }
}

fn sorted(mut ids: Vec<Value<'_>>) -> Result<Vec<Value<'_>>> {
    ids.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    match ids.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::failed(format!(
            "two rows have the row id {}; give every row an id of its own",
            pair[0]
        ))),
        None => Ok(ids),
    }
}
