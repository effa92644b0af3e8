//! The cost of one call or item, beside a hand-written loop and the other libraries.
//!
//! Every contender applies an attempt limit, two retries and a total to the same tiny future. They
//! are polled by hand, so that no scheduler is in the figures.

mod peers;
#[path = "../support/mod.rs"]
mod support;

use std::{
    hint::black_box,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::Stream;
use persevere::{
    Policy,
    prelude::*,
    schedule::{Backoff, exponential, immediate},
};
use support::{Contender, compare};

const ATTEMPT: Duration = Duration::from_secs(3);
const TOTAL: Duration = Duration::from_secs(8);
const RETRIES: u32 = 2;
const CALLS_A_ROUND: u32 = 5_000;

type Outcome = Result<u32, u32>;

/// What the operation does in one call.
#[derive(Clone, Copy)]
struct Work {
    failures: u8,
    pending: bool,
}

impl Work {
    fn attempt(&mut self) -> Tiny {
        let fails = self.failures > 0;
        self.failures -= u8::from(fails);
        black_box(Tiny { fails, pending: self.pending })
    }
}

struct Tiny {
    fails: bool,
    pending: bool,
}

impl Future for Tiny {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Outcome> {
        match (mem::take(&mut self.pending), self.fails) {
            (true, _) => Poll::Pending,
            (false, true) => Poll::Ready(Err(503)),
            (false, false) => Poll::Ready(Ok(1)),
        }
    }
}

fn ours(
    mut work: Work,
    schedule: Backoff,
) -> impl Future<Output = Result<u32, persevere::Error<u32>>> {
    defer(move || work.attempt())
        .timeout_each(ATTEMPT)
        .retry_when(|_| true, schedule.retries(RETRIES))
        .timeout_total(TOTAL)
}

fn under(
    policy: &Policy,
    mut work: Work,
) -> impl Future<Output = Result<u32, persevere::Error<u32>>> + use<> {
    policy.run(move || work.attempt())
}

/// Counts references as a task's waker does, so that registering it has its real price.
struct Task;

impl Wake for Task {
    fn wake(self: Arc<Self>) {}
}

fn calls<'a, E, F>(
    name: &'a str,
    waker: &'a Waker,
    mut call: impl FnMut() -> F + 'a,
) -> Contender<'a>
where
    F: Future<Output = Result<u32, E>>,
{
    Contender::new(name, move || {
        // Through `black_box`, so that the future is really built, as it is inside a task.
        let mut call = pin!(call());
        loop {
            match black_box(call.as_mut()).poll(&mut Context::from_waker(waker)) {
                Poll::Pending => {}
                Poll::Ready(Ok(value)) => return value,
                Poll::Ready(Err(_)) => panic!("{name} failed"),
            }
        }
    })
}

fn compare_calls(title: &str, work: Work, schedule: impl Fn() -> Backoff, waker: &Waker) {
    let mut tower = peers::tower_stack();
    let chain = calls("persevere", waker, || ours(work, schedule()));
    let policy = Policy::new(TOTAL).attempt_timeout(ATTEMPT).retries(RETRIES);
    // A budget would rightly stop a stream of calls that each fail twice.
    let policy = if work.failures == 0 { policy } else { policy.schedule(schedule()).no_budget() };
    let run = calls("Policy::run", waker, || under(black_box(&policy), work));
    let reloaded = Policy::default();
    reloaded.reload(policy.clone()).unwrap();
    let rerun = calls("Policy::run, after a reload", waker, || under(black_box(&reloaded), work));
    let mut peers = vec![
        calls("hand-written loop", waker, || peers::by_hand(work)),
        calls("tower", waker, || tower::Service::call(&mut tower, work)),
        calls("backon", waker, || peers::backon(work)),
    ];
    // Each of its retries sleeps a timer tick, which would only measure the timer.
    if work.failures == 0 {
        peers.push(calls("tokio-retry", waker, || peers::tokio_retry(work)));
    }
    compare(title, CALLS_A_ROUND, vec![chain, run, rerun], peers);
}

fn items<'a, E>(
    name: &'a str,
    waker: &'a Waker,
    stream: impl Stream<Item = Result<u32, E>> + 'a,
) -> Contender<'a> {
    let mut stream = Box::pin(stream);
    Contender::new(name, move || {
        loop {
            match black_box(stream.as_mut()).poll_next(&mut Context::from_waker(waker)) {
                Poll::Pending => {}
                Poll::Ready(Some(Ok(item))) => return item,
                Poll::Ready(_) => panic!("{name} failed or ended"),
            }
        }
    })
}

/// [`items`] for a consumer that passes each whole `Result` on, as `next()` and most combinators do.
fn whole_items<'a>(name: &'a str, waker: &'a Waker, stream: impl Stream + 'a) -> Contender<'a> {
    let mut stream = Box::pin(stream);
    Contender::new(name, move || {
        match black_box(stream.as_mut()).poll_next(&mut Context::from_waker(waker)) {
            Poll::Ready(Some(result)) => result,
            _ => panic!("{name} had no item"),
        }
    })
}

fn source(pending: bool) -> impl Stream<Item = u32> {
    let mut waited = false;
    futures::stream::poll_fn(move |_| {
        waited = pending && !waited;
        if waited { Poll::Pending } else { Poll::Ready(Some(black_box(1))) }
    })
}

fn compare_whole_items(title: &str, waker: &Waker) {
    let chain = whole_items("persevere", waker, source(false).timeout_each(TOTAL));
    let peer = tokio_stream::StreamExt::timeout(source(false), TOTAL);
    compare(title, CALLS_A_ROUND, vec![chain], vec![whole_items("tokio-stream", waker, peer)]);
}

fn compare_items(title: &str, pending: bool, waker: &Waker) {
    let source = || source(pending);
    let chain = items("persevere", waker, source().timeout_each(TOTAL));
    let peer = items("tokio-stream", waker, tokio_stream::StreamExt::timeout(source(), TOTAL));
    compare(title, CALLS_A_ROUND, vec![chain], vec![peer]);
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _context = runtime.enter();
    let waker = Waker::from(Arc::new(Task));
    let backoff = || exponential(Duration::from_millis(100));
    let ready = Work { failures: 0, pending: false };

    compare_calls("Ready at once", ready, backoff, &waker);
    compare_calls("Pending once", Work { pending: true, ..ready }, backoff, &waker);
    compare_calls(
        "Two instant failures, zero wait, then success",
        Work { failures: 2, ..ready },
        immediate,
        &waker,
    );
    compare_items("A ready stream item", false, &waker);
    compare_whole_items("A ready stream item, moved as a whole `Result`", &waker);
    compare_items("A stream item that is pending once", true, &waker);

    let clock = Contender::new("reading the clock", tokio::time::Instant::now);
    let timer = Contender::new("reading it, arming a timer and dropping it", || {
        pin!(tokio::time::sleep(ATTEMPT)).poll(&mut Context::from_waker(&waker))
    });
    compare("The floor", CALLS_A_ROUND, vec![timer], vec![clock]);

    println!("\nBytes");
    for (name, bytes) in [
        ("persevere, with an exponential schedule", size_of_val(&ours(ready, backoff()))),
        ("Policy::run", size_of_val(&under(&Policy::default(), ready))),
        ("hand-written loop", size_of_val(&peers::by_hand(ready))),
        ("tower", size_of_val(&tower::Service::call(&mut peers::tower_stack(), ready))),
        ("backon", size_of_val(&peers::backon(ready))),
        ("tokio-retry", size_of_val(&peers::tokio_retry(ready))),
    ] {
        println!("  {name:<44} {bytes:>9}");
    }
}
