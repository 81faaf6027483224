//! `_IncArchive`: each version once, whatever becomes of the table's columns.

use std::sync::Arc;

use tidemark_core::archive::view;
use tidemark_core::control::{ArchiveLayout, Json, UsedTable};
use tidemark_core::format::Layout;
use tidemark_core::history::History;
use tidemark_core::model::{Column, Shape, TableName};
use tidemark_core::warehouse::{Dialect, TSql};

use crate::support::fixtures::OLD;
use crate::support::*;

tests!(both:
    columns_may_be_added_dropped_and_renamed, a_view_that_is_out_of_date_fails,
    an_archived_open_version_ends_where_the_next_begins, the_view_stays_when_archiving_is_switched_off,
    a_new_column_under_a_renamed_ones_name_starts_empty;
    tsql: a_widened_column_is_followed_and_a_narrowed_one_refused, without_a_lake_location_the_view_is_skipped,
);
tests!(python on Sqlite: sqlfluff_parses_the_view_and_the_init_script);

async fn purged(world: &World) -> Vec<String> {
    let before = world.old_table("Old", 3).await;
    world.enable_views().await;
    world.enable_purge().await;
    assert_eq!(world.archive().await.view.unwrap(), "up to date");
    before
}

async fn columns_may_be_added_dropped_and_renamed(world: World) {
    purged(&world).await;
    world.insert_old_row("Old", 4).await;
    world.alter("Old", "ADD Extra date").await;
    world.alter("Old", "DROP COLUMN Amount").await;
    world.rename_column("Old", "Note", "Remark").await;
    world.sql("UPDATE [ODS].[Old] SET Extra = '2020-02-02'").await;
    if world.backend == Backend::Sqlite {
        // SQLite has no column ids, so it has to ask.
        assert_says(world.archive().await.view.unwrap(), "--renamed Note=Remark");
        world.set("Old", json!({ "renamed": ["Note=Remark"] })).await;
    }
    assert_eq!(world.archive().await.view.unwrap(), "up to date");
    let whole = ["1|café 1|NULL", "2|café 2|NULL", "3|café 3|2020-02-02", "4|late|2020-02-02"];
    assert_eq!(world.view("Old", "Id, Remark, Extra").await, whole);
    world.run(RunKind::Restore, "Old").await;
    assert_eq!(world.live("Old", "Id, Remark, Extra").await, whole);
    assert_eq!(world.view("Old", "Id, Remark, Extra").await, whole);
}

async fn a_view_that_is_out_of_date_fails(world: World) {
    purged(&world).await;
    // As after a purge under a new layout, whose refresh of the view failed.
    world.sql("UPDATE [LoadManagement].[ArchiveFile] SET Layout = 'another'").await;
    for _ in ["with live rows", "with none"] {
        let error = world.try_rows("SELECT COUNT(*) FROM [ODS].[Old_IncArchive]").await.unwrap_err();
        assert_says(error, "this view is out of date");
        world.sql("DELETE FROM [ODS].[Old]").await;
    }
}

async fn an_archived_open_version_ends_where_the_next_begins(world: World) {
    world.staged_table("Orders", json!({})).await;
    world.load("Orders", "(1, 10, '2010-01-01', 1), (2, 20, '2010-01-01', 1)").await;
    world.set("Orders", json!({ "mode": "business", "column": "Day", "retention": "5y" })).await;
    world.enable_views().await;
    world.enable_purge().await;
    world.archive().await;
    world.load("Orders", "(1, 11, '2025-01-01', 2)").await;

    let whole = world.view("Orders", "Id, Amount, IsCurrent, ETL_EndDate").await;
    let successor = world.live("Orders", "ETL_Date").await.remove(0);
    assert_eq!(whole[0], format!("1|10|0|{successor}"));
    assert!(whole[1].starts_with("1|11|1|2999") && whole[2].starts_with("2|20|1|2999") && whole.len() == 3);
    world.run(RunKind::Restore, "Orders").await;
    assert_eq!(world.live("Orders", "Id, Amount, IsCurrent, ETL_EndDate").await, whole);
}

