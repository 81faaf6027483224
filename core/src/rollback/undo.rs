//! The undo step: reverses a table's latest rollback from the files that it saved.

use serde::Serialize;
use serde_json::json;

use super::apply::row_totals;
use super::plan::latest_load;
use super::saved::expect_rows;
use super::script::{Script, set_watermark};
use crate::archive::Staged;
use crate::clock::Timestamp;
use crate::control::{
    Context, Job, Load, Outcome, Record, Rollback, RollbackStatus, StepLog, SurrogateKey, UndoFile, UndoPart,
    UndoRecord, UsedTable, filter,
};
use crate::format::FileReader;
use crate::history::History;
use crate::model::Value;
use crate::warehouse::{Act, Session};
use crate::{Error, Result};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UndoPlan {
    pub table: String,
    pub rollback: uuid::Uuid,
    pub rolled_back_at: Timestamp,
    pub rolled_back_by: String,
    pub rows_to_put_back: i64,
    pub rows_to_close: i64,
    pub watermark_after: Option<String>,
}

/// The latest rollback, if the table is still as it left it.
async fn undoable(session: &mut Session, history: &History) -> Result<(Rollback, UndoRecord)> {
    let (table, name) = (&history.table, &history.shape.name);
    let latest = filter("TableId = @P1 AND UndoFiles IS NOT NULL ORDER BY RowId DESC").bind(table.id);
    let latest =
        session.find::<Rollback>(latest).await?.and_then(|it| Some((it.moment?, it.undo.clone()?.0, it)));
    let (moment, saved, rollback) =
        latest.ok_or_else(|| Error::invalid(format!("{name} has no rollback to undo")))?;
    if rollback.status == RollbackStatus::Undone {
        return Err(Error::invalid(format!("the latest rollback of {name} is already undone")));
    }
    let script = Script::new(session.dialect, history, moment)?;
    let rows = |condition: &str| format!("{} WHERE {condition}", script.table());
    let change = if latest_load(session, table).await? != saved.latest_load {
        "it has been loaded"
    } else if session.any(&rows(&script.removed)).await? || session.any(&rows(&script.reopened)).await? {
        "versions have been written to it"
    } else if row_totals(session, table).await? != saved.rows_after {
        "rows have been added, deleted, purged or restored"
    } else if table.watermark != rollback.watermark_after {
        "its watermark has been set"
    } else {
        return Ok((rollback, saved));
    };
    Err(Error::invalid(format!(
        "the rollback of {name} cannot be undone, because {change} since; the rows that it removed are in the lake under rollback/{}/{}",
        table.folder, rollback.process
    )))
}

fn describe(rollback: &Rollback) -> UndoPlan {
    UndoPlan {
        table: rollback.table.clone(),
        rollback: rollback.process,
        rolled_back_at: rollback.at,
        rolled_back_by: rollback.actor.clone(),
        rows_to_put_back: rollback.deleted_rows,
        rows_to_close: rollback.reopened_rows,
        watermark_after: rollback.watermark_before.clone(),
    }
}

pub async fn plan_undo(context: &Context, table: &UsedTable) -> Result<UndoPlan> {
    let mut session = context.session().await?;
    let history = History::read(&mut session, table).await?;
    Ok(describe(&undoable(&mut session, &history).await?.0))
}

pub async fn undo(job: &mut Job) -> Result<Outcome> {
    let mut session = job.begin().await?;
    let dialect = session.dialect;
    session.batches(dialect.lock_table(&job.table.name())).await?;
    let history = History::read(&mut session, &job.table).await?;
    let (mut rollback, saved) = undoable(&mut session, &history).await?;
    if job.run.options.rollback.is_some_and(|asked| asked != rollback.process) {
        return Err(Error::failed(
            "the table was rolled back again since this undo was asked for, so nothing was changed; ask again",
        ));
    }
    session.refuse_hazards(Act::Insert, &history.shape.name).await?;
    let has_stage_files = saved.files.iter().any(|file| file.part == UndoPart::Stage);
    let stage = match job.table.stage_name().filter(|_| has_stage_files) {
        // A batch that was fetched since, from the lower watermark, covers the discarded one.
        Some(name) if !session.any(&dialect.table(&name)).await? => Some(session.shape(&name).await?),
        _ => None,
    };
    // Closed before their successors return, in case an index allows one current row to a key.
    let mut files: Vec<&UndoFile> = saved.files.iter().collect();
    files.sort_by_key(|file| file.part != UndoPart::Reopened);
    for file in files {
        let (shape, row_id) = match (file.part, &stage) {
            (UndoPart::Removed | UndoPart::Reopened, _) => (history.shape.clone(), Some(history.row_id)),
            (UndoPart::Keys, _) => (session.shape(&SurrogateKey::table_name()).await?, None),
            (UndoPart::Stage, Some(stage)) => (stage.clone(), None),
            (UndoPart::Stage, None) => continue,
        };
        let reader = FileReader::open(&**job.context.lake()?, &file.path, &file.seal).await?;
        let staged = Staged::fill(&mut session, &shape, &job.table.renames, reader, |_| Ok(())).await?;
        match file.part {
            UndoPart::Reopened => close_again(&mut session, &history, staged).await?,
            _ => drop(staged.put_back(&mut session, row_id).await?),
        }
    }
    session.batches(set_watermark(dialect, &job.table, &rollback.watermark_before, None)).await?;
    let removed_loads =
        filter("TableId = @P1 AND DeletedByProcessID = @P2").bind(job.table.id).bind(rollback.process);
    session.set::<Load>(vec![("DeletedByProcessID", Value::Null)], removed_loads).await?;
    session.change(&mut rollback, |it| it.status = RollbackStatus::Undone).await?;

    job.log(
        &mut session,
        [StepLog::new("Rollback undone").rows(rollback.deleted_rows).detail(rollback.process)],
    )
    .await?;
    job.audit(&mut session, "undo", json!({ "rollback": rollback.process })).await?;
    job.task.rows_restored = rollback.deleted_rows;
    job.conclude(&json!({
        "rowsPutBack": rollback.deleted_rows,
        "rowsClosed": rollback.reopened_rows,
        "watermarkAfter": rollback.watermark_before,
    }));
    job.commit(&mut session).await.map(|()| Outcome::Done)
}

async fn close_again(session: &mut Session, history: &History, staged: Staged<'_>) -> Result<()> {
    let dialect = session.dialect;
    let (validity, _) = history.versions(dialect, "an undo")?;
    let (table, id) = (dialect.table(&history.shape.name), dialect.quote(&history.row_id().name));
    let ending = history.set_end(
        dialect,
        validity,
        Some(&format!("s.{}", dialect.quote(&history.column(validity.to).name))),
    );
    let closed = session
        .execute(format!(
            "UPDATE {table} SET {ending} FROM {} WHERE s.{id} = {table}.{id}",
            staged.as_table(dialect)
        ))
        .await?;
    expect_rows(closed, staged.rows)?;
    staged.discard(session).await
}
