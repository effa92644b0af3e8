use std::future::pending;
use std::pin::pin;
use std::task::{Context, Waker};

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

fn wait_together(calls: usize) {
    let Some(others) = calls.checked_sub(1) else { return };
    let mut call = pin!(pending::<()>().timeout_total(HOUR));
    assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    wait_together(others);
}

#[test]
fn a_call_allocates_nothing_once_its_thread_is_warm() {
    let [first, later] = in_task(&runtime(1), || {
        [(); 2].map(|()| allocation_counter::measure(|| wait_together(200)).count_total)
    });
    assert!(first > 0, "nothing was shared");
    assert_eq!(later, 0);
}

#[test]
fn a_burst_takes_bounded_memory_and_gives_it_back() {
    let burst = in_task(&runtime(1), || {
        let mut calls: Vec<_> =
            (0..20_000).map(|_| Box::pin(pending::<()>().timeout_total(HOUR))).collect();
        let waiting = allocation_counter::measure(|| {
            for call in &mut calls {
                assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            }
        });
        let replace = || calls.iter_mut().for_each(|call| call.set(pending().timeout_total(HOUR)));
        (
            waiting.bytes_current,
            waiting.bytes_current + allocation_counter::measure(replace).bytes_current,
        )
    });
    let (taken, kept) = burst;
    assert!((64 << 10..66 << 10).contains(&taken), "{taken}");
    assert!(kept < 6 << 10, "{kept}");
}
