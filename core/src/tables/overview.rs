//! Tables as people and scripts are shown them.

use std::collections::HashMap;

use serde::Serialize;

use super::TableChange;
use crate::Result;
use crate::control::{ArchiveFile, Context, FileState, Load, Record, UsedTable, filter};
use crate::rule::Block;
use crate::warehouse::Session;

#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub struct TableInfo {
    pub table: String,
    #[serde(flatten)]
    pub options: TableChange,
}

impl TableInfo {
    pub fn of(table: &UsedTable) -> Self {
        Self { table: table.name().to_string(), options: TableChange::of(table) }
    }

    /// The rule in a few words.
    pub fn rule(&self) -> String {
        let TableChange { mode, retention, column, clause, .. } = &self.options;
        let mode = mode.as_deref().unwrap_or_default();
        let by = clause.as_ref().or(column.as_ref().filter(|_| mode == "BUSINESS"));
        let applies =
            |_: &&String| clause.as_ref().is_none_or(|clause| clause.to_lowercase().contains("@cutoff"));
        let parts = by
            .into_iter()
            .chain(retention.as_ref().filter(applies))
            .filter(|_| mode != "off")
            .map(String::as_str);
        [mode].into_iter().chain(parts).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableSummary {
    #[serde(flatten)]
    pub info: TableInfo,
    /// Absent if the table is gone.
    pub live_rows: Option<i64>,
    /// Where the database keeps that figure.
    pub live_bytes: Option<i64>,
    pub archived_rows: i64,
    pub archived_bytes: i64,
    pub archived_files: i64,
    /// Copied, and still live.
    pub trial_rows: i64,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableDetail {
    #[serde(flatten)]
    pub summary: TableSummary,
    pub lake_folder: String,
    pub archiving_script: Option<String>,
    /// The conditions of earlier BUSINESS purges, which loads still block.
    pub remembered_rules: Vec<String>,
    /// Newest first.
    pub latest_loads: Vec<Load>,
}

async fn summarize(session: &mut Session, tables: &[UsedTable]) -> Result<Vec<TableSummary>> {
    let dialect = session.dialect;
    let sizes = dialect.catalog().sizes(session).await?;
    let sum = |column: &str| format!("CAST(SUM({column}) AS bigint)");
    let totals = format!(
        "SELECT TableId, State, {}, {}, COUNT(*) FROM {} GROUP BY TableId, State",
        sum("FileRows"),
        sum("FileBytes"),
        ArchiveFile::table(dialect)
    );
    let mut files: HashMap<(i64, String), [i64; 3]> = HashMap::new();
    for row in session.query(totals).await? {
        files.insert((row.get(0)?, row.get(1)?), [row.get(2)?, row.get(3)?, row.get(4)?]);
    }
    let mut summaries = Vec::new();
    for table in tables {
        let of = |state: FileState| files.get(&(table.id, state.to_string())).copied().unwrap_or_default();
        let (size, [archived_rows, archived_bytes, archived_files]) =
            (sizes.get(&table.name()), of(FileState::Purged));
        let live_rows = match size {
            Some(size) => Some(size.rows),
            None if session.exists(&table.name()).await? => {
                Some(session.count(&dialect.table(&table.name())).await?)
            }
            None => None,
        };
        let (info, live_bytes, trial_rows) =
            (TableInfo::of(table), size.map(|size| size.bytes), of(FileState::Copied)[0]);
        summaries.push(TableSummary {
            info,
            live_rows,
            live_bytes,
            archived_rows,
            archived_bytes,
            archived_files,
            trial_rows,
        });
    }
    Ok(summaries)
}

pub async fn overview(context: &Context) -> Result<Vec<TableSummary>> {
    let mut session = context.session().await?;
    let tables = UsedTable::list(&mut session).await?;
    summarize(&mut session, &tables).await
}

/// Newest first.
pub async fn loads(session: &mut Session, table: &UsedTable, most: usize) -> Result<Vec<Load>> {
    session.select_first(most, filter("TableId = @P1 ORDER BY RowId DESC").bind(table.id)).await
}

pub async fn detail(context: &Context, name: &str) -> Result<TableDetail> {
    let mut session = context.session().await?;
    let table = UsedTable::named(&mut session, name).await?;
    let block = Block::remembered(&mut session, &table).await?;
    Ok(TableDetail {
        summary: summarize(&mut session, std::slice::from_ref(&table)).await?.remove(0),
        lake_folder: crate::lake::path::archive_folder(&table.folder),
        remembered_rules: block.remembered.into_iter().map(|memory| memory.condition).collect(),
        latest_loads: loads(&mut session, &table, 30).await?,
        archiving_script: table.script,
    })
}
