//! What archiving would save, table by table. It only reads, and needs no `init`.

use serde::Serialize;

use crate::Result;

use crate::control::{Context, UsedTable, install};
use crate::format::Layout;
use crate::history::{CURRENT_FLAG, VALID_FROM, VALID_TO, Versions};
use crate::model::{Column, Shape, Value};
use crate::rule::Retention;
use crate::tables::config_file::ConfigFile;
use crate::tables::{Survey, TableChange, default_row_id};
use crate::warehouse::{Act, Session, Size};

/// Names in lower case without underscores.
const VALIDITY_NAMES: [(&str, &str); 11] = [
    ("etldate", "etlenddate"),
    ("validfrom", "validto"),
    ("validfrom", "validuntil"),
    ("validfromdate", "validtodate"),
    ("effectivefrom", "effectiveto"),
    ("effectivestartdate", "effectiveenddate"),
    ("effectivedate", "expirationdate"),
    ("rowstartdate", "rowenddate"),
    ("scdstart", "scdend"),
    ("dwhvalidfrom", "dwhvalidto"),
    ("startdate", "enddate"),
];
const FLAG_NAMES: [&str; 4] = ["iscurrent", "currentflag", "rowiscurrent", "islatest"];
const SAMPLE_ROWS: usize = 100;

/// For a gigabyte kept for a month, in any one currency.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Prices {
    pub sql: f64,
    pub lake: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub table: String,
    pub valid_from: String,
    pub valid_to: String,
    pub rows: i64,
    pub rows_to_move: i64,
    pub bytes_to_move: i64,
    /// It counts the lake's copy as being as large as the rows, which errs on the low side.
    pub monthly_saving: f64,
    pub already_added: bool,
    pub refusals: Vec<String>,
    pub missing_index: Option<String>,
    #[serde(skip)]
    options: TableChange,
}

/// The column mapping of a table that looks like history.
fn recognize(survey: &Survey, shape: &Shape) -> Option<(UsedTable, TableChange)> {
    let named = |plain: &str| {
        shape.columns.iter().find(|column| column.name.to_lowercase().replace('_', "") == plain)
    };
    let date = |plain: &str| named(plain).filter(|column| column.ty.is_date());
    let is_unique = |column: &&Column| survey.indexes_on(&shape.name, &column.name).any(|index| index.unique);
    let name = |column: Option<&Column>| column.map(|column| column.name.clone());
    let mut options = TableChange::default();
    let (row_id, from, to, flag) = if let Some(row_id) = default_row_id(shape) {
        (Some(row_id), shape.find(VALID_FROM), shape.find(VALID_TO), shape.find(CURRENT_FLAG))
    } else if let (Some(row_id), Some(from), Some(to)) =
        (named("dbtscdid"), date("dbtvalidfrom"), date("dbtvalidto"))
    {
        options.preset = Some("dbt".to_owned());
        (Some(row_id), Some(from), Some(to), None)
    } else {
        let (from, to) = VALIDITY_NAMES.iter().find_map(|(from, to)| date(from).zip(date(to)))?;
        let row_id = shape
            .columns
            .iter()
            .find(|column| column.identity)
            .or_else(|| shape.columns.iter().find(is_unique));
        let flag = FLAG_NAMES.iter().find_map(|plain| named(plain)).filter(|column| column.ty.is_integer());
        (options.row_id, options.valid_from, options.valid_to, options.current_flag) =
            (name(row_id), name(Some(from)), name(Some(to)), name(flag));
        (row_id, Some(from), Some(to), flag)
    };
    let row_id = name(row_id).unwrap_or_default();
    Some((
        UsedTable {
            row_id,
            valid_from: name(from),
            valid_to: name(to),
            current_flag: name(flag),
            ..UsedTable::default()
        },
        options,
    ))
}

