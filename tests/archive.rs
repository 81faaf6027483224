//! Copy and purge: nothing is deleted without its proof, and the next run mends what went wrong.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tidemark_core::archive::{self, ProblemKind};
use tidemark_core::control::{FileState, RunState, Step, TaskState};

use crate::support::faults::Fault;
use crate::support::fixtures::OLD;
use crate::support::*;

tests!(both:
    with_the_switch_off_nothing_is_deleted, a_late_row_stops_the_purge, a_changed_value_stops_the_purge,
    a_difference_in_a_later_file_keeps_that_files_rows, a_truncated_file_stops_the_purge,
    a_file_with_a_changed_byte_stops_the_purge, a_missing_file_stops_the_purge, an_added_column_stops_the_purge,
    a_foreign_key_made_after_the_copy_stops_the_purge, trial_copies_do_not_pile_up,
    a_trial_copy_with_a_vanished_row_is_retired, no_rows_make_no_file, one_failing_table_does_not_stop_the_others,
    deletes_come_in_statements_below_the_lock_limit, verify_names_missing_damaged_and_unknown_files,
    a_cancelled_run_stops_at_the_next_file, the_switch_is_heeded_between_files, the_top_row_id_is_never_reused,
    an_upload_that_lands_late_is_removed,
);

/// A table of 9 rows, of which 6 are copied and about to be purged.
async fn copied(world: &World) -> uuid::Uuid {
    world.old_table("Old", 9).await;
    world.enable_purge().await;
    let run = world.start(&world.archive_run().await).await;
    world.run_until(Step::Purge).await;
    run
}

async fn assert_refused_then_mended(world: &World, run: uuid::Uuid, cause: &str) {
    let before = world.live("Old", OLD).await;
    assert_says(world.finish(run).await.failure().unwrap(), cause);
    assert_eq!(world.live("Old", OLD).await, before);
    world.archive().await;
    assert_eq!(world.count("[ODS].[Old]").await, 3);
    assert_eq!(world.history("Old", OLD).await, before);
    assert_eq!(world.paths("archive").await.len(), 1);
}

async fn with_the_switch_off_nothing_is_deleted(world: World) {
    let before = world.old_table("Old", 9).await;
    let trial = world.archive().await;
    assert_eq!((trial.rows_copied, trial.rows_deleted), (Some(6), 0));
    assert_says(trial.purge.unwrap(), "ArchivingPurgeEnabled is 0");
    world.enable_purge().await;
    let mut copy_only = world.archive_run().await;
    copy_only.options.copy_only = true;
    world.succeed(&copy_only).await;
    assert_eq!(world.live("Old", OLD).await, before);

    let purge = world.archive().await;
    assert_eq!((purge.rows_copied, purge.rows_present, purge.rows_deleted), (Some(6), Some(6), 6));
    assert_eq!(world.live("Old", "Id").await, ["3", "6", "9"]);
    assert_eq!(world.history("Old", OLD).await, before);
}

async fn a_late_row_stops_the_purge(world: World) {
    let run = copied(&world).await;
    world.insert_old_row("Old", 10).await;
    assert_refused_then_mended(&world, run, "6 rows were copied, but 7 match").await;
}

async fn a_changed_value_stops_the_purge(world: World) {
    let run = copied(&world).await;
    // The database's own comparison ignores both the case and the trailing space.
    world.sql("UPDATE [ODS].[Old] SET Note = N'Café 4 ' WHERE Id = 4").await;
    assert_refused_then_mended(&world, run, "Note of the row with Old_RowID 4").await;
}

async fn a_difference_in_a_later_file_keeps_that_files_rows(world: World) {
    world.setting("ArchiveFileRows", "2").await;
    let run = copied(&world).await;
    world.sql("UPDATE [ODS].[Old] SET Amount = NULL WHERE Id = 5").await;
    let before = world.live("Old", OLD).await;
    assert_says(world.finish(run).await.failure().unwrap(), "Amount of the row");
    assert_eq!(world.purged("Old", "Id").await, ["1", "2"]);
    assert_eq!(world.history("Old", OLD).await, before);
}

