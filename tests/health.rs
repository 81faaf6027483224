//! Each health check is provoked, and then cleared by its remedy.

use tidemark_core::health;

use crate::support::*;

tests!(both:
    rules_that_were_spoilt_in_sql, purge_memory, set_up, files_and_views, rows, every_run_refreshes_the_view_of_findings,
    the_audit_is_append_only;
    sqlite: every_table_of_many_is_checked;
    tsql: the_purge_without_a_lake_location, permissions_and_snapshots,
);

async fn assert_finds(world: &World, checks: &[&str]) {
    let findings = health::check(&world.context).await.unwrap();
    assert_eq!(
        findings.iter().map(|finding| finding.check.as_str()).collect::<Vec<_>>(),
        checks,
        "{findings:#?}"
    );
    assert!(findings.iter().all(|finding| !finding.remedy.is_empty()));
}

async fn rules_that_were_spoilt_in_sql(world: World) {
    world.old_table("Old", 3).await;
    let business = "ArchivingMode = 'BUSINESS'";
    for (edit, check) in [
        (format!("{business}, ArchivingColumn = ''"), "business-without-column"),
        (format!("{business}, ArchivingColumn = 'Gone'"), "archiving-column"),
        (format!("{business}, ArchivingClause = 'IsCurrent = 0'"), "framework-clause"),
        ("ArchivingClause = 'ETL_Date < @cutoff', ArchivingRetention = NULL".to_owned(), "no-retention"),
        ("ArchivingClause = 'Gone < @cutoff'".to_owned(), "rule"),
        ("ArchivingClause = 'Id > 0'".to_owned(), "rule"),
        ("ValidToColumn = 'Gone'".to_owned(), "table"),
    ] {
        world.sql(&format!("UPDATE [LoadManagement].[UsedTables] SET {edit}")).await;
        assert_finds(&world, &[check]).await;
        world.set("Old", json!({ "mode": "closed", "retention": "1y", "column": "", "clause": "", "validTo": "ETL_EndDate" })).await;
        assert_finds(&world, &[]).await;
    }
    world.sql("UPDATE [Config].[Settings] SET Value = 'maybe' WHERE Setting = 'ArchivingPurgeEnabled'").await;
    assert_finds(&world, &["setting"]).await;
    world.setting("ArchivingPurgeEnabled", "0").await;
    assert_finds(&world, &[]).await;
}

async fn purge_memory(world: World) {
    world.staged_table("Orders", json!({})).await;
    world.load("Orders", "(1, 1, '2010-01-01', 1)").await;
    world.set("Orders", json!({ "mode": "business", "column": "Day", "retention": "5y" })).await;
    world.enable_views().await;
    world.enable_purge().await;
    world.archive().await;
    assert_finds(&world, &[]).await;

    let columns = "Id, Day, ETL_Date, ETL_EndDate, KeyHash, RowHash, Delta, IsCurrent";
    world.sql(&format!("INSERT INTO [ODS].[Orders] ({columns}) VALUES (1, '2010-01-01', '2025-07-01', '2999-01-01', 0x01, 0x01, 'N', 1)")).await;
    assert_finds(&world, &["reloaded"]).await;
    world.sql("DELETE FROM [ODS].[Orders]").await;
    assert_finds(&world, &[]).await;

    world.set("Orders", json!({ "mode": "off" })).await;
    assert_finds(&world, &["7.16"]).await;
    world.sql("DROP VIEW [STAGE].[Orders_Admitted]; ALTER TABLE [STAGE].[Orders] DROP COLUMN Day").await;
    assert_finds(&world, &["7.15", "7.16"]).await;
    world.cli(&["unblock", "Orders"]).await;
    assert_finds(&world, &[]).await;
}

async fn set_up(world: World) {
    world.sql("CREATE TABLE [ODS].[Fact] (Id int, Due date)").await;
    world.add("Fact", json!({ "rowId": "Id", "mode": "business", "column": "Due", "retention": "1y" })).await;
    assert_finds(&world, &["row-id-index"]).await;
    world.sql(&health::findings(&world.context).await.unwrap()[0].remedy).await;
    assert_finds(&world, &[]).await;

    world.set("Fact", json!({ "loadType": "overwrite" })).await;
    assert_finds(&world, &["overwrite"]).await;
    world.set("Fact", json!({ "loadType": "full" })).await;
    world.create_trigger("Fact", "DELETE").await;
    assert_finds(&world, &["refused"]).await;
    world.sql("DROP TRIGGER [ODS].[Watch]").await;
    assert_finds(&world, &[]).await;
}

