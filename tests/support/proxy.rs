//! Go-betweens on loopback that spoil the way to the lake or to the T-SQL server.

use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::Response;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

type Refusal = Box<dyn FnMut(&str, &str) -> Option<u16> + Send>;

pub struct LakeProxy {
    /// For `--lake`.
    pub address: String,
    refusal: Arc<Mutex<Refusal>>,
}

impl LakeProxy {
    pub async fn before(lake: &str) -> Self {
        let (listener, client) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), reqwest::Client::new());
        let origin = reqwest::Url::parse(lake).unwrap().origin().ascii_serialization();
        let address = lake.replace(&origin, &format!("http://{}", listener.local_addr().unwrap()));
        let refusal: Arc<Mutex<Refusal>> = Arc::new(Mutex::new(Box::new(|_, _| None)));
        let shared = refusal.clone();
        let relay = async move |request: Request| {
            let (mut head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
            if let Some(status) = shared.lock().unwrap()(head.method.as_str(), &head.uri.to_string()) {
                return Response::builder()
                    .status(status)
                    .header("retry-after-ms", "1")
                    .body(Body::empty())
                    .unwrap();
            }
            head.headers.remove("host");
            let onward = client.request(head.method, format!("{origin}{}", head.uri)).headers(head.headers);
            Response::from(onward.body(body).send().await.unwrap()).map(Body::new)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay)).into_future());
        Self { address, refusal }
    }

    /// `refusal` gets a request's method and address, and may give the status to answer with.
    pub fn refuse(&self, refusal: impl FnMut(&str, &str) -> Option<u16> + Send + 'static) {
        *self.refusal.lock().unwrap() = Box::new(refusal);
    }
}

pub struct SqlProxy {
    /// For `--warehouse`.
    pub address: String,
    links: Arc<Mutex<JoinSet<()>>>,
}

impl SqlProxy {
    pub async fn before(warehouse: &str) -> Self {
        let server =
            warehouse.split(';').find_map(|pair| pair.strip_prefix("Server=")).expect("Server=host,port");
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), server.replace(',', ":"));
        let address =
            warehouse.replace(server, &format!("localhost,{}", listener.local_addr().unwrap().port()));
        let links = Arc::new(Mutex::new(JoinSet::new()));
        let shared = links.clone();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = TcpStream::connect(&target).await.unwrap();
                near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
                shared
                    .lock()
                    .unwrap()
                    .spawn(async move { drop(tokio::io::copy_bidirectional(&mut near, &mut far).await) });
            }
        });
        Self { address, links }
    }

    pub fn cut(&self) {
        self.links.lock().unwrap().abort_all();
    }
}
