//! The budget of a policy ends storms of retries, and still carries callers through a failover.

use std::cell::Cell;
use std::time::Duration;

use persevere::schedule::{fixed, immediate};
use persevere::{Error, ErrorKind, Policy, RetryBudget, StopReason, Verdict, prelude::*};
use tokio::time::{Instant, sleep};

use crate::load::*;
use crate::ms;

fn with_attempts_of_a_second() -> Policy {
    Policy::default().attempt_timeout(secs(1))
}

#[tokio::test(start_paused = true)]
async fn a_dead_service_gets_little_more_than_one_attempt_a_call() {
    let given = || Policy::default().budget(&RetryBudget::default());
    for (policy, rate, seconds, most) in [
        (Policy::default(), 250, 60, 1.025),
        (Policy::default(), 250, 10, 1.1),
        (Policy::default(), 50, 60, 1.12),
        (Policy::new(secs(1)), 250, 20, 1.04),
        (Policy::default().schedule(immediate()).retries(3), 250, 20, 1.1),
        (Policy::default().schedule(immediate()).retries(3), 50, 60, 1.2),
        (Policy::default().schedule(fixed(ms(1))).retries(2), 250, 20, 1.1),
        (Policy::default().schedule(fixed(ms(10))).retries(3), 50, 60, 1.2),
        (given(), 250, 30, 1.14),
    ] {
        let callee = Callee::dead();
        let calls = calls_at(evenly(rate, seconds), || policy.run(|| callee.request())).await;
        let load = callee.requests.get() as f64 / calls.len() as f64;
        assert!(load <= most, "{load} attempts a call under {policy:?}");
        let is_the_failure = |error: &Error<u16>| error.failure() == Some(&503);
        assert!(calls.iter().all(|call| call.error.as_ref().is_some_and(is_the_failure)));
        assert_eq!(policy.settings().budget.unwrap().waiting(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_service_that_demands_a_wait_gets_no_more() {
    for demand in [ms(0), ms(1), secs(1)] {
        let (policy, callee) = (Policy::new(secs(10)), Callee::dead());
        let call = || policy.apply(defer(|| callee.request()), |_| Verdict::RetryExactly(demand));
        let calls = calls_at(evenly(250, 20), call).await;
        assert!(callee.requests.get() * 100 <= calls.len() * 107, "{:?}", callee.requests);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_with_few_retries_does_not_wait_out_the_total_for_a_service_that_stays_down() {
    for total in [secs(60), Duration::MAX] {
        let (policy, callee) =
            (Policy::new(total).schedule(fixed(ms(100))).retries(2), Callee::dead());
        let calls = calls_at(evenly(250, 10), || policy.run(|| callee.request())).await;
        let longest = calls.iter().map(|call| call.took).max().unwrap();
        assert!(longest <= secs(3), "{longest:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_server_recovers_nearly_as_soon_as_with_no_retries() {
    // The last is the load of Bronson et al., "Metastable Failures in Distributed Systems".
    for (capacity, rate, seconds) in [(100, 70, 50), (357, 250, 50), (300, 280, 170)] {
        let recovery = async |policy: Policy| {
            let (stalled, work) = (secs(5)..secs(15), secs(1) / capacity);
            let callee = Callee { stalled, work, ..Callee::default() };
            let calls = calls_at(evenly(rate, seconds), || policy.run(|| callee.request())).await;
            last_failure(&calls) - secs(15)
        };
        let without = recovery(with_attempts_of_a_second().no_retry()).await;
        let with = recovery(with_attempts_of_a_second()).await;
        assert!(with <= without * 6 / 5, "{with:?} against {without:?} at {rate} a second");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_outlasts_a_failover() {
    for (policy, calls, failover, latency) in [
        (Policy::default(), 1000, secs(20), ms(20)),
        (Policy::default(), 10_000, secs(20), ms(100)),
        (Policy::default(), 1000, secs(20), secs(2)),
        (Policy::default(), 1000, secs(40), ms(100)),
        (with_attempts_of_a_second(), 1000, secs(20), ms(600)),
        (Policy::new(secs(10)), 1000, secs(5), ms(200)),
        (Policy::new(secs(2)), 1000, ms(500), ms(50)),
        (Policy::default().schedule(fixed(secs(30))), 1000, secs(20), ms(100)),
        (Policy::default().retries(1), 1000, ms(50), secs(1)),
        (Policy::default().schedule(fixed(ms(100))).retries(5), 1000, ms(350), ms(20)),
        (Policy::default().schedule(fixed(secs(1))).retries(3), 1000, ms(2900), secs(1)),
        (Policy::default().budget(&RetryBudget::default()), 1000, secs(20), ms(20)),
    ] {
        let callee = Callee { down: ms(0)..failover, latency, ..Callee::default() };
        let ended = calls_at(at_once(calls), || policy.run(|| callee.request())).await;
        assert_eq!(failures(&ended), 0, "{calls} calls of {latency:?}, down for {failover:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_calls_that_waited_do_not_bury_a_server_that_has_come_back() {
    let policy = with_attempts_of_a_second();
    let callee = Callee { down: secs(5)..secs(15), work: secs(1) / 357, ..Callee::default() };
    let calls = calls_at(evenly(250, 60), || policy.run(|| callee.request())).await;
    assert_eq!(failures(&calls), 0);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_not_retried_shows_that_the_failover_is_over() {
    let (policy, began) = (Policy::default(), Instant::now());
    let request = || async move { Err(if began.elapsed() < secs(20) { 503 } else { 404 }) };
    let call = || policy.apply(defer(request), |error| error.failure() == Some(&503));
    let calls = calls_at(at_once(1000), call).await;
    assert!(calls.iter().all(|call| call.error.as_ref().unwrap().failure() == Some(&404)));
}

#[tokio::test(start_paused = true)]
async fn a_batch_gets_through_a_rate_limit() {
    for _ in 0..10 {
        let (policy, began, admitted) = (Policy::default(), Instant::now(), Cell::new((0, 0)));
        let request = || async {
            let (tenth, (last, count)) = (began.elapsed().as_millis() / 100, admitted.get());
            admitted.set((tenth, if tenth == last { count + 1 } else { 1 }));
            if admitted.get().1 > 10 {
                return Err(429);
            }
            sleep(ms(20)).await;
            Ok(())
        };
        let call = || policy.apply(defer(request), |_| Verdict::RetryAfter(secs(10)));
        let calls = calls_at(at_once(1000), call).await;
        assert_eq!(failures(&calls), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn random_failures_are_all_retried() {
    for (rate, errors, latency) in
        [(200, 0.2, ms(20)), (200, 0.2, secs(2)), (1000, 0.2, ms(300)), (200, 0.3, ms(20))]
    {
        let (policy, callee) = (Policy::default(), Callee { errors, latency, ..Callee::default() });
        let calls = calls_at(evenly(rate, 20), || policy.run(|| callee.request())).await;
        assert_eq!(failures(&calls), 0, "{rate} a second, of which {errors} fail in {latency:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn random_timeouts_are_all_retried() {
    let (policy, callee) =
        (with_attempts_of_a_second(), Callee { errors: 0.2, ..Callee::default() });
    let request = || async {
        if callee.request().await.is_err() {
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    assert_eq!(failures(&calls_at(evenly(200, 30), || policy.run(request)).await), 0);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_finds_the_budget_empty_ends_its_call() {
    let policy = with_attempts_of_a_second();
    let calls =
        calls_at(at_once(300), || policy.run(std::future::pending::<Result<(), u16>>)).await;
    let at_first_timeout = calls.iter().filter(|call| call.took == secs(1));
    let endings =
        at_first_timeout.flat_map(|call| &call.error).map(|it| (it.kind(), it.stop_reason()));
    assert_eq!(
        Vec::from_iter(endings),
        [(ErrorKind::AttemptTimeout, Some(StopReason::BudgetSpent)); 200]
    );
}

#[tokio::test(start_paused = true)]
async fn a_lone_caller_whose_calls_keep_timing_out_makes_every_retry() {
    let policy = Policy::default().attempt_timeout(ms(20)).schedule(fixed(ms(10))).retries(2);
    for call in 0..300 {
        let error = policy.run(std::future::pending::<Result<(), u16>>).await.unwrap_err();
        assert_eq!((error.attempts(), error.elapsed()), (3, ms(80)), "call {call}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_caller_whose_calls_keep_failing_makes_every_retry() {
    let (policy, callee) = (Policy::new(ms(100)).schedule(fixed(ms(5))).retries(3), Callee::dead());
    for call in 0..300 {
        let error = policy.run(|| callee.request()).await.unwrap_err();
        assert_eq!((error.attempts(), error.elapsed()), (4, ms(15)), "call {call}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_a_value_that_was_not_accepted_is_paid_for() {
    let (policy, callee) = (Policy::default(), Callee::default());
    let poll = || defer(|| callee.request()).retry_until(|()| false, immediate().retries(0));
    calls_at(evenly(250, 10), || policy.apply(poll().as_attempt(), |_| true)).await;
    assert!(callee.requests.get() <= 3000, "{:?}", callee.requests);
}
