use std::collections::BTreeMap;
use std::future::pending;
use std::panic::resume_unwind;

use futures::future::join_all;
use persevere::{prelude::*, schedule::fixed};
use tokio::task::yield_now;

use crate::support::*;

const TASKS: u64 = 200;
const CALLS: u64 = 100;

/// Each kind has one right outcome, however slow the machine is.
async fn call(kind: u64, limit: u64) -> &'static str {
    let attempt = move || async move {
        yield_now().await;
        match kind {
            0 => Ok::<_, ()>(()),
            1 => resume_unwind(Box::new(())),
            _ => pending().await,
        }
    };
    // Calls that never time out share the last class with those that are aborted.
    let limit = if kind == 2 { ms(1 + limit % 20) } else { HOUR - ms(limit) };
    let chain = defer(attempt).timeout_each(limit).retry_when(|_| true, fixed(ms(1)).retries(1));
    let task = tokio::spawn(chain.timeout_total(2 * HOUR));
    if kind == 3 {
        yield_now().await;
        task.abort();
    }
    match task.await {
        Ok(Ok(())) => "answered",
        Ok(Err(error)) if error.is_timeout() && error.elapsed() > 2 * limit => "timed out twice",
        Ok(Err(_)) => "ended early",
        Err(error) if error.is_panic() => "panicked",
        Err(_) => "aborted",
    }
}

#[test]
fn every_call_ends_as_it_should_among_aborts_and_panics() {
    let runtime = runtime(4);
    let tasks = (0..TASKS).map(|task| {
        runtime.spawn(async move {
            let mut outcomes = Vec::new();
            for index in 0..CALLS {
                outcomes.push(call((task + index) % 4, task * 7 + index).await);
            }
            outcomes
        })
    });
    let finished = runtime.block_on(join_all(tasks).infallible().timeout_total(PATIENCE));

    let mut counts = BTreeMap::new();
    for outcome in finished.expect("a wake-up was lost").into_iter().flat_map(Result::unwrap) {
        *counts.entry(outcome).or_insert(0) += 1;
    }
    let expected =
        ["aborted", "answered", "panicked", "timed out twice"].map(|it| (it, TASKS * CALLS / 4));
    assert_eq!(counts, BTreeMap::from(expected));
}
