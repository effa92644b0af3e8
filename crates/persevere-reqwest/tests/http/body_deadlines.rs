//! The total ends the reading of a body, unless the call limits its silence instead.

use std::{
    convert::Infallible,
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

use futures_util::stream;
use persevere::{Policy, prelude::*};
use persevere_reqwest::SendWith;
use reqwest::Response;
use tokio::{net::TcpListener, sync::mpsc, time::advance};

use crate::{server::*, support::*};

const TICK: Duration = Duration::from_millis(1);

fn is_waiting(response: &mut Response) -> bool {
    pin!(response.chunk()).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

/// Reads `start`, and checks that the wait for more ends in a timeout after exactly `limit`.
pub async fn stalls_for(mut response: Response, start: &str, limit: Duration) {
    assert_eq!(response.chunk().await.unwrap().unwrap(), start);
    assert!(is_waiting(&mut response));
    advance(limit - TICK).await;
    assert!(is_waiting(&mut response));
    jump(TICK);
    let error = response.text().await.unwrap_err();
    assert!(error.is_timeout(), "{error:?}");
}

/// Serves one response whose body is whatever the test feeds it.
async fn feed() -> (String, mpsc::Sender<&'static str>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, receiver) = mpsc::channel(16);
    let receiver = std::sync::Arc::new(std::sync::Mutex::new(receiver));
    let answer = move || {
        let pieces = stream::poll_fn(move |cx| {
            receiver.lock().unwrap().poll_recv(cx).map(|piece| piece.map(Ok::<_, Infallible>))
        });
        async { axum::body::Body::from_stream(pieces) }
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (url, sender)
}

#[test]
fn a_stalled_body_fails_at_the_total_and_frees_its_connection() {
    on_a_held_clock(async {
        for (method, status) in [("GET", 200), ("POST", 201), ("GET", 404)] {
            let server = Server::start([stalled(status, "start")]);
            let request = http().request(method.parse().unwrap(), server.url());
            let response = request.send_with(Policy::new(secs(2))).await.unwrap();
            assert_eq!(response.content_length(), Some(15));
            stalls_for(response, "start", secs(2)).await;
            server.until_the_client_hangs_up().await;
        }
    });
}

#[test]
fn the_body_gets_what_the_retries_left_of_the_total_whatever_the_attempt_timeout() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, ""), stalled(200, "start")]);
        let call = http().get(server.url()).send_with(policy().attempt_timeout(secs(2)));
        stalls_for(call.await.unwrap(), "start", secs(9)).await;
    });
}

#[test]
fn the_total_ends_the_body_of_a_response_taken_from_an_error() {
    on_a_held_clock(async {
        let server = Server::start([stalled(503, "busy")]);
        let call = || http().get(server.url()).send_with(policy());
        for call in [call(), call().read_body(100), call().stream_body(secs(3600))] {
            let response = call.await.unwrap_err().into_response().unwrap();
            stalls_for(response, "busy", secs(8)).await;
        }
    });
}

#[test]
fn a_propagated_deadline_ends_the_body_too() {
    on_a_held_clock(async {
        let server = Server::start([stalled(200, "start")]);
        let call = http().get(server.url()).send_with(policy());
        let response = call.timeout_total(secs(3)).propagate_deadline().await.unwrap();
        stalls_for(response, "start", secs(3)).await;
    });
}

#[test]
fn a_body_that_keeps_coming_fails_at_the_total() {
    on_a_held_clock(async {
        let (url, pieces) = feed().await;
        let mut response = http().get(url).send_with(policy()).await.unwrap();
        for _ in 0..10 {
            pieces.send("drip").await.unwrap();
            assert_eq!(response.chunk().await.unwrap().unwrap(), "drip");
            advance(secs(1)).await;
        }
        pieces.send("drip").await.unwrap();
        assert!(response.chunk().await.unwrap_err().is_timeout());
    });
}

#[test]
fn a_body_in_memory_or_under_no_deadline_can_be_read_at_any_time() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, "whole")]);
        let call = |total| http().get(server.url()).send_with(Policy::new(total));
        for call in [call(secs(1)).read_body(100), call(Duration::MAX)] {
            let response = call.await.unwrap();
            advance(secs(3600)).await;
            assert_eq!(response.text().await.unwrap(), "whole");
        }
    });
}

#[test]
fn a_stream_outlives_the_total_and_a_slow_reader_and_ends_at_a_silence() {
    on_a_held_clock(async {
        let (url, pieces) = feed().await;
        let mut response = http().get(url).send_with(policy()).stream_body(secs(5)).await.unwrap();
        for _ in 0..10 {
            // The reader is away, and then waits for nearly the whole limit.
            advance(secs(60)).await;
            assert!(is_waiting(&mut response));
            advance(secs(5) - TICK).await;
            assert!(is_waiting(&mut response));
            pieces.send("event").await.unwrap();
            assert_eq!(response.chunk().await.unwrap().unwrap(), "event");
        }
        pieces.send("last").await.unwrap();
        stalls_for(response, "last", secs(5)).await;
    });
}
