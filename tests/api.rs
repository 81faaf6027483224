//! The HTTP API, through `tidemark serve`.

use serde_json::Value::Null;

use crate::support::server::{Server, read};
use crate::support::*;

tests!(both: a_tables_life_over_http, a_failed_run_answers_with_an_error_and_can_be_retried;
    sqlite: a_mistyped_request_never_means_all_tables, callers_need_the_key_and_the_same_site, a_conflict_names_the_holder);
tests!(shell on Sqlite: the_curl_example_plans_rolls_back_and_polls);

async fn a_tables_life_over_http(world: World) {
    world.sql("CREATE TABLE [STAGE].[Orders] (Id int, Amount int, Day date, Modified int)").await;
    let server = Server::start(&world, &[]).await;
    assert_eq!(server.call("PUT /api/tables/Orders", json!({ "key": ["Id"] })).await.1["created"], true);
    let post = async |what: &str, body| {
        let (status, mut run) = server.carry_out(&format!("POST /api/tables/ODS.Orders/{what}"), body).await;
        assert_eq!(status, 200, "{run}");
        run["tables"][0]["result"].take()
    };
    for amount in [1, 2] {
        world.stage("Orders", &format!("(1, {amount}, '2010-01-01', 1)")).await;
        post("loads", json!({})).await;
    }
    let bad = server.call("GET /api/tables/Orders/loads", Null).await.1[0]["id"].take();
    let plan = server.call("POST /api/tables/Orders/rollbacks", json!({ "beforeLoad": bad })).await;
    assert_eq!((plan.0, &plan.1["rowsToRemove"], world.count("[ODS].[Orders]").await), (200, &json!(1), 2));

    // The repeat would be refused if it were planned again.
    let mut runs = Vec::new();
    for _ in 0..2 {
        let request = server
            .request("POST /api/tables/Orders/rollbacks")
            .header("Idempotency-Key", "k")
            .header("x-tidemark-actor", "ops");
        runs.push(
            server
                .follow(request.json(&json!({ "beforeLoad": bad, "execute": true })).send().await.unwrap())
                .await,
        );
    }
    assert_eq!((runs[0].0, &runs[0].1["startedBy"]), (200, &json!("ops (claimed by the caller)")));
    assert_eq!(runs[0], runs[1]);
    assert_eq!(post("undo", json!({})).await["rowsPutBack"], 1);

    server
        .call("PUT /api/tables/Orders", json!({ "mode": "business", "column": "Day", "retention": "1y" }))
        .await;
    assert_eq!(
        server.call("PUT /api/settings/archivingpurgeenabled", json!({ "value": true })).await.1["value"],
        "1"
    );
    assert_eq!(server.carry_out("POST /api/archive-runs", json!({ "table": "Orders" })).await.0, 200);
    assert_eq!(server.call("GET /api/tables", Null).await.1[0]["archivedRows"], 2);
    assert_eq!(post("verifications", json!({})).await["rows"], 2);
    assert_eq!(post("restores", json!({})).await["rowsRestored"], 2);

    let document = server.call("GET /api/openapi.json", Null).await.1;
    assert_eq!(document["paths"].as_object().unwrap().len(), 15);
    for path in ["tables/Orders", "runs", "checks", "settings"] {
        assert_eq!(server.call(&format!("GET /api/{path}"), Null).await.0, 200);
    }
}

async fn a_failed_run_answers_with_an_error_and_can_be_retried(world: World) {
    world.staged_table("Orders", json!({})).await;
    world.stage("Orders", "(1, 1, NULL, 1), (1, 2, NULL, 1)").await;
    let server = Server::start(&world, &[]).await;
    let (status, problem) = server.carry_out("POST /api/tables/Orders/loads", json!({})).await;
    assert_eq!(status, 500);
    assert_says(&problem["detail"], "the same key more than once");
    world.sql("DELETE FROM [STAGE].[Orders] WHERE Amount = 1").await;
    let retry = format!("POST /api/runs/{}/retry", problem["run"]["id"].as_str().unwrap());
    assert_eq!(server.carry_out(&retry, json!({})).await.0, 200);
}

