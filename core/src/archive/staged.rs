//! A file's rows in a work table, under the live table's columns, from where SQL can use them.

use crate::format::{FileReader, Renames, map_columns};
use crate::model::{Column, Shape, SqlType, Value};
use crate::warehouse::{Dialect, Session};
use crate::{Error, Result};

pub struct Staged<'a> {
    shape: &'a Shape,
    /// For each live column, its type in the file, if that has it.
    archived: Vec<Option<SqlType>>,
    work: String,
    pub rows: i64,
}

impl<'a> Staged<'a> {
    /// `edit` sees each row with its values in the live table's order.
    pub async fn fill(
        session: &mut Session,
        shape: &'a Shape,
        renames: &Renames,
        file: FileReader,
        edit: impl Fn(&mut [Value<'static>]) -> Result<()>,
    ) -> Result<Self> {
        let (dialect, layout) = (session.dialect, file.layout().clone());
        let sources = map_columns(&layout, shape, renames)?;
        let archived: Vec<_> = sources.iter().map(|at| at.map(|at| layout.columns[at].ty.clone())).collect();
        let types: Vec<SqlType> = archived.iter().map(|ty| ty.clone().unwrap_or(SqlType::Bit)).collect();
        let define = |(at, ty)| format!("c{at} {} NULL", dialect.type_name(&dialect.work_type(ty)));
        let columns: Vec<String> = types.iter().enumerate().map(define).collect();
        let work = dialect.work_table("file");
        session
            .batches([
                format!("DROP TABLE IF EXISTS {work}"),
                format!("CREATE TABLE {work} ({})", columns.join(", ")),
            ])
            .await?;
        let mut total = 0;
        for rows in file {
            let rows = rows?;
            let row_at = |row: usize| {
                let value = |source: &Option<usize>| {
                    source.map_or(Value::Null, |at| rows.value(row, at).into_owned())
                };
                let mut values: Vec<Value<'static>> = sources.iter().map(value).collect();
                edit(&mut values).map(|()| values)
            };
            session.insert(&work, &types, (0..rows.len()).map(row_at).collect::<Result<_>>()?).await?;
            total += rows.len() as i64;
        }
        Ok(Self { shape, archived, work, rows: total })
    }

    fn value(&self, dialect: &dyn Dialect, at: usize) -> String {
        let value = match &self.archived[at] {
            None => "NULL".to_owned(),
            // As in the view: live rows reach a widened column from 1/300 s steps, and so must these.
            Some(SqlType::DateTime) => {
                dialect.convert(&format!("w.c{at}"), &Column::new("", SqlType::DateTime))
            }
            Some(_) => format!("w.c{at}"),
        };
        dialect.convert(&value, &self.shape.columns[at])
    }

    /// The rows as a derived table `s`, with the live table's names and types.
    pub fn as_table(&self, dialect: &dyn Dialect) -> String {
        let named = |(at, column): (usize, &Column)| {
            format!("{} AS {}", self.value(dialect, at), dialect.quote(&column.name))
        };
        let columns: Vec<String> = self.shape.columns.iter().enumerate().map(named).collect();
        format!("(SELECT {} FROM {} w) s", columns.join(", "), self.work)
    }

    /// A column that the file lacks gets its default, and a computed one is computed again.
    async fn insert(&self, session: &mut Session, from: &str, keep_identity: bool) -> Result<i64> {
        let dialect = session.dialect;
        let is_given = |(at, column): &(usize, &Column)| {
            self.archived[*at].is_some() && column.is_writable() && (keep_identity || !column.identity)
        };
        let given: Vec<(usize, &Column)> = self.shape.columns.iter().enumerate().filter(is_given).collect();
        let names: Vec<String> = given.iter().map(|(_, column)| dialect.quote(&column.name)).collect();
        let values: Vec<String> = given.iter().map(|(at, _)| self.value(dialect, *at)).collect();
        let table = dialect.table(&self.shape.name);
        let insert =
            format!("INSERT INTO {table} ({}) SELECT {} FROM {from} w", names.join(", "), values.join(", "));
        let has_identity = given.iter().any(|(_, column)| column.identity);
        let allow = |allowed| dialect.identity_insert(&self.shape.name, allowed).filter(|_| has_identity);
        session.batches(allow(true)).await?;
        let inserted = session.execute(insert).await?;
        session.batches(allow(false)).await.map(|()| inserted)
    }

    /// Puts the rows into the live table, in the caller's transaction. A row whose id in the
    /// column `row_id` has been given to another gets a new one; returns how many did.
    pub async fn put_back(self, session: &mut Session, row_id: Option<usize>) -> Result<i64> {
        let dialect = session.dialect;
        let mut renumbered = 0;
        let later = dialect.work_table("renumbered");
        if let Some(at) = row_id {
            let (column, table) = (&self.shape.columns[at], dialect.table(&self.shape.name));
            let (id, work) = (dialect.quote(&column.name), &self.work);
            let taken = format!(
                "{work} w WHERE EXISTS (SELECT 1 FROM {table} t WHERE t.{id} = {})",
                self.value(dialect, at)
            );
            renumbered = session.count(&taken).await?;
            if renumbered > 0 && !column.identity {
                return Err(Error::failed(format!(
                    "{renumbered} of the rows have a {} that a live row of {} now has, and the table \
                     cannot give them new ones; delete or renumber those live rows first",
                    column.name, self.shape.name
                )));
            }
            if renumbered > 0 {
                // Set aside until the others are in, so that the new ids lie above all of theirs.
                session.batch(&dialect.select_into_work("renumbered", "w.*", &taken)).await?;
                session
                    .batch(&format!("DELETE FROM {work} WHERE c{at} IN (SELECT c{at} FROM {later})"))
                    .await?;
            }
        }
        let mut inserted = self.insert(session, &self.work, true).await?;
        if renumbered > 0 {
            inserted += self.insert(session, &later, false).await?;
            session.batch(&format!("DROP TABLE {later}")).await?;
        }
        if inserted != self.rows {
            return Err(Error::failed(format!(
                "{} took only {inserted} of {} rows, so they stay in the lake; drop the index or constraint that ignores duplicates",
                self.shape.name, self.rows
            )));
        }
        self.discard(session).await.map(|()| renumbered)
    }

    pub async fn discard(self, session: &mut Session) -> Result<()> {
        session.batch(&format!("DROP TABLE {}", self.work)).await
    }
}
