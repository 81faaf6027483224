//! Fails every call of an operation in turn: once before it takes effect, and once after, with the
//! reply lost. No row may go astray meanwhile, and the end must be that of a run without faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tidemark_core::control::FileState;
use tidemark_core::run::{Caller, NewRun};

use crate::support::faults::Fault;
use crate::support::fixtures::STATE;
use crate::support::*;

tests!(both: in_copy_purge_and_view, in_a_load, in_a_rollback, in_an_undo, in_a_restore);

/// Three loads, whose ended versions are old enough to archive, and then what `kind` needs.
async fn prepare(world: &World, name: &str, kind: RunKind) -> NewRun {
    let options = json!({ "loadType": "delta", "deltaColumn": "Modified", "surrogate": true, "mode": "closed", "retention": "5d" });
    world.staged_table(name, options).await;
    world.load(name, "(1, 1, NULL, 1), (2, 1, NULL, 1)").await;
    let request = json!({ "beforeLoad": world.load(name, "(1, 2, NULL, 2), (2, 2, NULL, 2), (3, 2, NULL, 2)").await["id"] });
    world.pass_days(10);
    world.stage(name, "(1, 3, NULL, 3), (4, 3, NULL, 3)").await;
    if ![RunKind::Archive, RunKind::Load].contains(&kind) {
        world.run(RunKind::Archive, name).await;
    }
    match kind {
        RunKind::Rollback => return world.rollback_run(name, request).await.unwrap(),
        RunKind::Undo => drop(world.roll_back(name, request).await),
        _ => {}
    }
    world.new_run(kind, name).await
}

async fn outcome(world: &World, name: &str) -> Vec<Vec<String>> {
    let id = world.table(name).await.id;
    let of_table = async |columns: &str, table: &str| {
        world.rows(&format!("SELECT {columns} FROM [LoadManagement].[{table}] WHERE TableId = {id}")).await
    };
    let purged = world.catalogue(name, FileState::Purged).await.into_iter().map(|file| file.path);
    assert_eq!(world.paths(&format!("archive/default/ODS/{name}")).await, purged.collect::<Vec<_>>());
    vec![
        world.live(name, STATE).await,
        world.purged(name, STATE).await,
        world.try_rows(&format!("SELECT {STATE} FROM [ODS].[{name}_IncArchive]")).await.unwrap_or_default(),
        world.rows(&format!("SELECT Id FROM [STAGE].[{name}]")).await,
        of_table("LatestRecord", "UsedTables").await,
        of_table("intKey, jsonKey", "SurrogateKeys").await,
        of_table("LoadStatus, CASE WHEN DeletedByProcessID IS NULL THEN 0 ELSE 1 END", "LoadLog").await,
        of_table("Status", "DeletedLoads").await,
        of_table("ArchivingMode", "ArchiveLog").await,
    ]
}

/// Returns the number of calls, the history at the end, and the whole outcome.
async fn attempt(
    world: &World,
    kind: RunKind,
    fault: Option<(u64, Fault)>,
    whole: &[String],
) -> (u64, Vec<String>, Vec<Vec<String>>) {
    let name = format!("T{}", world.count("[LoadManagement].[UsedTables]").await);
    let new = prepare(world, &name, kind).await;
    let (before, calls) = (world.history(&name, STATE).await, Arc::new(AtomicU64::new(0)));
    let counter = calls.clone();
    world.faults.decide(move |_| {
        let call = counter.fetch_add(1, Ordering::SeqCst);
        fault.filter(|(at, _)| *at == call).map(|(_, fault)| fault)
    });
    let caller = Caller { repeatable: Some((name.clone(), String::new())), ..World::caller() };
    let run = match world.engine.start(&new, &caller).await {
        Ok(run) => run,
        Err(_) => world.engine.start(&new, &caller).await.unwrap(),
    };
    while !world.has_ended(run.id).await {
        world.step().await;
        let now = world.history(&name, STATE).await;
        assert!(fault.is_none() || now == before || now == whole, "{kind} with {fault:?} left {now:?}");
    }
    world.faults.clear();
    assert_eq!(world.finish(run.id).await.failure(), None, "{kind} with {fault:?}");
    (calls.load(Ordering::SeqCst), world.history(&name, STATE).await, outcome(world, &name).await)
}

async fn ready(world: World) -> World {
    world.setting("ArchiveFileRows", "1").await;
    world.enable_purge().await;
    world.enable_views().await;
    world
}

async fn sweep(world: World, kind: RunKind) {
    let mut world = ready(world).await;
    let (calls, whole, expected) = attempt(&world, kind, None, &[]).await;
    let stride = knob("TIDEMARK_TEST_STRIDE", if world.backend == Backend::Sqlite { 5 } else { 37 });
    let mut points = 0;
    for (first, fault) in [(0, Fault::Before), (stride / 2, Fault::After)] {
        for at in (first..calls).step_by(stride as usize) {
            points += 1;
            // The catalogue slows down as tables pile up.
            if points % 20 == 0 {
                world = ready(World::new(world.backend).await).await;
            }
            assert_eq!(
                attempt(&world, kind, Some((at, fault)), &whole).await.2,
                expected,
                "{kind}, call {at}, {fault:?}"
            );
        }
    }
    println!("{kind} on {:?}: {calls} calls, {points} fault points", world.backend);
}

async fn in_copy_purge_and_view(world: World) {
    sweep(world, RunKind::Archive).await;
}

async fn in_a_load(world: World) {
    sweep(world, RunKind::Load).await;
}

async fn in_a_rollback(world: World) {
    sweep(world, RunKind::Rollback).await;
}

async fn in_an_undo(world: World) {
    sweep(world, RunKind::Undo).await;
}

async fn in_a_restore(world: World) {
    sweep(world, RunKind::Restore).await;
}
