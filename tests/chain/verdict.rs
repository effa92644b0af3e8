use crate::support::*;

fn after(wait: Duration) -> impl Fn(&Error<u16>) -> Verdict {
    move |_| Verdict::RetryAfter(wait)
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_the_longer_of_the_verdicts_and_the_schedules_and_no_cap_shortens_it() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(after(ms(150)), linear(ms(100)).retries(2));
    let error = chain.await.unwrap_err();
    assert_eq!((error.stop_reason(), error.retry_after()), (Some(ScheduleSpent), Some(ms(150))));
    assert_eq!(starts(&script), [0, 150, 350]);

    let capped =
        defer(|| script.call()).retry_when(after(ms(150)), immediate().max_delay(ms(5)).retries(1));
    assert_eq!(capped.await.unwrap_err().elapsed(), ms(150));
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_that_cannot_fit_fails_now_and_shows_the_hint() {
    let script = down();
    let within = immediate().within(ms(999));
    let schedules: [(Duration, &dyn Schedule, Option<Duration>); 6] = [
        (ms(1000), &immediate(), Some(ms(1000))),
        (HOUR, &immediate(), Some(ms(1000))),
        (ms(1000), &within, None),
        (ms(1000), &never().then(0, within.and(immediate())), None),
        (Duration::MAX, &immediate(), None),
        (Duration::from_secs(u64::MAX), &immediate(), None),
    ];
    for (demand, schedule, total) in schedules {
        let result =
            defer(|| script.call()).retry_when(after(demand), schedule).timeout_total(total).await;
        let error = result.as_ref().unwrap_err();
        assert_eq!((error.stop_reason(), error.retry_after()), (Some(NoTimeLeft), Some(demand)));
        assert_eq!(summary(result), (Failed, 1, 0, Some(503)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_that_just_fits_is_waited() {
    let script = Script::new().fail_after(ZERO, 503).succeed_after(ZERO, 7);
    let chain = defer(|| script.call())
        .retry_when(after(ms(999)), immediate().within(ms(999)))
        .timeout_total(ms(1000));
    Verifier::future(chain).expect_ok(7).expect_elapsed(ms(999)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn if_only_the_schedules_wait_is_too_long_the_chain_waits_for_the_deadline() {
    let script = down();
    let chain =
        defer(|| script.call()).retry_when(after(ms(10)), fixed(HOUR)).timeout_total(ms(1000));
    assert_eq!(summary(chain.await), (TotalTimeout, 1, 1000, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn an_outer_tier_honours_the_hint_that_an_inner_one_gave_up_with() {
    let script = down();
    let inner = defer(|| script.call()).retry_when(after(ms(500)), never());
    assert!(inner.retry_when(after(ms(20)), fixed(ms(10)).retries(1)).await.is_err());
    assert_eq!(starts(&script), [0, 500]);
}

#[tokio::test(start_paused = true)]
async fn a_decorrelated_wait_grows_from_a_demanded_one_even_with_a_base_of_zero() {
    let (script, schedule) = (down(), decorrelated(ZERO, HOUR).seed(7).retries(2));
    let demand_once = |error: &Error<u16>| match error.attempts() {
        1 => Verdict::RetryAfter(ms(1000)),
        _ => Verdict::Retry,
    };
    assert!(defer(|| script.call()).retry_when(demand_once, schedule).await.is_err());
    let first = script.starts()[1];
    assert!((ms(1000)..=ms(1500)).contains(&first));
    let drawn = schedule.delay(&Step::new(2, first, first, 0)).unwrap();
    assert_ne!(drawn, ZERO);
    assert_eq!(script.starts(), [ZERO, first, first + drawn]);
}

#[tokio::test(start_paused = true)]
async fn an_exact_wait_beats_the_backoff_and_its_jitter_and_uses_up_a_retry() {
    let script = down();
    let schedule = fixed(HOUR).full_jitter().min_delay(ms(500)).retries(2).within(ms(60));
    let chain = defer(|| script.call()).retry_when(|_| Verdict::RetryExactly(ms(30)), schedule);
    assert_eq!(chain.await.unwrap_err().stop_reason(), Some(ScheduleSpent));
    assert_eq!(starts(&script), [0, 30, 60]);
}

#[tokio::test(start_paused = true)]
async fn an_exact_wait_that_does_not_fit_fails_at_once() {
    for (wait, within, total) in [
        (ms(30), ms(29), HOUR),
        (ms(30), HOUR, ms(30)),
        (Duration::MAX, Duration::MAX, Duration::MAX),
    ] {
        let script = down();
        let retry = defer(|| script.call())
            .retry_when(|_| Verdict::RetryExactly(wait), immediate().within(within));
        let error = retry.timeout_total(total).await.unwrap_err();
        assert_eq!((error.stop_reason(), error.retry_after()), (Some(NoTimeLeft), Some(wait)));
        assert_eq!(summary::<(), _>(Err(error)), (Failed, 1, 0, Some(503)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_after_a_busy_answer_does_not_wait_out_the_old_demand() {
    let script = down().succeed_after(HOUR, 0).succeed_after(ZERO, 7);
    let filter = |error: &Error<u16>| {
        error.failure().map_or(Verdict::Retry, |_| Verdict::RetryAfter(ms(1000)))
    };
    let chain = defer(|| script.call()).timeout_each(ms(50)).retry_when(filter, immediate());
    assert_eq!(chain.await, Ok(7));
    assert_eq!(starts(&script), [0, 1000, 1050]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_exact_wait_of_a_hedge_holds_in_either_order() {
    for (first, second) in [(200, 100), (100, 200)] {
        let script = Script::new()
            .fail_after(ms(20), first)
            .fail_after(ms(20), second)
            .succeed_after(ZERO, 7);
        let exactly =
            |error: &Error<u16>| Verdict::RetryExactly(ms((*error.failure().unwrap()).into()));
        assert_eq!(
            defer(|| script.call()).hedge(ms(10), 1).retry_when(exactly, fixed(HOUR)).await,
            Ok(7)
        );
        assert_eq!(starts(&script), [0, 10, 230]);
    }
}

#[tokio::test(start_paused = true)]
async fn stop_ends_the_retries_and_false_passes_the_error_on() {
    for (verdict, attempts) in [(Verdict::Stop, 1), (Verdict::Pass, 3), (false.into(), 3)] {
        let script = down();
        let first = defer(|| script.call()).retry_when(is(404), immediate());
        let call = first.or_when(|_| verdict, immediate()).or_when(always, immediate().retries(2));
        assert_eq!(call.await.unwrap_err().attempts(), attempts, "{verdict:?}");
    }
}
