//! A table that is new to Tidemark: adopted as it is, or created from its STAGE table.

use super::{Draft, Survey, TableChange};
use crate::control::{Setting, Settings, TimeBasis, UsedTable, only};
use crate::history::{self, CHANGE_KIND, CURRENT_FLAG, KEY_HASH, OPEN_VALUE, ROW_HASH, VALID_FROM, VALID_TO};
use crate::load::data_columns;
use crate::model::{Column, Shape, SqlType, TableName, same_name};
use crate::warehouse::{Dialect, Session};
use crate::{Error, Result};

pub(super) fn map_dbt(table: &mut UsedTable) {
    table.row_id = "dbt_scd_id".to_owned();
    (table.valid_from, table.valid_to) = (Some("dbt_valid_from".to_owned()), Some("dbt_valid_to".to_owned()));
    table.current_flag = None;
}

/// The row id of a table that has the default columns.
pub(crate) fn default_row_id(shape: &Shape) -> Option<&Column> {
    [VALID_FROM, VALID_TO, CURRENT_FLAG].iter().try_for_each(|name| shape.find(name).map(drop))?;
    let by_suffix = || shape.columns.iter().find(|column| column.name.to_lowercase().ends_with("_rowid"));
    shape.find(&history::default_row_id(&shape.name.name)).or_else(by_suffix)
}

fn map_defaults(table: &mut UsedTable, row_id: &str) {
    table.row_id = row_id.to_owned();
    [table.valid_from, table.valid_to, table.current_flag, table.open_value] =
        [VALID_FROM, VALID_TO, CURRENT_FLAG, OPEN_VALUE].map(|name| Some(name.to_owned()));
    table.time_basis = Some(TimeBasis::Load);
}

/// `ODS_Finance` stages in `STAGE_Finance`.
fn stage_schema(settings: &Settings, schema: &str) -> Result<String> {
    let history = settings.text(Setting::SchemaHIS)?;
    let suffix = schema
        .split_at_checked(history.len())
        .filter(|(head, tail)| same_name(head, &history) && tail.starts_with('_'));
    Ok(settings.text(Setting::SchemaStage)? + suffix.map_or("", |(_, tail)| tail))
}

