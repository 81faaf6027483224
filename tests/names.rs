//! Names stay names, and input has limits.

use std::collections::BTreeSet;

use tidemark_core::model::TableName;

use crate::support::*;

tests!(both: awkward_names_go_all_the_way_round, a_thousand_columns_go_round_in_bounded_memory,
    a_50_mb_value_goes_round_in_bounded_memory; sqlite: input_past_a_limit_is_refused);

async fn awkward_names_go_all_the_way_round(world: World) {
    let names = [
        "O'Brien",
        "a]b",
        "a[b",
        "x.y",
        "../..",
        "a/b",
        "a\\b",
        "*",
        "two words",
        "café",
        "_hidden",
        "%",
        "<b>x</b>",
        "@P1",
    ];
    let dialect = world.context.session().await.unwrap().dialect;
    world.enable_views().await;
    world.enable_purge().await;
    let mut folders = BTreeSet::new();
    for name in names {
        let (stage, history, column) =
            (dialect.table(&TableName::new("STAGE", name)), TableName::new("ODS", name), dialect.quote(name));
        let table = history.to_string();
        world.sql(&format!("CREATE TABLE {stage} ({column} int, Amount int)")).await;
        let options = json!({ "source": name, "key": [column], "surrogate": true, "mode": "closed", "retention": "1d" });
        world.add(&table, options).await;
        let mut load = json!(null);
        for amount in [1, 2] {
            world.sql(&format!("INSERT INTO {stage} VALUES (7, {amount})")).await;
            load = world.run(RunKind::Load, &table).await.result.unwrap();
        }
        world.pass_days(3);
        assert_eq!(world.run(RunKind::Archive, &table).await.rows_deleted, 1, "{name}");
        let select = format!(
            "SELECT {column}, Amount, IsCurrent FROM {}",
            dialect.table(&history.with_suffix("_IncArchive"))
        );
        assert_eq!(world.rows(&select).await, ["7|1|0", "7|2|1"], "{name}");
        let file = world.catalogue(&table, tidemark_core::control::FileState::Purged).await.remove(0);
        assert_eq!(file.path.split('/').count(), 7, "{}", file.path);
        folders.insert(file.path.rsplit_once('/').unwrap().0.to_lowercase());
        // Babelfish's SET IDENTITY_INSERT splits a quoted name at its dots and spaces.
        if name.contains(['.', ' ']) && world.backend == Backend::TSql && world.is_babelfish().await {
            continue;
        }
        world.roll_back(&table, json!({ "beforeLoad": load["id"] })).await;
        assert_eq!(world.rows(&select).await, ["7|1|1"], "{name}");
    }
    assert_eq!(folders.len(), names.len());
}

/// Runs the binary, and returns what it printed and its peak memory in megabytes.
async fn measured(world: &World, arguments: &[&str]) -> (String, u64) {
    let mut command = world.command(arguments);
    let child =
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let (status, mut peak) = (format!("/proc/{}/status", child.id().unwrap()), 0);
    let watch = async {
        loop {
            let text = std::fs::read_to_string(&status).unwrap_or_default();
            let kilobytes =
                text.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            peak = peak.max(kilobytes.unwrap_or(0u64) / 1024);
            pause(1).await;
        }
    };
    let output =
        tokio::select! { output = child.wait_with_output() => output.unwrap(), never = watch => never };
    (String::from_utf8(output.stderr).unwrap(), peak)
}

async fn assert_round_trip_within(world: &World, megabytes: u64) {
    world.add("Big", json!({ "rowId": "Id", "mode": "business", "clause": "Id > 0" })).await;
    world.enable_purge().await;
    let before = world.live("Big", "*").await;
    for (command, rows_after) in [(&["archive"][..], 0), (&["restore", "Big", "--yes"], before.len())] {
        let (said, peak) = measured(world, command).await;
        println!("{command:?} on {:?}: {peak} MB", world.backend);
        assert_eq!((said.as_str(), world.count("[ODS].[Big]").await), ("", rows_after as i64));
        assert!(peak < megabytes, "{command:?} took {peak} MB");
    }
    assert!(world.live("Big", "*").await == before);
}

async fn a_thousand_columns_go_round_in_bounded_memory(world: World) {
    let columns: String =
        (1..1000).map(|at| format!(", c{at} {}", ["int", "nvarchar(20)"][at % 2])).collect();
    let values: String =
        (1..1000).map(|at| if at % 5 == 0 { format!(", n + {at}") } else { ", NULL".to_owned() }).collect();
    world.sql(&format!("CREATE TABLE [ODS].[Big] (Id int PRIMARY KEY{columns})")).await;
    world.sql(&format!("INSERT INTO [ODS].[Big] SELECT n{values} FROM {}", fixtures::numbers(500))).await;
    assert_round_trip_within(&world, 300).await;
}

async fn a_50_mb_value_goes_round_in_bounded_memory(world: World) {
    let value = match world.backend {
        Backend::Sqlite => "hex(randomblob(25000000))",
        Backend::TSql => "REPLICATE(CAST('0123456789' AS varchar(max)), 5000000)",
    };
    world.sql(&format!("CREATE TABLE [ODS].[Big] (Id int PRIMARY KEY, Body varchar(max)); INSERT INTO [ODS].[Big] VALUES (1, {value})")).await;
    assert_round_trip_within(&world, 800).await;
}

async fn input_past_a_limit_is_refused(world: World) {
    world.old_table("Old", 3).await;
    std::fs::write(world.folder.path().join("huge.toml"), vec![b'#'; 20 << 20]).unwrap();
    let nested = format!("{}Id = 1{}", "(".repeat(900), ")".repeat(900));
    let (long, chain) = ("Id = 1 OR ".repeat(10_000), format!("Id = 1{}", "+1".repeat(3000)));
    for (arguments, limit) in [
        (&["table", "set", "Old", "--clause", &nested][..], "recursion limit"),
        (&["table", "set", "Old", "--clause", &long], "8000 characters"),
        (&["table", "set", "Old", "--clause", &chain], "2000 tokens"),
        (&["table", "set", "Old", "--retention", &"9".repeat(30)], "retention"),
        (&["rollback", "Old", "--to", &"2".repeat(100_000)], "not a date"),
        (&["config", "apply", "huge.toml"], "over 8 MB"),
    ] {
        // The cap is on address space, of which the allocator reserves a gigabyte up front.
        let mut capped = world.connected("bash");
        capped
            .args([
                "-c",
                r#"ulimit -v 2000000 -t 5 2>/dev/null; exec "$@""#,
                "-",
                env!("CARGO_BIN_EXE_tidemark"),
            ])
            .args(arguments);
        assert_says(Site::failure_of(2, &mut capped).await, limit);
    }
}
