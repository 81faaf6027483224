//! A table's options, as the command line, the API and the config file all take them.

use serde::{Deserialize, Serialize};

use crate::control::{Json, Mode, UsedTable};
use crate::model::{TableName, parse_word, same_name};
use crate::rule::Retention;
use crate::{Error, Result};

/// What is left out stays as it is. An empty text clears an option.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TableChange {
    /// The source system, which names the table's folder in the lake
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,

    /// closed (ended versions), business (by a date in the data) or off
    #[arg(long, help_heading = "Archiving")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// How long rows stay live: 10y, "18 months", "90 DAY"
    #[arg(long, help_heading = "Archiving", allow_hyphen_values = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<String>,
    /// The date column of a BUSINESS rule
    #[arg(long, help_heading = "Archiving")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// A condition that replaces the date test; it may use @cutoff or @cutoff_unix
    #[arg(long, value_name = "SQL", help_heading = "Archiving")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clause: Option<String>,

    /// The columns that identify a thing across its versions
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Vec<String>>,
    /// FULL, DELTA, DELTAIMAGE, IMAGE, RELOAD, OVERWRITE or ADDITIONAL
    #[arg(long, value_name = "TYPE", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_type: Option<String>,
    /// The column, or two, whose highest value is the watermark
    #[arg(long, value_name = "C[,D]", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_column: Option<String>,
    /// Set the watermark by hand
    #[arg(long, value_name = "VALUE", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<String>,
    /// A filter for your extractor, which vwExtractor shows
    #[arg(long, value_name = "SQL", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_filter: Option<String>,
    /// Issue an integer key for each business key
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surrogate: Option<bool>,
    /// Leave STAGE as it is after a load
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_stage: Option<bool>,
    /// The schema of the STAGE table
    #[arg(long, value_name = "SCHEMA", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage_schema: Option<String>,
    /// A procedure to call in each rollback and undo, with @Target, @Moment and @LatestRecord
    #[arg(long, value_name = "PROCEDURE", help_heading = "Loading")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_rollback: Option<String>,

    /// dbt: the columns of a dbt snapshot
    #[arg(long, help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// A unique, sortable column
    #[arg(long, value_name = "C", help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_id: Option<String>,
    /// When a version began
    #[arg(long, value_name = "C", help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_from: Option<String>,
    /// When a version ended
    #[arg(long, value_name = "C", help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_to: Option<String>,
    /// 1 in the current version, otherwise 0
    #[arg(long, value_name = "C", help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_flag: Option<String>,
    /// What valid-to holds in an open version: a date, or NULL
    #[arg(long, value_name = "VALUE", help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_value: Option<String>,
    /// load or source: whose time valid-from holds; rollback needs load
    #[arg(long, value_name = "BASIS", help_heading = "Other column names")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_basis: Option<String>,

    /// Say that a column was renamed, or with nothing after the = that it was dropped
    #[arg(long, value_name = "OLD=NEW", help_heading = "After a rename")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed: Option<Vec<String>>,
    /// Follow the table to its new name
    #[arg(long, value_name = "TABLE", help_heading = "After a rename")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
}

/// `None` if not given, and `Some(None)` if given empty. `longest` is in UTF-16 units, as in SQL Server.
fn given<'a>(option: &str, text: &'a Option<String>, longest: usize) -> Result<Option<Option<&'a str>>> {
    match text.as_deref().map(str::trim) {
        Some(text) if text.encode_utf16().count() > longest || text.contains('\0') => Err(Error::invalid(
            format!("--{option} is over {longest} characters, or holds a NUL; correct it"),
        )),
        text => Ok(text.map(|text| Some(text).filter(|text| !text.is_empty()))),
    }
}

/// A column's name, also when it was typed in brackets.
pub(super) fn unquoted(name: &str) -> String {
    match TableName::split(name) {
        (None, name) => name,
        _ => name.trim().to_owned(),
    }
}

