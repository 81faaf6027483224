//! What operators do by mistake.

use tidemark_core::archive::{self, ProblemKind, binding};

use crate::support::fixtures::OLD;
use crate::support::*;

tests!(both:
    a_database_restored_to_before_a_purge, a_database_restored_to_before_a_restore, a_copy_of_production_changes_no_file,
    a_reseeded_table_gets_new_row_ids, a_renamed_table_keeps_its_archive, a_dropped_table_loses_no_file,
    a_file_deleted_by_hand_is_named, a_newer_tidemarks_database_is_left_alone, a_table_with_purged_rows_is_not_removed,
    a_mistyped_lake_is_not_taken_for_lost_files,
);

/// Returns the statements that put the rows and the catalogue back as they are now.
async fn back_up(world: &World) -> String {
    let (mut session, mut script) = (world.context.session().await.unwrap(), Vec::new());
    for table in ["[ODS].[Old]", "[LoadManagement].[ArchiveFile]", "[LoadManagement].[ArchiveLog]"] {
        let (dialect, name) = (session.dialect, tidemark_core::model::TableName::in_schema_or(table, ""));
        let columns = dialect.quote_all(&session.shape(&name).await.unwrap().columns);
        script.push(format!("DELETE FROM {table}"));
        script.extend(dialect.identity_insert(&name, true));
        for row in session.query(world.native(&format!("SELECT * FROM {table}"))).await.unwrap() {
            let values: Vec<String> = row.values.iter().map(|value| dialect.literal(value)).collect();
            script.push(format!("INSERT INTO {table} ({columns}) VALUES ({})", values.join(", ")));
        }
        script.extend(dialect.identity_insert(&name, false));
    }
    script.join(";\n")
}

async fn purged(world: &World) -> Vec<String> {
    let before = world.old_table("Old", 6).await;
    world.enable_views().await;
    world.enable_purge().await;
    world.archive().await;
    before
}

async fn a_database_restored_to_before_a_purge(world: World) {
    world.old_table("Old", 6).await;
    let without_files = back_up(&world).await;
    world.archive().await;
    let (with_trial, trial) = (back_up(&world).await, world.paths("archive").await.remove(0));
    world.enable_purge().await;
    world.archive().await;

    // The catalogue takes the file for a trial copy again, but the lake knows that it was more.
    world.sql(&with_trial).await;
    world.insert_old_row("Old", 7).await;
    let before = world.live("Old", OLD).await;
    world.archive().await;
    assert_eq!(world.history("Old", OLD).await, before);
    assert_eq!(world.paths("retired").await, [trial.replacen("archive", "retired", 1)]);

    world.sql(&without_files).await;
    world.enable_views().await;
    world.archive().await;
    assert_eq!(world.view("Old", "Id").await, ["1", "2", "3", "4", "5", "6"]);
    let problems = archive::verify(&world.context, None, false).await.unwrap().problems;
    assert_eq!(problems.iter().map(|problem| problem.kind).collect::<Vec<_>>(), [ProblemKind::Unknown]);
}

async fn a_database_restored_to_before_a_restore(world: World) {
    let before = purged(&world).await;
    let backup = back_up(&world).await;
    world.run(RunKind::Restore, "Old").await;
    world.sql(&backup).await;
    assert_says(world.cli_fails(1, &["verify"]).await, "`tidemark verify --repair` brings it back");
    world.cli(&["verify", "--repair"]).await;
    world.archive().await;
    assert_eq!(world.view("Old", OLD).await, before);
}

async fn a_copy_of_production_changes_no_file(production: World) {
    purged(&production).await;
    let mut site = Site::new(production.backend).await;
    site.lake.clone_from(&production.lake);
    site.cli(&["init"]).await;
    let copy = World::on(site);
    copy.try_sql("CREATE SCHEMA ODS").await.ok();
    let before = copy.old_table("Old", 6).await;
    let id = production.rows("SELECT LakeId FROM [Config].[TidemarkInstallation]").await.remove(0);
    copy.sql(&format!("UPDATE [Config].[TidemarkInstallation] SET LakeId = '{id}'")).await;
    copy.enable_purge().await;

    let files = production.paths("archive").await;
    assert_says(copy.refused(RunKind::Archive, "Old").await, "tidemark lake rebind");
    assert_eq!((copy.live("Old", OLD).await, production.paths("archive").await), (before, files));
    binding::rebind(&copy.context, "tester", false).await.unwrap();
    copy.pass_days(1);
    assert_eq!(copy.archive().await.rows_deleted, 4);
    assert_says(production.refused(RunKind::Restore, "Old").await, "belongs to");
}

