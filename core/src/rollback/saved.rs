//! Saves under `rollback/` what a rollback is about to change, and proves the copy.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::control::{Job, UndoFile, UndoPart};
use crate::format::{FORMAT_VERSION, FileReader, FileSink, Footer, Layout, Rows};
use crate::lake::path;
use crate::model::Shape;
use crate::warehouse::Session;
use crate::{Error, Result};

pub struct Saver<'a> {
    job: &'a Job,
    warehouse: String,
    pub files: Vec<UndoFile>,
}

fn digest_into(hasher: &mut blake3::Hasher, rows: &Rows) {
    for row in 0..rows.len() {
        (0..rows.layout().columns.len()).for_each(|column| rows.value(row, column).hash_into(hasher));
    }
}

impl<'a> Saver<'a> {
    pub fn new(job: &'a Job, warehouse: String) -> Self {
        Self { job, warehouse, files: Vec::new() }
    }

    /// Saves `shape`'s columns of the rows that `from` gives, which the caller has locked.
    pub async fn save(
        &mut self,
        session: &mut Session,
        part: UndoPart,
        shape: &Shape,
        from: &str,
        expected: i64,
    ) -> Result<()> {
        if expected == 0 {
            return Ok(());
        }
        let layout = Layout::of(shape)?;
        let (warehouse, table) = (self.warehouse.clone(), shape.name.clone());
        let footer = Footer {
            format: FORMAT_VERSION,
            warehouse,
            table,
            rule: from.to_owned(),
            layout: (*layout).clone(),
        };
        let select = format!("SELECT {} FROM {from}", session.dialect.read_all(&shape.columns));
        let (sender, receiver) = mpsc::channel(4);
        let ((), saved) = tokio::try_join!(
            session.fetch(&select, Arc::clone(&layout), sender),
            self.write(part, &footer, receiver)
        )?;
        expect_rows(saved, expected)
    }

    async fn write(
        &mut self,
        part: UndoPart,
        footer: &Footer,
        mut batches: mpsc::Receiver<Rows>,
    ) -> Result<i64> {
        let (job, lake) = (self.job, &**self.job.context.lake()?);
        let (most_rows, most_bytes) = job.settings.file_limits()?;
        let (mut waiting, mut total) = (batches.recv().await, 0);
        while let Some(sample) = &waiting {
            let path = path::undo_file(
                &job.table.folder,
                job.run.id,
                &format!("{part}-{}_{:04}", job.fence, self.files.len() + 1),
            );
            let (mut sink, mut fetched) =
                (FileSink::create(lake, &path, footer, sample).await?, blake3::Hasher::new());
            while let Some(rows) = waiting.take_if(|_| sink.rows() < most_rows && sink.bytes() < most_bytes) {
                digest_into(&mut fetched, &rows);
                sink.write(&rows).await?;
                waiting = batches.recv().await;
            }
            let (seal, mut read_back) = (sink.finish(lake).await?, blake3::Hasher::new());
            for rows in FileReader::open(lake, &path, &seal).await? {
                digest_into(&mut read_back, &rows?);
            }
            if read_back.finalize() != fetched.finalize() {
                return Err(Error::failed(format!(
                    "{path} does not hold the rows that were written to it, so nothing was changed"
                )));
            }
            total += seal.rows;
            self.files.push(UndoFile { part, path, seal });
        }
        Ok(total)
    }
}

pub fn expect_rows(found: i64, expected: i64) -> Result<()> {
    match found == expected {
        true => Ok(()),
        false => Err(Error::failed(format!(
            "{found} rows were found where {expected} were expected, so nothing was changed; try again when no other writer is at work"
        ))),
    }
}
