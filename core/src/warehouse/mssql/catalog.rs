//! SQL Server's catalogue views.

use std::collections::HashMap;

use async_trait::async_trait;

use super::TSql;
use crate::Result;
use crate::model::{Column, Shape, SqlType, TableName};
use crate::warehouse::catalog::push_column;
use crate::warehouse::{Catalog, Dialect, Hazard, Index, Row, Scope, Session, Size};

/// Every query names a table by its first two columns, from `sys.tables t`.
pub(super) const NAME: &str = "SCHEMA_NAME(t.schema_id), t.name";

pub(super) fn name_of(row: &Row) -> Result<TableName> {
    Ok(TableName::new(row.get::<String>(0)?, row.get::<String>(1)?))
}

impl TSql {
    pub(super) fn within(&self, scope: Scope<'_>) -> String {
        match scope {
            Scope::All => "t.is_ms_shipped = 0".to_owned(),
            Scope::Table(name) => format!("t.object_id = OBJECT_ID({})", self.text(&self.table(name))),
        }
    }

    async fn find_code_pages(&self, session: &mut Session, shapes: &mut [Shape]) -> Result<()> {
        let mut known = HashMap::new();
        for column in shapes.iter_mut().flat_map(|shape| &mut shape.columns) {
            let Some(name) = column.collation.as_ref().filter(|_| column.ty.is_code_page_text()) else {
                continue;
            };
            if !known.contains_key(name) {
                let sql = format!("SELECT CAST(COLLATIONPROPERTY({}, 'CodePage') AS int)", self.text(name));
                known.insert(name.clone(), session.scalar::<i64>(sql).await?);
            }
            column.code_page = known[name];
        }
        Ok(())
    }

    /// Babelfish's `sys` views fold names to lower case; its INFORMATION_SCHEMA keeps them.
    async fn respell(&self, session: &mut Session, shapes: &mut [Shape]) -> Result<()> {
        let mut sql =
            "SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS".to_owned();
        if let [only] = shapes {
            sql += &format!(" WHERE TABLE_NAME = {}", self.text(&only.name.name));
        }
        let key = |table: &TableName, column: &str| (table.to_string().to_lowercase(), column.to_lowercase());
        let mut spellings = HashMap::new();
        for row in session.query(sql).await? {
            let (table, column) = (name_of(&row)?, row.get::<String>(2)?);
            spellings.insert(key(&table, &column), (table, column));
        }
        for shape in shapes {
            for column in &mut shape.columns {
                if let Some((table, name)) = spellings.remove(&key(&shape.name, &column.name)) {
                    (shape.name, column.name) = (table, name);
                }
            }
        }
        Ok(())
    }
}

fn column_of(row: &Row, babelfish: bool) -> Result<Column> {
    let (type_name, bytes): (String, i64) = (row.get(5)?, row.get(6)?);
    let computed = row.get(11)?;
    let ty = match (type_name.as_str(), row.get(7)?, row.get(8)?) {
        ("sysname", ..) => SqlType::NVarChar(Some(128)),
        ("nchar" | "nvarchar", ..) if bytes > 0 => SqlType::from_parts(&type_name, bytes / 2, 0),
        // Babelfish derives no precision for a computed number, and sends it as decimal(38,8).
        ("decimal" | "numeric", 38, 38) if computed && babelfish => SqlType::Decimal(38, 8),
        ("decimal" | "numeric", precision, scale) => SqlType::from_parts(&type_name, precision, scale),
        (_, _, scale) => SqlType::from_parts(&type_name, bytes, scale),
    };
    Ok(Column {
        name: row.get(3)?,
        id: row.get(4)?,
        collation: row
            .get::<Option<String>>(12)?
            .filter(|_| ty.text_length().is_some() && ty != SqlType::Xml),
        ty,
        nullable: row.get(9)?,
        identity: row.get(10)?,
        computed,
        code_page: None,
    })
}

#[async_trait]
impl Catalog for TSql {
    async fn owner(&self, session: &mut Session) -> Result<String> {
        let row =
            session.row("SELECT CAST(SERVERPROPERTY('ServerName') AS nvarchar(256)), DB_NAME()").await?;
        Ok(format!("{}/{}", row.get::<String>(0)?, row.get::<String>(1)?))
    }

