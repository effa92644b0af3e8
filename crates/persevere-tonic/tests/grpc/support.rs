use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{io, time::Duration};

use futures::{StreamExt, channel::mpsc};
use hyper_util::rt::TokioIo;
use persevere::{Policy, schedule::fixed};
use persevere_tonic::{Call, DeadlineLayer, call_with};
use prices::{PricesClient, PricesServer, Query, Quote, Shop};
use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::task::JoinSet;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{IntoRequest, Request};

pub type Client = PricesClient<Channel>;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A total of 10 s, and 100 ms between attempts.
pub fn policy() -> Policy {
    Policy::new(ms(10_000)).schedule(fixed(ms(100)))
}

pub fn tea() -> Query {
    Query::of("tea")
}

/// With no settings, so it counts as a write.
pub fn get(policy: &Policy, client: &Client) -> Call<Quote> {
    call_with(policy, client, PricesClient::get, tea())
}

pub fn read(policy: &Policy, client: &Client) -> Call<Quote> {
    get(policy, client).idempotent(true)
}

pub fn with_header(name: &'static str, value: &str) -> Request<Query> {
    let mut request = tea().into_request();
    request.metadata_mut().insert(name, value.parse().unwrap());
    request
}

pub fn header<T>(request: &Request<T>, name: &str) -> Option<String> {
    request.metadata().get(name).map(|value| value.to_str().unwrap().to_owned())
}

/// Connections in memory, which a test can cut or refuse.
#[derive(Clone)]
pub struct Network {
    accept: mpsc::UnboundedSender<DuplexStream>,
    connections: Arc<Mutex<JoinSet<()>>>,
    is_down: Arc<AtomicBool>,
}

impl Network {
    /// Gives the connections that a server is to accept.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<DuplexStream>) {
        let (accept, incoming) = mpsc::unbounded();
        (Self { accept, connections: Arc::default(), is_down: Arc::default() }, incoming)
    }

    pub fn serving(shop: Shop) -> Self {
        let (network, incoming) = Self::new();
        let incoming = incoming.map(io::Result::Ok);
        tokio::spawn(Server::builder().serve_with_incoming(PricesServer::new(shop), incoming));
        network
    }

    pub fn serving_under(layer: DeadlineLayer, shop: Shop) -> Self {
        let (network, incoming) = Self::new();
        let (server, incoming) = (Server::builder().layer(layer), incoming.map(io::Result::Ok));
        tokio::spawn(server.serve_with_incoming(PricesServer::new(shop), incoming));
        network
    }

    pub fn client(&self) -> Client {
        self.client_with(|endpoint| endpoint)
    }

    pub fn client_with(&self, configure: impl FnOnce(Endpoint) -> Endpoint) -> Client {
        let network = self.clone();
        let connector = tower::service_fn(move |_| std::future::ready(network.connect()));
        let endpoint = configure(Endpoint::from_static("http://127.0.0.1"));
        PricesClient::new(endpoint.connect_with_connector_lazy(connector))
    }

    fn connect(&self) -> io::Result<TokioIo<DuplexStream>> {
        if self.is_down.load(SeqCst) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let ((client, mut near), (mut far, server)) = (duplex(1 << 16), duplex(1 << 16));
        self.accept.unbounded_send(server).unwrap();
        self.connections.lock().unwrap().spawn(async move {
            let _ = copy_bidirectional(&mut near, &mut far).await;
        });
        Ok(TokioIo::new(client))
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    pub fn cut_after(&self, delay: Duration) {
        let connections = self.connections.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            connections.lock().unwrap().abort_all();
        });
    }
}

/// A list that a handler writes and a test reads.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Gives the entry's index.
    pub fn push(&self, entry: T) -> usize {
        let mut entries = self.0.lock().unwrap();
        entries.push(entry);
        entries.len() - 1
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}
