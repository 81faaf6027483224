//! A lake in a local folder.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::{Entry, Lake, Upload};
use crate::{Error, Result};

/// Unfinished files wait here, on the same file system but outside every table's folder.
const UNFINISHED: &str = "_tidemark/unfinished";

pub struct FolderLake {
    root: PathBuf,
}

impl FolderLake {
    pub fn open(root: &str) -> Result<Self> {
        if root.contains(['?', ';']) && root.contains('=') {
            return Err(Error::invalid(
                "the lake looks like a connection string or an incomplete URL; give a folder, \
                 adls://container@account.dfs.core.windows.net or an https:// container URL",
            ));
        }
        let root = std::path::absolute(root)
            .map_err(|error| Error::invalid(format!("the lake folder '{root}': {error}")))?;
        Ok(Self { root })
    }
}

fn io_error(path: &Path, error: std::io::Error) -> Error {
    Error::failed(format!("{}: {error}; check the folder's permissions and free space", path.display()))
}

fn unless_missing<T>(path: &Path, outcome: std::io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|error| io_error(path, error)),
    }
}

#[async_trait]
impl Lake for FolderLake {
    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let unfinished = self.root.join(UNFINISHED);
        let file = std::fs::create_dir_all(&unfinished)
            .and_then(|()| tempfile::Builder::new().make_in(&unfinished, |at| std::fs::File::create_new(at)))
            .map_err(|error| io_error(&unfinished, error))?;
        Ok(Box::new(FolderUpload { file, root: self.root.clone(), path: self.root.join(path) }))
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let path = self.root.join(path);
        Ok(unless_missing(&path, tokio::fs::read(&path).await)?.map(Bytes::from))
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let (root, folder) = (self.root.clone(), self.root.join(folder));
        spawn_blocking(move || {
            let mut entries = Vec::new();
            for found in walkdir::WalkDir::new(&folder).follow_links(true) {
                let found = found.and_then(|found| Ok((found.metadata()?, found)));
                if let Some((metadata, found)) = unless_missing(&folder, found.map_err(Into::into))?
                    && metadata.is_file()
                    && let Ok(relative) = found.path().strip_prefix(&root)
                {
                    let parts: Vec<_> = relative.iter().map(|part| part.to_string_lossy()).collect();
                    entries.push(Entry { path: parts.join("/"), bytes: metadata.len() });
                }
            }
            entries.sort_by(|a, b| a.path.cmp(&b.path));
            Ok(entries)
        })
        .await?
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let path = self.root.join(path);
        unless_missing(&path, tokio::fs::remove_file(&path).await).map(drop)
    }

    fn location(&self) -> String {
        self.root.display().to_string()
    }
}

struct FolderUpload {
    file: NamedTempFile,
    root: PathBuf,
    path: PathBuf,
}

impl FolderUpload {
    fn persist(self) -> std::io::Result<bool> {
        self.file.as_file().sync_all()?;
        std::fs::create_dir_all(self.path.parent().unwrap_or(&self.root))?;
        match self.file.persist_noclobber(&self.path) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            other => other?,
        };
        // The file's name, and those of new folders above it, must survive a power cut too.
        #[cfg(unix)]
        for folder in self.path.ancestors().skip(1).take_while(|at| at.starts_with(&self.root)) {
            std::fs::File::open(folder)?.sync_all()?;
        }
        Ok(true)
    }
}

#[async_trait]
impl Upload for FolderUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let failed = |error| io_error(&self.path, error);
        let mut file = self.file.as_file().try_clone().map_err(failed)?;
        spawn_blocking(move || file.write_all(&bytes)).await?.map_err(failed)
    }

    async fn commit(self: Box<Self>) -> Result<bool> {
        let path = self.path.clone();
        spawn_blocking(|| self.persist()).await?.map_err(|error| io_error(&path, error))
    }
}
