//! Plays the Functions host: it unpacks the deployable zip, starts the handler as host.json says,
//! and moves messages through Azurite's queues to the functions that function.json binds them to.
//! Only the waits between deliveries are shortened.

use std::collections::HashMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::Value as Json;
use tokio::process::Command;
use tokio::sync::{Mutex, MutexGuard, OnceCell};
use tokio::task::JoinSet;

use super::server::Server;
use super::{World, azurite, free_port, json, output_of, pause, repository, service};

/// The folder that the zip was unpacked in.
pub async fn deployed() -> &'static PathBuf {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let unpack = async || {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("app");
        let (zip, _) = (folder.with_extension("zip"), std::fs::remove_dir_all(&folder));
        let mut package = Command::new(repository().join("infra/package.sh"));
        output_of(package.env("TIDEMARK_BINARY", env!("CARGO_BIN_EXE_tidemark")).arg(&zip)).await;
        output_of(Command::new("unzip").arg(&zip).arg("-d").arg(&folder)).await;
        folder
    };
    FOLDER.get_or_init(unpack).await
}

fn read_json(path: PathBuf) -> Option<Json> {
    Some(serde_json::from_slice(&std::fs::read(path).ok()?).unwrap())
}

fn between<'a>(xml: &'a str, tag: &str) -> &'a str {
    xml.split_once(&format!("<{tag}>")).unwrap().1.split_once('<').unwrap().0
}

#[derive(Clone)]
struct Delivery {
    function: String,
    queue: String,
    xml: String,
}

pub struct Host<'a> {
    world: &'a World,
    settings: Vec<(&'static str, String)>,
    config: Json,
    /// Each function's trigger.
    pub triggers: HashMap<String, Json>,
    pub handlers: Vec<Server>,
    client: reqwest::Client,
    in_flight: JoinSet<(Delivery, bool)>,
    received: usize,
    pub poisoned: usize,
    /// How often the nth message is delivered: 0 drops it.
    pub copies: fn(usize) -> usize,
    /// The queues' names are fixed, so one host runs at a time.
    _turn: MutexGuard<'static, ()>,
}

