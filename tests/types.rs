//! Every type comes back exactly, or is refused. Expected values are literals, so that no lossy
//! decoder can agree with itself.

use std::sync::Arc;

use tidemark_core::format::Layout;
use tidemark_core::model::TableName;

use crate::support::*;

tests!(sqlite: sqlite_values_come_back, a_value_of_the_wrong_type_is_refused);
tests!(tsql:
    every_type_comes_back, types_without_an_exact_form_are_refused, the_two_decoders_agree,
    computed_columns_and_large_values_are_restored, a_datetime_watermark_resends_nothing,
);
tests!(python on TSql: duckdb_and_pyarrow_read_the_rows_that_left);

/// A type, a value in T-SQL, and that value as Tidemark prints it.
const EDGES: &[(&str, &str, &str)] = &[
    ("bit", "1", "1"),
    ("tinyint", "255", "255"),
    ("smallint", "-32768", "-32768"),
    ("int", "2147483647", "2147483647"),
    ("bigint", "-9223372036854775807", "-9223372036854775807"),
    ("real", "0.1e0", "0.10000000149011612"),
    ("float", "1.7976931348623157e308", "1.7976931348623157e308"),
    ("decimal(38,20)", "2800003753376.2", "2800003753376.20000000000000000000"),
    ("decimal(38,0)", "-99999999999999999999999999999999999999", "-99999999999999999999999999999999999999"),
    ("numeric(5,2)", "-0.05", "-0.05"),
    ("money", "922337203685477.5807", "922337203685477.5807"),
    ("smallmoney", "-214748.3648", "-214748.3648"),
    ("date", "'0001-01-01'", "0001-01-01"),
    ("time(0)", "'23:59:59'", "23:59:59"),
    ("time(7)", "'23:59:59.999999'", "23:59:59.999999"),
    ("smalldatetime", "'2079-06-06T23:59:00'", "2079-06-06 23:59:00"),
    ("datetime", "'1753-01-01T11:44:31.857'", "1753-01-01 11:44:31.857"),
    ("datetime2(0)", "'2999-01-01'", "2999-01-01 00:00:00"),
    ("datetime2(7)", "'9999-12-31 23:59:59.999999'", "9999-12-31 23:59:59.999999"),
    ("datetime2(6)", "'0001-01-01 00:00:00.000001'", "0001-01-01 00:00:00.000001"),
    ("datetimeoffset(3)", "'2024-10-27 02:00:00 +02:00'", "2024-10-27 02:00:00+02:00"),
    ("datetimeoffset(7)", "'2024-10-27 02:00:00.123456 -03:30'", "2024-10-27 02:00:00.123456-03:30"),
    ("char(6)", "'café'", "café  "),
    ("varchar(10)", "'café €'", "café €"),
    ("varchar(max)", "''", ""),
    ("nchar(3)", "N'ж'", "ж  "),
    ("nvarchar(3000)", "N'😀 ''x'' '", "😀 'x' "),
    ("nvarchar(max)", "N'NULL '", "NULL "),
    ("text", "'old'", "old"),
    ("ntext", "N'älter'", "älter"),
    ("xml", "N'<a/>'", "<a/>"),
    ("binary(3)", "0x0001", "0x000100"),
    ("varbinary(max)", "0x", "0x"),
    ("image", "0xFF00", "0xFF00"),
    ("uniqueidentifier", "'9C0C9EED-FEAC-474E-8000-0123456789AB'", "9c0c9eed-feac-474e-8000-0123456789ab"),
];

/// What Babelfish cannot hold. The decoders' own tests have these values too.
const SQL_SERVER_EDGES: &[(&str, &str, &str)] = &[
    ("datetime2(7)", "'9999-12-31 23:59:59.9999999'", "9999-12-31 23:59:59.9999999"),
    ("time(7)", "'00:00:00.0000001'", "00:00:00.0000001"),
    ("datetimeoffset(7)", "'0001-01-01 14:00:00.0000001 +14:00'", "0001-01-01 14:00:00.0000001+14:00"),
    ("nvarchar(5)", "N'a' + NCHAR(0) + N'b'", "a\0b"),
];

