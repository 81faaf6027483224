//! `tidemark serve`, and a client for it.

use std::process::Stdio;

use reqwest::{RequestBuilder, Response};
use serde_json::Value as Json;
use tokio::process::{Child, Command};

use super::{Site, free_port, pause, until};

pub struct Server {
    pub origin: String,
    client: reqwest::Client,
    pub process: Child,
}

impl Server {
    pub async fn start(site: &Site, arguments: &[&str]) -> Self {
        let port = free_port();
        let mut command = site.command(&["serve", "--listen", &format!("127.0.0.1:{port}")]);
        Self::spawn(command.args(arguments).stdout(Stdio::null()).stderr(Stdio::null()), port).await
    }

    pub async fn spawn(command: &mut Command, port: u16) -> Self {
        let process = command.spawn().unwrap();
        until("it listens", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        Self { origin: format!("http://127.0.0.1:{port}"), client: reqwest::Client::new(), process }
    }

    /// `line` is a method and a path.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.origin))
    }

    pub async fn call(&self, line: &str, body: Json) -> (u16, Json) {
        let request = if body.is_null() { self.request(line) } else { self.request(line).json(&body) };
        read(request.send().await.unwrap()).await
    }

    /// Polls the Location of a 202 until the work has ended.
    pub async fn follow(&self, mut response: Response) -> (u16, Json) {
        while response.status() == 202 {
            assert!(response.headers().contains_key("retry-after"));
            pause(20).await;
            response =
                self.client.get(response.headers()["location"].to_str().unwrap()).send().await.unwrap();
        }
        read(response).await
    }

    pub async fn carry_out(&self, line: &str, body: Json) -> (u16, Json) {
        self.follow(self.request(line).json(&body).send().await.unwrap()).await
    }
}

pub async fn read(response: Response) -> (u16, Json) {
    let status = response.status().as_u16();
    let wanted = if status < 400 { "application/json" } else { "application/problem+json" };
    assert_eq!(response.headers()["content-type"], wanted);
    (status, response.json().await.unwrap())
}