async fn a_mistyped_request_never_means_all_tables(world: World) {
    world.old_table("Old", 3).await;
    let server = Server::start(&world, &[]).await;
    assert_eq!(server.call("GET /api/runs/1", Null).await.0, 404);
    let huge = format!(r#"{{"table":"{}"}}"#, "x".repeat(200_000));
    let deep = format!(r#"{{"table":{}"#, "[".repeat(50_000));
    for (query, body, status) in [
        ("", r#"{"tabel":"Old"}"#, 400),
        ("", r#"{"table":"Oldd"}"#, 404),
        ("", r#"{"table":""}"#, 404),
        ("", "", 400),
        ("", "[]", 400),
        ("?table=Old", "{}", 400),
        ("", &deep, 400),
        ("", &huge, 413),
    ] {
        let answer = read(
            server
                .request(&format!("POST /api/archive-runs{query}"))
                .body(body.to_owned())
                .send()
                .await
                .unwrap(),
        )
        .await;
        assert_eq!(answer.0, status, "{body:.30}: {}", answer.1);
    }
    assert_eq!(world.count("[LoadManagement].[Run]").await, 0);
}

async fn callers_need_the_key_and_the_same_site(world: World) {
    assert_says(world.cli_fails(2, &["serve", "--listen", "0.0.0.0:0"]).await, "TIDEMARK_API_KEY");
    let key = "0123456789abcdef";
    let (keyed, open) = (Server::start(&world, &["--key", key]).await, Server::start(&world, &[]).await);
    for (server, line, header, status) in [
        (&keyed, "GET /api/ui", ("x-functions-key", "wrong"), 401),
        (&keyed, "GET /api/openapi.json", ("accept", "*/*"), 401),
        (&keyed, "GET /api/tables", ("x-functions-key", key), 200),
        (&keyed, &format!("GET /api/ui?code={key}"), ("accept", "*/*"), 200),
        (&open, "GET /api/tables", ("host", "elsewhere.invalid"), 403),
        (&open, "POST /api/ui/health", ("origin", "https://elsewhere.invalid"), 403),
        (&open, "POST /api/ui/health", ("sec-fetch-site", "cross-site"), 403),
        (&open, "POST /api/ui/health", ("sec-fetch-site", "same-origin"), 200),
    ] {
        assert_eq!(
            server.request(line).header(header.0, header.1).send().await.unwrap().status(),
            status,
            "{line} {header:?}"
        );
    }
}

async fn a_conflict_names_the_holder(world: World) {
    world.old_table("Old", 3).await;
    world.clock.set(chrono::Utc::now());
    let run = world.start(&world.archive_run().await).await;
    world.step().await;
    let server = Server::start(&world, &[]).await;
    for line in ["POST /api/archive-runs", "POST /api/tables/Old/restores"] {
        let (status, problem) = server.call(line, json!({})).await;
        assert_eq!(status, 409);
        assert_says(&problem["detail"], &format!("archive run {run}, started by tester"));
    }
    server.call(&format!("POST /api/runs/{run}/cancel"), json!({})).await;
    world.finish(run).await;
    assert_eq!(server.call(&format!("GET /api/runs/{run}"), Null).await.0, 409);
}

async fn the_curl_example_plans_rolls_back_and_polls(world: World) {
    world.staged_table("Orders", json!({})).await;
    world.load("Orders", "(1, 1, NULL, 1)").await;
    let moment = world.now();
    world.load("Orders", "(1, 2, NULL, 1)").await;
    let server = Server::start(&world, &["--key", "0123456789abcdef"]).await;
    let mut script = Site::program(repository().join("examples/rollback.sh"));
    script
        .env("TIDEMARK_URL", &server.origin)
        .env("TIDEMARK_KEY", "0123456789abcdef")
        .args(["ODS.Orders", &moment]);
    assert_says(output_of(&mut script).await, r#""rowsToRemove": 1"#);
    assert_eq!(world.count("[ODS].[Orders]").await, 2);
    assert_says(output_of(script.arg("--execute")).await, r#""state": "succeeded""#);
    assert_eq!(world.live("Orders", "Amount, IsCurrent").await, ["1|1"]);
}
