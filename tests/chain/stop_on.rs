use std::fmt::Display;

use persevere::{
    Bulkhead, Chain, ConnectionEvent,
    observe::Event,
    op::{Many, StreamOp},
};
use tokio::sync::Notify;

use crate::support::*;

async fn stopped_at(at: u64, script: &Script) -> Result<u8, Error<u16>> {
    let retry = defer(|| script.call()).timeout_each(ms(50)).retry_when(is(503), fixed(ms(100)));
    retry.stop_on(sleep(ms(at))).await
}

#[tokio::test(start_paused = true)]
async fn a_running_attempt_finishes_and_its_result_stands() {
    assert_eq!(stopped_at(10, &Script::new().succeed_after(ms(30), 7)).await, Ok(7));
    let result = stopped_at(10, &Script::new().fail_after(ms(30), 404)).await;
    assert_eq!(summary(result), (Failed, 1, 30, Some(404)));
    let result = stopped_at(10, &Script::new().succeed_after(HOUR, 7)).await;
    assert_eq!(summary(result), (AttemptTimeout, 1, 50, None));
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_would_follow_is_cancelled_with_the_last_failure() {
    let script = Script::new().fail_after(ms(30), 503);
    assert_eq!(summary(stopped_at(10, &script).await), (Cancelled, 1, 30, Some(503)));
    assert_eq!(summary(stopped_at(70, &script).await), (Cancelled, 1, 70, Some(503)));
    assert_eq!(summary(stopped_at(130, &script).await), (Cancelled, 1, 130, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_has_come_runs_nothing() {
    let script = down();
    assert_eq!(summary(defer(|| script.call()).stop_on(ready(())).await), (Cancelled, 0, 0, None));
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_the_attempt_sends_stops_a_retry_in_the_same_poll() {
    let signal = Notify::new();
    let call = || async {
        signal.notify_one();
        Err::<(), _>(503)
    };
    let result = defer(call).retry_when(always, immediate()).stop_on(signal.notified()).await;
    assert_eq!(summary(result), (Cancelled, 1, 0, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_round_finishes_but_a_connection_is_cut() {
    let script = Script::new().succeed_after(ms(30), 7);
    let (times, end) =
        drain(defer(|| script.call()).repeat(immediate()).stop_on(sleep(ms(40)))).await;
    assert_eq!((times, summary(end)), (vec![30, 60], (Cancelled, 2, 60, None)));

    let ticks = || stream::repeat(()).then(|()| sleep(ms(30)));
    let (times, end) = drain(defer_stream(ticks).repeat(immediate()).stop_on(sleep(ms(60)))).await;
    assert_eq!((times, end.unwrap_err().kind()), (vec![30], Cancelled));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_stream_below_a_repeated_future_is_cut() {
    let script = down();
    let polls = defer(|| script.call()).repeat(immediate());
    let chain = polls.fallback_stream(always, |_| {
        stream::repeat(Ok(7)).then(|item| sleep(ms(30)).map(move |()| item))
    });
    let (times, end) = drain(chain.stop_on(sleep(ms(40)))).await;
    assert_eq!((times, summary(end)), (vec![30], (Cancelled, 1, 40, Some(503))));
}

#[tokio::test(start_paused = true)]
async fn in_a_crowd_the_running_writes_finish_and_the_queue_leaves() {
    let (bulkhead, script) =
        (Bulkhead::builder(10).max_queue(1000).build(), Script::new().succeed_after(ms(30), 7));
    let call = |_| defer(|| script.call()).bulkhead(&bulkhead).stop_on(sleep(ms(40)));
    let results = futures::future::join_all((0..1000).map(call)).await;
    let (written, stopped): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    assert_eq!((written.len(), script.starts().len(), drops(&script)), (20, 20, vec![]));
    assert!(stopped.into_iter().all(|result| summary(result) == (Cancelled, 0, 40, None)));
}

#[tokio::test(start_paused = true)]
async fn the_loser_of_a_hedge_is_not_waited_for() {
    let script = Script::new().hang().succeed_after(ms(10), 7);
    let polls = defer(|| script.call()).hedge(ms(10), 1).retry_until(|_| false, fixed(HOUR));
    assert_eq!(summary(polls.stop_on(sleep(ms(15))).await), (Cancelled, 2, 20, None));
}

#[tokio::test(start_paused = true)]
async fn an_operator_in_between_changes_neither_what_finishes_nor_what_is_cut() {
    /// When the items come, of which one is due every 30 ms, under a signal at this time.
    async fn items<O: StreamOp<u8, E>, E: Display>(
        chain: impl Fn() -> Chain<O, u8, E, Many>,
        at: u64,
    ) -> [Vec<u128>; 3] {
        let signal = || sleep(ms(at));
        let is_item = |event: &_| ready(matches!(event, Ok(ConnectionEvent::Item(_))));
        [
            drain(chain().observe("", |_: &str, _: &Event| {}).stop_on(signal())).await.0,
            drain(chain().with_summary().stop_on(signal())).await.0,
            drain(chain().connection_events().stop_on(signal()).filter(is_item)).await.0,
        ]
    }
    let tick = || sleep(ms(30)).map(|()| 7);
    assert_eq!(items(|| defer(tick).repeat(immediate()), 40).await, [[30, 60]; 3]);
    let ticks = || stream::repeat(()).then(|()| tick());
    assert_eq!(items(|| defer_stream(ticks), 60).await, [[30]; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_round_above_a_fallback_stream_finishes() {
    let script = Script::new().succeed_after(ms(30), 7);
    let polls = defer(|| script.call()).repeat(immediate());
    let chain = polls.fallback_stream(always, |_| stream::iter([0]));
    let (times, end) = drain(chain.stop_on(sleep(ms(40)))).await;
    assert_eq!((times, summary(end)), (vec![30, 60], (Cancelled, 2, 60, None)));
}