async fn spoil_the_file(world: &World, spoil: impl Fn(&mut Vec<u8>)) {
    let path = world.paths("archive").await.remove(0);
    let mut bytes = world.files().read(&path).await.unwrap().unwrap().to_vec();
    spoil(&mut bytes);
    world.files().delete(&path).await.unwrap();
    world.files().put(&path, bytes.into()).await.unwrap();
}

async fn a_truncated_file_stops_the_purge(world: World) {
    let run = copied(&world).await;
    spoil_the_file(&world, |bytes| bytes.truncate(100)).await;
    assert_refused_then_mended(&world, run, "it has 100 bytes").await;
}

async fn a_file_with_a_changed_byte_stops_the_purge(world: World) {
    let run = copied(&world).await;
    spoil_the_file(&world, |bytes| bytes[40] ^= 1).await;
    assert_refused_then_mended(&world, run, "digest").await;
}

async fn a_missing_file_stops_the_purge(world: World) {
    let run = copied(&world).await;
    world.files().delete(&world.paths("archive").await[0]).await.unwrap();
    assert_refused_then_mended(&world, run, "is missing").await;
}

async fn an_added_column_stops_the_purge(world: World) {
    let run = copied(&world).await;
    world.sql("ALTER TABLE [ODS].[Old] ADD Extra int").await;
    world.sql("UPDATE [ODS].[Old] SET Extra = 7").await;
    assert_refused_then_mended(&world, run, "columns were changed").await;
    assert_eq!(world.purged("Old", "Extra").await, ["7"; 6]);
}

async fn a_foreign_key_made_after_the_copy_stops_the_purge(world: World) {
    let run = copied(&world).await;
    world
        .sql(
            "CREATE TABLE [ODS].[Child] (Parent bigint REFERENCES [ODS].[Old] (Old_RowID) ON DELETE CASCADE)",
        )
        .await;
    assert_says(world.finish(run).await.failure().unwrap(), "a foreign key of");
    assert_eq!(world.count("[ODS].[Old]").await, 9);
    world.sql("DROP TABLE [ODS].[Child]").await;
    assert_eq!(world.archive().await.rows_deleted, 6);
}

async fn trial_copies_do_not_pile_up(world: World) {
    world.old_table("Old", 9).await;
    world.enable_views().await;
    world.archive().await;
    let first = world.paths("archive").await;
    world.pass_days(1);
    world.archive().await;
    assert_eq!(world.paths("archive").await, first);
    world.insert_old_row("Old", 10).await;
    world.archive().await;
    let before = world.live("Old", OLD).await;
    assert_eq!(world.view("Old", OLD).await, before);

    world.enable_purge().await;
    world.archive().await;
    assert_eq!(world.view("Old", OLD).await, before);
    let purged = world.catalogue("Old", FileState::Purged).await.remove(0);
    assert_eq!((world.paths("archive").await, purged.rows), (vec![purged.path], 7));
    assert!(world.paths("retired").await.is_empty());
}

async fn a_trial_copy_with_a_vanished_row_is_retired(world: World) {
    world.old_table("Old", 9).await;
    world.archive().await;
    let first = world.paths("archive").await.remove(0);
    world.sql("DELETE FROM [ODS].[Old] WHERE Id = 1").await;
    world.archive().await;
    assert_eq!(world.paths("retired").await, [first.replacen("archive", "retired", 1)]);
    assert_eq!(world.paths("archive").await.len(), 1);
}

async fn an_upload_that_lands_late_is_removed(world: World) {
    world.old_table("Old", 9).await;
    world.enable_purge().await;
    let is_first = AtomicBool::new(true);
    world.faults.decide(move |call| {
        let is_upload = call.kind == "create" && call.about.starts_with("archive/");
        (is_upload && is_first.swap(false, Ordering::SeqCst)).then_some(Fault::Before)
    });
    assert_eq!(world.archive().await.rows_deleted, 6);
    let purged = world.paths("archive").await;

    // As a stalled worker would, which dies before it can clean up.
    let abandoned = world.catalogue("Old", FileState::Writing).await.remove(0);
    world.context.lake().unwrap().put(&abandoned.path, "late".into()).await.unwrap();
    world.pass_days(2);
    world.archive().await;
    assert_eq!(world.paths("archive").await, purged);
    assert!(world.catalogue("Old", FileState::Writing).await.is_empty());
}

