//! The two tables that most tests use.

use serde_json::Value as Json;

use super::{RunKind, World, json};

/// Of [`World::old_table`].
pub const OLD: &str = "Id, Amount, Note, ETL_Date, ETL_EndDate, IsCurrent";

/// Of [`World::staged_table`]: what a load decides, and everything but the hashes.
pub const STATE: &str = "Id, Amount, IsCurrent";
pub const VERSIONS: &str = "Id, Amount, Day, Modified, ETL_Date, ETL_EndDate, Delta, IsCurrent";

/// A subquery with the numbers from 1 to `count` as `n`.
pub fn numbers(count: usize) -> String {
    let digit =
        format!("(SELECT 0 AS d{})", (1..10).map(|d| format!(" UNION ALL SELECT {d}")).collect::<String>());
    let places = 0..count.ilog10() + 1;
    let sum: String = places.clone().map(|place| format!(" + {} * d{place}.d", 10usize.pow(place))).collect();
    let tables: Vec<String> = places.map(|place| format!("{digit} d{place}")).collect();
    format!("(SELECT 1{sum} AS n FROM {} WHERE 1{sum} <= {count}) numbers", tables.join(", "))
}

impl World {
    /// A history with the default columns. Every third of its rows is current; the others ended in 2015.
    pub async fn create_old_table(&self, name: &str, rows: usize) {
        self.sql(&format!(
            "CREATE TABLE [ODS].[{name}] (Old_RowID bigint IDENTITY PRIMARY KEY, Id int, Amount int, Note nvarchar(100),
               ETL_Date datetime2(3) NOT NULL, ETL_EndDate datetime2(3) NOT NULL, IsCurrent bit NOT NULL);
             INSERT INTO [ODS].[{name}] ({OLD})
             SELECT n, n * 10, CONCAT( N'café ', n), '2014-01-01 00:00:00',
               '2015-01-01 00:00:00', 0
             FROM {} ORDER BY n;
             UPDATE [ODS].[{name}] SET ETL_EndDate = '2999-01-01 00:00:00', IsCurrent = 1 WHERE Id % 3 = 0",
            numbers(rows)
        ))
        .await;
    }

    /// As [`Self::create_old_table`], added with a rule that moves its ended rows. Returns its rows.
    pub async fn old_table(&self, name: &str, rows: usize) -> Vec<String> {
        self.create_old_table(name, rows).await;
        self.add(name, json!({ "mode": "closed", "retention": "1y" })).await;
        self.live(name, OLD).await
    }

    pub async fn insert_old_row(&self, name: &str, id: usize) {
        let values = format!("{id}, 0, 'late', '2014-01-01 00:00:00', '2015-01-01 00:00:00', 0");
        self.sql(&format!("INSERT INTO [ODS].[{name}] ({OLD}) VALUES ({values})")).await;
    }

    /// A STAGE table, and the history that `table add` makes of it, keyed on Id unless `options` differ.
    pub async fn staged_table(&self, name: &str, mut options: Json) {
        self.sql(&format!("CREATE TABLE [STAGE].[{name}] (Id int, Amount int, Day date, Modified int)"))
            .await;
        options.as_object_mut().unwrap().entry("key").or_insert(json!(["Id"]));
        self.add(name, options).await;
    }

    /// `values` is what follows VALUES, or a SELECT.
    pub async fn stage(&self, name: &str, values: &str) {
        let word = if values.starts_with('(') { "VALUES" } else { "" };
        self.sql(&format!("INSERT INTO [STAGE].[{name}] (Id, Amount, Day, Modified) {word} {values}")).await;
    }

    /// Loads a day later than whatever came before. Returns the LoadLog row.
    pub async fn load(&self, name: &str, values: &str) -> Json {
        self.pass_days(1);
        self.stage(name, values).await;
        self.run(RunKind::Load, name).await.result.unwrap()
    }

    pub async fn watermark(&self, name: &str) -> String {
        self.rows(&format!("SELECT LatestRecord FROM [LoadManagement].[vwExtractor] WHERE Target = '{name}'"))
            .await
            .remove(0)
    }

    /// Babelfish and SQLite refuse to alter a column that a view uses.
    pub async fn alter(&self, name: &str, change: &str) {
        self.sql(&format!("DROP VIEW IF EXISTS [ODS].[{name}_IncArchive]")).await;
        self.sql(&format!("ALTER TABLE [ODS].[{name}] {change}")).await;
    }

    pub async fn rename_column(&self, name: &str, from: &str, to: &str) {
        self.sql(&format!("DROP VIEW IF EXISTS [ODS].[{name}_IncArchive]")).await;
        match self.backend {
            super::Backend::Sqlite => self.alter(name, &format!("RENAME COLUMN {from} TO {to}")).await,
            super::Backend::TSql => {
                self.sql(&format!("EXEC sp_rename 'ODS.{name}.{from}', '{to}', 'COLUMN'")).await
            }
        }
    }

    pub async fn create_trigger(&self, name: &str, event: &str) {
        self.sql(&match self.backend {
            super::Backend::Sqlite => {
                format!("CREATE TRIGGER [ODS].[Watch] AFTER {event} ON [ODS].[{name}] BEGIN SELECT 1; END")
            }
            super::Backend::TSql => {
                format!("CREATE TRIGGER [ODS].[Watch] ON [ODS].[{name}] AFTER {event} AS SET NOCOUNT ON")
            }
        })
        .await;
    }

    pub async fn is_babelfish(&self) -> bool {
        self.rows("SELECT CAST(SERVERPROPERTY('BabelfishVersion') AS nvarchar(50))").await != ["NULL"]
    }
}
