//! The catalogue of archive files, and the memory of purges.

use std::collections::HashSet;

use uuid::Uuid;

use super::{Json, Mode, filter};
use crate::Result;
use crate::clock::Timestamp;
use crate::format::{FileReader, FileSeal, Layout};
use crate::lake::Lake;
use crate::warehouse::Session;

words! {
    FileState {
        Writing = "writing",
        /// Its rows are still live.
        Copied = "copied",
        /// Its rows are nowhere else.
        Purged = "purged",
        /// No longer part of the history, but kept.
        Retired = "retired",
    }
}

record! {
    #[derive(Default)]
    ArchiveFile in "LoadManagement"."ArchiveFile" {
        id: i64 = "FileId",
        table_id: i64 = "TableId",
        state: FileState = "State",
        path: String = "Path" [800],
        file_name: String = "FileName" [260],
        layout: String = "Layout" [16],
        /// Shared by the files that together hold one copy.
        copy: Uuid = "CopyId",
        /// Stands for the rule's definition, whatever the day.
        rule: String = "RuleKey" [16],
        rows: i64 = "FileRows",
        bytes: i64 = "FileBytes",
        digest: String = "Digest" [64],
        first_row_id: String = "FirstRowId",
        last_row_id: String = "LastRowId",
        latest_valid_from: Option<Timestamp> = "LatestValidFrom",
        latest_closed: Option<Timestamp> = "LatestClosed",
        open_rows: i64 = "OpenRows",
        /// Why a copy is no longer trusted, or why a file was retired without being restored.
        doubt: Option<String> = "Doubt",
        created_at: Timestamp = "CreatedAt",
        purged_at: Option<Timestamp> = "PurgedAt",
    }
}

impl ArchiveFile {
    pub async fn tables_with_purged_rows(session: &mut Session) -> Result<HashSet<i64>> {
        let sql = format!(
            "SELECT DISTINCT TableId FROM {} WHERE State = 'purged'",
            <Self as super::Record>::table(session.dialect)
        );
        session.query(sql).await?.iter().map(|row| row.get(0)).collect()
    }

    pub async fn of_table(session: &mut Session, table_id: i64, state: FileState) -> Result<Vec<Self>> {
        session.select(filter("TableId = @P1 AND State = @P2").bind(table_id).bind(state)).await
    }

    pub fn seal(&self) -> FileSeal {
        FileSeal { rows: self.rows, bytes: self.bytes, digest: self.digest.clone() }
    }

    pub async fn open(&self, lake: &dyn Lake) -> Result<FileReader> {
        FileReader::open(lake, &self.path, &self.seal()).await
    }
}

record! {
    ArchiveLayout in "LoadManagement"."ArchiveLayout" {
        id: i64 = "LayoutId",
        table_id: i64 = "TableId",
        name: String = "Layout" [16],
        layout: Json<Layout> = "Definition",
    }
}

record! {
    PurgeMemory in "LoadManagement"."ArchiveLog" {
        id: i64 = "LogId",
        table_id: i64 = "TableId",
        target_schema: String = "TargetSchema" [128],
        target: String = "Target" [128],
        mode: Mode = "ArchivingMode",
        rule: String = "RuleKey" [16],
        cutoff: Option<Timestamp> = "Cutoff",
        condition: String = "Condition",
        /// Stands for the condition in the `_Admitted` view.
        condition_key: String = "ConditionKey" [16],
        run: Uuid = "RunId",
        purged_at: Timestamp = "PurgedAt",
    }
}
