//! The purge step: one transaction per file, which deletes its rows and marks it purged.

use serde_json::json;
use tokio::task::JoinSet;

use super::proof::{Difference, Proof};
use super::{binding, rule_of, survey, trial, view};
use crate::control::{ArchiveFile, FileState, Job, Outcome, Settings, Step, StepLog, StepStatus, filter};
use crate::format::{FileReader, Layout};
use crate::history::History;
use crate::lake::path;
use crate::rule::{self, Rule};
use crate::warehouse::{Act, Session};
use crate::{Error, ErrorKind, Result};

pub async fn purge(job: &mut Job) -> Result<Outcome> {
    if let Some(reason) = reason_to_skip(job, &job.settings)? {
        return skip(job, reason).await;
    }
    let files = trial::files_of_copy(job, &mut job.context.session().await?).await?;
    if files.is_empty() {
        return finish(job).await;
    }
    let mut session = job.context.session().await?;
    let rule = rule_of(job, session.dialect)?
        .filter(|rule| job.task.progress.condition.as_ref() == Some(&rule.condition));
    let rule = rule.ok_or_else(|| refusal("the rule was changed after the copy"))?;
    let history = same_history(job, &mut session).await?;
    session.refuse_hazards(Act::Delete, &history.shape.name).await?;
    drop(session);
    binding::claim(&job.context).await?;
    if job.task.rows_present.is_none() {
        recount(job, &rule, &files).await?;
    }
    view::refresh_views(job, Some(&history), &files).await?;
    job.context.meter.expect(files.iter().map(|file| file.rows).sum());

    // The next file is read back while this one's rows are deleted.
    let (lake, mut reading) = (job.context.lake()?.clone(), JoinSet::new());
    let read_back = |reading: &mut JoinSet<_>, file: &ArchiveFile| {
        let (lake, file) = (lake.clone(), file.clone());
        reading.spawn(async move { file.open(&*lake).await });
    };
    read_back(&mut reading, &files[0]);
    for (at, file) in files.iter().enumerate() {
        let reader = match reading.join_next().await.expect("one read is under way")? {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid) => {
                return Err(distrust(job, &error.message).await?);
            }
            other => other?,
        };
        let next = files.get(at + 1).inspect(|next| read_back(&mut reading, next));
        lake.put(&path::purge_mark(&file.path), file.path.clone().into()).await?;
        if let Some(Difference(cause)) = purge_file(job, &history, &rule, file, reader).await? {
            return Err(distrust(job, &format!("the table differs from {}: {cause}", file.path)).await?);
        }
        if next.is_some() {
            if let Some(pause) = job.pause().await? {
                return Ok(Outcome::Paused(pause));
            }
            let settings = Settings::read(&mut job.context.session().await?).await?;
            if let Some(reason) = reason_to_skip(job, &settings)? {
                return skip(job, reason).await;
            }
        }
    }
    finish(job).await
}

fn reason_to_skip(job: &Job, settings: &Settings) -> Result<Option<&'static str>> {
    Ok(match (job.run.options.copy_only, settings.purge_enabled()?) {
        (true, _) => Some("skipped: the run is copy-only"),
        (_, false) => Some("skipped: ArchivingPurgeEnabled is 0"),
        _ => None,
    })
}

async fn skip(job: &mut Job, reason: &str) -> Result<Outcome> {
    job.task.purge = Some(reason.to_owned());
    let line = StepLog::new("Purge skipped").status(StepStatus::Skipped).rows(job.task.rows_deleted);
    job.checkpoint(line.detail(reason)).await.map(|()| Outcome::Next(Step::View))
}

async fn finish(job: &mut Job) -> Result<Outcome> {
    job.task.purge = Some(if job.task.rows_deleted > 0 { "purged" } else { "nothing to purge" }.to_owned());
    job.checkpoint(StepLog::new("Rows deleted").rows(job.task.rows_deleted))
        .await
        .map(|()| Outcome::Next(Step::View))
}

fn refusal(cause: &str) -> Error {
    Error::failed(format!(
        "{cause}, so those rows were not deleted; run `tidemark archive` again to make a fresh copy"
    ))
}

/// Keeps the next run from reusing this copy, and returns the error to fail with.
async fn distrust(job: &mut Job, cause: &str) -> Result<Error> {
    let mut session = job.begin().await?;
    let this_copy = filter("TableId = @P1 AND State = 'copied'").bind(job.table.id);
    session.set::<ArchiveFile>(vec![("Doubt", cause.into())], this_copy).await?;
    job.commit(&mut session).await.map(|()| refusal(cause))
}

/// The table, if its columns are still those of the copy.
async fn same_history(job: &Job, session: &mut Session) -> Result<History> {
    let history = History::read(session, &job.table).await?;
    match job.task.progress.layout == Some(Layout::of(&history.shape)?.id()) {
        true => Ok(history),
        false => Err(refusal("the table's columns were changed after the copy")),
    }
}

/// Once, before the first file: every file is there, and the rule matches as many rows as they hold.
async fn recount(job: &mut Job, rule: &Rule, files: &[ArchiveFile]) -> Result<()> {
    if let Some(problem) = survey(&**job.context.lake()?, files).await?.pop() {
        return Err(distrust(job, &problem.detail).await?);
    }
    let copied: i64 = files.iter().map(|file| file.rows).sum();
    let mut session = job.context.session().await?;
    let present = session.count(&rule.rows_of(&job.table, session.dialect)).await?;
    drop(session);
    let line = StepLog::new("Rows present at recount").rows(present);
    if present == copied {
        job.task.rows_present = Some(present);
        return job.checkpoint(line).await;
    }
    job.checkpoint(line.status(StepStatus::Failed)).await?;
    Err(refusal(&format!("{copied} rows were copied, but {present} match the rule now")))
}

async fn purge_file(
    job: &mut Job,
    history: &History,
    rule: &Rule,
    file: &ArchiveFile,
    reader: FileReader,
) -> Result<Option<Difference>> {
    let mut session = job.begin().await?;
    let mut proof = Proof::new(history, rule);
    for rows in reader {
        let rows = rows?;
        if let Some(difference) = proof.delete(&mut session, &rows).await? {
            return session.roll_back().await.map(|()| Some(difference));
        }
        job.context.meter.advance(rows.len());
    }
    // The deletes' locks now keep the columns from changing until the commit.
    same_history(job, &mut session).await?;
    let purged = ArchiveFile { state: FileState::Purged, purged_at: Some(job.context.now()), ..file.clone() };
    session.save(file, &purged).await?;
    rule::remember(job, &mut session, rule).await?;
    let detail =
        json!({ "condition": rule.condition, "file": file.path, "rows": file.rows, "digest": file.digest });
    job.audit(&mut session, "purge", detail).await?;
    job.task.rows_deleted += file.rows;
    job.commit(&mut session).await.map(|()| None)
}