/// `ODS.Typed`, whose rows all match its rule. Returns its columns' names.
async fn typed_table(world: &World, types: &[&str], rows: &[Vec<String>]) -> String {
    let columns: String = types.iter().enumerate().map(|(at, ty)| format!(", c{at} {ty} NULL")).collect();
    world.sql(&format!("CREATE TABLE [ODS].[Typed] (Id int PRIMARY KEY{columns})")).await;
    let insert = |(id, row): (usize, &Vec<String>)| {
        format!("INSERT INTO [ODS].[Typed] VALUES ({id}, {});", row.join(", "))
    };
    world.sql(&rows.iter().enumerate().map(insert).collect::<String>()).await;
    world.add("Typed", json!({ "rowId": "Id", "mode": "business", "clause": "Id >= 0" })).await;
    world.enable_purge().await;
    (0..types.len()).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ")
}

/// Through the decoder that keeps money exact.
async fn exactly(world: &World, from: &str, columns: &str) -> Vec<Vec<String>> {
    // Babelfish gives a union's numbers the wrong scale unless every column is selected.
    let sql = world.native(&format!("SELECT Id, {columns} FROM [ODS].[{from}] ORDER BY Id"));
    let rows = world.context.warehouse.driver().run_script(&sql).await.unwrap().rows;
    rows.iter().map(|row| row[1..].iter().map(ToString::to_string).collect()).collect()
}

async fn round_trip(world: &World, edges: &[(&str, &str, &str)]) {
    let types: Vec<&str> = edges.iter().map(|edge| edge.0).collect();
    let nulls = vec!["NULL".to_owned(); edges.len()];
    let columns =
        typed_table(world, &types, &[edges.iter().map(|edge| edge.1.to_owned()).collect(), nulls.clone()])
            .await;
    let expected = [edges.iter().map(|edge| edge.2.to_owned()).collect(), nulls];
    world.enable_views().await;
    assert_eq!(world.archive().await.view.unwrap(), "up to date");
    assert_eq!(world.purged("Typed", &columns).await, expected.each_ref().map(|row| row.join("|")));
    assert_eq!(world.view("Typed", "Id").await, ["0", "1"]);
    assert_eq!(exactly(world, "Typed_IncArchive", &columns).await, expected);
    world.run(RunKind::Restore, "Typed").await;
    assert_eq!(exactly(world, "Typed", &columns).await, expected);
}

async fn every_type_comes_back(world: World) {
    let more = if world.is_babelfish().await { &[] } else { SQL_SERVER_EDGES };
    round_trip(&world, &[EDGES, more].concat()).await;
}

async fn sqlite_values_come_back(world: World) {
    let edges = [
        ("INTEGER", "-9223372036854775808", "-9223372036854775808"),
        ("REAL", "0.1", "0.1"),
        ("NUMERIC", "25000", "25000"),
        ("DECIMAL(9,2)", "0.07", "0.07"),
        ("TEXT", "'a' || char(0) || 'b'", "a\0b"),
        ("TEXT", "''", ""),
        ("BLOB", "X'00FF'", "0x00FF"),
        ("DATETIME", "'9999-12-31T23:59:59.9999999+02:00'", "9999-12-31T23:59:59.9999999+02:00"),
    ];
    round_trip(&world, &edges).await;
}

async fn a_value_of_the_wrong_type_is_refused(world: World) {
    typed_table(&world, &["INTEGER"], &[vec!["'seven'".into()]]).await;
    assert_says(world.refused(RunKind::Archive, "Typed").await, "column c0 (bigint) holds text");
    assert_eq!(world.live("Typed", "c0").await, ["seven"]);
}

async fn types_without_an_exact_form_are_refused(world: World) {
    for ty in ["sql_variant", "geography"] {
        if world.try_sql(&format!("CREATE TABLE [ODS].[{ty}] (Id int PRIMARY KEY, Odd {ty})")).await.is_err()
        {
            assert!(ty == "geography" && world.is_babelfish().await);
            continue;
        }
        let error = world.try_add(ty, json!({ "rowId": "Id" })).await.unwrap_err();
        assert_says(error, &format!("column Odd has type {ty}"));
    }
}

