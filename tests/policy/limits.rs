//! What `explain` says of a bulkhead and a rate limiter.

use std::time::Duration;

use persevere::{Bulkhead, Policy, RateLimiter, schedule::fixed};

use crate::support::*;

fn two_attempts() -> Policy {
    Policy::default().attempt_timeout(secs(2)).schedule(fixed(secs(1))).retries(1)
}

#[test]
fn it_describes_both_and_counts_their_waits_in_the_worst_case() {
    let bulkhead = Bulkhead::builder(20).adaptive(2..=200).max_queue(50).max_wait(ms(100)).build();
    let limiter = RateLimiter::builder(10, secs(1)).burst(5).max_wait(ms(400)).build();
    assert_eq!(
        two_attempts().no_budget().bulkhead(&bulkhead).rate_limit(&limiter).explain().to_string(),
        "worst case: 6s
attempts: at most 2, of up to 2s each
waits: 1s
bulkhead: 2 to 200 at once, starting from 20; up to 50 others wait for at most 100ms
rate limit: 10 in 1s, in bursts of up to 5; others wait for at most 400ms"
    );
    assert_eq!(two_attempts().bulkhead(&Bulkhead::new(5)).explain().worst_case(), Some(secs(60)));
    let no_queue = Bulkhead::builder(5).max_queue(0).build();
    assert_eq!(two_attempts().bulkhead(&no_queue).explain().worst_case(), Some(secs(5)));
}

#[test]
fn it_warns_of_limits_that_conflict_with_the_total() {
    let warnings = |policy: Policy| {
        Vec::from_iter(policy.explain().warnings().iter().map(ToString::to_string))
    };
    assert_eq!(
        warnings(two_attempts().total(Duration::MAX).bulkhead(&Bulkhead::new(5))),
        ["there is no total and no max_wait, so a call can wait in a queue for ever"]
    );
    assert_eq!(
        warnings(two_attempts().bulkhead(&Bulkhead::builder(5).max_wait(secs(60)).build())),
        ["the max_wait of 1m is not below the total of 1m, so it refuses nobody"]
    );
    let hourly = RateLimiter::new(1, secs(3600));
    assert_eq!(
        warnings(two_attempts().rate_limit(&hourly)),
        ["the rate limit allows one attempt in 1h, so no retry can happen in the total of 1m"]
    );
    assert_eq!(warnings(two_attempts().no_retry().rate_limit(&hourly)), [""; 0]);
}

#[test]
fn a_rate_with_no_burst_is_evenly_spaced() {
    let limiter = RateLimiter::builder(10, secs(1)).max_wait(ms(400)).build();
    assert_eq!(
        two_attempts().rate_limit(&limiter).explain().to_string().lines().last(),
        Some("rate limit: 10 in 1s, evenly spaced; others wait for at most 400ms")
    );
}

#[test]
fn a_max_wait_with_no_queue_conflicts_with_nothing() {
    let bulkhead = Bulkhead::builder(5).max_queue(0).max_wait(secs(60)).build();
    assert_eq!(two_attempts().bulkhead(&bulkhead).explain().warnings(), []);
}
