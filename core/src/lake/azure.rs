//! A lake in ADLS Gen2, reached through the account's Blob endpoint.

use async_trait::async_trait;
use azure_core::error::ErrorKind;
use azure_core::http::{ClientOptions, ExponentialRetryOptions, RetryOptions};
use azure_storage_blob::models::{
    BlobClientDownloadOptions, BlobContainerClientListBlobsOptions, BlockBlobClientCommitBlockListOptions,
    BlockLookupList,
};
use azure_storage_blob::{BlobClient, BlobContainerClient, BlobContainerClientOptions, BlockBlobClient};
use bytes::Bytes;
use futures::TryStreamExt;
use url::{Host, Url};
use uuid::Uuid;

use super::{Entry, Lake, Upload};
use crate::credential::{Identity, azure_error};
use crate::{Error, Result};

pub struct AzureLake {
    container: BlobContainerClient,
    /// Empty, or ends in `/`.
    prefix: String,
}

/// The container's URL, SAS included, and the folder within it.
fn parse(location: &str) -> Result<(Url, String)> {
    let invalid = |why: &str| {
        Error::invalid(format!(
            "the lake's address {why}; write adls://container@account.dfs.core.windows.net/folder \
             or https://account.blob.core.windows.net/container"
        ))
    };
    let given = Url::parse(location).map_err(|_| invalid("is not a URL"))?;
    let mut url = match given.scheme() {
        "https" | "http" => given,
        "adls" | "abfss" if given.username().is_empty() => return Err(invalid("names no container")),
        "adls" | "abfss" => {
            let (host, container) = (given.host_str().unwrap_or_default(), given.username());
            let mut url = Url::parse(&format!("https://{host}/{container}{}", given.path()))
                .map_err(|_| invalid("names no account"))?;
            url.set_query(given.query());
            url
        }
        _ => return Err(invalid("has an unknown scheme")),
    };
    // An emulator on this machine has the account in its path.
    let local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if url.scheme() == "http" && !local {
        return Err(invalid("is not encrypted"));
    }
    let host = url.host_str().unwrap_or_default().replacen(".dfs.", ".blob.", 1);
    url.set_host(Some(&host)).map_err(|_| invalid("names no account"))?;
    let path = url.path().to_owned();
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    let (container, folder) =
        parts.split_at_checked(1 + usize::from(local)).ok_or_else(|| invalid("names no container"))?;
    url.set_path(&container.join("/"));
    let decode = |part: &&str| format!("{}/", percent_encoding::percent_decode_str(part).decode_utf8_lossy());
    Ok((url, folder.iter().map(decode).collect()))
}

impl AzureLake {
    pub fn open(location: &str, identity: &Identity) -> Result<Self> {
        let (url, prefix) = parse(location)?;
        let has_sas = url.query_pairs().any(|(key, _)| key == "sig");
        let credential = (!has_sas).then(|| identity.credential("a lake without a SAS")).transpose()?;
        // Some seconds of retries, since a caller may hold locks. A longer outage is the queue's to wait out.
        let retry =
            RetryOptions::exponential(ExponentialRetryOptions { max_retries: 4, ..Default::default() });
        let options = BlobContainerClientOptions {
            client_options: ClientOptions { retry, ..Default::default() },
            ..Default::default()
        };
        let container =
            BlobContainerClient::new(url, credential.map(|credential| credential.0), Some(options)).map_err(
                |_| Error::invalid("a lake that is reached with a token needs an https:// address"),
            )?;
        Ok(Self { container, prefix })
    }

    fn blob(&self, path: &str) -> BlobClient {
        self.container.blob_client(&format!("{}{path}", self.prefix))
    }
}

fn has_code(error: &azure_core::Error, code: &str) -> bool {
    matches!(error.kind(), ErrorKind::HttpResponse { error_code: Some(found), .. } if found == code)
}

fn lake_error(doing: &str, path: &str) -> impl Fn(azure_core::Error) -> Error {
    move |error| azure_error(&error).within(format!("{doing} {path} in the lake"))
}