fn random_value(random: &mut fastrand::Rng, ty: &str) -> String {
    let digits = |random: &mut fastrand::Rng, most: usize| {
        (0..random.usize(1..=most)).map(|_| random.digit(10)).collect::<String>()
    };
    let day = format!("{}-{:02}-{:02}", random.u32(1901..2079), random.u32(1..=12), random.u32(1..=28));
    let time = format!(
        "{:02}:{:02}:{:02}.{}",
        random.u32(..23),
        random.u32(..60),
        random.u32(..60),
        digits(random, 3)
    );
    let sign = ["", "-"][random.usize(..2)];
    let text = |random: &mut fastrand::Rng, letters: &str| {
        let letters: Vec<char> = letters.chars().collect();
        (0..random.usize(..=3)).map(|_| letters[random.usize(..letters.len())]).collect::<String>()
    };
    match ty.split('(').next().unwrap() {
        _ if random.u8(..8) == 0 => "NULL".to_owned(),
        "bit" => random.u8(..2).to_string(),
        "tinyint" => random.u8(..).to_string(),
        "smallint" => random.i16(..).to_string(),
        "int" => random.i32(..).to_string(),
        "bigint" => random.i64(..).to_string(),
        "real" | "float" => format!("{sign}{}e{}", random.f64(), random.i32(-30..30)),
        "decimal" | "money" => format!("{sign}{}.{}", digits(random, 14), digits(random, 20)),
        "numeric" | "smallmoney" => format!("{sign}{}.{}", digits(random, 2), digits(random, 4)),
        "date" => format!("'{day}'"),
        "time" => format!("'{time}{}'", digits(random, 4)),
        "smalldatetime" | "datetime" => format!("'{day}T{time}'"),
        "datetime2" => format!("'{day} {time}{}'", digits(random, 4)),
        "datetimeoffset" => format!("'{day} {time} {}{:02}:30'", ["+", "-"][sign.len()], random.u8(..14)),
        "char" | "varchar" | "text" => format!("'{}'", text(random, "aé €ÿ\t")),
        "nchar" => format!("N'{}'", text(random, "aж \u{FEFF}")),
        "nvarchar" | "ntext" => format!("N'{}'", text(random, "aж😀 \u{FEFF}\n")),
        "xml" => format!("N'<a>{}</a>'", text(random, "aж😀")),
        "uniqueidentifier" => format!("'{}'", uuid::Uuid::from_u128(random.u128(..))),
        _ => format!("0x{:06X}", random.u32(..1 << 24)),
    }
}

async fn the_two_decoders_agree(world: World) {
    let (mut random, types): (_, Vec<&str>) =
        (fastrand::Rng::with_seed(1), EDGES.iter().map(|edge| edge.0).collect());
    let rows: Vec<Vec<String>> =
        (0..300).map(|_| types.iter().map(|ty| random_value(&mut random, ty)).collect()).collect();
    let columns = typed_table(&world, &types, &rows).await;

    let mut session = world.context.session().await.unwrap();
    let shape = session.shape(&TableName::new("ODS", "Typed")).await.unwrap();
    let select = format!("SELECT {} FROM ODS.Typed ORDER BY Id", session.dialect.read_all(&shape.columns));
    let (layout, (sender, mut receiver)) = (Layout::of(&shape).unwrap(), tokio::sync::mpsc::channel(2));
    world.context.warehouse.driver().export(&select, Arc::clone(&layout), sender.clone()).await.unwrap();
    session.fetch(&select, layout, sender).await.unwrap();
    let (exported, fetched) = (receiver.recv().await.unwrap(), receiver.recv().await.unwrap());
    assert_eq!((exported.len(), exported.first_difference(&fetched)), (300, None));
    drop(session);

    let before = exactly(&world, "Typed", &columns).await;
    assert_eq!(world.archive().await.rows_deleted, 300);
    world.run(RunKind::Restore, "Typed").await;
    for (after, before) in exactly(&world, "Typed", &columns).await.iter().zip(&before) {
        assert_eq!(after, before);
    }
}

