//! Creates the control tables, and keeps a release away from tables of another version.

use uuid::Uuid;

use super::lease::Lease;
use super::managed_view::ManagedView;
use super::*;
use crate::model::TableName;
use crate::warehouse::{Dialect, Session};
use crate::{Error, Result};

/// Raise it with any change to the script, and add the migration from the version before.
pub const SCHEMA_VERSION: i64 = 1;

record! {
    /// One row. Locking it lets only one archive run start, and one binding be made, at a time.
    Installation in "Config"."TidemarkInstallation" {
        id: i64 = "Singleton",
        version: i64 = "SchemaVersion",
        lake: Option<Uuid> = "LakeId",
    }
}

impl Installation {
    pub async fn read(session: &mut Session) -> Result<Self> {
        check_version(session.get::<Self>(1).await?)
    }

    pub async fn lock(session: &mut Session) -> Result<Self> {
        check_version(session.lock::<Self>(1).await?)
    }
}

fn check_version(installation: Installation) -> Result<Installation> {
    if installation.version == SCHEMA_VERSION {
        return Ok(installation);
    }
    Err(Error::failed(format!(
        "the control tables are at version {}, and this Tidemark knows version {SCHEMA_VERSION}; upgrade Tidemark",
        installation.version
    )))
}

/// An object, and the statements that make it.
pub(super) type Definition = (TableName, Vec<String>);

fn table<R: Record>(dialect: &dyn Dialect, checks: &[(&str, &str)], indexes: &[&str]) -> Definition {
    let name = R::table_name();
    let (mut lines, mut constraints) = (Vec::new(), Vec::new());
    let mut check = |label: &str, test: &str| {
        constraints.push(format!("CONSTRAINT CK_{}_{label} CHECK ({test})", name.name))
    };
    for (at, spec) in R::specs().into_iter().enumerate() {
        let (column, ty) = (dialect.quote(spec.name), dialect.type_name(&spec.ty));
        lines.push(match at {
            0 if R::is_numbered() => format!("{column} {}", dialect.identity_key()),
            0 => format!("{column} {ty} NOT NULL PRIMARY KEY"),
            _ => format!("{column} {ty} {}", if spec.nullable { "NULL" } else { "NOT NULL" }),
        });
        if !spec.words.is_empty() {
            check(spec.name, &format!("UPPER({column}) IN ('{}')", spec.words.join("', '")));
        }
    }
    checks.iter().for_each(|(label, test)| check(label, test));
    lines.extend(constraints);
    let mut statements =
        vec![format!("CREATE TABLE {} (\n  {}\n)", dialect.table(&name), lines.join(",\n  "))];
    let index =
        |columns: &&str| dialect.create_index(&name, &format!("IX_{}", columns.replace(", ", "_")), columns);
    statements.extend(indexes.iter().map(index));
    (name, statements)
}

fn definitions(dialect: &dyn Dialect) -> Vec<Definition> {
    let mut audit = table::<Audit>(dialect, &[], &[]);
    audit.1.extend(dialect.append_only(&audit.0));
    let mut all = vec![
        table::<Installation>(dialect, &[], &[]),
        table::<SettingValue>(dialect, &[], &[]),
        table::<UsedTable>(dialect, &UsedTable::CHECKS, &[]),
        table::<Lease>(dialect, &[], &[]),
        table::<ArchiveFile>(dialect, &[], &["TableId, State"]),
        table::<ArchiveLayout>(dialect, &[], &["TableId"]),
        table::<PurgeMemory>(dialect, &[], &["TableId"]),
        table::<ManagedView>(dialect, &[], &[]),
        table::<SurrogateKey>(dialect, &[], &["TableId, hashKey", "TableId, IssuedAt"]),
        table::<Load>(dialect, &[], &["TableId, ETLDate", "WorkFlow"]),
        table::<Rollback>(dialect, &[], &["TableId", "ProcessID"]),
        table::<Run>(dialect, &[], &["State", "StartedAt"]),
        table::<Task>(dialect, &[], &["RunId, State", "TableId, State"]),
        table::<StepLog>(dialect, &[], &["WorkflowID", "DateTime"]),
        table::<Finding>(dialect, &[], &["TableId"]),
        audit,
    ];
    all.extend(monitoring::views(dialect));
    all.extend(procedures::loader_procedures(dialect));
    all
}

