//! The gateway against its peers over real sockets, with its queues on a manual clock.

#[path = "../../../tests/support/database.rs"]
mod database;
mod inbound;
mod operations;
mod outbound;
mod program;

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use persevere_durable::{JobRecord, ManualClock, Status, Store};

use crate::caller::Caller;
use crate::config::{Addresses, Config};
use crate::gateway::Gateway;
use crate::operations::Token;
use crate::peers::Peers;

const TOKEN: &str = "open sesame";

/// Two failures open a breaker, for longer than any test. No call times out unless a test says so.
const CONFIG: &str = r#"
    interval_ms = 1_000
    lookup_timeout_ms = 600_000
    call_timeout_ms = 600_000
    defer_every_ms = 300_000
    defer_within_ms = 3_600_000
    confirm_within_ms = 300_000
    breaker = { failures = 2, open_for = "10h" }
    sending = { shape = "exponential", delay = "60s", factor = 3, max_delay = "5m", retries = 3 }
    forwarding = { shape = "exponential", delay = "10s", factor = 2, max_delay = "30s", retries = 4 }
"#;

struct Rig {
    gateway: Arc<Gateway>,
    peers: Peers,
    caller: Caller,
}

impl Rig {
    async fn new() -> Self {
        Self::with(|_, _| ()).await
    }

    async fn with(adjust: impl FnOnce(&mut Config, &mut Addresses)) -> Self {
        let peers = Peers::start().await.unwrap();
        let (mut config, mut addresses) = (toml::from_str(CONFIG).unwrap(), peers.addresses());
        adjust(&mut config, &mut addresses);
        let store = Store::open(":memory:").await.unwrap().with_clock(&ManualClock::new(at(0)));
        let (gateway, listener) = Gateway::new(&store, config, addresses).await.unwrap();
        let routes = gateway.routes(Token::new(TOKEN).unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { caller: Caller::new(&gateway.url, TOKEN).unwrap(), gateway, peers }
    }

    /// Hands a document in and runs whatever is due. Gives its status and attempt count.
    async fn send(&self, id: &str, network: &str, receiver: &str) -> (Status, u32) {
        self.caller.send(id, network, receiver).await.unwrap();
        self.gateway.sender().run_due().await.unwrap();
        standing(self.gateway.outbound.get(id).await.unwrap())
    }

    async fn receive(&self, id: &str, document: &str) -> (Status, u32) {
        self.caller.receive(id, document).await.unwrap();
        self.forward_for(0, id).await
    }

    async fn forward_for(&self, seconds: u64, id: &str) -> (Status, u32) {
        self.gateway.forwarder().fast_forward(Duration::from_secs(seconds)).await.unwrap();
        standing(self.gateway.inbound.get(id).await.unwrap())
    }

    fn failures(&self, key: &str) -> u32 {
        let mut breakers = self.gateway.breakers.list().into_iter();
        breakers.find(|(listed, _)| listed == key).expect(key).1.failures()
    }

    fn directory_key(&self) -> String {
        format!("directory {}", self.gateway.addresses.directories["trade"].authority())
    }

    fn endpoint_key(&self) -> String {
        format!("endpoint {}", self.peers.endpoint.url)
    }
}

fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

fn standing<T>(job: Option<JobRecord<T>>) -> (Status, u32) {
    job.map(|job| (job.summary.status, job.summary.attempts)).unwrap()
}

fn starts<T>(job: Option<JobRecord<T>>) -> Vec<SystemTime> {
    job.unwrap().history.iter().map(|attempt| attempt.started_at).collect()
}

fn never_trip(config: &mut Config, _: &mut Addresses) {
    config.breaker = "failures=1000".parse().unwrap();
}