/// From a few rows, where the database keeps no sizes.
async fn sampled_row_bytes(session: &mut Session, shape: &Shape) -> Result<f64> {
    let select =
        format!("{} FROM {}", session.dialect.read_all(&shape.columns), session.dialect.table(&shape.name));
    let rows = session.query(session.dialect.first(SAMPLE_ROWS, &select)).await?;
    let bytes = |value: &Value<'_>| match value {
        Value::Null => 0,
        Value::Text(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 8,
    };
    Ok(rows.iter().flat_map(|row| &row.values).map(bytes).sum::<usize>() as f64 / rows.len().max(1) as f64)
}

/// Largest saving first.
pub async fn plan(context: &Context, retention: Retention, prices: Prices) -> Result<Vec<Candidate>> {
    let mut session = context.warehouse.session().await?;
    let (dialect, cutoff) = (session.dialect, retention.cutoff(context.now().date_naive())?);
    let added = if install::is_installed(&mut session).await? {
        UsedTable::list(&mut session).await?
    } else {
        Vec::new()
    };
    let (survey, sizes) =
        (Survey::take(&mut session, None).await?, dialect.catalog().sizes(&mut session).await?);
    let mut candidates = Vec::new();
    for shape in &survey.shapes {
        let Some((table, options)) = recognize(&survey, shape) else { continue };
        let Some(versions) = Versions::of(&table, dialect) else { continue };
        let (name, count) = (dialect.table(&shape.name), dialect.count());
        let checks = [Layout::of(shape).map(drop), Act::Delete.refuse(&shape.name, &survey.hazards)];
        let mut refusals: Vec<String> =
            checks.into_iter().filter_map(|check| check.err().map(|error| error.message)).collect();
        for name in [&table.valid_from, &table.valid_to].into_iter().flatten() {
            refusals
                .extend(shape.date_column(name, "a version's start or end").err().map(|error| error.message));
        }
        if table.row_id.is_empty() {
            refusals.push("it has no unique column to serve as row id; add an identity column".to_owned());
        }
        let counts = format!(
            "SELECT {count}(*), {count}(CASE WHEN {} THEN 1 END) FROM {name}",
            versions.ended_before("", cutoff)
        );
        let (rows, rows_to_move) = match session.row(counts).await {
            Ok(row) => (row.get(0)?, row.get(1)?),
            Err(error) if error.is_permanent() => {
                refusals.push(format!("it cannot be read: {error}"));
                (0, 0)
            }
            Err(error) => return Err(error),
        };
        let row_bytes = match sizes.get(&shape.name) {
            Some(Size { rows, bytes }) => *bytes as f64 / (*rows).max(1) as f64,
            None if rows_to_move > 0 && refusals.is_empty() => sampled_row_bytes(&mut session, shape).await?,
            None => 0.0,
        };
        let bytes_to_move = row_bytes * rows_to_move as f64;
        let lacks_index =
            !table.row_id.is_empty() && survey.indexes_on(&shape.name, &table.row_id).next().is_none();
        candidates.push(Candidate {
            table: shape.name.to_string(),
            missing_index: lacks_index
                .then(|| dialect.create_index(&shape.name, "IX_RowId", &dialect.quote(&table.row_id))),
            valid_from: table.valid_from.clone().unwrap_or_default(),
            valid_to: table.valid_to.clone().unwrap_or_default(),
            rows,
            rows_to_move,
            bytes_to_move: bytes_to_move as i64,
            monthly_saving: bytes_to_move / f64::from(1 << 30) * (prices.sql - prices.lake),
            already_added: added.iter().any(|table| table.name() == shape.name),
            refusals,
            options: TableChange {
                mode: Some("CLOSED".to_owned()),
                retention: Some(retention.to_string()),
                ..options
            },
        });
    }
    candidates.sort_by_key(|it| (std::cmp::Reverse((it.bytes_to_move, it.rows_to_move)), it.table.clone()));
    Ok(candidates)
}

/// The candidates that can be added and are not yet. It leaves the purge's switch alone.
pub fn proposal(candidates: &[Candidate]) -> ConfigFile {
    let new = candidates.iter().filter(|it| it.refusals.is_empty() && !it.already_added);
    ConfigFile {
        tables: new.map(|it| (it.table.clone(), it.options.clone())).collect(),
        ..ConfigFile::default()
    }
}
