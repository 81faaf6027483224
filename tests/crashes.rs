//! The real binary on the T-SQL server and Azurite, while things break under it.

use std::process::Stdio;
use std::time::{Duration, Instant};

use tidemark_core::control::FileState;

use crate::support::fixtures::{OLD, STATE, numbers};
use crate::support::proxy::{LakeProxy, SqlProxy};
use crate::support::*;

tests!(tsql:
    kill_9_at_random_points, the_next_command_takes_over_within_30_seconds, cut_connections_are_made_again,
    a_full_disk_deletes_nothing, a_lake_that_answers_500_and_503_is_retried, a_lake_that_answers_403_deletes_nothing,
);
tests!(restart: a_restarted_server_is_waited_for);

async fn purgeable(world: &World) -> Vec<String> {
    world.setting("ArchiveFileRows", "200").await;
    world.enable_purge().await;
    world.old_table("Old", 3000).await
}

async fn assert_purged(world: &World, before: &[String]) {
    assert_eq!(world.count("[ODS].[Old]").await, 1000);
    assert!(world.history("Old", OLD).await == before);
    assert_eq!(world.paths("archive").await.len(), world.catalogue("Old", FileState::Purged).await.len());
}

fn spawn(world: &World, arguments: &[&str]) -> tokio::process::Child {
    world.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

async fn until_a_file_is_purged(world: &World) {
    until("a file is purged", async || world.count("[ODS].[Old]").await < 3000).await;
}

async fn kill_9_at_random_points(world: World) {
    let old = purgeable(&world).await;
    world.staged_table("Orders", json!({ "keepStage": true })).await;
    let first =
        world.load("Orders", &format!("SELECT n, 1, NULL, 1 FROM {}", numbers(500))).await["etlDate"].take();
    world.sql("UPDATE STAGE.Orders SET Amount = 2").await;
    let rollback = ["rollback", "Orders", "--yes", "--to", first.as_str().unwrap()];
    let cycle: [&[&str]; 6] = [
        &["archive"],
        &["restore", "Old", "--yes"],
        &["load", "Orders"],
        &rollback,
        &["undo", "Orders", "--yes"],
        &rollback,
    ];
    let state = async || (world.count("[ODS].[Old]").await, world.live("Orders", STATE).await);
    // A first round without kills gives each command's duration and result.
    let mut expected = Vec::new();
    for command in cycle {
        let start = Instant::now();
        world.cli(command).await;
        expected.push((start.elapsed(), state().await));
    }
    let (mut random, mut kills) = (fastrand::Rng::with_seed(9), 0);
    for (command, (duration, after)) in cycle.iter().zip(&expected).cycle() {
        if kills == knob("TIDEMARK_TEST_KILLS", 6) {
            break;
        }
        let (before, mut child) = (state().await, spawn(&world, command));
        if tokio::time::timeout(duration.mul_f64(random.f64()), child.wait()).await.is_err() {
            child.kill().await.unwrap();
            kills += 1;
        }
        // A COMMIT that was already sent still happens.
        pause(300).await;
        assert!(world.history("Old", OLD).await == old, "{command:?}, kill {kills}");
        let orders = state().await.1;
        assert!(orders == before.1 || orders == after.1, "{command:?}, kill {kills}");
        world.let_signs_of_life_expire().await;
        if command[0] != "undo" || orders != after.1 {
            world.cli(command).await;
        }
        assert!(
            state().await == *after && world.history("Old", OLD).await == old,
            "{command:?}, kill {kills}"
        );
    }
    world.cli(&["archive"]).await;
    assert_purged(&world, &old).await;
    world.cli(&["verify"]).await;
}

async fn the_next_command_takes_over_within_30_seconds(world: World) {
    let before = purgeable(&world).await;
    let mut child = spawn(&world, &["archive"]);
    until_a_file_is_purged(&world).await;
    child.kill().await.unwrap();
    let died = chrono::Utc::now();
    let next = world.cli_json(&["archive"]).await;
    let started: chrono::DateTime<chrono::Utc> = next["startedAt"].as_str().unwrap().parse().unwrap();
    assert!((started - died).num_seconds() < 30);
    assert_purged(&world, &before).await;
}

async fn cut_connections_are_made_again(world: World) {
    let (before, proxy) = (purgeable(&world).await, SqlProxy::before(&world.warehouse).await);
    let cut = async {
        until("a file is copied", async || world.count("LoadManagement.ArchiveFile").await > 1).await;
        proxy.cut();
        until_a_file_is_purged(&world).await;
        proxy.cut();
    };
    let mut archive = world.command(&["archive"]);
    tokio::join!(output_of(archive.env("TIDEMARK_WAREHOUSE", &proxy.address)), cut);
    assert_purged(&world, &before).await;
}

async fn a_restarted_server_is_waited_for(world: World) {
    let before = purgeable(&world).await;
    let restart = async {
        until_a_file_is_purged(&world).await;
        let mut restart = tokio::process::Command::new("bash");
        assert!(
            restart.args(["-c", &service("TIDEMARK_TEST_SQL_RESTART")]).status().await.unwrap().success()
        );
    };
    tokio::join!(world.cli(&["archive"]), restart);
    world.context.warehouse.close_idle_connections(Duration::ZERO);
    assert_purged(&world, &before).await;
}

async fn a_full_disk_deletes_nothing(world: World) {
    let before = purgeable(&world).await;
    // Writes fail after their first kilobyte, as they would with no room left.
    let mut archive = world.connected("bash");
    archive.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 1; exec "$0" archive --lake lake"#,
        env!("CARGO_BIN_EXE_tidemark"),
    ]);
    assert_says(Site::failure_of(1, &mut archive).await, "free space");
    assert!(world.live("Old", OLD).await == before);
    assert_eq!(world.cli_json(&["archive", "--lake", "lake"]).await["tables"][0]["rowsDeleted"], 2000);
    assert_eq!(world.cli_json(&["verify", "--lake", "lake"]).await["rows"], 2000);
}

async fn a_lake_that_answers_500_and_503_is_retried(world: World) {
    let (before, proxy) = (purgeable(&world).await, LakeProxy::before(&world.lake).await);
    let mut random = fastrand::Rng::with_seed(5);
    proxy.refuse(move |_, _| [Some(500), Some(503), None, None, None][random.usize(..5)]);
    world.cli(&["archive", "--lake", &proxy.address]).await;
    assert_purged(&world, &before).await;
}

async fn a_lake_that_answers_403_deletes_nothing(world: World) {
    let (before, proxy) = (purgeable(&world).await, LakeProxy::before(&world.lake).await);
    for refused in ["PUT", "GET"] {
        proxy.refuse(move |method, address| {
            (method == refused && address.contains(".parquet")).then_some(403)
        });
        let said = world.cli_fails(1, &["archive", "--verbose", "--lake", &proxy.address]).await;
        assert_says(&said, "check the identity's role or the SAS");
        assert!(!said.contains("sig=") && !said.contains("Password"));
        assert!(world.live("Old", OLD).await == before);
    }
    world.cli(&["archive"]).await;
    assert_purged(&world, &before).await;
}