async fn the_view_stays_when_archiving_is_switched_off(world: World) {
    let before = purged(&world).await;
    world.set("Old", json!({ "mode": "off" })).await;
    assert_eq!(world.view("Old", OLD).await, before);
    world.sql("ALTER TABLE [ODS].[Old] ADD Extra date").await;
    world.archive().await;
    assert_eq!(world.view("Old", "Extra").await, ["NULL"; 3]);
}

async fn a_new_column_under_a_renamed_ones_name_starts_empty(world: World) {
    purged(&world).await;
    world.rename_column("Old", "Amount", "Former").await;
    world.alter("Old", "ADD Amount int").await;
    world.set("Old", json!({ "renamed": ["Amount=Former"] })).await;
    world.archive().await;
    assert_eq!(world.view("Old", "Former, Amount").await, ["10|NULL", "20|NULL", "30|NULL"]);
}

async fn a_widened_column_is_followed_and_a_narrowed_one_refused(world: World) {
    let before = purged(&world).await;
    world.alter("Old", "ALTER COLUMN Note nvarchar(6)").await;
    assert_says(world.archive().await.view.unwrap(), "widen it again");
    assert_says(world.refused(RunKind::Restore, "Old").await, "widen it again");
    world.alter("Old", "ALTER COLUMN Note nvarchar(max)").await;
    world.alter("Old", "ALTER COLUMN Amount bigint").await;
    world.archive().await;
    assert_eq!(world.view("Old", OLD).await, before);
}

async fn without_a_lake_location_the_view_is_skipped(world: World) {
    world.old_table("Old", 3).await;
    world.enable_purge().await;
    let outcome = world.archive().await;
    assert_eq!(
        (outcome.rows_deleted, outcome.view.unwrap().as_str()),
        (2, "skipped: ArchiveLakeLocation is empty")
    );
}

/// For SQL Server, with two layouts and archived open versions.
fn azure_view() -> String {
    let columns = [
        ("Id", "bigint"),
        ("KeyHash", "varbinary(66)"),
        ("From", "datetime2(7)"),
        ("To", "datetime2(3)"),
        ("Price", "money"),
        ("Seen", "datetimeoffset(7)"),
        ("Full name", "varchar(20)"),
    ];
    let columns: Vec<Column> = columns.map(|(name, ty)| Column::new(name, ty.to_owned().into())).into();
    let layout = |width: usize| {
        let layout = Arc::unwrap_or_clone(Layout::of_columns(None, &columns[..width]).unwrap());
        ArchiveLayout { id: 0, table_id: 7, name: layout.id(), layout: Json(layout) }
    };
    let layouts = [layout(5), layout(7)];
    let (valid_from, valid_to) = (Some("From".to_owned()), Some("To".to_owned()));
    let table = UsedTable {
        id: 7,
        folder: "ERP/ODS/Item".into(),
        row_id: "Id".into(),
        valid_from,
        valid_to,
        ..Default::default()
    };
    let history =
        History::new(&table, Shape { name: TableName::new("ODS", "Item"), incarnation: None, columns })
            .unwrap();
    let view =
        view::text(&TSql::SQL_SERVER, &history, "adls://lake@account.invalid", &layouts, true).unwrap();
    [&view.preparation[..2], &TSql::SQL_SERVER.replace_view(&view.name, &view.select)].concat().join("\nGO\n")
}

#[test]
fn the_view_for_azure_sql_has_this_text() {
    insta::assert_snapshot!(azure_view());
}

async fn sqlfluff_parses_the_view_and_the_init_script(world: World) {
    let script = world.cli(&["init", "--script", "--lake-location", "adls://lake@account.invalid"]).await;
    // sqlfluff skips long files, and does not know the last grant's class.
    let script = &script[script.find("CREATE VIEW").unwrap()..script.find("GRANT REFERENCES").unwrap()];
    for text in [&azure_view(), script] {
        let file = world.folder.path().join("text.sql");
        std::fs::write(&file, text).unwrap();
        let mut parse = tokio::process::Command::new("sqlfluff");
        assert_says(
            output_of(parse.args(["parse", "--dialect", "tsql"]).arg(file)).await,
            "create_view_statement",
        );
    }
}
