//! The budget of a policy ends storms of retries, and still carries callers through a failover.

use std::{cell::RefCell, future::pending, time::Duration};

use persevere::schedule::{fixed, immediate};
use persevere::testing::simulation::{Load, Report, Server, ServerError, Simulation, elapsed};
use persevere::{Error, ErrorKind, Policy, RetryBudget, StopReason, Verdict, prelude::*};
use tokio::time::sleep;

use crate::ms;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn evenly(per_second: u32, seconds: u64) -> Simulation<'static> {
    Simulation::new(Load::even(per_second), secs(seconds))
}

fn at_once(calls: u32) -> Simulation<'static> {
    Simulation::new(Load::batch(calls), secs(60))
}

/// A run in which every call fails, and their errors.
fn all_failing<E>(
    simulation: Simulation,
    call: impl AsyncFn() -> Result<(), Error<E>>,
) -> (Report, Vec<Error<E>>) {
    let errors = RefCell::new(Vec::new());
    let report = simulation.run(async |_| call().await.map_err(|it| errors.borrow_mut().push(it)));
    assert_eq!(errors.borrow().len(), report.calls().len(), "{report}");
    (report, errors.take())
}

#[track_caller]
fn assert_all_succeed(report: Report) {
    assert_eq!(report.success_rate(), 1.0, "{report}");
}

fn dead() -> Server {
    Server::new(ms(20)).outage(..)
}

/// A server that works off requests one by one, also those whose callers have gone.
fn with_capacity(per_second: u32) -> Server {
    Server::new(secs(1) / per_second).workers(1)
}

/// A request whose answer takes 20 ms besides, during which others are served.
async fn distant(server: &Server) -> Result<(), ServerError> {
    server.call().await?;
    sleep(ms(20)).await;
    Ok(())
}

fn with_attempts_of_a_second() -> Policy {
    Policy::default().attempt_timeout(secs(1))
}

#[test]
fn a_dead_service_gets_little_more_than_one_attempt_a_call() {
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
        let server = dead();
        let (report, errors) =
            all_failing(evenly(rate, seconds), async || policy.run(|| server.call()).await);
        report.assert_amplification_at_most(most);
        assert!(errors.iter().all(|error| error.failure() == Some(&ServerError::Down)));
        assert_eq!(policy.settings().budget.unwrap().waiting(), 0);
    }
}

#[test]
fn a_dead_service_that_demands_a_wait_gets_no_more() {
    for demand in [ms(0), ms(1), secs(1)] {
        let (policy, server) = (Policy::new(secs(10)), dead());
        let call = || policy.apply(defer(|| server.call()), |_| Verdict::RetryExactly(demand));
        evenly(250, 20).run(async |_| call().await).assert_amplification_at_most(1.07);
    }
}

#[test]
fn a_call_with_few_retries_does_not_wait_out_the_total_for_a_service_that_stays_down() {
    for total in [secs(60), Duration::MAX] {
        let (policy, server) = (Policy::new(total).schedule(fixed(ms(100))).retries(2), dead());
        let report = evenly(250, 10).run(async |_| policy.run(|| server.call()).await);
        let longest = report.calls().iter().map(|call| call.elapsed).max().unwrap();
        assert!(longest <= secs(3), "{longest:?}");
    }
}

#[test]
fn a_stalled_server_recovers_nearly_as_soon_as_with_no_retries() {
    // The last is the load of Bronson et al., "Metastable Failures in Distributed Systems".
    for (capacity, rate, seconds) in [(100, 70, 50), (357, 250, 50), (300, 280, 170)] {
        let server = with_capacity(capacity).stall(secs(5)..secs(15));
        let recovery = |policy: Policy| {
            let report = evenly(rate, seconds).run(async |_| policy.run(|| distant(&server)).await);
            report.calls().iter().rfind(|call| !call.succeeded).unwrap().start - secs(15)
        };
        let without = recovery(with_attempts_of_a_second().no_retry());
        let with = recovery(with_attempts_of_a_second());
        println!("{with:?} against {without:?} at {rate} a second");
        assert!(with <= without * 6 / 5, "{with:?} against {without:?} at {rate} a second");
    }
}

