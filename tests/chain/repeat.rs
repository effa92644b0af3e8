use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_future_becomes_a_stream_with_waits_between_its_rounds() {
    let script = Script::new().succeed_after(ms(10), 7);
    assert_eq!(
        drain(defer(|| script.call()).repeat(linear(ms(100)).retries(2))).await,
        (vec![10, 120, 330], Ok(()))
    );
}

#[tokio::test(start_paused = true)]
async fn the_schedule_sees_the_time_since_the_first_round() {
    let script = Script::new().succeed_after(ms(10), 7);
    assert_eq!(
        drain(defer(|| script.call()).repeat(fixed(ms(40)).within(ms(100)))).await.0,
        [10, 60, 110]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_reconnects_after_a_clean_end_and_not_after_an_error() {
    let script = Script::new()
        .item_after(ms(5), 1)
        .item_after(ms(5), 2)
        .end_after(ms(5))
        .fail_after(ms(5), 500);
    let (items, end) = drain(defer_stream(|| script.stream()).repeat(fixed(ms(100)))).await;
    assert_eq!((items, summary(end)), (vec![5, 10], (Failed, 1, 5, Some(500))));
    assert_eq!(starts(&script), [0, 115]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_runs_while_the_consumer_is_busy_but_no_round_starts_unasked() {
    let script = Script::new().succeed_after(ZERO, 7);
    let mut rounds = pin!(defer(|| script.call()).repeat(fixed(ms(100))));
    for busy in [30, 100, 500] {
        assert_eq!(rounds.next().await, Some(Ok(7)));
        sleep(ms(busy)).await;
    }
    assert_eq!(rounds.next().now_or_never(), Some(Some(Ok(7))));
    assert_eq!(starts(&script), [0, 100, 200, 700]);
}

#[tokio::test(start_paused = true)]
async fn each_round_has_its_own_counts_time_and_total() {
    let script =
        down().succeed_after(ms(50), 1).fail_after(ZERO, 503).succeed_after(ms(50), 2).hang();
    let numbers = RefCell::new(Vec::new());
    let call = defer_with(|attempt| {
        numbers.borrow_mut().push(attempt.number());
        script.call()
    });
    let round = call.retry_when(always, fixed(ms(10)).retries(1)).timeout_total(ms(100));
    let (items, end) = drain(round.repeat(fixed(ms(1000)))).await;
    assert_eq!((items, summary(end)), (vec![60, 1120], (TotalTimeout, 1, 100, None)));
    assert_eq!(numbers.take(), [1, 2, 1, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_total_below_bounds_all_rounds_and_counts_them_all() {
    let script = Script::new().succeed_after(ms(10), 7);
    let (items, end) =
        drain(defer(|| script.call()).repeat(fixed(ms(90))).timeout_total(ms(300))).await;
    assert_eq!((items, summary(end)), (vec![10, 110, 210], (TotalTimeout, 3, 300, None)));
}

#[tokio::test(start_paused = true)]
async fn an_instant_above_is_the_same_for_every_round() {
    let round = defer(|| sleep(ms(40))).timeout_total_at(Instant::now() + ms(100));
    let (items, end) = drain(round.timeout_total(HOUR).repeat(immediate())).await;
    assert_eq!((items, summary(end)), (vec![40, 80], (TotalTimeout, 1, 20, None)));
}

#[tokio::test(start_paused = true)]
async fn a_retry_below_sees_its_attempts_add_up_and_restarts_the_schedule() {
    let script = Script::new()
        .succeed_after(ZERO, 1)
        .fail_after(ZERO, 503)
        .succeed_after(ZERO, 2)
        .fail_after(ZERO, 503);
    let chain = defer(|| script.call())
        .repeat(linear(ms(100)))
        .retry_when(|error| error.attempts() < 3, fixed(ms(1)).retries(9));
    assert_eq!(summary(drain(chain).await.1), (Failed, 3, 2, Some(503)));
    assert_eq!(starts(&script), [0, 100, 101, 201, 202, 203]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_is_cut_or_spent_starts_afresh() {
    let script = Script::new().succeed_after(ZERO, 7);
    let burst = || defer(|| script.call()).repeat(linear(ms(10)).retries(2));
    assert_eq!(
        drain(burst().repeat(fixed(ms(100)).retries(1))).await.0,
        [0, 10, 30, 130, 140, 160]
    );
    let cut =
        burst().as_attempt().timeout_each(ms(15)).retry_when(always, fixed(ms(100)).retries(1));
    assert_eq!(drain(cut).await.0, [0, 10, 125, 135]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_loop_backs_off_recovers_and_closes_mid_wait() {
    let refusals =
        |script: Script, times| (0..times).fold(script, |script, _| script.fail_after(ZERO, 503));
    let script = refusals(refusals(Script::new(), 4).succeed_after(ms(25_000), 1), 1);
    let watch = defer(|| script.call())
        .timeout_each(ms(30_000))
        .retry_when(always, exponential(ms(1000)).max_delay(ms(4000)))
        .repeat(immediate())
        .cancel_on(sleep(ms(40_000)));
    Verifier::stream(watch)
        .expect_ok(1)
        .expect_err(Cancelled)
        .expect_elapsed(ms(40_000))
        .expect_end()
        .verify()
        .await;
    assert_eq!(starts(&script), [0, 1000, 3000, 7000, 11_000, 36_000, 37_000, 39_000]);
}

#[tokio::test(start_paused = true)]
async fn a_round_after_a_cut_wait_counts_from_one() {
    let rounds =
        defer_with(|attempt| ready(attempt.number())).repeat(fixed(ms(100))).timeout_total(ms(50));
    let numbers = rounds.as_attempt().retry_when(always, immediate()).take(3);
    assert_eq!(numbers.collect::<Vec<_>>().await, [1, 1, 1].map(Ok));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_already_over_causes_no_wake_up() {
    let script = Script::new().succeed_after(ZERO, 7).hang();
    let mut rounds =
        tokio_test::task::spawn(Box::pin(defer(|| script.call()).repeat(fixed(ms(10)))));
    assert!(rounds.poll_next().is_ready());
    sleep(ms(30)).await;
    assert!(rounds.poll_next().is_pending());
    sleep(ms(30)).await;
    assert!(!rounds.is_woken());
}

#[tokio::test(start_paused = true)]
async fn at_a_fixed_rate_rounds_start_on_the_ticks_and_skip_those_that_they_outlast() {
    let lengths = [3, 0, 10, 25, 20, 1];
    let script = lengths.iter().fold(Script::new(), |it, &length| it.succeed_after(ms(length), 7));
    defer(|| script.call()).repeat(fixed(ms(10)).retries(5)).fixed_rate().count().await;
    assert_eq!(starts(&script), [0, 10, 20, 30, 60, 80]);
}

#[tokio::test(start_paused = true)]
async fn at_a_fixed_rate_it_is_the_tick_that_must_fit_within() {
    for (length, within, expected) in
        [(3, 30, &[0, 10, 20, 30][..]), (3, 29, &[0, 10, 20]), (25, 30, &[0, 30]), (25, 29, &[0])]
    {
        let script = Script::new().succeed_after(ms(length), 7);
        defer(|| script.call()).repeat(fixed(ms(10)).within(ms(within))).fixed_rate().count().await;
        assert_eq!(starts(&script), expected, "{length} {within}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_between_rounds_must_fit_within() {
    for (within, expected) in [(50, &[0, 50][..]), (49, &[0])] {
        let script = down();
        let demand = |_: &_| persevere::Verdict::RetryAfter(ms(50));
        let round = defer(|| script.call()).retry_when(demand, fixed(ms(1)).retries(0));
        round.repeat(fixed(ms(10)).within(ms(within))).continue_when(always).count().await;
        assert_eq!(starts(&script), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_consumer_gets_one_round_and_then_the_ticks_again() {
    for (late, expected) in [(35, [0, 35, 40, 50]), (30, [0, 30, 40, 50])] {
        let script = Script::new().succeed_after(ZERO, 7);
        let mut polls = pin!(defer(|| script.call()).repeat(fixed(ms(10)).retries(3)).fixed_rate());
        polls.next().await;
        sleep(ms(late)).await;
        polls.count().await;
        assert_eq!(starts(&script), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fixed_rate_of_zero_or_for_ever_is_as_without_it() {
    let script = Script::new().succeed_after(ms(3), 7);
    let polls = |period| defer(|| script.call()).repeat(fixed(period).retries(2)).fixed_rate();
    assert_eq!(drain(polls(ZERO)).await, (vec![3, 6, 9], Ok(())));
    let (times, end) = drain(polls(Duration::MAX).timeout_total(HOUR)).await;
    assert_eq!((times, summary(end).0), (vec![3], TotalTimeout));
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_after_the_failed_rounds_that_match_and_keeps_its_rate() {
    let script = down().hang().succeed_after(ms(1), 7).fail_after(ms(1), 404);
    let mut seen = Vec::new();
    let polls = defer(|| script.call()).timeout_total(ms(4)).repeat(fixed(ms(10)));
    let polls = polls.continue_when(|error| {
        seen.push((error.kind(), error.attempts()));
        !is(404)(error)
    });
    let (times, end) = drain(polls.fixed_rate()).await;
    assert_eq!((times, summary(end)), (vec![21], (Failed, 1, 1, Some(404))));
    assert_eq!(starts(&script), [0, 10, 20, 30]);
    assert_eq!(seen, [(Failed, 1), (TotalTimeout, 1), (Failed, 1)]);
}

#[tokio::test(start_paused = true)]
async fn the_error_of_the_last_round_is_not_swallowed_and_failing_rounds_do_not_spin() {
    let script = down();
    let polls = |rounds| defer(|| script.call()).repeat(rounds).continue_when(always);
    assert_eq!(summary(drain(polls(fixed(ms(10)).retries(2))).await.1), (Failed, 1, 0, Some(503)));
    assert_eq!(starts(&script), [0, 10, 20]);
    assert_eq!(summary(drain(polls(immediate()).timeout_total(ms(5))).await.1).0, TotalTimeout);
}

#[tokio::test(start_paused = true)]
async fn the_round_after_a_failure_waits_as_long_as_was_demanded() {
    let script = down().succeed_after(ZERO, 7);
    let round = defer(|| script.call()).retry_when(|_| Verdict::RetryAfter(ms(25)), never());
    let polls = round.repeat(fixed(ms(10)).retries(1)).fixed_rate().continue_when(always);
    assert_eq!(drain(polls).await, (vec![30], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_was_gone_on_after_is_the_last_one_until_a_round_succeeds() {
    let script = || Script::new().fail_after(ms(5), 503).succeed_after(ms(5), 7);
    for (at, failure) in [(2, Some(503)), (50, Some(503)), (150, None)] {
        let script = script();
        let polls = defer(|| script.call()).repeat(fixed(ms(100))).continue_when(always);
        let (_, end) = drain(polls.stop_on(sleep(ms(at)))).await;
        assert_eq!(summary(end).3, failure, "at {at}");
    }

    let script = down().hang();
    let polls = defer(|| script.call()).timeout_each(ms(10)).repeat(fixed(ms(100)));
    let (_, end) = drain(polls.continue_when(always).timeout_total(ms(250))).await;
    assert_eq!(summary(end), (TotalTimeout, 3, 250, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn at_a_fixed_rate_a_schedule_sees_the_same_steps() {
    let doubling =
        from_fn(|step| (step.previous() < ms(40)).then(|| ms(10).max(step.previous() * 2)));
    for (length, expected) in [(3, [0, 10, 30, 70]), (45, [0, 50, 110, 190])] {
        let script = Script::new().succeed_after(ms(length), 7);
        defer(|| script.call()).repeat(doubling).fixed_rate().count().await;
        assert_eq!(starts(&script), expected);
    }
}
