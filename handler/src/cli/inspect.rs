//! The commands that look: `plan`, `verify`, `check`, `status` and `query`.

use std::io::Write;

use serde_json::json;
use tidemark_core::control::{Severity, StepLog};
use tidemark_core::plan::{Candidate, Prices};
use tidemark_core::run::RunStatus;
use tidemark_core::warehouse::Table;
use tidemark_core::{Error, Result, archive, health, run};

use super::arguments::PlanArguments;
use super::output::{Report, grid, with_progress};
use super::{Terminal, runs};
use crate::app;
use crate::show::{self, count, count_if};

const BILLING_NOTE: &str = "Azure SQL bills some tiers by the database's maximum size, not by what is used. \
    There the saving comes only once you have shrunk the database and lowered that maximum.";

pub async fn plan(terminal: &Terminal, arguments: PlanArguments) -> Result<Report> {
    let prices = Prices { sql: arguments.sql_price, lake: arguments.lake_price };
    if ![prices.sql, prices.lake].iter().all(|price| (0.0..1e6).contains(price)) {
        return Err(Error::invalid("a price must be a number from 0 up, for a gigabyte a month"));
    }
    let retention = arguments.retention.parse()?;
    let candidates = tidemark_core::plan::plan(&terminal.context, retention, prices).await?;
    let row = |it: &Candidate| {
        let note = [(!it.refusals.is_empty(), "refused"), (it.already_added, "already added")]
            .iter()
            .find(|it| it.0)
            .map_or("", |it| it.1);
        [
            it.table.clone(),
            count(it.rows),
            count(it.rows_to_move),
            show::bytes(it.bytes_to_move),
            format!("{:.2}", it.monthly_saving),
            note.to_owned(),
        ]
    };
    let mut text = grid(
        &["Table", "Rows", "Rows to move", "Size to move", "Saving a month", ""],
        candidates.iter().map(row),
    );
    for it in &candidates {
        text.extend(it.refusals.iter().map(|refusal| format!("{} is refused: {refusal}\n", it.table)));
        text.extend(
            it.missing_index
                .iter()
                .map(|index| format!("{} needs an index on its row id: {index}\n", it.table)),
        );
    }
    let saving =
        candidates.iter().filter(|it| it.refusals.is_empty()).fold(0.0, |sum, it| sum + it.monthly_saving);
    text += &format!(
        "\n{} tables look like history. Keeping ended versions for {retention} would save about {saving:.2} a month, at {} \
         for a gigabyte in the database and {} in the lake (--sql-price, --lake-price).\n{BILLING_NOTE}\n",
        candidates.len(),
        prices.sql,
        prices.lake
    );
    if let Some(path) = &arguments.write {
        let toml = tidemark_core::plan::proposal(&candidates).to_toml()?;
        let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(toml.as_bytes()));
        written.map_err(|error| {
            Error::invalid(format!("{} cannot be created: {error}; name a new file", path.display()))
        })?;
        text += &format!("Review {0}, then run: tidemark config apply {0}\n", path.display());
    }
    let about = json!({ "retention": retention.to_string(), "prices": prices, "monthlySaving": saving, "note": BILLING_NOTE, "tables": candidates });
    Ok(Report::new(&about, text))
}

pub async fn verify(Terminal { context, .. }: &Terminal, name: Option<&str>, repair: bool) -> Result<Report> {
    let table = match name {
        Some(name) => Some(app::table(context, name).await?),
        None => None,
    };
    let outcome = with_progress(context, archive::verify(context, table.as_ref(), repair)).await?;
    let mut text: String = outcome.repaired.iter().map(|path| format!("repaired: {path}\n")).collect();
    text.extend(outcome.problems.iter().map(|problem| format!("{}: {}\n", problem.kind, problem.detail)));
    text += &format!(
        "Files: {}. Rows read back: {}. Problems: {}.",
        count(outcome.files),
        count(outcome.rows),
        outcome.problems.len()
    );
    Ok(Report::new(&outcome, text).failed_if(!outcome.problems.is_empty()))
}

pub async fn check(terminal: &Terminal) -> Result<Report> {
    let findings = health::check(&terminal.context).await?;
    let mut text = String::new();
    for it in &findings {
        text += &format!(
            "{} [{}] {}: {}\n  Remedy: {}\n",
            it.severity,
            it.check,
            it.table.as_deref().unwrap_or("warehouse"),
            it.message,
            it.remedy
        );
    }
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    text += &format!("Errors: {errors}. Warnings: {}.", findings.len() - errors);
    if terminal.context.lake().is_err() {
        text += " No lake was given, so its files were not checked.";
    }
    Ok(Report::new(&findings, text).failed_if(errors > 0))
}

pub async fn status(Terminal { context, .. }: &Terminal, id: Option<&str>) -> Result<Report> {
    let Some(id) = id else {
        let runs = run::recent_runs(context, 20).await?;
        let row = |it: &RunStatus| {
            [
                it.id.to_string(),
                it.kind.to_string(),
                it.state.to_string(),
                show::clock(it.started_at),
                count(it.table_count),
                count(it.tables_failed),
                it.started_by.clone(),
            ]
        };
        return Ok(Report::new(
            &runs,
            grid(&["Run", "Kind", "State", "Started (UTC)", "Tables", "Failed", "By"], runs.iter().map(row)),
        ));
    };
    let status = run::status(context, run::find_run(context, id).await?.id, true).await?;
    let row = |line: &StepLog| {
        [
            show::clock(line.at),
            line.table.clone().unwrap_or_default(),
            line.step.clone(),
            count_if(line.rows),
            line.detail.clone().unwrap_or_default(),
        ]
    };
    let log = grid(&["Time (UTC)", "Table", "Step", "Rows", ""], status.log.iter().flatten().map(row));
    Ok(Report::new(&status, format!("{log}\n{}", runs::describe(&status))))
}

pub fn result_grid(result: &Table) -> String {
    let headings: Vec<&str> = result.columns.iter().map(String::as_str).collect();
    grid(&headings, result.rows.iter().map(|row| row.iter().map(ToString::to_string)))
}

pub async fn query(terminal: &Terminal, sql: &str) -> Result<Report> {
    let result = terminal.context.warehouse.driver().run_script(sql).await?;
    if !terminal.json {
        return Ok(Report::new(&(), result_grid(&result)));
    }
    // An object would keep only one of two columns with the same name.
    let mut names: Vec<String> = Vec::new();
    for (at, name) in result.columns.iter().enumerate() {
        names.push(if name.is_empty() || names.contains(name) {
            format!("{name}#{}", at + 1)
        } else {
            name.clone()
        });
    }
    let object = |row: Vec<tidemark_core::model::Value<'_>>| {
        names.iter().cloned().zip(row.iter().map(|value| value.to_json())).collect()
    };
    Ok(Report::new(&result.rows.into_iter().map(object).collect::<Vec<serde_json::Value>>(), ""))
}