async fn files_and_views(world: World) {
    world.old_table("Old", 6).await;
    world.enable_views().await;
    world.archive().await;
    world.sql("DELETE FROM [ODS].[Old] WHERE Id = 1").await;
    world.enable_purge().await;
    world.archive().await;
    assert_finds(&world, &["retired-file"]).await;
    world.files().delete(&world.paths("retired").await[0]).await.unwrap();
    assert_finds(&world, &[]).await;

    world.sql("ALTER TABLE [ODS].[Old] ADD Extra date").await;
    assert_finds(&world, &["view"]).await;
    world.archive().await;
    assert_finds(&world, &[]).await;

    let path = world.paths("archive").await.remove(0);
    world.files().relocate(&path, &path.replacen("archive", "retired", 1)).await.unwrap();
    assert_finds(&world, &["missing-file"]).await;
    world.cli(&["verify", "--repair"]).await;
    assert_finds(&world, &[]).await;

    world.faults.decide(|call| (call.kind == "list").then_some(faults::Fault::Before));
    assert_eq!(health::check(&world.engine.context).await.unwrap()[0].check, "lake");
    assert_finds(&world, &[]).await;
}

async fn rows(world: World) {
    world.old_table("Old", 6).await;
    world.set("Old", json!({ "key": ["Id"] })).await;
    for (harm, check, cure) in [
        ("Id = 3", "two-current", "Id = 6"),
        ("IsCurrent = 0, ETL_EndDate = '2013-12-31 23:00:00'", "ends-before-start", "ETL_EndDate = ETL_Date"),
    ] {
        world.sql(&format!("UPDATE [ODS].[Old] SET {harm} WHERE Old_RowID = 6")).await;
        assert_finds(&world, &[check]).await;
        world.sql(&format!("UPDATE [ODS].[Old] SET {cure} WHERE Old_RowID = 6")).await;
        assert_finds(&world, &[]).await;
    }
}

async fn every_run_refreshes_the_view_of_findings(world: World) {
    world.old_table("Old", 3).await;
    world.set("Old", json!({ "loadType": "overwrite" })).await;
    world.archive().await;
    assert_eq!(
        world.rows("SELECT SolutionID, Outcome, Target FROM [Maintenance].[vwYresChecks]").await,
        ["overwrite|Warning|ODS.Old"]
    );
    let workflow = "SELECT [Process], [Tables], CopiedRows, [status] FROM [Monitoring].[vwWorkflow]";
    assert_eq!(world.rows(workflow).await, ["Workflow|1|2|SUCCEEDED"]);
    assert_eq!(
        world.rows("SELECT [Process], [Copied rows] FROM [Monitoring].[vwLoads]").await,
        ["Archiving|2"]
    );
}

async fn every_table_of_many_is_checked(world: World) {
    for number in 0..120 {
        world.old_table(&format!("T{number}"), 1).await;
    }
    world.sql("UPDATE [LoadManagement].[UsedTables] SET ValidToColumn = 'Gone'").await;
    assert_finds(&world, &["table"; 120]).await;
    let tables = world.rows("SELECT COUNT(DISTINCT Target) FROM [Maintenance].[vwYresChecks]").await;
    assert_eq!(tables, ["120"]);
}

async fn the_audit_is_append_only(world: World) {
    world.old_table("Old", 3).await;
    world.enable_purge().await;
    world.archive().await;
    for edit in ["DELETE FROM [Monitoring].[Audit]", "UPDATE [Monitoring].[Audit] SET Actor = 'x'"] {
        assert_says(world.try_sql(edit).await.unwrap_err(), "append-only");
    }
    assert_eq!(
        world.rows("SELECT Action, Actor FROM [Monitoring].[Audit]").await,
        ["purge|tester", "setting|tester", "table|tester"]
    );
    let file = world.catalogue("Old", tidemark_core::control::FileState::Purged).await.remove(0);
    let purge = world.rows("SELECT Detail FROM [Monitoring].[Audit] WHERE Action = 'purge'").await.remove(0);
    [&*file.digest, &file.path, "2024-06-15"].iter().for_each(|words| assert_says(&purge, words));
}

async fn the_purge_without_a_lake_location(world: World) {
    world.enable_purge().await;
    assert_finds(&world, &["7.14"]).await;
    world.enable_views().await;
    assert_finds(&world, &[]).await;
}

async fn permissions_and_snapshots(world: World) {
    world.old_table("Old", 3).await;
    // The test's login may do anything, and Babelfish always reads snapshots, so the answers are changed.
    for (from, to, check) in [
        ("'OBJECT', 'DELETE')", "'OBJECT', 'DELETE') * 0", "permissions"),
        ("snapshot_on = 1", "snapshot_on = 0", "snapshot-off"),
    ] {
        world.faults.reword(from, to);
        let findings = health::check(&world.engine.context).await.unwrap();
        assert_eq!(findings.iter().map(|finding| finding.check.as_str()).collect::<Vec<_>>(), [check]);
        assert!(
            findings[0].remedy.starts_with("GRANT DELETE ON")
                || findings[0].remedy.starts_with("ALTER DATABASE")
        );
        assert_finds(&world, &[]).await;
    }
}
