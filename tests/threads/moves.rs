//! No wake-up is lost, wherever a chain goes and whatever becomes of its thread or its runtime.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Barrier, Once, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use persevere::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, block_in_place, yield_now};

use crate::support::*;

/// Blocks the only worker of `runtime` until the sender is dropped.
fn block(runtime: &Runtime) -> mpsc::Sender<()> {
    let ((release, released), (blocked, is_blocked)) = (mpsc::channel(), mpsc::channel());
    runtime.spawn(async move { (blocked.send(()), released.recv()) });
    is_blocked.recv().unwrap();
    release
}

/// Runs `work` in a task on the calling thread, which is none of the runtime's own.
fn in_local_task<T: 'static>(runtime: &Runtime, work: impl FnOnce() -> T + 'static) -> T {
    let tasks = LocalSet::new();
    tasks.block_on(runtime, tasks.spawn_local(async { work() })).unwrap()
}

#[test]
fn only_the_latest_waker_is_needed_and_no_runtime_around_the_later_polls() {
    let runtime = runtime(1);
    for mut call in in_task(&runtime, || [ms(300), ms(400)].map(Hung::start)) {
        if call.poll().is_pending() {
            call.expect_timeout();
        }
    }
}

#[test]
fn a_chain_keeps_to_its_first_runtime_when_it_moves_to_one_with_no_timer() {
    let (first, second) = (runtime(1), Builder::new_current_thread().build().unwrap());
    let calls = in_task(&first, || [ms(16), ms(60)].map(Hung::start));
    in_task(&second, || calls.map(Hung::expect_timeout));
}

#[test]
fn a_chain_goes_on_in_another_runtime_when_its_first_shuts_down() {
    let (first, second) = (runtime(1), runtime(1));
    let (call, long) = in_task(&first, || (Hung::start(ms(300)), Hung::start(HOUR)));
    drop(first);

    let _context = second.enter();
    call.expect_timeout();
    long.wait_for_wake_up();
    assert!({ long }.poll().is_pending());
}

#[test]
fn a_chain_outlives_the_thread_whose_timer_it_shared() {
    let runtime = runtime(1);
    let start = || in_local_task(&runtime, || [ms(300), HOUR].map(Hung::start));
    let [call, long] = thread::scope(|scope| scope.spawn(start).join().unwrap());
    // A waker must not run in a thread's destructors, where it may find its own state gone.
    assert!(!long.is_woken());
    call.expect_timeout();
}

#[test]
fn a_thread_keeps_the_handle_of_one_runtime_at_most() {
    let held = Arc::new(());
    for limit in [5, 500, 50_000] {
        let held = held.clone();
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).enable_time().on_thread_start(move || drop(held.clone()));
        drop(in_local_task(&builder.build().unwrap(), move || Hung::start(ms(limit))));
    }
    assert_eq!(Arc::strong_count(&held), 2);
}

/// Holds up the runtime's driver, and so the timers that it has not got to, until it is let go.
struct SlowWaker(Barrier, Once);

impl Wake for SlowWaker {
    fn wake(self: Arc<Self>) {
        self.1.call_once(|| _ = (self.0.wait(), self.0.wait()));
    }
}

#[test]
fn an_inner_chain_meets_a_propagated_deadline_before_the_outer_one_drops_it() {
    let (runtime, slow) = (runtime(1), Arc::new(SlowWaker(Barrier::new(2), Once::new())));
    let waker = Waker::from(slow.clone());
    let mut outer = in_task(&runtime, move || {
        // The inner chain starts so much later that its limit is in another class.
        let inner = async {
            yield_once().await;
            pending::<()>().timeout_total(HOUR).await.is_err()
        };
        let mut outer = Box::pin(inner.timeout_total(ms(4_200)).propagate_deadline());
        for _ in 0..2 {
            assert!(outer.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            thread::sleep(ms(110));
        }
        outer
    });
    slow.0.wait();
    let polled = outer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    slow.0.wait();
    assert_eq!(polled, Poll::Ready(Ok(true)));
}

/// Unlike tokio's, it wakes nothing.
fn yield_once() -> impl Future<Output = ()> {
    let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
    poll_fn(move |_| polls.next().unwrap())
}

#[test]
fn a_blocked_worker_does_not_hold_up_the_chains_that_share_its_timer() {
    let runtime = runtime(2);
    // tokio itself fires no timer while one worker blocks and the other sleeps without its driver.
    runtime.spawn(async {
        loop {
            yield_now().await;
        }
    });
    in_task(&runtime, || Hung::start(ms(20)).expect_timeout());
}

#[test]
fn a_chain_never_waits_for_the_timer_of_another_runtime() {
    let (stalled, healthy) = (runtime(1), runtime(1));
    let _blocked = block(&stalled);
    let _waiting = in_local_task(&stalled, || Hung::start(ms(20)));
    in_local_task(&healthy, || Hung::start(ms(30))).expect_timeout();
}

#[test]
fn a_thread_shares_again_in_the_runtime_that_follows_one_that_has_ended() {
    drop(in_local_task(&runtime(1), || Hung::start(ms(1_024))));
    let second = runtime(1);
    let [long, short] = in_local_task(&second, || [ms(4_095), ms(1_024)].map(Hung::start));
    short.expect_timeout();
    assert!(long.is_woken());
}

#[test]
fn paused_time_is_exact_in_a_runtime_nested_in_a_worker() {
    let elapsed = in_task(&runtime(1), || {
        let _sharing = Hung::start(HOUR);
        block_in_place(|| {
            let paused =
                Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            let call = paused.spawn(pending::<()>().timeout_total(2 * HOUR));
            paused.block_on(call.timeout_total(3 * HOUR)).unwrap().unwrap_err().elapsed()
        })
    });
    assert_eq!(elapsed, 2 * HOUR);
}