impl<'a> Host<'a> {
    pub async fn start(world: &'a World, handlers: usize, mut settings: Vec<(&'static str, String)>) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let (folder, _turn) = (deployed().await, TURN.lock().await);
        settings.push(("TidemarkQueue__queueServiceUri", service("TIDEMARK_TEST_QUEUE")));
        let trigger = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry.unwrap();
            Some((
                entry.file_name().into_string().unwrap(),
                read_json(entry.path().join("function.json"))?["bindings"][0].take(),
            ))
        };
        let mut host = Self {
            world,
            settings,
            config: read_json(folder.join("host.json")).unwrap(),
            triggers: folder.read_dir().unwrap().filter_map(trigger).collect(),
            handlers: Vec::new(),
            client: reqwest::Client::new(),
            in_flight: JoinSet::new(),
            received: 0,
            poisoned: 0,
            copies: |_| 1,
            _turn,
        };
        for (_, queue) in host.queues() {
            host.storage(Method::PUT, &format!("{queue}?"), "").await;
            host.storage(Method::DELETE, &format!("{queue}/messages?"), "").await;
        }
        for _ in 0..handlers {
            host.start_handler().await;
        }
        host
    }

    pub async fn start_handler(&mut self) {
        let (about, port) = (&self.config["customHandler"]["description"], free_port());
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.world.folder.path().join("log"))
            .unwrap();
        let mut command =
            self.world.connected(deployed().await.join(about["defaultExecutablePath"].as_str().unwrap()));
        command.args(about["arguments"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        command.envs(self.settings.clone()).env("FUNCTIONS_CUSTOMHANDLER_PORT", port.to_string());
        self.handlers.push(Server::spawn(command.stdout(log.try_clone().unwrap()).stderr(log), port).await);
    }

    /// What the handlers have logged, in order.
    pub fn log(&self) -> Vec<Json> {
        let text = std::fs::read_to_string(self.world.folder.path().join("log")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    fn queues(&self) -> Vec<(String, String)> {
        let queue = |(function, trigger): (&String, &Json)| {
            let setting = format!("{}__queueServiceUri", trigger["connection"].as_str()?);
            let service = &self.settings.iter().find(|(name, _)| *name == setting).unwrap().1;
            Some((function.clone(), format!("{service}/{}", trigger["queueName"].as_str()?)))
        };
        self.triggers.iter().filter_map(queue).collect()
    }

    async fn storage(&self, method: Method, url: &str, text: &str) -> String {
        let body = (!text.is_empty())
            .then(|| format!("<QueueMessage><MessageText>{text}</MessageText></QueueMessage>"));
        azurite::call(&self.client, method, url, body.unwrap_or_default()).await
    }

    fn invoke(
        &self,
        handler: usize,
        function: &str,
        data: Json,
        metadata: Json,
    ) -> impl Future<Output = bool> + use<> {
        let body = json!({ "Data": { self.triggers[function]["name"].as_str().unwrap(): data }, "Metadata": metadata });
        let request = self.handlers[handler % self.handlers.len()].request(&format!("POST /{function}"));
        let request =
            request.header("X-Azure-Functions-InvocationId", uuid::Uuid::new_v4().to_string()).json(&body);
        async {
            match request.send().await.and_then(|response| response.error_for_status()) {
                Ok(response) => response.json::<Json>().await.is_ok_and(|answer| answer.is_object()),
                Err(_) => false,
            }
        }
    }

    pub async fn tick(&self, timer: &str) {
        assert_eq!(self.triggers[timer]["type"], "timerTrigger");
        assert!(
            self.invoke(
                0,
                timer,
                json!({ "Schedule": {}, "ScheduleStatus": null, "IsPastDue": false }),
                json!({})
            )
            .await
        );
    }

    /// Settles finished invocations and starts new ones. Returns whether anything is going on.
    pub async fn pump(&mut self) -> bool {
        let options = self.config["extensions"]["queues"].clone();
        assert_eq!(options["messageEncoding"], "base64");
        let mut is_busy = !self.in_flight.is_empty();
        while let Some(ended) = self.in_flight.try_join_next() {
            let (Delivery { queue, xml, .. }, succeeded) = ended.unwrap();
            let receipt = percent_encoding::utf8_percent_encode(
                between(&xml, "PopReceipt"),
                percent_encoding::NON_ALPHANUMERIC,
            );
            let message = format!("{queue}/messages/{}?popreceipt={receipt}&", between(&xml, "MessageId"));
            if !succeeded && between(&xml, "DequeueCount").parse().ok() < options["maxDequeueCount"].as_u64()
            {
                self.storage(
                    Method::PUT,
                    &format!("{message}visibilitytimeout=0&"),
                    between(&xml, "MessageText"),
                )
                .await;
                continue;
            }
            if !succeeded {
                self.poisoned += 1;
                self.storage(
                    Method::POST,
                    &format!("{queue}-poison/messages?"),
                    between(&xml, "MessageText"),
                )
                .await;
            }
            self.storage(Method::DELETE, &message, "").await;
        }
        for (function, queue) in self.queues() {
            let url =
                format!("{queue}/messages?numofmessages={}&visibilitytimeout=600&", options["batchSize"]);
            for xml in self.storage(Method::GET, &url, "").await.split("<QueueMessage>").skip(1) {
                is_busy = true;
                self.deliver(Delivery {
                    function: function.clone(),
                    queue: queue.clone(),
                    xml: xml.to_owned(),
                });
            }
        }
        pause(20).await;
        is_busy
    }

    fn deliver(&mut self, delivery: Delivery) {
        let text = String::from_utf8(BASE64_STANDARD.decode(between(&delivery.xml, "MessageText")).unwrap())
            .unwrap();
        // The host encodes strings twice.
        let data = json!(json!(text).to_string());
        let metadata = json!({ "DequeueCount": between(&delivery.xml, "DequeueCount"), "Id": json!(between(&delivery.xml, "MessageId")).to_string() });
        self.received += 1;
        let invoke =
            |copy| self.invoke(self.received + copy, &delivery.function, data.clone(), metadata.clone());
        let copies = futures::future::join_all((0..(self.copies)(self.received)).map(invoke));
        self.in_flight.spawn(async move { (delivery, copies.await.into_iter().all(|succeeded| succeeded)) });
    }

    /// Works until no run is active. When all is quiet for longer than a step is ever delayed, the sweeper ticks.
    pub async fn drain(&mut self) {
        let (start, mut last) = (std::time::Instant::now(), std::time::Instant::now());
        loop {
            assert!(start.elapsed().as_secs() < 400, "the run does not end: {:#?}", self.log().last());
            if self.pump().await {
                last = std::time::Instant::now();
            } else if self.world.has_no_active_run().await {
                return;
            } else if last.elapsed().as_secs() >= 4 {
                self.world.let_signs_of_life_expire().await;
                self.tick("sweeper").await;
            }
        }
    }
}