#[async_trait]
impl Lake for AzureLake {
    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let blob = self.blob(path).block_blob_client();
        Ok(Box::new(AzureUpload { blob, path: path.to_owned(), blocks: Vec::new() }))
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let failed = lake_error("reading", path);
        let options = BlobClientDownloadOptions { parallel: 2.try_into().ok(), ..Default::default() };
        let mut body = match self.blob(path).download(Some(options)).await {
            Err(error) if has_code(&error, "BlobNotFound") => return Ok(None),
            other => other.map_err(&failed)?.body,
        };
        let mut bytes = Vec::new();
        while let Some(chunk) = body.try_next().await.map_err(&failed)? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(Some(bytes.into()))
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let failed = lake_error("listing", folder);
        let prefix = Some(format!("{}{folder}/", self.prefix));
        let options = BlobContainerClientListBlobsOptions { prefix, ..Default::default() };
        let mut blobs = self.container.list_blobs(Some(options)).map_err(&failed)?;
        let mut entries = Vec::new();
        while let Some(blob) = blobs.try_next().await.map_err(&failed)? {
            let bytes = blob.properties.and_then(|it| it.content_length).unwrap_or_default();
            // A hierarchical namespace lists its directories as empty blobs.
            if let Some(path) = blob.name.as_ref().and_then(|name| name.strip_prefix(&self.prefix))
                && bytes > 0
            {
                entries.push(Entry { path: path.to_owned(), bytes });
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    async fn delete(&self, path: &str) -> Result<()> {
        match self.blob(path).delete(None).await {
            Err(error) if has_code(&error, "BlobNotFound") => Ok(()),
            other => other.map(drop).map_err(lake_error("deleting", path)),
        }
    }

    fn location(&self) -> String {
        format!("{}/{}", &self.container.url()[..url::Position::AfterPath], self.prefix)
    }
}

struct AzureUpload {
    blob: BlockBlobClient,
    path: String,
    blocks: Vec<Vec<u8>>,
}

#[async_trait]
impl Upload for AzureUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        // Random ids keep two writers of one path from committing each other's blocks.
        let id = Uuid::new_v4().into_bytes().to_vec();
        let staged = self.blob.stage_block(&id, bytes.len() as u64, bytes.into(), None).await;
        staged.map_err(lake_error("writing", &self.path))?;
        self.blocks.push(id);
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<bool> {
        let failed = lake_error("committing", &self.path);
        let blocks = BlockLookupList { latest: Some(self.blocks), ..Default::default() };
        let options =
            BlockBlobClientCommitBlockListOptions { if_none_match: Some("*".into()), ..Default::default() };
        match self.blob.commit_block_list(blocks.try_into().map_err(&failed)?, Some(options)).await {
            Err(error) if has_code(&error, "BlobAlreadyExists") => Ok(false),
            Err(error) if has_code(&error, "ConditionNotMet") => Ok(false),
            other => other.map(|_| true).map_err(&failed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reaches_the_blob_endpoint() {
        for location in [
            "adls://lake@acme.dfs.core.windows.net/cold/my dwh",
            "ABFSS://lake@acme.dfs.core.windows.net/cold/my dwh/",
            "https://acme.dfs.core.windows.net/lake/cold/my%20dwh",
        ] {
            let (url, prefix) = parse(location).unwrap();
            assert_eq!(url.as_str(), "https://acme.blob.core.windows.net/lake");
            assert_eq!(prefix, "cold/my dwh/");
        }
    }

    #[test]
    fn a_sas_is_never_shown() {
        let identity = Identity::default();
        let lake = AzureLake::open("https://127.0.0.1:1/account/lake?sig=secret", &identity).unwrap();
        assert_eq!(lake.location(), "https://127.0.0.1:1/account/lake/");
        let refused = parse("http://acme.invalid/lake?sig=secret").unwrap_err();
        assert!(refused.message.contains("not encrypted") && !refused.message.contains("secret"));
    }
}
