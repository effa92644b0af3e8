use futures::SinkExt;
use persevere::{
    Chain, ConnectionEvent, Policy,
    op::{Connects, Many, StreamOp},
};
use tokio::io::{DuplexStream, duplex};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use crate::support::*;

type Socket = WebSocketStream<DuplexStream>;
type WsError = tokio_tungstenite::tungstenite::Error;

/// Each connection takes 5 ms, and leads to a server that answers one message and drops.
fn echoes(
    name: &str,
) -> Chain<impl StreamOp<Message, WsError> + Connects<Socket>, Message, WsError, Many> {
    let connect = move || async move {
        sleep(ms(5)).await;
        let ((near, far), name) = (duplex(1024), name.to_owned());
        tokio::spawn(async move {
            let mut socket = Socket::from_raw_socket(far, Role::Server, None).await;
            let message = socket.next().await.unwrap().unwrap();
            socket.send(Message::text(format!("{name} got {message}"))).await.unwrap();
        });
        Ok(Socket::from_raw_socket(near, Role::Client, None).await)
    };
    Policy::new(HOUR).apply(defer_connect(connect), always)
}

#[tokio::test(start_paused = true)]
async fn a_message_goes_out_on_the_connection_that_is_up() {
    let task = tokio::spawn(async {
        let name = String::from("echo");
        let (mut feed, mut sent, mut answers) =
            (pin!(echoes(&name).connection_events()), 0, vec![]);
        while answers.len() < 2 {
            match feed.next().await.unwrap().unwrap() {
                ConnectionEvent::Connected { .. } => {
                    sent += 1;
                    let mut socket = feed.as_mut().connection().unwrap();
                    socket.send(Message::text(sent.to_string())).await.unwrap();
                }
                ConnectionEvent::Item(answer) => answers.push(answer.to_string()),
                _ => assert!(feed.as_mut().connection().is_none()),
            }
        }
        answers
    });
    assert_eq!(task.await.unwrap(), ["echo got 1", "echo got 2"]);
}

#[tokio::test(start_paused = true)]
async fn there_is_none_while_connecting_or_after_the_end() {
    let script = Script::new().item_after(ms(1), 7).hang();
    let connect = || sleep(ms(5)).map(|()| Ok(script.stream()));
    let mut feed = pin!(defer_connect(connect).timeout_each(ms(10)));
    assert!(poll!(feed.next()).is_pending() && feed.as_mut().connection().is_none());
    assert!(feed.next().await == Some(Ok(7)) && feed.as_mut().connection().is_some());
    assert!(feed.next().await.unwrap().is_err() && feed.as_mut().connection().is_none());
}
