//! Reads a file back, after checking it against what the catalogue recorded.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use serde::{Deserialize, Serialize};

use super::writer::FOOTER_KEY;
use super::{BATCH_ROWS, FORMAT_VERSION, Footer, Layout, Rows};
use crate::lake::Lake;
use crate::{Error, ErrorKind, Result};

/// What a finished file is known by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileSeal {
    pub rows: i64,
    pub bytes: i64,
    /// BLAKE3 of the whole file, in hexadecimal.
    pub digest: String,
}

/// Yields batches of at most [`BATCH_ROWS`] rows.
pub struct FileReader {
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
    layout: Arc<Layout>,
    next_group: usize,
    group: Option<ParquetRecordBatchReader>,
}

impl FileReader {
    /// A missing file is [`ErrorKind::NotFound`], and a damaged one [`ErrorKind::Invalid`].
    /// Any other error says nothing about the file.
    pub async fn open(lake: &dyn Lake, path: &str, seal: &FileSeal) -> Result<Self> {
        let missing = || Error::not_found(format!("{path} is missing from the lake"));
        let (bytes, seal) = (lake.read(path).await?.ok_or_else(missing)?, seal.clone());
        let opened = tokio::task::spawn_blocking(move || Self::check(bytes, &seal)).await?;
        opened.map_err(|error| match error.kind {
            ErrorKind::Invalid => error.within(format!("{path} is damaged")),
            _ => error.within(path),
        })
    }

    pub(super) fn check(bytes: Bytes, seal: &FileSeal) -> Result<Self> {
        if bytes.len() as i64 != seal.bytes {
            return Err(Error::invalid(format!("it has {} bytes, not {}", bytes.len(), seal.bytes)));
        }
        if blake3::hash(&bytes).to_string() != seal.digest {
            return Err(Error::invalid("its digest is not the one that was recorded"));
        }
        let metadata = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new())?;
        let about = metadata.metadata().file_metadata();
        if about.num_rows() != seal.rows {
            return Err(Error::invalid(format!("it has {} rows, not {}", about.num_rows(), seal.rows)));
        }
        let footer = about.key_value_metadata().into_iter().flatten().find(|pair| pair.key == FOOTER_KEY);
        let footer = footer.and_then(|pair| pair.value.as_deref()).unwrap_or("{}");
        let footer: serde_json::Value = serde_json::from_str(footer)?;
        if footer["format"] != FORMAT_VERSION {
            let format = &footer["format"];
            return Err(Error::failed(format!("its format ({format}) is unknown; upgrade Tidemark")));
        }
        let layout = Arc::new(serde_json::from_value::<Footer>(footer)?.layout);
        let options = ArrowReaderOptions::new().with_schema(layout.schema.clone());
        let metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
        Ok(Self { bytes, metadata, layout, next_group: 0, group: None })
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Goes group by group, so that no batch is larger than one row group.
    fn next_rows(&mut self) -> Result<Option<Rows>> {
        loop {
            if let Some(batch) = self.group.as_mut().and_then(Iterator::next) {
                return Ok(Some(Rows::new(self.layout.clone(), batch?)));
            }
            if self.next_group == self.metadata.metadata().num_row_groups() {
                return Ok(None);
            }
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone());
            self.group =
                Some(builder.with_row_groups(vec![self.next_group]).with_batch_size(BATCH_ROWS).build()?);
            self.next_group += 1;
        }
    }
}

impl Iterator for FileReader {
    type Item = Result<Rows>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_rows().transpose()
    }
}
