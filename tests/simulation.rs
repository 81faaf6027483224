//! The real run engine under a seed: three workers, messages that are repeated, dropped and
//! reordered, workers that stall past their lease and wake up later, failing calls, a loader that
//! takes no lease, and columns that change between any two steps.
//!
//! `Old` is archived and restored while strangers write to it. `Sales` gets one row from each load,
//! so that a load, rollback or undo that took effect twice shows.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tidemark_core::archive;
use tidemark_core::control::FileState;
use tidemark_core::run::Caller;

use crate::support::faults::{Call, Fault};
use crate::support::*;

#[derive(Default)]
struct Truth {
    /// Every row that `Old` has had: its amount and note, by id.
    rows: BTreeMap<usize, (u32, String)>,
    is_renamed: bool,
    /// The added column that is there now, and whether it has been retyped.
    extra: Option<(usize, bool)>,
    extras: usize,
    runs: usize,
    calls: HashMap<&'static str, u64>,
}

struct Simulation {
    seed: u64,
    random: Mutex<fastrand::Rng>,
    truth: Mutex<Truth>,
    /// How many workers are stalled. The next in line works meanwhile.
    depth: AtomicUsize,
    workers: [Worker; 3],
    world: World,
}

impl Simulation {
    fn pick(&self, count: usize) -> usize {
        self.random.lock().unwrap().usize(..count)
    }

    fn truth<T>(&self, look: impl FnOnce(&mut Truth) -> T) -> T {
        look(&mut self.truth.lock().unwrap())
    }

    fn worker(&self) -> &Worker {
        &self.workers[self.depth.load(Ordering::SeqCst)]
    }