    async fn shapes(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Shape>> {
        // Babelfish's create_date is the time of the query.
        let created = if self.babelfish { "N''" } else { "CONVERT(nvarchar(30), t.create_date, 126)" };
        // Ids up to 255 are the server's own types. Above are aliases, which have a base type, and
        // CLR types, which have none.
        let sql = format!(
            "SELECT {NAME}, CONCAT(t.object_id, N' ', {created}), c.name, c.column_id, \
             COALESCE(TYPE_NAME(CASE WHEN c.user_type_id > 255 THEN c.system_type_id END), TYPE_NAME(c.user_type_id), N'unknown'), \
             c.max_length, c.precision, c.scale, c.is_nullable, c.is_identity, c.is_computed, c.collation_name \
             FROM sys.tables t JOIN sys.columns c ON c.object_id = t.object_id \
             WHERE {} ORDER BY t.object_id, c.column_id",
            self.within(scope)
        );
        let mut shapes = Vec::new();
        for row in session.query(sql).await? {
            push_column(&mut shapes, name_of(&row)?, row.get(2)?, column_of(&row, self.babelfish)?);
        }
        if self.babelfish && !shapes.is_empty() {
            self.respell(session, &mut shapes).await?;
        }
        self.find_code_pages(session, &mut shapes).await?;
        Ok(shapes)
    }

    async fn indexes(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Index>> {
        let sql = format!(
            "SELECT {NAME}, COL_NAME(t.object_id, k.column_id), k.key_ordinal, i.is_unique \
             FROM sys.tables t JOIN sys.indexes i ON i.object_id = t.object_id \
             JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id \
             WHERE {} AND i.has_filter = 0 AND i.is_disabled = 0 AND k.key_ordinal IN (1, 2) \
             ORDER BY t.object_id, i.index_id, k.key_ordinal",
            self.within(scope)
        );
        let mut indexes: Vec<Index> = Vec::new();
        for row in session.query(sql).await? {
            match (row.get::<i64>(3)?, indexes.last_mut()) {
                (2, Some(index)) => index.unique = false,
                _ => indexes.push(Index {
                    table: name_of(&row)?,
                    first_column: row.get(2)?,
                    unique: row.get(4)?,
                }),
            }
        }
        Ok(indexes)
    }

    async fn hazards(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Hazard>> {
        super::hazards::find(self, session, scope).await
    }

    async fn sizes(&self, session: &mut Session) -> Result<HashMap<TableName, Size>> {
        if self.babelfish {
            return Ok(HashMap::new());
        }
        let sql = format!(
            "SELECT {NAME}, \
             (SELECT SUM(p.rows) FROM sys.partitions p WHERE p.object_id = t.object_id AND p.index_id < 2), \
             (SELECT 8192 * SUM(a.used_pages) FROM sys.partitions p JOIN sys.allocation_units a \
              ON a.container_id = CASE a.type WHEN 2 THEN p.partition_id ELSE p.hobt_id END \
              WHERE p.object_id = t.object_id) FROM sys.tables t"
        );
        let number = |row: &Row, at| row.get::<Option<i64>>(at).map(Option::unwrap_or_default);
        let size = |row: &Row| Ok((name_of(row)?, Size { rows: number(row, 2)?, bytes: number(row, 3)? }));
        session.query(sql).await?.iter().map(size).collect()
    }

    async fn missing_grants(
        &self,
        session: &mut Session,
        table: &TableName,
        procedure: Option<TableName>,
    ) -> Result<Vec<String>> {
        let procedure = procedure.map(|name| self.table(&name));
        let (object, schema) = (self.table(table), self.quote(&table.schema));
        let mut wanted: Vec<_> =
            ["SELECT", "INSERT", "UPDATE", "DELETE"].map(|it| (it, "OBJECT", &object)).into();
        wanted.push(("ALTER", "SCHEMA", &schema));
        wanted.extend(procedure.iter().map(|name| ("EXECUTE", "OBJECT", name)));
        let test = |(permission, class, name): &(&str, &str, &String)| {
            format!("HAS_PERMS_BY_NAME({}, '{class}', '{permission}')", self.text(name))
        };
        let row = session
            .row(format!("SELECT USER_NAME(), {}", wanted.iter().map(test).collect::<Vec<_>>().join(", ")))
            .await?;
        let user = self.quote(&row.get::<String>(0)?);
        let missing = wanted.iter().zip(1..).filter(|(_, at)| row.get::<bool>(*at).ok() != Some(true));
        Ok(missing
            .map(|((permission, class, name), _)| format!("GRANT {permission} ON {class}::{name} TO {user}"))
            .collect())
    }

    async fn reads_snapshots(&self, session: &mut Session) -> Result<bool> {
        session.any("sys.databases WHERE name = DB_NAME() AND is_read_committed_snapshot_on = 1").await
    }
}
