//! Health checks. Their findings are kept in `Maintenance.vwYresChecks`.

mod files;
mod table;

use std::collections::HashSet;

use futures::future::try_join_all;

use crate::Result;
use crate::archive::view;
use crate::clock::Timestamp;
use crate::control::install::Installation;
use crate::control::{
    ArchiveFile, Context, Finding, Mode, PurgeMemory, Run, Setting, Settings, Severity, TierState, UsedTable,
    filter,
};
use crate::tables::Survey;
use crate::warehouse::Session;

const TABLES_WORTH_A_CONNECTION: usize = 50;

/// What is read once for all tables.
struct Known {
    settings: Settings,
    survey: Survey,
    with_purged_rows: HashSet<i64>,
    memory: Vec<PurgeMemory>,
}

impl Known {
    async fn read(session: &mut Session, tables: &[UsedTable]) -> Result<Self> {
        let only = Some(tables).filter(|tables| tables.len() == 1).map(|tables| tables[0].name());
        Ok(Self {
            settings: Settings::read(session).await?,
            survey: Survey::take(session, only.as_ref()).await?,
            with_purged_rows: ArchiveFile::tables_with_purged_rows(session).await?,
            memory: session.select(filter("ArchivingMode = @P1").bind(Mode::Business)).await?,
        })
    }
}

/// Collects the findings of one table, or of the warehouse as a whole.
struct Report<'a> {
    table: Option<&'a UsedTable>,
    now: Timestamp,
    findings: &'a mut Vec<Finding>,
}

impl Report<'_> {
    fn add(&mut self, check: &str, severity: Severity, message: impl ToString, remedy: impl ToString) {
        self.findings.push(Finding {
            id: 0,
            table_id: self.table.map(|table| table.id),
            table: self.table.map(|table| table.name().to_string()),
            check: check.to_owned(),
            severity,
            message: message.to_string(),
            remedy: remedy.to_string(),
            checked_at: self.now,
        });
    }

    /// An error's message is its cause, a semicolon and its remedy.
    fn add_error(&mut self, check: &str, error: &crate::Error) {
        let (cause, remedy) =
            error.message.split_once("; ").unwrap_or((&error.message, "mend the cause, and check again"));
        self.add(check, Severity::Error, cause, remedy);
    }
}

/// The stored findings, errors first.
pub async fn findings(context: &Context) -> Result<Vec<Finding>> {
    context.session().await?.select(filter("1 = 1 ORDER BY Outcome, Target, FindingId")).await
}

/// Checks everything, and returns the findings.
pub async fn check(context: &Context) -> Result<Vec<Finding>> {
    let tables = UsedTable::list(&mut context.session().await?).await?;
    refresh(context, &tables, None).await?;
    findings(context).await
}

/// Checks the warehouse and `tables`. Those not reached by `deadline` keep their earlier findings.
pub async fn refresh(context: &Context, tables: &[UsedTable], deadline: Option<Timestamp>) -> Result<()> {
    let (mut session, now) = (context.session().await?, context.now());
    let (known, mut findings) = (Known::read(&mut session, tables).await?, Vec::new());
    let mut report = Report { table: None, now, findings: &mut findings };
    check_warehouse(&mut session, &known.settings, &mut report).await?;
    drop(session);

    let lanes = known.settings.number(Setting::ArchiveTablesInFlight).unwrap_or(1) as usize;
    let shares = tables.chunks(tables.len().div_ceil(lanes).max(TABLES_WORTH_A_CONNECTION));
    let mut reached = Vec::new();
    for (tables, found) in try_join_all(shares.map(|it| check_tables(context, &known, it, deadline))).await? {
        reached.extend_from_slice(tables);
        findings.extend(found);
    }
    files::check(context, &reached, &mut findings).await?;

    let mut session = context.transaction().await?;
    Installation::lock(&mut session).await?;
    let ids: String = reached.iter().map(|table| format!(", {}", table.id)).collect();
    session.remove::<Finding>(filter(format!("TableId IS NULL OR TableId IN (0{ids})"))).await?;
    session.add_all(&findings).await?;
    session.commit().await
}

/// Returns the tables that it reached, and their findings.
async fn check_tables<'a>(
    context: &Context,
    known: &Known,
    tables: &'a [UsedTable],
    deadline: Option<Timestamp>,
) -> Result<(&'a [UsedTable], Vec<Finding>)> {
    let (mut session, mut findings, mut reached) = (context.session().await?, Vec::new(), 0);
    for table in tables.iter().take_while(|_| deadline.is_none_or(|deadline| context.now() <= deadline)) {
        let mut report = Report { table: Some(table), now: context.now(), findings: &mut findings };
        match table::check(&mut session, known, table, &mut report).await {
            Err(error) if error.is_permanent() => report.add_error("table", &error),
            other => other?,
        }
        reached += 1;
    }
    Ok((&tables[..reached], findings))
}

async fn check_warehouse(session: &mut Session, settings: &Settings, report: &mut Report<'_>) -> Result<()> {
    for setting in <Setting as strum::IntoEnumIterator>::iter() {
        settings.text(setting).err().into_iter().for_each(|error| report.add_error("setting", &error));
    }
    if settings.purge_enabled().unwrap_or(false)
        && matches!(view::location(settings, session.dialect), Ok(None))
    {
        let remedy = "tidemark setting set ArchiveLakeLocation adls://container@account.dfs.core.windows.net";
        report.add(
            "7.14",
            Severity::Warning,
            "the purge is on while ArchiveLakeLocation is empty, so no view shows purged rows",
            remedy,
        );
    }
    if !session.dialect.catalog().reads_snapshots(session).await? {
        let message = "read-committed snapshot is off, so a query can wait for a purge, or see a row twice or not at all";
        report.add(
            "snapshot-off",
            Severity::Warning,
            message,
            "ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON",
        );
    }
    let scaled: Option<Run> =
        session.find(filter("TierState <> 'untouched' ORDER BY StartedAt DESC")).await?;
    if let Some(run) = scaled.filter(|run| run.tier_state == TierState::Stuck) {
        let (raised, previous) =
            (run.options.running_tier.clone().unwrap_or_default(), run.previous_tier.unwrap_or_default());
        let message = format!("run {} left the database at tier {raised}; it was {previous}", run.id);
        report.add(
            "tier-left-raised",
            Severity::Error,
            message,
            format!("tidemark archive --revert-to-tier {previous}"),
        );
    }
    Ok(())
}