    fn note(&self) -> &'static str {
        if self.truth(|it| it.is_renamed) { "Remark" } else { "Note" }
    }

    /// Each kind of call has its own count, since uploads and reads run beside the statements.
    fn on_call(self: Arc<Self>, call: Call<'_>) -> BoxFuture<'static, Option<Fault>> {
        let mut hasher = DefaultHasher::new();
        let nth = self.truth(|it| *it.calls.entry(call.kind).and_modify(|count| *count += 1).or_default());
        (self.seed, call.kind, nth).hash(&mut hasher);
        let is_commit = call.about == "COMMIT";
        let may_stall = !call.in_transaction && ["sql", "commit", "delete", "send"].contains(&call.kind);
        Box::pin(async move {
            match hasher.finish() % 400 {
                0 => return Some(Fault::Before),
                1 => return Some(Fault::After),
                2..16 if is_commit => return Some(Fault::After),
                2..14 if may_stall && self.depth.load(Ordering::SeqCst) < 2 => self.stall().await,
                14..20 if may_stall => self.meddle().await,
                _ => {}
            }
            None
        })
    }

    async fn stall(&self) {
        self.depth.fetch_add(1, Ordering::SeqCst);
        self.sweep().await;
        for _ in 0..self.pick(5) {
            self.act().await;
        }
        self.depth.fetch_sub(1, Ordering::SeqCst);
    }

    async fn sweep(&self) {
        self.world.clock.advance(Duration::from_secs(90));
        self.worker().sweep().await.ok();
    }

    async fn act(&self) {
        match self.pick(10) {
            0 | 1 => self.start_a_run().await,
            2 => self.meddle().await,
            _ => self.deliver().await,
        }
        self.audit().await;
    }

    async fn start_a_run(&self) {
        let world = &self.world;
        let new = match self.pick(8) {
            0..3 => world.new_run(RunKind::Archive, "Old").await,
            3 => world.new_run(RunKind::Restore, "Old").await,
            4 | 5 => world.new_run(RunKind::Load, "Sales").await,
            6 => world.new_run(RunKind::Undo, "Sales").await,
            _ => {
                let latest = "SELECT MAX(RowId) FROM [LoadManagement].[LoadLog] WHERE LoadStatus = 'SUCCEEDED' AND DeletedByProcessID IS NULL";
                let Ok(id) = world.rows(latest).await[0].parse::<i64>() else { return };
                world.rollback_run("Sales", json!({ "beforeLoad": id })).await.unwrap()
            }
        };
        // The key decides the run's id.
        let key = self.truth(|it| (it.runs += 1, it.runs.to_string()).1);
        self.worker()
            .start(&new, &Caller { repeatable: Some((key, String::new())), ..World::caller() })
            .await
            .ok();
    }

    async fn deliver(&self) {
        let message = {
            let mut queue = self.world.queue.0.lock().unwrap();
            let at = self.pick(queue.len().max(1));
            if self.pick(5) == 0 { queue.get(at).copied() } else { queue.remove(at) }
        };
        match message {
            None => self.sweep().await,
            Some(_) if self.pick(10) == 0 => {}
            Some(message) => {
                if self.worker().handle(message).await.is_err() {
                    self.world.queue.0.lock().unwrap().push_back(message);
                }
            }
        }
    }

    /// What someone who takes no lease does to `Old`.
    async fn meddle(&self) {
        let (world, id) = (&self.world, self.truth(|it| it.rows.len()) + 1);
        match (self.pick(8), self.truth(|it| it.extra)) {
            (0 | 1, _) => {
                let columns = format!("Id, Amount, {}, ETL_Date, ETL_EndDate, IsCurrent", self.note());
                world.sql(&format!("INSERT INTO [ODS].[Old] ({columns}) VALUES ({id}, 0, 'late', '2014-01-01', '2015-01-01', 0)")).await;
                self.truth(|it| it.rows.insert(id, (0, "late".into())));
            }
            (2..6, _) => {
                let live = world.live("Old", "Id").await;
                let id: usize = live[self.pick(live.len())].parse().unwrap();
                world.sql(&format!("UPDATE [ODS].[Old] SET Amount = Amount + 1 WHERE Id = {id}")).await;
                self.truth(|it| it.rows.get_mut(&id).unwrap().0 += 1);
            }
            (6, _) => {
                let from = self.note();
                self.truth(|it| it.is_renamed ^= true);
                world.rename_column("Old", from, self.note()).await;
            }
            (_, None) => {
                let number =
                    self.truth(|it| (it.extras += 1, it.extra = Some((it.extras, false)), it.extras).2);
                world.alter("Old", &format!("ADD Extra{number} real")).await;
            }
            (_, Some((number, false))) => {
                self.truth(|it| it.extra = Some((number, true)));
                world.alter("Old", &format!("DROP COLUMN Extra{number}")).await;
                world.alter("Old", &format!("ADD Extra{number} numeric")).await;
            }
            (_, Some((number, true))) => {
                self.truth(|it| it.extra = None);
                world.alter("Old", &format!("DROP COLUMN Extra{number}")).await;
            }
        }
    }

    fn expected(&self) -> Vec<String> {
        let mut lines: Vec<String> = self
            .truth(|it| it.rows.iter().map(|(id, (amount, note))| format!("{id}|{amount}|{note}")).collect());
        lines.sort();
        lines
    }

    async fn audit(&self) {
        let (world, columns) = (&self.world, format!("Id, Amount, {}", self.note()));
        let mut rows =
            [world.live("Old", &columns).await, world.purged("Old", "Id, Amount, Note/Remark").await]
                .concat();
        rows.sort();
        assert_eq!(rows, self.expected(), "a row was lost, changed or doubled");
        if let Ok(viewed) = world.try_rows(&format!("SELECT {columns} FROM [ODS].[Old_IncArchive]")).await {
            assert_eq!(viewed, rows, "the view neither failed nor showed the history");
        }
        let standing =
            "FROM [LoadManagement].[LoadLog] WHERE LoadStatus = 'SUCCEEDED' AND DeletedByProcessID IS NULL";
        let sales = world.live("Sales", "ETL_Date").await;
        assert_eq!(sales, world.rows(&format!("SELECT ETLDate {standing}")).await, "rows and loads differ");
        assert_eq!(
            sales.len(),
            world.rows(&format!("SELECT DISTINCT WorkFlow {standing}")).await.len(),
            "a run loaded twice"
        );
    }

    /// With the weather calm again, every run ends and the next ones succeed.
    async fn settle(&self) {
        let world = &self.world;
        for run in world.rows("SELECT RunId FROM [LoadManagement].[Run] WHERE State = 'running'").await {
            world.finish(run.parse().unwrap()).await;
        }
        let dropped = (1..=self.truth(|it| it.extras)).map(|number| format!("Extra{number}="));
        let renamed: Vec<String> = ["Note", "Remark"]
            .map(|old| format!("{old}={}", self.note()))
            .into_iter()
            .chain(dropped)
            .collect();
        world.set("Old", json!({ "renamed": renamed })).await;
        // A copy that a failed run left is kept as a trial copy. If it has gone stale, one run refuses.
        if !world.catalogue("Old", FileState::Copied).await.is_empty() {
            let run = world.start(&world.new_run(RunKind::Archive, "Old").await).await;
            let failure = world.finish(run).await.failure();
            assert!(failure.as_ref().is_none_or(|it| it.contains("the table differs from")), "{failure:?}");
            self.audit().await;
        }
        assert_eq!(world.run(RunKind::Archive, "Old").await.view.unwrap(), "up to date");
        self.audit().await;
        assert_eq!(world.count("[ODS].[Old] WHERE IsCurrent = 0").await, 0);
        assert_eq!(world.paths("archive").await.len(), world.catalogue("Old", FileState::Purged).await.len());
        assert_eq!(archive::verify(&world.context, None, false).await.unwrap().problems, []);
        world.run(RunKind::Restore, "Old").await;
        assert_eq!(world.live("Old", &format!("Id, Amount, {}", self.note())).await, self.expected());
    }
}

