//! `reset_on_item` and `reset_after`.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_item_starts_every_arms_count_again() {
    let script = down()
        .fail_after(ZERO, 503)
        .item_after(ms(5), 1)
        .item_after(ZERO, 2)
        .fail_after(ZERO, 503)
        .fail_after(ZERO, 503);
    let chain = defer_stream(|| script.stream()).retry_when(is(404), never()).reset_on_item();
    let (_, end) = drain(chain.or_when(always, exponential(ms(100)).retries(2))).await;
    assert_eq!(summary(end), (Failed, 5, 605, Some(503)));
    assert_eq!(starts(&script), [0, 100, 300, 405, 605]);
}

#[tokio::test(start_paused = true)]
async fn elapsed_time_starts_again_at_the_failure_after_an_item() {
    for (silence, attempts) in [(90, 2), (600_000, 2)] {
        let script =
            Script::new().item_after(HOUR, 1).fail_after(ms(silence), 503).fail_after(ZERO, 404);
        let chain =
            defer_stream(|| script.stream()).retry_when(is(503), fixed(ms(10)).within(ms(100)));
        assert_eq!(summary(drain(chain.reset_on_item()).await.1).1, attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_hour_brings_the_wait_back_to_the_first() {
    let script =
        down().fail_after(ZERO, 503).fail_after(ZERO, 503).fail_after(HOUR, 503).end_after(ZERO);
    let chain = defer_stream(|| script.stream())
        .retry_when(always, exponential(ms(1000)).within(ms(60_000)));
    assert_eq!(drain(chain.reset_after(ms(30_000))).await.1, Ok(()));
    assert_eq!(starts(&script), [0, 1000, 3000, 7000, 3_608_000]);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_gives_one_item_and_fails_is_not_healthy() {
    let script = Script::new().item_after(ZERO, 1).fail_after(ZERO, 503);
    let chain = defer_stream(|| script.stream())
        .retry_when(always, fixed(HOUR).retries(2))
        .reset_after(ms(30_000));
    let (items, end) = drain(chain).await;
    assert_eq!((items.len(), summary(end).1), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn exactly_the_uptime_is_enough() {
    for (uptime, attempts) in [(99, 2), (100, 3)] {
        let script = down().fail_after(ms(uptime), 503).fail_after(ZERO, 503);
        let chain = defer_stream(|| script.stream())
            .retry_when(always, immediate().retries(1))
            .reset_after(ms(100));
        assert_eq!(summary(drain(chain).await.1).1, attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn time_spent_connecting_is_not_uptime() {
    for connecting in [ms(99), HOUR] {
        let script = Script::new().fail_after(ms(1), 503);
        let chain =
            defer_connect(|| sleep(connecting).map(|()| Ok(script.stream()))).timeout_each(ms(200));
        let chain = chain
            .retry_when(always, immediate().retries(2))
            .reset_after(ms(100))
            .timeout_total(HOUR);
        assert_eq!(summary(drain(chain).await.1).1, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_future_is_up_for_as_long_as_it_keeps_succeeding() {
    let script = down().succeed_after(ms(60), 1).succeed_after(ms(60), 2).fail_after(ZERO, 503);
    let chain =
        defer(|| script.call()).repeat(immediate()).retry_when(always, fixed(ms(10)).retries(1));
    assert!(drain(chain.reset_after(ms(100))).await.1.is_err());
    assert_eq!(starts(&script), [0, 10, 70, 130, 140]);
}

#[tokio::test(start_paused = true)]
async fn either_of_the_two_rules_resets() {
    let script = down()
        .item_after(ZERO, 1)
        .fail_after(ZERO, 503)
        .fail_after(ms(100), 503)
        .item_after(ms(100), 1)
        .fail_after(ZERO, 503)
        .fail_after(ZERO, 503);
    let chain = defer_stream(|| script.stream()).retry_when(always, immediate().retries(1));
    assert_eq!(summary(drain(chain.reset_on_item().reset_after(ms(100))).await.1).1, 5);
}

#[tokio::test(start_paused = true)]
async fn an_inner_tiers_wait_is_not_uptime() {
    let script = down();
    let inner = defer_stream(|| script.stream())
        .retry_when(always, fixed(ms(60)))
        .timeout_total(ms(50))
        .as_attempt();
    let chain = inner.retry_when(always, fixed(ms(10)).retries(2)).reset_after(ms(30));
    assert_eq!(summary(drain(chain.timeout_total(ms(10_000))).await.1).1, 3);
}

#[tokio::test(start_paused = true)]
async fn nor_is_it_for_a_repeated_future() {
    // Each run of the inner retry waits 60 ms, and its second attempt then fails after `lasts`.
    for (lasts, attempts) in [(29, 6), (30, 8)] {
        let script = (0..2)
            .fold(Script::new(), |script, _| {
                script.fail_after(ZERO, 503).fail_after(ms(lasts), 503)
            })
            .fail_after(ZERO, 503);
        let rounds = defer(|| script.call()).retry_when(always, fixed(ms(60)).retries(1));
        let chain = rounds.repeat(immediate()).retry_when(always, immediate().retries(2));
        assert_eq!(summary(drain(chain.reset_after(ms(30))).await.1).1, attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn within_still_ends_the_retries_that_follow_that_failure() {
    let script =
        Script::new().item_after(ZERO, 1).fail_after(ms(600_000), 503).fail_after(ZERO, 503);
    let chain =
        defer_stream(|| script.stream()).retry_when(always, fixed(ms(25_000)).within(ms(60_000)));
    assert_eq!(summary(drain(chain.reset_on_item()).await.1), (Failed, 3, 650_000, Some(503)));
}

/// The wait after six connections that close at once, and a seventh that does `seventh`.
async fn wait_after_the_seventh<S: Stream>(
    seventh: fn(Script) -> Script,
    build: impl FnOnce(Script, Backoff) -> S,
) -> Duration {
    let script = seventh((0..6).fold(Script::new(), |script, _| script.end_after(ZERO))).hang();
    let feed = build(script.clone(), exponential(ms(1000)).max_delay(ms(30_000)));
    feed.take_until(sleep(2 * HOUR)).count().await;
    let attempts = script.attempts();
    attempts[7].start - attempts[6].end.unwrap()
}

#[tokio::test(start_paused = true)]
async fn repeat_can_start_its_schedule_again_after_uptime_or_an_item() {
    let feed =
        |script: Script, waits: Backoff| defer_connect(move || script.connect()).repeat(waits);
    let by_uptime = |script, waits| feed(script, waits).reset_after(ms(60_000));
    let by_item = |script, waits| feed(script, waits).reset_on_item();
    let quiet_hour: fn(Script) -> Script = |script| script.end_after(HOUR);
    let one_item: fn(Script) -> Script = |script| script.item_after(ZERO, 1).end_after(ZERO);
    let slow_to_connect: fn(Script) -> Script = |script| script.connect_after(HOUR).end_after(ZERO);

    assert_eq!(wait_after_the_seventh(quiet_hour, feed).await, ms(30_000));
    assert_eq!(wait_after_the_seventh(quiet_hour, by_uptime).await, ms(1000));
    assert_eq!(wait_after_the_seventh(one_item, by_uptime).await, ms(30_000));
    assert_eq!(wait_after_the_seventh(slow_to_connect, by_uptime).await, ms(30_000));
    assert_eq!(wait_after_the_seventh(one_item, by_item).await, ms(1000));
    assert_eq!(wait_after_the_seventh(quiet_hour, by_item).await, ms(30_000));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_starts_right_after_a_hook_counts_as_uptime_of_its_round() {
    let script = (0..3)
        .fold(Script::new(), |script, _| script.fail_after(ZERO, 503).succeed_after(ms(100), 7));
    let round =
        defer(|| script.call()).retry_when(always, immediate()).before_retry(|_| ready(Ok(())));
    let rounds = round.repeat(exponential(ms(10))).reset_after(ms(100));
    assert_eq!(drain(rounds.take(3)).await.0, [100, 210, 320]);
}
