//! The view step: `<Target>_IncArchive`, which is the live rows and the purged ones.
//!
//! The view takes its list of files from the catalogue, so the commit that deletes a file's rows
//! is also what makes them appear from the lake.

use std::collections::BTreeSet;

use crate::Result;
use crate::control::managed_view::ViewText;
use crate::control::{
    ArchiveFile, ArchiveLayout, FileState, Job, Mode, Outcome, Record, Setting, Settings, StepLog,
    StepStatus, filter,
};
use crate::format::map_columns;
use crate::history::{History, Versions};
use crate::lake::path;
use crate::model::Column;
use crate::rule::{Block, admitted};
use crate::warehouse::{Dialect, LakeSource, Session};

pub const SUFFIX: &str = "_IncArchive";
const STEP: &str = "Union view";

pub async fn refresh(job: &mut Job) -> Result<Outcome> {
    refresh_views(job, None, &[]).await.map(|()| Outcome::Done)
}

/// With the files that are about to be purged as `pending`, neither view is ever out of date.
/// A view's failure is logged and blocks nothing.
pub(super) async fn refresh_views(
    job: &mut Job,
    history: Option<&History>,
    pending: &[ArchiveFile],
) -> Result<()> {
    let failure = |step: &str, error: crate::Error| match error.is_permanent() {
        true => Ok(StepLog::new(step).status(StepStatus::Failed).detail(format!("failed: {error}"))),
        false => Err(error),
    };
    if (pending.is_empty() || job.table.mode == Some(Mode::Business))
        && let Err(error) = refresh_admitted(job).await
    {
        job.checkpoint(failure("Admitted view", error)?).await?;
    }
    let line = refresh_union(job, history, pending).await.or_else(|error| failure(STEP, error))?;
    if !pending.is_empty() && line.status != StepStatus::Failed {
        return Ok(());
    }
    job.task.view = line.detail.clone();
    job.checkpoint(line).await
}

async fn refresh_admitted(job: &Job) -> Result<()> {
    let mut session = job.begin().await?;
    admitted::refresh(&mut session, &job.table, job.day()).await?;
    session.commit().await
}

fn skipped() -> StepLog {
    StepLog::new(STEP).status(StepStatus::Skipped).detail("skipped: ArchiveLakeLocation is empty")
}

fn up_to_date() -> StepLog {
    StepLog::new(STEP).detail("up to date")
}

async fn refresh_union(job: &Job, history: Option<&History>, pending: &[ArchiveFile]) -> Result<StepLog> {
    let mut session = job.context.session().await?;
    let Some(location) = location(&job.settings, session.dialect)? else { return Ok(skipped()) };
    let history = match history {
        Some(history) => history,
        None => &History::read(&mut session, &job.table).await?,
    };
    let view = wanted(&mut session, &location, history, pending).await?;
    if !view.is_current(&mut session).await? {
        // Outside the transaction, which Azure SQL may not allow around credentials and data sources.
        session.batches(view.preparation.clone()).await?;
        job.enter(&mut session).await?;
        view.apply(&mut session).await?;
        session.commit().await?;
    }
    Ok(up_to_date())
}

/// The log line for views that need no work, or `None` if they may.
pub(super) async fn outcome_if_settled(job: &Job, session: &mut Session) -> Result<Option<StepLog>> {
    let shapes = job.context.shapes_during(job.run.id, session).await?;
    let history =
        shapes.get(&job.table.name()).and_then(|shape| History::new(&job.table, shape.clone()).ok());
    let Some(history) = history else { return Ok(None) };
    if let Some(stage) = job.table.stage_name().and_then(|name| shapes.get(&name)) {
        let block = Block::read(session, &job.table, job.day()).await?;
        if !admitted::text(session.dialect, &history, stage, &block).is_current(session).await? {
            return Ok(None);
        }
    }
    let Ok(location) = location(&job.settings, session.dialect) else { return Ok(None) };
    let Some(location) = location else { return Ok(Some(skipped())) };
    let Ok(view) = wanted(session, &location, &history, &[]).await else { return Ok(None) };
    Ok(view.is_current(session).await?.then(up_to_date))
}

/// Where views read the lake. `None` if there can be no view.
pub fn location(settings: &Settings, dialect: &dyn Dialect) -> Result<Option<String>> {
    Ok(Some(settings.text(Setting::ArchiveLakeLocation)?)
        .filter(|it| !it.is_empty() || !dialect.needs_lake_location()))
}

/// The view as it should be, with `pending` counted as purged.
pub async fn wanted(
    session: &mut Session,
    location: &str,
    history: &History,
    pending: &[ArchiveFile],
) -> Result<ViewText> {
    let mut files = ArchiveFile::of_table(session, history.table.id, FileState::Purged).await?;
    files.extend_from_slice(pending);
    let used: BTreeSet<&String> = files.iter().map(|file| &file.layout).collect();
    let mut layouts: Vec<ArchiveLayout> = Vec::new();
    if !used.is_empty() {
        layouts = session.select(filter("TableId = @P1").bind(history.table.id)).await?;
        layouts.retain(|layout| used.contains(&layout.name));
    }
    text(session.dialect, history, location, &layouts, files.iter().any(|file| file.open_rows > 0))
}

