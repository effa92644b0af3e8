//! A scripted HTTP/2 server that writes its own frames, to refuse requests as no library would.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use h2::Reason;
use reqwest::{Client, ClientBuilder};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

pub const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const GOAWAY: u8 = 7;

/// What the server does about one request. A script's last step repeats.
#[derive(Clone)]
pub enum Act {
    /// These headers, and no body.
    Reply(Vec<(&'static str, &'static str)>),
    Reset(Reason),
    /// A GOAWAY whose last id lies below the request's.
    GoAway(Reason),
    /// A graceful GOAWAY that takes the request in, and then no answer.
    GoAwayAndDie,
}

pub fn status(status: &'static str) -> Act {
    Act::Reply(vec![(":status", status)])
}

pub fn http2() -> ClientBuilder {
    Client::builder().no_proxy().http2_prior_knowledge().retry(reqwest::retry::never())
}

pub struct H2Server {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl H2Server {
    pub async fn start(script: impl Into<Arc<[Act]>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let (script, requests) = (script.into(), Arc::default());
        let counter = Arc::clone(&requests);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, Arc::clone(&script), Arc::clone(&counter)));
            }
        });
        Self { url, requests }
    }

    pub fn count(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }
}

pub fn frame(kind: u8, flags: u8, id: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &id.to_be_bytes(), payload]
        .concat()
}

/// Skips to the next request's headers, and gives its stream's id.
pub async fn next_request(stream: &mut TcpStream) -> io::Result<u32> {
    loop {
        let (length_and_kind, _flags) = (stream.read_u32().await?, stream.read_u8().await?);
        let id = stream.read_u32().await?;
        stream.read_exact(&mut vec![0; length_and_kind as usize >> 8]).await?;
        if length_and_kind as u8 == HEADERS {
            return Ok(id);
        }
    }
}

async fn serve(
    mut stream: TcpStream,
    script: Arc<[Act]>,
    count: Arc<AtomicUsize>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.read_exact(&mut [0; 24]).await?;
    stream.write_all(&[frame(SETTINGS, 0, 0, &[]), frame(SETTINGS, 1, 0, &[])].concat()).await?;
    loop {
        let id = next_request(&mut stream).await?;
        let code = |reason: Reason| u32::from(reason).to_be_bytes();
        let go_away =
            |last: u32, why| frame(GOAWAY, 0, 0, &[last.to_be_bytes(), code(why)].concat());
        let bytes = match &script[count.fetch_add(1, Ordering::Relaxed).min(script.len() - 1)] {
            Act::Reply(headers) => {
                let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
                let literals =
                    headers.iter().map(|(name, value)| [vec![0], text(name), text(value)]);
                // The flags end both the headers and the stream.
                frame(HEADERS, 5, id, &literals.flatten().flatten().collect::<Vec<_>>())
            }
            Act::Reset(reason) => frame(RST_STREAM, 0, id, &code(*reason)),
            Act::GoAway(reason) => go_away(id.saturating_sub(2), *reason),
            Act::GoAwayAndDie => return stream.write_all(&go_away(id, Reason::NO_ERROR)).await,
        };
        stream.write_all(&bytes).await?;
    }
}
