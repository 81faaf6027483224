//! What a rollback will do, counted over live rows and archive alike.

use serde::Serialize;

use super::script::Script;
use crate::archive::{Staged, Successors};
use crate::clock::Timestamp;
use crate::control::{ArchiveFile, Context, FileState, Load, LoadType, Rollback, UsedTable, filter};
use crate::format::Layout;
use crate::history::History;
use crate::rule::Block;
use crate::warehouse::{Act, Session, Sql};
use crate::watermark::{Delta, Mark};
use crate::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub table: String,
    /// In UTC. What was loaded after it goes.
    #[schema(value_type = String, format = DateTime)]
    pub moment: Timestamp,
    /// The loads that it removes.
    pub loads: Vec<Load>,
    pub rows_to_remove: i64,
    pub rows_to_reopen: i64,
    pub surrogate_keys_to_remove: i64,
    pub files_to_restore: i64,
    pub rows_to_restore: i64,
    pub staged_rows_to_discard: i64,
    pub watermark_before: Option<String>,
    pub watermark_after: Option<String>,
    /// Each of these stops the rollback unless it is forced.
    pub objections: Vec<String>,
    pub script: Vec<String>,
    /// The table's latest load when this plan was made.
    pub latest_load: Option<i64>,
}

/// Sums over the live table and each file that is needed.
#[derive(Default)]
pub(super) struct Tally {
    removed: i64,
    reopened: i64,
    blocked: i64,
    highest: Mark,
}

impl Tally {
    /// `rows` calls itself `s`.
    async fn add(
        &mut self,
        session: &mut Session,
        history: &History,
        script: &Script<'_>,
        block: &Block,
        rows: &str,
    ) -> Result<()> {
        self.removed += session.count(&format!("{rows} WHERE {}", script.removed)).await?;
        self.reopened += session.count(&format!("{rows} WHERE {}", script.reopened)).await?;
        if !block.is_empty() {
            self.blocked +=
                session.count(&format!("{rows} WHERE {} AND {} = 1", script.removed, block.flag())).await?;
        }
        if let Some(delta) = Delta::of(history)?.filter(|_| history.table.watermark.is_some()) {
            self.highest =
                delta.higher(self.highest.take(), delta.highest(session, rows, &script.remaining).await?);
        }
        Ok(())
    }
}

/// The purged files with a row that began or ended after the moment.
pub(super) async fn files_needed(
    session: &mut Session,
    table: &UsedTable,
    moment: Timestamp,
) -> Result<Vec<ArchiveFile>> {
    let mut files = ArchiveFile::of_table(session, table.id, FileState::Purged).await?;
    files.retain(|file| file.latest_valid_from.max(file.latest_closed) > Some(moment));
    Ok(files)
}

pub(super) fn loads_since(table: &UsedTable, moment: Timestamp) -> Sql {
    filter("TableId = @P1 AND ETLDate > @P2 AND LoadStatus = 'SUCCEEDED' AND DeletedByProcessID IS NULL")
        .bind(table.id)
        .bind(moment)
}

pub(super) async fn latest_load(session: &mut Session, table: &UsedTable) -> Result<Option<i64>> {
    let latest = filter("TableId = @P1 AND LoadStatus <> 'FAILED' ORDER BY RowId DESC").bind(table.id);
    Ok(session.find::<Load>(latest).await?.map(|load| load.id))
}

impl Plan {
    pub(super) async fn make(context: &Context, table: &UsedTable, moment: Timestamp) -> Result<Self> {
        let mut session = context.session().await?;
        let history = History::read(&mut session, table).await?;
        let script = Script::new(session.dialect, &history, moment)?;
        Layout::of(&history.shape)?;
        session.refuse_hazards(Act::Delete, &history.shape.name).await?;
        let block = Block::read(&mut session, table, context.now().date_naive()).await?;
        let files = files_needed(&mut session, table, moment).await?;
        let (mut tally, mut rest) = (Tally::default(), &files[..]);
        while !rest.is_empty() {
            let pass;
            (pass, rest) = rest.split_at(Successors::pass_length(rest));
            let successors = Successors::find(context, &history, pass).await?;
            for file in pass {
                let staged = Staged::from_archive(context, &mut session, &history, &successors, file).await?;
                let rows = staged.as_table(session.dialect);
                tally.add(&mut session, &history, &script, &block, &rows).await?;
                staged.discard(&mut session).await?;
            }
        }
        let plan = Self::complete(&mut session, &history, &script, &block, moment, tally).await?;
        Ok(Self {
            files_to_restore: files.len() as i64,
            rows_to_restore: files.iter().map(|file| file.rows).sum(),
            ..plan
        })
    }

