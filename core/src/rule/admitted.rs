//! `<stage>.<Target>_Admitted`: what any loader may merge.

use chrono::NaiveDate;

use super::block::flag_of;
use super::{Block, short_digest};
use crate::Result;
use crate::control::managed_view::ViewText;
use crate::control::{LoadType, PurgeMemory, Record, UsedTable};
use crate::history::{History, KEY_HASH, Versions};
use crate::model::{Column, Shape};
use crate::warehouse::{Dialect, Session};

pub const SUFFIX: &str = "_Admitted";

/// Brings the view up to date, if the table has a STAGE table. Call it in a transaction.
pub async fn refresh(session: &mut Session, table: &UsedTable, today: NaiveDate) -> Result<()> {
    let Some(name) = table.stage_name() else { return Ok(()) };
    if !session.exists(&name).await? {
        return Ok(());
    }
    let Some(stage) = session.find_shape(&name).await? else { return Ok(()) };
    let (history, block) = (History::read(session, table).await?, Block::read(session, table, today).await?);
    text(session.dialect, &history, &stage, &block).apply(session).await.map(drop)
}

pub fn text(dialect: &dyn Dialect, history: &History, stage: &Shape, block: &Block) -> ViewText {
    let table = &history.table;
    let memory = format!(
        "{} m WHERE m.TableId = {} AND m.ArchivingMode = 'BUSINESS'",
        PurgeMemory::table(dialect),
        table.id
    );
    // A remembered rule blocks only while its ArchiveLog row exists, so deleting that row is enough.
    let remembered = block.remembered.iter().filter(|it| Some(&it.condition) != block.current.as_ref());
    let while_remembered = |it: &PurgeMemory| {
        format!(
            "({}) AND EXISTS (SELECT 1 FROM {memory} AND m.ConditionKey = {})",
            it.condition,
            dialect.text(&it.condition_key)
        )
    };
    let blocked = flag_of(block.current.iter().cloned().chain(remembered.clone().map(while_remembered)));
    let known =
        block.current.iter().map(|it| short_digest(it)).chain(remembered.map(|it| it.condition_key.clone()));
    let known: Vec<String> = known.chain([String::new()]).map(|key| dialect.text(&key)).collect();
    let stale = dialect.text("Tidemark: this view is out of date; run tidemark archive");
    let stale =
        format!("(SELECT MAX({stale}) FROM {memory} AND m.ConditionKey NOT IN ({}))", known.join(", "));

    let stage_table = dialect.table(&stage.name);
    let mut select = format!(
        "SELECT {} FROM {stage_table}\nWHERE {blocked} = 0\n  AND {} = 0",
        dialect.quote_all(&stage.columns),
        dialect.zero_or_fail(&stale)
    );
    if !block.is_empty() {
        select.extend(held_rows(dialect, history, stage, &blocked));
    }
    ViewText {
        name: stage.name.with_suffix(SUFFIX),
        preparation: Vec::new(),
        select,
        depends_on: format!("{:?}", stage.columns),
    }
}

/// The live rows that blocking would make look deleted. Shown as they are, a loader leaves them be.
fn held_rows(dialect: &dyn Dialect, history: &History, stage: &Shape, blocked: &str) -> Option<String> {
    if matches!(history.table.load_type, LoadType::Delta | LoadType::Additional) {
        return None;
    }
    let versions = Versions::of(&history.table, dialect)?;
    let equal = |name: &str| {
        let (staged, live) = stage.find(name).zip(history.shape.find(name))?;
        let value = dialect.carry(&format!("s.{}", dialect.quote(&staged.name)), staged, live);
        Some(format!("{value} = h.{}", dialect.quote(&live.name)))
    };
    let key: Option<Vec<String>> = history.table.key.iter().map(|name| equal(name)).collect();
    let same_key =
        key.filter(|key| !key.is_empty()).map(|key| key.join(" AND ")).or_else(|| equal(KEY_HASH))?;
    let value = |column: &Column| match history.shape.find(&column.name) {
        Some(live) => dialect.carry(&format!("h.{}", dialect.quote(&live.name)), live, column),
        None => dialect.convert("NULL", column),
    };
    let staged = format!("SELECT 1 FROM {} s WHERE {same_key}", dialect.table(&stage.name));
    let live = format!(
        "SELECT {} FROM {} h\nWHERE {}",
        stage.columns.iter().map(value).collect::<Vec<_>>().join(", "),
        dialect.table(&history.shape.name),
        versions.is_current("h.")
    );
    // Two branches, since a planner can join on neither side of an OR.
    let unadmitted = format!("NOT EXISTS ({staged} AND {blocked} = 0)");
    Some(format!(
        "\nUNION ALL\n{live} AND {blocked} = 1 AND {unadmitted}\n\
         UNION ALL\n{live} AND {blocked} = 0 AND EXISTS ({staged}) AND {unadmitted}"
    ))
}
