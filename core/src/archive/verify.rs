//! Holds the lake against the catalogue.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::binding;
use crate::control::{
    ArchiveFile, Context, FileState, Job, Outcome, Rollback, StepLog, UsedTable, all, filter,
};
use crate::format::{FileReader, FileSeal};
use crate::lake::{Lake, path};
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProblemKind {
    Missing,
    Damaged,
    /// In the archive's folders, but not in the catalogue.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub path: String,
    pub detail: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub files: i64,
    pub rows: i64,
    pub problems: Vec<Problem>,
    /// Files that were brought back from `retired/`.
    pub repaired: Vec<String>,
}

/// The quick look: which of `files` are absent or have another size. It reads none of them.
pub async fn survey(lake: &dyn Lake, files: &[ArchiveFile]) -> Result<Vec<Problem>> {
    // `archive/<Source>/<TargetSchema>/<Target>`, or just `archive` when many tables are asked about.
    let folder_of = |depth: usize| {
        move |file: &ArchiveFile| file.path.split('/').take(depth).collect::<Vec<_>>().join("/")
    };
    let mut folders: BTreeSet<String> = files.iter().map(folder_of(4)).collect();
    if folders.len() > 4 {
        folders = files.iter().map(folder_of(1)).collect();
    }
    let mut sizes = BTreeMap::new();
    for folder in folders {
        sizes.extend(lake.list(&folder).await?.into_iter().map(|entry| (entry.path, entry.bytes as i64)));
    }
    let problem = |file: &ArchiveFile| {
        let (kind, detail) = match sizes.get(&file.path) {
            None => (ProblemKind::Missing, "is missing from the lake".to_owned()),
            Some(bytes) if *bytes == file.bytes => return None,
            Some(bytes) => {
                (ProblemKind::Damaged, format!("is damaged: it has {bytes} bytes, not {}", file.bytes))
            }
        };
        Some(Problem { kind, path: file.path.clone(), detail: format!("{} {detail}", file.path) })
    };
    Ok(files.iter().filter_map(problem).collect())
}

/// Reads and decodes a whole file.
async fn read_back(lake: &dyn Lake, path: &str, seal: &FileSeal) -> Result<Option<Problem>> {
    let problem =
        |kind, error: Error| Ok(Some(Problem { kind, path: path.to_owned(), detail: error.message }));
    match FileReader::open(lake, path, seal).await {
        Ok(mut reader) => {
            match tokio::task::spawn_blocking(move || reader.try_for_each(|rows| rows.map(drop))).await? {
                Ok(()) => Ok(None),
                Err(error) => problem(ProblemKind::Damaged, error.within(format!("{path} is damaged"))),
            }
        }
        Err(error) if error.kind == ErrorKind::NotFound => problem(ProblemKind::Missing, error),
        Err(error) if error.kind == ErrorKind::Invalid => problem(ProblemKind::Damaged, error),
        Err(error) => Err(error),
    }
}

async fn catalogue(context: &Context, table: Option<&UsedTable>) -> Result<Vec<ArchiveFile>> {
    context
        .session()
        .await?
        .select(table.map_or_else(all, |table| filter("TableId = @P1").bind(table.id)))
        .await
}

/// Files that the history, or a trial of it, rests on. Retired ones are the user's to delete.
fn is_needed(file: &ArchiveFile) -> bool {
    matches!(file.state, FileState::Copied | FileState::Purged)
}

async fn unknown_files(context: &Context, table: Option<&UsedTable>) -> Result<Vec<Problem>> {
    let folder = table.map_or(path::ARCHIVE.to_owned(), |table| path::archive_folder(&table.folder));
    // Listed first: a file is catalogued before it appears.
    let entries = context.lake()?.list(&folder).await?;
    let known: BTreeSet<String> =
        catalogue(context, table).await?.into_iter().map(|file| file.path).collect();
    let unknown = |path: String| {
        let detail =
            format!("{path} is not in the catalogue, so the view ignores it; move it out of archive/");
        Problem { kind: ProblemKind::Unknown, path, detail }
    };
    Ok(entries
        .into_iter()
        .map(|entry| entry.path)
        .filter(|path| !known.contains(path))
        .map(unknown)
        .collect())
}

/// Reads back every file of one table or of all, and the files that an undo would need.
pub async fn verify(context: &Context, table: Option<&UsedTable>, repair: bool) -> Result<Verification> {
    let (lake, mut outcome) = (&**context.lake()?, Verification::default());
    let files = catalogue(context, table).await?.into_iter().filter(is_needed);
    let mut files: Vec<(String, FileSeal)> = files.map(|file| (file.path.clone(), file.seal())).collect();
    let rollbacks: Vec<Rollback> =
        context.session().await?.select(filter("Status = 'Succeeded' AND UndoFiles IS NOT NULL")).await?;
    let latest: BTreeMap<_, _> =
        rollbacks.into_iter().map(|rollback| (rollback.table_id, rollback.undo)).collect();
    let undo = latest
        .into_iter()
        .filter(|(id, _)| table.is_none_or(|table| *id == Some(table.id)))
        .filter_map(|it| it.1);
    files.extend(undo.flat_map(|undo| undo.0.files).map(|file| (file.path, file.seal)));

    context.meter.expect(files.iter().map(|(_, seal)| seal.rows).sum());
    for (path, seal) in files {
        let mut problem = read_back(lake, &path, &seal).await?;
        let retired = path::retired(&path);
        if let Some(missing) = problem.as_mut().filter(|problem| problem.kind == ProblemKind::Missing)
            && read_back(lake, &retired, &seal).await?.is_none()
        {
            missing.detail += "; it is in retired/, and `tidemark verify --repair` brings it back";
            if repair {
                binding::claim(context).await?;
                lake.relocate(&retired, &path).await?;
                problem = read_back(lake, &path, &seal).await?;
                outcome.repaired.push(path);
            }
        }
        outcome.files += 1;
        outcome.rows += if problem.is_none() { seal.rows } else { 0 };
        outcome.problems.extend(problem);
        context.meter.advance(seal.rows as usize);
    }
    if outcome.problems.iter().any(|problem| problem.kind == ProblemKind::Missing) {
        binding::refuse_unowned(lake).await?;
    }
    outcome.problems.extend(unknown_files(context, table).await?);
    Ok(outcome)
}

/// One table's archive files as a step of a run, which goes on from file to file.
pub async fn verify_step(job: &mut Job) -> Result<Outcome> {
    let context = job.context.clone();
    let files: Vec<ArchiveFile> =
        catalogue(&context, Some(&job.table)).await?.into_iter().filter(is_needed).collect();
    let done = job.task.progress.verified_through;
    for file in files.iter().filter(|file| file.id > done) {
        let problem = read_back(&**context.lake()?, &file.path, &file.seal()).await?;
        job.task.progress.problems.extend(problem.map(|problem| problem.detail));
        job.task.progress.verified_through = file.id;
        job.checkpoint(StepLog::new("File read back").rows(file.rows).detail(&file.path)).await?;
        if let Some(pause) = job.pause().await? {
            return Ok(Outcome::Paused(pause));
        }
    }
    let mut problems = job.task.progress.problems.clone();
    problems
        .extend(unknown_files(&context, Some(&job.table)).await?.into_iter().map(|problem| problem.detail));
    if !problems.is_empty() {
        return Err(Error::failed(problems.join(". ")));
    }
    job.conclude(&json!({ "files": files.len(), "rows": files.iter().map(|file| file.rows).sum::<i64>() }));
    Ok(Outcome::Done)
}
