//! Parquet in the plain dialect that Azure SQL reads: Snappy, v1 pages, plain or dictionary.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};

use super::{FileSeal, Layout, Rows, Stored};
use crate::Result;
use crate::lake::BLOCK_BYTES;
use crate::model::TableName;

pub(super) const FOOTER_KEY: &str = "tidemark";

/// A row group ends at this much unencoded data, which bounds the memory of writer and reader.
const GROUP_BYTES: usize = 8 << 20;

/// What a file says about itself, so that the lake can be understood without the database.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Footer {
    pub format: u32,
    pub warehouse: String,
    pub table: TableName,
    /// The condition that chose the rows.
    pub rule: String,
    pub layout: Layout,
}

/// Collects encoded bytes until the caller takes them.
#[derive(Default)]
struct Outbox {
    blocks: Vec<Vec<u8>>,
    hasher: blake3::Hasher,
}

impl Write for Outbox {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.blocks.last().is_none_or(|block| block.len() == BLOCK_BYTES) {
            self.blocks.push(Vec::with_capacity(BLOCK_BYTES));
        }
        let last = self.blocks.len() - 1;
        let taken = bytes.len().min(BLOCK_BYTES - self.blocks[last].len());
        self.blocks[last].extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Outbox {
    fn take(&mut self) -> Vec<Bytes> {
        for block in &self.blocks {
            self.hasher.update(block);
        }
        self.blocks.drain(..).map(Bytes::from).collect()
    }
}

pub struct FileWriter {
    writer: ArrowWriter<Outbox>,
    rows: usize,
    group_bytes: usize,
}

impl FileWriter {
    /// `sample` decides each column's encoding. It is not written.
    pub fn new(footer: &Footer, sample: &Rows) -> Result<Self> {
        let about = KeyValue::new(FOOTER_KEY.to_owned(), serde_json::to_string(footer)?);
        let mut properties = WriterProperties::builder()
            .set_writer_version(WriterVersion::PARQUET_1_0)
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(super::BATCH_ROWS)
            .set_data_page_row_count_limit(usize::MAX)
            .set_data_page_size_limit(256 << 10)
            .set_key_value_metadata(Some(vec![about]));
        let layout = sample.layout();
        for (at, (column, place)) in layout.columns.iter().zip(&layout.stored).enumerate() {
            let path = || ColumnPath::new(vec![column.name.clone()]);
            if !repeats(sample, at) {
                properties = properties.set_column_dictionary_enabled(path(), false);
            }
            // Readers skip files by dates and numbers. Ranges of hashes or prose only cost time.
            if matches!(place.stored, Stored::Bytes | Stored::Text) {
                properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
            }
            if place.stored == Stored::Bytes && is_noise(sample, at) {
                properties = properties.set_column_compression(path(), Compression::UNCOMPRESSED);
            }
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let writer =
            ArrowWriter::try_new_with_options(Outbox::default(), Arc::clone(&layout.schema), options)?;
        Ok(Self { writer, rows: 0, group_bytes: 0 })
    }

    /// Returns the blocks that are ready for the lake.
    pub fn write(&mut self, rows: &Rows) -> Result<Vec<Bytes>> {
        self.writer.write(&rows.batch)?;
        self.rows += rows.len();
        for array in rows.batch.columns() {
            self.group_bytes += array.to_data().get_slice_memory_size()?;
        }
        if self.group_bytes >= GROUP_BYTES {
            self.writer.flush()?;
            self.group_bytes = 0;
        }
        Ok(self.writer.inner_mut().take())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// About how large the file would be if it ended now.
    pub fn bytes(&self) -> usize {
        self.writer.bytes_written() + self.writer.in_progress_size()
    }

    pub fn finish(self) -> Result<(Vec<Bytes>, FileSeal)> {
        let mut outbox = self.writer.into_inner()?;
        let blocks = outbox.take();
        let (bytes, digest) = (outbox.hasher.count() as i64, outbox.hasher.finalize().to_string());
        Ok((blocks, FileSeal { rows: self.rows as i64, bytes, digest }))
    }
}

/// Whether enough values recur for a dictionary to pay.
fn repeats(sample: &Rows, column: usize) -> bool {
    let present = || (0..sample.len()).filter(|row| sample.batch.column(column).is_valid(*row));
    let distinct: HashSet<u128> = present().map(|row| sample.fingerprint(row, &[column])).collect();
    distinct.len() * 10 <= present().count() * 9
}

/// Whether a binary column looks like hashes, which no codec shrinks.
fn is_noise(sample: &Rows, column: usize) -> bool {
    let bytes = sample.batch.column(column).as_binary::<i32>().value_data();
    let words = bytes.chunks_exact(4).take(16_384);
    let count = words.len();
    count >= 1024 && words.collect::<HashSet<_>>().len() * 100 >= count * 99
}
