//! A limit in real time. It has a thread of its own, because the runtime's timer is under test.

use std::{
    io::{self, Write},
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use super::lock;

/// How long a woken task may take to notice, before its thread counts as blocked.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Watchdog {
    limit: Duration,
    watch: Arc<Mutex<Watch>>,
    /// Dropping it ends the thread.
    _alive: mpsc::Sender<()>,
}

struct Watch {
    since: Instant,
    expired: bool,
    task: Option<Waker>,
}

impl Watchdog {
    /// `blocked` is printed if the watched task does not answer when the limit has passed.
    pub(super) fn start(limit: Duration, blocked: String) -> Self {
        let watch = Watch { since: Instant::now(), expired: false, task: None };
        let watch = Arc::new(Mutex::new(watch));
        let (alive, owner) = mpsc::channel();
        let watched = Arc::clone(&watch);
        let outlives = move |time| owner.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        thread::spawn(move || {
            loop {
                let mut watch = lock(&watched);
                let left = limit.saturating_sub(watch.since.elapsed());
                watch.expired = left.is_zero();
                let task = watch.task.clone();
                drop(watch);
                if left.is_zero() {
                    break task.into_iter().for_each(Waker::wake);
                } else if !outlives(left) {
                    return;
                }
            }
            if outlives(GRACE) {
                say_now(&blocked);
            }
        });
        Self { limit, watch, _alive: alive }
    }

    pub(super) fn limit(&self) -> Duration {
        self.limit
    }

    /// Whether the limit has passed. If not, `task` is woken when it does.
    pub(super) fn has_expired(&self, task: &Waker) -> bool {
        let mut watch = lock(&self.watch);
        if !watch.task.as_ref().is_some_and(|known| known.will_wake(task)) {
            watch.task = Some(task.clone());
        }
        watch.expired || watch.since.elapsed() >= self.limit
    }
}

/// Prints past the test harness, which shows what it captures only when a test ends.
pub(super) fn say_now(message: &str) {
    let _ = writeln!(io::stderr(), "\n{message}");
}