async fn computed_columns_and_large_values_are_restored(world: World) {
    if world.is_babelfish().await {
        world.sql("EXEC sp_babelfish_configure 'escape_hatch_rowversion', 'ignore'").await;
    }
    world
        .sql(
            "CREATE TABLE ODS.Big (Id int IDENTITY(5, 5) PRIMARY KEY, Quantity int, Twice AS Quantity * 2,
               Stamp rowversion, Body nvarchar(max), At time(3));
             INSERT INTO ODS.Big (Quantity, Body, At)
             VALUES (1, REPLICATE(CAST(N'é' AS nvarchar(max)), 100000), '12:00:00.123'), (2, N'', NULL)",
        )
        .await;
    world.add("Big", json!({ "rowId": "Id", "mode": "business", "clause": "Id > 0" })).await;
    let before = world.live("Big", "Id, Quantity, Twice, Body, At").await;
    world.enable_purge().await;
    world.archive().await;
    assert_eq!(world.purged("Big", "Stamp").await[0].len(), "0x".len() + 16);
    let outcome = world.run(RunKind::Restore, "Big").await.result.unwrap();
    assert_eq!(outcome, json!({ "rowsRestored": 2, "rowsTheRuleWillMoveAgain": 2 }));
    assert!(world.live("Big", "Id, Quantity, Twice, Body, At").await == before);
}

async fn a_datetime_watermark_resends_nothing(world: World) {
    world.sql("CREATE TABLE STAGE.Stamped (Id int, Modified datetime)").await;
    world.add("Stamped", json!({ "key": ["Id"], "loadType": "delta", "deltaColumn": "Modified" })).await;
    for time in ["13:39:40.833", "13:39:40.837"] {
        world.sql(&format!("INSERT INTO STAGE.Stamped VALUES (1, '2024-01-01T{time}')")).await;
        world.run(RunKind::Load, "Stamped").await;
        assert_eq!(world.watermark("Stamped").await, format!("2024-01-01 {time}"));
        let later =
            "Modified > (SELECT CONVERT(datetime, LatestRecord, 121) FROM LoadManagement.vwExtractor)";
        assert_eq!(world.count(&format!("ODS.Stamped WHERE {later}")).await, 0);
    }
}

async fn duckdb_and_pyarrow_read_the_rows_that_left(world: World) {
    let row = [
        "922337203685477.5807",
        "255",
        "'9999-12-31 23:59:59.999999'",
        "'2024-01-01 12:00:00 +02:00'",
        "N'é'",
    ];
    let types = ["money", "tinyint", "datetime2(7)", "datetimeoffset(0)", "nvarchar(5)"];
    typed_table(&world, &types, &[row.map(String::from).into()]).await;
    world.archive().await;
    let bytes = world.files().read(&world.paths("archive").await[0]).await.unwrap().unwrap();
    std::fs::write(world.folder.path().join("a.parquet"), bytes).unwrap();
    let script = "import duckdb, json, pyarrow.parquet as pq
print(*duckdb.sql(\"SELECT c0, c1, c2, epoch(c3)::BIGINT, c3__offset, c4 FROM 'a.parquet'\").fetchall()[0])
print(*pq.read_table('a.parquet', columns=['c0', 'c1', 'c2', 'c4']).to_pylist()[0].values())
print(json.loads(pq.read_metadata('a.parquet').metadata[b'tidemark'])['layout']['columns'][1]['type'])";
    let read = output_of(
        tokio::process::Command::new("python3").args(["-c", script]).current_dir(world.folder.path()),
    )
    .await;
    let common = "922337203685477.5807 255 9999-12-31 23:59:59.999999";
    assert_eq!(read, format!("{common} 1704103200 120 é\n{common} é\nmoney\n"));
}
