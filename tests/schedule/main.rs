//! Schedules, compared as lists of waits.

mod algebra;
mod extremes;
mod jitter;
mod jitter_around;
mod limits;
mod shapes;
mod spread;
mod steps;

use std::time::Duration;

use persevere::schedule::{Schedule, Step};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The first `most` waits, which must be whole milliseconds.
fn waits(schedule: impl Schedule, most: usize) -> Vec<u64> {
    let whole = |wait: Duration| {
        assert_eq!(wait.subsec_nanos() % 1_000_000, 0, "{wait:?}");
        u64::try_from(wait.as_millis()).unwrap()
    };
    persevere::schedule::Backoff::new(schedule).preview().take(most).map(whole).collect()
}

fn at_retry(schedule: impl Schedule, retry: u32) -> Option<Duration> {
    schedule.delay(&Step::new(retry, Duration::ZERO, Duration::ZERO, 0))
}
