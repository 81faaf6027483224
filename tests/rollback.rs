//! Rollback is exact, atomic and undoable.

use tidemark_core::control::{FileState, Step};
use tidemark_core::rollback::{RollbackRequest, plan_undo};

use crate::support::faults::Fault;
use crate::support::fixtures::{STATE, VERSIONS, numbers};
use crate::support::*;

tests!(both:
    a_bad_delta_load_leaves_no_trace, a_month_delivered_twice, a_wrong_key_column, an_empty_delivery,
    purged_versions_are_reopened, a_dry_run_changes_nothing, a_failure_half_way_changes_nothing,
    rollback_then_undo_is_the_identity, undo_is_refused_once_the_table_has_changed, refusals_are_logged,
    removing_blocked_rows_needs_force, an_archive_gives_way_at_its_next_file, a_load_after_the_plan_voids_it,
    a_restore_does_not_run_through_an_insert_trigger, a_late_undo_does_not_reverse_another_rollback,
    columns_are_not_remapped_under_purged_files;
    sqlite: a_restore_that_would_drop_a_row_is_refused;
    tsql: the_tables_procedure_is_told,
);

/// Everything that a rollback or an undo may touch.
async fn everything(world: &World) -> [Vec<String>; 5] {
    [
        world.live("Customer", "*").await,
        world.rows("SELECT * FROM [LoadManagement].[SurrogateKeys]").await,
        world.rows("SELECT Target, LatestRecord FROM [LoadManagement].[vwExtractor]").await,
        world.rows("SELECT * FROM [STAGE].[Customer]").await,
        world.rows("SELECT [Pipeline ID] FROM [Monitoring].[vwMonitor] WHERE Deleted = 0").await,
    ]
}

async fn customers(world: &World) {
    world
        .staged_table(
            "Customer",
            json!({ "loadType": "delta", "deltaColumn": "Modified", "surrogate": true }),
        )
        .await;
    world.load("Customer", &format!("SELECT n, 25000, NULL, 1 FROM {}", numbers(400))).await;
}

/// Raises 300 limits and brings a new customer. Returns the request that takes it back.
async fn bad_load(world: &World) -> serde_json::Value {
    let rows = format!(
        "SELECT n, 40000, CAST(NULL AS date), 2 FROM {} UNION ALL SELECT 999, 1, NULL, 2",
        numbers(300)
    );
    json!({ "beforeLoad": world.load("Customer", &rows).await["id"], "reason": "wrong limits" })
}

async fn a_bad_delta_load_leaves_no_trace(world: World) {
    world.staged_table("Other", json!({})).await;
    customers(&world).await;
    let before = everything(&world).await;
    let request = bad_load(&world).await;
    world.load("Other", "(1, 1, NULL, 1)").await;
    world.stage("Customer", "(5, 5, NULL, 3)").await;

    let outcome = world.roll_back("Customer", request).await;
    assert_eq!(
        [&outcome["rowsRemoved"], &outcome["rowsReopened"], &outcome["stagedRowsDiscarded"]],
        [301, 300, 1]
    );
    assert_eq!(everything(&world).await[..4], before[..4]);
    assert_eq!(world.live("Other", STATE).await, ["1|1|1"]);
    let log = "SELECT TableName, AppUSer, Reason, DeletedRecords, Status FROM [LoadManagement].[DeletedLoads] \
               WHERE ProcessID IN (SELECT WorkflowID FROM [Monitoring].[LS_Trans]) AND DateFrom < DateTo";
    assert_eq!(world.rows(log).await, ["ODS.Customer|tester|wrong limits|301|Succeeded"]);
    let deleted =
        "SELECT [Deleted by] FROM [Monitoring].[vwLoads] WHERE Deleted = 1 AND [Deleted on] IS NOT NULL";
    assert_eq!(world.rows(deleted).await, ["tester"]);

    world.load("Customer", &format!("SELECT n, CASE WHEN n <= 300 THEN 27500 ELSE 25000 END, NULL, CASE WHEN n <= 300 THEN 2 ELSE 1 END FROM {}", numbers(401))).await;
    let counts = "SELECT Amount, IsCurrent, COUNT(*) FROM [ODS].[Customer] GROUP BY Amount, IsCurrent";
    assert_eq!(world.rows(counts).await, ["25000|0|300", "25000|1|101", "27500|1|300"]);
    // The removed customer had 401, and that number is not handed out again.
    assert_eq!(
        world.rows("SELECT MAX(intKey), COUNT(*) FROM [LoadManagement].[SurrogateKeys]").await,
        ["402|401"]
    );
}