async fn a_reseeded_table_gets_new_row_ids(world: World) {
    purged(&world).await;
    world
        .sql(match world.backend {
            Backend::Sqlite => "DELETE FROM [ODS].[Old]; DELETE FROM sqlite_sequence WHERE name = 'ODS.Old'",
            Backend::TSql => "TRUNCATE TABLE [ODS].[Old]",
        })
        .await;
    world.insert_old_row("Old", 70).await;
    assert_eq!(world.view("Old", "Old_RowID, Id").await, ["1|1", "1|70", "2|2", "4|4", "5|5"]);
    world.run(RunKind::Restore, "Old").await;
    assert_eq!(world.live("Old", "Old_RowID, Id").await, ["1|70", "2|2", "4|4", "5|5", "6|1"]);
}

async fn a_renamed_table_keeps_its_archive(world: World) {
    let before = purged(&world).await;
    world.sql("DROP VIEW [ODS].[Old_IncArchive]").await;
    world
        .sql(match world.backend {
            Backend::Sqlite => "ALTER TABLE [ODS].[Old] RENAME TO [ODS].[Newer]",
            Backend::TSql => "EXEC sp_rename 'ODS.Old', 'Newer', 'OBJECT'",
        })
        .await;
    assert_says(world.refused(RunKind::Archive, "Old").await, "--renamed-to");
    world.set("Old", json!({ "renamedTo": "Newer" })).await;
    world.archive().await;
    assert_eq!(world.view("Newer", OLD).await, before);
}

async fn a_dropped_table_loses_no_file(world: World) {
    purged(&world).await;
    world.sql("DROP VIEW [ODS].[Old_IncArchive]; DROP TABLE [ODS].[Old]").await;
    assert_says(world.refused(RunKind::Archive, "Old").await, "does not exist");
    world.create_old_table("Old", 1).await;
    world.sql("DELETE FROM [ODS].[Old]").await;
    world.run(RunKind::Restore, "Old").await;
    assert_eq!(world.live("Old", "Id").await, ["1", "2", "4", "5"]);
}

async fn a_file_deleted_by_hand_is_named(world: World) {
    purged(&world).await;
    let path = world.paths("archive").await.remove(0);
    world.files().delete(&path).await.unwrap();
    assert_says(world.cli_fails(1, &["verify"]).await, &path);
    assert_says(world.refused(RunKind::Restore, "Old").await, &path);
    let viewed = world.try_rows("SELECT Id FROM [ODS].[Old_IncArchive]").await;
    assert!(viewed.is_err(), "the view hides the loss: {viewed:?}");
}

async fn a_newer_tidemarks_database_is_left_alone(world: World) {
    world.old_table("Old", 6).await;
    world.enable_purge().await;
    world.start(&world.archive_run().await).await;
    world.step().await;
    world.sql("UPDATE [Config].[TidemarkInstallation] SET SchemaVersion = SchemaVersion + 1").await;
    assert_says(world.engine.handle(world.next_message().unwrap()).await.unwrap_err(), "upgrade Tidemark");
    for command in ["init", "archive"] {
        assert_says(world.cli_fails(1, &[command]).await, "upgrade Tidemark");
    }
    assert_eq!(world.count("[ODS].[Old]").await, 6);
}

async fn a_table_with_purged_rows_is_not_removed(world: World) {
    purged(&world).await;
    assert_says(world.cli_fails(2, &["table", "remove", "Old"]).await, "tidemark restore");
    world.run(RunKind::Restore, "Old").await;
    world.cli(&["table", "remove", "Old"]).await;
    assert_eq!((world.cli_json(&["table", "list"]).await, world.count("[ODS].[Old]").await), (json!([]), 6));
}

async fn a_mistyped_lake_is_not_taken_for_lost_files(world: World) {
    world.old_table("Old", 3).await;
    world.enable_purge().await;
    world.archive().await;
    let other = tempfile::tempdir().unwrap();
    for command in ["verify", "check"] {
        let arguments = [command, "--lake", other.path().to_str().unwrap()];
        assert_says(world.cli_fails(1, &arguments).await, "correct --lake");
    }
}
