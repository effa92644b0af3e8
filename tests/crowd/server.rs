//! The simulated service, and its record of requests.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    rc::Rc,
    time::Duration,
};

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use crate::ms;

pub const PHASE: Duration = ms(30_000);
pub const RETRY_AFTER: Duration = ms(10_000);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Healthy,
    Slow,
    RateLimited,
    Down,
    Back,
}

impl Phase {
    pub const ALL: [Self; 5] =
        [Self::Healthy, Self::Slow, Self::RateLimited, Self::Down, Self::Back];

    pub fn at(time: Duration) -> Option<Self> {
        Self::ALL.get((time.as_secs() / PHASE.as_secs()) as usize).copied()
    }

    pub fn begins(self) -> Duration {
        PHASE * self as u32
    }
}

pub struct Server {
    pub began: Instant,
    rng: RefCell<Rng>,
    requests: RefCell<Vec<Duration>>,
    /// A tenth of a second, and how many requests it has admitted.
    admitted: Cell<(u128, u32)>,
    early_returns: Cell<u32>,
    /// Each running request holds a clone.
    running: Rc<()>,
    pub most_at_once: Cell<usize>,
}

impl Server {
    pub fn new(seed: u64) -> Self {
        Self {
            began: Instant::now(),
            rng: RefCell::new(Rng::with_seed(seed)),
            requests: RefCell::default(),
            admitted: Cell::default(),
            early_returns: Cell::default(),
            running: Rc::default(),
            most_at_once: Cell::default(),
        }
    }

    /// Fails with an HTTP status. `not_before` is when this call was last told to come back.
    pub async fn request(&self, not_before: &Cell<Duration>) -> Result<(), u16> {
        let now = self.began.elapsed();
        self.requests.borrow_mut().push(now);
        self.early_returns.update(|count| count + u32::from(now < not_before.get()));
        let running = self.running.clone();
        self.most_at_once.update(|most| most.max(Rc::strong_count(&running) - 1));
        let random = self.rng.borrow_mut().u64(0..40);
        match Phase::at(now) {
            Some(Phase::Down) if random.is_multiple_of(2) => pending().await,
            Some(Phase::Down) => return Err(503),
            Some(Phase::RateLimited) if !self.admits(now) => {
                not_before.set(now + RETRY_AFTER);
                return Err(429);
            }
            Some(Phase::Slow) => sleep(ms(400 + random * 10)).await,
            _ => sleep(ms(20 + random)).await,
        }
        Ok(())
    }

    fn admits(&self, now: Duration) -> bool {
        let (tenth, (last, count)) = (now.as_millis() / 100, self.admitted.get());
        self.admitted.set((tenth, if tenth == last { count + 1 } else { 1 }));
        self.admitted.get().1 <= 10
    }

    pub fn requests_in(&self, phase: Phase) -> usize {
        self.requests.borrow().iter().filter(|&&at| Phase::at(at) == Some(phase)).count()
    }

    /// The most requests in any stretch of this length.
    pub fn busiest(&self, length: Duration) -> usize {
        let requests = self.requests.borrow();
        let from =
            |(index, &at): (usize, _)| requests[index..].partition_point(|&it| it < at + length);
        requests.iter().enumerate().map(from).max().unwrap_or(0)
    }

    pub fn early_returns(&self) -> u32 {
        self.early_returns.get()
    }
}
