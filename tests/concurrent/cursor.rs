//! No item of a `resume_stream` is lost, wherever the retry is written.

use fastrand::Rng;
use futures::TryStreamExt;
use persevere::{Chain, op::*};

use crate::*;

const LENGTH: u64 = 30;

/// Entries from 0 on. Each connection gives four, and fails.
fn log() -> Chain<impl StreamOp<u64, u16> + Restart + NoTotal + SingleAttempt, u64, u16, Many> {
    let connect = |from: u64| {
        let reset = (from + 4 < LENGTH).then_some(Err(503));
        ready(Ok(stream::iter((from..LENGTH).take(4).map(Ok).chain(reset))))
    };
    resume_stream(0, connect, |cursor, entry| *cursor = entry + 1)
}

fn calls(seed: u64) -> impl FnMut(u64) -> futures::future::BoxFuture<'static, u64> {
    let mut rng = Rng::with_seed(seed);
    move |entry| wait(rng.u64(1..100)).map(move |_| entry).boxed()
}

/// Fails one value in four.
fn flaky<T>(seed: u64) -> impl FnMut(&T) -> Result<(), u16> {
    let mut rng = Rng::with_seed(!seed);
    move |_| if rng.u8(..4) == 0 { Err(500) } else { Ok(()) }
}

async fn sorted<T: Ord>(outputs: impl Stream<Item = Result<T, Error<u16>>>) -> Vec<T> {
    let mut all: Vec<_> = outputs.try_collect().await.unwrap();
    all.sort();
    all
}

fn all() -> Vec<u64> {
    (0..LENGTH).collect()
}

#[tokio::test(start_paused = true)]
async fn each_item_is_called_once_across_reconnects() {
    for seed in 0..20 {
        in_both_forms!(log().retry_when(always, fixed(ms(5))), 3, calls(seed), |outputs| {
            assert_eq!(sorted(outputs).await, all());
        });
        in_both_forms!(log(), 3, calls(seed), |outputs| {
            assert_eq!(sorted(outputs.retry_when(always, fixed(ms(5)))).await, all());
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_above_reconnects_beside_the_calls_and_one_below_waits_for_them() {
    let (call, waits) = (|_| wait(100), fixed(ms(5)).retries(1));
    let times = |seen: Seen<u64>| seen.into_iter().map(|(at, _)| at).collect::<Vec<_>>();
    let above = log().retry_when(always, waits).map_concurrent(9, call);
    assert_eq!(times(timed(above).await), [100, 100, 100, 100, 105, 105, 105, 105, 105]);
    let below = log().map_concurrent(9, call).retry_when(always, waits);
    assert_eq!(times(timed(below).await), [100, 100, 100, 100, 205, 205, 205, 205, 205]);
}

#[tokio::test(start_paused = true)]
async fn in_order_a_cut_and_a_retry_below_neither_lose_nor_repeat_an_output() {
    for seed in 0..50 {
        let outputs = log().map_concurrent(3, calls(seed)).in_order();
        let outputs = outputs.timeout_each(ms(70)).check(flaky(seed));
        let outputs = outputs.retry_when(always, fixed(ms(5))).try_collect::<Vec<_>>();
        assert_eq!(outputs.await, Ok(all()), "{seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn out_of_order_they_lose_none_whatever_else_holds_items() {
    for seed in 0..200 {
        let outputs = log()
            .retry_when(always, fixed(ms(5)))
            .batch(2, ms(3))
            .map_concurrent(3, {
                let mut call = calls(seed);
                move |pair| call(0).map(|_| pair)
            })
            .in_order_by_key(|pair| pair[0] % 3)
            .filter_value(|pair| pair[0] % 8 != 0)
            .batch(2, ms(80))
            .check(flaky(seed))
            .retry_when(always, fixed(ms(5)));
        let entries = sorted(outputs).await.concat().concat();
        let is_kept = |entry: &u64| entry % 8 > 1;
        assert!(all().into_iter().filter(is_kept).all(|it| entries.contains(&it)), "{seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_never_passes_a_call_that_was_dropped() {
    in_both_forms!(stream::iter([10, 900, 20, 30]), 4, wait, |outputs| {
        let outputs = outputs.with_checkpoint(|&item| item).batch(9, HOUR).timeout_total(ms(50));
        let batch = vec![(10, Some(10)), (20, None), (30, None)];
        assert_eq!(timed(outputs).await, [(50, Ok(batch)), (50, Err(TotalTimeout))]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_cursor_is_repaired_through_the_calls_and_an_observer() {
    let connect = async |from: u64| match from {
        0 => Err(410),
        _ => Ok(stream::iter(from..from + 2).map(Ok::<_, u16>)),
    };
    let outputs = resume_stream(0, connect, |cursor, entry| *cursor = entry + 1)
        .map_concurrent(2, wait)
        .observe("log", ignore)
        .repair_cursor(|cursor: &mut u64, _| *cursor = 10)
        .retry_when(always, immediate().retries(1));
    assert_eq!(sorted(outputs).await, [10, 11]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_of_one_stage_repeats_no_item_that_a_later_one_holds() {
    for seed in 0..10 {
        let first = log().map_concurrent(3, calls(seed)).in_order().check(flaky(seed));
        let first = first.retry_when(always, fixed(ms(5)));
        assert_eq!(sorted(first.map_concurrent(3, calls(!seed))).await, all(), "{seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_stays_blocked_by_a_call_that_a_restart_has_dropped() {
    let mut is_first = true;
    let call =
        move |entry| wait(if std::mem::take(&mut is_first) { 900 } else { 1 }).map(move |_| entry);
    let outputs = log().map_concurrent(3, call).in_order_by_key(|_| ()).timeout_each(ms(100));
    assert_eq!(sorted(outputs.retry_when(always, fixed(ms(5))).timeout_total(HOUR)).await, all());
}
