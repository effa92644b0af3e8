//! A loopback proxy that can cut a connection, or stop forwarding without closing it.

#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use persevere_durable::{Queue, Store};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::world::*;

/// Stands between a store and the test's server.
#[derive(Default)]
pub struct Proxy {
    /// Counts replies down. The one that finds it at zero is swallowed, and its connection cut.
    pub replies_left: AtomicI64,
    /// Makes the next connection that inserts a row fall silent before its reply.
    pub stalls: AtomicBool,
    pub down: watch::Sender<bool>,
    turned_away: AtomicI64,
    /// Makes the next connection that commits fall silent after its reply.
    pub stalls_after_commit: AtomicBool,
    /// Makes the next connection that updates a row fall silent before its reply.
    pub stalls_in_update: AtomicBool,
    connections: AtomicI64,
    /// Connections with a lower number forward nothing more.
    silent_below: watch::Sender<i64>,
}

impl Proxy {
    pub async fn start(w: &World) -> (Arc<Self>, String) {
        let mut url: reqwest::Url = w.database.url.parse().unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let proxy = Arc::new(Self { replies_left: AtomicI64::new(-1), ..Self::default() });
        let shared = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().relay(client, server.clone()));
            }
        });
        (proxy, url.into())
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream, server: String) -> std::io::Result<()> {
        let number = self.connections.fetch_add(1, SeqCst);
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let replies = async {
            let mut reply = vec![0; 1 << 16];
            loop {
                let length = from_server.read(&mut reply).await?;
                if length == 0 || self.replies_left.fetch_sub(1, SeqCst) == 0 {
                    return Ok(());
                }
                let says = |tag: &[u8]| reply[..length].windows(6).any(|word| word == tag);
                let stalls = |tag, flag: &AtomicBool| says(tag) && flag.swap(false, SeqCst);
                if stalls(b"INSERT", &self.stalls) || stalls(b"UPDATE", &self.stalls_in_update) {
                    std::future::pending::<()>().await;
                }
                to_client.write_all(&reply[..length]).await?;
                if stalls(b"COMMIT", &self.stalls_after_commit) {
                    std::future::pending::<()>().await;
                }
            }
        };
        let (mut down, mut silent) = (self.down.subscribe(), self.silent_below.subscribe());
        let silenced = async { silent.wait_for(|below| number < *below).await.is_ok() };
        tokio::select! {
            biased;
            _ = silenced => std::future::pending().await,
            _ = async { down.wait_for(|down| *down).await.is_ok() } => {
                self.turned_away.fetch_add(1, SeqCst);
                Ok(())
            }
            ended = replies => ended,
            ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
        }
    }

    /// Silences the connections that are open. New ones work.
    pub fn silence_open_connections(&self) {
        self.silent_below.send_replace(self.connections.load(SeqCst));
    }

    pub fn silence_all(&self) {
        self.silent_below.send_replace(i64::MAX);
    }

    /// Cuts every connection, and waits until the store has come knocking many times.
    pub async fn go_down(&self, then: impl FnOnce()) {
        self.down.send_replace(true);
        then();
        eventually(async || self.turned_away.load(SeqCst) > 16).await;
    }
}

pub async fn queue_at(w: &World, url: &str) -> Queue<u32> {
    Store::open(url).await.unwrap().with_clock(&w.clock).queue("jobs").unwrap()
}
