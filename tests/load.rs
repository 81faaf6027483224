//! The seven load types, their hashes, and what a load refuses.

use crate::support::fixtures::{STATE, VERSIONS};
use crate::support::*;

tests!(both:
    each_load_type_does_what_its_name_says, hashes_tell_null_from_empty_and_do_not_run_together,
    duplicate_keys_are_decided_or_refused, an_empty_stage_closes_nothing_unasked, two_delta_columns_give_one_watermark,
    surrogate_keys_are_issued_once, hashes_in_stage_are_used_as_they_are, a_narrower_history_column_is_refused,
    two_loads_at_once_leave_one_current_row, a_filled_table_starts_from_its_highest_value;
    tsql: a_users_own_loader_takes_the_lease, the_smallest_change_of_any_type_makes_a_version,
    no_letter_is_lost_to_a_code_page,
);

async fn each_load_type_does_what_its_name_says(world: World) {
    // Key 1 stays the same, 2 changes, 3 (below the watermark) and 4 (at it) are absent, and 5 is new.
    for (load_type, after, watermark) in [
        ("FULL", "1|1|1 2|1|0 2|2|1 3|1|1 4|1|1 5|2|1", "NULL"),
        ("DELTA", "1|1|1 2|1|0 2|2|1 3|1|1 4|1|1 5|2|1", "9"),
        ("DELTAIMAGE", "1|1|1 2|1|0 2|2|1 3|1|1 4|1|0 5|2|1", "9"),
        ("IMAGE", "1|1|1 2|1|0 2|2|1 3|1|0 4|1|0 5|2|1", "NULL"),
        ("RELOAD", "1|1|0 1|1|1 2|1|0 2|2|1 3|1|0 4|1|0 5|2|1", "NULL"),
        ("OVERWRITE", "1|1|1 2|2|1 5|2|1", "NULL"),
        ("ADDITIONAL", "1|1|1 1|1|1 2|1|1 2|2|1 3|1|1 4|1|1 5|2|1", "9"),
    ] {
        world
            .staged_table(
                load_type,
                json!({ "loadType": load_type.to_lowercase(), "deltaColumn": "modified" }),
            )
            .await;
        world.load(load_type, "(1, 1, NULL, 5), (2, 1, NULL, 1), (3, 1, NULL, 1), (4, 1, NULL, 5)").await;
        world.load(load_type, "(1, 1, NULL, 5), (2, 2, NULL, 9), (5, 2, NULL, 6)").await;
        assert_eq!(world.live(load_type, STATE).await.join(" "), after, "{load_type}");
        assert_eq!(world.watermark(load_type).await, watermark, "{load_type}");
        assert_eq!(world.count(&format!("[STAGE].[{load_type}]")).await, 0);
    }
    assert_eq!(world.rows("SELECT Amount, Delta FROM [ODS].[FULL] WHERE Id = 2").await, ["1|N", "2|D"]);
    assert_eq!(
        world.count("[ODS].[FULL] a JOIN [ODS].[FULL] b ON b.Id = a.Id AND b.ETL_Date = a.ETL_EndDate").await,
        1
    );
    let logged = "SELECT [Copied rows], [New rows], [Delta rows], [Deleted rows], [Status] FROM [Monitoring].[vwLoads] \
                  WHERE [Process] = 'load' AND Target = 'ODS.IMAGE' AND LatestLoad = 1";
    assert_eq!(world.rows(logged).await, ["3|1|1|2|SUCCEEDED"]);
}

async fn hashes_tell_null_from_empty_and_do_not_run_together(world: World) {
    world.sql("CREATE TABLE [STAGE].[Pair] (A nvarchar(20), B nvarchar(20))").await;
    world.add("Pair", json!({ "key": ["A", "B"] })).await;
    let pairs = "(NULL, '1'), ('', '1'), ('1', NULL), ('a||b', 'c'), ('a', 'b||c'), ('ab', 'c'), ('a', 'bc'), ('a1:b=1:c', NULL), ('a', 'c')";
    for new in [9, 0] {
        world.sql(&format!("INSERT INTO [STAGE].[Pair] VALUES {pairs}")).await;
        assert_eq!(world.run(RunKind::Load, "Pair").await.result.unwrap()["newRows"], new);
    }
    assert_eq!(world.count("[ODS].[Pair] WHERE IsCurrent = 1").await, 9);
}

