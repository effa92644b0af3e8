//! When a stream starts its schedule again.

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

/// How many connections `feed` makes in `time`, for a consumer that spends `pause` on each item.
async fn connections(script: &Script, feed: impl Stream, pause: Duration, time: Duration) -> usize {
    let before = script.attempts().len();
    feed.take_until(sleep(time)).for_each(|_| sleep(pause)).await;
    script.attempts().len() - before
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_drops_once_a_day_lives_on() {
    let quiet = Script::new().fail_after(DAY, 503);
    let hourly = || (0..24).fold(Script::new(), |script, _| script.item_after(HOUR, 1));
    for script in [quiet, hourly().fail_after(ZERO, 503), hourly().hang()] {
        for pause in [ZERO, ms(100)] {
            let feed = defer_stream(|| script.stream()).timeout_each(DAY + HOUR);
            let feed = feed.retry_when(always, exponential(ms(100)).retries(5));
            assert!(connections(&script, feed, pause, 30 * DAY).await >= 15, "{script:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_minute_is_enough_unless_reset_after_says_otherwise() {
    let seconds = Duration::from_secs;
    for (lasts, setting, lives_on) in [
        (ms(59_999), None, false),
        (seconds(60), None, true),
        (seconds(5), Some(seconds(5)), true),
        (seconds(119), Some(seconds(120)), false),
        (HOUR, Some(Duration::MAX), false),
    ] {
        let script = Script::new().fail_after(lasts, 503);
        let feed = defer_stream(|| script.stream()).retry_when(always, immediate().retries(5));
        let feed = setting.into_iter().fold(feed, |feed, uptime| feed.reset_after(uptime));
        let made = connections(&script, feed, ZERO, 8 * HOUR).await;
        assert!(if lives_on { made > 400 } else { made == 6 }, "{made} of {lasts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_has_no_uptime() {
    let script = Script::new().fail_after(HOUR, 503);
    let call = defer(|| script.call()).retry_when(always, immediate().retries(5));
    assert_eq!(summary(call.timeout_total(DAY).await), (Failed, 6, 6 * 3_600_000, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_silence_that_ends_in_a_timeout_is_no_uptime() {
    let (limit, waits) = (ms(90_000), exponential(ms(100)).retries(5));
    let accepts = || Script::new().connect_after(ZERO);
    for script in [accepts().hang(), accepts().item_after(ms(59_000), 1).hang()] {
        let source = || defer_connect(|| script.connect());
        let each = source().timeout_each(limit).retry_when(always, waits).reset_after(ms(60_000));
        assert_eq!(connections(&script, each, ZERO, DAY).await, 6);
        let total = source().timeout_total(2 * limit).as_attempt().retry_when(always, waits);
        assert_eq!(connections(&script, total, ZERO, DAY).await, 6);
        let tier = source().timeout_each(limit).retry_when(always, immediate().retries(1));
        assert_eq!(connections(&script, tier.retry_when(always, waits), ZERO, DAY).await, 12);
        let mirrored = source().timeout_each(limit).fallback_stream(always, |_| stream::iter([9]));
        let mirrored = mirrored.repeat(waits).reset_after(ms(60_000));
        assert_eq!(connections(&script, mirrored, ZERO, DAY).await, 6);
    }
}

#[tokio::test(start_paused = true)]
async fn the_consumers_time_is_no_uptime() {
    let (uptime, waits) = (ms(5000), fixed(ms(5)).retries(5));
    for (drops_after, pause) in [(0, 6000), (30, 6000), (30, 600_000)] {
        let (pause, greets) = (ms(pause), || Script::new().item_after(ms(1), 1));
        let script = greets().fail_after(ms(drops_after), 503);
        let feed = || defer_stream(|| script.stream()).retry_when(always, waits);
        assert_eq!(connections(&script, feed(), pause, DAY).await, 6);
        let feed = || feed().reset_after(uptime);
        assert_eq!(connections(&script, feed(), pause, DAY).await, 6);
        assert_eq!(connections(&script, feed().heartbeat(ms(10), || 0), pause, DAY).await, 6);
        assert_eq!(connections(&script, feed().connection_events(), pause, DAY).await, 6);

        let script = greets().end_after(ms(drops_after));
        let rounds = defer_stream(|| script.stream()).repeat(waits).reset_after(uptime);
        assert_eq!(connections(&script, rounds, pause, DAY).await, 6);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_of_a_repeat_above_is_no_uptime() {
    let script = (0..9).fold(Script::new(), |it, _| it.end_after(ZERO).fail_after(ZERO, 503));
    let rounds = defer_stream(|| script.stream()).repeat(fixed(HOUR));
    let feed = rounds.retry_when(always, immediate().retries(2));
    assert_eq!(connections(&script, feed, ZERO, DAY).await, 6);
}

#[tokio::test(start_paused = true)]
async fn a_healthy_connection_counts_for_an_outer_tier_though_the_inner_one_fails_after_it() {
    let script = (0..9).fold(Script::new(), |it, _| it.fail_after(HOUR, 503).fail_after(ZERO, 503));
    let inner = defer_stream(|| script.stream()).retry_when(always, immediate().retries(1));
    let feed = inner.retry_when(always, immediate().retries(1));
    assert_eq!(connections(&script, feed, ZERO, DAY).await, 20);
}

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
