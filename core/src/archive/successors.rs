//! Finds where archived open versions end: at the start of their key's next version, wherever that is.

use std::collections::HashMap;

use crate::Result;
use crate::clock::Timestamp;
use crate::control::{ArchiveFile, Context, FileState};
use crate::format::{Layout, Rows, map_columns};
use crate::history::History;
use crate::model::{Column, Value};

/// Open versions looked up in one pass over the history. It bounds the memory at about 200 MB.
const OPEN_ROWS_A_PASS: i64 = 1_000_000;

struct Open {
    start: Timestamp,
    next: Option<(Timestamp, Value<'static>)>,
}

pub struct Successors<'a> {
    history: &'a History,
    by_key: HashMap<u128, Vec<Open>>,
}

fn key_of<'v>(values: impl Iterator<Item = Value<'v>>) -> Option<u128> {
    let mut hasher = blake3::Hasher::new();
    for value in values {
        // As in the view, where NULL equals no key.
        (!value.is_null()).then(|| value.hash_into(&mut hasher))?;
    }
    hasher.finalize().as_bytes().first_chunk().map(|head| u128::from_le_bytes(*head))
}

impl<'a> Successors<'a> {
    /// How many of `files`, from the first, one pass should serve.
    pub fn pass_length(files: &[ArchiveFile]) -> usize {
        let totals = files.iter().scan(0, |total, file| {
            *total += file.open_rows;
            Some(*total)
        });
        totals.take_while(|total| *total <= OPEN_ROWS_A_PASS).count().max(1)
    }

    pub async fn find(context: &Context, history: &'a History, files: &[ArchiveFile]) -> Result<Self> {
        let mut found = Self { history, by_key: HashMap::new() };
        let Some(validity) = history.validity.filter(|_| !history.key.is_empty()) else { return Ok(found) };
        for file in files.iter().filter(|file| file.open_rows > 0) {
            let mut opens = Vec::new();
            let note = |rows: &Rows, row: usize, at: &[Option<usize>]| {
                let value = |column: usize| at[column].map_or(Value::Null, |at| rows.value(row, at));
                if validity.is_current(&value(validity.to), validity.flag.map(value).as_ref()) {
                    opens.extend(
                        key_of(history.key.iter().map(|column| value(*column)))
                            .zip(value(validity.from).instant()),
                    );
                }
            };
            scan(context, history, file, note).await?;
            for (key, start) in opens {
                found.by_key.entry(key).or_default().push(Open { start, next: None });
            }
        }
        let Some(earliest) = found.by_key.values().flatten().map(|open| open.start).min() else {
            return Ok(found);
        };

        let mut session = context.session().await?;
        let purged = ArchiveFile::of_table(&mut session, history.table.id, FileState::Purged).await?;
        for file in purged.iter().filter(|file| file.latest_valid_from > Some(earliest)) {
            let see = |rows: &Rows, row: usize, at: &[Option<usize>]| {
                let value = |column: usize| at[column].map_or(Value::Null, |at| rows.value(row, at));
                found.see(key_of(history.key.iter().map(|column| value(*column))), value(validity.from));
            };
            scan(context, history, file, see).await?;
        }
        let dialect = session.dialect;
        let columns: Vec<Column> =
            history.key.iter().chain([&validity.from]).map(|at| history.column(*at).clone()).collect();
        let select =
            format!("SELECT {} FROM {}", dialect.read_all(&columns), dialect.table(&history.shape.name));
        let see = |rows: Rows| {
            for row in 0..rows.len() {
                found.see(
                    key_of((0..history.key.len()).map(|at| rows.value(row, at))),
                    rows.value(row, history.key.len()),
                );
            }
            Ok(())
        };
        session.for_each(&select, Layout::of_columns(None, &columns)?, see).await?;
        Ok(found)
    }

    fn see(&mut self, key: Option<u128>, from: Value<'_>) {
        let Some((opens, start)) = key.and_then(|key| self.by_key.get_mut(&key)).zip(from.instant()) else {
            return;
        };
        for open in opens {
            if start > open.start && open.next.as_ref().is_none_or(|(next, _)| start < *next) {
                open.next = Some((start, from.clone().into_owned()));
            }
        }
    }

    /// Closes `row` if it is open and has a successor. `file` is the layout that it came from.
    pub fn close(&self, row: &mut [Value<'static>], file: &Layout) -> Result<()> {
        let Some(validity) = self.history.validity.filter(|_| !self.by_key.is_empty()) else { return Ok(()) };
        if !validity.is_current(&row[validity.to], validity.flag.map(|at| &row[at])) {
            return Ok(());
        }
        let opens =
            key_of(self.history.key.iter().map(|at| row[*at].clone())).and_then(|key| self.by_key.get(&key));
        let open = opens.into_iter().flatten().find(|open| Some(open.start) == row[validity.from].instant());
        if let Some((_, next)) = open.and_then(|open| open.next.as_ref()) {
            let end = self.history.column(validity.to);
            let ty = file.position(&end.name).map_or(&end.ty, |at| &file.columns[at].ty);
            row[validity.to] = Value::parse(&next.to_string(), ty)?;
            if let Some(at) = validity.flag {
                row[at] = if row[at] == Value::Bool(true) { Value::Bool(false) } else { Value::Int(0) };
            }
        }
        Ok(())
    }
}

/// Calls `each` with every row of a file, and with each live column's place in it.
async fn scan(
    context: &Context,
    history: &History,
    file: &ArchiveFile,
    mut each: impl FnMut(&Rows, usize, &[Option<usize>]),
) -> Result<()> {
    let reader = file.open(&**context.lake()?).await?;
    let places = map_columns(reader.layout(), &history.shape, &history.table.renames)?;
    for rows in reader {
        let rows = rows?;
        (0..rows.len()).for_each(|row| each(&rows, row, &places));
    }
    Ok(())
}