impl TableChange {
    /// The options that give `table` as it is.
    pub fn of(table: &UsedTable) -> Self {
        let list = |items: Vec<String>| (!items.is_empty()).then_some(items);
        Self {
            source: Some(table.source.clone()),
            mode: Some(table.mode.map_or("off".to_owned(), |mode| mode.to_string())),
            retention: Retention::of(table).map(|retention| retention.to_string()),
            column: table.column.clone(),
            clause: table.clause.clone(),
            key: list(table.key.0.clone()),
            load_type: Some(table.load_type.to_string()),
            delta_column: table.delta_column.clone(),
            watermark: table.watermark.clone(),
            load_filter: table.load_filter.clone(),
            surrogate: Some(table.surrogate),
            keep_stage: Some(table.keep_stage),
            stage_schema: Some(table.stage_schema.clone().unwrap_or_default()),
            after_rollback: table.after_rollback.clone(),
            row_id: Some(table.row_id.clone()),
            valid_from: table.valid_from.clone(),
            valid_to: table.valid_to.clone(),
            current_flag: table.current_flag.clone(),
            open_value: table
                .valid_to
                .as_ref()
                .map(|_| table.open_value.clone().unwrap_or_else(|| "NULL".to_owned())),
            time_basis: table.time_basis.map(|basis| basis.to_string()),
            renamed: list(table.renames.iter().map(|(old, new)| format!("{old}={new}")).collect()),
            preset: None,
            renamed_to: None,
        }
    }

    /// Reads each option by itself. Whether they fit the table is checked afterwards.
    pub(super) fn apply(&self, table: &mut UsedTable) -> Result<()> {
        self.apply_renames(table)?;
        match given("preset", &self.preset, 40)?.flatten() {
            Some(preset) if same_name(preset, "dbt") => super::adopt::map_dbt(table),
            Some(preset) => {
                return Err(Error::invalid(format!("'{preset}' is not a preset; the only one is dbt")));
            }
            None => {}
        }
        for (option, text, field) in [
            ("column", &self.column, &mut table.column),
            ("valid-from", &self.valid_from, &mut table.valid_from),
            ("valid-to", &self.valid_to, &mut table.valid_to),
            ("current-flag", &self.current_flag, &mut table.current_flag),
            ("stage-schema", &self.stage_schema, &mut table.stage_schema),
        ] {
            given(option, text, 128)?.into_iter().for_each(|name| *field = name.map(unquoted));
        }
        for (option, text, field, longest) in [
            ("clause", &self.clause, &mut table.clause, 8000),
            ("load-filter", &self.load_filter, &mut table.load_filter, 8000),
            ("delta-column", &self.delta_column, &mut table.delta_column, 260),
            ("watermark", &self.watermark, &mut table.watermark, 4000),
            ("after-rollback", &self.after_rollback, &mut table.after_rollback, 300),
            ("open-value", &self.open_value, &mut table.open_value, 40),
        ] {
            given(option, text, longest)?
                .into_iter()
                .for_each(|text| *field = text.map(|text| text.replace("\r\n", "\n")));
        }
        table.open_value.take_if(|text| same_name(text, "NULL"));
        given("source", &self.source, 128)?
            .flatten()
            .into_iter()
            .for_each(|source| table.source = source.to_owned());
        given("row-id", &self.row_id, 128)?
            .flatten()
            .into_iter()
            .for_each(|name| table.row_id = unquoted(name));
        if let Some(name) = given("renamed-to", &self.renamed_to, 300)?.flatten() {
            TableName { schema: table.target_schema, name: table.target } =
                TableName::in_schema_or(name, &table.target_schema);
        }
        if let Some(mode) = given("mode", &self.mode, 40)? {
            let unknown = |_| {
                Error::invalid(format!(
                    "'{}' is not an archiving mode; use closed, business or off",
                    mode.unwrap_or_default()
                ))
            };
            table.mode = mode
                .filter(|mode| !same_name(mode, "off"))
                .map(|mode| parse_word::<Mode>("", mode).map_err(unknown))
                .transpose()?;
        }
        if let Some(retention) = given("retention", &self.retention, 40)? {
            let retention = retention.map(str::parse::<Retention>).transpose()?;
            (table.retention, table.retention_unit) = retention.map(|it| (it.amount, it.unit)).unzip();
        }
        if let Some(word) = given("load-type", &self.load_type, 40)? {
            table.load_type =
                word.map(|word| parse_word("a load type", word)).transpose()?.unwrap_or_default();
        }
        if let Some(word) = given("time-basis", &self.time_basis, 40)? {
            table.time_basis = word.map(|word| parse_word("a time basis", word)).transpose()?;
        }
        if let Some(key) = &self.key {
            table.key = Json(key.iter().map(|name| unquoted(name)).filter(|name| !name.is_empty()).collect());
        }
        table.surrogate = self.surrogate.unwrap_or(table.surrogate);
        table.keep_stage = self.keep_stage.unwrap_or(table.keep_stage);
        Ok(())
    }
}
