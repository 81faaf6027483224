//! `init`, `setting`, `config` and `lake rebind`.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use tidemark_core::archive::binding;
use tidemark_core::clock::SystemClock;
use tidemark_core::control::{Record, Setting, SettingValue, install};
use tidemark_core::tables::config_file::{ConfigFile, Difference, LARGEST_FILE, Proposal};
use tidemark_core::warehouse::{Dialect, TSql, with_retries};
use tidemark_core::{Error, Result};

use super::Terminal;
use super::arguments::{ConfigCommand, InitArguments, SettingCommand};
use super::output::{Report, grid};
use crate::app::{self, Connections};

pub async fn init(connections: &Connections, arguments: InitArguments) -> Result<Report> {
    if arguments.script {
        return script(&arguments);
    }
    let context = connections.context_at(Arc::new(SystemClock), true)?;
    let created =
        with_retries(|| async { install::init(&mut context.warehouse.session().await?).await }).await?;
    let text = if created {
        "Created the control tables. The purge is off."
    } else {
        "The control tables are up to date."
    };
    Ok(Report::new(&json!({ "created": created, "version": install::SCHEMA_VERSION }), text))
}

fn script(InitArguments { user, schemas, lake_location, .. }: &InitArguments) -> Result<Report> {
    let dialect = &TSql::SQL_SERVER;
    let (mut statements, schemas) =
        (install::script(dialect), schemas.iter().map(|schema| schema.trim()).collect::<Vec<_>>());
    statements.extend(schemas.iter().filter_map(|schema| dialect.create_schema(schema)));
    let mut grants = vec![format!(
        "IF DATABASE_PRINCIPAL_ID({}) IS NULL CREATE USER {} FROM EXTERNAL PROVIDER",
        dialect.text(user),
        dialect.quote(user)
    )];
    grants.extend(install::grants(dialect, user, &schemas));
    if let Some(location) =
        app::present(lake_location).map(|text| Setting::ArchiveLakeLocation.clean(text)).transpose()?
    {
        let settings = SettingValue::table(dialect);
        statements.push(format!(
            "UPDATE {settings} SET Value = {} WHERE Setting = N'{}'",
            dialect.text(&location),
            Setting::ArchiveLakeLocation
        ));
        statements.extend(TSql::lake_access(&location));
        grants.extend(TSql::lake_grants(user));
    }
    let text = format!(
        "SET QUOTED_IDENTIFIER ON\nGO\n{}\nGO\n\n-- What Tidemark's identity needs\n{}\nGO",
        statements.join("\nGO\n"),
        grants.join("\nGO\n")
    );
    Ok(Report::new(&json!({ "statements": statements, "grants": grants }), text))
}

pub async fn setting(Terminal { context, actor, .. }: &Terminal, command: SettingCommand) -> Result<Report> {
    let table = |rows: &[SettingValue]| {
        grid(&[], rows.iter().map(|row| [row.name.clone(), row.value.clone().unwrap_or_default()]))
    };
    match command {
        SettingCommand::List => app::settings(context).await.map(|rows| Report::new(&rows, table(&rows))),
        SettingCommand::Set { name, value } => app::set_setting(context, &name, &value, actor)
            .await
            .map(|row| Report::new(&row, table(std::slice::from_ref(&row)))),
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| Error::invalid(format!("{} cannot be read: {error}", path.display())))
}

pub async fn config(Terminal { context, actor, .. }: &Terminal, command: ConfigCommand) -> Result<Report> {
    let ConfigCommand::Apply { file, dry_run } = command else {
        let config = ConfigFile::export(context).await?;
        return Ok(Report::new(&config, config.to_toml()?));
    };
    let unchanged = |error: Error| error.within(format!("{} was not applied", file.display()));
    let proposal = Proposal::read(context, &read_file(&file)?).await.map_err(unchanged)?;
    let (differences, unmentioned) = (proposal.differences.clone(), proposal.unmentioned.clone());
    proposal.apply(context, actor, dry_run).await.map_err(unchanged)?;

    let mut text = String::new();
    for group in differences.chunk_by(|a, b| a.of == b.of) {
        text += &format!("{}\n", group[0].of);
        for Difference { option, before, after, .. } in group {
            let lines = [('-', before), ('+', after)]
                .into_iter()
                .filter_map(|(sign, value)| Some((sign, value.as_ref()?)));
            text.extend(lines.map(|(sign, value)| format!("  {sign} {option} = {value}\n")));
        }
    }
    if !unmentioned.is_empty() {
        text += &format!("Not in the file, and left as they are: {}\n", unmentioned.join(", "));
    }
    text += match (differences.is_empty(), dry_run) {
        (true, _) => "No differences.",
        (_, true) => "Dry run: nothing was changed.",
        _ => "Applied.",
    };
    Ok(Report::new(
        &json!({ "applied": !dry_run, "differences": differences, "notInFile": unmentioned }),
        text,
    ))
}

pub async fn rebind(Terminal { context, actor, .. }: &Terminal, force: bool) -> Result<Report> {
    let done = binding::rebind(context, actor, force).await?;
    let before = done
        .before
        .as_ref()
        .filter(|before| **before != done.after)
        .map(|before| format!(" {before} can no longer change it."));
    Ok(Report::new(
        &done,
        format!("{} now belongs to {}.{}", done.lake, done.after, before.unwrap_or_default()),
    ))
}
