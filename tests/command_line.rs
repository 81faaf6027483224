//! The binary as a person or a script uses it.

use crate::support::*;

tests!(both: scope_dry_run_and_exit_status, query_prints_objects; sqlite: the_demo_tells_the_whole_story, no_credential_is_probed_for; tsql: the_init_script_runs, an_untrusted_certificate_is_refused);

async fn the_demo_tells_the_whole_story(world: World) {
    let totals = world.cli_json(&["demo", "story"]).await["rows"].take();
    assert!(totals["archived"].as_i64() > Some(0), "{totals}");
    assert_eq!(totals["inView"], totals["before"]);
    assert_says(world.cli_fails(2, &["demo", "story"]).await, "name another folder");
    let there = ["--warehouse", "story/warehouse.db", "--lake", "story/lake"];
    assert_eq!(world.cli_json(&[&["verify"], &there[..]].concat()).await["problems"], json!([]));
    assert_says(world.cli(&["completions", "bash"]).await, "--before-load");
}

async fn scope_dry_run_and_exit_status(world: World) {
    for (name, source) in [("A", "erp"), ("B", "crm")] {
        world.create_old_table(name, 3).await;
        world.cli(&["table", "add", name, "--source", source, "--mode", "closed", "--retention", "1y"]).await;
    }
    world.enable_purge().await;
    let preview = world.cli_json(&["archive", "--dry-run"]).await;
    assert!(preview[1]["matchingRows"] == 2 && preview[1]["wouldPurge"] == true);
    assert_says(world.cli_fails(2, &["archive", "--table", "Nope"]).await, "no table fits");
    assert!(world.paths("archive").await.is_empty());

    world.cli(&["archive", "--source", "CRM"]).await;
    let listed = world.cli_json(&["table", "list"]).await;
    assert_eq!([&listed[0]["archivedRows"], &listed[1]["archivedRows"]], [0, 2]);

    world.rename_column("A", "IsCurrent", "Flag").await;
    assert_says(world.cli_fails(1, &["archive", "--schema", "ods"]).await, "ODS.A");
    world.rename_column("A", "Flag", "IsCurrent").await;
    let run = world.cli_json(&["status"]).await[0]["id"].as_str().unwrap().to_owned();
    world.cli(&["retry", &run]).await;
    assert_says(world.cli(&["status", &run]).await, "Rows present at recount");
    assert_says(world.cli(&["table", "show", "a"]).await, "archive/erp/ODS/A");
    assert_says(world.cli(&["cancel", &run]).await, "has ended: succeeded");
}

async fn query_prints_objects(world: World) {
    let rows = world.cli_json(&["query", "SELECT 1 AS a, NULL AS b, 'x' AS a"]).await;
    assert_eq!(rows, json!([{ "a": 1, "b": null, "a#3": "x" }]));
    assert_says(world.cli_fails(1, &["query", "SELECT Nope"]).await.to_lowercase(), "nope");
}

async fn no_credential_is_probed_for(world: World) {
    let lake = "https://127.0.0.1:1/account/lake";
    assert_says(world.cli_fails(2, &["verify", "--lake", lake]).await, "--credential");
    assert_says(world.cli_fails(2, &["status", "--warehouse", "Server=127.0.0.1,1"]).await, "--credential");
}

async fn the_init_script_runs(_: World) {
    let world = World::on(Site::new(Backend::TSql).await);
    for statement in world.cli_json(&["init", "--script"]).await["statements"].as_array().unwrap() {
        world.sql(statement.as_str().unwrap()).await;
    }
    assert_eq!(world.cli_json(&["init"]).await["created"], false);
    world.old_table("Old", 3).await;
    assert_eq!(world.archive().await.rows_copied, Some(2));
}

async fn an_untrusted_certificate_is_refused(world: World) {
    let mut status = world.command(&["status"]);
    status
        .env("TIDEMARK_WAREHOUSE", world.warehouse.replace("TrustServerCertificate=true", ""))
        .env_remove("SSL_CERT_FILE");
    assert_says(Site::failure_of(1, &mut status).await, "certificate is not trusted");
}
