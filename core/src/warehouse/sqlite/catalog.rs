//! SQLite's schema table and pragmas.

use std::collections::HashMap;

use async_trait::async_trait;

use super::dialect::{SqliteDialect, flat_name};
use crate::Result;
use crate::model::{Column, Shape, SqlType, TableName};
use crate::warehouse::catalog::push_column;
use crate::warehouse::{Act, Catalog, Dialect, Hazard, Index, Row, Scope, Session, Size, hazard};

/// Ordinary tables, as `t`.
fn tables(scope: Scope<'_>) -> String {
    let within = match scope {
        Scope::All => "name NOT GLOB 'sqlite_*'".to_owned(),
        Scope::Table(name) => format!("name = {} COLLATE NOCASE", SqliteDialect.text(&flat_name(name))),
    };
    format!("(SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 AND {within}) t")
}

fn name_of(row: &Row) -> Result<TableName> {
    let flat: String = row.get(0)?;
    let (schema, name) = flat.split_once('.').unwrap_or(("", &flat));
    Ok(TableName::new(schema, name))
}

/// By SQLite's own affinity rules, in their order.
fn type_of(declared: &str) -> SqlType {
    let upper = declared.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    match () {
        _ if has(&["INT"]) => SqlType::BigInt,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => SqlType::NVarChar(None),
        _ if has(&["BLOB", "BINARY", "IMAGE"]) => SqlType::VarBinary(None),
        _ if has(&["REAL", "FLOA", "DOUB"]) => SqlType::Float,
        _ if has(&["DATE", "TIMESTAMP"]) => SqlType::DateText,
        _ if has(&["BIT", "BOOL"]) => SqlType::BigInt,
        _ if has(&["NUM", "DEC", "MONEY"]) => SqlType::Number,
        _ if has(&["TIME", "UNIQUEIDENTIFIER", "UUID", "XML", "JSON"]) => SqlType::NVarChar(None),
        _ if declared.is_empty() => SqlType::Unsupported("(none)".to_owned()),
        _ => SqlType::Unsupported(declared.to_lowercase()),
    }
}

/// Whether column `c` of `t` is the table's rowid, which has no index of its own.
const IS_ROWID: &str = "(c.pk = 1 AND upper(c.type) = 'INTEGER' \
    AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk'))";

#[async_trait]
impl Catalog for SqliteDialect {
    async fn owner(&self, session: &mut Session) -> Result<String> {
        session.row("SELECT file FROM pragma_database_list WHERE name = 'main'").await?.get(0)
    }

    async fn shapes(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Shape>> {
        let sql = format!(
            "SELECT t.name, c.name, c.type, c.\"notnull\", {IS_ROWID}, c.hidden \
             FROM {} JOIN pragma_table_xinfo(t.name) c ORDER BY t.name, c.cid",
            tables(scope)
        );
        let mut shapes = Vec::new();
        for row in session.query(sql).await? {
            let (required, identity): (bool, bool) = (row.get(3)?, row.get(4)?);
            let plain = Column::new(row.get::<String>(1)?, type_of(&row.get::<String>(2)?));
            let column =
                Column { nullable: !required && !identity, identity, computed: row.get(5)?, ..plain };
            push_column(&mut shapes, name_of(&row)?, None, column);
        }
        Ok(shapes)
    }

    async fn indexes(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Index>> {
        let tables = tables(scope);
        let sql = format!(
            "SELECT t.name, c.name, 1 FROM {tables} JOIN pragma_table_info(t.name) c WHERE {IS_ROWID} \
             UNION ALL SELECT t.name, k.name, i.\"unique\" AND (SELECT COUNT(*) FROM pragma_index_info(i.name)) = 1 \
             FROM {tables} JOIN pragma_index_list(t.name) i JOIN pragma_index_info(i.name) k \
             WHERE k.seqno = 0 AND NOT i.partial AND k.name IS NOT NULL"
        );
        let index =
            |row: &Row| Ok(Index { table: name_of(row)?, first_column: row.get(1)?, unique: row.get(2)? });
        session.query(sql).await?.iter().map(index).collect()
    }

    async fn hazards(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Hazard>> {
        let (all, tables) = (tables(Scope::All), tables(scope));
        let keys = format!(
            "SELECT k.\"table\", t.name FROM {all} JOIN pragma_foreign_key_list(t.name) k \
             WHERE k.\"table\" COLLATE NOCASE IN (SELECT name FROM {tables})"
        );
        let mut hazards = Vec::new();
        for row in session.query(keys).await? {
            let cause = hazard::foreign_key(&row.get::<String>(1)?);
            hazards.push(Hazard { table: name_of(&row)?, spoils: Act::Delete, cause });
        }
        let triggers = format!(
            "SELECT t.name, g.name, g.sql FROM {tables} \
             JOIN sqlite_schema g ON g.type = 'trigger' AND g.tbl_name = t.name COLLATE NOCASE"
        );
        for row in session.query(triggers).await? {
            let text = row.get::<String>(2)?.to_uppercase();
            let words: Vec<&str> = text.split_whitespace().collect();
            let (table, name) = (name_of(&row)?, row.get::<String>(1)?);
            hazards.extend(
                words
                    .windows(2)
                    .find_map(|pair| match pair {
                        ["DELETE", "ON"] => Some((Act::Delete, hazard::delete_trigger(&name))),
                        ["INSERT", "ON"] => Some((Act::Insert, hazard::insert_trigger(&name))),
                        _ => None,
                    })
                    .map(|(spoils, cause)| Hazard { table, spoils, cause }),
            );
        }
        Ok(hazards)
    }

    async fn sizes(&self, _: &mut Session) -> Result<HashMap<TableName, Size>> {
        Ok(HashMap::new())
    }

    async fn missing_grants(
        &self,
        _: &mut Session,
        _: &TableName,
        _: Option<TableName>,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn reads_snapshots(&self, session: &mut Session) -> Result<bool> {
        session.any("pragma_journal_mode WHERE journal_mode = 'wal'").await
    }
}
