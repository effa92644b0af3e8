use persevere::Policy;

use crate::{support::*, transform::timed};

fn answer() -> Script {
    Script::new().item_after(ms(10), 1).item_after(ms(10), 2)
}

macro_rules! stopped_at {
    ($at:expr, $chain:expr) => {
        $chain.stop_on(sleep(ms($at))).finish_connection()
    };
}

#[tokio::test(start_paused = true)]
async fn the_running_connection_goes_on_to_its_end_and_no_other_starts() {
    let items = [(10, Ok(1)), (20, Ok(2))];
    let script = answer().end_after(ms(10));
    assert_eq!(timed(stopped_at!(15, defer_stream(|| script.stream()))).await, items);
    let repeated = defer_stream(|| script.stream()).repeat(immediate());
    assert_eq!(timed(stopped_at!(15, repeated)).await, [items[0], items[1], (30, Err(Cancelled))]);

    let script = answer().fail_after(ms(10), 503);
    let retried = defer_stream(|| script.stream()).retry_when(always, immediate());
    let (times, end) = drain(stopped_at!(5, retried)).await;
    assert_eq!((times, summary(end)), (vec![10, 20], (Cancelled, 1, 30, Some(503))));
    let applied = Policy::new(HOUR).apply(defer_stream(|| script.stream()), always);
    let (times, end) = drain(stopped_at!(5, applied)).await;
    assert_eq!((times, summary(end)), (vec![10, 20], (Cancelled, 1, 30, Some(503))));
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_once_and_a_signal_that_has_come_runs_nothing() {
    let script = down();
    let feed = || defer_stream(|| script.stream()).retry_when(always, fixed(HOUR));
    assert_eq!(summary(drain(stopped_at!(5, feed())).await.1), (Cancelled, 1, 5, Some(503)));
    let (_, end) = drain(feed().stop_on(ready(())).finish_connection()).await;
    assert_eq!(summary(end), (Cancelled, 0, 0, None));
}

#[tokio::test(start_paused = true)]
async fn connecting_and_a_fallback_finish_too_and_limits_still_hold() {
    let script = answer().hang();
    let connect = || sleep(ms(10)).map(|()| Ok(script.stream()));
    let seen = timed(stopped_at!(5, defer_connect(connect).timeout_each(ms(25)))).await;
    assert_eq!(seen, [(20, Ok(1)), (30, Ok(2)), (55, Err(AttemptTimeout))]);

    let primary = down();
    let feed = defer_stream(|| primary.stream()).fallback_stream(always, |_| script.stream());
    let seen = timed(stopped_at!(5, feed).cancel_on(sleep(ms(99)))).await;
    assert_eq!(seen, [(10, Ok(1)), (20, Ok(2)), (99, Err(Cancelled))]);
}

#[tokio::test(start_paused = true)]
async fn neither_a_long_run_of_held_items_nor_a_slow_consumer_cuts_it() {
    let late = || stream::once(sleep(ms(10))).flat_map(|()| stream::iter(0..1000));
    let feed = stopped_at!(5, defer_stream(late).batch(300, HOUR));
    let sizes = feed.then(|batch| sleep(HOUR).map(|()| batch.unwrap().len()));
    assert_eq!(sizes.collect::<Vec<_>>().await, [300, 300, 300, 100]);
}