async fn a_month_delivered_twice(world: World) {
    world.staged_table("Sales", json!({ "loadType": "additional", "deltaColumn": "Day", "key": [] })).await;
    let month = "(1, 5, '2025-05-01', 1), (2, 6, '2025-05-31', 1)";
    world.load("Sales", month).await;
    let (moment, once) = (world.now(), world.live("Sales", "*").await);
    world.load("Sales", month).await;
    world.roll_back("Sales", json!({ "to": moment })).await;
    assert_eq!(
        (world.live("Sales", "*").await, world.watermark("Sales").await.as_str()),
        (once, "2025-05-31")
    );
}

async fn a_wrong_key_column(world: World) {
    world
        .staged_table("Orders", json!({ "loadType": "delta", "deltaColumn": "Modified", "key": ["Amount"] }))
        .await;
    let delivery = "(1, 5, NULL, 1), (2, 5, NULL, 2)";
    let first = world.load("Orders", delivery).await;
    world.set("Orders", json!({ "key": ["Id"] })).await;
    world.stage("Orders", delivery).await;
    assert_says(world.refused(RunKind::Load, "Orders").await, "roll back to before the first load");
    world.roll_back("Orders", json!({ "beforeLoad": first["id"] })).await;
    assert_eq!((world.count("[ODS].[Orders]").await, world.watermark("Orders").await.as_str()), (0, "NULL"));
    world.load("Orders", delivery).await;
    assert_eq!(world.live("Orders", STATE).await, ["1|5|1", "2|5|1"]);
}

async fn an_empty_delivery(world: World) {
    world.staged_table("Orders", json!({ "loadType": "image" })).await;
    world.load("Orders", "(1, 1, NULL, 1), (2, 1, NULL, 1)").await;
    let (before, mut load) = (world.live("Orders", "*").await, world.new_run(RunKind::Load, "Orders").await);
    load.options.allow_empty = true;
    let empty = world.succeed(&load).await.result.unwrap();
    assert_eq!(world.live("Orders", "IsCurrent").await, ["0", "0"]);
    world.roll_back("Orders", json!({ "beforeLoad": empty["id"] })).await;
    assert_eq!(world.live("Orders", "*").await, before);
}

/// Four loads of two keys, with the rule and the purge on. Returns the moment after the second, and the history then.
async fn old_versions(world: &World) -> (serde_json::Value, Vec<String>) {
    world.staged_table("Orders", json!({ "mode": "closed", "retention": "30d" })).await;
    world.setting("ArchiveFileRows", "2").await;
    world.enable_purge().await;
    let mut then = Default::default();
    for amount in 1..=4 {
        world.load("Orders", &format!("(1, {amount}, NULL, 1), (2, {amount}, NULL, 1)")).await;
        if amount == 2 {
            then = (json!({ "to": world.now() }), world.live("Orders", VERSIONS).await);
        }
    }
    world.pass_days(60);
    then
}

async fn purged_versions_are_reopened(world: World) {
    let (request, then) = old_versions(&world).await;
    world.enable_views().await;
    world.archive().await;
    let plan: RollbackRequest = serde_json::from_value(request.clone()).unwrap();
    let plan = plan.plan(&world.context, "Orders", "tester", true).await.unwrap();
    assert_eq!((plan.rows_to_remove, plan.rows_to_reopen, plan.loads.len()), (4, 2, 2));
    assert_eq!(world.count("[ODS].[Orders]").await, 2);

    world.roll_back("Orders", request).await;
    assert_eq!(world.view("Orders", VERSIONS).await, then);
    assert_eq!(world.rows("SELECT Id, Amount FROM [ODS].[Orders] WHERE IsCurrent = 1").await, ["1|2", "2|2"]);
    assert_eq!(world.paths("retired").await.len() as i64, plan.files_to_restore);
}

