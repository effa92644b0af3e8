//! Open load on one shared policy, and the callees that it meets.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use futures::{StreamExt, stream::FuturesUnordered};
use persevere::Error;
use tokio::time::{Instant, sleep, sleep_until};

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub struct Ended {
    pub began: Duration,
    pub took: Duration,
    pub error: Option<Error<u16>>,
}

/// Starts a call at each of the times, and waits for all of them.
pub async fn calls_at<F: Future<Output = Result<(), Error<u16>>>>(
    times: impl IntoIterator<Item = Duration>,
    call: impl Fn() -> F,
) -> Vec<Ended> {
    let (origin, call) = (Instant::now(), &call);
    let calls = times.into_iter().map(|began| async move {
        sleep_until(origin + began).await;
        let started = Instant::now();
        let error = call().await.err();
        Ended { began, took: started.elapsed(), error }
    });
    calls.collect::<FuturesUnordered<_>>().collect().await
}

pub fn evenly(per_second: u32, seconds: u32) -> impl Iterator<Item = Duration> {
    (0..per_second * seconds).map(move |call| secs(call.into()) / per_second)
}

pub fn at_once(calls: usize) -> impl Iterator<Item = Duration> {
    std::iter::repeat_n(Duration::ZERO, calls)
}

pub fn failures<'a>(calls: impl IntoIterator<Item = &'a Ended>) -> usize {
    calls.into_iter().filter(|call| call.error.is_some()).count()
}

/// When the last call began that failed.
pub fn last_failure(calls: &[Ended]) -> Duration {
    let failed = calls.iter().filter(|call| call.error.is_some());
    failed.map(|call| call.began).max().unwrap_or_default()
}

/// A callee that works off requests in order, also those whose callers have gone.
pub struct Callee {
    /// When it refuses every request at once.
    pub down: Range<Duration>,
    /// When it takes requests, but does no work.
    pub stalled: Range<Duration>,
    /// The time that a request keeps it busy.
    pub work: Duration,
    /// The time that a request takes besides, during which others are served.
    pub latency: Duration,
    /// The share of requests that fail at random.
    pub errors: f64,
    pub requests: Cell<usize>,
    pub seed: Cell<u64>,
    pub origin: Instant,
    pub busy_until: Cell<Duration>,
}

impl Default for Callee {
    fn default() -> Self {
        Self {
            down: Range::default(),
            stalled: Range::default(),
            work: Duration::ZERO,
            latency: Duration::from_millis(20),
            errors: 0.0,
            requests: Cell::default(),
            seed: Cell::new(1),
            origin: Instant::now(),
            busy_until: Cell::default(),
        }
    }
}

impl Callee {
    pub fn dead() -> Self {
        Self { down: Duration::ZERO..Duration::MAX, ..Self::default() }
    }

    pub async fn request(&self) -> Result<(), u16> {
        let now = self.origin.elapsed();
        self.requests.update(|count| count + 1);
        if self.down.contains(&now) {
            return Err(503);
        }
        let turn = self.busy_until.get().max(now);
        let turn = if self.stalled.contains(&turn) { self.stalled.end } else { turn };
        self.busy_until.set(turn + self.work);
        let mut rng = Rng::with_seed(self.seed.get());
        let fails = rng.f64() < self.errors;
        self.seed.set(rng.get_seed());
        sleep(self.busy_until.get() - now + self.latency).await;
        if fails { Err(500) } else { Ok(()) }
    }
}
