//! A wholesaler's customer history, from the first load to the purge. Every figure is computed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{Duration, Months};
use serde_json::json;
use tidemark_core::clock::{Clock, ManualClock, SystemClock, Timestamp};
use tidemark_core::control::{RunKind, RunOptions, install};
use tidemark_core::rollback::RollbackRequest;
use tidemark_core::run::{Engine, NewRun, RunStatus};
use tidemark_core::tables::{self, TableChange};
use tidemark_core::{Error, Result, archive};

use super::output::Report;
use super::{Terminal, inspect, runs};
use crate::app::{self, ArchiveRequest, Connections};
use crate::show::{self, count};

const TABLE: &str = "ODS.Customer";
const YEARS: u32 = 12;

/// The source system: 3,000 customers, of whom the first 300 have a credit limit of 25,000.
const SOURCE: &str = r#"
CREATE TABLE "ERP.Customer" (CustomerId INTEGER PRIMARY KEY, Name TEXT, City TEXT, CreditLimit NUMERIC, ModifiedAt DATETIME);
CREATE TABLE "STAGE.Customer" (CustomerId INTEGER, Name TEXT, City TEXT, CreditLimit NUMERIC, ModifiedAt DATETIME);
WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 3000)
INSERT INTO "ERP.Customer"
SELECT id, '["Bakery", "Café", "Grocer", "Hotel", "Canteen"]' ->> (id % 5) || ' ' || id,
  '["Utrecht", "Gent", "Köln", "Lille", "Zwolle", "Aachen", "Breda"]' ->> (id % 7),
  iif(id <= 300, 25000, 5000 + id % 9 * 1000), '2000-01-01 00:00:00'
FROM n"#;

/// What an extractor does: fetch from the watermark on.
const EXTRACT: &str = r#"
INSERT INTO "STAGE.Customer" SELECT * FROM "ERP.Customer"
WHERE ModifiedAt >= (SELECT COALESCE(LatestRecord, '') FROM "LoadManagement.vwExtractor")"#;

struct Story {
    terminal: Terminal,
    clock: Arc<ManualClock>,
    text: String,
}

impl Story {
    async fn sql(&self, sql: &str) -> Result<String> {
        Ok(inspect::result_grid(&self.terminal.context.warehouse.driver().run_script(sql).await?))
    }

    async fn number(&self, from: &str) -> Result<i64> {
        self.terminal.context.session().await?.count(from).await
    }

    fn tell(&mut self, heading: &str, body: &str) {
        self.text += &format!("\n{heading}\n");
        self.text.extend(body.lines().map(|line| format!("   {line}\n")));
    }

    async fn run(&self, new: NewRun) -> Result<RunStatus> {
        let status = self.terminal.carry_out(&new).await?;
        status.failure().map_or(Ok(status), |failure| Err(Error::failed(failure)))
    }

    /// Changes the source at `at`, and loads. Returns the load's id.
    async fn load(&self, at: Timestamp, change: &str, which: &str) -> Result<i64> {
        self.clock.set(at);
        self.sql(&format!(
            r#"UPDATE "ERP.Customer" SET {change}, ModifiedAt = '{}' WHERE {which}; {EXTRACT}"#,
            show::clock(at)
        ))
        .await?;
        let status = self
            .run(app::table_run(&self.terminal.context, RunKind::Load, TABLE, RunOptions::default()).await?)
            .await?;
        Ok(status
            .tables
            .iter()
            .flatten()
            .find_map(|task| task.result.as_ref()?["id"].as_i64())
            .unwrap_or_default())
    }

