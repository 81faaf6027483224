//! Everything that is refused when a table is saved.

use super::{Draft, Survey, TableChange};

use crate::control::{ArchiveFile, FileState, Mode, UsedTable};
use crate::format::Layout;
use crate::history::{FAR_FUTURE, History, OPEN_VALUE};
use crate::model::{Shape, SqlType, TableName, Value};
use crate::rule::{Block, Retention, Rule, check_cutoff_unit};
use crate::warehouse::{Act, Session};
use crate::watermark::Delta;
use crate::{Error, Result};

impl Draft {
    pub(super) async fn changed(
        session: &mut Session,
        survey: &Survey,
        before: &UsedTable,
        change: &TableChange,
    ) -> Result<Self> {
        let mut table = before.clone();
        change.apply(&mut table)?;
        if table == (UsedTable { mode: None, ..before.clone() }) {
            return Self::switched_off(session, survey, before, table).await;
        }
        let shape = match survey.shape(&table.name()) {
            Some(shape) => shape.clone(),
            None => session.shape(&table.name()).await?,
        };
        if table.name() != before.name()
            && survey.shape(&before.name()).is_some_and(|old| old.name != shape.name)
        {
            return Err(Error::invalid(format!(
                "{} still exists; rename the table in the database first",
                before.name()
            )));
        }
        TableName { schema: table.target_schema, name: table.target } = shape.name.clone();
        Self::checked(session, survey, Some(before.clone()), table, shape, Vec::new(), change).await
    }

    /// Switching archiving off must work whatever has become of the table.
    async fn switched_off(
        session: &mut Session,
        survey: &Survey,
        before: &UsedTable,
        table: UsedTable,
    ) -> Result<Self> {
        let history = survey.shape(&table.name()).and_then(|shape| History::new(&table, shape.clone()).ok());
        let mut stage =
            history.as_ref().and(table.stage_name()).and_then(|name| survey.shape(&name)).cloned();
        // A remembered rule that no longer runs would fail the refresh of `_Admitted`.
        if let Some(name) = stage.as_ref().map(|stage| session.dialect.table(&stage.name)) {
            let blocked = Block::remembered(session, &table).await?.flag();
            match session.any(&format!("{name} WHERE {blocked} = 0 AND 1 = 0")).await {
                Err(error) if error.is_permanent() => stage = None,
                other => drop(other?),
            }
        }
        let shape = Shape { name: table.name(), incarnation: None, columns: Vec::new() };
        let history = history.unwrap_or(History { table, shape, row_id: 0, validity: None, key: Vec::new() });
        Ok(Self { before: Some(before.clone()), history, stage, creation: Vec::new(), renamed: Vec::new() })
    }

    pub(super) async fn checked(
        session: &mut Session,
        survey: &Survey,
        before: Option<UsedTable>,
        mut table: UsedTable,
        shape: Shape,
        creation: Vec<String>,
        change: &TableChange,
    ) -> Result<Self> {
        let mut earlier = before.clone().filter(|before| before.active).unwrap_or_default();
        let renamed = change.new_renames(&earlier)?;
        change.apply_renames(&mut earlier)?;
        Layout::of(&shape)?;
        respell(&mut table, &shape)?;
        check_versions(&mut table, &shape)?;
        check_remapping(session, &earlier, &table, &shape).await?;
        if table.valid_to != earlier.valid_to && table.open_value.is_none() && change.open_value.is_none() {
            table.open_value = find_open_value(session, &table, &shape).await?;
        }
        if table.delta_column != earlier.delta_column && change.watermark.is_none() {
            table.watermark = None;
        }
        let mut history = History::new(&table, shape)?;
        check_loading(session, &history).await?;
        let had_watermark = earlier.load_type.has_watermark() && table.delta_column == earlier.delta_column;
        if let Some(delta) = Delta::of(&history)?
            && table.load_type.has_watermark()
            && !had_watermark
            && change.watermark.is_none()
            && creation.is_empty()
        {
            // NULL would say that nothing is loaded: ADDITIONAL would append it all again.
            let rows = format!("{} s", session.dialect.table(&history.shape.name));
            history.table.watermark = delta.show(&delta.highest(session, &rows, "1 = 1").await?);
        }
        check_rule(session, &history, &earlier, change)?;
        if table.mode.is_some() || !earlier.active {
            Act::Delete.refuse(&history.shape.name, &survey.hazards)?;
        }
        if creation.is_empty() && table.row_id != earlier.row_id {
            check_row_id(session, survey, &history).await?;
        }
        let stage = table.stage_name().and_then(|name| survey.shape(&name)).cloned();
        if stage.as_ref().is_some_and(|stage| stage.name == history.shape.name) {
            return Err(Error::invalid("a table cannot be its own STAGE table; correct --stage-schema"));
        }
        for shape in creation.is_empty().then_some(&history.shape).into_iter().chain(&stage) {
            check_cutoff_unit(session, &history.table, shape).await?;
        }
        Ok(Self { before, history, stage, creation, renamed })
    }
}

