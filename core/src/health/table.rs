//! Checks of one table: its rule, its set-up, its view and its rows.

use super::{Known, Report};
use crate::Result;
use crate::archive::view;
use crate::control::{LoadType, Mode, PurgeMemory, Settings, Severity, UsedTable};
use crate::format::Layout;
use crate::history::{History, Versions};
use crate::rule::{Clause, Retention, Rule};
use crate::tables::Survey;
use crate::warehouse::{Act, Session};

pub async fn check(
    session: &mut Session,
    known: &Known,
    table: &UsedTable,
    report: &mut Report<'_>,
) -> Result<()> {
    let Known { survey, settings, .. } = known;
    let history = match survey.shape(&table.name()) {
        Some(shape) => History::new(table, shape.clone())?,
        None => History::read(session, table).await?,
    };
    let grants =
        session.dialect.catalog().missing_grants(session, &history.shape.name, table.procedure()).await?;
    if !grants.is_empty() {
        report.add(
            "permissions",
            Severity::Error,
            "this login lacks permissions on the table",
            grants.join("; "),
        );
        return Ok(());
    }
    if table.mode.is_some() {
        check_rule(session, &history, report).await?;
        check_set_up(session, survey, &history, report);
    }
    let has_archive = known.with_purged_rows.contains(&table.id);
    let remembered: Vec<&PurgeMemory> = known.memory.iter().filter(|it| it.table_id == table.id).collect();
    check_memory(session, &history, &remembered, has_archive, report).await?;
    if has_archive {
        check_view(session, settings, &history, report).await?;
    }
    check_versions(session, &history, report).await
}

/// `Ok(Err(_))` if the database refuses the query.
async fn probe(session: &mut Session, from: &str) -> Result<Result<bool>> {
    match session.any(from).await {
        Err(error) if !error.is_permanent() => Err(error),
        outcome => Ok(outcome),
    }
}

