//! The state that the handlers and the routes share.

use std::sync::Arc;

use persevere::breaker::CircuitBreakers;
use persevere_durable::{Queue, Store};
use tokio::net::TcpListener;

use crate::config::{Addresses, Config};
use crate::error::Result;
use crate::messages::{Incoming, Outgoing};
use crate::transport;

pub struct Gateway {
    pub url: String,
    pub config: Config,
    pub addresses: Addresses,
    pub client: reqwest::Client,
    pub breakers: CircuitBreakers<String>,
    pub outbound: Queue<Outgoing>,
    pub inbound: Queue<Incoming>,
    /// Which run of each inbound document answers its sender. No scheduler serves this queue: it
    /// is a table with unique ids, which a real gateway would have in its own schema.
    pub answering_runs: Queue<u32>,
}

impl Gateway {
    pub async fn new(
        store: &Store,
        config: Config,
        addresses: Addresses,
    ) -> Result<(Arc<Self>, TcpListener)> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let gateway = Self {
            url: format!("http://{}", listener.local_addr()?),
            client: transport::client()?,
            breakers: CircuitBreakers::new(config.breaker.clone()),
            outbound: store.queue("outbound")?,
            inbound: store.queue("inbound")?,
            answering_runs: store.queue("answering runs")?,
            config,
            addresses,
        };
        Ok((Arc::new(gateway), listener))
    }
}