    async fn limits(&self) -> Result<String> {
        self.sql(r#"SELECT CreditLimit, COUNT(*) AS Customers FROM "ODS.Customer" WHERE CustomerId <= 300 AND IsCurrent = 1 GROUP BY 1"#).await
    }

    async fn loads_and_rollback(&mut self, now: Timestamp) -> Result<()> {
        let context = self.terminal.context.clone();
        for half_year in 0..YEARS * 2 {
            let at = now - Months::new((YEARS * 2 - half_year) * 6);
            let change = "CreditLimit = CreditLimit + iif(CustomerId > 300, 500, 0)";
            self.load(at, change, &format!("(CustomerId + {half_year}) % 3 = 0")).await?;
        }
        let versions = count(self.number(r#""ODS.Customer""#).await?);
        self.tell(
            "1. Load",
            &format!("{} DELTA loads over {YEARS} years left {versions} versions in {TABLE}.", YEARS * 2),
        );

        let bad = self.load(now - Duration::hours(3), "CreditLimit = 40000", "CustomerId <= 300").await?;
        self.tell(&format!("2. Load {bad} is bad: it raises limits of 25,000"), &self.limits().await?);

        self.clock.set(now - Duration::hours(2));
        let request = RollbackRequest {
            before_load: Some(bad),
            reason: Some("wrong credit limits".into()),
            ..Default::default()
        };
        let plan = request.plan(&context, TABLE, &self.terminal.actor, false).await?;
        self.run(app::rollback_run(&context, &request, &plan).await?).await?;
        self.tell("3. Roll back", &format!("{}\n{}", runs::describe_plan(&plan), self.limits().await?));

        self.load(now - Duration::hours(1), "CreditLimit = 27500", "CustomerId <= 300").await?;
        self.tell("4. Correct the source, and load again", &self.limits().await?);
        Ok(())
    }

    async fn archive(&mut self, now: Timestamp) -> Result<serde_json::Value> {
        let context = self.terminal.context.clone();
        self.clock.set(now);
        let rule =
            TableChange { mode: Some("closed".into()), retention: Some("2y".into()), ..Default::default() };
        tables::set(&context, TABLE, &rule, &self.terminal.actor).await?;
        let before = self.number(r#""ODS.Customer""#).await?;
        let trial = self.run(ArchiveRequest::default().run(&context).await?).await?;
        self.tell(
            "5. Archive versions that ended over two years ago: first a trial copy",
            &runs::describe(&trial),
        );
        app::set_setting(&context, "ArchivingPurgeEnabled", "1", &self.terminal.actor).await?;
        self.clock.advance(std::time::Duration::from_millis(1));
        let purge = self.run(ArchiveRequest::default().run(&context).await?).await?;
        self.tell("6. Switch the purge on, and run again", &runs::describe(&purge));

        let (live, whole) =
            (self.number(r#""ODS.Customer""#).await?, self.number(r#""ODS.Customer_IncArchive""#).await?);
        let archived = archive::plan_restore(&context, &app::table(&context, TABLE).await?).await?.rows;
        let history = self.sql(
            r#"SELECT Name, CreditLimit, date(ETL_Date) AS "From", date(ETL_EndDate) AS "To",
            iif(Customer_RowID IN (SELECT Customer_RowID FROM "ODS.Customer"), 'live', 'lake') AS Kept
            FROM "ODS.Customer_IncArchive" WHERE CustomerId = 1001 ORDER BY ETL_Date"#,
        );
        let totals = format!(
            "Before: {} rows. Now: {} live and {} in the lake. The view shows {}.",
            count(before),
            count(live),
            count(archived),
            count(whole)
        );
        self.tell("7. Query the whole history", &format!("{totals}\n\n{}", history.await?));
        Ok(json!({ "before": before, "live": live, "archived": archived, "inView": whole }))
    }
}

fn shell_word(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

pub async fn demo(directory: Option<PathBuf>) -> Result<Report> {
    let directory = directory.unwrap_or_else(|| {
        std::env::temp_dir().join(format!("tidemark-demo-{:.8}", uuid::Uuid::new_v4().to_string()))
    });
    let directory = std::fs::create_dir_all(&directory).and_then(|()| std::path::absolute(&directory));
    let directory =
        directory.map_err(|error| Error::invalid(format!("the demo's folder cannot be made: {error}")))?;
    let (warehouse, lake) = (directory.join("warehouse.db"), directory.join("lake"));
    if warehouse.exists() || lake.exists() {
        return Err(Error::invalid(format!(
            "{} already has a warehouse.db or a lake; name another folder",
            directory.display()
        )));
    }
    let address = |path: &Path| Some(path.display().to_string());
    let connections =
        Connections { warehouse: address(&warehouse), lake: address(&lake), ..Default::default() };
    let (now, clock) =
        (SystemClock.now(), Arc::new(ManualClock::new(SystemClock.now() - Months::new(YEARS * 12))));
    let context = connections.context_at(clock.clone(), true)?;
    let terminal = Terminal {
        engine: Engine::local(context.clone(), None),
        context: context.clone(),
        actor: "demo".into(),
        json: false,
    };
    let mut story =
        Story { terminal, clock, text: "A wholesaler's customer history, on SQLite and a folder.\n".into() };

    install::init(&mut context.warehouse.session().await?).await?;
    story.sql(SOURCE).await?;
    let text = |text: &str| Some(text.to_owned());
    let (key, surrogate) = (Some(vec!["CustomerId".to_owned()]), Some(true));
    let options = TableChange {
        source: text("ERP"),
        key,
        load_type: text("DELTA"),
        delta_column: text("ModifiedAt"),
        surrogate,
        ..Default::default()
    };
    tables::add(&context, TABLE, &options, "demo").await?;
    story.loads_and_rollback(now).await?;
    let rows = story.archive(now).await?;

    let next = format!(
        "export TIDEMARK_WAREHOUSE={} TIDEMARK_LAKE={}\ntidemark table show Customer\n\
         tidemark query 'SELECT COUNT(*) FROM \"ODS.Customer_IncArchive\"'\ntidemark verify\ntidemark serve\ntidemark restore Customer",
        shell_word(&warehouse),
        shell_word(&lake)
    );
    story.tell("Go on with (from a checkout, `cargo run --release --` stands for `tidemark`):", &next);
    Ok(Report::new(&json!({ "warehouse": warehouse, "lake": lake, "rows": rows }), story.text))
}
