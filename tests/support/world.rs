//! The real run engine in this process, with a clock and a queue that the test moves by hand.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value as Json;
use tidemark_core::archive::Selection;
use tidemark_core::clock::{Clock, ManualClock};
use tidemark_core::control::{
    ArchiveFile, Context, FileState, Run, RunKind, RunOptions, RunState, Setting, Settings, Step, Task,
    UsedTable, install,
};
use tidemark_core::credential::Identity;
use tidemark_core::lake::{self, Lake};
use tidemark_core::rollback::RollbackRequest;
use tidemark_core::run::{self, Caller, Engine, Message, NewRun, Queue, RunStatus, TaskStatus};
use tidemark_core::tables::{self, Saved};
use tidemark_core::warehouse::{self, DriverOptions, Warehouse};
use tidemark_core::{Result, model::Value};
use uuid::Uuid;

use super::faults::{Faults, Faulty};
use super::openrowset::StandIn;
use super::{Backend, Site};

pub const START: &str = "2025-06-15T12:00:00Z";

#[derive(Default)]
pub struct HandQueue(pub Mutex<VecDeque<Message>>);

#[async_trait]
impl Queue for HandQueue {
    async fn send(&self, message: Message, _: Duration) -> Result<()> {
        self.0.lock().unwrap().push_back(message);
        Ok(())
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// One process's engine. Its calls pass through [`World::faults`].
pub type Worker = Arc<Engine>;

pub struct World {
    pub clock: Arc<ManualClock>,
    pub faults: Arc<Faults>,
    pub queue: Arc<HandQueue>,
    pub engine: Worker,
    /// The test's own way in, which no fault touches.
    pub context: Arc<Context>,
    stand_in: Arc<StandIn>,
    /// Last, so that the connections close before the database is dropped.
    site: Site,
}

impl Deref for World {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

fn open(
    site: &Site,
    clock: &Arc<ManualClock>,
    faults: &Arc<Faults>,
    stand_in: &Arc<StandIn>,
) -> Arc<Context> {
    let lake = lake::open(&site.lake, &Identity::default()).unwrap();
    let options = DriverOptions { lake: Some(lake.clone()), create: true, ..Default::default() };
    let driver = (warehouse::driver(&site.warehouse, options).unwrap(), stand_in.clone());
    let warehouse = Warehouse::new(Arc::new(Faulty(driver, faults.clone())));
    Context::new(warehouse, Some(Arc::new(Faulty(lake, faults.clone()))), clock.clone())
}

fn engine(context: Arc<Context>, queue: &Arc<HandQueue>, faults: &Arc<Faults>) -> Worker {
    Engine::new(context, Arc::new(Faulty(queue.clone() as Arc<dyn Queue>, faults.clone())), None, None)
}

impl World {
    pub async fn new(backend: Backend) -> Self {
        let world = Self::on(Site::new(backend).await);
        let mut session = world.context.warehouse.session().await.unwrap();
        install::init(&mut session).await.unwrap();
        let schemas = ["ODS", "STAGE"].map(|schema| session.dialect.create_schema(schema));
        session.batches(schemas.into_iter().flatten()).await.unwrap();
        world
    }

    pub fn on(site: Site) -> Self {
        let clock = Arc::new(ManualClock::new(START.parse().unwrap()));
        let (faults, queue, stand_in) = Default::default();
        let engine = engine(open(&site, &clock, &faults, &stand_in), &queue, &faults);
        let context = open(&site, &clock, &Arc::default(), &stand_in);
        Self { clock, faults, queue, engine, context, stand_in, site }
    }

    pub fn worker(&self) -> Worker {
        engine(open(self, &self.clock, &self.faults, &self.stand_in), &self.queue, &self.faults)
    }

    pub fn files(&self) -> &dyn Lake {
        &**self.context.lake().unwrap()
    }

    pub fn pass_days(&self, days: u64) {
        self.clock.advance(Duration::from_secs(days * 86_400));
    }

    pub fn now(&self) -> String {
        self.clock.now().to_rfc3339()
    }

    // SQL

    pub async fn try_sql(&self, sql: &str) -> Result<()> {
        self.context.warehouse.session().await?.batch(&self.native(sql)).await
    }

    pub async fn sql(&self, sql: &str) {
        self.try_sql(sql).await.unwrap_or_else(|error| panic!("{sql:.500}: {error}"));
    }

    /// Each row as text, with `|` between its values, sorted.
    pub async fn try_rows(&self, sql: &str) -> Result<Vec<String>> {
        if sql.contains("_IncArchive") {
            self.stand_in.fill(&self.context).await;
        }
        let rows = self.context.warehouse.session().await?.query(self.native(sql)).await?;
        Ok(sorted(rows.iter().map(|row| line(row.values.iter().cloned())).collect()))
    }

    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql:.500}: {error}"))
    }

    pub async fn count(&self, from: &str) -> i64 {
        self.rows(&format!("SELECT COUNT(*) FROM {from}")).await[0].parse().unwrap()
    }

    // Set-up

    pub async fn try_add(&self, table: &str, options: Json) -> Result<Saved> {
        tables::add(&self.context, table, &serde_json::from_value(options).unwrap(), "tester").await
    }

    pub async fn add(&self, table: &str, options: Json) {
        self.try_add(table, options).await.unwrap();
    }

    pub async fn try_set(&self, table: &str, options: Json) -> Result<Saved> {
        tables::set(&self.context, table, &serde_json::from_value(options).unwrap(), "tester").await
    }

    pub async fn set(&self, table: &str, options: Json) {
        self.try_set(table, options).await.unwrap();
    }

    pub async fn setting(&self, name: &str, value: &str) {
        let (mut session, setting) = (self.context.session().await.unwrap(), Setting::named(name).unwrap());
        Settings::write(&mut session, setting, value, "tester", self.clock.now()).await.unwrap();
    }

    pub async fn enable_purge(&self) {
        self.setting("ArchivingPurgeEnabled", "1").await;
    }

    /// For runs in this process, where a table stands in for OPENROWSET.
    pub async fn enable_views(&self) {
        self.setting("ArchiveLakeLocation", "adls://lake@account.invalid").await;
    }

    pub async fn table(&self, name: &str) -> UsedTable {
        UsedTable::named(&mut self.context.session().await.unwrap(), name).await.unwrap()
    }

    // Runs

    pub async fn new_run(&self, kind: RunKind, table: &str) -> NewRun {
        NewRun { kind, tables: vec![self.table(table).await], options: RunOptions::default() }
    }

    pub async fn archive_run(&self) -> NewRun {
        let tables = Selection::default().tables(&mut self.context.session().await.unwrap()).await.unwrap();
        NewRun { kind: RunKind::Archive, tables, options: RunOptions::default() }
    }

    pub async fn rollback_run(&self, table: &str, request: Json) -> Result<NewRun> {
        let request: RollbackRequest = serde_json::from_value(request).unwrap();
        let options = request.options(&request.plan(&self.context, table, "tester", false).await?);
        Ok(NewRun { options, ..self.new_run(RunKind::Rollback, table).await })
    }

    pub fn caller() -> Caller {
        Caller { actor: "tester".into(), repeatable: None, resumable: true }
    }

    pub async fn start(&self, new: &NewRun) -> Uuid {
        self.clock.advance(Duration::from_secs(1));
        self.engine.start(new, &Self::caller()).await.unwrap().id
    }

    pub fn next_message(&self) -> Option<Message> {
        self.queue.0.lock().unwrap().pop_front()
    }

    async fn sweep(&self) {
        self.clock.advance(Duration::from_secs(90));
        self.engine.sweep().await.unwrap_or_else(|error| assert!(error.is_transient(), "{error}"));
    }

    /// Delivers the next message, or with none left lets time pass and sweeps.
    pub async fn step(&self) {
        let Some(message) = self.next_message() else { return self.sweep().await };
        if self.engine.handle(message).await.is_err() {
            self.queue.0.lock().unwrap().push_back(message);
        }
    }

    /// Stops just before a table's `step`.
    pub async fn run_until(&self, step: Step) {
        loop {
            let next = self.queue.0.lock().unwrap().front().expect("a step to come").task.unwrap();
            if self.context.session().await.unwrap().get::<Task>(next).await.unwrap().step == step {
                return;
            }
            self.step().await;
        }
    }

    pub async fn has_ended(&self, id: Uuid) -> bool {
        self.context.session().await.unwrap().get::<Run>(id).await.unwrap().state != RunState::Running
    }

    pub async fn has_no_active_run(&self) -> bool {
        self.count("[LoadManagement].[Run] WHERE State = 'running'").await == 0
    }

    pub async fn finish(&self, id: Uuid) -> RunStatus {
        for round in 1..1000 {
            // A step that waits for a table keeps the queue busy, while the table's holder may have lost its message.
            if round % 50 == 0 {
                self.sweep().await;
            }
            if self.has_ended(id).await {
                return run::status(&self.context, id, true).await.unwrap();
            }
            self.step().await;
        }
        panic!("the run does not end: {:#?}", run::status(&self.context, id, false).await);
    }

    /// Returns the outcome for the run's first table.
    pub async fn succeed(&self, new: &NewRun) -> TaskStatus {
        let status = self.finish(self.start(new).await).await;
        assert_eq!(status.failure(), None);
        status.tables.unwrap().remove(0)
    }

    pub async fn fail(&self, new: &NewRun) -> String {
        self.finish(self.start(new).await).await.failure().expect("the run to fail")
    }

    pub async fn run(&self, kind: RunKind, table: &str) -> TaskStatus {
        self.succeed(&self.new_run(kind, table).await).await
    }

    pub async fn refused(&self, kind: RunKind, table: &str) -> String {
        self.fail(&self.new_run(kind, table).await).await
    }

    pub async fn archive(&self) -> TaskStatus {
        self.succeed(&self.archive_run().await).await
    }

    pub async fn roll_back(&self, table: &str, request: Json) -> Json {
        self.succeed(&self.rollback_run(table, request).await.unwrap()).await.result.unwrap()
    }

    // What is where

    pub async fn catalogue(&self, table: &str, state: FileState) -> Vec<ArchiveFile> {
        let id = self.table(table).await.id;
        ArchiveFile::of_table(&mut self.context.session().await.unwrap(), id, state).await.unwrap()
    }

    pub async fn paths(&self, folder: &str) -> Vec<String> {
        self.files().list(folder).await.unwrap().into_iter().map(|entry| entry.path).collect()
    }

    /// The rows of the purged files. `a/b` is a column that has had both names.
    pub async fn purged(&self, table: &str, columns: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for file in self.catalogue(table, FileState::Purged).await {
            for rows in file.open(self.files()).await.unwrap() {
                let rows = rows.unwrap();
                let place = |names: &str| names.split('/').find_map(|name| rows.layout().position(name).ok());
                let places: Vec<usize> = columns.split(", ").map(|names| place(names).unwrap()).collect();
                lines.extend((0..rows.len()).map(|row| line(places.iter().map(|at| rows.value(row, *at)))));
            }
        }
        sorted(lines)
    }

    pub async fn live(&self, table: &str, columns: &str) -> Vec<String> {
        self.rows(&format!("SELECT {columns} FROM [ODS].[{table}]")).await
    }

    /// Live and purged rows together, found without the view.
    pub async fn history(&self, table: &str, columns: &str) -> Vec<String> {
        sorted([self.live(table, columns).await, self.purged(table, columns).await].concat())
    }

    pub async fn view(&self, table: &str, columns: &str) -> Vec<String> {
        self.live(&format!("{table}_IncArchive"), columns).await
    }

    /// Spares a test the wait until a dead process counts as dead.
    pub async fn let_signs_of_life_expire(&self) {
        for table in ["Run", "RunTable"] {
            self.sql(&format!("UPDATE [LoadManagement].[{table}] SET AliveUntil = '2000-01-01 00:00:00'"))
                .await;
        }
    }
}

fn line<'a>(values: impl Iterator<Item = Value<'a>>) -> String {
    values.map(|value| value.to_string()).collect::<Vec<_>>().join("|")
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}
