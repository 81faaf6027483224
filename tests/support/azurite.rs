//! The storage emulator that `tests/run` starts.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;

use super::service;

/// The emulator's published key, which opens nothing else.
const KEY: &str = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

pub fn sas() -> String {
    let (rights, expiry, version) = ("rwdlacup", "2100-01-01", "2019-12-12");
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&BASE64_STANDARD.decode(KEY).unwrap()).unwrap();
    mac.update(format!("devstoreaccount1\n{rights}\nbq\nsco\n\n{expiry}\n\n\n{version}\n").as_bytes());
    let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
    let signature = utf8_percent_encode(&signature, NON_ALPHANUMERIC);
    format!("sv={version}&ss=bq&srt=sco&sp={rights}&se={expiry}&sig={signature}")
}

/// `url` ends in its query's `?` or `&`.
pub async fn call(client: &reqwest::Client, method: Method, url: &str, body: String) -> String {
    let request = client.request(method, format!("{url}{}", sas())).header("content-length", body.len());
    request.body(body).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

/// The URL of a new container, without a SAS.
pub async fn container() -> String {
    let url = format!("{}/{}", service("TIDEMARK_TEST_BLOB"), uuid::Uuid::new_v4().simple());
    call(&reqwest::Client::new(), Method::PUT, &format!("{url}?restype=container&"), String::new()).await;
    url
}
