//! HTTP/2 servers that do what tonic's cannot.

use bytes::Bytes;
use futures::StreamExt;
use h2::{Reason, RecvStream, SendStream, server::SendResponse};
use http::{HeaderMap, Response};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use crate::support::*;

pub type Respond = SendResponse<Bytes>;

/// Reads each call's request to its end and hands the call to `answer`, with its index. The log has
/// the requests' bodies.
pub fn raw_server<F: Future<Output = ()> + Send + 'static>(
    answer: impl Fn(usize, Respond) -> F + Clone + Send + 'static,
) -> (Network, Log<Vec<u8>>) {
    let ((network, mut incoming), calls) = (Network::new(), Log::new());
    let log = calls.clone();
    tokio::spawn(async move {
        while let Some(io) = incoming.next().await {
            let mut connection = h2::server::handshake(io).await.unwrap();
            while let Some(Ok((request, respond))) = connection.accept().await {
                let (log, answer) = (log.clone(), answer.clone());
                tokio::spawn(async move {
                    let index = log.push(read_body(request.into_body()).await);
                    answer(index, respond).await;
                });
            }
        }
    });
    (network, calls)
}

pub async fn read_body(mut body: RecvStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(Ok(data)) = body.data().await {
        bytes.extend(data);
    }
    bytes
}

pub fn resetting(reason: Reason) -> (Network, Log<Vec<u8>>) {
    raw_server(move |_, mut respond| async move { respond.send_reset(reason) })
}

pub fn send_headers(respond: &mut Respond) -> SendStream<Bytes> {
    let response = Response::builder().header("content-type", "application/grpc");
    respond.send_response(response.body(()).unwrap(), false).unwrap()
}

/// A `Quote` as it is on the wire.
pub fn quote(cents: u8) -> Bytes {
    vec![0, 0, 0, 0, 2, 8, cents].into()
}

pub fn trailers(code: tonic::Code) -> HeaderMap {
    HeaderMap::from_iter([("grpc-status".parse().unwrap(), (code as i32).into())])
}

pub fn send_quote(respond: &mut Respond, cents: u8, code: tonic::Code) {
    let mut body = send_headers(respond);
    body.send_data(quote(cents), false).unwrap();
    body.send_trailers(trailers(code)).unwrap();
}

pub fn send_page(respond: &mut Respond, status: u16, page: &'static [u8]) {
    let response = Response::builder()
        .status(status)
        .header("content-type", "text/html")
        .header("content-length", page.len());
    let mut body = respond.send_response(response.body(()).unwrap(), false).unwrap();
    body.send_data(page.into(), true).unwrap();
}

/// The ways in which a response can break off once it has begun.
#[derive(Debug, Clone, Copy)]
pub enum Break {
    Reset(Reason),
    NoTrailers,
    TrailersWithNoStatus,
    HalfAPrefix,
    HalfAMessage,
    HalfAMessageAndOk,
}

impl Break {
    pub const ENDINGS: [Self; 5] = [
        Self::NoTrailers,
        Self::TrailersWithNoStatus,
        Self::HalfAPrefix,
        Self::HalfAMessage,
        Self::HalfAMessageAndOk,
    ];

    pub async fn apply(self, mut body: SendStream<Bytes>) {
        // A reset would overtake what has not been sent yet.
        sleep(ms(10)).await;
        match self {
            Self::Reset(reason) => body.send_reset(reason),
            Self::NoTrailers => body.send_data(Bytes::new(), true).unwrap(),
            Self::TrailersWithNoStatus => body.send_trailers(HeaderMap::new()).unwrap(),
            Self::HalfAPrefix => body.send_data(quote(9).slice(..3), true).unwrap(),
            Self::HalfAMessage => body.send_data(quote(9).slice(..6), true).unwrap(),
            Self::HalfAMessageAndOk => {
                body.send_data(quote(9).slice(..6), false).unwrap();
                body.send_trailers(trailers(tonic::Code::Ok)).unwrap();
            }
        }
    }
}

fn go_away(last_stream: u32, reason: Reason) -> Vec<u8> {
    let head = [0, 0, 8, 7, 0, 0, 0, 0, 0];
    [&head[..], &last_stream.to_be_bytes(), &u32::from(reason).to_be_bytes()].concat()
}

/// Sends a GOAWAY on each connection after 10 ms, and closes it 10 ms later.
pub fn going_away(last_stream: u32, reason: Reason) -> Network {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let (network, incoming) = Network::new();
    tokio::spawn(incoming.for_each_concurrent(None, move |mut io| async move {
        io.write_all(&SETTINGS).await.unwrap();
        sleep(ms(10)).await;
        io.write_all(&go_away(last_stream, reason)).await.unwrap();
        sleep(ms(10)).await;
    }));
    network
}

/// Allows one stream at a time, and answers each in 100 ms. After 50 ms it drains its first connection
/// as Envoy does: it sends a GOAWAY that turns no stream away, and goes on accepting. The log has the
/// body of each stream that it accepts, which is empty if none came.
pub fn draining(reason: Reason) -> (Network, Log<Vec<u8>>) {
    let ((network, incoming), calls) = (Network::new(), Log::new());
    let log = calls.clone();
    tokio::spawn(incoming.enumerate().for_each_concurrent(None, move |(index, mut io)| {
        let (log, (mut near, far)) = (log.clone(), tokio::io::duplex(1 << 16));
        // h2 stops accepting soon after a GOAWAY of its own, so this one is written behind its back.
        tokio::spawn(async move {
            if index == 0 {
                let relay = tokio::io::copy_bidirectional(&mut io, &mut near);
                tokio::time::timeout(ms(50), relay).await.unwrap_err();
                io.write_all(&go_away(u32::MAX >> 1, reason)).await.unwrap();
            }
            let _ = tokio::io::copy_bidirectional(&mut io, &mut near).await;
        });
        async move {
            let handshake = h2::server::Builder::new().max_concurrent_streams(1).handshake(far);
            let mut connection = handshake.await.unwrap();
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                let log = log.clone();
                tokio::spawn(async move {
                    let body = read_body(request.into_body()).await;
                    log.push(body.clone());
                    if !body.is_empty() {
                        sleep(ms(100)).await;
                        send_quote(&mut respond, 1, tonic::Code::Ok);
                    }
                });
            }
        }
    }));
    (network, calls)
}
