//! Which column of an older file is which column of today's table.

use std::collections::BTreeMap;

use super::Layout;
use crate::model::{Shape, same_name};
use crate::{Error, Result};

/// What the user has said of columns that are gone: the new name, or empty for a dropped one.
pub type Renames = BTreeMap<String, String>;

/// For each live column, its position in `layout`, or `None` if it was added since.
pub fn map_columns(layout: &Layout, live: &Shape, renames: &Renames) -> Result<Vec<Option<usize>>> {
    let has_ids = layout.incarnation.is_some() && layout.incarnation == live.incarnation;
    let said = |old: &str| renames.iter().find(|(from, _)| same_name(from, old)).map(|(_, to)| to);
    let mut sources = vec![None; live.columns.len()];
    let mut unmatched: Vec<usize> = (0..layout.columns.len()).collect();
    // A file that has both names was written after the rename, and its old name is another column.
    let renamed = |old: usize| said(&layout.columns[old].name).filter(|to| layout.position(to).is_err());
    let tests: [&dyn Fn(usize, usize) -> bool; 4] = [
        &|old, new| has_ids && layout.columns[old].id == live.columns[new].id,
        &|old, new| renamed(old).is_some_and(|to| same_name(to, &live.columns[new].name)),
        &|old, new| layout.columns[old].name == live.columns[new].name,
        &|old, new| same_name(&layout.columns[old].name, &live.columns[new].name),
    ];
    for is_same in tests {
        unmatched.retain(|&old| {
            let new = (0..sources.len()).find(|&new| sources[new].is_none() && is_same(old, new));
            new.inspect(|new| sources[*new] = Some(old)).is_none()
        });
    }
    for (column, source) in live.columns.iter().zip(&sources) {
        if let Some(old) = source.map(|at| &layout.columns[at]) {
            if !column.ty.holds(&old.ty) {
                return Err(Error::failed(format!(
                    "column {} of {} is now {}, which cannot hold its archived {} values; widen it again",
                    column.name, live.name, column.ty, old.ty
                )));
            }
            if !column.holds_letters(&old.ty, old.code_page) {
                return Err(Error::failed(format!(
                    "column {} of {} now has another code page than its archived values, so letters could be lost; \
                     make it nvarchar, or give it its former collation",
                    column.name, live.name
                )));
            }
            continue;
        }
        // Without column ids, a rename looks just like one column dropped and another added.
        let mut gone = unmatched.iter().map(|at| &layout.columns[*at]);
        let unexplained = |name: &str| said(name).is_none_or(|to| !to.is_empty());
        if let Some(old) = gone.find(|old| !has_ids && unexplained(&old.name) && column.ty.holds(&old.ty)) {
            let (table, old, new) = (&live.name, &old.name, &column.name);
            return Err(Error::failed(format!(
                "archived column {old} is gone from {table} and {new} is new; say which happened with \
                 `tidemark table set {table} --renamed {old}={new}`, or `--renamed {old}=` if it was dropped"
            )));
        }
    }
    Ok(sources)
}
