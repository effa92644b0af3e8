use futures::stream::FusedStream;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_attempt_gets_the_whole_limit_and_waits_are_not_counted() {
    let script = Script::new().fail_after(ms(400), 503).succeed_after(ms(499), 7);
    let chain = defer(|| script.call()).timeout_each(ms(500)).retry_when(always, fixed(HOUR / 4));
    Verifier::future(chain)
        .virtual_limit(HOUR)
        .expect_ok(7)
        .expect_elapsed(HOUR / 4 + ms(899))
        .verify()
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_attempt_is_dropped_before_the_filter_and_the_wait() {
    let script = Script::new().hang();
    let dropped_already = |error: &Error<u16>| script.drops().len() == error.attempts() as usize;
    let chain = defer(|| script.call())
        .timeout_each(ms(100))
        .retry_when(dropped_already, fixed(ms(50)).retries(1));
    assert_eq!(summary(chain.await), (AttemptTimeout, 2, 250, None));
    assert_eq!(drops(&script), [100, 250]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_future_is_dropped_at_its_limit_while_the_chain_lives_on() {
    let script = Script::new().hang();
    let mut chain = pin!(script.call().timeout_each(ms(100)));
    assert_eq!(summary(chain.as_mut().await), (AttemptTimeout, 1, 100, None));
    assert_eq!(drops(&script), [100]);
}

#[tokio::test(start_paused = true)]
async fn a_zero_limit_runs_nothing() {
    let script = Script::new().succeed_after(ZERO, 7);
    let retried =
        defer(|| script.call()).timeout_each(ZERO).retry_when(always, fixed(ms(5)).retries(2));
    assert_eq!(summary(retried.await), (AttemptTimeout, 0, 10, None));
    assert_eq!(summary(script.call().timeout_each(ZERO).await), (AttemptTimeout, 0, 0, None));
    assert_eq!(
        summary(drain(script.stream().timeout_each(ZERO)).await.1),
        (AttemptTimeout, 0, 0, None)
    );
    assert_eq!(script.starts(), []);
}

#[tokio::test(start_paused = true)]
async fn the_shorter_of_two_limits_holds_in_either_order() {
    for (first, second) in [(100, 200), (200, 100)] {
        let chain = pending::<()>().timeout_each(ms(first)).timeout_each(ms(second));
        assert_eq!(summary(chain.await), (AttemptTimeout, 1, 100, None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_does_not_trip_a_streams_limit() {
    let script = Script::new().item_after(ms(100), 1).item_after(ms(100), 2).end_after(ms(100));
    Verifier::stream(script.stream().timeout_each(ms(1000)))
        .expect_ok(1)
        .stall(ms(5000))
        .expect_ok(2)
        .stall(ms(5000))
        .expect_end()
        .expect_elapsed(ms(10_300))
        .verify()
        .await;
}

#[tokio::test(start_paused = true)]
async fn each_item_moves_a_streams_limit() {
    let script = Script::new().item_after(ms(900), 1).item_after(ms(900), 2).hang();
    let (items, end) = drain(script.stream().timeout_each(ms(1000))).await;
    assert_eq!((items, summary(end)), (vec![900, 1800], (AttemptTimeout, 1, 2800, None)));
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_gives_one_error_and_then_ends() {
    let mut items = pin!(stream::iter([1]).chain(stream::pending()).timeout_each(ms(1000)));
    assert_eq!(items.next().await, Some(Ok(1)));
    assert!(!items.is_terminated());
    assert_eq!(summary(items.next().await.unwrap()), (AttemptTimeout, 1, 1000, None));
    assert!(items.is_terminated());
    assert_eq!((items.next().await, items.next().await), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_streams_own_error_is_its_last_item() {
    let (items, end) = (stream::iter([Ok(1), Err(500), Ok(2)]).timeout_each(HOUR), Some(500));
    let items: Vec<_> =
        items.map(|item| item.map_err(|error| error.into_failure().ok())).collect().await;
    assert_eq!(items, [Ok(1), Err(end)]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_next_loses_no_item_and_does_not_restart_the_limit() {
    let script = Script::new().item_after(ms(250), 1).hang();
    let mut items = pin!(script.stream().timeout_each(ms(330)));
    let mut seen = Vec::new();
    while seen.len() < 2 {
        seen.extend(tokio::time::timeout(ms(100), items.next()).await.ok().flatten());
    }
    assert_eq!(summary(seen.pop().unwrap()), (AttemptTimeout, 1, 580, None));
    assert_eq!(seen, [Ok(1)]);
}
