use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

use allocation_counter::AllocationInfo;
use persevere::{prelude::*, schedule::fixed};

use crate::support::*;

#[test]
fn a_call_is_woken_early_once_at_most_and_only_for_a_similar_limit() {
    let runtime = runtime(1);
    // The first two are in one class.
    let [short, mut similar, long] =
        in_task(&runtime, || [ms(1_024), ms(4_095), HOUR].map(Hung::start));
    short.expect_timeout();
    similar.wait_for_wake_up();
    assert!(!long.is_woken());

    // It now has a timer of its own, so its next wake-up is its last.
    if similar.poll().is_pending() {
        in_task(&runtime, || Hung::start(ms(1_024))).expect_timeout();
        similar.wait_for_wake_up();
        assert!(similar.poll().is_ready());
    }
    assert!(!long.is_woken());
}

#[test]
fn a_nearer_deadline_moves_the_shared_timer() {
    let runtime = runtime(1);
    let [_far, near] = in_task(&runtime, || [ms(4_095), ms(1_024)].map(Hung::start));
    // Outside a task, a chain has a timer of its own. tokio fires timers in order.
    let between = runtime.block_on(async { Hung::start(ms(1_100)) });
    between.expect_timeout();
    assert!(near.is_woken());
}

#[tokio::test(start_paused = true)]
async fn no_timer_outlives_its_call_to_move_paused_time() {
    let start = tokio::time::Instant::now();
    tokio::spawn(tokio::task::yield_now().timeout_total(HOUR)).await.unwrap().unwrap();

    // While the runtime waits for a plain thread, its clock jumps to any timer that is armed.
    let (send, receive) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| (std::thread::sleep(ms(50)), send.send(())));
    receive.await.unwrap();
    assert_eq!(start.elapsed(), ms(0));
}

#[test]
fn the_timer_is_armed_again_after_it_has_fired() {
    let runtime = runtime(1);
    for _ in 0..5 {
        in_task(&runtime, || Hung::start(ms(2))).expect_timeout();
    }
}

#[test]
fn a_retrys_wait_is_kept_though_the_attempt_had_a_later_deadline() {
    let runtime = runtime(1);
    let mut answers = [Err(()), Ok(())].into_iter();
    let attempt = move || {
        let answer = answers.next().unwrap();
        async move { (tokio::task::yield_now().await, answer).1 }
    };
    let call = defer(attempt).timeout_each(HOUR).retry_when(|_| true, fixed(ms(5)));
    let task = runtime.spawn(call.with_summary());
    let (_, summary) = runtime.block_on(task.timeout_total(PATIENCE)).unwrap().unwrap();
    assert_eq!(summary.attempts(), 2);
}

#[test]
fn more_calls_than_a_timer_has_room_for_all_time_out() {
    let runtime = runtime(1);
    let calls: Vec<_> = in_task(&runtime, || (0..5_000).map(|_| Hung::start(ms(1_024))).collect());
    calls.into_iter().for_each(Hung::expect_timeout);
}

/// Gives the allocations of making `count` calls wait together, and of ending them.
fn wave(count: usize, limit: Duration) -> AllocationInfo {
    let call = || pending::<()>().timeout_total(limit);
    let mut calls: Vec<_> = (0..count).map(|_| Box::pin(call())).collect();
    allocation_counter::measure(|| {
        for call in &mut calls {
            assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        calls.iter_mut().for_each(|it| it.set(call()));
    })
}

#[test]
fn calls_allocate_nothing_once_their_thread_is_warm() {
    let [first, later] = in_task(&runtime(1), || [(); 2].map(|()| wave(1_000, HOUR).count_total));
    assert!(first > 0, "nothing was shared");
    assert_eq!(later, 0);
}

#[test]
fn a_burst_takes_bounded_memory_and_gives_it_back_when_the_timer_fires() {
    let runtime = runtime(1);
    // The only worker is blocked meanwhile, so no timer fires.
    let (burst, last) = in_task(&runtime, || (wave(20_000, ms(20)), Hung::start(ms(20))));
    assert!((72 << 10..74 << 10).contains(&burst.bytes_current), "{burst:?}");
    last.expect_timeout();

    let regrown = in_task(&runtime, || wave(20_000, ms(20)).bytes_current);
    assert_eq!(regrown, (4096 - 256) * (size_of::<Waker>() + 2) as i64);
}