async fn duplicate_keys_are_decided_or_refused(world: World) {
    world.staged_table("Orders", json!({})).await;
    world.stage("Orders", "(7, 1, NULL, 1), (7, 2, NULL, 2), (8, 1, NULL, 1)").await;
    assert_says(world.refused(RunKind::Load, "Orders").await, "such as Id = 7");
    assert_eq!((world.count("[ODS].[Orders]").await, world.count("[STAGE].[Orders]").await), (0, 3));
    assert_eq!(world.rows("SELECT LoadStatus FROM [LoadManagement].[LoadLog]").await, ["FAILED"]);

    world.set("Orders", json!({ "loadType": "delta", "deltaColumn": "Modified" })).await;
    world.run(RunKind::Load, "Orders").await;
    assert_eq!(world.live("Orders", STATE).await, ["7|2|1", "8|1|1"]);
    world.stage("Orders", "(7, 3, NULL, 3), (7, 4, NULL, 3)").await;
    assert_says(world.refused(RunKind::Load, "Orders").await, "delta values are equal too");
}

async fn an_empty_stage_closes_nothing_unasked(world: World) {
    world.staged_table("Orders", json!({ "deltaColumn": "Modified" })).await;
    world.load("Orders", "(1, 1, NULL, 1)").await;
    for load_type in ["image", "deltaimage", "reload", "overwrite"] {
        world.set("Orders", json!({ "loadType": load_type })).await;
        assert_says(world.refused(RunKind::Load, "Orders").await, "--allow-empty");
    }
    world.set("Orders", json!({ "loadType": "delta" })).await;
    world.run(RunKind::Load, "Orders").await;
    assert_eq!(world.live("Orders", STATE).await, ["1|1|1"]);
}

async fn two_delta_columns_give_one_watermark(world: World) {
    world
        .staged_table(
            "Orders",
            json!({ "loadType": "delta", "deltaColumn": "Amount, Modified", "loadFilter": "Id > 0" }),
        )
        .await;
    world.load("Orders", "(1, 9, NULL, NULL), (1, 2, NULL, 10), (2, NULL, NULL, NULL)").await;
    assert_eq!(world.live("Orders", STATE).await, ["1|2|1", "2|NULL|1"]);
    world.load("Orders", "(3, 1, NULL, 1)").await;
    assert_eq!(
        world.rows("SELECT LatestRecord, LoadFilter FROM [LoadManagement].[vwExtractor]").await,
        ["10|Id > 0"]
    );
}

