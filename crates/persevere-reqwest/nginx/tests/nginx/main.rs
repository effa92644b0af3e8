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
use persevere_reqwest::{Error, HttpPolicy, SendWith};
use reqwest::Response;
use server::{Entry, Nginx, Protocol};

const CALLS: usize = 5000;
const MILLISECOND: Duration = Duration::from_millis(1);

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

fn distinct(log: &[Entry], field: fn(&Entry) -> &String) -> usize {
    log.iter().map(field).collect::<HashSet<_>>().len()
}

/// Checks that no POST arrived twice, that each success arrived, and that no failure claims to
/// know its outcome.
async fn each_post_arrived_at_most_once(
    nginx: Nginx,
    calls: usize,
    failed: &[(usize, Error)],
) -> Vec<Entry> {
    let log = nginx.into_log().await;
    let number = |entry: &Entry| entry.path.rsplit('/').next().unwrap().parse::<usize>().unwrap();
    let mut numbers: HashSet<_> = log.iter().map(number).collect();
    assert_eq!(numbers.len(), log.len(), "a POST arrived twice");
    let arrived = failed.iter().filter(|(number, _)| numbers.contains(number)).count();
    println!(
        "{} of {calls} unknown, of which {arrived} arrived, over {} connections",
        failed.len(),
        distinct(&log, |it| &it.connection),
    );
    for (number, error) in failed {
        assert!(error.outcome_unknown(), "{error}");
        numbers.insert(*number);
    }
    assert_eq!(numbers.len(), calls, "a POST succeeded and never arrived");
    log
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_get_outlives_the_limit_on_a_connections_requests() {
    for protocol in [Protocol::Http1, Protocol::Http2, Protocol::Tls] {
        let nginx = Nginx::start(protocol, "");
        let (client, (policy, _)) = (nginx.client(), guarded(5));
        let call = async |number| client.get(nginx.url(number)).send_with(&policy).await;
        let failed = failures(CALLS, call).await;
        assert!(failed.is_empty(), "{protocol:?}: {} like {}", failed.len(), failed[0].1);

        drop(client);
        let log = nginx.into_log().await;
        assert_eq!(distinct(&log, |it| &it.path), CALLS, "{protocol:?}");
        assert!(distinct(&log, |it| &it.connection) >= 5, "nginx closed no connection");
        let version = if protocol == Protocol::Http1 { "HTTP/1.1" } else { "HTTP/2.0" };
        assert!(log.iter().all(|entry| entry.protocol == version));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_post_arrives_twice_across_the_limit_on_a_connections_requests() {
    for protocol in [Protocol::Http1, Protocol::Http2, Protocol::Tls] {
        for body in ["", "an order"] {
            let nginx = Nginx::start(protocol, "");
            let (client, (policy, _)) = (nginx.client(), guarded(5));
            let call =
                async |number| client.post(nginx.url(number)).body(body).send_with(&policy).await;
            let failed = failures(CALLS, call).await;

            drop(client);
            print!("{protocol:?}, a body of {} bytes: ", body.len());
            let log = each_post_arrived_at_most_once(nginx, CALLS, &failed).await;
            assert!(distinct(&log, |it| &it.connection) >= 5, "nginx closed no connection");
            assert!(failed.len() < CALLS / 200, "most GOAWAYs come with proof");
        }
    }
}

/// hyper reports about one GOAWAY in 500 for a request that the server has accepted.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_post_arrives_twice_across_a_thousand_goaways() {
    const MANY: usize = 4 * CALLS;
    let nginx = Nginx::start(Protocol::Http2, "keepalive_requests 20;");
    let (client, policy) = (nginx.client(), Policy::default().schedule(fixed(MILLISECOND)));
    let call =
        async |number| client.post(nginx.url(number)).body("an order").send_with(&policy).await;
    let failed = failures(MANY, call).await;

    drop(client);
    let log = each_post_arrived_at_most_once(nginx, MANY, &failed).await;
    assert!(distinct(&log, |it| &it.connection) >= 900);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_post_arrives_twice_through_the_middleware() {
    for body in ["", "an order"] {
        let nginx = Nginx::start(Protocol::Tls, "keepalive_requests 100;");
        let client = reqwest_middleware::ClientBuilder::new(nginx.client());
        let client = client.with(guarded(5).0).build();
        let call = async |number| {
            client.post(nginx.url(number)).body(body).send().await.map_err(|error| match error {
                reqwest_middleware::Error::Middleware(error) => error.downcast().unwrap(),
                other => panic!("not the policy's error: {other}"),
            })
        };
        let failed = failures(CALLS, call).await;

        drop(client);
        each_post_arrived_at_most_once(nginx, CALLS, &failed).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_post_that_is_waiting_for_a_stream_at_a_goaway_arrives_twice() {
    for path in ["", "whole/"] {
        let nginx =
            Nginx::start(Protocol::Http2, "http2_max_concurrent_streams 4; keepalive_requests 50;");
        // No breaker, since nginx refuses the streams that the client opens before it knows the limit.
        let (client, policy) =
            (nginx.client(), Policy::default().schedule(fixed(MILLISECOND * 50)));
        let call = async |number| {
            let request = client.post(nginx.url(format!("{path}{number}")));
            request.body("an order").send_with(&policy).await
        };
        let failed = failures(1000, call).await;

        drop(client);
        let log = each_post_arrived_at_most_once(nginx, 1000, &failed).await;
        let is_whole = |entry: &Entry| entry.status != 200 || entry.body == "an order";
        assert!(path.is_empty() || log.iter().all(is_whole), "a body arrived changed");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_crowd_of_posts_tells_a_429_from_one_that_follows_a_redirect_to_the_same_url() {
    // Short connections, so that calls also race for new ones.
    let settings = "keepalive_requests 20; location /direct { return 429; }
        location /moved { if ($request_method = POST) { return 303 $request_uri; } return 429; }";
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let nginx = Nginx::start(protocol, settings);
        let (client, policy) = (nginx.client(), Policy::default().no_retry());
        for path in ["direct", "moved"] {
            let call = async |_| client.post(nginx.url(path)).body("x").send_with(&policy).await;
            let mut failed = failures(2000, call).await;
            failed.retain(|(_, error)| error.status().is_some_and(|status| status == 429));
            let unknown = failed.iter().filter(|(_, error)| error.outcome_unknown()).count();
            println!("{protocol:?}, {path}: {unknown} of {} unknown", failed.len());
            assert!(failed.len() >= 100);
            match path {
                "moved" => assert_eq!(unknown, failed.len()),
                _ => assert!(unknown <= failed.len() / 100),
            }
        }
    }
}

#[tokio::test]
async fn a_post_that_is_redirected_to_a_bad_port_has_an_unknown_outcome() {
    let nginx =
        Nginx::start(Protocol::Http1, "location = /0 { return 303 http://127.0.0.1:99999/; }");
    let request = || nginx.client().post(nginx.url(0)).body("an order");
    let direct = request().send_with(Policy::default()).await.unwrap_err();

    let client = reqwest_middleware::ClientBuilder::new(nginx.client());
    let client = client.with(HttpPolicy::default()).build();
    let Err(reqwest_middleware::Error::Middleware(stacked)) =
        client.execute(request().build().unwrap()).await
    else {
        panic!("not the policy's error")
    };
    for error in [direct, stacked.downcast().unwrap()] {
        assert!(error.reqwest_error().unwrap().is_builder(), "{error}");
        assert_eq!((error.attempts(), error.outcome_unknown()), (1, true));
    }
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

        drop(client);
        print!("{protocol:?}: ");
        let log = each_post_arrived_at_most_once(nginx, CALLS, &failed).await;
        assert_eq!(distinct(&log, |it| &it.worker), 2, "{protocol:?}");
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
                answer.default_decision().counted(false)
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
