//! Which rows a rule moves, and which rules and tables are refused when they are saved.

use tidemark_core::ErrorKind;

use crate::support::*;

tests!(both:
    bad_rules_are_refused_with_their_remedy, the_cutoff_is_strict_and_null_never_matches,
    a_closed_clause_keeps_current_rows_and_a_legal_hold, a_business_clause_takes_a_unix_cutoff,
    a_yyyymmdd_key_is_not_taken_for_a_time,
    a_dbt_snapshot_is_adopted, a_row_id_must_be_unique, a_delete_trigger_is_refused,
    init_leaves_a_users_table_alone, check_constraints_catch_bad_edits,
);

async fn bad_rules_are_refused_with_their_remedy(world: World) {
    world.create_old_table("Old", 3).await;
    world.add("Old", json!({})).await;
    let clause = |mode: &str, text: &str| json!({ "mode": mode, "retention": "1y", "clause": text });
    let column = |name: &str| json!({ "mode": "business", "retention": "1y", "column": name });
    for (options, remedy) in [
        (json!({ "mode": "old", "retention": "1y" }), "use closed, business or off"),
        (json!({ "mode": "business", "retention": "1y" }), "--column C or --clause"),
        (json!({ "mode": "closed" }), "--retention 10y"),
        (json!({ "mode": "closed", "retention": "10" }), "10y"),
        (column("Nope"), "has no column 'Nope'; use one of"),
        (column("Amount"), "must be a date"),
        (json!({ "loadType": "additional", "deltaColumn": "Note" }), "cannot be a watermark"),
        (column("etl_date"), "framework column"),
        (clause("business", "IsCurrent = 0"), "framework column"),
        (clause("business", "Id IN (SELECT 1)"), "--mode closed"),
        (clause("closed", "1 = 1; DROP TABLE x"), "not one condition"),
        (clause("closed", "1 = 1) OR (1 = 1"), "not one condition"),
        (clause("closed", "ETL_Date < GETDATE()"), "@cutoff"),
        (clause("closed", "ETL_Date > @cutoff"), "upper bound"),
        (clause("closed", "Nope < @cutoff"), "cannot be tested"),
        (clause("closed", "Id NOT IN (3)"), "AND ETL_EndDate < @cutoff"),
    ] {
        let error = world.try_set("Old", options).await.unwrap_err();
        assert_says(&error, remedy);
        assert_eq!(error.kind, ErrorKind::Invalid);
    }
    assert_eq!(world.table("Old").await.mode, None);
}

async fn facts(world: &World, options: serde_json::Value) -> Vec<String> {
    world.sql("CREATE TABLE [ODS].[Fact] (Id int PRIMARY KEY, Due datetime, Unix bigint)").await;
    let rows =
        "(1, '2024-06-14T23:59:59.997', 1718409599), (2, '2024-06-15T00:00:00', 1718409600), (3, NULL, NULL)";
    world.sql(&format!("INSERT INTO [ODS].[Fact] VALUES {rows}")).await;
    world.add("Fact", options).await;
    world.enable_purge().await;
    world.archive().await;
    world.live("Fact", "Id").await
}

async fn the_cutoff_is_strict_and_null_never_matches(world: World) {
    let options = json!({ "rowId": "id", "mode": " Business", "column": "[due]", "retention": "12 Months" });
    assert_eq!(facts(&world, options).await, ["2", "3"]);
    assert_says(
        &world.rows("SELECT ArchivingScript FROM [LoadManagement].[vwExtractor]").await[0],
        "2024-06-15",
    );
}

async fn a_business_clause_takes_a_unix_cutoff(world: World) {
    let clause = "Unix < @cutoff_unix -- seconds\r\n";
    let options = json!({ "rowId": "Id", "mode": "business", "clause": clause, "retention": "365 DAY" });
    assert_eq!(facts(&world, options).await, ["2", "3"]);
}

async fn a_yyyymmdd_key_is_not_taken_for_a_time(world: World) {
    let rule =
        |clause: &str| json!({ "rowId": "Id", "mode": "business", "clause": clause, "retention": "7y" });
    world.sql("CREATE TABLE [ODS].[Fact] (Id int PRIMARY KEY, DateKey int, Due date)").await;
    assert_says(
        world.try_add("Fact", rule("Id > 0 AND (DateKey) < @cutoff")).await.unwrap_err(),
        "a date, with DateKey",
    );
    assert_says(world.try_add("Fact", rule("@cutoff_unix > Due")).await.unwrap_err(), "no number");

    // An empty table does not show its unit, so the run looks again.
    world.add("Fact", rule("DateKey < @cutoff_unix")).await;
    world.sql("INSERT INTO [ODS].[Fact] (Id, DateKey) VALUES (1, 20100101), (2, 20250601)").await;
    world.enable_purge().await;
    assert_says(world.refused(RunKind::Archive, "Fact").await, "too small");
    assert_says(world.cli_fails(1, &["check"]).await, "too small");
    assert_says(world.try_set("Fact", json!({ "retention": "8y" })).await.unwrap_err(), "too small");
    assert_eq!(world.count("[ODS].[Fact]").await, 2);

    let as_date = match world.backend {
        Backend::Sqlite => "printf('%d-%02d-%02d', DateKey / 10000, DateKey / 100 % 100, DateKey % 100)",
        Backend::TSql => "CONVERT(date, CAST(DateKey AS char(8)), 112)",
    };
    world.set("Fact", json!({ "clause": format!("{as_date} < @cutoff") })).await;
    world.archive().await;
    assert_eq!(world.live("Fact", "Id").await, ["2"]);
}

