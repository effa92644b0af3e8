pub use std::{cell::RefCell, future::pending, pin::pin, time::Duration};

pub use futures::{FutureExt, StreamExt, future::join_all, poll};
pub use persevere::{Bulkhead, Error, ErrorKind::*, Policy, RateLimiter, prelude::*, schedule::*};
pub use persevere::{Bulkheads, Cost, RateLimiters, Verdict};
pub use tokio::time::{Instant, sleep};

pub use crate::workload::{WhenBusy, Work, Workload};

pub type Script = persevere::testing::Script<u8, u16>;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const SECOND: Duration = ms(1000);

/// When each attempt started, in milliseconds since the first.
pub fn starts(script: &Script) -> Vec<u128> {
    script.starts().iter().map(Duration::as_millis).collect()
}

/// The output of `work`, and the milliseconds that it took.
pub async fn timed<T>(work: impl Future<Output = T>) -> (T, u128) {
    let began = Instant::now();
    (work.await, began.elapsed().as_millis())
}

pub fn adaptive() -> Bulkhead {
    Bulkhead::builder(20).adaptive(2..=500).build()
}

/// Twice what ten workers can do, in calls of 100 ms with a total of a second.
pub const OVERLOAD: Workload = Workload {
    workers: Some(10),
    when_busy: WhenBusy::Queues,
    work: Work::Even,
    mean: ms(100),
    flaky: 0.0,
    demand: 20.0,
    total: SECOND,
    clients: 1,
    length: ms(20_000),
};

/// Starts `call` once in each `interval` for `seconds`, and gives when each began and how it ended.
pub async fn steadily<F: Future + 'static>(
    interval: Duration,
    seconds: u32,
    mut call: impl FnMut(Duration) -> F,
) -> Vec<(Duration, F::Output)> {
    let run = async {
        let (began, mut calls) = (Instant::now(), Vec::new());
        for at in (0..).map(|nth| interval * nth).take_while(|&at| at < seconds * SECOND) {
            tokio::time::sleep_until(began + at).await;
            calls.push(tokio::task::spawn_local(call(at).map(move |result| (at, result))));
        }
        futures::stream::iter(calls).then(|call| call.map(Result::unwrap)).collect().await
    };
    tokio::task::LocalSet::new().run_until(run).await
}

/// How many of the calls that began from `second` on failed.
pub fn failures_from<T, E>(second: u32, calls: &[(Duration, Result<T, E>)]) -> usize {
    calls.iter().filter(|(at, result)| *at >= second * SECOND && result.is_err()).count()
}

#[track_caller]
pub fn panic_message<T>(action: fn() -> T) -> String {
    *std::panic::catch_unwind(action)
        .err()
        .expect("it should have panicked")
        .downcast::<String>()
        .unwrap()
}

pub const MINUTE: Duration = ms(60_000);

/// `calls` a minute, which can be spent at once.
pub fn per_minute(calls: u32) -> persevere::guard::RateLimiterBuilder {
    RateLimiter::builder(calls, MINUTE).burst(calls)
}

/// Spends all that is free, and says how much that was.
pub fn drain(limiter: &RateLimiter) -> usize {
    (0..100_000).take_while(|_| limiter.try_acquire().is_ok()).count()
}

/// The most that any `period` holds of these costs, which are in order of time.
pub fn most_in_any(period: Duration, spent: &[(Duration, u32)]) -> u32 {
    let from = |first: usize| {
        spent[first..].iter().take_while(|it| it.0 < spent[first].0 + period).map(|it| it.1).sum()
    };
    (0..spent.len()).map(from).max().unwrap()
}

/// When each of these calls ended, in milliseconds, if all begin now.
pub async fn ends<T, E: std::fmt::Debug>(
    calls: impl IntoIterator<Item: IntoFuture<Output = Result<T, E>>>,
) -> Vec<u128> {
    let ended = join_all(calls.into_iter().map(|call| timed(call.into_future()))).await;
    ended.into_iter().map(|(result, at)| result.map(|_| at).unwrap()).collect()
}

pub async fn ok() -> Result<(), u16> {
    Ok(())
}
