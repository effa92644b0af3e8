use crate::support::*;

#[tokio::test(start_paused = true)]
async fn retries_counts_after_the_first_attempt() {
    for (retries, attempts) in [(0, 1), (2, 3)] {
        let script = down();
        let error = defer(|| script.call())
            .retry_when(always, immediate().retries(retries))
            .await
            .unwrap_err();
        assert_eq!((error.attempts(), error.stop_reason()), (attempts, Some(ScheduleSpent)));
        assert_eq!(script.starts().len(), attempts as usize);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_no_filter_matches_ends_the_chain() {
    let script = Script::new().fail_after(ms(10), 503).fail_after(ms(10), 404);
    let result = defer(|| script.call()).retry_when(is(503), fixed(ms(100))).await;
    assert_eq!(result.as_ref().unwrap_err().stop_reason(), Some(NotRetryable));
    assert_eq!(summary(result), (Failed, 2, 120, Some(404)));
}

#[tokio::test(start_paused = true)]
async fn a_cap_holds_for_a_hundred_retries() {
    let script = down();
    let schedule = exponential(ms(1000)).max_delay(ms(10)).retries(100);
    assert!(defer(|| script.call()).retry_when(always, schedule).await.is_err());
    assert!(starts(&script).into_iter().eq((0..=1000).step_by(10)));
}

#[tokio::test(start_paused = true)]
async fn within_fails_at_once_rather_than_wait_past_its_limit() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(always, fixed(ms(4000)).within(ms(10_000)));
    Verifier::future(chain)
        .expect_err_with(|error| error.stop_reason() == Some(ScheduleSpent))
        .expect_elapsed(ms(8000))
        .verify()
        .await;
    assert_eq!(starts(&script), [0, 4000, 8000]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_share_a_static_schedule_but_not_its_count() {
    static SCHEDULE: Backoff = fixed(ms(10)).retries(2);
    let numbers = RefCell::new(Vec::new());
    let call = || {
        let fails = defer_with(|attempt| {
            numbers.borrow_mut().push(attempt.number());
            ready(Err::<(), _>(503))
        });
        fails.retry_when(always, &SCHEDULE)
    };
    let _ = tokio::join!(call(), call());
    assert_eq!(numbers.take(), [1, 1, 2, 2, 3, 3]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_draw_their_own_jitter() {
    let scripts = [down(), down()];
    let call = |script: Script| {
        defer(move || script.call()).retry_when(always, fixed(HOUR).full_jitter().retries(3))
    };
    futures::future::join_all(scripts.clone().map(call)).await;
    assert_ne!(scripts[0].starts(), scripts[1].starts());
}

#[tokio::test(start_paused = true)]
async fn a_schedule_is_asked_once_for_each_retry_with_its_step() {
    let (script, steps) = (Script::new().fail_after(ms(7), 503), RefCell::new(Vec::new()));
    let schedule = from_fn(|step| {
        steps.borrow_mut().push((step.retry(), step.elapsed(), step.previous()));
        (step.retry() < 3).then(|| ms(100) * step.retry())
    });
    assert!(defer(|| script.call()).retry_when(always, schedule).await.is_err());
    assert_eq!(steps.take(), [(1, ms(7), ZERO), (2, ms(114), ms(100)), (3, ms(321), ms(200))]);
}

#[tokio::test(start_paused = true)]
async fn a_filter_sees_the_attempts_the_time_and_the_earlier_failure() {
    let (script, mut seen) = (Script::new().fail_after(ms(10), 503).hang(), Vec::new());
    let filter = |error: &Error<u16>| {
        seen.push((error.clone(), is(503)(error)));
        error.elapsed() < ms(100)
    };
    assert!(
        defer(|| script.call())
            .timeout_each(ms(100))
            .retry_when(filter, fixed(ms(5)))
            .await
            .is_err()
    );
    sleep(HOUR).await;
    let seen: Vec<_> =
        seen.into_iter().map(|(error, own)| (summary::<(), _>(Err(error)), own)).collect();
    assert_eq!(
        seen,
        [((Failed, 1, 10, Some(503)), true), ((AttemptTimeout, 2, 115, Some(503)), false)]
    );
}

#[tokio::test(start_paused = true)]
async fn each_arm_has_its_own_schedule_and_count() {
    let script = [429, 503, 429, 503, 429, 503]
        .into_iter()
        .fold(Script::new(), |script, status| script.fail_after(ZERO, status));
    let chain = defer(|| script.call())
        .retry_when(is(429), linear(ms(1000)))
        .or_when(is(503), linear(ms(10)).retries(2));
    assert_eq!(summary(chain.await), (Failed, 6, 6030, Some(503)));
    assert_eq!(starts(&script), [0, 1000, 1010, 3010, 3030, 6030]);
}

#[tokio::test(start_paused = true)]
async fn the_first_arm_that_matches_decides_even_when_it_is_spent() {
    let script = down();
    let chain = defer(|| script.call())
        .retry_when(is(429), immediate())
        .or_when(is(503), fixed(ms(10)).retries(1));
    assert_eq!(
        summary(chain.or_when(always, fixed(HOUR).retries(1)).await),
        (Failed, 2, 10, Some(503))
    );
}

#[tokio::test(start_paused = true)]
async fn hooks_run_in_order_before_each_wait_of_every_arm() {
    let script = Script::new().fail_after(ZERO, 429).fail_after(ZERO, 503).fail_after(ZERO, 404);
    let log = RefCell::new(Vec::new());
    let hook = |name| {
        let log = &log;
        move |error: &Error<u16>, wait| {
            log.borrow_mut().push((name, error.last_failure().copied(), error.elapsed(), wait))
        }
    };
    let chain = defer(|| script.call())
        .retry_when(is(429), fixed(ms(100)))
        .on_retry(hook('a'))
        .or_when(is(503), fixed(ms(10)));
    assert!(chain.on_retry(hook('b')).await.is_err());
    let (first, second) =
        (|name| (name, Some(429), ZERO, ms(100)), |name| (name, Some(503), ms(100), ms(10)));
    assert_eq!(log.take(), [first('a'), first('b'), second('a'), second('b')]);
}

#[tokio::test(start_paused = true)]
async fn give_up_early_fails_now_if_the_wait_would_reach_the_deadline() {
    for (total, attempts, elapsed) in [(200, 2, 100), (201, 3, 200)] {
        let script = down();
        let chain = defer(|| script.call())
            .retry_when(is(429), immediate())
            .give_up_early()
            .or_when(always, fixed(ms(100)));
        let result = chain.on_retry(|_, _| {}).timeout_total(ms(total)).await;
        let error = result.as_ref().unwrap_err();
        assert_eq!((error.stop_reason(), error.retry_after()), (Some(NoTimeLeft), None));
        assert_eq!(summary(result), (Failed, attempts, elapsed, Some(503)));
    }
}

#[tokio::test(start_paused = true)]
async fn tiers_multiply_and_an_inner_one_starts_afresh_each_time() {
    let script = down();
    let inner = || defer(|| script.call()).retry_when(is(404), never());
    let by_count = inner()
        .or_when(always, linear(ms(1)).retries(2))
        .retry_when(always, fixed(ms(100)).retries(2));
    assert_eq!(summary(by_count.await), (Failed, 9, 209, Some(503)));
    let by_time = inner()
        .or_when(always, fixed(ms(4)).within(ms(10)))
        .retry_when(always, fixed(ms(100)).retries(2));
    assert_eq!(summary(by_time.await), (Failed, 9, 224, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_total_that_lands_in_an_inner_tiers_wait_keeps_the_latest_failure() {
    let script = Script::new().fail_after(ZERO, 500).fail_after(ZERO, 503);
    let chain =
        defer(|| script.call()).retry_when(is(503), fixed(HOUR)).retry_when(is(500), fixed(ms(10)));
    assert_eq!(summary(chain.timeout_total(ms(100)).await), (TotalTimeout, 2, 100, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn an_outer_tiers_retries_earn_an_inner_budget_nothing() {
    let (script, budget) =
        (down(), persevere::RetryBudget::builder().percent(100).floor_per_second(0).build());
    let inner = defer(|| script.call()).retry_when(always, immediate()).budget(&budget);
    // The call earns one inner retry, and the outer tier has nine of its own.
    assert_eq!(summary(inner.retry_when(always, immediate().retries(9)).await).1, 11);
}
