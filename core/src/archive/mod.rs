//! Moving rows to the lake and back.
//!
//! At every instant a row is either live or in a file that the catalogue calls purged. The order of
//! the steps follows from that: a file is catalogued, written, read back, and only then marked
//! purged, in the transaction that deletes its rows.

pub mod binding;
mod copy;
mod facts;
mod preview;
mod proof;
mod purge;
mod restore;
mod retire;
mod staged;
mod successors;
mod trial;
mod verify;
pub mod view;

pub use copy::copy;
pub use preview::{Preview, preview};
pub use purge::purge;
pub use restore::{RestorePlan, plan_restore, restore, restore_files};
pub use staged::Staged;
pub use successors::Successors;
pub use verify::{Problem, ProblemKind, Verification, survey, verify, verify_step};

use crate::control::{ArchiveFile, Job, UsedTable};
use crate::model::{TableName, same_name};
use crate::rule::Rule;
use crate::warehouse::{Dialect, Session};
use crate::{Error, Result};

/// Which tables a run takes. What is left out, or is `ALL`, does not narrow it.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub struct Selection {
    pub source: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
}

impl Selection {
    /// The selected tables that have a rule, or a view to keep up. A name that fits nothing is an
    /// error, never "all".
    pub async fn tables(&self, session: &mut Session) -> Result<Vec<UsedTable>> {
        let mut tables = UsedTable::list(session).await?;
        let mut asked = Vec::new();
        for (what, text) in [("source", &self.source), ("schema", &self.schema), ("table", &self.table)] {
            let Some(text) = text.as_deref().map(str::trim) else { continue };
            let found = match what {
                "source" => tables.iter().filter(|table| same_name(&table.source, text)).cloned().collect(),
                "schema" => {
                    tables.iter().filter(|table| same_name(&table.target_schema, text)).cloned().collect()
                }
                _ => {
                    let matches = TableName::matching(text, tables.clone(), UsedTable::name);
                    Vec::from_iter(crate::control::only(text, matches, UsedTable::name)?)
                }
            };
            if !(found.is_empty() && text == "ALL") {
                asked.push(format!("{what} '{text}'"));
                tables = found;
            }
        }
        let asked = asked.join(" and ");
        if !asked.is_empty() && tables.is_empty() {
            return Err(Error::not_found(format!("no table fits {asked}; see `tidemark table list`")));
        }
        let purged = ArchiveFile::tables_with_purged_rows(session).await?;
        tables.retain(|table| table.mode.is_some() || purged.contains(&table.id));
        if !asked.is_empty() && tables.is_empty() {
            return Err(Error::invalid(format!(
                "archiving is off for {asked}; give it a rule with `tidemark table set TABLE --mode closed --retention 10y`"
            )));
        }
        Ok(tables)
    }
}

fn rule_of(job: &Job, dialect: &dyn Dialect) -> Result<Option<Rule>> {
    Rule::of(&job.table, dialect, job.day())
}