async fn a_dry_run_changes_nothing(world: World) {
    customers(&world).await;
    let id = bad_load(&world).await["beforeLoad"].to_string();
    let before = everything(&world).await;
    let plan = world.cli(&["rollback", "customer", "--before-load", &id, "--dry-run"]).await;
    for words in
        ["2025-06-17 12:00:01.999 UTC", "301", "Loads to remove", "DELETE FROM", "nothing was changed"]
    {
        assert_says(&plan, words);
    }
    assert_says(world.cli_fails(2, &["rollback", "customer", "--before-load", &id]).await, "--yes");
    assert_eq!(everything(&world).await, before);
    assert_eq!(
        world.rows("SELECT Status FROM [LoadManagement].[DeletedLoads]").await,
        ["Deletion script printed"]
    );
}

async fn a_failure_half_way_changes_nothing(world: World) {
    customers(&world).await;
    let request = bad_load(&world).await;
    let before = everything(&world).await;
    // By then the rows are deleted and reopened.
    world.faults.decide(|call| call.about.contains("SET LatestRecord").then_some(Fault::After));
    assert_says(
        world.fail(&world.rollback_run("Customer", request).await.unwrap()).await,
        "an injected fault",
    );
    assert_eq!(everything(&world).await, before);
    assert_eq!(world.rows("SELECT Status FROM [LoadManagement].[DeletedLoads]").await, ["Failed"]);
}

async fn rollback_then_undo_is_the_identity(world: World) {
    customers(&world).await;
    let request = bad_load(&world).await;
    world.stage("Customer", "(5, 5, NULL, 3)").await;
    let before = everything(&world).await;
    world.roll_back("Customer", request).await;
    world.run(RunKind::Undo, "Customer").await;
    assert_eq!(everything(&world).await, before);
    assert_says(world.cli_fails(2, &["undo", "Customer", "--yes"]).await, "already undone");
}

async fn undo_is_refused_once_the_table_has_changed(world: World) {
    customers(&world).await;
    world.roll_back("Customer", bad_load(&world).await).await;
    world.load("Customer", "(1, 1, NULL, 3)").await;
    let refusal = plan_undo(&world.context, &world.table("Customer").await).await.unwrap_err();
    assert_says(
        refusal,
        "it has been loaded since; the rows that it removed are in the lake under rollback/",
    );
}

async fn refusals_are_logged(world: World) {
    world.staged_table("Orders", json!({})).await;
    for (table, request, reason) in [
        ("Nope", json!({ "to": "2025-01-01 00:00Z" }), "does not know a table"),
        ("Orders", json!({ "to": "2025-01-01 00:00" }), "no time zone"),
        ("Orders", json!({ "to": "2099-01-01 00:00Z" }), "future"),
        ("Orders", json!({ "beforeLoad": 99 }), "has no load 99"),
    ] {
        assert_says(world.rollback_run(table, request).await.unwrap_err(), reason);
    }
    assert_eq!(world.count("[LoadManagement].[DeletedLoads] WHERE Status = 'Failed'").await, 4);
    world.setting("TimeZone", "europe/amsterdam").await;
    assert_eq!(
        world.roll_back("Orders", json!({ "to": "2025-01-01 00:00" })).await["moment"],
        "2024-12-31T23:00:00Z"
    );
}

async fn removing_blocked_rows_needs_force(world: World) {
    world.staged_table("Orders", json!({})).await;
    let id = world.load("Orders", "(1, 1, '2010-01-01', 1)").await["id"].take();
    world.set("Orders", json!({ "mode": "business", "column": "Day", "retention": "5y" })).await;
    world.enable_purge().await;
    world.archive().await;
    assert_says(
        world.rollback_run("Orders", json!({ "beforeLoad": id })).await.unwrap_err(),
        "no load would bring them back",
    );
    world.roll_back("Orders", json!({ "beforeLoad": id, "force": true })).await;
    assert!(world.history("Orders", "Id").await.is_empty());
}

