//! Adding, changing and removing the tables that Tidemark looks after.

mod adopt;
mod change;
pub mod config_file;
mod overview;
mod rename;
mod survey;
mod validate;

use serde::Serialize;
use serde_json::json;

pub(crate) use adopt::default_row_id;
pub use change::TableChange;
pub use overview::{TableDetail, TableInfo, TableSummary, detail, loads, overview};
pub use survey::Survey;

use crate::archive::view;
use crate::control::install::Installation;
use crate::control::lease::Lease;
use crate::control::managed_view::drop_view;
use crate::control::{
    ArchiveFile, Audit, Context, FileState, Finding, Mode, Settings, UsedTable, all, filter,
};
use crate::history::History;
use crate::lake::path;
use crate::model::{Shape, TableName};
use crate::rule::{Block, Rule, admitted, rename_in_memory};
use crate::warehouse::Session;
use crate::{Error, Result};

/// A table as it will be saved. Everything that can be checked without writing has been.
pub struct Draft {
    /// Its row today, which may be that of a removed table.
    before: Option<UsedTable>,
    pub history: History,
    stage: Option<Shape>,
    /// The statements that create the history table, if it does not exist.
    creation: Vec<String>,
    /// Old and new names of columns that are renamed by this change.
    renamed: Vec<(String, String)>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    #[serde(flatten)]
    pub table: TableInfo,
    /// Whether the history table was created from STAGE.
    pub created: bool,
    /// For the extractor, so that it does not fetch what loads would block.
    pub suggested_load_filter: Option<String>,
}

pub async fn add(context: &Context, name: &str, change: &TableChange, actor: &str) -> Result<Saved> {
    let mut session = context.session().await?;
    let (known, settings) = (session.select(all()).await?, Settings::read(&mut session).await?);
    let survey = Survey::take(&mut session, None).await?;
    let draft = Draft::new_table(&mut session, &survey, &settings, &known, name, change).await?;
    save_one(context, &mut session, draft, actor).await
}

pub async fn set(context: &Context, name: &str, change: &TableChange, actor: &str) -> Result<Saved> {
    let mut session = context.session().await?;
    let before = UsedTable::named(&mut session, name).await?;
    let survey = Survey::take(&mut session, None).await?;
    let draft = Draft::changed(&mut session, &survey, &before, change).await?;
    save_one(context, &mut session, draft, actor).await
}

async fn save_one(context: &Context, session: &mut Session, draft: Draft, actor: &str) -> Result<Saved> {
    session.begin().await?;
    Installation::lock(session).await?;
    let mut known = session.select(all()).await?;
    let saved = draft.save(context, session, &mut known, actor).await?;
    session.commit().await.map(|()| saved)
}

impl Draft {
    /// Call it in a transaction that has locked the installation. `known` is every table's row.
    async fn save(
        mut self,
        context: &Context,
        session: &mut Session,
        known: &mut Vec<UsedTable>,
        actor: &str,
    ) -> Result<Saved> {
        let (dialect, now) = (session.dialect, context.now());
        let mut table = self.history.table.clone();
        let name = table.name();
        if known.iter().any(|other| other.active && other.id != table.id && other.name() == name) {
            return Err(Error::invalid(format!(
                "{name} is already added; change it with `tidemark table set`"
            )));
        }
        let created = !self.creation.is_empty();
        if created {
            session.batches(std::mem::take(&mut self.creation)).await?;
            self.history.shape = session.shape(&name).await?;
        }
        let rule = Rule::of(&table, dialect, now.date_naive())?;
        if let Some(rule) = &rule {
            let staged = self.stage.as_ref().filter(|_| rule.mode == Mode::Business).map(|stage| &stage.name);
            for on in [&name].into_iter().chain(staged) {
                let probe =
                    session.any(&format!("{} WHERE {} AND 1 = 0", dialect.table(on), rule.condition)).await;
                probe.map_err(|error| {
                    error.within(format!("the rule cannot be tested on {on}; correct it")).into_invalid()
                })?;
            }
        }
        table.script = rule.as_ref().map(|rule| rule.script(&table, dialect));

        match &self.before {
            Some(before) => session.save(before, &table).await?,
            None => {
                table.folder = path::table_folder(
                    &table.source,
                    &name,
                    &known.iter().map(|it| it.folder.clone()).collect::<Vec<_>>(),
                );
                session.add(&table).await?;
                let added = session
                    .find(filter("LakeFolder = @P1 ORDER BY TableId DESC").bind(table.folder.as_str()))
                    .await?;
                table = added.ok_or_else(|| Error::failed("the new table's row cannot be found"))?;
                session.add(&Lease { table_id: table.id, ..Lease::default() }).await?;
                known.push(table.clone());
            }
        }
        if let Some(before) = self.before.as_ref().filter(|before| before.name() != name) {
            drop_views(session, before).await?;
        }
        for (old, new) in self.renamed.iter().filter(|(_, new)| !new.is_empty()) {
            rename_in_memory(session, &table, old, new).await?;
        }
        self.history.table = table.clone();
        if let Some(stage) = &self.stage {
            let block = Block::read(session, &table, now.date_naive()).await?;
            admitted::text(dialect, &self.history, stage, &block).apply(session).await?;
        }
        let before = self.before.as_ref().filter(|before| before.active).map(TableInfo::of);
        let info = TableInfo::of(&table);
        if before.as_ref() != Some(&info) {
            session
                .add(&Audit::new(
                    now,
                    actor,
                    "table",
                    Some(&table),
                    json!({ "before": before, "after": info }),
                ))
                .await?;
        }
        Ok(Saved {
            table: info,
            created,
            suggested_load_filter: rule.and_then(|rule| rule.suggested_load_filter(&table, dialect)),
        })
    }
}

async fn drop_views(session: &mut Session, table: &UsedTable) -> Result<()> {
    let admitted = table.stage_name().map(|stage| stage.with_suffix(admitted::SUFFIX));
    for name in admitted.into_iter().chain([table.name().with_suffix(view::SUFFIX)]) {
        drop_view(session, &name).await?;
    }
    Ok(())
}

/// Stops looking after a table. Its rows, its logs and any trial files stay.
pub async fn remove(context: &Context, name: &str, actor: &str) -> Result<TableName> {
    let mut session = context.transaction().await?;
    let mut table = UsedTable::named(&mut session, name).await?;
    let name = table.name();
    let lease: Lease = session.lock(table.id).await?;
    if lease.excludes(&mut session, uuid::Uuid::nil(), context.now()).await? {
        return Err(lease.conflict(&name.to_string()));
    }
    let purged: i64 = ArchiveFile::of_table(&mut session, table.id, FileState::Purged)
        .await?
        .iter()
        .map(|file| file.rows)
        .sum();
    if purged > 0 {
        return Err(Error::invalid(format!(
            "{purged} rows of {name} are only in the lake; bring them back with `tidemark restore {name}` \
             first, or just stop archiving with `tidemark table set {name} --mode off`"
        )));
    }
    drop_views(&mut session, &table).await?;
    session.remove::<Finding>(filter("TableId = @P1").bind(table.id)).await?;
    session
        .add(&Audit::new(
            context.now(),
            actor,
            "table",
            Some(&table),
            json!({ "before": TableInfo::of(&table), "after": null }),
        ))
        .await?;
    session
        .change(&mut table, |table| (table.active, table.mode, table.script) = (false, None, None))
        .await?;
    session.commit().await.map(|()| name)
}
