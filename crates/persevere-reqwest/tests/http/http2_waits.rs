//! A call that waits to retry starves no other, on a server with few streams and a small window.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use persevere::{Policy, observe::Event, schedule::fixed};
use persevere_reqwest::{Error, SendWith};
use reqwest::{Client, Response};
use tokio::{net::TcpListener, sync::Semaphore, task::JoinHandle, time::advance};

use crate::{h2_server::http2, support::*};

/// Answers its first `failures` requests with a 503 and `length` bytes, and then stalls if told to.
async fn server(streams: u32, failures: usize, length: usize, stalls: bool) -> (Client, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (mut count, failed_body) = (0, Bytes::from(text_of(length)));
    tokio::spawn(async move {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let handshake =
            h2::server::Builder::new().max_concurrent_streams(streams).handshake(stream);
        let (mut connection, mut open) = (handshake.await.unwrap(), Vec::new());
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            let fails = request.uri().path() == "/" && count < failures;
            count += usize::from(fails);
            let head = http::Response::builder().status(if fails { 503 } else { 200 });
            let mut body = respond.send_response(head.body(()).unwrap(), false).unwrap();
            let data = if fails { failed_body.clone() } else { "ok".into() };
            body.send_data(data, !(fails && stalls)).unwrap();
            open.push(body);
        }
    });
    let client = http2().http2_initial_connection_window_size(65_535).build().unwrap();
    // After this the client knows the server's limit.
    assert_eq!(other_call(&client, &url).await, "ok");
    (client, url)
}

async fn other_call(client: &Client, url: &str) -> String {
    client.get(format!("{url}other")).send().await.unwrap().text().await.unwrap()
}

type Call = JoinHandle<Result<Response, Error>>;

/// Starts calls that retry once after `wait`, and returns when all of them are waiting.
async fn waiting_calls(client: &Client, url: &str, calls: u32, wait: Duration) -> Vec<Call> {
    let waiting = Arc::new(Semaphore::new(0));
    let count = Arc::clone(&waiting);
    let observer = move |_: &str, event: &Event<'_>| {
        count.add_permits(matches!(event, Event::RetryScheduled { .. }).into());
    };
    let policy = Policy::default().schedule(fixed(wait).retries(1)).observe("test", observer);
    let started = (0..calls).map(|_| tokio::spawn(client.get(url).send_with(&policy))).collect();
    waiting.acquire_many(calls).await.unwrap().forget();
    started
}

async fn all_succeed(calls: Vec<Call>) {
    for call in calls {
        assert_eq!(call.await.unwrap().unwrap().status(), 200);
    }
}

#[test]
fn long_failed_bodies_leave_the_window_to_another_call_at_once() {
    on_a_held_clock(async {
        let (client, url) = server(100, 50, 200_000, false).await;
        let calls = waiting_calls(&client, &url, 50, secs(10)).await;
        assert_eq!(other_call(&client, &url).await, "ok");
        advance(secs(10)).await;
        all_succeed(calls).await;
    });
}

#[test]
fn stalled_bodies_give_their_streams_up_after_a_quarter_of_a_second() {
    on_a_held_clock(async {
        let (client, url) = server(100, 100, 10, true).await;
        let calls = waiting_calls(&client, &url, 100, secs(10)).await;
        advance(Duration::from_millis(250)).await;
        assert_eq!(other_call(&client, &url).await, "ok");
        advance(secs(10)).await;
        all_succeed(calls).await;
    });
}

#[test]
fn a_retry_that_comes_sooner_gets_the_stream_of_its_own_stalled_body() {
    on_a_held_clock(async {
        let (client, url) = server(2, 2, 10, true).await;
        let calls = waiting_calls(&client, &url, 2, Duration::from_millis(10)).await;
        advance(Duration::from_millis(10)).await;
        all_succeed(calls).await;
    });
}

#[test]
fn a_body_that_was_cut_short_gives_its_start_and_says_so() {
    on_a_held_clock(async {
        for (length, is_cut) in [(1000, false), (1_000_000, true)] {
            let (client, url) = server(1, 1, length, false).await;
            let (policy, waiting) = stepped_policy();
            // The server's only stream is free again once the other call is answered.
            let stream_is_free = async {
                waiting.begun().await;
                other_call(&client, &url).await
            };
            let error = client.get(&url).send_with(policy).cancel_on(stream_is_free).await;
            let (mut response, mut read) =
                (error.unwrap_err().into_response().unwrap(), Vec::new());
            let end = loop {
                match response.chunk().await {
                    Ok(Some(chunk)) => read.extend(chunk),
                    end => break end,
                }
            };
            assert!(read.len() >= 1000 && text_of(length).as_bytes().starts_with(&read));
            assert_eq!(format!("{end:?}").contains("was cut short"), is_cut, "{end:?}");
            assert_eq!(read.len() < length, is_cut);
        }
    });
}

#[test]
fn the_response_that_ends_a_call_is_whole() {
    on_a_held_clock(async {
        let (client, url) = server(10, 3, 1_000_000, false).await;
        let error = client.get(url).send_with(policy()).await.unwrap_err();
        assert_eq!(error.attempts(), 3);
        assert!(error.into_response().unwrap().text().await.unwrap() == text_of(1_000_000));
    });
}
