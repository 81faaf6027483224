//! The two procedures through which a user's own loader takes a table's lease.

use super::install::Definition;
use crate::model::TableName;
use crate::warehouse::Dialect;

pub fn loader_procedures(dialect: &dyn Dialect) -> Vec<Definition> {
    [("spBeginLoad", include_str!("spBeginLoad.sql")), ("spEndLoad", include_str!("spEndLoad.sql"))]
        .map(|(name, text)| (TableName::new("LoadManagement", name), vec![text.trim().to_owned()]))
        .into_iter()
        .filter(|(name, _)| dialect.call(name, &[]).is_some())
        .collect()
}
