//! How many runs a second the explorer makes, and whether its memory grows with them.

mod support;

use std::time::{Duration, Instant};

use persevere::{
    prelude::*,
    schedule::fixed,
    testing::{Explorer, Script, around},
};
use tokio::runtime::Builder;

const ROUNDS: u32 = 3;
const ATTEMPT: Duration = Duration::from_millis(500);
const TOTAL: Duration = Duration::from_secs(3);

/// Gives the number of runs. Seven of the ten behaviours are retried, so the tree is bushy.
async fn explore(attempts: u32) -> u32 {
    let report = Explorer::new(|script: Script<u8, u16>, timeline| {
        defer(move || script.call())
            .timeout_each(ATTEMPT)
            .retry_when(
                |error| error.is_timeout() || error.failed_with(|&status| status == 503),
                fixed(Duration::from_millis(50)).retries(attempts - 1),
            )
            .timeout_total(TOTAL)
            .observe("bench", timeline)
    })
    .succeed_after(around(ATTEMPT), 7)
    .fail_after(around(ATTEMPT), 503)
    .fail_after([Duration::ZERO, ATTEMPT / 2], 503)
    .fail_after([ATTEMPT / 2], 404)
    .hang()
    .never_longer_than(TOTAL)
    .at_most_attempts(attempts)
    .never_retries(404)
    .depth(attempts)
    .explore()
    .await
    .expect("the bounds hold");
    assert!(report.is_exhaustive(), "{report}");
    report.runs()
}

/// Gives the number of runs, and the runs a second of the best round.
fn measure(runtime: &mut Builder, attempts: u32) -> (u32, f64) {
    let runtime = runtime.start_paused(true).build().expect("a runtime");
    let (mut runs, mut best) = (0, Duration::MAX);
    for _ in 0..ROUNDS {
        let began = Instant::now();
        runs = runtime.block_on(explore(attempts));
        best = best.min(began.elapsed());
    }
    (runs, f64::from(runs) / best.as_secs_f64())
}

fn main() {
    // With IO enabled, as in `#[tokio::test]`, each move of the clock costs system calls.
    println!("runs a second, best of {ROUNDS}");
    println!("attempts      runs  timer only     with IO  resident KiB after");
    for attempts in 3..=6 {
        let (runs, timer_only) = measure(Builder::new_current_thread().enable_time(), attempts);
        let (_, with_io) = measure(Builder::new_current_thread().enable_all(), attempts);
        let resident = support::resident_kib().map_or("unknown".to_owned(), |kib| kib.to_string());
        println!("{attempts:>8} {runs:>9} {timer_only:>11.0} {with_io:>11.0} {resident:>19}");
    }
}
