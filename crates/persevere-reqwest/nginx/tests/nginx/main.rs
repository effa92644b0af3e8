//! The client against a real nginx. Its access log is the witness of what arrived.

mod server;
mod tls;

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, stream};
use persevere::{
    Policy,
    breaker::{CircuitBreaker, CircuitBreakers, Trip},
    schedule::fixed,
};
use persevere_reqwest::{Decision, HttpPolicy, SendWith};
use reqwest::{Method, Response};
use server::{Entry, Nginx, Protocol};

const CALLS: usize = 5000;

fn guarded(failures: u32) -> (HttpPolicy, CircuitBreakers<String>) {
    let hosts = CircuitBreakers::new(CircuitBreaker::builder(Trip::consecutive(failures)));
    let policy = Policy::default().schedule(fixed(Duration::from_millis(50)));
    (HttpPolicy::new(policy).circuit_breakers(&hosts), hosts)
}

/// Makes the calls 32 at a time, and gives those that failed.
async fn failures<E>(
    calls: usize,
    call: impl AsyncFn(usize) -> Result<Response, E>,
) -> Vec<(usize, E)> {
    let call = &call;
    let results = stream::iter(0..calls).map(|number| async move {
        match call(number).await {
            Ok(response) => {
                assert_eq!(response.status(), 200);
                response.bytes().await.unwrap();
                None
            }
            Err(error) => Some((number, error)),
        }
    });
    results.buffer_unordered(32).filter_map(std::future::ready).collect().await
}

/// The requests that nginx carried out. On several threads, hyper can send a request's headers and
/// still report a GOAWAY, but it never sends the body then.
async fn served(nginx: Nginx) -> Vec<Entry> {
    nginx.into_log().await.into_iter().filter(|entry| entry.status == 200).collect()
}

