//! The tables that Tidemark looks after.

use super::{Json, filter};
use crate::format::Renames;
use crate::model::TableName;
use crate::warehouse::Session;
use crate::{Error, Result};

words! {
    LoadType {
        Full = "FULL",
        Delta = "DELTA",
        DeltaImage = "DELTAIMAGE",
        Image = "IMAGE",
        Reload = "RELOAD",
        Overwrite = "OVERWRITE",
        Additional = "ADDITIONAL",
    }
}

impl LoadType {
    pub fn has_watermark(self) -> bool {
        matches!(self, Self::Delta | Self::DeltaImage | Self::Additional)
    }

    /// Whether a key that STAGE lacks is closed or erased.
    pub fn minds_absence(self) -> bool {
        matches!(self, Self::DeltaImage | Self::Image | Self::Reload | Self::Overwrite)
    }

    pub fn needs_key(self) -> bool {
        !matches!(self, Self::Overwrite | Self::Additional)
    }
}

words! {
    Mode {
        Closed = "CLOSED",
        Business = "BUSINESS",
    }
}

words! {
    RetentionUnit {
        Year = "YEAR",
        Month = "MONTH",
        Day = "DAY",
    }
}

words! {
    /// What a table's valid-from column records.
    TimeBasis {
        Load = "load",
        Source = "source",
    }
}

record! {
    #[derive(Default)]
    UsedTable in "LoadManagement"."UsedTables" {
        id: i64 = "TableId",
        /// Off after `table remove`, which keeps the table's logs and retired files on record.
        active: bool = "Active",
        source: String = "Source" [128],
        source_schema: String = "SourceSchema" [128],
        source_table: String = "SourceTable" [128],
        target_schema: String = "TargetSchema" [128],
        target: String = "Target" [128],
        stage_schema: Option<String> = "StageSchema" [128],
        /// Fixed when the table is added, so that a rename leaves its files where they are.
        folder: String = "LakeFolder" [400],
        load_type: LoadType = "LoadType",
        key: Json<Vec<String>> = "KeyColumns",
        /// One name, or two with a comma between.
        delta_column: Option<String> = "DeltaColumn" [260],
        watermark: Option<String> = "LatestRecord" [4000],
        load_filter: Option<String> = "LoadFilter",
        keep_stage: bool = "keepStage",
        surrogate: bool = "Surrogate",
        last_surrogate_key: i64 = "LastSurrogateKey",
        row_id: String = "RowIdColumn" [128],
        valid_from: Option<String> = "ValidFromColumn" [128],
        valid_to: Option<String> = "ValidToColumn" [128],
        current_flag: Option<String> = "CurrentFlagColumn" [128],
        /// What valid-to holds in an open version.
        open_value: Option<String> = "OpenValue" [40],
        time_basis: Option<TimeBasis> = "TimeBasis",
        after_rollback: Option<String> = "AfterRollback" [300],
        renames: Json<Renames> = "RenamedColumns",
        /// For a renamed column, in lower case, the name that it went into the hashes with.
        hash_names: Json<Renames> = "HashNames",
        mode: Option<Mode> = "ArchivingMode",
        column: Option<String> = "ArchivingColumn" [128],
        retention: Option<i64> = "ArchivingRetention",
        retention_unit: Option<RetentionUnit> = "ArchivingRetentionUnit",
        clause: Option<String> = "ArchivingClause",
        script: Option<String> = "ArchivingScript",
    }
}

impl UsedTable {
    pub(super) const CHECKS: [(&str, &str); 3] = [
        ("RetentionNotNegative", "ArchivingRetention >= 0"),
        (
            "RuleHasRetention",
            "ArchivingMode IS NULL OR ArchivingClause IS NOT NULL \
             OR (ArchivingRetention IS NOT NULL AND ArchivingRetentionUnit IS NOT NULL)",
        ),
        (
            "BusinessHasColumn",
            "UPPER(ArchivingMode) <> 'BUSINESS' OR ArchivingColumn IS NOT NULL OR ArchivingClause IS NOT NULL",
        ),
    ];

    pub fn name(&self) -> TableName {
        TableName::new(&self.target_schema, &self.target)
    }

    pub fn stage_name(&self) -> Option<TableName> {
        self.stage_schema.as_ref().map(|schema| TableName::new(schema, &self.target))
    }

    /// What a column is called inside a hash. A rename does not change it, and no two columns share it.
    pub fn hash_name(&self, column: &str) -> String {
        let mut name = column.to_lowercase();
        if let Some(original) = self.hash_names.get(&name) {
            return original.clone();
        }
        while self.hash_names.values().any(|taken| *taken == name) {
            name.push('\'');
        }
        name
    }

    /// The columns that a file's entry in the catalogue is worked out from.
    pub fn mapping(&self) -> [Option<&String>; 4] {
        [Some(&self.row_id), self.valid_from.as_ref(), self.valid_to.as_ref(), self.current_flag.as_ref()]
    }

    pub fn has_one_row_a_key(&self) -> bool {
        self.load_type != LoadType::Additional && (self.load_type.needs_key() || !self.key.is_empty())
    }

    pub fn procedure(&self) -> Option<TableName> {
        self.after_rollback.as_deref().map(|name| TableName::in_schema_or(name, "dbo"))
    }

    pub fn delta_columns(&self) -> Vec<&str> {
        let names = self.delta_column.iter().flat_map(|names| names.split(','));
        names.map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    pub async fn list(session: &mut Session) -> Result<Vec<Self>> {
        session.select(filter("Active = 1 ORDER BY TargetSchema, Target")).await
    }

    /// By `schema.name`, or by the name alone if only one table has it.
    pub async fn named(session: &mut Session, text: &str) -> Result<Self> {
        only(text, TableName::matching(text, Self::list(session).await?, Self::name), Self::name)?.ok_or_else(|| {
            Error::not_found(format!(
                "Tidemark does not know a table '{text}'; see `tidemark table list`, or add it with `tidemark table add`"
            ))
        })
    }
}

/// The one match for a user's text, if there is any.
pub fn only<T>(text: &str, mut matches: Vec<T>, name_of: impl Fn(&T) -> TableName) -> Result<Option<T>> {
    if matches.len() > 1 {
        let names: Vec<String> = matches.iter().map(|it| name_of(it).to_string()).collect();
        return Err(Error::invalid(format!(
            "'{text}' could be {}; write the one you mean",
            names.join(" or ")
        )));
    }
    Ok(matches.pop())
}
