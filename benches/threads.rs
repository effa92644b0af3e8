//! Tasks on a two-thread runtime make calls that wait once, under an attempt limit, a retry and a
//! total. The peers are the same written by hand, with tokio's timeouts and with pingora-timeout's.

mod support;

use std::future::poll_fn;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use persevere::{prelude::*, schedule::immediate};
use support::{Contender, compare};
use tokio::runtime::{Builder, Runtime};

const CALLS: u32 = 20_000;
const RETRIES: u32 = 2;
const TOTAL: Duration = Duration::from_secs(120);

/// Lets every other task run once, as a call does that waits for its answer.
fn wait_once() -> impl Future<Output = Result<(), ()>> {
    let mut has_waited = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(black_box(Ok(())));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

async fn chain(limit: Duration) -> bool {
    let attempts = defer(wait_once).timeout_each(limit);
    attempts.retry_when(|_| true, immediate().retries(RETRIES)).timeout_total(TOTAL).await.is_ok()
}

macro_rules! by_hand {
    ($timeout:path) => {
        |limit| async move {
            let attempts = async {
                for _ in 0..=RETRIES {
                    if let Ok(Ok(())) = $timeout(limit, wait_once()).await {
                        return true;
                    }
                }
                false
            };
            $timeout(TOTAL, attempts).await.unwrap_or(false)
        }
    };
}

/// Each task takes its attempt limit from `limits`, in turn.
fn on_tasks<'a, F: Future<Output = bool> + Send + 'static>(
    name: &'a str,
    (runtime, tasks, limits): (&'a Runtime, u32, &'a [Duration]),
    call: fn(Duration) -> F,
) -> Contender<'a> {
    Contender::timed(name, move |calls| {
        let start = Instant::now();
        let spawn = |&limit| {
            runtime.spawn(async move {
                for _ in 0..calls / tasks {
                    assert!(call(limit).await);
                }
            })
        };
        let tasks: Vec<_> = limits.iter().cycle().take(tasks as usize).map(spawn).collect();
        runtime.block_on(futures::future::try_join_all(tasks)).unwrap();
        start.elapsed()
    })
}

fn row(title: &str, load: (&Runtime, u32, &[Duration])) {
    let peers = vec![
        on_tasks("tokio's timeouts", load, by_hand!(tokio::time::timeout)),
        on_tasks("pingora-timeout", load, by_hand!(pingora_timeout::timeout)),
    ];
    let floor =
        on_tasks("the call alone, with no limit", load, |_| async { wait_once().await.is_ok() });
    compare(title, CALLS, vec![on_tasks("persevere", load, chain), floor], peers);
}

fn main() {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
    let second = [Duration::from_secs(1)];
    row("200 tasks", (&runtime, 200, &second));
    row("One task", (&runtime, 1, &second));

    static POLLS: AtomicU32 = AtomicU32::new(0);
    const IDLE: u32 = 1_000;
    for _ in 0..IDLE {
        let idle = poll_fn(|_| {
            POLLS.fetch_add(1, Relaxed);
            Poll::<()>::Pending
        });
        runtime.spawn(idle.timeout_total(Duration::from_secs(3_600)));
    }
    let mixed = [2, 50, 1_000, 20_000].map(Duration::from_millis);
    row("200 tasks with limits from 2 ms to 20 s, beside idle calls", (&runtime, 200, &mixed));
    println!("  {IDLE} idle calls were woken {} times", POLLS.load(Relaxed) - IDLE);
}