async fn an_archive_gives_way_at_its_next_file(world: World) {
    let (request, then) = old_versions(&world).await;
    world.setting("StepSeconds", "0").await;
    let archive = world.start(&world.archive_run().await).await;
    world.run_until(Step::Purge).await;
    world.step().await;
    let load = world.engine.start(&world.new_run(RunKind::Load, "Orders").await, &World::caller()).await;
    assert_says(load.unwrap_err(), &format!("held by archive run {archive}"));

    world.roll_back("Orders", request).await;
    assert_eq!(world.catalogue("Orders", FileState::Purged).await.len(), 1);
    assert_eq!(world.finish(archive).await.failure(), None);
    assert_eq!(world.history("Orders", VERSIONS).await, then);
}

async fn a_load_after_the_plan_voids_it(world: World) {
    customers(&world).await;
    let planned = world.rollback_run("Customer", bad_load(&world).await).await.unwrap();
    world.load("Customer", "(1, 1, NULL, 3)").await;
    assert_says(world.fail(&planned).await, "look at the plan again");
}

async fn a_restore_does_not_run_through_an_insert_trigger(world: World) {
    world.old_table("Old", 3).await;
    world.create_trigger("Old", "INSERT").await;
    world.enable_purge().await;
    world.archive().await;
    assert_says(world.refused(RunKind::Restore, "Old").await, "disable the trigger");
}

async fn a_restore_that_would_drop_a_row_is_refused(world: World) {
    world.sql("CREATE TABLE [ODS].[Fact] (Id int PRIMARY KEY, Code int UNIQUE ON CONFLICT IGNORE); INSERT INTO [ODS].[Fact] VALUES (1, 7)").await;
    world.add("Fact", json!({ "rowId": "Id", "mode": "business", "clause": "Id = 1" })).await;
    world.enable_purge().await;
    world.archive().await;
    world.sql("INSERT INTO [ODS].[Fact] VALUES (2, 7)").await;
    assert_says(world.refused(RunKind::Restore, "Fact").await, "took only 0 of 1 rows");
    assert_eq!(world.history("Fact", "Id").await, ["1", "2"]);
}

async fn the_tables_procedure_is_told(world: World) {
    customers(&world).await;
    assert_says(
        world.try_set("Customer", json!({ "afterRollback": "Tell" })).await.unwrap_err(),
        "no stored procedure",
    );
    world.sql("CREATE TABLE dbo.Told (Target nvarchar(300), Moment datetime2(3), Mark nvarchar(50))").await;
    world
        .sql(
            "CREATE PROCEDURE dbo.Tell @Target nvarchar(300), @Moment datetime2(3), @LatestRecord nvarchar(4000)
             AS INSERT INTO dbo.Told VALUES (@Target, @Moment, @LatestRecord)",
        )
        .await;
    world.set("Customer", json!({ "afterRollback": "Tell" })).await;
    world.roll_back("Customer", bad_load(&world).await).await;
    world.run(RunKind::Undo, "Customer").await;
    assert_eq!(
        world.rows("SELECT * FROM dbo.Told").await,
        ["ODS.Customer|2025-06-17 12:00:01.999|1", "ODS.Customer|NULL|2"]
    );
}

async fn a_late_undo_does_not_reverse_another_rollback(world: World) {
    customers(&world).await;
    world.roll_back("Customer", bad_load(&world).await).await;
    let mut undo = world.new_run(RunKind::Undo, "Customer").await;
    undo.options.rollback = Some(plan_undo(&world.context, &undo.tables[0]).await.unwrap().rollback);
    world.roll_back("Customer", bad_load(&world).await).await;
    assert_says(world.fail(&undo).await, "rolled back again");
}

async fn columns_are_not_remapped_under_purged_files(world: World) {
    world.create_old_table("Old", 3).await;
    world.add("Old", json!({ "rowId": "Old_RowID", "mode": "business", "clause": "Id = 1" })).await;
    world.enable_purge().await;
    world.archive().await;
    let mapping = json!({ "validFrom": "ETL_Date", "validTo": "ETL_EndDate" });
    assert_says(world.try_set("Old", mapping.clone()).await.unwrap_err(), "tidemark restore");
    world.run(RunKind::Restore, "Old").await;
    world.set("Old", mapping).await;
}
