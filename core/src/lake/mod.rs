//! Where files are kept. Paths are relative, with `/` between their parts.

mod azure;
mod folder;
pub mod path;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::credential::Identity;

/// The size of one request to the lake, which must end within the client's minute on a slow line.
pub const BLOCK_BYTES: usize = 4 << 20;

#[async_trait]
pub trait Lake: Send + Sync {
    /// Starts a file. Nothing shows at `path` until the upload is committed.
    async fn create(&self, path: &str) -> Result<Box<dyn Upload>>;
    async fn read(&self, path: &str) -> Result<Option<Bytes>>;
    /// Every file below `folder`, sorted by path.
    async fn list(&self, folder: &str) -> Result<Vec<Entry>>;
    /// Succeeds if the file is already gone.
    async fn delete(&self, path: &str) -> Result<()>;
    /// For people. It holds no secret.
    fn location(&self) -> String;
}

#[async_trait]
pub trait Upload: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<()>;
    /// Makes the whole file durable and visible at once, and never replaces another.
    /// Returns false if the path was taken, which a repeat of this very commit may have done.
    async fn commit(self: Box<Self>) -> Result<bool>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub path: String,
    pub bytes: u64,
}

/// Opens a folder, `adls://…`, `abfss://…` or a container URL, without touching it yet.
pub fn open(location: &str, identity: &Identity) -> Result<Arc<dyn Lake>> {
    let location = location.trim();
    if location.contains("://") {
        Ok(Arc::new(azure::AzureLake::open(location, identity)?))
    } else {
        Ok(Arc::new(folder::FolderLake::open(location)?))
    }
}

impl dyn Lake + '_ {
    /// Writes a file unless the path is taken, and says whether it now holds exactly `bytes`.
    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let mut upload = self.create(path).await?;
        for block in bytes.chunks(BLOCK_BYTES) {
            upload.write(bytes.slice_ref(block)).await?;
        }
        Ok(upload.commit().await? || self.read(path).await? == Some(bytes))
    }

    /// Moves a file. The original goes only once the copy has been read back. Can be repeated.
    pub async fn relocate(&self, from: &str, to: &str) -> Result<()> {
        let Some(bytes) = self.read(from).await? else { return Ok(()) };
        self.put(to, bytes.clone()).await?;
        if self.read(to).await? != Some(bytes) {
            return Err(crate::Error::failed(format!(
                "{from} cannot be moved, because {to} holds something else; move that file away"
            )));
        }
        self.delete(from).await
    }
}
