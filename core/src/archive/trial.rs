//! Copies whose rows are still live. One is kept while it is good, and none piles up.

use std::collections::HashSet;

use uuid::Uuid;

use super::retire;
use crate::Result;
use crate::control::{ArchiveFile, FileState, Job, Pause, StepLog};
use crate::format::{FileReader, Layout};
use crate::lake::Lake;
use crate::rule::Rule;
use crate::warehouse::Session;

async fn trial_files(job: &Job, session: &mut Session) -> Result<Vec<ArchiveFile>> {
    ArchiveFile::of_table(session, job.table.id, FileState::Copied).await
}

/// The files of this run's copy that are not purged yet, in row id order.
pub async fn files_of_copy(job: &Job, session: &mut Session) -> Result<Vec<ArchiveFile>> {
    let mut files = trial_files(job, session).await?;
    files.retain(|file| Some(file.copy) == job.task.progress.copy);
    Ok(files)
}

/// The earlier copy, if its rule, layout and count are unchanged and nothing speaks against it.
pub async fn reusable(job: &Job, rule: &Rule, layout: &Layout, matching: i64) -> Result<Option<Uuid>> {
    let mut files = trial_files(job, &mut job.context.session().await?).await?;
    let (Some(copy), layout) = (files.last().map(|file| file.copy), layout.id()) else { return Ok(None) };
    files.retain(|file| file.copy == copy);
    let is_same =
        files.iter().all(|file| file.rule == rule.key && file.layout == layout && file.doubt.is_none())
            && files.iter().map(|file| file.rows).sum::<i64>() == matching;
    Ok((is_same && super::survey(&**job.context.lake()?, &files).await?.is_empty()).then_some(copy))
}

/// Deletes each older trial file whose rows this copy holds, and retires the others.
pub async fn supersede(job: &mut Job) -> Result<Option<Pause>> {
    let files = trial_files(job, &mut job.context.session().await?).await?;
    let (newer, older): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| Some(file.copy) == job.task.progress.copy);
    let lake = job.context.lake()?.clone();
    let mut search = Search { lake: &*lake, row_id: job.table.row_id.clone(), newer: &newer, from: 0 };
    for (at, file) in older.iter().enumerate() {
        if at > 0
            && let Some(pause) = job.pause().await?
        {
            return Ok(Some(pause));
        }
        if at > 0 && older[at - 1].copy != file.copy {
            search.from = 0;
        }
        let doubt = match file.open(&*lake).await {
            Ok(reader) => (!search.finds_all(reader).await?)
                .then(|| "a newer copy does not hold all its rows".to_owned()),
            Err(error) if error.kind == crate::ErrorKind::NotFound => None,
            Err(error) if error.kind == crate::ErrorKind::Invalid => Some(error.message),
            Err(error) => return Err(error),
        };
        let (state, step) = match doubt {
            Some(_) => (FileState::Retired, "Trial file retired"),
            None => (FileState::Writing, "Trial file replaced"),
        };
        let mut session = job.begin().await?;
        session.save(file, &ArchiveFile { state, doubt, ..file.clone() }).await?;
        job.log(&mut session, [StepLog::new(step).rows(file.rows).detail(&file.path)]).await?;
        job.commit(&mut session).await?;
        retire::tidy(job).await?;
    }
    Ok(None)
}

/// Both copies are in row id order, so each search goes on in the file where the last one ended.
struct Search<'a> {
    lake: &'a dyn Lake,
    row_id: String,
    newer: &'a [ArchiveFile],
    from: usize,
}

impl Search<'_> {
    async fn finds_all(&mut self, old: FileReader) -> Result<bool> {
        let layout = old.layout().clone();
        let Ok(id) = layout.position(&self.row_id) else { return Ok(false) };
        let every_column: Vec<usize> = (0..layout.columns.len()).collect();
        let (mut wanted, mut last_id) = (HashSet::new(), 0);
        for rows in old {
            let rows = rows?;
            wanted.extend((0..rows.len()).map(|row| rows.fingerprint(row, &every_column)));
            last_id = rows.fingerprint(rows.len() - 1, &[id]);
        }
        for (at, file) in self.newer.iter().enumerate().skip(self.from) {
            let new = file.open(self.lake).await?;
            let same_columns: Result<Vec<usize>> =
                layout.columns.iter().map(|it| new.layout().position(&it.name)).collect();
            let Ok(columns) = same_columns else { return Ok(false) };
            for rows in new {
                let rows = rows?;
                for row in 0..rows.len() {
                    if wanted.remove(&rows.fingerprint(row, &columns)) {
                        self.from = at;
                    }
                    if wanted.is_empty() || rows.fingerprint(row, &[columns[id]]) == last_id {
                        return Ok(wanted.is_empty());
                    }
                }
            }
        }
        Ok(false)
    }
}
