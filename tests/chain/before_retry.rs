use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use persevere::{RetryBudget, deadline};

use crate::support::*;

async fn takes(millis: u64, result: Result<(), u16>) -> Result<(), u16> {
    sleep(ms(millis)).await;
    result
}

#[tokio::test(start_paused = true)]
async fn it_runs_before_the_wait_and_outside_the_attempts_limit() {
    let (script, began, log) = (down(), Instant::now(), RefCell::new(Vec::new()));
    let note = |what| log.borrow_mut().push((what, began.elapsed().as_millis()));
    let result = defer(|| script.call())
        .timeout_each(ms(10))
        .retry_when(always, fixed(ms(100)).retries(1))
        .on_retry(|_, _| note("on_retry"))
        .before_retry(|_| {
            note("first");
            takes(30, Ok(()))
        })
        .before_retry(|_| {
            note("second");
            takes(5, Ok(()))
        })
        .await;
    assert_eq!(summary(result), (Failed, 2, 135, Some(503)));
    assert_eq!(log.take(), [("first", 0), ("second", 30), ("on_retry", 35)]);
}

#[tokio::test(start_paused = true)]
async fn its_error_is_the_failure_and_is_not_retried() {
    let script = down();
    let chain = defer(|| script.call())
        .retry_when(always, immediate())
        .before_retry(|_| takes(30, Err(401)));
    assert_eq!(summary(chain.await), (Failed, 1, 30, Some(401)));
}

#[tokio::test(start_paused = true)]
async fn the_total_cuts_it_and_is_propagated_to_it() {
    let (script, began) = (down(), Instant::now());
    let result = defer(|| script.call())
        .timeout_each(ms(10))
        .retry_when(always, immediate())
        .before_retry(|_| async {
            assert_eq!(deadline::current(), Some(began + ms(50)));
            pending().await
        })
        .timeout_total(ms(50))
        .propagate_deadline()
        .await;
    assert_eq!(summary(result), (TotalTimeout, 1, 50, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn it_does_not_run_unless_there_is_to_be_a_retry() {
    let empty = RetryBudget::builder().percent(0).floor_per_second(0).build();
    let (script, plenty) = (down(), RetryBudget::default());
    for (status, schedule, budget, reason) in [
        (404, fixed(ms(1)), &plenty, NotRetryable),
        (503, never(), &plenty, ScheduleSpent),
        (503, fixed(ms(1)), &empty, BudgetSpent),
        (503, fixed(ms(50)), &plenty, NoTimeLeft),
    ] {
        let retry = defer(|| script.call()).retry_when(is(status), schedule).budget(budget);
        let chain = retry.before_retry(|_| takes(0, Err(401))).timeout_total(ms(50));
        let error = chain.await.unwrap_err();
        assert_eq!((error.stop_reason(), error.last_failure()), (Some(reason), Some(&503)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_demand_that_no_longer_fits_after_it_fails_at_once() {
    let script = down();
    let result = defer(|| script.call())
        .retry_when(|_| Verdict::RetryAfter(ms(40)), immediate())
        .before_retry(|_| takes(20, Ok(())))
        .timeout_total(ms(50))
        .await;
    assert_eq!(result.as_ref().unwrap_err().retry_after(), Some(ms(40)));
    assert_eq!(summary(result), (Failed, 1, 20, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_spawned_callers_borrow_into_their_hooks() {
    let tasks = (0..1000).map(|caller| {
        tokio::spawn(async move {
            let token = &AtomicU32::new(0);
            let call =
                || async { if token.load(Relaxed) > caller { Ok(caller) } else { Err(401) } };
            let refresh = |_: &Error<u16>| async move {
                token.store(caller + 1, Relaxed);
                takes(5, Ok(())).await
            };
            let retry = defer(call).retry_when(is(401), immediate().retries(1));
            retry.before_retry(refresh).with_summary().stop_on(sleep(HOUR)).await.unwrap()
        })
    });
    for (caller, answer) in (0..).zip(futures::future::join_all(tasks).await) {
        let (value, took) = answer.unwrap();
        assert_eq!((value, took.attempts(), took.elapsed()), (caller, 2, ms(5)));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_stop_the_running_hook_finishes_and_the_next_does_not_start() {
    let script = down();
    let chain = defer(|| script.call())
        .retry_when(always, immediate())
        .before_retry(|_| takes(30, Ok(())))
        .before_retry(|_| takes(0, Err(401)));
    assert_eq!(summary(chain.stop_on(sleep(ms(10))).await), (Cancelled, 1, 30, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_hook_counts_towards_within() {
    for (hook, expected, ends) in
        [(30_000, &[0][..], 30_000), (6001, &[0], 6001), (6000, &[0, 10_000], 10_000)]
    {
        let script = down();
        let call = defer(|| script.call()).retry_when(is(404), immediate());
        let call = call.or_when(always, fixed(ms(4000)).within(ms(10_000)));
        let error = call.before_retry(|_| sleep(ms(hook)).map(Ok)).await.unwrap_err();
        assert_eq!(starts(&script), expected);
        assert_eq!((error.stop_reason(), error.elapsed()), (Some(ScheduleSpent), ms(ends)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_is_asked_again_after_a_hook_sees_the_same_previous_wait() {
    let doubling =
        from_fn(|step| (step.previous() < ms(40)).then(|| ms(10).max(step.previous() * 2)));
    let script = down();
    let call = defer(|| script.call()).retry_when(always, doubling);
    call.before_retry(|_| takes(1, Ok(()))).await.unwrap_err();
    assert_eq!(starts(&script), [0, 11, 32, 73]);
}
