//! The copy step: streams the rows that match the rule into files, in row id order.

use std::sync::Arc;

use tokio::sync::mpsc;
use uuid::Uuid;

use super::{binding, facts, retire, rule_of, trial, view};
use crate::control::{
    ArchiveFile, ArchiveLayout, FileState, Job, Json, Outcome, Pause, Progress, Step, StepLog, StepStatus,
    filter,
};
use crate::format::{FORMAT_VERSION, FileSink, Footer, Layout, Rows};
use crate::history::{History, typed_literal};
use crate::lake::{Lake, path};
use crate::model::Value;
use crate::rule::Rule;
use crate::warehouse::Session;
use crate::{Error, Result};

/// Batches that may wait for the encoder. Each is about a megabyte.
const WAITING_BATCHES: usize = 3;

pub async fn copy(job: &mut Job) -> Result<Outcome> {
    let mut session = job.context.session().await?;
    let Some(rule) = rule_of(job, session.dialect)? else {
        job.task.purge = Some("skipped: archiving is off".to_owned());
        job.checkpoint(StepLog::new("Archiving is off").status(StepStatus::Skipped)).await?;
        let has_view = session.exists(&job.table.name()).await?;
        return Ok(if has_view { Outcome::Next(Step::View) } else { Outcome::Done });
    };
    let is_begun = job.task.progress.condition.as_ref() == Some(&rule.condition);
    let mut matching = None;
    if !is_begun {
        matching = Some(count(job, &mut session, &rule).await?);
        if matching == Some(0) && is_idle(job, &mut session, &rule).await? {
            return Ok(Outcome::Done);
        }
    }
    let history = History::read(&mut session, &job.table).await?;
    Rule::check_on_rows(&mut session, &history).await?;
    let layout = Layout::of(&history.shape)?;
    drop(session);
    let warehouse = binding::claim(&job.context).await?;
    retire::tidy(job).await?;

    if !is_begun || job.task.progress.layout != Some(layout.id()) {
        let matching = match matching {
            Some(rows) => rows,
            None => count(job, &mut job.context.session().await?, &rule).await?,
        };
        begin(job, &rule, &layout, matching).await?;
    }
    if !job.task.progress.is_copied {
        let footer = Footer {
            format: FORMAT_VERSION,
            warehouse,
            table: job.table.name(),
            rule: rule.condition.clone(),
            layout: (*layout).clone(),
        };
        let select = select_rest(job, &mut job.context.session().await?, &history, &rule).await?;
        if let Some(pause) = stream(job, &history, &rule, &footer, &select).await? {
            return Ok(Outcome::Paused(pause));
        }
        job.task.progress.is_copied = true;
        job.checkpoint(StepLog::new("Rows copied").rows(job.task.rows_copied.unwrap_or_default())).await?;
    }
    Ok(trial::supersede(job).await?.map_or(Outcome::Next(Step::Purge), Outcome::Paused))
}

async fn count(job: &Job, session: &mut Session, rule: &Rule) -> Result<i64> {
    match session.count(&rule.rows_of(&job.table, session.dialect)).await {
        Err(error) if error.is_permanent() => {
            // A table or column that is gone has a clearer message than the database's.
            let history = History::read(session, &job.table).await?;
            Rule::check_on_rows(session, &history).await?;
            Err(error.within("counting the rows that match the rule"))
        }
        other => other,
    }
}

/// Ends the table's work at once if there is nothing to copy, to tidy or to refresh.
async fn is_idle(job: &mut Job, session: &mut Session, rule: &Rule) -> Result<bool> {
    let unsettled =
        "TableId = @P1 AND (State IN ('writing', 'copied') OR (State = 'retired' AND Path LIKE 'archive/%'))";
    if session.find::<ArchiveFile>(filter(unsettled).bind(job.table.id)).await?.is_some() {
        return Ok(false);
    }
    let Some(outcome) = view::outcome_if_settled(job, session).await? else { return Ok(false) };
    job.enter(session).await?;
    note_script(job, session, rule).await?;
    job.task.rows_copied = Some(0);
    job.task.purge = Some("nothing to purge".to_owned());
    job.task.view = outcome.detail.clone();
    job.log(session, [StepLog::new("Rows copied").rows(0), outcome]).await?;
    job.commit(session).await.map(|()| true)
}

async fn note_script(job: &mut Job, session: &mut Session, rule: &Rule) -> Result<()> {
    let script = rule.script(&job.table, session.dialect);
    session.change(&mut job.table, |table| table.script = Some(script)).await
}

/// Keeps the trial copy if it still stands for the rule, and otherwise starts a new one.
async fn begin(job: &mut Job, rule: &Rule, layout: &Arc<Layout>, matching: i64) -> Result<()> {
    let kept = trial::reusable(job, rule, layout, matching).await?;
    let mut session = job.begin().await?;
    note_script(job, &mut session, rule).await?;
    let known = filter("TableId = @P1 AND Layout = @P2").bind(job.table.id).bind(layout.id());
    if matching > 0 && session.find::<ArchiveLayout>(known).await?.is_none() {
        let layout = ArchiveLayout {
            id: 0,
            table_id: job.table.id,
            name: layout.id(),
            layout: Json((**layout).clone()),
        };
        session.add(&layout).await?;
    }
    *job.task.progress = Progress {
        copy: Some(kept.unwrap_or_else(Uuid::new_v4)),
        condition: Some(rule.condition.clone()),
        layout: Some(layout.id()),
        is_copied: kept.is_some() || matching == 0,
        rows_to_copy: matching,
        ..Progress::default()
    };
    job.task.rows_copied = Some(if kept.is_some() { matching } else { 0 });
    job.task.rows_present = None;
    let mut lines = vec![StepLog::new("Start archiving").rows(matching).detail(&rule.condition)];
    if job.task.progress.is_copied {
        let detail = kept.map(|_| "the earlier trial copy is kept".to_owned());
        lines.push(StepLog { detail, ..StepLog::new("Rows copied").rows(matching) });
    }
    job.log(&mut session, lines).await?;
    job.commit(&mut session).await
}

