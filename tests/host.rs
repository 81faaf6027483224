//! The deployed app: the zip's own binary and bindings, under a driver that plays the Functions host.

use std::collections::BTreeSet;

use serde_json::Value::Null;

use crate::support::cloud::Cloud;
use crate::support::fixtures::OLD;
use crate::support::host::{Host, deployed};
use crate::support::proxy::LakeProxy;
use crate::support::*;

tests!(azurite on Sqlite:
    a_tick_archives_ten_tables, every_message_twice_to_two_handlers, dropped_messages, a_handler_killed_mid_purge,
    a_large_table_takes_several_invocations, easy_auth_names_the_actor, it_answers_without_a_database,
    a_path_that_the_host_may_have_cut_is_refused,
);
tests!(tsql: a_tick_archives_ten_tables, a_handler_killed_mid_purge, a_poisoned_table_fails_alone_and_is_retried, the_lake_is_reached_with_a_token);

async fn ten_tables(world: &World) -> Vec<String> {
    world.enable_purge().await;
    for table in 1..10 {
        world.old_table(&format!("T{table}"), 30).await;
    }
    world.old_table("T0", 30).await
}

async fn assert_all_purged(world: &World, before: &[String]) {
    for table in (0..10).map(|table| format!("T{table}")) {
        assert_eq!(
            (world.live(&table, OLD).await.len(), &world.history(&table, OLD).await[..]),
            (10, before),
            "{table}"
        );
    }
    assert_eq!(world.rows("SELECT State, StartedBy FROM [LoadManagement].[Run]").await, ["succeeded|timer"]);
    assert_eq!(world.cli_json(&["verify"]).await["rows"], 200);
}

fn steps(host: &Host<'_>, table: &str) -> Vec<String> {
    let started =
        host.log().into_iter().filter(|line| line["event"] == "step-started" && line["table"] == table);
    started.map(|line| line["step"].as_str().unwrap().to_owned()).collect()
}

async fn a_tick_archives_ten_tables(world: World) {
    let (before, cloud) = (ten_tables(&world).await, Cloud::start().await);
    let mut host = Host::start(&world, 1, cloud.settings()).await;
    host.tick("archive-timer").await;
    host.tick("archive-timer").await;
    host.drain().await;
    assert_all_purged(&world, &before).await;

    (0..10).for_each(|table| assert_eq!(steps(&host, &format!("ODS.T{table}")), ["copy", "purge", "view"]));
    let (mut in_flight, mut most, mut invocations) = (BTreeSet::new(), 0, BTreeSet::new());
    for line in
        host.log().iter().filter(|line| line["event"].as_str().is_some_and(|it| it.starts_with("step-")))
    {
        match (line["event"].as_str().unwrap(), line["step"].as_str().unwrap()) {
            ("step-ended", "view") => in_flight.remove(&line["table"].to_string()),
            _ => in_flight.insert(line["table"].to_string()),
        };
        most = most.max(in_flight.len());
        invocations.insert((
            line["run"].as_str().unwrap().to_owned(),
            line["invocation"].as_str().unwrap().to_owned(),
        ));
    }
    assert_eq!((most, invocations.len()), (3, 30));
}

async fn with_copies(world: World, handlers: usize, copies: fn(usize) -> usize) {
    let (before, cloud) = (ten_tables(&world).await, Cloud::start().await);
    let mut host = Host::start(&world, handlers, cloud.settings()).await;
    host.copies = copies;
    host.tick("archive-timer").await;
    host.drain().await;
    assert_all_purged(&world, &before).await;
}

async fn every_message_twice_to_two_handlers(world: World) {
    with_copies(world, 2, |_| 2).await;
}

async fn dropped_messages(world: World) {
    with_copies(world, 1, |nth| usize::from(nth % 5 != 0)).await;
}

async fn a_handler_killed_mid_purge(world: World) {
    let (before, cloud) = (ten_tables(&world).await, Cloud::start().await);
    world.setting("ArchiveFileRows", "4").await;
    let mut host = Host::start(&world, 1, cloud.settings()).await;
    host.tick("archive-timer").await;
    while world.count("[LoadManagement].[RunTable] WHERE RowsDeleted BETWEEN 1 AND 15").await == 0 {
        assert!(host.pump().await || !world.has_no_active_run().await, "no purge was caught half-way");
    }
    host.handlers.remove(0).process.kill().await.unwrap();
    host.start_handler().await;
    host.drain().await;
    assert_all_purged(&world, &before).await;
}

