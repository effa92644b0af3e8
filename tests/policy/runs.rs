//! What a call under a policy does.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use persevere::{
    Error, ErrorKind, Policy, RetryBudget, StopReason, Verdict,
    breaker::{Class, State},
    observe::Event,
    prelude::*,
    schedule::{fixed, immediate},
    testing::Script,
};
use tokio::time::sleep;

use crate::support::*;

async fn failure(policy: &Policy, script: &Calls) -> Error<u16> {
    policy.run(|| script.call()).await.unwrap_err()
}

#[test]
fn by_default_a_hung_call_ends_at_a_minute() {
    within_a_month(async {
        let error = failure(&Policy::default(), &Calls::new().hang()).await;
        assert_eq!(
            (error.kind(), error.attempts(), error.elapsed()),
            (ErrorKind::TotalTimeout, 1, secs(60))
        );
    });
}

#[tokio::test(start_paused = true)]
async fn any_total_is_used_into_its_last_fifth_by_a_sensible_number_of_attempts() {
    for (total, attempts) in [
        (ms(200), 7..=12),
        (secs(1), 7..=12),
        (secs(10), 8..=13),
        (secs(60), 10..=15),
        (secs(600), 17..=27),
        (secs(6 * 3600), 367..=727),
    ] {
        for _ in 0..20 {
            let error = failure(&Policy::new(total), &down()).await;
            assert!(attempts.contains(&error.attempts()), "{total:?}: {error}");
            assert!((total * 4 / 5..total).contains(&error.elapsed()), "{total:?}: {error:?}");
            assert_eq!(error.stop_reason(), Some(StopReason::NoTimeLeft));
            assert_eq!(error.into_failure(), Ok(503));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_fail_together_do_not_retry_together() {
    let (policy, one, other) = (Policy::default(), down(), down());
    tokio::join!(failure(&policy, &one), failure(&policy, &other));
    assert_ne!(one.starts(), other.starts());
}

#[test]
fn the_last_attempt_gets_only_what_is_left_and_the_error_keeps_its_cause() {
    within_a_month(async {
        #[derive(Debug, Clone, thiserror::Error)]
        #[error("refused")]
        struct Refused;

        let script = Script::<(), _>::new().fail_after(secs(1), Refused).hang();
        let policy = Policy::new(secs(10)).attempt_timeout(secs(6)).schedule(fixed(secs(1)));
        let error = policy.run(|| script.call()).await.unwrap_err();

        assert_eq!(script.starts(), [ZERO, secs(2), secs(9)]);
        assert_eq!((error.kind(), error.elapsed()), (ErrorKind::TotalTimeout, secs(10)));
        assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "refused");
    });
}

#[tokio::test(start_paused = true)]
async fn with_no_time_left_nothing_runs() {
    for policy in [Policy::new(ZERO), Policy::default().attempt_timeout(secs(3)).total(ZERO)] {
        let error = failure(&policy, &down()).await;
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::TotalTimeout, 0));
    }
}

#[cfg(feature = "serde")]
#[tokio::test(start_paused = true)]
async fn in_settings_a_total_of_zero_is_one_attempt_that_still_has_a_limit() {
    let slow = Calls::new().succeed_after(secs(86_400), "ok");
    for (line, kind, limit) in [
        ("total=0", ErrorKind::TotalTimeout, 60),
        ("total=0 retries=5 attempt_timeout=3s", ErrorKind::AttemptTimeout, 3),
        ("total=0 attempt_timeout=5m", ErrorKind::AttemptTimeout, 300),
    ] {
        let policy: Policy = line.parse().unwrap();
        assert_eq!(failure(&policy, &down()).await.attempts(), 1);
        let error = failure(&policy, &slow).await;
        assert_eq!((error.kind(), error.attempts(), error.elapsed()), (kind, 1, secs(limit)));
        assert_eq!(policy.explain().worst_case(), Some(secs(limit)));
        assert_eq!(failure(&policy.total(ZERO), &down()).await.attempts(), 0);
    }
    let error = persevere::config::to_line(&Policy::new(ZERO)).unwrap_err();
    assert_eq!(error.field(), "total");
}

#[tokio::test(start_paused = true)]
async fn a_zero_attempt_timeout_is_no_limit() {
    let slow = Calls::new().succeed_after(secs(59), "ok");
    assert_eq!(Policy::default().attempt_timeout(ZERO).run(|| slow.call()).await, Ok("ok"));
}

