//! STAGE as one load sees it: hashed, marked where blocked, and with one row to a key.

use crate::control::UsedTable;
use crate::history::{History, KEY_HASH, ROW_HASH, VALID_FROM};
use crate::model::{Column, Shape, same_name};
use crate::rule::Block;
use crate::warehouse::{Dialect, Session};
use crate::watermark::Delta;
use crate::{Error, Result};

/// The work table has the data columns, under history's names, and these.
pub const KEY: &str = "tidemark_key";
pub const HASH: &str = "tidemark_hash";
pub const BLOCKED: &str = "tidemark_blocked";
const ORDER: &str = "tidemark_order";

pub struct Batch {
    pub table: String,
    /// History's columns that STAGE fills.
    pub columns: Vec<Column>,
    /// Whether a row is a version of whichever row has its key.
    pub is_keyed: bool,
    pub rows: i64,
    pub blocked: i64,
}

/// The columns of a STAGE table that hold the source's data.
pub fn data_columns(stage: &Shape) -> impl Iterator<Item = &Column> {
    stage
        .columns
        .iter()
        .filter(|column| ![VALID_FROM, KEY_HASH, ROW_HASH].iter().any(|name| same_name(name, &column.name)))
}

/// Each value goes in with its name and length, so no two rows give the same text. A NULL adds
/// nothing, so a new column changes no hash until it has a value.
fn hash(dialect: &dyn Dialect, table: &UsedTable, columns: &[Column]) -> String {
    let mut columns: Vec<&Column> = columns.iter().collect();
    columns.sort_by_key(|column| table.hash_name(&column.name));
    let part = |column: &Column| {
        let (name, text) =
            (table.hash_name(&column.name), dialect.hash_text(&dialect.quote(&column.name), &column.ty));
        dialect.concat(&[
            dialect.text(&format!("{}:{name}=", name.len())),
            dialect.length_text(&text),
            dialect.text(":"),
            text,
        ])
    };
    dialect.hash(&columns.into_iter().map(part).collect::<Vec<_>>())
}

/// Pairs each of STAGE's data columns with the history column that takes its values whole.
fn pair<'a>(history: &'a History, stage: &'a Shape) -> Result<Vec<(&'a Column, &'a Column)>> {
    let (name, mut pairs) = (&history.shape.name, Vec::new());
    for staged in data_columns(stage) {
        let (column, ty) = (&staged.name, &staged.ty);
        match history.shape.find(column) {
            None => {
                return Err(Error::failed(format!(
                    "{} has a column {column} that {name} lacks; add it there as {ty}",
                    stage.name
                )));
            }
            Some(_) if history.is_framework(column) => {
                return Err(Error::failed(format!(
                    "{} has a column {column}, which a load fills in {name} itself; rename or drop it",
                    stage.name
                )));
            }
            Some(live) if !live.is_writable() => {}
            Some(live) if !live.holds_letters(ty, staged.code_page) => {
                return Err(Error::failed(format!(
                    "{column} has another code page in {} than in {name}, so letters could be lost; \
                     give it the same collation in both, or make it nvarchar in {name}",
                    stage.name
                )));
            }
            Some(live) if live.ty.holds(ty) => pairs.push((staged, live)),
            Some(live) => {
                return Err(Error::failed(format!(
                    "{column} is {ty} in {} but {} in {name}, so values could be cut or rounded; give it the same type in both",
                    stage.name, live.ty
                )));
            }
        }
    }
    Ok(pairs)
}