const SCHEMAS: [&str; 4] = ["Config", "LoadManagement", "Monitoring", "Maintenance"];

/// Every statement of a first `init`, each a batch of its own.
pub fn script(dialect: &dyn Dialect) -> Vec<String> {
    let mut statements: Vec<String> =
        SCHEMAS.iter().filter_map(|schema| dialect.create_schema(schema)).collect();
    statements.extend(definitions(dialect).into_iter().flat_map(|(_, statements)| statements));
    let default = |row: &SettingValue| {
        format!("({}, {})", dialect.text(&row.name), dialect.literal(&row.value.clone().into()))
    };
    let defaults: Vec<String> = Settings::default().list().iter().map(default).collect();
    statements.push(format!(
        "INSERT INTO {} VALUES\n  {}",
        SettingValue::table(dialect),
        defaults.join(",\n  ")
    ));
    statements
        .push(format!("INSERT INTO {} VALUES (1, {SCHEMA_VERSION}, NULL)", Installation::table(dialect)));
    statements
}

/// What the identity that runs Tidemark needs on SQL Server, with `init` left to a DBA.
pub fn grants(dialect: &dyn Dialect, user: &str, user_schemas: &[&str]) -> Vec<String> {
    let user = dialect.quote(user);
    let on =
        |rights: &str, schema: &str| format!("GRANT {rights} ON SCHEMA::{} TO {user}", dialect.quote(schema));
    let own = SCHEMAS.iter().map(|schema| on("SELECT, INSERT, UPDATE, DELETE", schema));
    let theirs = user_schemas.iter().map(|schema| on("SELECT, INSERT, UPDATE, DELETE, ALTER", schema));
    // An undo puts surrogate keys back under their own row ids.
    let keys = format!("GRANT ALTER ON {} TO {user}", SurrogateKey::table(dialect));
    own.chain(theirs)
        .chain([keys, format!("GRANT VIEW DEFINITION, CREATE TABLE, CREATE VIEW TO {user}")])
        .collect()
}

pub async fn is_installed(session: &mut Session) -> Result<bool> {
    session.exists(&Installation::table_name()).await
}

pub(super) async fn require(session: &mut Session) -> Result<()> {
    if !is_installed(session).await? {
        return Err(Error::invalid(
            "this database has no Tidemark control tables; run `tidemark init` first",
        ));
    }
    Installation::read(session).await.map(drop)
}

/// Returns whether anything was created. All or nothing.
pub async fn init(session: &mut Session) -> Result<bool> {
    if is_installed(session).await? {
        return Installation::read(session).await.map(|_| false);
    }
    let mut taken = Vec::new();
    for (name, _) in definitions(session.dialect) {
        if session.exists(&name).await? {
            taken.push(name.to_string());
        }
    }
    if !taken.is_empty() {
        return Err(Error::failed(format!(
            "this database already has {}, which Tidemark did not create and will not touch; rename \
             or move each, then run `tidemark init` again",
            taken.join(", ")
        )));
    }
    session.begin().await?;
    session.batches(script(session.dialect)).await?;
    session.commit().await.map(|()| true)
}

#[cfg(test)]
mod tests {
    use crate::warehouse::TSql;

    /// Users have these tables. A change here needs a new `SCHEMA_VERSION` and a migration.
    #[test]
    fn the_control_schema_is_frozen() {
        insta::assert_snapshot!(super::script(&TSql::SQL_SERVER).join("\nGO\n"));
    }
}
