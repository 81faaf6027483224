//! What happened: loads, rollbacks, steps, changes and health findings.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Json, RunKind, UsedTable};
use crate::clock::Timestamp;
use crate::format::FileSeal;
use crate::model::Value;

words! {
    LoadStatus {
        Running = "RUNNING",
        Succeeded = "SUCCEEDED",
        Failed = "FAILED",
    }
}

record! {
    #[derive(Default, Serialize, utoipa::ToSchema)]
    #[serde(rename_all = "camelCase")]
    Load in "LoadManagement"."LoadLog" {
        id: i64 = "RowId",
        #[serde(skip)]
        table_id: i64 = "TableId",
        source: String = "Source" [128],
        table: String = "TargetTable" [300],
        load_type: String = "LoadType" [40],
        /// The run, or the token that `spBeginLoad` gave out.
        run: Uuid = "WorkFlow",
        started_by: String = "StartedBy",
        /// The valid-from of every row that it wrote.
        #[schema(value_type = String, format = DateTime)]
        etl_date: Timestamp = "ETLDate",
        #[schema(value_type = String, format = DateTime)]
        started_at: Timestamp = "StartedAt",
        #[schema(value_type = Option<String>, format = DateTime)]
        finished_at: Option<Timestamp> = "FinishedAt",
        status: LoadStatus = "LoadStatus",
        staged_rows: i64 = "CopiedRows",
        blocked_rows: i64 = "BlockedRows",
        new_rows: i64 = "NewRows",
        changed_rows: i64 = "DeltaRows",
        /// Closed without a successor, or erased by OVERWRITE.
        deleted_rows: i64 = "DeletedRows",
        watermark_before: Option<String> = "LatestRecordBefore" [4000],
        watermark_after: Option<String> = "LatestRecord" [4000],
        error: Option<String> = "Error",
        /// The rollback that removed it, unless that was undone.
        rolled_back_by: Option<Uuid> = "DeletedByProcessID",
    }
}

record! {
    SurrogateKey in "LoadManagement"."SurrogateKeys" {
        id: i64 = "RowId",
        table_id: i64 = "TableId",
        table: String = "TableName" [300],
        number: i64 = "intKey",
        hash: Value<'static> = "hashKey" [66],
        json: Option<String> = "jsonKey",
        issued_at: Timestamp = "IssuedAt",
    }
}

words! {
    RollbackStatus {
        Succeeded = "Succeeded",
        Failed = "Failed",
        DryRun = "Deletion script printed",
        Undone = "Undone",
    }
}

words! {
    /// What an undo file holds.
    UndoPart {
        Removed = "removed",
        Reopened = "reopened",
        Keys = "keys",
        Stage = "stage",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UndoFile {
    pub part: UndoPart,
    pub path: String,
    pub seal: FileSeal,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UndoRecord {
    pub files: Vec<UndoFile>,
    /// Live and purged rows, as the rollback left them.
    pub rows_after: (i64, i64),
    pub latest_load: Option<i64>,
}

record! {
    #[derive(Default)]
    Rollback in "LoadManagement"."DeletedLoads" {
        id: i64 = "RowId",
        /// Also the `WorkflowID` of its steps in `Monitoring.LS_Trans`.
        process: Uuid = "ProcessID",
        table_id: Option<i64> = "TableId",
        table: String = "TableName",
        moment: Option<Timestamp> = "DateFrom",
        at: Timestamp = "DateTo",
        actor: String = "AppUSer",
        reason: Option<String> = "Reason",
        deleted_rows: i64 = "DeletedRecords",
        reopened_rows: i64 = "ReopenedRecords",
        duration_ms: i64 = "DurationMS",
        status: RollbackStatus = "Status",
        error: Option<String> = "Error",
        watermark_before: Option<String> = "LatestRecordBefore" [4000],
        watermark_after: Option<String> = "LatestRecord" [4000],
        undo: Option<Json<UndoRecord>> = "UndoFiles",
    }
}

words! {
    Process {
        Workflow = "Workflow",
        Load = "load",
        Archiving = "Archiving",
        Maintenance = "Maintenance",
    }
}

impl Process {
    /// Of the lines that a table's steps write.
    pub fn of(kind: RunKind) -> Self {
        match kind {
            RunKind::Archive => Self::Archiving,
            RunKind::Load => Self::Load,
            _ => Self::Maintenance,
        }
    }
}

words! {
    StepStatus {
        Succeeded = "Succeeded",
        Skipped = "Skipped",
        Failed = "Failed",
    }
}

record! {
    #[derive(Default, Serialize, utoipa::ToSchema)]
    #[serde(rename_all = "camelCase")]
    StepLog in "Monitoring"."LS_Trans" {
        #[serde(skip)]
        id: i64 = "RowId",
        #[serde(skip)]
        run: Uuid = "WorkflowID",
        #[serde(skip)]
        task: Option<i64> = "PipelineID",
        table: Option<String> = "Target" [300],
        process: Process = "Process",
        step: String = "Step" [100],
        status: StepStatus = "Status",
        rows: Option<i64> = "Rows",
        #[schema(value_type = String, format = DateTime)]
        at: Timestamp = "DateTime",
        detail: Option<String> = "log",
    }
}

impl StepLog {
    pub fn new(step: &str) -> Self {
        Self { step: step.to_owned(), ..Self::default() }
    }

    pub fn rows(self, rows: i64) -> Self {
        Self { rows: Some(rows), ..self }
    }

    pub fn detail(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    pub fn status(self, status: StepStatus) -> Self {
        Self { status, ..self }
    }
}

record! {
    /// Append-only, and never trimmed.
    Audit in "Monitoring"."Audit" {
        id: i64 = "AuditId",
        at: Timestamp = "DateTime",
        actor: String = "Actor",
        action: String = "Action" [40],
        table: Option<String> = "Target" [300],
        detail: Json<serde_json::Value> = "Detail",
    }
}

impl Audit {
    pub fn new(
        at: Timestamp,
        actor: &str,
        action: &str,
        table: Option<&UsedTable>,
        detail: serde_json::Value,
    ) -> Self {
        let table = table.map(|table| table.name().to_string());
        Self { id: 0, at, actor: actor.to_owned(), action: action.to_owned(), table, detail: Json(detail) }
    }
}

words! {
    Severity {
        Error = "Error",
        Warning = "Warning",
    }
}

record! {
    #[derive(Default, Serialize, utoipa::ToSchema)]
    #[serde(rename_all = "camelCase")]
    Finding in "Maintenance"."HealthFinding" {
        #[serde(skip)]
        id: i64 = "FindingId",
        #[serde(skip)]
        table_id: Option<i64> = "TableId",
        check: String = "SolutionID" [40],
        severity: Severity = "Outcome",
        table: Option<String> = "Target" [300],
        message: String = "Message",
        remedy: String = "Fix",
        #[schema(value_type = String, format = DateTime)]
        checked_at: Timestamp = "CheckedAt",
    }
}
