//! `table …` and `unblock`.

use serde_json::json;
use tidemark_core::control::Load;
use tidemark_core::tables::{self, Saved, TableSummary};
use tidemark_core::{Result, rule};

use super::Terminal;
use super::arguments::TableCommand;
use super::output::{Report, facts, grid, members};
use crate::app;
use crate::show::{self, count, count_if};

pub async fn table(Terminal { context, actor, .. }: &Terminal, command: TableCommand) -> Result<Report> {
    Ok(match command {
        TableCommand::Add { table, change } => {
            saved("Added", &tables::add(context, &table, &change, actor).await?)
        }
        TableCommand::Set { table, change } => {
            saved("Saved", &tables::set(context, &table, &change, actor).await?)
        }
        TableCommand::List => {
            let tables = tables::overview(context).await?;
            let row = |it: &TableSummary| {
                let (source, load_type) = (it.info.options.source.clone(), it.info.options.load_type.clone());
                let names = [Some(it.info.table.clone()), source, load_type, Some(it.info.rule())]
                    .map(Option::unwrap_or_default);
                names.into_iter().chain([
                    count_if(it.live_rows),
                    count(it.archived_rows),
                    show::bytes(it.archived_bytes),
                ])
            };
            Report::new(
                &tables,
                grid(
                    &["Table", "Source", "Load", "Rule", "Live rows", "Archived rows", "In the lake"],
                    tables.iter().map(row),
                ),
            )
        }
        TableCommand::Show { table } => {
            let detail = tables::detail(context, &table).await?;
            let mut text = members(&json!(detail.summary));
            let script = detail.archiving_script.iter().map(|script| ("archiving script", script.clone()));
            let remembered = detail.remembered_rules.iter().map(|rule| ("remembered rule", rule.clone()));
            text += &facts(
                [("lake folder", detail.lake_folder.clone())].into_iter().chain(script).chain(remembered),
            );
            if !detail.latest_loads.is_empty() {
                text += &format!("\nLatest loads\n{}", load_grid(&detail.latest_loads));
            }
            Report::new(&detail, text)
        }
        TableCommand::Remove { table } => {
            let name = tables::remove(context, &table, actor).await?.to_string();
            Report::new(
                &json!({ "removed": name }),
                format!("Tidemark no longer looks after {name}. Its rows and any trial files stay."),
            )
        }
    })
}

fn saved(verb: &str, saved: &Saved) -> Report {
    let created = if saved.created { ", created from its STAGE table" } else { "" };
    let mut text = format!("{verb} {}{created}. Archiving: {}\n", saved.table.table, saved.table.rule());
    if let Some(filter) = &saved.suggested_load_filter {
        text += &format!(
            "Loads now block the rows under this rule. Suggested LoadFilter, so that they are not fetched either:\n  {filter}\n"
        );
    }
    Report::new(saved, text)
}

pub fn load_grid(loads: &[Load]) -> String {
    let row = |load: &Load| {
        let numbers = [load.new_rows, load.changed_rows, load.deleted_rows, load.blocked_rows].map(count);
        [load.id.to_string(), show::clock(load.etl_date), load.load_type.clone(), show::load_state(load)]
            .into_iter()
            .chain(numbers)
    };
    grid(
        &["Id", "ETL date (UTC)", "Type", "State", "New", "Changed", "Closed", "Blocked"],
        loads.iter().map(row),
    )
}

pub async fn unblock(Terminal { context, actor, .. }: &Terminal, name: &str) -> Result<Report> {
    let table = app::table(context, name).await?;
    let before = rule::unblock(context, &table, actor).await?;
    let lifted: Vec<&str> = before.remembered.iter().map(|memory| memory.condition.as_str()).collect();
    let mut text = format!("Forgot {} remembered rules of {}.\n", lifted.len(), table.name());
    text.extend(
        before.current.iter().map(|rule| format!("The current BUSINESS rule still blocks: {rule}\n")),
    );
    Ok(Report::new(
        &json!({ "table": table.name().to_string(), "lifted": lifted, "stillBlocked": before.current }),
        text,
    ))
}
