//! What would make a statement do more, or a read show less, than it seems to.

use super::{Scope, Session};
use crate::model::TableName;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Act {
    Read,
    /// Its proof is a read, so what spoils a read spoils this too.
    Delete,
    Insert,
}

#[derive(Debug, Clone)]
pub struct Hazard {
    pub table: TableName,
    pub spoils: Act,
    /// With its remedy.
    pub cause: String,
}

impl Act {
    pub fn refuse(self, table: &TableName, hazards: &[Hazard]) -> Result<()> {
        let spoils =
            |hazard: &&Hazard| hazard.spoils == self || (hazard.spoils, self) == (Self::Read, Self::Delete);
        let found = hazards.iter().filter(|hazard| hazard.table.same_as(table)).filter(spoils);
        let causes: Vec<&str> = found.map(|hazard| hazard.cause.as_str()).collect();
        let verb = match self {
            _ if causes.is_empty() => return Ok(()),
            Self::Read => "read from",
            Self::Delete => "deleted from",
            Self::Insert => "put back into",
        };
        Err(Error::invalid(format!("rows cannot safely be {verb} {table}: {}", causes.join(". Also, "))))
    }
}

impl Session {
    pub async fn refuse_hazards(&mut self, act: Act, table: &TableName) -> Result<()> {
        let hazards = self.dialect.catalog().hazards(self, Scope::Table(table)).await?;
        act.refuse(table, &hazards)
    }
}

pub(super) fn foreign_key(child: &str) -> String {
    format!("a foreign key of {child} points at it, so a delete could fail or cascade; drop that key")
}

pub(super) fn delete_trigger(trigger: &str) -> String {
    format!("its delete trigger {trigger} would act on every purged row; drop the trigger")
}

pub(super) fn insert_trigger(trigger: &str) -> String {
    format!("its insert trigger {trigger} could change or drop them; disable the trigger meanwhile")
}
