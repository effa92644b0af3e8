//! A WebSocket client that stays subscribed, against a loopback server that drops, refuses, stalls,
//! closes and falls quiet. The client has no retry loop and no timer: it is one chain.
//!
//! Run it with `cargo run --example live_feed`.

mod server;

use std::{net::SocketAddr, pin::pin, time::Duration};

use futures::{Sink, SinkExt, Stream, StreamExt, TryStreamExt};
use persevere::breaker::{CircuitBreaker, Trip};
use persevere::{ConnectionEvent, ErrorKind, prelude::*, schedule::exponential};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_tungstenite::{
    client_async,
    tungstenite::{Error as WsError, Message},
};

enum Update {
    Message(u32),
    /// A ping or a pong, which shows that the connection is alive.
    Alive,
    /// Nothing has come for a while.
    Silence,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn subscribe(
    address: SocketAddr,
    from: u32,
) -> Result<impl Stream<Item = Result<Update, WsError>> + Sink<Message, Error = WsError>, WsError> {
    let (mut socket, _) =
        client_async(format!("ws://{address}"), TcpStream::connect(address).await?).await?;
    socket.send(Message::text(from.to_string())).await?;
    Ok(socket.map_ok(|message| match message {
        Message::Text(text) => text.parse().map_or(Update::Alive, Update::Message),
        _ => Update::Alive,
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (address, _server) = server::start().await?;
    let shutdown = Notify::new();
    let breaker = CircuitBreaker::builder(Trip::consecutive(5)).open_for(ms(2000)).build();
    let advance = |next: &mut u32, update: &Update| {
        if let Update::Message(number) = update {
            *next = number + 1;
        }
    };
    let feed = resume_stream(0, move |from| subscribe(address, from), advance)
        .timeout_connect(ms(500))
        .timeout_each(ms(700))
        .fail_on_end(|| WsError::ConnectionClosed)
        .circuit_breaker(&breaker)
        .retry_when(|_| true, exponential(ms(50)).max_delay(ms(1000)).jitter(0.5))
        .heartbeat(ms(300), || Update::Silence)
        .cancel_on(shutdown.notified())
        .connection_events();
    let mut feed = pin!(feed);
    let (mut received, mut losses) = (Vec::new(), 0);

    let end = loop {
        match feed.next().await.expect("it ends only with an error") {
            Ok(ConnectionEvent::Connected { .. }) => println!("connected"),
            Ok(ConnectionEvent::Item(Update::Message(number))) => {
                println!("  message {number}");
                received.push(number);
                if number + 1 == server::MESSAGES {
                    shutdown.notify_one();
                }
            }
            Ok(ConnectionEvent::Item(Update::Silence)) => {
                if let Some(mut socket) = feed.as_mut().connection() {
                    // If the connection has broken, the feed finds that out by itself.
                    println!(
                        "  quiet, so a ping: {:?}",
                        socket.send(Message::Ping("client".into())).await
                    );
                }
            }
            Ok(ConnectionEvent::Lost { error: Some(error), wait, .. }) => {
                println!("lost: {error}; again in {wait:?}");
                losses += 1;
            }
            Ok(_) => {}
            Err(error) => break error,
        }
    };
    println!("shut down: {}", end.kind());

    assert!(received.into_iter().eq(0..server::MESSAGES), "every message comes once, in order");
    assert!(losses >= 5, "the server has five faults, and {losses} were met");
    assert_eq!(end.kind(), ErrorKind::Cancelled);
    Ok(())
}

#[test]
fn every_message_comes_once_and_shutdown_ends_the_feed() {
    main().unwrap();
}