async fn surrogate_keys_are_issued_once(world: World) {
    world.staged_table("Orders", json!({ "surrogate": true })).await;
    world.load("Orders", "(20, 1, NULL, 1), (10, 1, NULL, 1)").await;
    world.load("Orders", "(10, 2, NULL, 2), (5, 1, NULL, 2)").await;
    let keys = world.rows("SELECT intKey, jsonKey FROM [LoadManagement].[SurrogateKeys]").await;
    assert_eq!(keys.join(" ").replace(": ", ":"), r#"1|{"Id":10} 2|{"Id":20} 3|{"Id":5}"#);
}

async fn hashes_in_stage_are_used_as_they_are(world: World) {
    world
        .sql("CREATE TABLE [STAGE].[Hashed] (Amount int, KeyHash varbinary(66), RowHash varbinary(66))")
        .await;
    world.add("Hashed", json!({})).await;
    let dialect = world.context.session().await.unwrap().dialect;
    let bytes = |byte: u8| dialect.literal(&tidemark_core::model::Value::Bytes(vec![byte].into()));
    for (amount, row_hash) in [(1, 7), (2, 7), (3, 8)] {
        world
            .sql(&format!(
                "INSERT INTO [STAGE].[Hashed] VALUES ({amount}, {}, {})",
                bytes(1),
                bytes(row_hash)
            ))
            .await;
        world.run(RunKind::Load, "Hashed").await;
    }
    assert_eq!(
        world.live("Hashed", "Amount, KeyHash, RowHash, IsCurrent").await,
        ["1|0x01|0x07|0", "3|0x01|0x08|1"]
    );
}

async fn a_narrower_history_column_is_refused(world: World) {
    world.staged_table("Orders", json!({})).await;
    world.sql("DROP VIEW [STAGE].[Orders_Admitted]; ALTER TABLE [STAGE].[Orders] ADD Rate float").await;
    assert_says(world.refused(RunKind::Load, "Orders").await, "add it there as float");
    world.alter("Orders", "ADD Rate int").await;
    assert_says(world.refused(RunKind::Load, "Orders").await, "cut or rounded");
}

async fn two_loads_at_once_leave_one_current_row(world: World) {
    world.staged_table("Orders", json!({ "keepStage": true })).await;
    world.stage("Orders", "(1, 1, NULL, 1), (2, 1, NULL, 1)").await;
    let load = || world.cli(&["load", "Orders"]);
    tokio::join!(load(), load(), load());
    assert_eq!(world.live("Orders", VERSIONS).await.len(), 2);
    assert_eq!(world.rows("SELECT DISTINCT ETLDate FROM [LoadManagement].[LoadLog]").await.len(), 3);
}

async fn a_users_own_loader_takes_the_lease(world: World) {
    world.staged_table("Orders", json!({ "loadType": "delta", "deltaColumn": "Modified" })).await;
    let begin = "EXEC LoadManagement.spBeginLoad @Target = 'ODS.Orders', @StartedBy = 'factory'";
    let started = world.rows(begin).await.remove(0);
    let [id, stamp, "NULL"] = started.split('|').collect::<Vec<_>>()[..] else { panic!("{started}") };
    assert_says(world.try_sql(begin).await.unwrap_err(), "held by the load of factory");
    let own = world.engine.start(&world.new_run(RunKind::Load, "Orders").await, &World::caller()).await;
    assert_says(own.unwrap_err(), "a load that factory began");

    let columns = "Id, Modified, ETL_Date, ETL_EndDate, KeyHash, RowHash, Delta, IsCurrent";
    world
        .sql(&format!(
            "INSERT INTO ODS.Orders ({columns}) VALUES (1, 4, '{stamp}', '2999-01-01', 0x01, 0x01, 'N', 1)"
        ))
        .await;
    let end = format!(
        "EXEC LoadManagement.spEndLoad @Target = 'Orders', @LoadId = {id}, @LatestRecord = '4', @CopiedRows = 1"
    );
    world.sql(&end).await;
    assert_says(world.try_sql(&end).await.unwrap_err(), "holds its lease");
    assert_eq!(world.rows("SELECT [Status], LatestRecord FROM Monitoring.vwLoads").await, ["SUCCEEDED|4"]);

    world.cli(&["rollback", "Orders", "--before-load", id, "--yes"]).await;
    assert_eq!((world.count("ODS.Orders").await, world.watermark("Orders").await.as_str()), (0, "NULL"));
}

async fn the_smallest_change_of_any_type_makes_a_version(world: World) {
    let pairs = [
        ("float", "0.1e0", "0.10000000000000002e0"),
        ("real", "1e0", "1.0000001e0"),
        ("money", "1.0001", "1.0002"),
        ("decimal(38,20)", "1.00000000000000000001", "1.00000000000000000002"),
        ("datetime", "'2024-01-01T00:00:00.003'", "'2024-01-01T00:00:00.007'"),
        ("datetime2(6)", "'2024-01-01 00:00:00.000001'", "'2024-01-01 00:00:00.000002'"),
        ("time(6)", "'00:00:00.000001'", "'00:00:00.000002'"),
        ("datetimeoffset(0)", "'2024-01-01 12:00:00 +01:00'", "'2024-01-01 13:00:00 +02:00'"),
        ("nvarchar(9)", "N'a'", "N'A'"),
        ("varchar(9)", "'a'", "'a '"),
        (
            "nvarchar(max)",
            "REPLICATE(CAST(N'a' AS nvarchar(max)), 9000) + N'a'",
            "REPLICATE(CAST(N'a' AS nvarchar(max)), 9000) + N'b'",
        ),
        ("varbinary(9)", "0x01", "0x0100"),
        ("xml", "N'<a/>'", "N'<b/>'"),
        ("bit", "0", "1"),
    ];
    let columns: String = pairs.iter().enumerate().map(|(at, pair)| format!(", c{at} {}", pair.0)).collect();
    world.sql(&format!("CREATE TABLE STAGE.Typed (Id int{columns})")).await;
    world.add("Typed", json!({ "key": ["Id"] })).await;
    for (is_changed, changed_rows) in [(false, 0), (false, 0), (true, pairs.len())] {
        for (at, (_, before, after)) in pairs.iter().enumerate() {
            world
                .sql(&format!(
                    "INSERT INTO STAGE.Typed (Id, c{at}) VALUES ({at}, {})",
                    if is_changed { after } else { before }
                ))
                .await;
        }
        let load = world.run(RunKind::Load, "Typed").await.result.unwrap();
        assert_eq!(load["changedRows"], changed_rows, "{:?}", world.live("Typed", "Id, IsCurrent").await);
    }
}

async fn a_filled_table_starts_from_its_highest_value(world: World) {
    let options = json!({ "loadType": "deltaimage", "deltaColumn": "Modified", "key": ["Id"] });
    world.staged_table("Orders", options.clone()).await;
    world.load("Orders", "(1, 1, NULL, 1), (2, 1, NULL, 7)").await;
    world.cli(&["table", "remove", "Orders"]).await;
    world.add("Orders", options).await;
    assert_eq!(world.load("Orders", "(2, 1, NULL, 7)").await["deletedRows"], 0);
}

async fn no_letter_is_lost_to_a_code_page(world: World) {
    let (cyrillic, latin) = ("COLLATE Cyrillic_General_CI_AS", "COLLATE Latin1_General_CI_AS");
    // Babelfish cannot alter a column's collation.
    let make_history = async |ty: &str, collate: &str| {
        world.sql("DROP VIEW IF EXISTS STAGE.Words_Admitted; DROP TABLE IF EXISTS ODS.Words").await;
        let framework = "KeyHash varbinary(66), RowHash varbinary(66), ETL_Date datetime2, ETL_EndDate datetime2, IsCurrent bit";
        let row_id = "Words_RowID bigint IDENTITY PRIMARY KEY";
        world
            .sql(&format!("CREATE TABLE ODS.Words ({row_id}, Word {ty} {collate}, Day date, {framework})"))
            .await;
    };
    world.sql(&format!("CREATE TABLE STAGE.Words (Word varchar(10) {cyrillic}, Day date)")).await;
    world.sql("INSERT INTO STAGE.Words VALUES (N'Привет', '2010-01-01')").await;
    make_history("varchar(10)", latin).await;
    world.add("Words", json!({ "key": ["Word"], "keepStage": true })).await;
    assert_says(world.refused(RunKind::Load, "Words").await, "letters could be lost");
    make_history("varchar(10)", cyrillic).await;
    world.run(RunKind::Load, "Words").await;
    world.set("Words", json!({ "mode": "business", "column": "Day", "retention": "1y" })).await;
    world.enable_purge().await;
    assert_eq!(world.archive().await.rows_deleted, 1);

    make_history("varchar(10)", latin).await;
    assert_says(world.refused(RunKind::Restore, "Words").await, "letters could be lost");
    make_history("nvarchar(10)", latin).await;
    world.run(RunKind::Restore, "Words").await;
    assert_eq!(world.live("Words", "Word").await, ["Привет"]);
    // The view compares keys of two collations, and the load converts between them.
    assert_eq!(world.count("STAGE.Words_Admitted").await, 1);
    world.set("Words", json!({ "mode": "off" })).await;
    world.cli(&["unblock", "Words"]).await;
    world.sql("INSERT INTO STAGE.Words VALUES (N'Пока', NULL)").await;
    world.run(RunKind::Load, "Words").await;
    assert_eq!(world.live("Words", "Word").await, ["Пока", "Привет"]);
}
