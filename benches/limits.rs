//! What a limit that admits at once adds to a call, beside tokio's `Semaphore` and governor.
//! Run it with `cargo bench --bench limits`.

mod support;

use std::hint::black_box;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use governor::{Quota, clock::MonotonicClock};
use persevere::{Bulkhead, RateLimiter};
use support::{Contender, compare};
use tokio::sync::Semaphore;

const CALLS: u32 = 20_000;

fn main() {
    for threads in [1, 2] {
        bulkhead(threads);
        rate_limiter(threads);
    }
}

fn at_once<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("it had to wait"),
    }
}

fn bulkhead(threads: u32) {
    let (fixed, adaptive) = (Bulkhead::new(8), Bulkhead::builder(8).adaptive(8..=16).build());
    let semaphore = Arc::new(Semaphore::new(8));
    compare(
        &format!("A permit is awaited and given back, {threads} thread(s)"),
        CALLS,
        vec![
            Contender::on_threads("Bulkhead", threads, || drop(at_once(fixed.acquire()).unwrap())),
            Contender::on_threads("Bulkhead, adaptive", threads, || {
                at_once(adaptive.acquire()).unwrap().success();
            }),
        ],
        vec![
            Contender::on_threads("Semaphore::acquire", threads, || {
                drop(at_once(semaphore.acquire()).unwrap());
            }),
            Contender::on_threads("Semaphore::acquire_owned", threads, || {
                drop(at_once(semaphore.clone().acquire_owned()).unwrap());
            }),
        ],
    );
    compare(
        &format!("A permit is tried for and given back, {threads} thread(s)"),
        CALLS,
        vec![Contender::on_threads("Bulkhead", threads, || drop(fixed.try_acquire().unwrap()))],
        vec![Contender::on_threads("Semaphore::try_acquire", threads, || {
            drop(semaphore.try_acquire().unwrap());
        })],
    );
}

/// The rate is so high that every call is admitted.
fn rate_limiter(threads: u32) {
    let ours = RateLimiter::builder(1, Duration::from_nanos(1)).burst(u32::MAX).build();
    let quota = Quota::with_period(Duration::from_nanos(1)).unwrap().allow_burst(NonZeroU32::MAX);
    let governor = governor::RateLimiter::direct_with_clock(quota, MonotonicClock);
    compare(
        &format!("A slot is taken, {threads} thread(s)"),
        CALLS,
        vec![
            Contender::on_threads("RateLimiter::try_acquire", threads, || {
                black_box(&ours).try_acquire().unwrap();
            }),
            Contender::on_threads("RateLimiter::acquire", threads, || {
                at_once(black_box(&ours).acquire()).unwrap();
            }),
        ],
        vec![Contender::on_threads("governor's check", threads, || {
            black_box(&governor).check().unwrap();
        })],
    );
}
