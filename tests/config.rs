//! `plan`, and the configuration as a file.

use crate::support::*;

tests!(both: from_plan_to_purge_in_five_commands, a_file_is_applied_whole_or_not_at_all, a_file_saved_on_windows_is_the_same_file);

async fn from_plan_to_purge_in_five_commands(other: World) {
    let world = World::on(Site::new(other.backend).await);
    world.try_sql("CREATE SCHEMA ODS").await.ok();
    world.create_old_table("Small", 3).await;
    world.create_old_table("Large", 300).await;
    world.create_old_table("Watched", 3).await;
    world.create_trigger("Watched", "DELETE").await;
    world
        .sql("CREATE TABLE [ODS].[Snap] (dbt_scd_id varchar(32), dbt_valid_from date, dbt_valid_to date)")
        .await;
    world.sql("CREATE TABLE [ODS].[Dim] (Id int PRIMARY KEY, valid_from date, valid_to date); CREATE TABLE [ODS].[Plain] (Id int)").await;

    let plan = world
        .cli_json(&["plan", "--retention", "2 years", "--sql-price", "1000", "--write", "plan.toml"])
        .await;
    let tables = plan["tables"].as_array().unwrap();
    let names: Vec<&str> = tables.iter().map(|it| it["table"].as_str().unwrap()).collect();
    assert_eq!(names, ["ODS.Large", "ODS.Small", "ODS.Watched", "ODS.Dim", "ODS.Snap"]);
    assert!(tables[0]["rowsToMove"] == 200 && tables[0]["monthlySaving"].as_f64() > Some(0.0));
    assert_says(&tables[2]["refusals"], "trigger");
    assert_says(&tables[4]["missingIndex"], "CREATE INDEX");
    assert_says(&plan["note"], "maximum size");

    world.cli(&["init"]).await;
    world.cli(&["config", "apply", "plan.toml"]).await;
    assert_says(world.cli(&["archive"]).await, "ArchivingPurgeEnabled is 0");
    world.cli(&["setting", "set", "ArchivingPurgeEnabled", "1"]).await;
    world.cli(&["archive"]).await;
    assert_says(world.cli(&["check"]).await, "Errors: 0.");
    assert_eq!((world.count("[ODS].[Large]").await, world.count("[ODS].[Watched]").await), (100, 3));
}

const FILE: &str = "[settings]\nTimeZone = \"Europe/Paris\"\n\n[tables.\"ODS.A\"]\nmode = \"CLOSED\"\nretention = \"10y\"\n\n\
    [tables.\"ODS.B\"]\nmode = \"CLOSED\"\nclause = \"\"\"\nId > 1\n  AND Id < 9\"\"\"\n";

async fn with_file(world: &World, bytes: impl AsRef<[u8]>) {
    std::fs::write(world.folder.path().join("t.toml"), bytes).unwrap();
}

async fn two_tables(world: &World) -> String {
    world.create_old_table("A", 3).await;
    world.create_old_table("B", 3).await;
    world.cli(&["config", "export"]).await
}

async fn a_file_is_applied_whole_or_not_at_all(world: World) {
    let before = two_tables(&world).await;
    for (good, bad, error) in [
        ("Europe/Paris", "Mars", "line 2: TimeZone must be"),
        ("retention", "retension", "line 6: unknown field `retension`"),
        ("\"10y\"", "10y", "line 6"),
        ("Id < 9", "Gone < 9", "line 8"),
    ] {
        with_file(&world, FILE.replace(good, bad)).await;
        assert_says(world.cli_fails(2, &["config", "apply", "t.toml"]).await, error);
    }
    with_file(&world, FILE).await;
    assert_says(world.cli(&["config", "apply", "t.toml", "--dry-run"]).await, "+ TimeZone = Europe/Paris");
    assert_eq!(world.cli(&["config", "export"]).await, before);

    world.cli(&["config", "apply", "t.toml"]).await;
    with_file(&world, world.cli(&["config", "export"]).await).await;
    assert_eq!(world.cli(&["config", "apply", "t.toml"]).await, "No differences.\n");
}

async fn a_file_saved_on_windows_is_the_same_file(world: World) {
    two_tables(&world).await;
    with_file(&world, FILE).await;
    world.cli(&["config", "apply", "t.toml"]).await;
    let text = format!("\u{FEFF}{FILE}")
        .replace('\n', "\r\n")
        .replace("CLOSED", "Closed")
        .replace("10y", "10 Years")
        .replace("ODS.A", "ods.a");
    // Windows PowerShell's `>` writes UTF-16.
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        with_file(&world, bytes).await;
        assert_eq!(world.cli(&["config", "apply", "t.toml"]).await, "No differences.\n");
    }
}