/// A name alone means the one table that has it outside the STAGE schemas, or else a new one.
fn resolve(survey: &Survey, settings: &Settings, text: &str) -> Result<TableName> {
    let (stage, is_qualified) =
        (settings.text(Setting::SchemaStage)?.to_lowercase(), TableName::split(text).0.is_some());
    let is_stage = |schema: &str| {
        schema
            .to_lowercase()
            .strip_prefix(&stage)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    let names =
        survey.shapes.iter().map(|shape| &shape.name).filter(|name| is_qualified || !is_stage(&name.schema));
    let found = only(text, TableName::matching(text, names.collect(), |name| (*name).clone()), |name| {
        (*name).clone()
    })?;
    Ok(found.cloned().unwrap_or(TableName::in_schema_or(text, &settings.text(Setting::SchemaHIS)?)))
}

impl Draft {
    /// `known` is every table's row, removed ones too.
    pub(super) async fn new_table(
        session: &mut Session,
        survey: &Survey,
        settings: &Settings,
        known: &[UsedTable],
        text: &str,
        change: &TableChange,
    ) -> Result<Self> {
        let mut name = resolve(survey, settings, text)?;
        if known.iter().any(|table| table.active && table.name() == name) {
            return Err(Error::invalid(format!(
                "{name} is already added; change it with `tidemark table set`"
            )));
        }
        if change.renamed_to.is_some() {
            return Err(Error::invalid(
                "--renamed-to is for `tidemark table set`; add the table under its new name",
            ));
        }
        let staged = TableName::new(stage_schema(settings, &name.schema)?, &name.name);
        let is_free = staged != name
            && !known.iter().any(|it| it.active && it.stage_name().is_some_and(|it| it.same_as(&staged)));
        let mut table = UsedTable {
            active: true,
            source: "default".to_owned(),
            source_schema: name.schema.clone(),
            source_table: name.name.clone(),
            target_schema: name.schema.clone(),
            target: name.name.clone(),
            stage_schema: is_free.then_some(staged.schema),
            ..UsedTable::default()
        };
        let (existing, is_mapped) = (survey.shape(&name), change.row_id.is_some() || change.preset.is_some());
        match existing.map(default_row_id) {
            None => map_defaults(&mut table, &history::default_row_id(&name.name)),
            Some(Some(row_id)) if !is_mapped => map_defaults(&mut table, &row_id.name),
            Some(None) if !is_mapped => {
                return Err(Error::invalid(format!(
                    "{name} lacks the default columns ({}, {VALID_FROM}, {VALID_TO}, {CURRENT_FLAG}); name its own \
                     with --row-id C [--valid-from C --valid-to C], or pass --preset dbt",
                    history::default_row_id(&name.name)
                )));
            }
            Some(_) => {}
        }
        change.apply(&mut table)?;

        let (shape, creation) = match (existing, table.stage_name().and_then(|name| survey.shape(&name))) {
            (Some(shape), _) => (shape.clone(), Vec::new()),
            (None, Some(stage)) => {
                // The STAGE table's spelling, whatever case was typed.
                name.name.clone_from(&stage.name.name);
                (table.target, table.source_table) = (name.name.clone(), name.name.clone());
                table.row_id = history::default_row_id(&name.name);
                if table.key.is_empty() && table.load_type.needs_key() && stage.find(KEY_HASH).is_none() {
                    return Err(Error::invalid(format!(
                        "the load type {} needs a key; give --key A,B",
                        table.load_type
                    )));
                }
                from_stage(session.dialect, &name, &table.row_id, stage)?
            }
            (None, None) => {
                let stage = table
                    .stage_name()
                    .map(|stage| format!(", nor {stage} to create it from"))
                    .unwrap_or_default();
                return Err(Error::not_found(format!(
                    "there is no table {name}{stage}; check the name, and that this login can see it"
                )));
            }
        };
        // A table that was removed comes back to its own folder, memory and key numbers.
        let before = known.iter().find(|earlier| earlier.name() == name).cloned();
        if let Some(before) = &before {
            (table.id, table.folder, table.last_surrogate_key) =
                (before.id, before.folder.clone(), before.last_surrogate_key);
            table.hash_names.extend(before.hash_names.0.clone());
        }
        Self::checked(session, survey, before, table, shape, creation, change).await
    }
}

/// The history table for a STAGE table, and the statements that create it.
fn from_stage(
    dialect: &dyn Dialect,
    name: &TableName,
    row_id: &str,
    stage: &Shape,
) -> Result<(Shape, Vec<String>)> {
    let data = data_columns(stage).map(|column| Column {
        collation: column.collation.clone(),
        ..Column::new(
            &column.name,
            if column.ty == SqlType::RowVersion { SqlType::Binary(8) } else { column.ty.clone() },
        )
    });
    let framework = [
        (VALID_FROM, SqlType::DateTime2(3)),
        (VALID_TO, SqlType::DateTime2(3)),
        (KEY_HASH, SqlType::VarBinary(Some(66))),
        (ROW_HASH, SqlType::VarBinary(Some(66))),
        (CHANGE_KIND, SqlType::NVarChar(Some(1))),
        (CURRENT_FLAG, SqlType::Bit),
    ];
    let mut columns = vec![Column { identity: true, ..Column::new(row_id, SqlType::BigInt).required() }];
    columns.extend(data.chain(framework.map(|(name, ty)| Column::new(name, ty).required())));
    let own = columns.iter().filter(|column| !column.nullable);
    if let Some(clash) =
        data_columns(stage).find(|data| own.clone().any(|own| same_name(&own.name, &data.name)))
    {
        return Err(Error::invalid(format!(
            "{} has a column {}, a name that the history table needs for itself; rename it",
            stage.name, clash.name
        )));
    }
    let define = |column: &Column| {
        let collate = column.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
        let plain = format!(
            "{}{collate} {}NULL",
            dialect.type_name(&column.ty),
            if column.nullable { "" } else { "NOT " }
        );
        format!(
            "{} {}",
            dialect.quote(&column.name),
            if column.identity { dialect.identity_key() } else { &plain }
        )
    };
    let mut creation = Vec::from_iter(dialect.create_schema(&name.schema));
    creation.push(format!(
        "CREATE TABLE {} (\n  {}\n)",
        dialect.table(name),
        columns.iter().map(define).collect::<Vec<_>>().join(",\n  ")
    ));
    // For a load's look-up of the current version, and for the two halves of a rollback.
    creation.push(dialect.create_index(name, "IX_Key", &format!("{KEY_HASH}, {CURRENT_FLAG}")));
    creation.extend(
        [VALID_FROM, VALID_TO]
            .map(|column| dialect.create_index(name, &format!("IX_{column}"), &dialect.instant(column))),
    );
    Ok((Shape { name: name.clone(), incarnation: None, columns }, creation))
}
