//! A healthy call over loopback, beside plain reqwest and reqwest-retry.
//!
//! `cargo bench -p persevere-reqwest --features middleware --bench loopback`

#[path = "../../../benches/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use persevere::Policy;
use persevere_reqwest::{HttpPolicy, SendWith};
use reqwest::{Client, Method, Response};
use reqwest_middleware::ClientBuilder;
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use support::{Contender, compare};
use tokio::{net::TcpListener, runtime::Runtime};

fn contender<'a>(
    name: &'a str,
    runtime: &'a Runtime,
    call: impl AsyncFn() -> Response + 'a,
) -> Contender<'a> {
    Contender::timed(name, move |calls| {
        runtime.block_on(async {
            let start = Instant::now();
            for _ in 0..calls {
                assert_eq!(call().await.bytes().await.unwrap(), "ok");
            }
            start.elapsed()
        })
    })
}

fn main() {
    // One thread for both ends, so that no time goes to waking another.
    let runtime = &tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = &format!("http://{}/", listener.local_addr().unwrap());
    let app = axum::Router::new().fallback(async |_: String| "ok");
    runtime.spawn(axum::serve(listener, app).into_future());

    let client = Client::builder().no_proxy().build().unwrap();
    let backoff = ExponentialBackoff::builder().build_with_max_retries(3);
    let theirs = ClientBuilder::new(client.clone())
        .with(RetryTransientMiddleware::new_with_policy(backoff))
        .build();

    // A policy has a deadline, whose timer reqwest-retry pays for only if the request has a timeout.
    for timeout in [Some(Duration::from_secs(60)), None] {
        let policy = HttpPolicy::new(Policy::new(timeout.unwrap_or(Duration::MAX)));
        let ours = ClientBuilder::new(client.clone()).with(policy.clone()).build();
        for (method, body) in [(Method::GET, ""), (Method::POST, "an order")] {
            let plain = || client.request(method.clone(), url).body(body);
            let ours = || ours.request(method.clone(), url).body(body);
            let theirs = || {
                let request = theirs.request(method.clone(), url).body(body);
                timeout.into_iter().fold(request, |request, limit| request.timeout(limit))
            };
            compare(
                &format!("{method} with a time limit of {timeout:?}, as a ratio to reqwest-retry"),
                100,
                vec![
                    contender("plain reqwest, with no limit", runtime, async || {
                        plain().send().await.unwrap()
                    }),
                    contender("send_with", runtime, async || {
                        plain().send_with(&policy).await.unwrap()
                    }),
                    contender("as middleware", runtime, async || ours().send().await.unwrap()),
                ],
                vec![contender("reqwest-retry", runtime, async || theirs().send().await.unwrap())],
            );
        }
    }
}
