//! On loopback and the real clock.

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream};
use persevere::{ErrorKind, Policy, breaker::State, deadline};
use persevere_reqwest::{HttpPolicy, SendWith};
use persevere_tonic::*;
use prices::{PricesServer, Quote, Shop};
use tokio::net::TcpListener;
use tonic::{Code, transport::Server};

use crate::guards::breaker;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn whichever_timer_wins_the_result_is_the_chains_timeout() {
    let ((incoming, client), breaker) = (prices::listen(), breaker(1));
    let hung = PricesServer::new(Shop::default().on_get(|_| std::future::pending()));
    // By default, a server closes a connection on which 20 calls are cancelled before it accepts them.
    let server = Server::builder().http2_max_pending_accept_reset_streams(Some(500));
    tokio::spawn(server.serve_with_incoming(hung, incoming));
    let policy = Policy::new(Duration::MAX).attempt_timeout(ms(60_000)).circuit_breaker(&breaker);
    let calls = (0..500).map(|caller| {
        let request = with_header("grpc-timeout", &format!("{}u", 20_000 + caller * 137));
        tokio::spawn(call_with(&policy, &client, prices::PricesClient::get, request))
    });
    for result in join_all(calls).await {
        let status = result.unwrap().unwrap_err();
        assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
        assert_eq!(chain_error(&status).unwrap().kind(), ErrorKind::TotalTimeout, "{status}");
    }
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test]
async fn a_handlers_http_request_has_the_callers_deadline() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", silent.local_addr().unwrap());
    let (told, mut hears) = tokio::sync::mpsc::unbounded_channel();
    let shop = Shop::default().on_get(move |_| {
        let (request, told) =
            (reqwest::Client::builder().no_proxy().build().unwrap().get(&url), told.clone());
        async move {
            let handlers = deadline::current().unwrap();
            let policy = HttpPolicy::from(Policy::new(ms(3_600_000))).before_attempt(
                move |request, attempt| {
                    told.send((attempt.deadline(), handlers)).unwrap();
                    async { Ok(request) }
                },
            );
            let _ = request.send_with(policy).await;
            Ok(Quote::default())
        }
    });
    let (incoming, client) = prices::listen();
    let server = Server::builder().layer(DeadlineLayer::new());
    tokio::spawn(server.serve_with_incoming(PricesServer::new(shop), incoming));
    tokio::spawn(get(&Policy::new(ms(600_000)), &client));

    let (requests, handlers) = hears.recv().await.unwrap();
    assert_eq!(requests, Some(handlers));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_write_repeats_while_a_server_replaces_its_connections() {
    let ((incoming, client), ran) = (prices::listen(), Log::new());
    let log = ran.clone();
    let shop = Shop::default().on_get(move |request| {
        log.push(request.get_ref().from);
        async { Ok(Quote::default()) }
    });
    let server = Server::builder().max_connection_age(ms(20)).max_concurrent_streams(4);
    tokio::spawn(server.serve_with_incoming(PricesServer::new(shop), incoming));

    let policy = Policy::new(ms(120_000)).schedule(persevere::schedule::fixed(ms(1)));
    let write = |from| {
        let query = prices::Query { from, ..tea() };
        tokio::spawn(call_with(&policy, &client, prices::PricesClient::get, query))
    };
    let results: Vec<_> = stream::iter(0..1_000).map(write).buffered(8).collect().await;

    let mut runs = [0; 1_000];
    ran.all().into_iter().for_each(|id| runs[id as usize] += 1);
    for (result, runs) in results.into_iter().zip(runs) {
        match result.unwrap() {
            Ok(_) => assert_eq!(runs, 1),
            Err(status) => assert!(runs <= u32::from(outcome_unknown(&status)), "{status}"),
        }
    }
    assert!(runs.contains(&1));
}
