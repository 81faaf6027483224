//! The rollback step: restores what it needs, then changes everything in one transaction.

use serde_json::json;

use super::plan::{Plan, Tally, files_needed, latest_load, loads_since};
use super::saved::{Saver, expect_rows};
use super::script::Script;
use crate::archive::{binding, restore_files};
use crate::clock::Timestamp;
use crate::control::{
    ArchiveFile, FileState, Job, Json, Load, Outcome, Record, Rollback, RollbackStatus, Run, StepLog,
    SurrogateKey, UndoPart, UndoRecord, UsedTable,
};
use crate::history::History;
use crate::model::Shape;
use crate::rule::Block;
use crate::warehouse::{Act, Session};
use crate::{Error, Result};

pub async fn rollback(job: &mut Job) -> Result<Outcome> {
    let moment = job.run.options.moment.ok_or_else(|| Error::failed("the run has no moment"))?;
    let mut session = job.context.session().await?;
    if latest_load(&mut session, &job.table).await? != job.run.options.latest_load {
        return Err(Error::failed(
            "the table was loaded after this rollback was planned, so nothing was changed; look at the plan again",
        ));
    }
    let history = History::read(&mut session, &job.table).await?;
    let files = files_needed(&mut session, &job.table, moment).await?;
    drop(session);
    if let Some(pause) = restore_files(job, &history, &files).await? {
        return Ok(Outcome::Paused(pause));
    }
    let warehouse = binding::claim(&job.context).await?;

    let mut session = job.begin().await?;
    let dialect = session.dialect;
    session.batches(dialect.lock_table(&history.shape.name)).await?;
    if session.shape(&history.shape.name).await? != history.shape {
        return Err(Error::transient("the table's columns changed just now"));
    }
    let script = Script::new(dialect, &history, moment)?;
    let block = Block::read(&mut session, &job.table, job.day()).await?;
    let plan = Plan::complete(&mut session, &history, &script, &block, moment, Tally::default()).await?;
    plan.refuse_unless(job.run.options.force)?;

    let mut saver = Saver::new(job, warehouse);
    save(&mut saver, &mut session, &history, &script, &plan).await?;
    let files = saver.files;
    expect_rows(session.execute(script.remove()).await?, plan.rows_to_remove)?;
    expect_rows(session.execute(script.reopen()).await?, plan.rows_to_reopen)?;
    expect_rows(session.execute(script.remove_keys()).await?, plan.surrogate_keys_to_remove)?;
    session.batches(script.finish(&plan.watermark_after, plan.staged_rows_to_discard > 0)).await?;
    session
        .set::<Load>(vec![("DeletedByProcessID", job.run.id.into())], loads_since(&job.table, moment))
        .await?;

    let undo = UndoRecord {
        files,
        rows_after: row_totals(&mut session, &job.table).await?,
        latest_load: plan.latest_load,
    };
    let entry = plan.fill(log_entry(&job.run, &job.table, job.context.now()));
    // One that changed nothing must not hide the rollback before it from `undo`.
    let undo = (!plan.changes_nothing()).then_some(Json(undo));
    session.add(&Rollback { status: RollbackStatus::Succeeded, undo, ..entry }).await?;
    record(job, &mut session, plan).await?;
    job.commit(&mut session).await.map(|()| Outcome::Done)
}

async fn save(
    saver: &mut Saver<'_>,
    session: &mut Session,
    history: &History,
    script: &Script<'_>,
    plan: &Plan,
) -> Result<()> {
    let rows = |condition: &str| format!("{} WHERE {condition}", script.table());
    saver
        .save(session, UndoPart::Removed, &history.shape, &rows(&script.removed), plan.rows_to_remove)
        .await?;
    let columns = [history.row_id, script.validity.to].map(|at| history.column(at).clone()).into();
    let ends = Shape { columns, ..history.shape.clone() };
    saver.save(session, UndoPart::Reopened, &ends, &rows(&script.reopened), plan.rows_to_reopen).await?;
    if plan.surrogate_keys_to_remove > 0 {
        let keys = session.shape(&SurrogateKey::table_name()).await?;
        saver.save(session, UndoPart::Keys, &keys, &script.keys, plan.surrogate_keys_to_remove).await?;
    }
    if let Some(name) = history.table.stage_name().filter(|_| plan.staged_rows_to_discard > 0) {
        session.refuse_hazards(Act::Read, &name).await?;
        session.batches(session.dialect.lock_table(&name)).await?;
        let (stage, table) = (session.shape(&name).await?, session.dialect.table(&name));
        saver.save(session, UndoPart::Stage, &stage, &table, plan.staged_rows_to_discard).await?;
    }
    Ok(())
}

/// Live rows, and purged ones.
pub(super) async fn row_totals(session: &mut Session, table: &UsedTable) -> Result<(i64, i64)> {
    let purged = ArchiveFile::of_table(session, table.id, FileState::Purged).await?;
    Ok((
        session.count(&session.dialect.table(&table.name())).await?,
        purged.iter().map(|file| file.rows).sum(),
    ))
}

/// What is known of a rollback whether or not it succeeds. As it stands, it is a failed one.
pub fn log_entry(run: &Run, table: &UsedTable, now: Timestamp) -> Rollback {
    Rollback {
        process: run.id,
        table_id: Some(table.id),
        table: table.name().to_string(),
        moment: run.options.moment,
        at: now,
        actor: run.actor.clone(),
        reason: run.options.reason.clone(),
        duration_ms: (now - run.started_at).num_milliseconds(),
        status: RollbackStatus::Failed,
        ..Rollback::default()
    }
}

async fn record(job: &mut Job, session: &mut Session, plan: Plan) -> Result<()> {
    let watermark = |mark: &Option<String>| mark.clone().unwrap_or_else(|| "NULL".to_owned());
    let lines = [
        StepLog::new("Rollback script").detail(plan.script.join(";\n")),
        StepLog::new("Rows removed").rows(plan.rows_to_remove),
        StepLog::new("Rows reopened").rows(plan.rows_to_reopen),
        StepLog::new("Surrogate keys removed").rows(plan.surrogate_keys_to_remove),
        StepLog::new("Staged rows discarded").rows(plan.staged_rows_to_discard),
        StepLog::new("Watermark").detail(format!(
            "{} to {}",
            watermark(&plan.watermark_before),
            watermark(&plan.watermark_after)
        )),
    ];
    job.log(session, lines).await?;
    let detail = json!({ "moment": plan.moment, "removed": plan.rows_to_remove, "reopened": plan.rows_to_reopen, "reason": job.run.options.reason });
    job.audit(session, "rollback", detail).await?;
    job.task.rows_deleted = plan.rows_to_remove;
    job.conclude(&json!({
        "moment": plan.moment,
        "loadsRemoved": plan.loads.iter().map(|load| load.id).collect::<Vec<_>>(),
        "rowsRemoved": plan.rows_to_remove,
        "rowsReopened": plan.rows_to_reopen,
        "rowsRestored": job.task.rows_restored,
        "surrogateKeysRemoved": plan.surrogate_keys_to_remove,
        "stagedRowsDiscarded": plan.staged_rows_to_discard,
        "watermarkBefore": plan.watermark_before,
        "watermarkAfter": plan.watermark_after,
    }));
    Ok(())
}