async fn simulate(seed: u64) {
    let (world, mut random) = (World::new(Backend::Sqlite).await, fastrand::Rng::with_seed(seed));
    world.old_table("Old", 6).await;
    world.staged_table("Sales", json!({ "loadType": "additional", "keepStage": true })).await;
    world.stage("Sales", "(1, 1, NULL, 1)").await;
    world.enable_purge().await;
    world.setting("ArchiveFileRows", &random.u8(2..=4).to_string()).await;
    world.setting("StepSeconds", if random.bool() { "0" } else { "240" }).await;
    let rows = (1..=6).map(|id| (id, (id as u32 * 10, format!("café {id}")))).collect();
    let simulation = Arc::new(Simulation {
        seed,
        random: random.into(),
        truth: Truth { rows, ..Truth::default() }.into(),
        depth: 0.into(),
        workers: [world.engine.clone(), world.worker(), world.worker()],
        world,
    });
    let shared = simulation.clone();
    simulation.world.faults.set(move |call| shared.clone().on_call(call));
    for _ in 0..3 {
        simulation.start_a_run().await;
    }
    for _ in 0..25 {
        simulation.act().await;
    }
    simulation.world.faults.clear();
    simulation.settle().await;
}

#[test]
fn nothing_is_lost_under_any_seed() {
    let (first, count) = (knob("TIDEMARK_TEST_FIRST_SEED", 0), knob("TIDEMARK_TEST_SEEDS", 60));
    let (next, failed) = (AtomicU64::new(first), Mutex::new(Vec::new()));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::SeqCst)
            && seed < first + count
            && failed.lock().unwrap().is_empty()
        {
            if std::panic::catch_unwind(|| block_on(async || simulate(seed).await)).is_err() {
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    if let Some(seed) = failed.into_inner().unwrap().pop() {
        panic!("seed {seed} failed; repeat it with TIDEMARK_TEST_FIRST_SEED={seed} TIDEMARK_TEST_SEEDS=1");
    }
}
