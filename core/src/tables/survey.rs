//! The database's catalogue, read once for work on many tables.

use std::collections::HashMap;

use crate::Result;
use crate::model::{Shape, TableName, same_name};
use crate::warehouse::{Hazard, Index, Scope, Session};

pub struct Survey {
    pub shapes: Vec<Shape>,
    pub hazards: Vec<Hazard>,
    /// Positions in `shapes`, and indexes, by a table's name in lower case.
    places: HashMap<String, Vec<usize>>,
    indexes: HashMap<String, Vec<Index>>,
}

fn key(name: &TableName) -> String {
    name.to_string().to_lowercase()
}

impl Survey {
    /// Of every table, or of just one.
    pub async fn take(session: &mut Session, only: Option<&TableName>) -> Result<Self> {
        let (catalog, scope) = (session.dialect.catalog(), only.map_or(Scope::All, Scope::Table));
        let shapes = catalog.shapes(session, scope).await?;
        let (mut places, mut indexes) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        shapes
            .iter()
            .enumerate()
            .for_each(|(at, shape)| places.entry(key(&shape.name)).or_default().push(at));
        catalog
            .indexes(session, scope)
            .await?
            .into_iter()
            .for_each(|it| indexes.entry(key(&it.table)).or_default().push(it));
        Ok(Self { shapes, hazards: catalog.hazards(session, scope).await?, places, indexes })
    }

    pub fn shape(&self, name: &TableName) -> Option<&Shape> {
        let shapes = self.places.get(&key(name))?.iter().map(|at| &self.shapes[*at]);
        shapes.min_by_key(|shape| shape.name != *name)
    }

    /// The indexes of `table` that begin with `column`.
    pub fn indexes_on(&self, table: &TableName, column: &str) -> impl Iterator<Item = &Index> {
        self.indexes
            .get(&key(table))
            .into_iter()
            .flatten()
            .filter(move |index| same_name(&index.first_column, column))
    }
}
