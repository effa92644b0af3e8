//! A loopback HTTP server that follows a script and counts its requests.

use std::{
    future::pending,
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

/// What the server does with one request.
#[derive(Debug, Clone, Copy)]
pub enum Reply {
    /// Answers with this status and the body `ok`.
    Status(u16),
    /// Keeps the connection open and says nothing.
    Silence,
    /// Answers 200 with a body that never ends, ten bytes a second.
    Drip,
}

/// It stops when it is dropped.
#[derive(Debug)]
pub struct Server {
    pub url: Url,
    requests: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Server {
    /// Gives `replies` in turn, and repeats the last.
    pub async fn start(replies: &'static [Reply]) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url =
            format!("http://{}/value", listener.local_addr()?).parse().map_err(io::Error::other)?;
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&requests);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, replies, Arc::clone(&counter)));
            }
        });
        Ok(Self { url, requests, _task: task })
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

async fn serve(
    mut socket: TcpStream,
    replies: &[Reply],
    requests: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut head = BufReader::new(&mut socket).lines();
    while !head.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?.is_empty() {}

    let earlier = requests.fetch_add(1, Ordering::SeqCst);
    match replies[earlier.min(replies.len() - 1)] {
        Reply::Status(status) => {
            let response =
                format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 2\r\n\r\nok");
            socket.write_all(response.as_bytes()).await
        }
        Reply::Silence => pending().await,
        Reply::Drip => {
            socket.write_all(b"HTTP/1.1 200 \r\ntransfer-encoding: chunked\r\n\r\n").await?;
            loop {
                socket.write_all(b"1\r\n.\r\n").await?;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