#[test]
fn a_batch_outlasts_a_failover() {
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
        let server = Server::new(latency).outage(..failover);
        let report = at_once(calls).run(async |_| policy.run(|| server.call()).await);
        assert_eq!(report.success_rate(), 1.0, "calls of {latency:?}, {report}");
    }
}

#[test]
fn the_calls_that_waited_do_not_bury_a_server_that_has_come_back() {
    let policy = with_attempts_of_a_second();
    let server = with_capacity(357).outage(secs(5)..secs(15));
    assert_all_succeed(evenly(250, 60).run(async |_| policy.run(|| distant(&server)).await));
}

#[test]
fn an_answer_that_is_not_retried_shows_that_the_failover_is_over() {
    let policy = Policy::default();
    let request = || async { Err(if elapsed() < secs(20) { 503 } else { 404 }) };
    let call = || policy.apply(defer(request), |error| error.failure() == Some(&503));
    let (_, errors) = all_failing(at_once(1000), async || call().await);
    assert!(errors.iter().all(|error| error.failure() == Some(&404)));
}

#[test]
fn a_batch_gets_through_a_rate_limit() {
    let server = Server::new(ms(20)).rate_limit(.., 10, ms(100));
    for seed in 0..10 {
        let simulation = at_once(1000).seed(seed).clients(1, Policy::default);
        assert_all_succeed(simulation.run(async |policy| {
            policy.apply(defer(|| server.call()), |_| Verdict::RetryAfter(secs(10))).await
        }));
    }
}

#[test]
fn random_failures_are_all_retried() {
    for (rate, errors, latency) in
        [(200, 0.2, ms(20)), (200, 0.2, secs(2)), (1000, 0.2, ms(300)), (200, 0.3, ms(20))]
    {
        let (policy, server) = (Policy::default(), Server::new(latency).errors(.., errors));
        let report = evenly(rate, 20).run(async |_| policy.run(|| server.call()).await);
        assert_eq!(report.success_rate(), 1.0, "{errors} fail in {latency:?}, {report}");
    }
}

#[test]
fn random_timeouts_are_all_retried() {
    let (policy, server) = (with_attempts_of_a_second(), Server::new(ms(20)).errors(.., 0.2));
    let request = || async {
        if server.call().await.is_err() {
            pending::<()>().await;
        }
    };
    assert_all_succeed(evenly(200, 30).run(async |_| policy.run(request).await));
}

#[test]
fn a_timeout_that_finds_the_budget_empty_ends_its_call() {
    let policy = with_attempts_of_a_second();
    let (_, errors) =
        all_failing(at_once(300), async || policy.run(pending::<Result<(), u16>>).await);
    let at_first_timeout = errors.iter().filter(|error| error.elapsed() == secs(1));
    let endings = at_first_timeout.map(|error| (error.kind(), error.stop_reason()));
    assert_eq!(
        Vec::from_iter(endings),
        [(ErrorKind::AttemptTimeout, Some(StopReason::BudgetSpent)); 200]
    );
}

#[tokio::test(start_paused = true)]
async fn a_lone_caller_whose_calls_keep_timing_out_makes_every_retry() {
    let policy = Policy::default().attempt_timeout(ms(20)).schedule(fixed(ms(10))).retries(2);
    for call in 0..300 {
        let error = policy.run(pending::<Result<(), u16>>).await.unwrap_err();
        assert_eq!((error.attempts(), error.elapsed()), (3, ms(80)), "call {call}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_caller_whose_calls_keep_failing_makes_every_retry() {
    let policy = Policy::new(ms(100)).schedule(fixed(ms(5))).retries(3);
    for call in 0..300 {
        let error = policy.run(|| async { Err::<(), _>(503) }).await.unwrap_err();
        assert_eq!((error.attempts(), error.elapsed()), (4, ms(15)), "call {call}");
    }
}

#[test]
fn a_retry_after_a_value_that_was_not_accepted_is_paid_for() {
    let (policy, server) = (Policy::default(), Server::new(ms(20)));
    let poll = || defer(|| server.call()).retry_until(|()| false, immediate().retries(0));
    let report = evenly(250, 10).run(async |_| policy.apply(poll().as_attempt(), |_| true).await);
    report.assert_amplification_at_most(1.2);
}
