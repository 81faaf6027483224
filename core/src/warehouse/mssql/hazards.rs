//! The catalogue queries that find a table's hazards, sent as one statement.

use super::TSql;
use super::catalog::{NAME, name_of};
use crate::Result;
use crate::warehouse::{Act, Hazard, Row, Scope, Session, hazard};

struct Probe {
    spoils: Act,
    /// An expression for the name that the cause mentions.
    name: &'static str,
    join: &'static str,
    test: String,
    cause: fn(&str) -> String,
}

fn lacks(permission: &str) -> String {
    format!(
        "USER_NAME() <> 'dbo' AND COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '{permission}'), 0) = 0"
    )
}

fn of_table(spoils: Act, test: &str, cause: fn(&str) -> String) -> Probe {
    Probe { spoils, name: "N''", join: "", test: test.to_owned(), cause }
}

fn of_column(spoils: Act, test: &str, cause: fn(&str) -> String) -> Probe {
    Probe {
        name: "c.name",
        join: "JOIN sys.columns c ON c.object_id = t.object_id",
        ..of_table(spoils, test, cause)
    }
}

fn of_trigger(spoils: Act, event: &str, cause: fn(&str) -> String) -> Probe {
    Probe {
        name: "g.name",
        join: "JOIN sys.triggers g ON g.parent_id = t.object_id JOIN sys.trigger_events e ON e.object_id = g.object_id",
        ..of_table(spoils, &format!("g.is_disabled = 0 AND e.type_desc = '{event}'"), cause)
    }
}

fn probes(dialect: &TSql) -> Vec<Probe> {
    let mut probes = vec![
        // The catalogue hides keys and policies from a login that may not see them.
        of_table(Act::Read, &lacks("VIEW DEFINITION"), |_| {
            "this login cannot see which keys and policies apply to it; grant it VIEW DEFINITION on the database".into()
        }),
        of_column(Act::Read, &format!("c.is_masked = 1 AND {}", lacks("UNMASK")), |column| {
            format!("column {column} is masked, so the copy would hold the mask; grant this login UNMASK")
        }),
        Probe {
            name: "OBJECT_NAME(k.parent_object_id)",
            join: "JOIN sys.foreign_keys k ON k.referenced_object_id = t.object_id",
            ..of_table(Act::Delete, "k.is_disabled = 0", hazard::foreign_key)
        },
        of_trigger(Act::Delete, "DELETE", hazard::delete_trigger),
        of_trigger(Act::Insert, "INSERT", hazard::insert_trigger),
        of_table(Act::Delete, "t.temporal_type <> 0", |_| {
            "it is system-versioned, so deleted rows would only move; turn SYSTEM_VERSIONING off".into()
        }),
        of_table(Act::Delete, "t.is_memory_optimized = 1", |_| {
            "it is memory-optimized, so its rows cannot be locked for the proof; move it to disk".into()
        }),
        of_column(
            Act::Delete,
            "(c.encryption_type IS NOT NULL OR c.is_column_set = 1 OR c.generated_always_type <> 0)",
            |column| {
                format!(
                    "column {column} is Always Encrypted, a column set or generated always, so it could not \
                     be restored; make it a plain column"
                )
            },
        ),
    ];
    probes.extend((!dialect.babelfish).then(|| Probe {
        name: "p.name",
        join: "JOIN sys.security_predicates s ON s.target_object_id = t.object_id \
               JOIN sys.security_policies p ON p.object_id = s.object_id",
        ..of_table(Act::Read, "p.is_enabled = 1", |policy| {
            format!("row-level security policy {policy} may hide rows; take the table out of it")
        })
    }));
    probes
}

pub async fn find(dialect: &TSql, session: &mut Session, scope: Scope<'_>) -> Result<Vec<Hazard>> {
    let (probes, within) = (probes(dialect), dialect.within(scope));
    let select = |(at, Probe { name, join, test, .. }): (usize, &Probe)| {
        format!(
            "SELECT {NAME}, {at}, CAST({name} AS nvarchar(128)) COLLATE DATABASE_DEFAULT \
             FROM sys.tables t {join} WHERE {within} AND {test}"
        )
    };
    let selects: Vec<String> = probes.iter().enumerate().map(select).collect();
    let hazard = |row: &Row| {
        let (probe, name) = (&probes[row.get::<i64>(2)? as usize], row.get::<Option<String>>(3)?);
        Ok(Hazard {
            table: name_of(row)?,
            spoils: probe.spoils,
            cause: (probe.cause)(&name.unwrap_or_default()),
        })
    };
    session.query(selects.join("\nUNION ALL ")).await?.iter().map(hazard).collect()
}
