//! A zero wait uses no timer, but a chain never spins.

use tokio::task::yield_now;

use crate::support::*;

/// How many attempts started in each millisecond.
fn bursts(script: &Script) -> Vec<usize> {
    starts(script).chunk_by(|a, b| a == b).map(<[_]>::len).collect()
}

#[tokio::test(start_paused = true)]
async fn after_32_instant_restarts_a_chain_waits_one_tick() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(always, immediate().retries(69));
    assert_eq!(summary(chain.await), (Failed, 70, 2, Some(503)));
    assert_eq!(bursts(&script), [33, 33, 4]);
}

#[tokio::test(start_paused = true)]
async fn restarts_are_counted_once_across_tiers() {
    let script = down();
    let chain = defer(|| script.call())
        .retry_when(always, immediate().retries(6))
        .retry_when(always, immediate().retries(9));
    assert!(chain.await.is_err());
    assert_eq!(bursts(&script), [33, 33, 4]);
}

#[tokio::test(start_paused = true)]
async fn restarts_are_counted_across_items() {
    let script = Script::new().item_after(ZERO, 1).fail_after(ZERO, 503);
    let chain = defer_stream(|| script.stream()).retry_when(always, immediate()).reset_on_item();
    assert_eq!(
        summary(drain(chain.timeout_total(ms(3))).await.1),
        (TotalTimeout, 99, 3, Some(503))
    );
}

#[tokio::test(start_paused = true)]
async fn attempts_that_really_wait_are_never_held_up() {
    for wait in [1, 16, 1024] {
        let script = Script::new().fail_after(ms(wait), 503);
        let chain = defer(|| script.call()).retry_when(always, immediate().retries(99));
        assert_eq!(summary(chain.await), (Failed, 100, 100 * u128::from(wait), Some(503)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_an_item_is_a_real_wait() {
    let script = Script::new().item_after(ms(1), 1).fail_after(ZERO, 503);
    let chain = defer_stream(|| script.stream()).retry_when(always, immediate().retries(99));
    assert_eq!(summary(drain(chain).await.1), (Failed, 100, 100, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn yielding_is_not_a_real_wait() {
    let yields = || yield_now().map(|()| Err::<(), _>(503));
    let chain = defer(yields).retry_when(always, immediate().retries(10_000)).timeout_total(ms(10));
    assert_eq!(summary(chain.await), (TotalTimeout, 330, 10, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn blocking_is_not_a_real_wait() {
    let script = down();
    let blocks = || script.call().inspect(|_| block(ms(5)));
    assert!(defer(blocks).retry_when(always, immediate().retries(1000)).now_or_never().is_none());
    assert_eq!(script.starts().len(), 33);
}

#[tokio::test(start_paused = true)]
async fn a_wait_shorter_than_a_tick_is_a_tick() {
    let script = down();
    let chain =
        defer(|| script.call()).retry_when(always, fixed(Duration::from_nanos(1)).retries(3));
    assert!(chain.await.is_err());
    assert_eq!(starts(&script), [0, 1, 2, 3]);
}

/// The sibling can only finish if the chain lets go of the one thread.
async fn endless_failures_time_out_and_let_a_sibling_run() {
    let sibling = tokio::spawn(yield_now());
    let chain =
        defer(|| ready(Err::<(), _>(503))).retry_when(always, immediate()).timeout_total(ms(100));
    assert_eq!(chain.await.unwrap_err().kind(), TotalTimeout);
    assert!(sibling.is_finished());
}

#[tokio::test(start_paused = true)]
async fn endless_instant_failures_meet_their_deadline_on_the_paused_clock() {
    endless_failures_time_out_and_let_a_sibling_run().await;
}

#[tokio::test]
async fn endless_instant_failures_meet_their_deadline_on_the_real_clock() {
    endless_failures_time_out_and_let_a_sibling_run().await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_reconnects_at_once_does_not_hold_up_a_siblings_sleep() {
    let began = Instant::now();
    let sibling = tokio::spawn(sleep(ms(5)).map(move |()| began.elapsed()));
    let chain = defer_stream(|| stream::iter([Ok(1), Err(503)]))
        .retry_when(always, immediate())
        .timeout_total(ms(500));
    assert_eq!(chain.take(100_000).count().await, 33 * 500 + 1);
    assert_eq!((began.elapsed(), sibling.await.unwrap()), (ms(500), ms(5)));
}

#[tokio::test(start_paused = true)]
async fn rounds_that_yield_nothing_count_as_restarts() {
    let script = Script::new().item_after(ZERO, 1).end_after(ZERO).end_after(ZERO);
    let (items, end) =
        drain(defer_stream(|| script.stream()).repeat(immediate().retries(70))).await;
    assert_eq!((items, end), (vec![0], Ok(())));
    assert_eq!(bursts(&script), [34, 33, 4]);
}

#[tokio::test(start_paused = true)]
async fn rounds_that_yield_only_spend_the_cooperative_budget() {
    let sibling = tokio::spawn(ready(()));
    let (items, _) = drain(defer(|| ready(7)).repeat(immediate().retries(999))).await;
    assert_eq!(items, [0; 1000]);
    assert!(sibling.is_finished());
}

#[tokio::test(start_paused = true)]
async fn hedges_with_no_delay_are_paced_too() {
    let script = Script::new().hang();
    assert!(defer(|| script.call()).hedge(ZERO, u32::MAX).timeout_total(ms(2)).await.is_err());
    assert_eq!(bursts(&script), [33, 33]);
}

#[tokio::test(start_paused = true)]
async fn a_zero_wait_obeys_every_modifier_of_its_schedule() {
    let schedules: [(Box<dyn Schedule>, &[u128]); 5] = [
        (Box::new(immediate().retries(2)), &[0, 10, 20]),
        (Box::new(immediate().within(ms(20))), &[0, 10, 20]),
        (Box::new(immediate().min_delay(ms(5)).retries(2)), &[0, 15, 30]),
        (Box::new(Backoff::new(immediate().retries(1)).retries(2)), &[0, 10]),
        (Box::new(immediate().then(1, fixed(ms(5))).retries(2)), &[0, 10, 25]),
    ];
    for (schedule, expected) in schedules {
        let script = Script::new().fail_after(ms(10), 503);
        let error = defer(|| script.call()).retry_when(always, schedule).await.unwrap_err();
        assert_eq!((&starts(&script)[..], error.stop_reason()), (expected, Some(ScheduleSpent)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_lengthens_a_zero_wait() {
    let script = down();
    let chain =
        defer(|| script.call()).retry_when(|_| Verdict::RetryAfter(ms(7)), immediate().retries(2));
    assert_eq!(summary(chain.await), (Failed, 3, 14, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_blocks_for_each_item_is_paced() {
    let connect = || {
        block(ms(1));
        stream::iter([Ok(1), Err(503)])
    };
    let (items, _) = drain(defer_stream(connect).retry_when(always, immediate().retries(34))).await;
    assert_eq!(items[31..], [32, 33, 35, 36]);
}

#[tokio::test(start_paused = true)]
async fn no_minimum_of_a_zero_wait_is_taken_for_zero() {
    let (script, waits) = (down(), immediate().min_delay(Duration::new(1, 1)).retries(1));
    defer(|| script.call()).retry_when(always, waits).await.unwrap_err();
    assert_eq!(starts(&script), [0, 1001]);
}
