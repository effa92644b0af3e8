use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_answer_in_time_needs_no_hedge() {
    let script = Script::new().succeed_after(ms(100), 7);
    assert_eq!(defer(|| script.call()).hedge(ms(100), 2).await, Ok(7));
    assert_eq!(starts(&script), [0]);
}

#[tokio::test(start_paused = true)]
async fn the_first_success_wins_and_the_rest_are_dropped_in_that_poll() {
    let script = Script::new().hang().succeed_after(ms(250), 2).hang();
    let mut chain = pin!(defer(|| script.call()).hedge(ms(100), 2));
    assert_eq!(chain.as_mut().await, Ok(2));
    assert_eq!((starts(&script), drops(&script)), (vec![0, 100, 200], vec![350, 350]));
}

#[tokio::test(start_paused = true)]
async fn it_fails_as_soon_as_no_attempt_is_left() {
    let script = Script::new().fail_after(ms(50), 503);
    assert_eq!(
        summary(defer(|| script.call()).hedge(ms(100), 2).await),
        (Failed, 1, 50, Some(503))
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_does_not_end_the_race_while_another_attempt_runs() {
    let script =
        Script::new().fail_after(ms(150), 500).fail_after(ms(400), 502).fail_after(ms(10), 503);
    assert_eq!(
        summary(defer(|| script.call()).hedge(ms(100), 2).await),
        (Failed, 3, 500, Some(502))
    );
    assert_eq!(starts(&script), [0, 100, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_limit_above_is_each_attempts_own_and_one_below_is_the_races() {
    let script = || Script::new().hang().fail_after(ms(10), 503).hang();
    let (own, shared) = (script(), script());
    assert_eq!(
        summary(defer(|| own.call()).timeout_each(ms(300)).hedge(ms(100), 2).await),
        (AttemptTimeout, 3, 500, Some(503))
    );
    assert_eq!(
        summary(defer(|| shared.call()).hedge(ms(100), 9).timeout_each(ms(300)).await),
        (AttemptTimeout, 3, 300, Some(503))
    );
    assert_eq!((drops(&own), drops(&shared)), (vec![300, 500], vec![300, 300]));
}

#[tokio::test(start_paused = true)]
async fn a_retry_below_runs_a_whole_new_race() {
    let script = Script::new().fail_after(ms(150), 503);
    let chain =
        defer(|| script.call()).hedge(ms(100), 1).retry_when(always, fixed(ms(10)).retries(1));
    assert!(chain.await.is_err());
    assert_eq!(starts(&script), [0, 100, 260, 360]);
}

#[tokio::test(start_paused = true)]
async fn each_hedge_of_a_retry_has_its_own_count_and_all_share_its_closures() {
    let (script, mut hooks) = (down(), 0);
    let retrying = defer(|| script.call())
        .retry_when(is(404), never())
        .or_when(always, fixed(ms(70)).retries(2));
    assert!(retrying.give_up_early().on_retry(|_, _| hooks += 1).hedge(ms(100), 1).await.is_err());
    assert_eq!((starts(&script), hooks), (vec![0, 70, 100, 140, 170, 240], 4));
}

#[tokio::test(start_paused = true)]
async fn hedges_share_the_closure_so_each_picks_the_next_replica() {
    let (mut replicas, picked) = (["a", "b", "c"].into_iter().cycle(), RefCell::new(Vec::new()));
    let picked = &picked;
    let call = move || {
        picked.borrow_mut().extend(replicas.next());
        pending::<()>()
    };
    assert!(defer(call).hedge(ms(10), 2).timeout_total(HOUR).await.is_err());
    assert_eq!(picked.take(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_poll_starts_one_hedge_not_a_burst() {
    let script = Script::new().hang();
    let mut chain = pin!(defer(|| script.call()).hedge(ms(100), 2).timeout_total(HOUR));
    assert!(poll!(&mut chain).is_pending());
    sleep(ms(1000)).await;
    assert!(chain.await.is_err());
    assert_eq!(starts(&script), [0, 1000, 1100]);
}

#[tokio::test(start_paused = true)]
async fn no_extra_and_an_endless_delay_never_hedge() {
    for (delay, extra) in [(ms(1), 0), (Duration::MAX, u32::MAX)] {
        assert_eq!(
            summary(defer(pending::<()>).hedge(delay, extra).timeout_total(HOUR).await).1,
            1
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_failure_is_the_latest_whichever_attempt_holds_it() {
    for (first_fails_at, latest) in [(50, 500), (12, 503)] {
        let script = Script::new().fail_after(ms(first_fails_at), 500).fail_after(ms(5), 503);
        let race = defer(|| script.call()).retry_when(always, fixed(HOUR)).hedge(ms(10), 1);
        assert_eq!(
            summary(race.timeout_total(ms(100)).await),
            (TotalTimeout, 2, 100, Some(latest))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_failure_is_still_the_latest_once_an_older_attempt_has_timed_out() {
    let script = Script::new().fail_after(ms(5), 500).fail_after(ms(5), 503);
    let tier = defer(|| script.call()).retry_when(always, fixed(HOUR)).as_attempt();
    let race = tier.timeout_each(ms(100)).hedge(ms(10), 1);
    assert_eq!(summary(race.await), (AttemptTimeout, 2, 110, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_race_reports_each_attempt_to_an_observer_above_the_hedge() {
    let (script, ended) = (Script::new().fail_after(ms(5), 503), Cell::new(0));
    let count = |_: &str, event: &persevere::observe::Event| {
        let is_end = matches!(event, persevere::observe::Event::Finished { .. });
        ended.set(ended.get() + u8::from(is_end));
    };
    // Each attempt is dropped in its wait, with a failure that `map_failure` has yet to see.
    let attempt = defer(|| script.call()).retry_when(always, fixed(HOUR)).map_failure(u32::from);
    let race = attempt.observe("attempt", count).hedge(ms(10), 2);
    assert!(tokio::time::timeout(ms(100), race).await.is_err());
    assert_eq!((starts(&script), ended.get()), (vec![0, 10, 20], 3));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_an_extra_attempt_drops_the_shared_closure_once() {
    let (captured, mut calls) = (std::rc::Rc::new(()), 0);
    let held = captured.clone();
    let race = defer(move || {
        calls += std::rc::Rc::strong_count(&held) / 2;
        assert!(calls < 2, "the second call panics");
        pending::<()>()
    });
    let race = std::panic::AssertUnwindSafe(race.hedge(ms(10), 1));
    assert!(race.catch_unwind().await.is_err());
    assert_eq!(std::rc::Rc::strong_count(&captured), 1);
}

fn honour_429(error: &Error<u16>) -> Verdict {
    if is(429)(error) { Verdict::RetryAfter(ms(30_000)) } else { Verdict::Retry }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_an_earlier_attempt_was_told_holds_however_the_race_ends() {
    let once = fixed(ms(10)).retries(1);
    let told = || Script::new().fail_after(ms(15), 429);
    let script = told().fail_after(ms(20), 503).succeed_after(ZERO, 1);
    let race = defer(|| script.call()).hedge(ms(10), 1).map_failure(|status| status);
    assert_eq!(
        (race.retry_when(honour_429, once).await, starts(&script)),
        (Ok(1), vec![0, 10, 30_030])
    );

    let script = told().hang().succeed_after(ZERO, 1);
    let race = defer(|| script.call()).timeout_each(ms(50)).hedge(ms(10), 1);
    assert_eq!(
        (race.retry_when(honour_429, once).await, starts(&script)),
        (Ok(1), vec![0, 10, 30_060])
    );

    let script = told().hang().succeed_after(ZERO, 1);
    let race = defer(|| script.call()).hedge(ms(10), 1).timeout_each(ms(50));
    assert_eq!(
        (race.retry_when(honour_429, once).await, starts(&script)),
        (Ok(1), vec![0, 10, 30_050])
    );
}

#[tokio::test(start_paused = true)]
async fn such_a_wait_that_does_not_fit_ends_the_call_with_the_demand() {
    let script = Script::new().fail_after(ms(15), 429).fail_after(ms(20), 503);
    let race = defer(|| script.call()).hedge(ms(10), 1).retry_when(honour_429, immediate());
    let result = race.timeout_total(ms(1000)).await;
    assert_eq!(result.as_ref().unwrap_err().retry_after(), Some(ms(30_000)));
    assert_eq!(summary(result), (Failed, 2, 30, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_fatal_failure_ends_all_copies_at_once() {
    let script =
        Script::new().succeed_after(HOUR, 7).fail_after(ms(15), 503).fail_after(ms(20), 404);
    let hedged = defer(|| script.call()).hedge(ms(10), 2).fatal_when(is(404));
    assert_eq!(summary(hedged.await), (Failed, 3, 40, Some(404)));
    assert_eq!(drops(&script), [40]);
}
