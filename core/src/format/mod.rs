//! Rows as Arrow batches and as Parquet files.

mod builder;
mod layout;
mod mapping;
mod reader;
mod rows;
mod sink;
mod writer;

pub use builder::RowsBuilder;
pub use layout::{Layout, LayoutColumn, Stored, StoredColumn};
pub use mapping::{Renames, map_columns};
pub use reader::{FileReader, FileSeal};
pub use rows::Rows;
pub use sink::FileSink;
pub use writer::Footer;

/// Raised whenever a file could be misread by a release that knows only the earlier format.
pub const FORMAT_VERSION: u32 = 1;

/// Below the 5,000 locks at which SQL Server escalates a statement to a table lock.
pub const BATCH_ROWS: usize = 4_000;

/// The largest single value that is archived.
pub const LARGEST_VALUE: usize = 256 << 20;

impl From<parquet::errors::ParquetError> for crate::Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::failed(error)
    }
}

impl From<arrow_schema::ArrowError> for crate::Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::failed(error)
    }
}

#[cfg(test)]
mod tests;