pub fn text(
    dialect: &dyn Dialect,
    history: &History,
    location: &str,
    layouts: &[ArchiveLayout],
    has_open_rows: bool,
) -> Result<ViewText> {
    let (table, columns) = (&history.table, &history.shape.columns);
    let purged = format!(
        "FROM {} f WHERE f.TableId = {} AND f.State = 'purged'",
        ArchiveFile::table(dialect),
        table.id
    );
    let (mut preparation, mut branches, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for ArchiveLayout { name, layout, .. } in layouts {
        let (pattern, files) =
            (path::archive_pattern(&table.folder, name), format!("{purged} AND f.Layout = '{name}'"));
        let scan = dialect.lake_scan(&LakeSource { location, pattern: &pattern, layout, files: &files });
        let value = |(column, source): (&Column, Option<usize>)| {
            let value = dialect.convert(source.map_or("NULL", |at| &scan.values[at]), column);
            format!("{value} AS {}", dialect.quote(&column.name))
        };
        let values: Vec<String> =
            columns.iter().zip(map_columns(layout, &history.shape, &table.renames)?).map(value).collect();
        branches.push(format!("SELECT\n  {}\nFROM {}", values.join(",\n  "), scan.from));
        preparation.extend(scan.preparation);
        gaps.extend(scan.is_incomplete);
    }

    let closes = has_open_rows && !history.key.is_empty();
    let known: Vec<&str> = layouts.iter().map(|layout| layout.name.as_str()).collect();
    let unforeseen = if has_open_rows { "" } else { " OR f.OpenRows > 0" };
    let stale = dialect.text("Tidemark: this view is out of date; run tidemark archive");
    let stale = format!(
        "(SELECT MAX({stale}) {purged} AND (f.Layout NOT IN ('{}'){unforeseen}))",
        known.join("', '")
    );
    let gone = dialect.text("Tidemark: an archive file is missing; run tidemark verify");
    let stale = match gaps.join("\n  OR ") {
        gaps if gaps.is_empty() => stale,
        gaps => format!("COALESCE({stale},\n  CASE WHEN {gaps}\n  THEN {gone} END)"),
    };
    let live_table = dialect.table(&history.shape.name);
    let (guard, nulls) = (dialect.zero_or_fail(&stale), columns.iter().map(|it| dialect.convert("NULL", it)));
    // The second branch gives no rows. It fails a stale view whose table has no live row to test.
    let live = format!(
        "SELECT {}\nFROM {live_table}\nWHERE {guard} = 0\nUNION ALL\nSELECT {}\nWHERE {guard} = 1",
        dialect.quote_all(columns),
        nulls.collect::<Vec<_>>().join(", ")
    );
    let select = match Versions::of(table, dialect).filter(|_| closes) {
        Some(versions) => {
            closing_superseded(dialect, history, &versions, &live, &branches.join("\nUNION ALL\n"))
        }
        None => [vec![live], branches].concat().join("\nUNION ALL\n"),
    };
    Ok(ViewText {
        name: history.shape.name.with_suffix(SUFFIX),
        preparation,
        select,
        depends_on: format!("{columns:?}"),
    })
}

/// An archived open version whose key has a later version shows as closed at that version's start.
fn closing_superseded(
    dialect: &dyn Dialect,
    history: &History,
    versions: &Versions<'_>,
    live: &str,
    archived: &str,
) -> String {
    let validity = history.validity.expect("a table with versions");
    let name = |at: usize| dialect.quote(&history.column(at).name);
    let key = history.key.iter().map(|at| name(*at)).collect::<Vec<_>>().join(", ");
    let same_key: String = history.key.iter().map(|at| format!("n.{0} = a.{0} AND ", name(*at))).collect();
    let (from, start) = (name(validity.from), versions.start(""));
    let superseded = format!("{} AND n.tidemark_next IS NOT NULL", versions.is_current("a."));
    let value = |at: usize| {
        let closed = |with: &str| {
            format!(
                "CASE WHEN {superseded} THEN {} ELSE a.{} END",
                dialect.convert(with, history.column(at)),
                name(at)
            )
        };
        match at {
            _ if at == validity.to => closed("n.tidemark_next"),
            _ if Some(at) == validity.flag => closed("0"),
            _ => format!("a.{}", name(at)),
        }
    };
    let values: Vec<String> = (0..history.shape.columns.len()).map(value).collect();
    format!(
        "WITH tidemark_archived AS (\n{archived}\n), tidemark_starts AS (
SELECT {key}, {start} AS tidemark_start,
  LEAD(MIN({from})) OVER (PARTITION BY {key} ORDER BY {start}) AS tidemark_next
FROM (SELECT {key}, {from} FROM {} UNION ALL SELECT {key}, {from} FROM tidemark_archived) v
WHERE {from} IS NOT NULL
GROUP BY {key}, {start}
)\n{live}\nUNION ALL\nSELECT\n  {}\nFROM tidemark_archived a
LEFT JOIN tidemark_starts n ON {same_key}n.tidemark_start = {}",
        dialect.table(&history.shape.name),
        values.join(",\n  "),
        versions.start("a.")
    )
}
