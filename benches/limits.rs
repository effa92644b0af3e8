//! What a limit that admits at once adds to a call, beside tokio's `Semaphore` and governor.
//! Run it with `cargo bench --bench limits`.

mod support;

use std::cell::RefCell;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use governor::{Quota, clock::MonotonicClock};
use persevere::{Bulkhead, RateLimiter, RateLimiters};
use support::{Contender, compare};
use tokio::sync::Semaphore;

const CALLS: u32 = 20_000;

fn main() {
    for threads in [1, 2] {
        bulkhead(threads);
        rate_limiter(threads);
        keyed(threads, 10);
        keyed(threads, 100_000);
    }
}

/// Inlined, as an `.await` is. A call would add the time of copying the future.
#[inline(always)]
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
    let with_log = RateLimiter::builder(u32::MAX, Duration::from_secs(1)).burst(u32::MAX).build();
    let governor = governor::RateLimiter::direct_with_clock(unlimited(), MonotonicClock);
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
            Contender::on_threads("try_acquire, with a burst within the quota", threads, || {
                black_box(&with_log).try_acquire().unwrap();
            }),
        ],
        vec![Contender::on_threads("governor's check", threads, || {
            black_box(&governor).check().unwrap();
        })],
    );
}

fn unlimited() -> Quota {
    Quota::with_period(Duration::from_nanos(1)).unwrap().allow_burst(NonZeroU32::MAX)
}

/// Each call has a key at random, all keys are present, and every call is admitted.
fn keyed(threads: u32, keys: u32) {
    let names = Vec::from_iter((0..keys).map(|key| format!("tenant-{key}")));
    let name = || &names[random_below(keys)];
    let registry = |calls, period| {
        RateLimiters::<String>::with_limit(
            RateLimiter::builder(calls, period).burst(u32::MAX),
            keys,
        )
    };
    let (bucket, with_log) =
        (registry(1, Duration::from_nanos(1)), registry(u32::MAX, Duration::from_secs(1)));
    let governor = governor::RateLimiter::dashmap_with_clock(unlimited(), MonotonicClock);
    for registry in [&bucket, &with_log] {
        names.iter().for_each(|name| registry.get(name).try_acquire().unwrap());
    }
    names.iter().for_each(|name| governor.check_key(name).unwrap());
    compare(
        &format!("A slot is taken for one of {keys} keys, {threads} thread(s)"),
        CALLS / 10,
        vec![
            Contender::on_threads("RateLimiters", threads, || {
                bucket.get(name()).try_acquire().unwrap()
            }),
            Contender::on_threads("RateLimiters, with a burst within the quota", threads, || {
                with_log.get(name()).try_acquire().unwrap();
            }),
        ],
        vec![Contender::on_threads("governor's check_key", threads, || {
            governor.check_key(name()).unwrap()
        })],
    );
}

fn random_below(bound: u32) -> usize {
    static SEEDS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static RNG: RefCell<Rng> = Rng::with_seed(SEEDS.fetch_add(1, Relaxed)).into());
    RNG.with_borrow_mut(|rng| rng.u32(..bound) as usize)
}
