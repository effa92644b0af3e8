//! The waker that a breaker lends to a call.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use futures::{FutureExt, task::AtomicWaker};
use persevere::breaker::{CircuitBreaker, Trip};
use persevere::{Policy, prelude::*};
use tokio::net::UdpSocket;

fn breaker() -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(1)).build()
}

#[derive(Default)]
struct Task(AtomicUsize);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_waker_that_a_call_leaves_behind_goes_on_waking_its_own_task() {
    let (breaker, tasks) = (breaker(), [(); 3].map(|()| Arc::<Task>::default()));
    let left = tasks.each_ref().map(|task| {
        let call = defer(|| poll_fn(|cx| Poll::Ready(Ok::<_, u16>(cx.waker().clone()))));
        let waker = Waker::from(task.clone());
        let polled =
            Box::pin(call.circuit_breaker(&breaker)).poll_unpin(&mut Context::from_waker(&waker));
        let Poll::Ready(Ok(left)) = polled else { panic!("it is ready at once") };
        left
    });
    [0, 2, 2].into_iter().for_each(|call| left[call].wake_by_ref());
    assert_eq!(tasks.each_ref().map(|task| task.0.load(Relaxed)), [1, 0, 2]);
}

#[test]
fn a_wake_up_during_the_last_poll_reaches_the_task() {
    let task = Arc::<Task>::default();
    let call = defer(|| {
        poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::Ready(Ok::<_, u16>(()))
        })
    });
    let (mut call, waker) = (Box::pin(call.circuit_breaker(&breaker())), task.clone().into());
    assert!(call.poll_unpin(&mut Context::from_waker(&waker)).is_ready());
    assert_eq!(task.0.load(Relaxed), 1);
}

#[test]
fn calls_that_leave_their_waker_in_a_pool_of_sockets_allocate_nothing_once_it_is_warm() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let sockets = [(); 8].map(|()| runtime.block_on(UdpSocket::bind("127.0.0.1:0")).unwrap());
    let policy = Policy::default().circuit_breaker(&breaker());
    let calls = |count| {
        runtime.block_on(async {
            for socket in sockets.iter().cycle().take(count) {
                // A pool checks that nothing has arrived on an idle connection.
                let check = || {
                    poll_fn(|cx| Poll::Ready(Ok::<_, u16>(socket.poll_recv_ready(cx).is_pending())))
                };
                assert_eq!(policy.run(check).await, Ok(true));
            }
        })
    };
    calls(100);
    assert_eq!(allocation_counter::measure(|| calls(1000)).count_total, 0);
}

#[test]
fn nor_do_calls_that_start_on_one_thread_and_end_on_another() {
    let (breaker, source) = (breaker(), AtomicWaker::new());
    let ((started, to_end), (ended, done)) = (mpsc::channel(), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(move || to_end.iter().map(drop).for_each(|()| ended.send(()).unwrap()));
        let start = |_| {
            let call = defer(|| {
                poll_fn(|cx| {
                    source.register(cx.waker());
                    Poll::<Result<(), u16>>::Pending
                })
            });
            let mut call = Box::pin(call.circuit_breaker(&breaker));
            let made =
                allocation_counter::measure(|| assert!((&mut call).now_or_never().is_none()));
            started.send(call).unwrap();
            done.recv().unwrap();
            made.count_total
        };
        let made: Vec<_> = (0..4000).map(start).collect();
        drop(started);
        // Tests on other threads may take a few of the spare wakers.
        let later: u64 = made[2000..].iter().sum();
        assert!(later < 1000, "{later}");
    });
}

#[test]
fn a_call_that_ends_without_a_wake_up_keeps_no_hold_on_its_task() {
    let (task, held) = (Arc::<Task>::default(), &Cell::new(None));
    let answer = |cx: &mut Context<'_>| match held.take() {
        Some(_) => Poll::Ready(Ok::<_, u16>(())),
        None => {
            held.set(Some(cx.waker().clone()));
            Poll::Pending
        }
    };
    let mut call = Box::pin(defer(|| poll_fn(answer)).circuit_breaker(&breaker()));
    let mut is_ready =
        || call.poll_unpin(&mut Context::from_waker(&task.clone().into())).is_ready();
    assert_eq!([is_ready(), is_ready()], [false, true]);
    drop(call);
    assert_eq!(Arc::strong_count(&task), 1);
}