    /// Adds the live rows to `tally`, and draws the conclusions.
    pub(super) async fn complete(
        session: &mut Session,
        history: &History,
        script: &Script<'_>,
        block: &Block,
        moment: Timestamp,
        mut tally: Tally,
    ) -> Result<Self> {
        let table = &history.table;
        let latest_load = latest_load(session, table).await?;
        tally.add(session, history, script, block, &format!("{} s", script.table())).await?;
        let loads: Vec<Load> = session.select(loads_since(table, moment)).await?;
        let is_untouched = loads.is_empty() && tally.removed == 0 && tally.reopened == 0;
        let watermark_after =
            if is_untouched { table.watermark.clone() } else { rewound(history, &loads, tally.highest)? };
        let mut staged_rows_to_discard = 0;
        // A table with a procedure has a watermark elsewhere, which that moves back.
        let is_rewound =
            watermark_after != table.watermark || (table.after_rollback.is_some() && !is_untouched);
        if let Some(stage) = table.stage_name().filter(|_| is_rewound)
            && session.exists(&stage).await?
        {
            staged_rows_to_discard = session.count(&session.dialect.table(&stage)).await?;
        }

        let mut objections = Vec::new();
        if tally.blocked > 0 {
            objections.push(format!(
                "{} of the rows to remove lie under a BUSINESS rule, current or remembered, so no load would bring them back",
                tally.blocked
            ));
        }
        let first_overwrite = loads.iter().find(|load| load.load_type == LoadType::Overwrite.to_string());
        if let Some(load) = first_overwrite.filter(|load| load.deleted_rows > 0) {
            objections.push(format!(
                "OVERWRITE load {} erased {} rows, which a rollback cannot bring back",
                load.id, load.deleted_rows
            ));
        }
        Ok(Self {
            table: table.name().to_string(),
            moment,
            rows_to_remove: tally.removed,
            rows_to_reopen: tally.reopened,
            surrogate_keys_to_remove: session.count(&script.keys).await?,
            script: script.whole(&watermark_after, staged_rows_to_discard > 0),
            watermark_before: table.watermark.clone(),
            watermark_after,
            staged_rows_to_discard,
            loads,
            objections,
            latest_load,
            ..Self::default()
        })
    }

    pub fn changes_nothing(&self) -> bool {
        self.loads.is_empty()
            && self.rows_to_remove + self.rows_to_reopen + self.surrogate_keys_to_remove == 0
    }

    pub(super) fn refuse_unless(&self, force: bool) -> Result<()> {
        if force || self.objections.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{}; choose a later moment, or pass --force to go on all the same",
            self.objections.join(", and ")
        )))
    }

    pub(super) fn fill(&self, entry: Rollback) -> Rollback {
        Rollback {
            deleted_rows: self.rows_to_remove,
            reopened_rows: self.rows_to_reopen,
            watermark_before: self.watermark_before.clone(),
            watermark_after: self.watermark_after.clone(),
            ..entry
        }
    }
}

/// The highest value that remains, but never above the watermark now or before the removed loads.
fn rewound(history: &History, removed: &[Load], remaining: Mark) -> Result<Option<String>> {
    let (now, then) = (&history.table.watermark, removed.first().map(|load| &load.watermark_before));
    let Some(delta) = Delta::of(history)? else { return Ok(then.unwrap_or(now).clone()) };
    // An earlier mark that no longer parses belongs to another delta column.
    let then = then.and_then(|text| delta.parse(text.as_deref()).ok());
    let marks = [remaining, delta.parse(now.as_deref())?].into_iter().chain(then);
    Ok(delta.show(&marks.min_by(|a, b| delta.compare(a, b)).flatten()))
}