/// Stores each column's name as the database spells it.
fn respell(table: &mut UsedTable, shape: &Shape) -> Result<()> {
    let spell = |name: &str| shape.column(name).map(|column| column.name.clone());
    let delta: Vec<String> = table.delta_columns().into_iter().map(spell).collect::<Result<_>>()?;
    table.delta_column = (!delta.is_empty()).then(|| delta.join(","));
    let optional = [&mut table.valid_from, &mut table.valid_to, &mut table.current_flag, &mut table.column];
    for name in optional.into_iter().flatten().chain(table.key.iter_mut()).chain([&mut table.row_id]) {
        *name = spell(name)?;
    }
    Ok(())
}

fn check_versions(table: &mut UsedTable, shape: &Shape) -> Result<()> {
    match (&table.valid_from, &table.valid_to, &table.current_flag) {
        (None, None, None) => Ok(()),
        (Some(from), Some(to), flag) if from != to => {
            shape.date_column(from, "valid-from")?;
            let to = shape.date_column(to, "valid-to")?;
            if let Some(text) = &mut table.open_value {
                *text = Value::parse(text, &to.ty).map_err(|error| error.within("--open-value"))?.to_string();
            }
            match flag.as_ref().map(|flag| shape.column(flag)).transpose()? {
                Some(flag) if !flag.ty.is_integer() => Err(Error::invalid(format!(
                    "the current flag must hold 1 and 0, but {} is {}; leave --current-flag out",
                    flag.name, flag.ty
                ))),
                _ => Ok(()),
            }
        }
        _ => Err(Error::invalid("give --valid-from and --valid-to together, as two different columns")),
    }
}

/// The catalogue's dates of purged files would be those of other columns, and mislead a rollback.
async fn check_remapping(
    session: &mut Session,
    earlier: &UsedTable,
    table: &UsedTable,
    shape: &Shape,
) -> Result<()> {
    let is_remapped = |(old, new): (Option<&String>, Option<&String>)| match old.map(|name| shape.find(name))
    {
        Some(column) => column.is_some_and(|column| Some(&column.name) != new),
        None => new.is_some(),
    };
    if earlier.active
        && earlier.mapping().into_iter().zip(table.mapping()).any(is_remapped)
        && !ArchiveFile::of_table(session, table.id, FileState::Purged).await?.is_empty()
    {
        return Err(Error::invalid(format!(
            "the row id, valid-from, valid-to and current flag cannot change while rows are purged; run `tidemark restore {}` first",
            shape.name
        )));
    }
    Ok(())
}

/// The sentinel that the table uses, or else NULL where the column allows it.
async fn find_open_value(session: &mut Session, table: &UsedTable, shape: &Shape) -> Result<Option<String>> {
    let Some(column) = table.valid_to.as_ref().and_then(|name| shape.find(name)) else { return Ok(None) };
    let (dialect, name) = (session.dialect, session.dialect.quote(&column.name));
    let far = format!(
        "{name} FROM {} WHERE {} >= {}",
        dialect.table(&shape.name),
        dialect.instant(&name),
        dialect.literal(&FAR_FUTURE.into())
    );
    let usual = if column.ty == SqlType::SmallDateTime { "2079-06-06 00:00:00" } else { OPEN_VALUE };
    Ok(session.scalar(dialect.first(1, &far)).await?.or((!column.nullable).then(|| usual.to_owned())))
}

