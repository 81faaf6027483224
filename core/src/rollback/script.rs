//! The statements of a rollback. The dry run prints the very ones that the real run uses.

use crate::clock::Timestamp;
use crate::control::{Record, SurrogateKey, TimeBasis, UsedTable};
use crate::history::{FAR_FUTURE, History, Validity};
use crate::model::Value;
use crate::warehouse::Dialect;
use crate::{Error, Result};

pub struct Script<'a> {
    dialect: &'a dyn Dialect,
    history: &'a History,
    pub validity: Validity,
    moment: Timestamp,
    /// Conditions on the history table's rows.
    pub removed: String,
    pub reopened: String,
    pub remaining: String,
    /// `FROM`'s part for the surrogate keys issued since.
    pub keys: String,
}

impl<'a> Script<'a> {
    pub fn new(dialect: &'a dyn Dialect, history: &'a History, moment: Timestamp) -> Result<Self> {
        let (validity, versions) = history.versions(dialect, "a rollback")?;
        let name = &history.shape.name;
        if history.table.time_basis != Some(TimeBasis::Load) {
            return Err(Error::invalid(format!(
                "{} of {name} is not declared to be the time of loading, and a rollback by the source's \
                 time would remove the wrong rows; if it is, run `tidemark table set {name} --time-basis load`",
                history.column(validity.from).name
            )));
        }
        let (at, start, end) = (dialect.literal(&moment.into()), versions.start(""), versions.end(""));
        Ok(Self {
            removed: format!("{start} > {at}"),
            reopened: format!(
                "{start} <= {at} AND {end} > {at} AND {}",
                versions.ended_before("", FAR_FUTURE)
            ),
            remaining: format!("{start} <= {at}"),
            keys: format!(
                "{} WHERE TableId = {} AND IssuedAt > {at}",
                SurrogateKey::table(dialect),
                history.table.id
            ),
            dialect,
            history,
            validity,
            moment,
        })
    }

    pub fn table(&self) -> String {
        self.dialect.table(&self.history.shape.name)
    }

    pub fn remove(&self) -> String {
        format!("DELETE FROM {} WHERE {}", self.table(), self.removed)
    }

    pub fn reopen(&self) -> String {
        format!(
            "UPDATE {} SET {} WHERE {}",
            self.table(),
            self.history.set_end(self.dialect, self.validity, None),
            self.reopened
        )
    }

    pub fn remove_keys(&self) -> String {
        format!("DELETE FROM {}", self.keys)
    }

    /// What follows once the rows are back: the watermark, the staged batch and the user's procedure.
    pub fn finish(&self, watermark: &Option<String>, discard_stage: bool) -> Vec<String> {
        let (dialect, table) = (self.dialect, &self.history.table);
        let discard = table
            .stage_name()
            .filter(|_| discard_stage)
            .map(|stage| format!("DELETE FROM {}", dialect.table(&stage)));
        discard.into_iter().chain(set_watermark(dialect, table, watermark, Some(self.moment))).collect()
    }

    pub fn whole(&self, watermark: &Option<String>, discard_stage: bool) -> Vec<String> {
        let mut statements = vec![self.dialect.begin().to_owned()];
        statements.extend(self.dialect.lock_table(&self.history.shape.name));
        statements.extend([self.remove(), self.reopen(), self.remove_keys()]);
        statements.extend(self.finish(watermark, discard_stage));
        statements.push("COMMIT".to_owned());
        statements
    }
}

/// Stores the watermark and tells the table's procedure. An undo has no moment.
pub fn set_watermark(
    dialect: &dyn Dialect,
    table: &UsedTable,
    watermark: &Option<String>,
    moment: Option<Timestamp>,
) -> Vec<String> {
    let watermark = Value::from(watermark.clone());
    let update = format!(
        "UPDATE {} SET LatestRecord = {} WHERE TableId = {}",
        UsedTable::table(dialect),
        dialect.literal(&watermark),
        table.id
    );
    let arguments =
        [("Target", table.name().to_string().into()), ("Moment", moment.into()), ("LatestRecord", watermark)];
    let call = table.procedure().and_then(|name| dialect.call(&name, &arguments));
    [update].into_iter().chain(call).collect()
}
