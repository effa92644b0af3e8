//! A server with a pool of workers and a queue without end. Half of the pool is away for a time.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep_until};

pub const PHASE: Duration = Duration::from_secs(30);
/// The workers in each phase.
pub const WORKERS: [usize; 3] = [20, 10, 20];
const MEAN_WORK_MS: u64 = 100;

/// The requests a second that this many workers can answer.
pub fn capacity(workers: usize) -> f64 {
    workers as f64 * 1000.0 / MEAN_WORK_MS as f64
}

pub struct Server {
    pub began: Instant,
    /// When each worker has finished the requests that it has been given.
    free_at: RefCell<[Instant; WORKERS[0]]>,
    rng: RefCell<Rng>,
}

impl Server {
    pub fn new(rng: Rng) -> Self {
        let began = Instant::now();
        Self { began, free_at: RefCell::new([began; WORKERS[0]]), rng: RefCell::new(rng) }
    }

    /// `None` once the run is over.
    pub fn phase_at(&self, time: Instant) -> Option<usize> {
        let phase = (time - self.began).div_duration_f64(PHASE) as usize;
        (phase < WORKERS.len()).then_some(phase)
    }

    /// The server works on a request even if its caller has gone, as most servers do.
    pub async fn request(&self) {
        let work = self.rng.borrow_mut().u64(MEAN_WORK_MS / 2..=MEAN_WORK_MS * 3 / 2);
        sleep_until(self.assign(Duration::from_millis(work))).await;
    }

    /// Gives the work to the worker who can start it first, and tells when it is done.
    fn assign(&self, work: Duration) -> Instant {
        let mut free_at = self.free_at.borrow_mut();
        let starts = free_at.iter().enumerate().map(|(worker, &free_at)| {
            let start = free_at.max(Instant::now());
            match self.phase_at(start) {
                Some(phase) if worker >= WORKERS[phase] => {
                    (self.began + PHASE * (phase as u32 + 1), worker)
                }
                _ => (start, worker),
            }
        });
        let (start, worker) = starts.min().expect("there are workers");
        free_at[worker] = start + work;
        start + work
    }
}
