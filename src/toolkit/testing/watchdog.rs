//! A limit in real time. It has a thread of its own, because the runtime's timer is under test.

use std::{
    io::{self, Write},
    panic::Location,
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use crate::base::lock;

/// How long a woken task may take to notice, before its thread counts as blocked.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Watchdog {
    watch: Arc<Mutex<Watch>>,
    /// Dropping it ends the thread.
    _alive: mpsc::Sender<()>,
}

struct Watch {
    limit: Duration,
    since: Instant,
    task: Waker,
}

impl Watch {
    fn left(&self) -> Duration {
        self.limit.saturating_sub(self.since.elapsed())
    }
}

impl Watchdog {
    pub(super) fn start(limit: Duration, test: &'static Location<'static>) -> Self {
        let watch = Watch { limit, since: Instant::now(), task: Waker::noop().clone() };
        let watch = Arc::new(Mutex::new(watch));
        let (alive, owner) = mpsc::channel();
        let watched = Arc::clone(&watch);
        thread::spawn(move || {
            let outlives = |time| owner.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let left = || lock(&watched).left();
            while !left().is_zero() {
                if !outlives(left()) {
                    return;
                }
            }
            let task = lock(&watched).task.clone();
            task.wake();
            if outlives(GRACE) {
                print_uncaptured(&format!(
                    "the test at {test} is past its real-time limit of {limit:?} and cannot stop: \
                     something blocks its thread"
                ));
            }
        });
        Self { watch, _alive: alive }
    }

    pub(super) fn limit(&self) -> Duration {
        lock(&self.watch).limit
    }

    /// Counts from now, unless the limit has passed: the thread then watches no more.
    pub(super) fn restart(&self) {
        let mut watch = lock(&self.watch);
        if !watch.left().is_zero() {
            watch.since = Instant::now();
        }
    }

    /// Whether the limit has passed. If not, `task` is woken when it does.
    pub(super) fn has_expired(&self, task: &Waker) -> bool {
        let mut watch = lock(&self.watch);
        watch.task.clone_from(task);
        watch.left().is_zero()
    }
}

/// Bypasses the test harness's capture, which shows output only when a test ends.
pub(super) fn print_uncaptured(message: &str) {
    let _ = writeln!(io::stderr(), "\n{message}");
}
