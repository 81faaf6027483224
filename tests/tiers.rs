//! The tier goes up for a run and comes back, whatever happens to the run.

use std::process::Stdio;

use tokio::process::Command;

use crate::support::cloud::Cloud;
use crate::support::*;

tests!(sqlite:
    it_comes_back_after_success_despite_throttling, it_comes_back_after_a_failure_or_a_cancellation, it_comes_back_after_a_crash,
    a_raise_that_fails_archives_nothing, a_pooled_database_is_refused, someone_elses_change_is_left_alone, a_tier_left_raised_is_a_finding,
    a_conflict_does_not_hold_the_run_for_ever, hyperscale_is_not_entered,
);

async fn cloud(world: &World) -> Cloud {
    world.old_table("Old", 3).await;
    Cloud::start().await
}

fn archive(world: &World, cloud: &Cloud, options: &[&str]) -> Command {
    let mut command = world.command(&["archive"]);
    command.args(options).envs(cloud.settings());
    command
}

const RAISED: &[&str] = &["--running-tier", "standard_s3"];

async fn until_tier_state(world: &World, state: &str) {
    until(state, async || world.rows("SELECT TierState FROM [LoadManagement].[Run]").await == [state]).await;
}

async fn until_the_raise_is_asked_for(world: &World) {
    let asked = "[LoadManagement].[Run] WHERE TierOperation IS NOT NULL";
    until("the raise is asked for", async || world.count(asked).await == 1).await;
}

async fn cancel_the_run(world: &World) {
    world.cli(&["cancel", &world.rows("SELECT RunId FROM [LoadManagement].[Run]").await[0]]).await;
}

async fn it_comes_back_after_success_despite_throttling(world: World) {
    let cloud = cloud(&world).await;
    output_of(&mut archive(&world, &cloud, &[])).await;
    assert!(cloud.token_requests().await.is_empty());
    cloud.database().throttled = 2;
    output_of(&mut archive(&world, &cloud, RAISED)).await;
    assert_eq!(cloud.database().changes, ["S0>S3", "S3>S0"]);
    assert_says(&cloud.token_requests().await[0], cloud::CLIENT_ID);
}

async fn it_comes_back_after_a_failure_or_a_cancellation(world: World) {
    let cloud = cloud(&world).await;
    let cancel = async {
        until_the_raise_is_asked_for(&world).await;
        cancel_the_run(&world).await;
    };
    let mut command = archive(&world, &cloud, RAISED);
    assert_says(tokio::join!(Site::failure_of(1, &mut command), cancel).0, "cancelled");
    world.sql("DROP TABLE [ODS].[Old]").await;
    Site::failure_of(1, command.args(["--revert-to-tier", "S1"])).await;
    assert_eq!(cloud.database().changes, ["S0>S3", "S3>S0", "S0>S3", "S3>S1"]);
}

async fn it_comes_back_after_a_crash(world: World) {
    let cloud = cloud(&world).await;
    let mut child = archive(&world, &cloud, RAISED).stdout(Stdio::null()).spawn().unwrap();
    until_the_raise_is_asked_for(&world).await;
    child.kill().await.unwrap();
    world.let_signs_of_life_expire().await;
    output_of(&mut archive(&world, &cloud, &[])).await;
    assert_eq!(cloud.database().changes, ["S0>S3", "S3>S0"]);
}

async fn a_raise_that_fails_archives_nothing(world: World) {
    let cloud = cloud(&world).await;
    cloud.database().unavailable = Some("S3".into());
    assert_says(
        Site::failure_of(1, &mut archive(&world, &cloud, RAISED)).await,
        "no capacity in this region",
    );
    assert!(world.paths("archive").await.is_empty() && cloud.database().changes.is_empty());
}

async fn a_pooled_database_is_refused(world: World) {
    let cloud = cloud(&world).await;
    cloud.database().is_pooled = true;
    assert_says(Site::failure_of(1, &mut archive(&world, &cloud, RAISED)).await, "elastic pool");
    assert!(cloud.database().changes.is_empty());
}

async fn someone_elses_change_is_left_alone(world: World) {
    let cloud = cloud(&world).await;
    // A loader's lease keeps the run waiting at its raised tier.
    let lease = format!("Holder = '{}', ExpiresAt = '2999-01-01'", uuid::Uuid::new_v4());
    world.sql(&format!("UPDATE [LoadManagement].[TableLease] SET {lease}")).await;
    let meddle = async {
        until_tier_state(&world, "raised").await;
        cloud.database().tier = "P1".into();
        world.sql("UPDATE [LoadManagement].[TableLease] SET Holder = NULL").await;
    };
    let mut command = archive(&world, &cloud, RAISED);
    tokio::join!(output_of(&mut command), meddle);
    assert_eq!(cloud.database().tier, "P1");
}

async fn a_tier_left_raised_is_a_finding(world: World) {
    let cloud = cloud(&world).await;
    cloud.database().unavailable = Some("S0".into());
    assert_says(
        Site::failure_of(1, &mut archive(&world, &cloud, RAISED)).await,
        "could not be put back to S0",
    );
    assert_says(world.cli_fails(1, &["check"]).await, "tidemark archive --revert-to-tier S0");
    cloud.database().unavailable = None;
    output_of(&mut archive(&world, &cloud, &["--revert-to-tier", "S0"])).await;
    assert_eq!((world.cli_json(&["check"]).await, cloud.database().tier.as_str()), (json!([]), "S0"));
}

async fn a_conflict_does_not_hold_the_run_for_ever(world: World) {
    let cloud = cloud(&world).await;
    cloud.database().conflict = Some("ConflictingDatabaseOperation");
    let cancel = async {
        until_tier_state(&world, "raising").await;
        cancel_the_run(&world).await;
    };
    let mut command = archive(&world, &cloud, RAISED);
    assert_says(tokio::join!(Site::failure_of(1, &mut command), cancel).0, "cancelled");
    cloud.database().conflict = Some("ServerDtuQuotaExceeded");
    assert_says(Site::failure_of(1, &mut command).await, "ServerDtuQuotaExceeded");
}

async fn hyperscale_is_not_entered(world: World) {
    let cloud = cloud(&world).await;
    let mut command = archive(&world, &cloud, &["--running-tier", "hs_gen5_8"]);
    assert_says(Site::failure_of(1, &mut command).await, "Hyperscale");
    assert!(cloud.database().changes.is_empty());
}
