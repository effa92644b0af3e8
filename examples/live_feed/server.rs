//! A WebSocket server with a numbered log. Each of its first connections goes wrong in another way.

use std::{future::pending, net::SocketAddr, time::Duration};

use futures::{SinkExt, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_tungstenite::{
    accept_async,
    tungstenite::{Message, Result},
};

pub const MESSAGES: u32 = 15;
const MESSAGES_BEFORE_A_FAULT: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// Closes the socket with no closing handshake.
    Drop,
    /// Closes the socket before the opening handshake.
    Refuse,
    /// Never answers the opening handshake.
    Ignore,
    /// Keeps the socket open, and neither sends nor reads.
    Stall,
    Close,
    /// Sends nothing until the client has pinged it three times. That is no fault.
    Quiet,
}

/// The server runs until the set is dropped.
pub async fn start() -> std::io::Result<(SocketAddr, JoinSet<()>)> {
    use Fault::*;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, mut server) = (listener.local_addr()?, JoinSet::new());
    server.spawn(async move {
        let (mut faults, mut connections) =
            ([Drop, Refuse, Stall, Ignore, Close].into_iter(), JoinSet::new());
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(serve(socket, faults.next().unwrap_or(Quiet)));
        }
    });
    Ok((address, server))
}

async fn serve(socket: TcpStream, fault: Fault) -> Result<()> {
    match fault {
        Fault::Refuse => return Ok(()),
        Fault::Ignore => pending().await,
        _ => {}
    }
    let mut client = accept_async(socket).await?;
    let Some(subscription) = client.next().await else { return Ok(()) };
    let from: u32 = subscription?.to_text()?.parse().expect("the client says where to begin");
    for number in from..MESSAGES {
        if number == from + MESSAGES_BEFORE_A_FAULT {
            match fault {
                Fault::Drop => return Ok(()),
                Fault::Stall => pending().await,
                Fault::Close => {
                    client.close(None).await?;
                    break;
                }
                _ => {
                    let pings = client
                        .by_ref()
                        .filter(|it| std::future::ready(matches!(it, Ok(Message::Ping(_)))));
                    pings.take(3).count().await;
                }
            }
        }
        sleep(Duration::from_millis(20)).await;
        client.send(Message::Ping("server".into())).await?;
        // A socket that is closed with a pong unread would be reset, and lose what it has sent.
        while client.next().await.transpose()?.is_some_and(|message| !message.is_pong()) {}
        client.send(Message::text(number.to_string())).await?;
    }
    while client.next().await.transpose()?.is_some() {}
    Ok(())
}
