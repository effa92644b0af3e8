//! The exhaustive check on chains whose demanded waits are spread out.

use std::time::Duration;

use persevere::{
    Verdict,
    prelude::*,
    schedule::{Backoff, fixed, immediate},
    testing::{ExploreError, Explorer, Report},
};

use crate::support::*;

/// A 503 is retried after the schedule's wait, and a 429 demands 100 s.
async fn explore(schedule: Backoff, longest: Duration) -> Result<Report, ExploreError> {
    let filter = |error: &persevere::Error<u16>| match error.last_failure() {
        Some(429) => Verdict::RetryAfter(secs(100)),
        _ => Verdict::Retry,
    };
    Explorer::new(|script: Script, timeline| {
        defer(move || script.call())
            .retry_when(filter, schedule.retries(2))
            .observe("call", timeline)
    })
    .fail_after([ms(0)], 503)
    .fail_after([ms(0)], 429)
    .succeed_after([ms(0)], 7)
    .never_longer_than(longest)
    .explore()
    .await
}

#[tokio::test(start_paused = true)]
async fn a_search_without_jitter_is_exhaustive_and_exact() {
    let report = explore(immediate(), secs(200)).await.unwrap();
    assert_eq!((report.is_exhaustive(), report.worst_case()), (true, secs(200)));
}

#[tokio::test(start_paused = true)]
async fn the_worst_case_has_the_whole_addition_with_or_without_a_seed() {
    let jittered = [immediate().full_jitter(), fixed(secs(1)).full_jitter()];
    for schedule in jittered.into_iter().chain(jittered.map(|it| it.seed(7))) {
        let report = explore(schedule, secs(300)).await.unwrap();
        assert_eq!((report.is_exhaustive(), report.worst_case()), (true, secs(300)));

        let broken = explore(schedule, secs(300) - ms(1)).await;
        assert!(matches!(broken, Err(ExploreError::Violated(_))));
    }
}
