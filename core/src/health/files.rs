//! Checks of the lake against the catalogue, by listing alone. `verify` reads the files.

use std::collections::HashMap;

use super::Report;
use crate::Result;
use crate::archive::{binding, survey};
use crate::control::{ArchiveFile, Context, FileState, Finding, Severity, UsedTable, filter};
use crate::lake::Lake;

pub async fn check(context: &Context, tables: &[UsedTable], findings: &mut Vec<Finding>) -> Result<()> {
    let Ok(lake) = context.lake() else { return Ok(()) };
    let tables: HashMap<i64, &UsedTable> = tables.iter().map(|table| (table.id, table)).collect();
    let noteworthy = filter("State IN ('copied', 'purged') OR (State = 'retired' AND Doubt IS NOT NULL)");
    let mut files: Vec<ArchiveFile> = context.session().await?.select(noteworthy).await?;
    files.retain(|file| tables.contains_key(&file.table_id));
    let now = context.now();
    let problems = match problems_by_path(&**lake, &files).await {
        Ok(problems) => problems,
        Err(error) => {
            Report { table: None, now, findings }.add_error("lake", &error);
            return Ok(());
        }
    };
    for file in &files {
        let mut report = Report { table: tables.get(&file.table_id).copied(), now, findings };
        match (file.state, problems.get(&file.path)) {
            (FileState::Purged, Some(problem)) => {
                let remedy = "run `tidemark verify --repair` if it is in retired/, or else undelete it in the storage account";
                report.add(
                    "missing-file",
                    Severity::Error,
                    format!("{problem}, and holds {} purged rows", file.rows),
                    remedy,
                );
            }
            (FileState::Copied, Some(problem)) => {
                report.add("missing-file", Severity::Warning, problem, "the next run makes a fresh copy")
            }
            (FileState::Retired, None) => {
                let message = format!(
                    "trial file {} was retired: {}",
                    file.path,
                    file.doubt.as_deref().unwrap_or_default()
                );
                report.add(
                    "retired-file",
                    Severity::Warning,
                    message,
                    "see whether the table lost rows that it holds, then delete the file",
                );
            }
            _ => {}
        }
    }
    Ok(())
}

async fn problems_by_path(lake: &dyn Lake, files: &[ArchiveFile]) -> Result<HashMap<String, String>> {
    let problems = survey(lake, files).await?;
    if !problems.is_empty() {
        binding::refuse_unowned(lake).await?;
    }
    Ok(problems.into_iter().map(|problem| (problem.path, problem.detail)).collect())
}
