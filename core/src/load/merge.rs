//! The set-based statements of the seven load types.

use super::batch::{BLOCKED, Batch, HASH, KEY};
use crate::Result;
use crate::clock::Timestamp;
use crate::control::LoadType;
use crate::history::{CHANGE_KIND, History, KEY_HASH, ROW_HASH, typed_literal};
use crate::model::SqlType;
use crate::rule::Block;
use crate::warehouse::Session;
use crate::watermark::Delta;

#[derive(Debug, Default)]
pub struct Merged {
    pub new: i64,
    pub changed: i64,
    /// Closed because STAGE lacks them, or erased.
    pub absent: i64,
}

pub async fn merge(
    session: &mut Session,
    history: &History,
    batch: &Batch,
    block: &Block,
    stamp: Timestamp,
) -> Result<Merged> {
    let (dialect, load_type, work) = (session.dialect, history.table.load_type, &batch.table);
    let (validity, versions) = history.versions(dialect, "a load")?;
    for column in [validity.from, validity.to].map(|at| history.column(at)) {
        if matches!(column.ty, SqlType::Date | SqlType::SmallDateTime) {
            return Err(crate::Error::failed(format!(
                "{} is {}, too coarse to tell two loads apart; make it datetime2",
                column.name, column.ty
            )));
        }
    }
    let table = dialect.table(&history.shape.name);
    let (key_hash, row_hash) = (dialect.quote(KEY_HASH), dialect.quote(ROW_HASH));
    let stamp_as = |at: usize| typed_literal(dialect, &stamp.into(), history.column(at));
    let close = |from: &str, condition: String| {
        let ending = history.set_end(dialect, validity, Some(&stamp_as(validity.to)));
        format!("UPDATE {table} SET {ending}{from} WHERE {} AND {condition}", versions.is_current(""))
    };
    let same_key = format!("w.{KEY} = {table}.{key_hash}");
    // A live row in blocked space could never be loaded again, so it is neither closed nor erased.
    let unblocked = format!("{} = 0", block.flag());
    let mut merged = Merged::default();

    match load_type {
        LoadType::Overwrite => {
            merged.absent = session.execute(format!("DELETE FROM {table} WHERE {unblocked}")).await?
        }
        LoadType::Image | LoadType::Reload | LoadType::DeltaImage => {
            let mut condition =
                format!("{unblocked} AND NOT EXISTS (SELECT 1 FROM {work} w WHERE {same_key})");
            if let Some(delta) = Delta::of(history)?.filter(|_| load_type == LoadType::DeltaImage)
                && let Some(mark) = delta.parse(history.table.watermark.as_deref())?
            {
                let mark = delta.ordered(dialect, &typed_literal(dialect, &mark, delta.columns[0]));
                condition += &format!(" AND {} >= {mark}", delta.of_row(dialect));
            }
            merged.absent = session.execute(close("", condition)).await?;
        }
        LoadType::Full | LoadType::Delta | LoadType::Additional => {}
    }

    let insert = |kind: &str, condition: String| {
        let mut names = vec![dialect.quote_all(&batch.columns), key_hash.clone(), row_hash.clone()];
        let mut values = vec![dialect.quote_all(&batch.columns), KEY.to_owned(), HASH.to_owned()];
        let mut fill = |name: &str, value: String| {
            names.push(dialect.quote(name));
            values.push(value);
        };
        fill(&history.column(validity.from).name, stamp_as(validity.from));
        fill(&history.column(validity.to).name, history.open_end(dialect, validity));
        validity.flag.into_iter().for_each(|at| fill(&history.column(at).name, "1".to_owned()));
        history.shape.find(CHANGE_KIND).into_iter().for_each(|column| fill(&column.name, dialect.text(kind)));
        format!(
            "INSERT INTO {table} ({}) SELECT {} FROM {work} w WHERE w.{BLOCKED} = 0{condition}",
            names.join(", "),
            values.join(", ")
        )
    };
    if !batch.is_keyed {
        merged.new = session.execute(insert("N", String::new())).await?;
        return Ok(merged);
    }

    let always = matches!(load_type, LoadType::Reload | LoadType::Overwrite);
    let differs = if always { String::new() } else { format!(" AND w.{HASH} <> {table}.{row_hash}") };
    let supersede = close(&format!(" FROM {work} w"), format!("{same_key} AND w.{BLOCKED} = 0{differs}"));
    let superseded = session.execute(supersede).await?;
    let version = format!("SELECT 1 FROM {table} h WHERE h.{key_hash} = w.{KEY}");
    let has_no_current = format!(" AND NOT EXISTS ({version} AND {})", versions.is_current("h."));
    if superseded > 0 {
        // In a CASE, so that the index on the end is not used: statistics expect no row with a new stamp.
        let just_closed = format!(
            " AND EXISTS ({version} AND CASE WHEN {} = {} THEN 1 ELSE 0 END = 1)",
            versions.end("h."),
            stamp_as(validity.to)
        );
        merged.changed = session.execute(insert("D", just_closed + &has_no_current)).await?;
    }
    merged.new = session.execute(insert("N", has_no_current)).await?;
    Ok(merged)
}
