//! The load step: merges STAGE into history, in one transaction with one timestamp.

mod batch;
mod merge;
mod surrogate;

use chrono::SubsecRound;

pub use batch::data_columns;

use self::batch::Batch;
use crate::clock::Timestamp;
use crate::control::{Job, Load, LoadStatus, Outcome, Run, StepLog, UsedTable, filter};
use crate::history::History;
use crate::rule::{Block, admitted};
use crate::warehouse::{Act, Session};
use crate::watermark::Delta;
use crate::{Error, Result};

pub async fn load(job: &mut Job) -> Result<Outcome> {
    let stamp = own_second(job).await?;
    let mut session = job.begin().await?;
    let (dialect, table) = (session.dialect, job.table.clone());
    let history = History::read(&mut session, &table).await?;
    let stage = match table.stage_name() {
        Some(name) => session.find_shape(&name).await?,
        None => None,
    };
    let stage = stage.ok_or_else(|| {
        let (name, schema) = (table.name(), table.stage_schema.as_deref().unwrap_or("STAGE"));
        Error::failed(format!(
            "{name} has no STAGE table; create {schema}.{}, or name its schema with --stage-schema",
            name.name
        ))
    })?;
    session.refuse_hazards(Act::Read, &stage.name).await?;
    // Rows that an extractor adds meanwhile must not be emptied out unloaded.
    session.batches(dialect.lock_table(&stage.name)).await?;
    let block = Block::read(&mut session, &table, job.day()).await?;
    let batch = Batch::take(&mut session, &history, &stage, &block).await?;
    if batch.rows == 0 && table.load_type.minds_absence() && !job.run.options.allow_empty {
        return Err(Error::failed(format!(
            "{} is empty, which under the load type {} means that every row is gone; fill it, or pass --allow-empty if that is true",
            stage.name, table.load_type
        )));
    }
    let merged = merge::merge(&mut session, &history, &batch, &block, stamp).await?;
    let last_key = surrogate::issue(&mut session, &history, &batch, stamp).await?;
    let watermark = match Delta::of(&history)?.filter(|_| table.load_type.has_watermark()) {
        Some(delta) => {
            let staged = delta.highest(&mut session, &format!("{} s", batch.table), "1 = 1").await?;
            delta.show(&delta.higher(delta.parse(table.watermark.as_deref())?, staged))
        }
        None => table.watermark.clone(),
    };
    session
        .save(
            &table,
            &UsedTable { watermark: watermark.clone(), last_surrogate_key: last_key, ..table.clone() },
        )
        .await?;
    session.batch(&format!("DROP TABLE {}", batch.table)).await?;
    if !table.keep_stage {
        session.execute(format!("DELETE FROM {}", dialect.table(&stage.name))).await?;
    }
    admitted::text(dialect, &history, &stage, &block).apply(&mut session).await?;

    let load = Load {
        status: LoadStatus::Succeeded,
        etl_date: stamp,
        staged_rows: batch.rows,
        blocked_rows: batch.blocked,
        new_rows: merged.new,
        changed_rows: merged.changed,
        deleted_rows: merged.absent,
        watermark_after: watermark,
        ..log_entry(&job.run, &table, job.context.now())
    };
    record(job, &mut session, &load).await?;
    job.commit(&mut session).await.map(|()| Outcome::Done)
}

/// A load's timestamp is a whole second that no other load of the table has, so that a moment
/// given to the second always falls between two loads.
async fn own_second(job: &Job) -> Result<Timestamp> {
    let latest = filter("TableId = @P1 ORDER BY ETLDate DESC").bind(job.table.id);
    let latest: Option<Load> = job.context.session().await?.find(latest).await?;
    let free = latest.map(|load| {
        load.finished_at.unwrap_or(load.etl_date).max(load.etl_date).trunc_subsecs(0)
            + chrono::Duration::seconds(1)
    });
    if let Some((free, Ok(wait))) = free.map(|free| (free, (free - job.context.now()).to_std())) {
        if wait.as_secs() > 60 {
            return Err(Error::failed(format!(
                "the table's latest load lies in the future ({free}); correct the clock"
            )));
        }
        job.context.clock.sleep(wait).await;
    }
    Ok(job.context.now().trunc_subsecs(0).max(free.unwrap_or_default()))
}

/// What is known of a load whether or not it succeeds. As it stands, it is a failed one.
pub fn log_entry(run: &Run, table: &UsedTable, now: Timestamp) -> Load {
    Load {
        table_id: table.id,
        source: table.source.clone(),
        table: table.name().to_string(),
        load_type: table.load_type.to_string(),
        run: run.id,
        started_by: run.actor.clone(),
        etl_date: now.trunc_subsecs(0),
        started_at: run.started_at,
        finished_at: Some(now),
        status: LoadStatus::Failed,
        watermark_before: table.watermark.clone(),
        watermark_after: table.watermark.clone(),
        ..Load::default()
    }
}

async fn record(job: &mut Job, session: &mut Session, load: &Load) -> Result<()> {
    session.add(load).await?;
    let lines = [
        ("Start load", load.staged_rows),
        ("Blocked archived-space rows in page", load.blocked_rows),
        ("New rows", load.new_rows),
        ("Delta rows", load.changed_rows),
        ("Closed rows", load.deleted_rows),
        ("Inserted into Target", load.new_rows + load.changed_rows),
        ("End load", load.staged_rows),
    ];
    job.log(session, lines.map(|(step, rows)| StepLog::new(step).rows(rows))).await?;
    let stored: Option<Load> =
        session.find(filter("WorkFlow = @P1 ORDER BY RowId DESC").bind(load.run)).await?;
    job.conclude(&stored);
    Ok(())
}
