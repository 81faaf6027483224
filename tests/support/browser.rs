//! Headless Chromium, through WebDriver.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::server::Server;
use super::{free_port, json, output_of, until};

pub struct Browser {
    driver: Server,
    session: String,
}

impl Browser {
    pub async fn start() -> Self {
        let port = free_port();
        let mut command = tokio::process::Command::new("chromedriver");
        let driver = Server::spawn(
            command.arg(format!("--port={port}")).stdout(Stdio::null()).kill_on_drop(true),
            port,
        )
        .await;
        let mut flags: Vec<&str> =
            "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --hide-scrollbars \
            --disable-background-networking --disable-component-update --window-size=1200,900"
                .split_whitespace()
                .collect();
        // Chromium does not start as root with its sandbox on.
        if output_of(tokio::process::Command::new("id").arg("-u")).await.trim() == "0" {
            flags.push("--no-sandbox");
        }
        let mut browser = Self { driver, session: String::new() };
        let wishes =
            json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } });
        let session = browser.call("POST ", wishes).await;
        browser.session =
            format!("/{}", session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}")));
        browser
    }

    async fn call(&self, line: &str, body: Json) -> Json {
        let request = self.driver.request(&line.replacen(' ', &format!(" /session{}", self.session), 1));
        let request = if body.is_null() { request } else { request.json(&body) };
        request.send().await.unwrap().json::<Json>().await.unwrap()["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.call("POST /url", json!({ "url": url })).await;
    }

    async fn find(&self, xpath: &str) -> Option<String> {
        let found = self.call("POST /element", json!({ "using": "xpath", "value": xpath })).await;
        found["element-6066-11e4-a52e-4f735466cecf"].as_str().map(str::to_owned)
    }

    pub async fn has(&self, xpath: &str) -> bool {
        self.find(xpath).await.is_some()
    }

    pub async fn wait_for(&self, xpath: &str) -> String {
        until(xpath, async || self.has(xpath).await).await;
        self.find(xpath).await.unwrap_or_default()
    }

    pub async fn click(&self, xpath: &str) {
        self.call(&format!("POST /element/{}/click", self.wait_for(xpath).await), json!({})).await;
    }

    pub async fn fill(&self, field: &str, text: &str) {
        let element = self.wait_for(&format!("//*[@name='{field}']")).await;
        self.call(&format!("POST /element/{element}/clear"), json!({})).await;
        self.call(&format!("POST /element/{element}/value"), json!({ "text": text })).await;
    }

    /// Saved under target/tmp, for a person to look at.
    pub async fn screenshot(&self, name: &str) {
        let picture =
            BASE64_STANDARD.decode(self.call("GET /screenshot", Json::Null).await.as_str().unwrap());
        std::fs::write(format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR")), picture.unwrap()).unwrap();
    }

    pub async fn close(self) {
        self.call("DELETE ", Json::Null).await;
    }
}
