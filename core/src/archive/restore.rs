//! The restore step: one transaction per file, which inserts its rows and retires it.

use serde::Serialize;
use serde_json::json;

use super::{Staged, Successors, binding, retire, view};
use crate::Result;
use crate::control::{ArchiveFile, Context, FileState, Job, Outcome, Pause, StepLog, UsedTable};
use crate::history::History;
use crate::rule::Rule;
use crate::warehouse::{Act, Session};

#[derive(Debug, Serialize)]
pub struct RestorePlan {
    pub table: String,
    pub files: usize,
    pub rows: i64,
}

pub async fn plan_restore(context: &Context, table: &UsedTable) -> Result<RestorePlan> {
    let files = ArchiveFile::of_table(&mut context.session().await?, table.id, FileState::Purged).await?;
    Ok(RestorePlan {
        table: table.name().to_string(),
        files: files.len(),
        rows: files.iter().map(|file| file.rows).sum(),
    })
}

pub async fn restore(job: &mut Job) -> Result<Outcome> {
    let mut session = job.context.session().await?;
    let history = History::read(&mut session, &job.table).await?;
    let files = ArchiveFile::of_table(&mut session, job.table.id, FileState::Purged).await?;
    drop(session);
    if let Some(pause) = restore_files(job, &history, &files).await? {
        return Ok(Outcome::Paused(pause));
    }
    let mut session = job.context.session().await?;
    let again = match Rule::of(&job.table, session.dialect, job.day())? {
        Some(rule) => session.count(&rule.rows_of(&job.table, session.dialect)).await?,
        None => 0,
    };
    job.conclude(&json!({ "rowsRestored": job.task.rows_restored, "rowsTheRuleWillMoveAgain": again }));
    Ok(Outcome::Done)
}

impl<'a> Staged<'a> {
    /// An archive file's rows as the view shows them.
    pub async fn from_archive(
        context: &Context,
        session: &mut Session,
        history: &'a History,
        successors: &Successors<'_>,
        file: &ArchiveFile,
    ) -> Result<Self> {
        let reader = file.open(&**context.lake()?).await?;
        let layout = reader.layout().clone();
        Self::fill(session, &history.shape, &history.table.renames, reader, |row| {
            successors.close(row, &layout)
        })
        .await
    }
}

pub async fn restore_files(
    job: &mut Job,
    history: &History,
    mut files: &[ArchiveFile],
) -> Result<Option<Pause>> {
    if files.is_empty() && job.task.rows_restored == 0 {
        return Ok(None);
    }
    let context = job.context.clone();
    context.session().await?.refuse_hazards(Act::Insert, &history.shape.name).await?;
    binding::claim(&context).await?;
    context.meter.expect(files.iter().map(|file| file.rows).sum());
    let mut pause = None;
    while !files.is_empty() && pause.is_none() {
        let pass = &files[..Successors::pass_length(files)];
        let successors = Successors::find(&context, history, pass).await?;
        for file in pass {
            restore_file(job, history, &successors, file).await?;
            files = &files[1..];
            pause = if files.is_empty() { None } else { job.pause().await? };
            if pause.is_some() {
                break;
            }
        }
    }
    // The view first: it must not go on asking for a layout whose last file is about to move.
    view::refresh_views(job, Some(history), &[]).await?;
    retire::tidy(job).await.map(|()| pause)
}

async fn restore_file(
    job: &mut Job,
    history: &History,
    successors: &Successors<'_>,
    file: &ArchiveFile,
) -> Result<()> {
    let mut session = job.begin().await?;
    let staged = Staged::from_archive(&job.context, &mut session, history, successors, file).await?;
    let renumbered = staged.put_back(&mut session, Some(history.row_id)).await?;
    session.save(file, &ArchiveFile { state: FileState::Retired, ..file.clone() }).await?;
    let mut lines = vec![StepLog::new("Rows restored").rows(file.rows).detail(&file.path)];
    lines.extend((renumbered > 0).then(|| StepLog::new("Rows given a new row id").rows(renumbered)));
    job.log(&mut session, lines).await?;
    job.audit(
        &mut session,
        "restore",
        json!({ "file": file.path, "rows": file.rows, "renumbered": renumbered }),
    )
    .await?;
    job.task.rows_restored += file.rows;
    job.context.meter.advance(file.rows as usize);
    job.commit(&mut session).await
}
