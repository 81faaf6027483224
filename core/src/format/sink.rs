//! A file on its way to the lake. Uploading runs beside the encoding.

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::writer::FileWriter;
use super::{FileReader, FileSeal, Footer, Rows};
use crate::lake::{Lake, Upload};
use crate::{Error, Result};

/// With one more in the air, this holds a whole row group, so encoding does not wait for it.
const WAITING_BLOCKS: usize = 1;

/// Dropping it leaves no file.
pub struct FileSink {
    path: String,
    writer: FileWriter,
    blocks: mpsc::Sender<Bytes>,
    uploader: Uploader,
}

impl FileSink {
    /// `sample` decides the encodings. It is not written.
    pub async fn create(lake: &dyn Lake, path: &str, footer: &Footer, sample: &Rows) -> Result<Self> {
        let mut upload = lake.create(path).await?;
        let (blocks, mut waiting) = mpsc::channel(WAITING_BLOCKS);
        let mut uploader = JoinSet::new();
        uploader.spawn(async move {
            while let Some(block) = waiting.recv().await {
                upload.write(block).await?;
            }
            Ok(upload)
        });
        Ok(Self { path: path.to_owned(), writer: FileWriter::new(footer, sample)?, blocks, uploader })
    }

    /// A batch takes a few milliseconds to encode. Another thread for that would keep a heap of its own.
    pub async fn write(&mut self, rows: &Rows) -> Result<()> {
        send(&self.blocks, &mut self.uploader, self.writer.write(rows)?).await
    }

    pub fn rows(&self) -> usize {
        self.writer.rows()
    }

    pub fn bytes(&self) -> usize {
        self.writer.bytes()
    }

    pub async fn finish(self, lake: &dyn Lake) -> Result<FileSeal> {
        let Self { path, writer, blocks: sender, mut uploader } = self;
        let (blocks, seal) = writer.finish()?;
        send(&sender, &mut uploader, blocks).await?;
        drop(sender);
        if !uploaded(&mut uploader).await?.commit().await? {
            // The client may have repeated a commit whose answer it missed.
            FileReader::open(lake, &path, &seal).await.map_err(|error| {
                Error::transient(format!("{path} could not be created, as the name is taken ({error})"))
            })?;
        }
        Ok(seal)
    }
}

type Uploader = JoinSet<Result<Box<dyn Upload>>>;

async fn send(sender: &mpsc::Sender<Bytes>, uploader: &mut Uploader, blocks: Vec<Bytes>) -> Result<()> {
    for block in blocks {
        if sender.send(block).await.is_err() {
            // The uploader stops early only on an error.
            uploaded(uploader).await?;
        }
    }
    Ok(())
}

async fn uploaded(uploader: &mut Uploader) -> Result<Box<dyn Upload>> {
    uploader.join_next().await.ok_or_else(|| Error::failed("the upload has already ended"))??
}