/// The rows after those that this copy already holds.
async fn select_rest(job: &Job, session: &mut Session, history: &History, rule: &Rule) -> Result<String> {
    let (dialect, row_id) = (session.dialect, history.row_id());
    let id = format!("{}.{}", dialect.table(&history.shape.name), dialect.quote(&row_id.name));
    let after = match trial::files_of_copy(job, session).await?.pop() {
        Some(file) => format!(
            " AND {id} > {}",
            typed_literal(dialect, &Value::parse(&file.last_row_id, &row_id.ty)?, row_id)
        ),
        None => String::new(),
    };
    let columns = dialect.read_all(&history.shape.columns);
    Ok(format!("SELECT {columns} FROM {}{after} ORDER BY {id}", rule.rows_of(&job.table, dialect)))
}

async fn stream(
    job: &mut Job,
    history: &History,
    rule: &Rule,
    footer: &Footer,
    select: &str,
) -> Result<Option<Pause>> {
    let context = job.context.clone();
    context.meter.expect(job.task.progress.rows_to_copy - job.task.rows_copied.unwrap_or_default());
    let (most_rows, most_bytes) = job.settings.file_limits()?;
    let (sender, mut receiver) = mpsc::channel(WAITING_BATCHES);
    // A task of its own, so that reading goes on while this one waits. It ends when this is dropped.
    let mut reader = tokio::task::JoinSet::new();
    let (warehouse, select, layout) =
        (context.warehouse.clone(), select.to_owned(), Arc::new(footer.layout.clone()));
    reader.spawn(async move { warehouse.driver().export(&select, layout, sender).await });
    let mut next = async || match receiver.recv().await {
        Some(rows) => Ok::<Option<Rows>, Error>(Some(rows)),
        None => reader.join_next().await.transpose()?.transpose().map(|_| None),
    };

    let lake = &**context.lake()?;
    let (mut waiting, mut part) = (next().await?, 0);
    while let Some(sample) = &waiting {
        part += 1;
        let catalogued = catalogue(job, rule, &footer.layout, part).await?;
        let mut file = catalogued.clone();
        let mut sink = FileSink::create(lake, &file.path, footer, sample).await?;
        while let Some(rows) = waiting.take() {
            let fit = rows.slice(0, rows.len().min(most_rows - sink.rows()));
            facts::note(&mut file, history, &fit)?;
            context.meter.advance(fit.len());
            let rest = (fit.len() < rows.len()).then(|| rows.slice(fit.len(), rows.len() - fit.len()));
            sink.write(&fit).await?;
            waiting = if rest.is_some() { rest } else { next().await? };
            if sink.rows() == most_rows || sink.bytes() >= most_bytes || job.is_out_of_time() {
                break;
            }
        }
        let seal = sink.finish(lake).await?;
        let file = ArchiveFile { state: FileState::Copied, bytes: seal.bytes, digest: seal.digest, ..file };
        record(job, lake, &catalogued, &file).await?;
        if let (Some(_), Some(pause)) = (&waiting, job.pause().await?) {
            return Ok(Some(pause));
        }
    }
    Ok(None)
}

/// A file is catalogued before it is written, so that no crash leaves one that nobody knows of.
async fn catalogue(job: &mut Job, rule: &Rule, layout: &Layout, part: usize) -> Result<ArchiveFile> {
    let now = job.context.now();
    // No two turns have the same fence, so no two have the same name.
    let path = path::archive_file(&job.table.folder, now, &format!("{}_{part:04}", job.fence), &layout.id());
    let file = ArchiveFile {
        table_id: job.table.id,
        file_name: path::file_name(&path).to_owned(),
        path,
        layout: layout.id(),
        copy: job.task.progress.copy.unwrap_or_default(),
        rule: rule.key.clone(),
        created_at: now,
        ..ArchiveFile::default()
    };
    let mut session = job.begin().await?;
    session.add(&file).await?;
    let added = session
        .find(
            filter("TableId = @P1 AND State = 'writing' AND Path = @P2").bind(file.table_id).bind(file.path),
        )
        .await?;
    job.commit(&mut session).await?;
    added.ok_or_else(|| Error::failed("the catalogue did not keep a new file's row"))
}

async fn record(job: &mut Job, lake: &dyn Lake, before: &ArchiveFile, file: &ArchiveFile) -> Result<()> {
    let mut session = match job.begin().await {
        Err(error) if error.kind == crate::ErrorKind::Fenced => {
            // Only this worker could have called the file copied, and its successor may have
            // tidied up before the file appeared.
            lake.delete(&file.path).await?;
            return Err(error);
        }
        other => other?,
    };
    session.save(before, file).await?;
    *job.task.rows_copied.get_or_insert(0) += file.rows;
    job.commit(&mut session).await
}