#[tokio::test(start_paused = true)]
async fn an_endless_total_goes_on_at_least_once_a_minute() {
    let script = down();
    let call = Policy::new(Duration::MAX).run(|| script.call()).cancel_on(sleep(secs(86_400)));
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(script.starts().windows(2).all(|pair| pair[1] - pair[0] <= secs(60)));
    assert!(*script.starts().last().unwrap() >= secs(86_400 - 60));
}

#[test]
fn one_call_opts_out_of_retries_and_keeps_the_deadline() {
    within_a_month(async {
        let house = Policy::new(secs(5)).retries(2);
        assert_eq!(failure(&house.clone().no_retry(), &down()).await.attempts(), 1);
        assert_eq!(
            failure(&house.clone().no_retry(), &Calls::new().hang()).await.elapsed(),
            secs(5)
        );
        assert_eq!(failure(&house, &down()).await.attempts(), 3);
    });
}

#[tokio::test(start_paused = true)]
async fn a_new_total_derives_new_waits() {
    let script = down();
    failure(&Policy::default().total(ms(200)), &script).await;
    assert!((ms(5)..=ms(10)).contains(&script.starts()[1]));
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_is_kept_if_it_fits_and_fails_at_once_if_not() {
    let (policy, script) = (Policy::new(secs(10)), down());
    let call = policy.apply(defer(|| script.call()), |_| Verdict::RetryAfter(secs(6)));
    let error = call.await.unwrap_err();
    assert_eq!(script.starts(), [ZERO, error.elapsed()]);
    // Jitter adds at most half of the 4 s that the demand leaves.
    assert!((secs(6)..=secs(8)).contains(&error.elapsed()));
    assert_eq!(error.retry_after(), Some(secs(6)));
}

#[tokio::test(start_paused = true)]
async fn run_ends_at_an_open_circuit() {
    let policy = Policy::default().schedule(fixed(secs(1))).circuit_breaker(&breaker(2, secs(10)));
    let error = failure(&policy, &down()).await;
    assert_eq!((error.kind(), error.attempts()), (ErrorKind::CircuitOpen, 2));
    assert_eq!((error.retry_after(), error.last_failure()), (Some(secs(10)), Some(&503)));

    let error = failure(&policy.clone(), &down()).await;
    assert_eq!((error.attempts(), error.elapsed()), (0, ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_retries_rejections_waits_for_the_probe_while_that_fits() {
    let policy =
        Policy::new(secs(25)).schedule(fixed(secs(1))).circuit_breaker(&breaker(1, secs(10)));
    let script = down();
    let error = policy.apply(defer(|| script.call()), |_| true).await.unwrap_err();
    assert_eq!(script.starts(), [ZERO, secs(10), secs(20)]);
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::CircuitOpen, secs(20)));
}

#[test]
fn a_hung_attempt_counts_against_the_breaker_whatever_the_classifier() {
    within_a_month(async {
        let policy = Policy::new(secs(1)).circuit_breaker(&breaker(1, secs(60)));
        for (script, state) in [(down(), State::Closed), (Calls::new().hang(), State::Open)] {
            let call =
                policy.apply(defer(|| script.call()), |_| false).classify(|_| Class::Ignored);
            call.await.unwrap_err();
            assert_eq!(policy.breaker().unwrap().state(), state);
        }
    });
}

#[tokio::test(start_paused = true)]
async fn calls_share_the_budget() {
    let budget = RetryBudget::builder().percent(0).floor_per_second(3).window(secs(1)).build();
    let policy = Policy::default().schedule(immediate()).retries(2).budget(&budget);
    assert_eq!(failure(&policy, &down()).await.attempts(), 3);
    let error = failure(&policy, &down()).await;
    assert_eq!((error.attempts(), error.stop_reason()), (2, Some(StopReason::BudgetSpent)));
}

#[tokio::test(start_paused = true)]
async fn each_observer_hears_under_its_own_name_and_the_original_gains_none() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let note = {
        let heard = Arc::clone(&heard);
        move |name: &str, event: &Event| match event {
            Event::RetryScheduled { cause, .. } => {
                heard.lock().unwrap().push(format!("{name} {cause}"))
            }
            Event::Finished { attempts, .. } => {
                heard.lock().unwrap().push(format!("{name} {attempts}"))
            }
            _ => {}
        }
    };
    let house = Policy::default().retries(1).observe("a", note.clone());
    failure(&house.clone().observe("b", note), &down()).await;
    failure(&house.no_retry(), &down()).await;
    assert_eq!(
        *heard.lock().unwrap(),
        ["a failed after 1 attempt: 503", "b failed after 1 attempt: 503", "a 2", "b 2", "a 1"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_observer_below_a_call_hears_the_deadlines_of_a_first_attempt() {
    let heard = Mutex::new(Vec::new());
    let policy = Policy::new(secs(5)).attempt_timeout(secs(2));
    let call = policy.run(|| async { 7 }).observe("db", |_: &str, event: &Event| {
        if let Event::DeadlineSet { kind, remaining, .. } = *event {
            heard.lock().unwrap().push((kind, remaining));
        }
    });
    assert_eq!(call.await, Ok(7));
    assert_eq!(
        *heard.lock().unwrap(),
        [(ErrorKind::TotalTimeout, secs(5)), (ErrorKind::AttemptTimeout, secs(2))]
    );
}

#[test]
fn cloning_a_full_policy_and_running_a_ready_call_allocate_nothing() {
    let policy = Policy::default()
        .schedule(fixed(secs(1)))
        .circuit_breaker(&breaker(1, secs(1)))
        .budget(&RetryBudget::default())
        .observe("db", |_: &str, _: &Event| {});
    let call = || policy.clone().no_retry().run(|| async { 7 }).now_or_never();
    assert_eq!(allocation_counter::measure(|| assert_eq!(call(), Some(Ok(7)))).count_total, 0);

    static PLAIN: Policy = Policy::new(std::time::Duration::from_secs(10));
    let call = || assert_eq!(PLAIN.run(|| async { 7 }).now_or_never(), Some(Ok(7)));
    call();
    assert_eq!(allocation_counter::measure(call).count_total, 0);
}

#[tokio::test(start_paused = true)]
async fn no_wait_and_no_retry_is_spent_towards_a_certain_rejection() {
    let budget = RetryBudget::builder().percent(100).floor_per_second(0).window(secs(1000)).build();
    (0..5).for_each(|_| budget.record_call());
    let policy = Policy::default().schedule(persevere::schedule::exponential(secs(10)));
    let policy = policy.circuit_breaker(&breaker(2, secs(300))).budget(&budget);
    let before = budget.remaining();

    let error = failure(&policy, &down()).await;
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::CircuitOpen, secs(10)));
    assert_eq!((error.last_failure(), error.retry_after()), (Some(&503), Some(secs(300))));
    assert_eq!(before - budget.remaining(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_outlasts_the_open_circuit_is_made() {
    let policy = Policy::default().schedule(fixed(secs(10))).retries(1);
    let script = down();
    let error = failure(&policy.circuit_breaker(&breaker(1, secs(10))), &script).await;
    assert_eq!((error.kind(), script.starts()), (ErrorKind::Failed, vec![ZERO, secs(10)]));
}

#[tokio::test(start_paused = true)]
async fn a_certain_rejection_that_is_retried_takes_the_place_of_the_failure() {
    let policy = Policy::default().schedule(fixed(secs(1))).retries(1);
    let (script, mut asked) = (down(), Vec::new());
    let call =
        policy.circuit_breaker(&breaker(1, secs(10))).apply(defer(|| script.call()), |error| {
            asked.push((error.kind(), error.elapsed()));
            true
        });
    call.await.unwrap_err();
    assert_eq!(script.starts(), [ZERO, secs(10)]);
    assert_eq!(asked[..2], [(ErrorKind::Failed, ZERO), (ErrorKind::CircuitOpen, ZERO)]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_runs_before_the_first_attempt_under_a_policy_with_no_guards() {
    let script = Calls::new().succeed_after(ZERO, "ok");
    let hook = |_| async { Err::<(), _>(401) };
    let error = Policy::default().no_retry().run(|| script.call()).before_attempt(hook).await;
    assert_eq!((error.unwrap_err().last_failure(), script.starts().len()), (Some(&401), 0));
}

#[tokio::test(start_paused = true)]
async fn a_schedules_within_counts_from_the_start_of_the_first_attempt() {
    let policy = Policy::default().schedule(fixed(ms(100)).within(ms(250)));
    let error = failure(&policy, &Calls::new().fail_after(ms(200), 503)).await;
    assert_eq!((error.attempts(), error.elapsed()), (1, ms(200)));
}