fn distinct(log: &[Entry], field: fn(&Entry) -> &String) -> usize {
    log.iter().map(field).collect::<HashSet<_>>().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_outlives_the_limit_on_a_connections_requests_and_no_post_arrives_twice() {
    for protocol in [Protocol::Http1, Protocol::Http2, Protocol::Tls] {
        for method in [Method::GET, Method::POST] {
            let nginx = Nginx::start(protocol, "");
            let (client, (policy, _)) = (nginx.client(), guarded(5));
            let body = if method == Method::POST { "an order" } else { "" };
            let call = async |number| {
                let request = client.request(method.clone(), nginx.url(number));
                request.body(body).send_with(&policy).await
            };
            let failed = failures(CALLS, call).await;
            assert!(failed.is_empty(), "{protocol:?}: {} like {}", failed.len(), failed[0].1);

            drop(client);
            let log = served(nginx).await;
            assert_eq!(distinct(&log, |it| &it.path), CALLS, "{protocol:?}");
            assert!(method == Method::GET || log.len() == CALLS, "{protocol:?}: a POST came twice");
            assert!(distinct(&log, |it| &it.connection) >= 5, "nginx closed no connection");
            let version = if protocol == Protocol::Http1 { "HTTP/1.1" } else { "HTTP/2.0" };
            assert!(log.iter().all(|entry| entry.protocol == version));
        }
    }
}

/// On one thread, where not even the headers arrive twice.
#[tokio::test]
async fn posts_without_a_body_through_the_middleware_outlive_a_goaway_and_arrive_once() {
    let nginx = Nginx::start(Protocol::Tls, "");
    let client = reqwest_middleware::ClientBuilder::new(nginx.client()).with(guarded(5).0).build();
    let failed = failures(CALLS, async |number| client.post(nginx.url(number)).send().await).await;
    assert!(failed.is_empty(), "{} like {}", failed.len(), failed[0].1);

    drop(client);
    let log = served(nginx).await;
    assert_eq!((log.len(), distinct(&log, |it| &it.path)), (CALLS, CALLS));
}

#[tokio::test(flavor = "multi_thread")]
async fn posts_that_are_waiting_for_a_stream_outlive_a_goaway_and_arrive_once() {
    let nginx =
        Nginx::start(Protocol::Http2, "http2_max_concurrent_streams 4; keepalive_requests 50;");
    // No breaker, since nginx refuses the streams that the client opens before it knows the limit.
    let (client, policy) =
        (nginx.client(), Policy::default().schedule(fixed(Duration::from_millis(50))));
    let call =
        async |number| client.post(nginx.url(number)).body("an order").send_with(&policy).await;
    let failed = failures(1000, call).await;
    assert!(failed.is_empty(), "{} like {}", failed.len(), failed[0].1);

    drop(client);
    let log = served(nginx).await;
    assert_eq!((log.len(), distinct(&log, |it| &it.path)), (1000, 1000));
    assert!(log.iter().all(|entry| entry.body == "an order"), "nginx answered a body unread");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_post_arrives_twice_across_a_reload() {
    for protocol in [Protocol::Http1, Protocol::Http2, Protocol::Tls] {
        let nginx =
            Nginx::start(protocol, "location = /worker { access_log off; return 200 $pid; }");
        // HTTP/1.1 closes idle connections unannounced, which is a failure for each that is in use.
        let (client, (policy, _)) =
            (nginx.client(), guarded(if protocol == Protocol::Http1 { 100 } else { 5 }));
        let worker = async || {
            client
                .get(nginx.url("worker"))
                .send_with(&policy)
                .read_body(64)
                .await
                .unwrap()
                .text()
                .await
                .unwrap()
        };
        let old_worker = worker().await;
        let call = async |number| {
            if number == CALLS / 2 {
                nginx.signal("reload");
            }
            // However fast the machine, some calls come after the reload.
            while number >= CALLS - 100 && worker().await == old_worker {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            client.post(nginx.url(number)).body("an order").send_with(&policy).await
        };
        let failed = failures(CALLS, call).await;
        println!("{protocol:?}: {} of {CALLS} failed", failed.len());
        for (_, error) in &failed {
            assert!(
                protocol == Protocol::Http1 && error.outcome_unknown(),
                "{protocol:?}: {error}"
            );
        }

        drop(client);
        let log = served(nginx).await;
        assert_eq!(distinct(&log, |it| &it.worker), 2, "{protocol:?}");
        let mut paths: HashSet<_> = log.iter().map(|entry| entry.path.clone()).collect();
        assert_eq!(paths.len(), log.len(), "{protocol:?}: a POST arrived twice");
        paths.extend(failed.iter().map(|(number, _)| format!("/{number}")));
        assert_eq!(paths.len(), CALLS, "{protocol:?}: a POST succeeded and never arrived");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn posts_that_limit_req_turns_away_are_carried_out_once_and_spare_the_breaker() {
    // `return` would answer before `limit_req` is asked, and `try_files` comes after it.
    let settings = "location /limited { limit_req zone=all; limit_req_status 429;
                        add_header Retry-After 0.1 always; try_files /none @ok; }";
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let nginx = Nginx::start(protocol, settings);
        let policy = guarded(1).0.classify(|answer| match answer.retry_after() {
            Some(wait) if answer.status() == 429 => {
                assert_eq!(wait, Duration::from_millis(100));
                Decision::RetryUncounted { wait: None, refused: true }
            }
            _ => answer.default_decision(),
        });
        let client = nginx.client();
        let call = async |number| {
            client.post(nginx.url(format!("limited/{number}"))).send_with(&policy).await
        };
        let failed = failures(20, call).await;
        assert!(failed.is_empty(), "{protocol:?}: {}", failed[0].1);

        drop(client);
        let (served, refused): (Vec<_>, Vec<_>) =
            nginx.into_log().await.into_iter().partition(|entry| entry.status == 200);
        assert_eq!((served.len(), distinct(&served, |it| &it.path)), (20, 20));
        assert!(!refused.is_empty() && refused.iter().all(|entry| entry.status == 429));
    }
}
