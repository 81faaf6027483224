use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::file::reader::{FileReader as _, SerializedFileReader};

use super::writer::FileWriter;
use super::*;
use crate::model::{Column, Shape, SqlType, TableName, Value};

fn layout(columns: &[(&str, &str)]) -> Arc<Layout> {
    Layout::of(&shape(columns)).unwrap()
}

fn shape(columns: &[(&str, &str)]) -> Shape {
    let columns = columns.iter().map(|(name, ty)| Column::new(*name, ty.to_string().into())).collect();
    Shape { name: TableName::new("ODS", "T"), incarnation: None, columns }
}

fn write(layout: &Arc<Layout>, values: &[Value<'_>], format: u32) -> (Bytes, FileSeal) {
    let mut builder = RowsBuilder::new(layout.clone());
    for value in values {
        builder.push(0, value).unwrap();
        builder.end_row();
    }
    let rows = builder.take().unwrap();
    let (table, layout) = (TableName::new("ODS", "T"), (**layout).clone());
    let footer = Footer { format, warehouse: "test".into(), table, rule: "1 = 1".into(), layout };
    let mut writer = FileWriter::new(&footer, &rows).unwrap();
    let early = writer.write(&rows).unwrap();
    let (late, seal) = writer.finish().unwrap();
    ([early, late].concat().concat().into(), seal)
}

#[test]
fn the_edges_of_every_type_come_back() {
    for (ty, texts) in [
        (
            "datetime2(7)",
            &["9999-12-31 23:59:59.9999999", "0001-01-01 00:00:00.0000001", "2999-01-01 00:00:00"][..],
        ),
        ("datetimeoffset(7)", &["2024-10-27 02:00:00.0000001+02:00", "2024-10-27 02:00:00-01:30"]),
        ("time(7)", &["23:59:59.9999999"]),
        ("money", &["922337203685477.5807", "-922337203685477.5808"]),
        ("decimal(38,20)", &["2800003753376.20000000000000000000"]),
        ("tinyint", &["255"]),
        ("uniqueidentifier", &["9c0c9eed-feac-474e-8000-0123456789ab"]),
        ("nvarchar(max)", &["a\0b", "", " ", "café"]),
        ("rowversion", &["0x000000000011AC8A"]),
        ("float", &["-0.0", "1.7976931348623157e308", "5e-324"]),
    ] {
        let layout = layout(&[("v", ty)]);
        let parse = |text: &&str| Value::parse(text, &layout.columns[0].ty).unwrap();
        let values: Vec<Value<'_>> = texts.iter().map(parse).chain([Value::Null]).collect();
        let (bytes, seal) = write(&layout, &values, FORMAT_VERSION);
        let rows = FileReader::check(bytes, &seal).unwrap().next().unwrap().unwrap();
        let read: Vec<String> = (0..texts.len()).map(|row| rows.value(row, 0).to_string()).collect();
        assert_eq!(read, texts, "{ty}");
        assert!(rows.value(texts.len(), 0).is_null());
    }
}

#[test]
fn a_value_that_would_be_rounded_is_refused_by_column() {
    for (ty, value) in [
        ("datetime2(6)", Value::DateTime(1)),
        ("decimal(9,2)", Value::Decimal(1234, 3)),
        ("real", Value::Float(0.1)),
        ("number", Value::Int(i64::MAX)),
        ("bigint", "seven".into()),
    ] {
        let error = RowsBuilder::new(layout(&[("Amount", ty)])).push(0, &value).unwrap_err();
        assert!(error.message.contains("column Amount"), "{error}");
    }
}

#[test]
fn types_without_an_exact_form_are_refused() {
    for ty in ["sql_variant", "geography", "hierarchyid", "vector"] {
        let error = Layout::of(&shape(&[("Odd", ty)])).unwrap_err();
        assert!(error.message.contains(&format!("column Odd has type {ty}")), "{error}");
    }
    assert!(Layout::of(&shape(&[("At", "time(7)"), ("At__100ns", "int")])).is_err());
}

#[test]
fn files_use_only_what_azure_sql_reads() {
    let values: Vec<Value<'_>> = (0..3000).map(Value::Int).collect();
    let (bytes, _) = write(&layout(&[("v", "bigint")]), &values, FORMAT_VERSION);
    let file = SerializedFileReader::new(bytes).unwrap();
    let column = file.metadata().row_group(0).column(0);
    assert_eq!(file.metadata().file_metadata().version(), 1);
    assert_eq!(column.compression(), Compression::SNAPPY);
    assert!(column.encodings().all(|it| matches!(it, Encoding::PLAIN | Encoding::RLE)));
}

#[test]
fn a_changed_byte_or_a_later_format_is_noticed() {
    let layout = layout(&[("v", "int")]);
    let (bytes, seal) = write(&layout, &[Value::Int(1)], FORMAT_VERSION);
    let mut changed = bytes.to_vec();
    changed[10] ^= 1;
    assert!(FileReader::check(changed.into(), &seal).err().unwrap().message.contains("digest"));
    let (bytes, seal) = write(&layout, &[Value::Int(1)], FORMAT_VERSION + 1);
    assert!(FileReader::check(bytes, &seal).err().unwrap().message.contains("upgrade"));
}

#[test]
fn without_column_ids_a_possible_rename_is_asked_about() {
    let (old, live) =
        (layout(&[("Id", "int"), ("Town", "ntext")]), shape(&[("id", "bigint"), ("City", "ntext")]));
    let map = |to: Option<&str>| {
        map_columns(&old, &live, &to.map(|to| ("Town".into(), to.into())).into_iter().collect())
    };
    assert!(map(None).unwrap_err().message.contains("--renamed Town=City"));
    assert_eq!(map(Some("City")).unwrap(), [Some(0), Some(1)]);
    assert_eq!(map(Some("")).unwrap(), [Some(0), None]);
}

#[test]
fn column_ids_follow_a_swap_of_names_and_narrowing_is_refused() {
    let with_ids = |names: [&str; 2], ty: SqlType| Shape {
        incarnation: Some("1".into()),
        columns: names
            .iter()
            .zip(1..)
            .map(|(name, id)| Column { id: Some(id), ..Column::new(*name, ty.clone()) })
            .collect(),
        ..shape(&[])
    };
    let old = Layout::of(&with_ids(["a", "b"], SqlType::Int)).unwrap();
    let map = |ty| map_columns(&old, &with_ids(["b", "a"], ty), &Renames::new());
    assert_eq!(map(SqlType::BigInt).unwrap(), [Some(0), Some(1)]);
    assert!(map(SqlType::SmallInt).unwrap_err().message.contains("widen it again"));
}