async fn check_row_id(session: &mut Session, survey: &Survey, history: &History) -> Result<()> {
    let (dialect, column, name) = (session.dialect, history.row_id(), &history.shape.name);
    let refuse = |why: &str| {
        Err(Error::invalid(format!(
            "{} cannot be the row id of {name}, as {why}; name a unique, sortable column, or add an identity column",
            column.name
        )))
    };
    if !column.ty.is_sortable()
        || matches!(column.ty, SqlType::Money | SqlType::SmallMoney | SqlType::RowVersion)
    {
        return refuse(&format!("it is {}", column.ty));
    }
    let (table, id) = (dialect.table(name), dialect.quote(&column.name));
    if column.nullable && session.any(&format!("{table} WHERE {id} IS NULL")).await? {
        return refuse("it is NULL in some rows");
    }
    if !survey.indexes_on(name, &column.name).any(|index| index.unique)
        && let Some(twice) = session
            .scalar::<String>(
                dialect.first(1, &format!("{id} FROM {table} GROUP BY {id} HAVING COUNT(*) > 1")),
            )
            .await?
    {
        return refuse(&format!("{twice} occurs more than once"));
    }
    Ok(())
}

async fn check_loading(session: &mut Session, history: &History) -> Result<()> {
    let table = &history.table;
    let delta = Delta::of(history)?;
    let columns = delta.as_ref().map_or(&[][..], |delta| &delta.columns);
    let named = table.key.iter().chain(columns.iter().map(|column| &column.name));
    if let Some(name) = named.into_iter().find(|name| history.is_framework(name)) {
        return Err(Error::invalid(format!(
            "{name} is a framework column; name data columns in --key and --delta-column"
        )));
    }
    if columns.len() > 2 || columns.iter().any(|column| column.ty != columns[0].ty) {
        return Err(Error::invalid("--delta-column takes one column, or two of the same type"));
    }
    // As text, '31/12/2025' lies above every later date, and '9' above '10'.
    let is_ordered = |ty: &SqlType| ty.is_sortable() && *ty != SqlType::Guid && ty.text_length().is_none();
    if let Some(column) = columns.iter().find(|column| !is_ordered(&column.ty)) {
        return Err(Error::invalid(format!(
            "{} is {}, which cannot be a watermark; name a date, number or rowversion, or stage it as one",
            column.name, column.ty
        )));
    }
    if delta.is_none() && table.load_type.has_watermark() && table.load_type.needs_key() {
        return Err(Error::invalid(format!(
            "the load type {} needs a watermark; give --delta-column C",
            table.load_type
        )));
    }
    delta.map(|delta| delta.parse(table.watermark.as_deref())).transpose()?;
    if table.surrogate && table.key.is_empty() {
        return Err(Error::invalid("surrogate keys need a business key; give --key A,B"));
    }
    if let Some(procedure) = table.procedure()
        && (session.dialect.call(&procedure, &[]).is_none() || !session.exists(&procedure).await?)
    {
        return Err(Error::invalid(format!(
            "there is no stored procedure {procedure}; create it first, or correct --after-rollback"
        )));
    }
    Ok(())
}

fn check_rule(session: &Session, history: &History, earlier: &UsedTable, change: &TableChange) -> Result<()> {
    let table = &history.table;
    // Any day will do: only the rule's form is at stake.
    let day = chrono::NaiveDate::default();
    Retention::of(table).map(|retention| retention.cutoff(day)).transpose()?;
    Rule::of(table, session.dialect, day)?;
    Rule::check(history)?;
    // An option that would be silently ignored is a rule other than the one the user has in mind.
    if let Some(column) = table.column.as_ref().filter(|_| table.column != earlier.column) {
        history.shape.date_column(column, "the archiving column")?;
        if table.mode == Some(Mode::Closed) && change.row_id.is_none() {
            return Err(Error::invalid(
                "CLOSED goes by the end of a version, not by --column; leave it out, or use --mode business",
            ));
        }
        if table.clause.is_some() && change.clause.is_none() {
            return Err(Error::invalid(
                "the table's clause replaces the date test, so --column would do nothing; add --clause '' to drop the clause",
            ));
        }
    }
    table.clause.as_deref().map(crate::rule::Clause::parse).transpose().map(drop)
}