async fn check_rule(session: &mut Session, history: &History, report: &mut Report<'_>) -> Result<()> {
    let table = &history.table;
    let has = |text: &Option<String>| text.as_deref().is_some_and(|text| !text.trim().is_empty());
    let is_clause_sound =
        table.clause.as_deref().is_none_or(|text| text.trim().is_empty() || Clause::parse(text).is_ok());
    match (Rule::of(table, session.dialect, report.now.date_naive()), Rule::check_columns(history)) {
        (Err(error), _)
            if table.mode == Some(Mode::Business) && !has(&table.column) && !has(&table.clause) =>
        {
            report.add_error("business-without-column", &error);
        }
        (Err(error), _) if is_clause_sound && Retention::of(table).is_none() => {
            report.add_error("no-retention", &error)
        }
        (Err(error), _) => report.add_error("rule", &error),
        (_, Err(error)) if has(&table.clause) => report.add_error("framework-clause", &error),
        (_, Err(error)) => report.add_error("archiving-column", &error),
        (Ok(Some(rule)), _) if has(&table.clause) => {
            match Rule::check_on_rows(session, history).await {
                Err(error) if error.is_permanent() => {
                    report.add_error("rule", &error);
                    return Ok(());
                }
                other => other?,
            }
            if let Err(error) =
                probe(session, &format!("{} AND 1 = 0", rule.rows_of(table, session.dialect))).await?
            {
                report.add(
                    "rule",
                    Severity::Error,
                    format!("the clause no longer runs: {error}"),
                    "correct it with `tidemark table set --clause`",
                );
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_set_up(session: &Session, survey: &Survey, history: &History, report: &mut Report<'_>) {
    let (dialect, name, row_id) = (session.dialect, &history.shape.name, &history.row_id().name);
    for refusal in
        [Layout::of(&history.shape).err(), Act::Delete.refuse(name, &survey.hazards).err()].iter().flatten()
    {
        report.add_error("refused", refusal);
    }
    if survey.indexes_on(name, row_id).next().is_none() {
        let message =
            format!("no index begins with the row id {row_id}, so each batch of a purge scans the table");
        report.add(
            "row-id-index",
            Severity::Warning,
            message,
            dialect.create_index(name, "IX_RowId", &dialect.quote(row_id)),
        );
    }
    if history.table.load_type == LoadType::Overwrite {
        let message =
            "archiving is on for an OVERWRITE table, so the archive keeps rows that loads mean to erase";
        report.add(
            "overwrite",
            Severity::Warning,
            message,
            format!("tidemark table set {name} --mode off, or use another load type"),
        );
    }
}

async fn check_memory(
    session: &mut Session,
    history: &History,
    remembered: &[&PurgeMemory],
    has_archive: bool,
    report: &mut Report<'_>,
) -> Result<()> {
    let (dialect, table, name) = (session.dialect, &history.table, &history.shape.name);
    if remembered.is_empty() {
        return Ok(());
    }
    if table.mode != Some(Mode::Business) {
        let message = "earlier BUSINESS purges still block rows, though the present rule blocks none";
        report.add(
            "7.16",
            Severity::Warning,
            message,
            format!("nothing, if purged rows should stay out; otherwise tidemark unblock {name}"),
        );
    }
    let mut tables = vec![name.clone()];
    if let Some(stage) = table.stage_name()
        && session.exists(&stage).await?
    {
        tables.push(stage);
    }
    'rules: for memory in remembered {
        for on in &tables {
            if let Err(error) =
                probe(session, &format!("{} WHERE {} AND 1 = 0", dialect.table(on), memory.condition)).await?
            {
                let message = format!(
                    "the remembered rule {} no longer runs on {on}, so loads fail: {error}",
                    memory.condition
                );
                report.add(
                    "7.15",
                    Severity::Error,
                    message,
                    format!("if it was renamed, tidemark table set {name} --renamed OLD=NEW; else bring it back, or tidemark unblock {name}"),
                );
                continue 'rules;
            }
        }
        let since = Versions::of(table, dialect).map(|versions| {
            format!(" AND {} > {}", versions.start(""), dialect.literal(&memory.purged_at.into()))
        });
        let back = format!("{} WHERE {}{}", dialect.table(name), memory.condition, since.unwrap_or_default());
        if has_archive && let rows @ 1.. = session.count(&back).await? {
            let message = format!(
                "{rows} live rows fall under the purge of {}, so a loader has brought them back",
                memory.purged_at.date_naive()
            );
            report.add("reloaded", Severity::Error, message, format!("have the loader read the _Admitted view, and remove the repeats among: SELECT * FROM {back}"));
        }
    }
    Ok(())
}

async fn check_view(
    session: &mut Session,
    settings: &Settings,
    history: &History,
    report: &mut Report<'_>,
) -> Result<()> {
    let Some(location) = view::location(settings, session.dialect)? else { return Ok(()) };
    let view = match view::wanted(session, &location, history, &[]).await {
        Err(error) if error.is_permanent() => {
            report.add_error("view", &error);
            return Ok(());
        }
        other => other?,
    };
    let remedy =
        format!("tidemark archive --table {}, which logs why if it cannot mend the view", history.shape.name);
    if !view.is_current(session).await? {
        report.add("view", Severity::Error, format!("{} is missing or out of date", view.name), remedy);
    } else if let Err(error) =
        probe(session, &format!("{} WHERE 1 = 0", session.dialect.table(&view.name))).await?
    {
        report.add(
            "view",
            Severity::Error,
            format!("{} cannot be read: {error}", view.name),
            format!("drop the view, then {remedy}"),
        );
    }
    Ok(())
}

async fn check_versions(session: &mut Session, history: &History, report: &mut Report<'_>) -> Result<()> {
    let dialect = session.dialect;
    let Some(versions) = Versions::of(&history.table, dialect) else { return Ok(()) };
    let table = dialect.table(&history.shape.name);
    let key: Vec<String> = history.key.iter().map(|at| dialect.quote(&history.column(*at).name)).collect();
    let twice =
        format!("{table} WHERE {} GROUP BY {} HAVING COUNT(*) > 1", versions.is_current(""), key.join(", "));
    if !key.is_empty() && history.table.has_one_row_a_key() && session.any(&twice).await? {
        let remedy = format!(
            "roll back the load that did it, or close the older versions of: SELECT {} FROM {twice}",
            key.join(", ")
        );
        report.add("two-current", Severity::Error, "some keys have more than one current row", remedy);
    }
    let backwards = format!(
        "{table} WHERE {} < {} AND NOT {}",
        versions.end(""),
        versions.start(""),
        versions.is_current("")
    );
    if session.any(&backwards).await? {
        let remedy = format!(
            "give both columns the same time zone, or declare a sentinel with --open-value; see SELECT * FROM {backwards}"
        );
        report.add("ends-before-start", Severity::Warning, "some versions end before they begin", remedy);
    }
    Ok(())
}