async fn a_large_table_takes_several_invocations(world: World) {
    let (before, cloud) = (world.old_table("Old", 9).await, Cloud::start().await);
    world.enable_purge().await;
    world.setting("ArchiveFileRows", "2").await;
    world.setting("StepSeconds", "0").await;
    let mut host = Host::start(&world, 1, cloud.settings()).await;
    host.tick("archive-timer").await;
    host.drain().await;
    assert_eq!(steps(&host, "ODS.Old").join(" "), "copy copy copy purge purge purge view");
    assert_eq!((world.count("[ODS].[Old]").await, world.history("Old", OLD).await), (3, before));
}

async fn a_poisoned_table_fails_alone_and_is_retried(world: World) {
    let (before, cloud, lake) =
        (ten_tables(&world).await, Cloud::start().await, LakeProxy::before(&world.lake).await);
    lake.refuse(|_, address| address.contains("T4-").then_some(503));
    let more = vec![("TIDEMARK_LAKE", lake.address.clone()), ("TIDEMARK_RUNNING_TIER", "S3".into())];
    let mut host = Host::start(&world, 1, [cloud.settings(), more].concat()).await;
    host.tick("archive-timer").await;
    host.drain().await;
    assert_eq!((host.poisoned, steps(&host, "ODS.T4").len()), (1, 5));
    assert_eq!(
        world.rows("SELECT Target FROM LoadManagement.RunTable WHERE State <> 'succeeded'").await,
        ["ODS.T4"]
    );
    assert_eq!(cloud.database().changes, ["S0>S3", "S3>S0"]);
    assert!(host.log().iter().any(|line| line["event"] == "run-failed" && line["level"] == "ERROR"));

    lake.refuse(|_, _| None);
    let run = world.rows("SELECT RunId FROM LoadManagement.Run").await.remove(0);
    assert_eq!(host.handlers[0].call(&format!("POST /api/runs/{run}/retry"), Null).await.0, 202);
    host.drain().await;
    assert_all_purged(&world, &before).await;
    assert_eq!((steps(&host, "ODS.T5").len(), cloud.database().tier.as_str()), (3, "S0"));
}

async fn the_lake_is_reached_with_a_token(world: World) {
    let cloud = Cloud::start().await;
    world.old_table("Old", 3).await;
    world.enable_purge().await;
    let without_sas = vec![("TIDEMARK_LAKE", world.lake.split('?').next().unwrap().to_owned())];
    let mut host = Host::start(&world, 1, [cloud.settings(), without_sas].concat()).await;
    assert_eq!(host.handlers[0].call("POST /api/archive-runs", json!({})).await.0, 202);
    host.drain().await;
    assert_eq!(world.purged("Old", "Id").await, ["1", "2"]);
    // One for the queue and one for the lake, each kept for later calls.
    let requests = cloud.token_requests().await;
    assert!(
        requests.len() == 2 && requests.iter().all(|query| query.contains("storage.azure.com")),
        "{requests:?}"
    );
}

async fn easy_auth_names_the_actor(world: World) {
    let cloud = Cloud::start().await;
    for (is_on, actor) in [("True", "ops@example.com"), ("False", "ops@example.com (claimed by the caller)")]
    {
        let mut host =
            Host::start(&world, 1, [cloud.settings(), vec![("WEBSITE_AUTH_ENABLED", is_on.into())]].concat())
                .await;
        assert_eq!(host.triggers["api"]["authLevel"], "function");
        let request = host.handlers[0]
            .request("POST /api/archive-runs")
            .header("x-ms-client-principal-name", "ops@example.com");
        assert_eq!(server::read(request.json(&json!({})).send().await.unwrap()).await.1["startedBy"], actor);
        host.drain().await;
    }
}

async fn it_answers_without_a_database(world: World) {
    let cloud = Cloud::start().await;
    let unreachable = vec![("TIDEMARK_WAREHOUSE", "Server=127.0.0.1,1;Database=gone".into())];
    let host = Host::start(&world, 1, [cloud.settings(), unreachable].concat()).await;
    assert_eq!(host.handlers[0].request("GET /").send().await.unwrap().status(), 200);
    assert!(cloud.token_requests().await.is_empty());
    assert_eq!(host.handlers[0].call("GET /api/tables", Null).await.0, 503);

    let mut demo = world.connected(deployed().await.join("tidemark"));
    assert_says(output_of(demo.args(["demo", "unzipped"])).await, "The view shows");
}

async fn a_path_that_the_host_may_have_cut_is_refused(world: World) {
    let cloud = Cloud::start().await;
    world.old_table("Old", 3).await;
    let host = Host::start(&world, 1, cloud.settings()).await;
    assert_eq!(host.handlers[0].call("GET /api/tables/Old", Null).await.0, 200);
    world.old_table("Old#2", 3).await;
    let (status, problem) =
        host.handlers[0].call("PUT /api/tables/ODS.Old", json!({ "retention": "1d" })).await;
    assert_eq!(status, 400);
    assert_says(&problem["detail"], "Old#2");
}
