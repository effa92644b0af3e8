//! What nearly every test here imports.

use std::fmt::Debug;
pub use std::{
    cell::{Cell, RefCell},
    future::{pending, ready},
    pin::pin,
    time::Duration,
};

pub use futures::{FutureExt, Stream, StreamExt, poll, stream};
pub use persevere::{
    Error,
    ErrorKind::{self, *},
    StopReason::*,
    Verdict,
    prelude::*,
    schedule::*,
    testing::Verifier,
};
pub use tokio::time::{Instant, advance, sleep};

pub type Script = persevere::testing::Script<u8, u16>;

pub const ZERO: Duration = Duration::ZERO;
pub const HOUR: Duration = Duration::from_secs(3600);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn always<E>(_: &Error<E>) -> bool {
    true
}

pub fn is(status: u16) -> impl Fn(&Error<u16>) -> bool + Copy {
    move |error| error.failed_with(|&failure| failure == status)
}

/// An operation that answers 503 at once, every time.
pub fn down() -> Script {
    Script::new().fail_after(ZERO, 503)
}

/// An error's kind, attempts, elapsed milliseconds and last failure.
pub fn summary<T: Debug, E: Copy>(
    result: Result<T, Error<E>>,
) -> (ErrorKind, u32, u128, Option<E>) {
    let Err(error) = result else { panic!("expected an error, but got {:?}", result.ok()) };
    (error.kind(), error.attempts(), error.elapsed().as_millis(), error.last_failure().copied())
}

/// When each attempt started, in milliseconds.
pub fn starts(script: &Script) -> Vec<u128> {
    script.starts().iter().map(Duration::as_millis).collect()
}

/// When each attempt was dropped unfinished, in milliseconds.
pub fn drops(script: &Script) -> Vec<u128> {
    script.drops().iter().map(Duration::as_millis).collect()
}

/// Drains a stream: when each item came, in milliseconds, and how it ended.
pub async fn drain<T, E>(items: impl Stream<Item = Result<T, E>>) -> (Vec<u128>, Result<(), E>) {
    let (began, mut times, mut items) = (Instant::now(), Vec::new(), pin!(items));
    while let Some(item) = items.next().await {
        assert!(times.len() < 10_000, "the stream does not end");
        match item {
            Ok(_) => times.push(began.elapsed().as_millis()),
            Err(error) => return (times, Err(error)),
        }
    }
    (times, Ok(()))
}

/// Moves the paused clock without yielding, which is what blocking code does to the real one.
pub fn block(time: Duration) {
    // `advance` moves the clock in its first poll, and only then yields.
    assert!(advance(time).now_or_never().is_none());
}
