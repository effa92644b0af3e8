pub use std::{cell::RefCell, future::pending, pin::pin, time::Duration};

pub use futures::{FutureExt, StreamExt, future::join_all, poll};
pub use persevere::{Bulkhead, Error, ErrorKind::*, Policy, RateLimiter, prelude::*, schedule::*};
pub use tokio::time::{Instant, sleep};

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

#[track_caller]
pub fn panic_message<T>(action: fn() -> T) -> String {
    *std::panic::catch_unwind(action)
        .err()
        .expect("it should have panicked")
        .downcast::<String>()
        .unwrap()
}