async fn a_closed_clause_keeps_current_rows_and_a_legal_hold(world: World) {
    world.old_table("Old", 6).await;
    world.sql("CREATE TABLE [ODS].[Hold] (Held int); INSERT INTO [ODS].[Hold] VALUES (2)").await;
    let clause = world.native("Id = 3 OR NOT EXISTS (SELECT 1 FROM [ODS].[Hold] WHERE Held = Id)");
    world.set("Old", json!({ "clause": clause, "retention": "" })).await;
    world.enable_purge().await;
    world.archive().await;
    assert_eq!(world.live("Old", "Id").await, ["2", "3", "6"]);
}

async fn a_dbt_snapshot_is_adopted(world: World) {
    world
        .sql(
            "CREATE TABLE [ODS].[Snap] (dbt_scd_id varchar(32), dbt_valid_from datetime2(6), dbt_valid_to datetime2(6));
             INSERT INTO [ODS].[Snap] VALUES ('b', '2014-01-01', '2015-01-01'), ('C', '2014-01-01', '2015-01-01'),
               ('a', '2014-01-01', '2015-01-01'), ('d', '2015-01-01', NULL), ('e', '2015-01-01', '9999-12-31')",
        )
        .await;
    assert_says(world.try_add("Snap", json!({})).await.unwrap_err(), "--preset dbt");
    world.add("Snap", json!({ "preset": "dbt", "mode": "closed", "retention": "1y" })).await;
    world.setting("ArchiveFileRows", "2").await;
    world.setting("StepSeconds", "0").await;
    world.enable_purge().await;
    world.archive().await;
    assert_eq!(world.live("Snap", "dbt_scd_id").await, ["d", "e"]);

    let request = json!({ "to": "2014-06-01 00:00Z" });
    assert_says(world.rollback_run("Snap", request.clone()).await.unwrap_err(), "--time-basis load");
    world.set("Snap", json!({ "timeBasis": "load", "openValue": "NULL" })).await;
    world.roll_back("Snap", request).await;
    assert_eq!(world.history("Snap", "dbt_scd_id, dbt_valid_to").await, ["C|NULL", "a|NULL", "b|NULL"]);

    assert_says(world.try_set("Snap", json!({ "openValue": "31.12.9999" })).await.unwrap_err(), "year first");
    world.set("Snap", json!({ "openValue": "9999/12/31 00:00:00" })).await;
    assert_eq!(world.table("Snap").await.open_value.unwrap(), "9999-12-31 00:00:00");
}

async fn a_row_id_must_be_unique(world: World) {
    world.sql("CREATE TABLE [ODS].[Fact] (Id int, Due date); INSERT INTO [ODS].[Fact] VALUES (1, '2000-01-01'), (1, '2000-01-01')").await;
    let options = json!({ "rowId": "Id", "mode": "business", "column": "Due", "retention": "1y" });
    assert_says(world.try_add("Fact", options.clone()).await.unwrap_err(), "1 occurs more than once");

    world.sql("DELETE FROM [ODS].[Fact]").await;
    world.add("Fact", options).await;
    world.sql("INSERT INTO [ODS].[Fact] VALUES (1, '2000-01-01'), (1, '2000-01-01')").await;
    world.enable_purge().await;
    assert_says(world.refused(RunKind::Archive, "Fact").await, "two rows have the row id 1");
    assert_eq!(world.count("[ODS].[Fact]").await, 2);
}

async fn a_delete_trigger_is_refused(world: World) {
    world.create_old_table("Old", 3).await;
    world.create_trigger("Old", "DELETE").await;
    assert_says(world.try_add("Old", json!({})).await.unwrap_err(), "drop the trigger");
}

async fn init_leaves_a_users_table_alone(world: World) {
    world.sql("DROP TABLE [Config].[TidemarkInstallation]").await;
    assert_says(world.cli_fails(1, &["init"]).await, "Config.Settings");
    assert_says(world.cli_fails(2, &["table", "list"]).await, "tidemark init");
}

async fn check_constraints_catch_bad_edits(world: World) {
    world.old_table("Old", 3).await;
    for edit in [
        "ArchivingMode = 'OLD'",
        "ArchivingMode = 'BUSINESS'",
        "ArchivingRetention = -1",
        "ArchivingRetentionUnit = NULL",
    ] {
        let error =
            world.try_sql(&format!("UPDATE [LoadManagement].[UsedTables] SET {edit}")).await.unwrap_err();
        assert_says(error.message.to_lowercase(), "constraint");
    }
}
