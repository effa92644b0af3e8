//! The policy layer beside tower's own timeout, retry and timeout, on the same inner service.
//!
//! `cargo bench --features tower --bench tower`

mod support;

use std::{
    future::{Ready, poll_fn, ready},
    hint::black_box,
    io,
    task::Poll,
    time::{Duration, Instant},
};

use persevere::{Policy, tower::PolicyLayer};
use support::{Contender, compare};
use tokio::runtime::Runtime;
use tower::{Service, ServiceBuilder, ServiceExt, retry, service_fn};

const TOTAL: Duration = Duration::from_secs(60);
const ATTEMPT: Duration = Duration::from_secs(10);

/// The cheapest retry that tower can run: a count, and no wait.
#[derive(Clone)]
struct Retries(u32);

impl<T, E> retry::Policy<u64, T, E> for Retries {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut u64, result: &mut Result<T, E>) -> Option<Ready<()>> {
        result.as_ref().err()?;
        self.0 = self.0.checked_sub(1)?;
        Some(ready(()))
    }

    fn clone_request(&mut self, request: &u64) -> Option<u64> {
        Some(*request)
    }
}

fn contender<'a>(
    name: &'a str,
    runtime: &'a Runtime,
    service: impl Service<u64, Response = u64> + 'a,
) -> Contender<'a> {
    // Hidden, so that no setting is folded into the code as a constant.
    let mut service = black_box(service);
    Contender::timed(name, move |calls| {
        runtime.block_on(async {
            let start = Instant::now();
            for request in 0..calls.into() {
                let Ok(service) = service.ready().await else { panic!("{name} is not ready") };
                assert!(black_box(service.call(black_box(request)).await).is_ok());
            }
            start.elapsed()
        })
    })
}

fn race(title: &str, inner: impl Service<u64, Response = u64, Error = io::Error> + Copy) {
    let runtime = &tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let policy = Policy::new(TOTAL).attempt_timeout(ATTEMPT).retries(3);
    let ours =
        ServiceBuilder::new().layer(PolicyLayer::new(policy, |request: &u64| Some(*request)));
    let theirs = ServiceBuilder::new().timeout(TOTAL).retry(Retries(3)).timeout(ATTEMPT);
    compare(
        title,
        2000,
        vec![contender("PolicyLayer", runtime, ours.service(inner))],
        vec![contender("tower: timeout, retry, timeout", runtime, theirs.service(inner))],
    );
}

fn main() {
    race("A ready call", service_fn(|request| ready(Ok(request))));
    race(
        "A call that is pending once",
        service_fn(|request| {
            let mut polled = false;
            poll_fn(move |cx| {
                if std::mem::replace(&mut polled, true) {
                    return Poll::Ready(Ok(request));
                }
                cx.waker().wake_by_ref();
                Poll::Pending
            })
        }),
    );
}
