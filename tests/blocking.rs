//! Purged rows stay out.

use tidemark_core::rule;

use crate::support::fixtures::STATE;
use crate::support::*;

tests!(both:
    no_load_type_brings_purged_rows_back, a_block_outlives_its_rule_until_it_is_lifted,
    a_live_row_in_blocked_space_is_not_closed_for_absence, renamed_columns_keep_their_hashes_and_blocks;
    sqlite: memory_stays_small_after_a_year_of_nightly_purges,
);

const DELIVERY: &str = "(1, 1, '2010-01-01', 1), (2, 1, '2025-01-01', 1), (3, 1, NULL, 1)";

fn five_years() -> serde_json::Value {
    json!({ "mode": "business", "column": "Day", "retention": "5y" })
}

async fn purged(world: &World) {
    world.staged_table("Orders", json!({ "deltaColumn": "Modified" })).await;
    world.load("Orders", DELIVERY).await;
    let saved = world.try_set("Orders", five_years()).await.unwrap();
    assert_says(saved.suggested_load_filter.unwrap(), ">= '2020-06-16' OR");
    world.enable_purge().await;
    assert_eq!(world.archive().await.rows_deleted, 1);
}

async fn admitted(world: &World) -> Vec<String> {
    world.rows("SELECT Id FROM [STAGE].[Orders_Admitted]").await
}

async fn no_load_type_brings_purged_rows_back(world: World) {
    purged(&world).await;
    for load_type in ["FULL", "DELTA", "DELTAIMAGE", "IMAGE", "RELOAD", "OVERWRITE", "ADDITIONAL"] {
        world.set("Orders", json!({ "loadType": load_type })).await;
        assert_eq!(world.load("Orders", DELIVERY).await["blockedRows"], 1, "{load_type}");
        assert_eq!(world.rows("SELECT DISTINCT Id FROM [ODS].[Orders]").await, ["2", "3"], "{load_type}");
    }
    let logged = "[Monitoring].[LS_Trans] WHERE Step = 'Blocked archived-space rows in page' AND [Rows] = 1";
    assert_eq!(world.count(logged).await, 7);
}

async fn a_block_outlives_its_rule_until_it_is_lifted(world: World) {
    purged(&world).await;
    world.set("Orders", json!({ "keepStage": true })).await;
    world.stage("Orders", DELIVERY).await;
    for change in [
        json!({ "retention": "50y" }),
        json!({ "column": "", "clause": "Amount < 0", "retention": "" }),
        json!({ "mode": "off" }),
    ] {
        world.set("Orders", change).await;
        assert_eq!(admitted(&world).await, ["2", "3"]);
        assert_eq!(world.run(RunKind::Load, "Orders").await.result.unwrap()["blockedRows"], 1);
    }
    world.sql("DELETE FROM [LoadManagement].[ArchiveLog]").await;
    assert_eq!(admitted(&world).await, ["1", "2", "3"]);
    assert_eq!(world.run(RunKind::Load, "Orders").await.result.unwrap()["newRows"], 1);

    world.set("Orders", json!({ "mode": "business", "clause": "Id = 2" })).await;
    world.archive().await;
    world.set("Orders", json!({ "mode": "off" })).await;
    assert_eq!(admitted(&world).await, ["1", "3"]);
    rule::unblock(&world.context, &world.table("Orders").await, "tester").await.unwrap();
    assert_eq!(admitted(&world).await, ["1", "2", "3"]);
}

async fn a_live_row_in_blocked_space_is_not_closed_for_absence(world: World) {
    world.staged_table("Orders", json!({ "loadType": "image" })).await;
    world.load("Orders", DELIVERY).await;
    world.set("Orders", five_years()).await;
    world.stage("Orders", "(2, 1, '2025-01-01', 1)").await;
    assert_eq!(admitted(&world).await, ["1", "2"]);
    world.run(RunKind::Load, "Orders").await;
    assert_eq!(world.live("Orders", STATE).await, ["1|1|1", "2|1|1", "3|1|0"]);
    world.set("Orders", json!({ "loadType": "overwrite" })).await;
    world.load("Orders", "(2, 2, '2025-01-01', 1)").await;
    assert_eq!(world.live("Orders", STATE).await, ["1|1|1", "2|2|1"]);
}

async fn memory_stays_small_after_a_year_of_nightly_purges(world: World) {
    world.staged_table("Orders", json!({})).await;
    let days = format!("SELECT n, 1, date('2020-06-15', n || ' days'), 1 FROM {}", fixtures::numbers(365));
    world.load("Orders", &days).await;
    world.set("Orders", five_years()).await;
    world.enable_purge().await;
    for _ in 0..365 {
        world.pass_days(1);
        assert_eq!(world.archive().await.rows_deleted, 1);
    }
    assert_eq!(world.count("[LoadManagement].[ArchiveLog]").await, 1);
    // Step logs are trimmed, and the audit is not.
    assert!(world.count("[LoadManagement].[Run]").await <= 91);
    assert_eq!(world.count("[Monitoring].[Audit] WHERE Action = 'purge'").await, 365);
}

async fn renamed_columns_keep_their_hashes_and_blocks(world: World) {
    purged(&world).await;
    world.sql("DROP VIEW [STAGE].[Orders_Admitted]; DROP TABLE [STAGE].[Orders]").await;
    world.sql("CREATE TABLE [STAGE].[Orders] (Number int, Total int, Due date, Modified int)").await;
    for (old, new) in [("Id", "Number"), ("Amount", "Total"), ("Day", "Due")] {
        world.rename_column("Orders", old, new).await;
    }
    world.set("Orders", json!({ "mode": "off" })).await;
    world.set("Orders", json!({ "renamed": ["Id=Number", "amount=Total", "Day=Due"] })).await;
    world.sql(&format!("INSERT INTO [STAGE].[Orders] VALUES {DELIVERY}")).await;
    let load = world.run(RunKind::Load, "Orders").await.result.unwrap();
    assert_eq!([&load["blockedRows"], &load["changedRows"], &load["newRows"]], [1, 0, 0]);
}
