//! Follows a renamed column through a table's options, its hashes and its rules.

use super::TableChange;
use super::change::unquoted;
use crate::control::UsedTable;
use crate::model::same_name;
use crate::rule::rename_column;
use crate::{Error, Result};

impl TableChange {
    /// Each old name with its new one, which is empty for a dropped column. What the table already
    /// knows is left out, so that a config file can be applied twice.
    pub(super) fn new_renames(&self, table: &UsedTable) -> Result<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        for pair in self.renamed.iter().flatten() {
            let wrong = || Error::invalid(format!("write --renamed as OLD=NEW, not '{pair}'"));
            let (old, new) = pair.split_once('=').ok_or_else(wrong)?;
            pairs.push((unquoted(old), unquoted(new)));
        }
        pairs.retain(|(old, new)| table.renames.get(old) != Some(new));
        Ok(pairs)
    }

    pub(super) fn apply_renames(&self, table: &mut UsedTable) -> Result<()> {
        for (old, new) in self.new_renames(table)? {
            table.renames.values_mut().filter(|to| same_name(to, &old)).for_each(|to| to.clone_from(&new));
            if !new.is_empty() {
                follow(table, &old, &new);
            }
            table.renames.insert(old, new);
        }
        Ok(())
    }
}

fn follow(table: &mut UsedTable, old: &str, new: &str) {
    let hashed_as = table.hash_name(old);
    table.hash_names.remove(&old.to_lowercase());
    table.hash_names.entry(new.to_lowercase()).or_insert(hashed_as);

    let mut delta: Vec<String> = table.delta_columns().into_iter().map(str::to_owned).collect();
    let optional = [&mut table.valid_from, &mut table.valid_to, &mut table.current_flag, &mut table.column];
    let names = optional.into_iter().flatten().chain(table.key.iter_mut()).chain(&mut delta);
    names
        .chain([&mut table.row_id])
        .filter(|name| same_name(name, old))
        .for_each(|name| *name = new.to_owned());
    table.delta_column = (!delta.is_empty()).then(|| delta.join(","));
    table.clause = table.clause.as_ref().map(|clause| rename_column(clause, old, new));
}
