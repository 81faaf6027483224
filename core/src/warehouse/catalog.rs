//! What a database says about itself.

use std::collections::HashMap;

use async_trait::async_trait;

use super::{Hazard, Session};
use crate::Result;
use crate::model::{Column, Shape, TableName};

#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    All,
    Table(&'a TableName),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Index {
    pub table: TableName,
    pub first_column: String,
    /// Whether that column alone is unique.
    pub unique: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub rows: i64,
    pub bytes: i64,
}

#[async_trait]
pub trait Catalog: Send + Sync {
    /// Names the server and database, so that a copy of the database has another name.
    async fn owner(&self, session: &mut Session) -> Result<String>;
    /// Tables, not views.
    async fn shapes(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Shape>>;
    /// Indexes that cover every row.
    async fn indexes(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Index>>;
    async fn hazards(&self, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Hazard>>;
    /// Of the tables whose size the database keeps.
    async fn sizes(&self, session: &mut Session) -> Result<HashMap<TableName, Size>>;
    /// The GRANT statements that this login still needs for `table`, and to call its `procedure`.
    async fn missing_grants(
        &self,
        session: &mut Session,
        table: &TableName,
        procedure: Option<TableName>,
    ) -> Result<Vec<String>>;
    /// Whether one statement reads one consistent state without blocking writers.
    async fn reads_snapshots(&self, session: &mut Session) -> Result<bool>;
}

/// Adds a column to the last shape, or starts the next table.
pub(super) fn push_column(
    shapes: &mut Vec<Shape>,
    name: TableName,
    incarnation: Option<String>,
    column: Column,
) {
    match shapes.last_mut() {
        Some(shape) if shape.name == name => shape.columns.push(column),
        _ => shapes.push(Shape { name, incarnation, columns: vec![column] }),
    }
}
