//! What a chain costs in memory.

use persevere::{
    breaker::{CircuitBreaker, Trip},
    observe::Event,
};

use crate::support::*;

/// How often `work` allocates, from being built to being dropped, on a runtime that is warm.
fn allocations<F: Future>(work: impl FnOnce() -> F) -> u64 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async { sleep(ms(1)).await });
    allocation_counter::measure(|| drop(runtime.block_on(async { work().await }))).count_total
}

fn slow_failure() -> impl Future<Output = Result<u8, u16>> {
    sleep(ms(10)).map(|()| Err(503))
}

#[test]
fn timeouts_retries_and_waits_allocate_nothing() {
    for limit in [ms(5), ms(50)] {
        let chain = || {
            defer(slow_failure)
                .timeout_each(limit)
                .retry_when(always, exponential(ms(10)).full_jitter())
                .timeout_total(ms(500))
        };
        assert_eq!(allocations(chain), 0);
    }
    assert_eq!(allocations(|| ready(7).timeout_each(HOUR).timeout_total(HOUR)), 0);
}

#[test]
fn nor_does_any_other_operator_until_a_hedge_fires() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    let hedged_after = |delay| {
        let call =
            defer(|| sleep(ms(10))).check(|()| Ok(())).circuit_breaker(&breaker).hedge(delay, 1);
        let rounds = call.fallback(always, |_| ready(Ok(()))).repeat(fixed(ms(1)).retries(3));
        rounds.cancel_on(pending::<()>()).observe("name", |_: &str, _: &Event| {}).count()
    };
    assert_eq!(allocations(|| hedged_after(HOUR)), 0);
    assert_ne!(allocations(|| hedged_after(ms(1))), 0);
}

#[test]
fn defer_mut_allocates_once() {
    let chain = || {
        defer_mut(0, |state| slow_failure().inspect(|_| drop(state)))
            .retry_when(always, immediate().retries(5))
    };
    assert_eq!(allocations(chain), 1);
}

#[test]
fn three_operators_around_a_tiny_future_take_at_most_320_bytes() {
    let tiny = defer(|| async { Ok::<u64, std::io::Error>(1) });
    let chain = tiny.timeout_each(HOUR).retry_when(always, exponential(ms(1))).timeout_total(HOUR);
    assert!(size_of_val(&chain) <= 320, "{}", size_of_val(&chain));
}

#[test]
fn a_feed_with_every_stream_operator_holds_as_much_after_many_reconnects_as_after_a_few() {
    let most_held = |events| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let breaker = CircuitBreaker::builder(Trip::consecutive(9)).build();
        let feed = resume_stream(
            0,
            |from| ready(Ok(stream::iter([Ok(from)]))),
            |from, item: &u32| *from = item + 1,
        )
        .timeout_connect(HOUR)
        .timeout_each(HOUR)
        .timeout_first(HOUR)
        .fail_on_end(|| "closed")
        .circuit_breaker(&breaker)
        .retry_when(always, fixed(ms(2)).retries(1))
        .fallback_stream(always, |_| stream::iter([0]))
        .repeat(fixed(ms(1)))
        .reset_on_item()
        .heartbeat(ms(1), || 0)
        .connection_events();
        allocation_counter::measure(|| {
            assert_eq!(runtime.block_on(feed.take(events).count()), events)
        })
        .bytes_max
    };
    assert_eq!(most_held(100), most_held(20_000));
}
