//! All tables and settings as one TOML file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Draft, Survey, TableChange};
use crate::control::install::Installation;
use crate::control::{Context, Setting, Settings, UsedTable, all, only};
use crate::model::TableName;
use crate::{Error, Result};

/// Room for some ten thousand tables.
pub const LARGEST_FILE: usize = 8 << 20;

#[derive(Debug, Default, Serialize)]
pub struct ConfigFile {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    pub tables: BTreeMap<String, TableChange>,
}

impl ConfigFile {
    pub async fn export(context: &Context) -> Result<Self> {
        let mut session = context.session().await?;
        let settings = Settings::read(&mut session)
            .await?
            .list()
            .into_iter()
            .map(|row| (row.name, row.value.unwrap_or_default()));
        // The watermark is state. Applying an old file must not set it back.
        let entry = |table: &UsedTable| {
            (table.name().to_string(), TableChange { watermark: None, ..TableChange::of(table) })
        };
        Ok(Self {
            settings: settings.collect(),
            tables: UsedTable::list(&mut session).await?.iter().map(entry).collect(),
        })
    }

    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(Error::failed)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parsed {
    settings: BTreeMap<Spanned<String>, toml::Value>,
    tables: BTreeMap<Spanned<String>, TableChange>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    /// A table, or `settings`.
    pub of: String,
    pub option: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// A file that has passed every check that needs no writing.
pub struct Proposal {
    pub differences: Vec<Difference>,
    /// Tables that the file does not name. They stay as they are.
    pub unmentioned: Vec<String>,
    settings: Vec<(Setting, String)>,
    drafts: Vec<(usize, Draft)>,
}

/// In a file, an option of the rule or the load that is left out is off.
fn declared(change: TableChange) -> TableChange {
    let off = |text: Option<String>| text.or(Some(String::new()));
    TableChange {
        mode: off(change.mode),
        retention: off(change.retention),
        column: off(change.column),
        clause: off(change.clause),
        load_type: off(change.load_type),
        delta_column: off(change.delta_column),
        load_filter: off(change.load_filter),
        after_rollback: off(change.after_rollback),
        key: change.key.or(Some(Vec::new())),
        surrogate: change.surrogate.or(Some(false)),
        keep_stage: change.keep_stage.or(Some(false)),
        ..change
    }
}

fn differences(before: Option<&UsedTable>, after: &UsedTable) -> Vec<Difference> {
    let options =
        |table: Option<&UsedTable>| serde_json::json!(table.map(TableChange::of).unwrap_or_default());
    let (old, new) = (options(before), options(Some(after)));
    let mut names: Vec<&String> = new.as_object().into_iter().flat_map(|options| options.keys()).collect();
    names.extend(
        old.as_object().into_iter().flat_map(|options| options.keys()).filter(|name| new.get(name).is_none()),
    );
    let show = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let difference = |name: &String| Difference {
        of: after.name().to_string(),
        option: name.clone(),
        before: old.get(name).map(show),
        after: new.get(name).map(show),
    };
    names.into_iter().map(difference).filter(|it| it.before != it.after).collect()
}

impl Proposal {
    /// Reports every error, each with its line.
    pub async fn read(context: &Context, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > LARGEST_FILE {
            return Err(Error::invalid("the file is over 8 MB; is it the right one?"));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(Error::invalid("the file is not UTF-8; save it in that encoding"));
        }
        let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |offset: usize| breaks.partition_point(|at| *at < offset) + 1;
        let at_line = |error: toml::de::Error| {
            Error::invalid(format!(
                "line {}: {}",
                line_of(error.span().unwrap_or_default().start),
                error.message()
            ))
        };
        let parsed: Parsed = toml::from_str(&text).map_err(at_line)?;

        let mut session = context.session().await?;
        let (known, mut settings) =
            (session.select::<UsedTable>(all()).await?, Settings::read(&mut session).await?);
        let survey = Survey::take(&mut session, None).await?;
        let mut proposal = Self {
            differences: Vec::new(),
            unmentioned: Vec::new(),
            settings: Vec::new(),
            drafts: Vec::new(),
        };
        let mut errors = BTreeMap::new();
        for (name, value) in &parsed.settings {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match Setting::named(name.get_ref()).and_then(|setting| Ok((setting, setting.clean(&value)?))) {
                Ok((setting, value)) => proposal.propose_setting(&mut settings, setting, value),
                Err(error) => drop(errors.insert(line_of(name.span().start), error)),
            }
        }
        let active: Vec<&UsedTable> = known.iter().filter(|table| table.active).collect();
        let mut lines: BTreeMap<TableName, usize> = BTreeMap::new();
        for (name, change) in parsed.tables {
            let (line, text, change) = (line_of(name.span().start), name.get_ref(), declared(change));
            let draft = match only(text, TableName::matching(text, active.clone(), |it| it.name()), |it| {
                it.name()
            }) {
                Ok(Some(before)) => Draft::changed(&mut session, &survey, before, &change).await,
                Ok(None) => Draft::new_table(&mut session, &survey, &settings, &known, text, &change).await,
                Err(error) => Err(error),
            };
            match draft.map(|draft| (lines.insert(draft.history.table.name(), line), draft)) {
                Ok((Some(other), _)) => drop(
                    errors
                        .insert(line, Error::invalid(format!("line {other} names the same table; keep one"))),
                ),
                Ok((None, draft)) => proposal.propose_table(line, draft),
                Err(error) if error.is_permanent() => drop(errors.insert(line, error.within(text))),
                Err(error) => return Err(error),
            }
        }
        if !errors.is_empty() {
            let errors: Vec<String> =
                errors.iter().map(|(line, error)| format!("line {line}: {error}")).collect();
            return Err(Error::invalid(errors.join("\n")));
        }
        proposal.unmentioned = active
            .iter()
            .map(|it| it.name())
            .filter(|it| !lines.contains_key(it))
            .map(|it| it.to_string())
            .collect();
        Ok(proposal)
    }

    fn propose_setting(&mut self, settings: &mut Settings, setting: Setting, value: String) {
        let before = settings.text(setting).ok();
        if before.as_ref() != Some(&value) {
            self.differences.push(Difference {
                of: "settings".into(),
                option: setting.to_string(),
                before,
                after: Some(value.clone()),
            });
            settings.assume(setting, &value);
            self.settings.push((setting, value));
        }
    }

    fn propose_table(&mut self, line: usize, draft: Draft) {
        let found = differences(draft.before.as_ref().filter(|before| before.active), &draft.history.table);
        if !found.is_empty() {
            self.differences.extend(found);
            self.drafts.push((line, draft));
        }
    }

    /// All or nothing. A dry run does the same and rolls back, so it meets the same errors.
    pub async fn apply(self, context: &Context, actor: &str, is_dry_run: bool) -> Result<()> {
        let mut session = context.transaction().await?;
        Installation::lock(&mut session).await?;
        for (setting, value) in &self.settings {
            Settings::write(&mut session, *setting, value, actor, context.now()).await?;
        }
        let mut known = session.select(all()).await?;
        for (line, draft) in self.drafts {
            draft
                .save(context, &mut session, &mut known, actor)
                .await
                .map_err(|error| error.within(format!("line {line}")))?;
        }
        if is_dry_run { session.roll_back().await } else { session.commit().await }
    }
}
