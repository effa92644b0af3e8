//! A scripted HTTP/1.1 server that can misbehave on the wire.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    sync::watch,
    time::Instant,
};

/// What the server does about one request. A script's last step repeats.
#[derive(Clone)]
pub enum Step {
    Send(Vec<u8>),
    SendAndClose(Vec<u8>),
    /// Moves the clock on by this much, and answers 200 only after the client has hung up.
    Late(Duration),
    /// Answers 200 with this body, once the test has moved the clock on by this much.
    Slow(Duration, &'static str),
}

pub const LOST: Step = Step::SendAndClose(Vec::new());
pub const SILENT: Step = Step::Late(Duration::ZERO);

fn message(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} Scripted\r\n{headers}\r\n").as_bytes(), body].concat()
}

/// Each of `headers` ends with CRLF.
pub fn reply_with(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Step {
    let body = body.as_ref();
    Step::Send(message(status, &format!("{headers}content-length: {}\r\n", body.len()), body))
}

pub fn reply(status: u16, body: impl AsRef<[u8]>) -> Step {
    reply_with(status, "", body)
}

pub fn chunked(status: u16, headers: &str, body: &str, trailers: &str) -> Step {
    let chunk = |data: &[u8]| [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat();
    let mut wire: Vec<_> = body.as_bytes().chunks(100).flat_map(chunk).collect();
    wire.extend(format!("0\r\n{trailers}\r\n").bytes());
    Step::Send(message(status, &format!("{headers}transfer-encoding: chunked\r\n"), &wire))
}

fn unfinished(status: u16, start: &str) -> Vec<u8> {
    message(status, &format!("content-length: {}\r\n", start.len() + 10), start.as_bytes())
}

/// The body's last ten bytes never come.
pub fn stalled(status: u16, start: &str) -> Step {
    Step::Send(unfinished(status, start))
}

/// The connection closes ten bytes before the body's end.
pub fn cut(status: u16, start: &str) -> Step {
    Step::SendAndClose(unfinished(status, start))
}

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Vec<u8>,
    /// Paused time since the server was made.
    pub at: Duration,
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    hangups: usize,
}

pub struct Server {
    pub address: SocketAddr,
    /// Bound but not listening: connections are refused, and no other test can take the port.
    socket: Option<TcpSocket>,
    log: watch::Sender<Log>,
    began: Instant,
}

impl Server {
    pub fn start(script: impl Into<Arc<[Step]>>) -> Self {
        let mut server = Self::refusing();
        server.listen(script);
        server
    }

    pub fn refusing() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            address: socket.local_addr().unwrap(),
            socket: Some(socket),
            log: watch::Sender::default(),
            began: Instant::now(),
        }
    }

    pub fn listen(&mut self, script: impl Into<Arc<[Step]>>) {
        let listener = self.socket.take().unwrap().listen(64).unwrap();
        let (script, log, began) = (script.into(), self.log.clone(), self.began);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (script, log) = (Arc::clone(&script), log.clone());
                tokio::spawn(async move {
                    if serve(BufReader::new(stream), &script, &log, began).await.is_err() {
                        log.send_modify(|log| log.hangups += 1);
                    }
                });
            }
        });
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.borrow().requests.clone()
    }

    pub fn count(&self) -> usize {
        self.log.borrow().requests.len()
    }

    /// The time from each request to the next.
    pub fn gaps(&self) -> Vec<Duration> {
        self.requests().windows(2).map(|pair| pair[1].at - pair[0].at).collect()
    }

    pub async fn until_requests(&self, count: usize) {
        self.log.subscribe().wait_for(|log| log.requests.len() >= count).await.unwrap();
    }

    pub async fn until_the_client_hangs_up(&self) {
        self.log.subscribe().wait_for(|log| log.hangups > 0).await.unwrap();
    }
}

/// An error is the client hanging up.
async fn serve(
    mut stream: BufReader<TcpStream>,
    script: &[Step],
    log: &watch::Sender<Log>,
    began: Instant,
) -> io::Result<()> {
    loop {
        let (head, body) = read_request(&mut stream).await?;
        let step = &script[log.borrow().requests.len().min(script.len() - 1)];
        log.send_modify(|log| log.requests.push(Request { head, body, at: began.elapsed() }));
        match step {
            Step::Send(bytes) => stream.write_all(bytes).await?,
            Step::SendAndClose(bytes) => return stream.write_all(bytes).await,
            Step::Slow(delay, body) => {
                tokio::time::sleep(*delay).await;
                let length = format!("content-length: {}\r\n", body.len());
                stream.write_all(&message(200, &length, body.as_bytes())).await?;
            }
            Step::Late(delay) => {
                tokio::time::advance(*delay).await;
                stream.read_to_end(&mut Vec::new()).await?;
                stream.write_all(&message(200, "content-length: 0\r\n", b"")).await?;
            }
        }
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> io::Result<(String, Vec<u8>)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head += &read_line(stream).await?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await?;
    let mut more_chunks = head.contains("transfer-encoding: chunked");
    while more_chunks {
        let size = usize::from_str_radix(read_line(stream).await?.trim(), 16).unwrap();
        let mut chunk = vec![0; size + 2];
        stream.read_exact(&mut chunk).await?;
        body.extend(&chunk[..size]);
        more_chunks = size > 0;
    }
    Ok((head, body))
}

async fn read_line(stream: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    match stream.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}