impl Batch {
    pub async fn take(
        session: &mut Session,
        history: &History,
        stage: &Shape,
        block: &Block,
    ) -> Result<Self> {
        let (dialect, table, name) = (session.dialect, &history.table, &history.shape.name);
        if history.shape.find(KEY_HASH).and(history.shape.find(ROW_HASH)).is_none() {
            return Err(Error::failed(format!(
                "{name} has no {KEY_HASH} and {ROW_HASH}, which `tidemark load` needs; load it with your own loader, from {}_Admitted",
                stage.name
            )));
        }
        let pairs = pair(history, stage)?;
        let columns: Vec<Column> = pairs.iter().map(|(_, live)| (*live).clone()).collect();
        let in_stage = |name: &str| stage.column(name).and_then(|_| history.shape.column(name)).cloned();
        let key: Vec<Column> = table.key.iter().map(|name| in_stage(name)).collect::<Result<_>>()?;
        table.delta_columns().into_iter().try_for_each(|name| in_stage(name).map(drop))?;
        let has_key = !key.is_empty() || stage.find(KEY_HASH).is_some();
        if !has_key && table.load_type.needs_key() {
            return Err(Error::failed(format!(
                "the load type {} needs a key; give one with `tidemark table set {name} --key A,B`",
                table.load_type
            )));
        }
        let is_keyed = table.has_one_row_a_key();

        let given = |name: &str| stage.find(name).map(|column| dialect.quote(&column.name));
        let key_hash = given(KEY_HASH)
            .unwrap_or_else(|| hash(dialect, table, if key.is_empty() { &columns } else { &key }));
        if given(KEY_HASH).is_none() && table.load_type.needs_key() {
            refuse_other_key(session, history, &key_hash).await?;
        }
        let row_hash = given(ROW_HASH).unwrap_or_else(|| hash(dialect, table, &columns));
        let delta = Delta::of(history)?;
        let order = delta.as_ref().map_or("0".to_owned(), |delta| delta.of_row(dialect));
        // In history's types, so that the hashes and the rule see what will be stored.
        let as_stored = |(staged, live): &(&Column, &Column)| {
            format!(
                "{} AS {}",
                dialect.carry(&dialect.quote(&staged.name), staged, live),
                dialect.quote(&live.name)
            )
        };
        // A given hash keeps its type, but must compare with history's.
        let given_hash = |name: &str| {
            let (staged, live) = stage.find(name).zip(history.shape.find(name))?;
            Some(as_stored(&(staged, &Column { ty: staged.ty.clone(), ..live.clone() })))
        };
        let source: Vec<String> =
            pairs.iter().map(as_stored).chain(given_hash(KEY_HASH)).chain(given_hash(ROW_HASH)).collect();
        let source = format!("(SELECT {} FROM {}) s", source.join(", "), dialect.table(&stage.name));
        let select = format!(
            "{}, {key_hash} AS {KEY}, {row_hash} AS {HASH}, {} AS {BLOCKED}, {order} AS {ORDER}",
            dialect.quote_all(&columns),
            block.flag()
        );
        session.batch(&dialect.select_into_work("batch", &select, &source)).await.map_err(
            |error| match block.is_empty() {
                true => error.within(format!("reading {}", stage.name)),
                false => error.within(format!(
                    "testing {} against the current and remembered rules (see `tidemark check`)",
                    stage.name
                )),
            },
        )?;
        session.batches(dialect.index_work("batch", KEY)).await?;

        let work = dialect.work_table("batch");
        let rows = session.count(&work).await?;
        let blocked =
            if block.is_empty() { 0 } else { session.count(&format!("{work} WHERE {BLOCKED} = 1")).await? };
        let batch = Self { table: work, columns, is_keyed, rows, blocked };
        if is_keyed {
            batch.settle_duplicates(session, stage, &key, delta.is_some()).await?;
        }
        Ok(batch)
    }

    /// Keeps each key's highest delta value, and refuses what that does not decide.
    async fn settle_duplicates(
        &self,
        session: &mut Session,
        stage: &Shape,
        key: &[Column],
        has_delta: bool,
    ) -> Result<()> {
        let (dialect, work) = (session.dialect, &self.table);
        let repeated = |among: &str| format!("{work} WHERE {among} GROUP BY {KEY} HAVING COUNT(*) > 1");
        if !session.any(&repeated("1 = 1")).await? {
            return Ok(());
        }
        if has_delta {
            let later =
                format!("o.{ORDER} > {work}.{ORDER} OR ({work}.{ORDER} IS NULL AND o.{ORDER} IS NOT NULL)");
            session.execute(format!("DELETE FROM {work} WHERE EXISTS (SELECT 1 FROM {work} o WHERE o.{KEY} = {work}.{KEY} AND ({later}))")).await?;
        }
        let shown = if key.is_empty() { &self.columns[..self.columns.len().min(3)] } else { key };
        let undecided = repeated(&format!("{BLOCKED} = 0"));
        let example =
            format!("{} FROM {work} WHERE {KEY} IN (SELECT {KEY} FROM {undecided})", dialect.read_all(shown));
        let Some(row) = session.query(dialect.first(1, &example)).await?.pop() else { return Ok(()) };
        let example: Vec<String> = shown
            .iter()
            .zip(&row.values)
            .map(|(column, value)| format!("{} = {value}", column.name))
            .collect();
        let remedy = if has_delta {
            "their delta values are equal too; remove one"
        } else {
            "remove one, or name a --delta-column that tells which is newer"
        };
        Err(Error::failed(format!(
            "{} has the same key more than once, such as {}; {remedy}, or correct --key",
            stage.name,
            example.join(", ")
        )))
    }
}

/// History that was hashed from another key, or by another loader, would match no staged row,
/// and every key would get a second current version.
async fn refuse_other_key(session: &mut Session, history: &History, key_hash: &str) -> Result<()> {
    let (dialect, name) = (session.dialect, &history.shape.name);
    let (_, versions) = history.versions(dialect, "a load")?;
    let sample =
        dialect.first(20, &format!("* FROM {} WHERE {}", dialect.table(name), versions.is_current("")));
    if !session.any(&format!("({sample}) s WHERE {} <> {key_hash}", dialect.quote(KEY_HASH))).await? {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the current rows of {name} have a {KEY_HASH} that was not made from the key {}; if a key column was \
         renamed, say so with --renamed OLD=NEW, if the key was changed, roll back to before the first load and load again, and if another loader made them, \
         give STAGE that loader's {KEY_HASH} and {ROW_HASH} columns",
        history.table.key.join(", ")
    )))
}
