//! The views that extractors and dashboards read.

use super::install::Definition;
use super::{Finding, Load, Record, Rollback, Run, Task, UsedTable};
use crate::model::TableName;
use crate::warehouse::Dialect;

/// Both databases read names in brackets, so the texts below serve both.
pub fn views(dialect: &dyn Dialect) -> Vec<Definition> {
    let (tables, loads, rollbacks) =
        (UsedTable::table(dialect), Load::table(dialect), Rollback::table(dialect));
    let (runs, tasks, findings) = (Run::table(dialect), Task::table(dialect), Finding::table(dialect));
    let seconds =
        |row: &str| dialect.seconds_between(&format!("{row}.StartedAt"), &format!("{row}.FinishedAt"));
    let (load_seconds, task_seconds, run_seconds) = (seconds("l"), seconds("k"), seconds("r"));
    let latest_load = format!(
        "CASE WHEN EXISTS (SELECT 1 FROM {loads} n WHERE n.TableId = l.TableId AND n.RowId > l.RowId) THEN 0 ELSE 1 END"
    );
    let loads_and_rollbacks =
        format!("{loads} l\nLEFT JOIN {rollbacks} d ON d.ProcessID = l.DeletedByProcessID");
    let deleted = "CASE WHEN l.DeletedByProcessID IS NULL THEN 0 ELSE 1 END AS [Deleted], \
                   d.AppUSer AS [Deleted by], d.DateTo AS [Deleted on]";

    let extractor = format!(
        "SELECT Source, SourceSchema, SourceTable, Target, TargetSchema AS TargetSchemaHIS,
  StageSchema AS TargetSchemaSTAGE, LoadType, DeltaColumn, LatestRecord, LoadFilter, keepStage,
  CASE WHEN ArchivingMode IS NOT NULL THEN ArchivingScript END AS ArchivingScript
FROM {tables} WHERE Active = 1"
    );
    let monitor = format!(
        "SELECT l.WorkFlow AS [Workflow ID], l.RowId AS [Pipeline ID], l.Source AS [Source system],
  l.TargetTable AS [Target], l.StartedAt AS [DateTime], l.StartedBy AS [Started by], l.LoadType,
  l.ETLDate AS [ETL Date], l.StartedAt AS [Start load], l.FinishedAt AS [End load],
  {load_seconds} AS [Runtime sec: Pipeline], l.CopiedRows AS [Copied rows], l.NewRows AS [New rows],
  l.DeltaRows AS [Delta rows], l.DeletedRows AS [Deleted rows], l.BlockedRows AS [Blocked rows],
  l.LoadStatus AS [Status], {latest_load} AS [LatestLoad],
  {deleted}
FROM {loads_and_rollbacks}"
    );
    let per_table = format!(
        "SELECT 'load' AS [Process], l.WorkFlow AS [WorkflowID], l.TargetTable AS [Target], l.LoadType,
  l.StartedAt AS [DateTime], l.StartedAt AS [Start load], l.FinishedAt AS [End load],
  {load_seconds} AS [Runtime sec], l.CopiedRows AS [Copied rows], l.NewRows AS [New rows],
  l.DeltaRows AS [Delta rows], l.DeletedRows AS [Deleted rows], l.LoadStatus AS [Status], l.LatestRecord,
  {latest_load} AS [LatestLoad],
  {deleted}
FROM {loads_and_rollbacks}
UNION ALL
SELECT 'Archiving', k.RunId, k.Target, 'ARCHIVING', r.StartedAt, k.StartedAt, k.FinishedAt, {task_seconds},
  k.RowsCopied, 0, 0, k.RowsDeleted, UPPER(k.State), NULL, 0, 0, NULL, NULL
FROM {tasks} k JOIN {runs} r ON r.RunId = k.RunId WHERE r.Kind = 'archive'"
    );
    let of_run = |what: &str| format!("(SELECT {what} FROM {tasks} k WHERE k.RunId = r.RunId)");
    let workflow = format!(
        "SELECT 'Workflow' AS [Process], r.RunId AS [WorkflowID], r.Kind, r.StartedBy AS [Started by],
  r.StartedAt AS [Start workflow], r.FinishedAt AS [End Workflow], {run_seconds} AS [Runtime sec],
  {} AS [Tables],
  COALESCE({}, l.CopiedRows) AS [CopiedRows],
  {} AS [DeletedRows],
  l.LatestRecord, l.ETLDate,
  CASE WHEN EXISTS (SELECT 1 FROM {runs} n WHERE n.Kind = r.Kind AND n.StartedAt > r.StartedAt) THEN 0 ELSE 1 END AS [LatestLoad],
  UPPER(r.State) AS [status], r.TierState, r.Error
FROM {runs} r LEFT JOIN {loads} l ON l.WorkFlow = r.RunId AND l.LoadStatus = 'SUCCEEDED'",
        of_run("COUNT(*)"),
        of_run("SUM(k.RowsCopied)"),
        of_run("SUM(k.RowsDeleted)"),
    );
    let checks = format!(
        "SELECT '7 Archiving' AS [Group], SolutionID, Outcome, Target, Message, Fix, CheckedAt\nFROM {findings}"
    );

    let view = |schema: &str, name: &str, select: String| {
        let name = TableName::new(schema, name);
        let statement = format!("CREATE VIEW {} AS\n{select}", dialect.table(&name));
        (name, vec![statement])
    };
    vec![
        view("LoadManagement", "vwExtractor", extractor),
        view("Monitoring", "vwMonitor", monitor),
        view("Monitoring", "vwLoads", per_table),
        view("Monitoring", "vwWorkflow", workflow),
        view("Maintenance", "vwYresChecks", checks),
    ]
}