async fn no_rows_make_no_file(world: World) {
    world.old_table("Old", 9).await;
    world.set("Old", json!({ "retention": "50y" })).await;
    world.enable_purge().await;
    assert_eq!(world.archive().await.rows_copied, Some(0));
    assert!(world.paths("archive").await.is_empty());
}

async fn one_failing_table_does_not_stop_the_others(world: World) {
    for name in ["A", "B", "C"] {
        world.old_table(name, 3).await;
    }
    world.enable_purge().await;
    world.rename_column("B", "ETL_EndDate", "Ended").await;
    let run = world.start(&world.archive_run().await).await;
    let states = async || {
        world
            .finish(run)
            .await
            .tables
            .unwrap()
            .iter()
            .map(|it| (it.state, it.rows_deleted))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        states().await,
        [(TaskState::Succeeded, 2), (TaskState::Failed, 0), (TaskState::Succeeded, 2)]
    );

    world.rename_column("B", "Ended", "ETL_EndDate").await;
    world.insert_old_row("A", 4).await;
    world.engine.retry(run, &World::caller()).await.unwrap();
    assert_eq!(states().await, [(TaskState::Succeeded, 2); 3]);
}

async fn deletes_come_in_statements_below_the_lock_limit(world: World) {
    let before = world.old_table("Old", 15_000).await;
    world.enable_purge().await;
    let deletes = Arc::new(Mutex::new(0));
    let counter = deletes.clone();
    world.faults.decide(move |call| {
        *counter.lock().unwrap() +=
            usize::from(call.about.starts_with("DELETE") && call.about.contains("Old_RowID"));
        None
    });
    assert_eq!(world.archive().await.rows_deleted, 10_000);
    assert_eq!(*deletes.lock().unwrap(), 3);
    assert_eq!(world.history("Old", OLD).await, before);
}

async fn verify_names_missing_damaged_and_unknown_files(world: World) {
    world.setting("ArchiveFileRows", "2").await;
    world.finish(copied(&world).await).await;
    assert_eq!(archive::verify(&world.context, None, false).await.unwrap().rows, 6);
    let paths = world.paths("archive").await;
    spoil_the_file(&world, |bytes| bytes[40] ^= 1).await;
    let stray = format!("{}.copy", paths[1]);
    world.files().relocate(&paths[1], &stray).await.unwrap();
    let problems = archive::verify(&world.context, None, false).await.unwrap().problems;
    let found: Vec<_> = problems.iter().map(|problem| (problem.kind, &problem.path)).collect();
    assert_eq!(
        found,
        [
            (ProblemKind::Damaged, &paths[0]),
            (ProblemKind::Missing, &paths[1]),
            (ProblemKind::Unknown, &stray)
        ]
    );
    assert_says(world.refused(RunKind::Verify, "Old").await, &stray);
}

/// With one file to a turn, and the first of three purged.
async fn half_purged(world: &World) -> uuid::Uuid {
    world.setting("ArchiveFileRows", "2").await;
    world.setting("StepSeconds", "0").await;
    let run = copied(world).await;
    world.step().await;
    assert_eq!(world.count("[ODS].[Old]").await, 7);
    run
}

async fn a_cancelled_run_stops_at_the_next_file(world: World) {
    let run = half_purged(&world).await;
    world.engine.cancel(run, "tester").await.unwrap();
    assert_eq!(world.finish(run).await.state, RunState::Cancelled);
    assert_eq!(world.count("[ODS].[Old]").await, 7);
    assert_eq!(world.archive().await.rows_deleted, 4);
    assert_eq!(world.history("Old", "Id").await.len(), 9);
}

async fn the_switch_is_heeded_between_files(world: World) {
    let run = half_purged(&world).await;
    world.setting("ArchivingPurgeEnabled", "off").await;
    assert_eq!(world.finish(run).await.state, RunState::Succeeded);
    assert_eq!(world.count("[ODS].[Old]").await, 7);
}

async fn the_top_row_id_is_never_reused(world: World) {
    world.old_table("Old", 2).await;
    world.enable_purge().await;
    world.archive().await;
    world.insert_old_row("Old", 3).await;
    assert_eq!(world.live("Old", "Old_RowID").await, ["3"]);
}
