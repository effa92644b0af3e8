//! Simulated services and their callers, in virtual time.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use persevere::{Bulkhead, Error, prelude::*};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep_until};

/// How the time that a request takes is spread around its mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    Even,
    /// Up to this share more or less.
    Uniform(f64),
    Exponential,
    /// Log-normal with a sigma of 1, so that one in a hundred takes six times the mean.
    HeavyTailed,
    /// One in ten takes 250 times as long as the others.
    TwoKinds,
}

/// What a server does with a request when every worker is busy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WhenBusy {
    /// It works on it later, even if the caller has gone by then.
    Queues,
    /// It answers 429 after this long.
    Sheds(Duration),
}

#[derive(Debug, Clone, Copy)]
pub struct Workload {
    /// `None` is as many as it takes.
    pub workers: Option<u32>,
    pub when_busy: WhenBusy,
    pub work: Work,
    pub mean: Duration,
    /// The share of requests that fail whatever the load.
    pub flaky: f64,
    /// Calls arrive at random, this many in the time of one mean request.
    pub demand: f64,
    pub total: Duration,
    /// Each has a bulkhead of its own, and an equal share of the calls.
    pub clients: usize,
    pub length: Duration,
}

/// The calls that arrived after the first quarter of a run.
#[derive(Debug, Default)]
pub struct Tally {
    pub calls: u32,
    pub answered: u32,
    /// Those that a bulkhead refused within a timer tick of their coming.
    pub refused_at_once: u32,
    /// Those that started, and were cut short by their total.
    pub cut: u32,
}

impl Tally {
    fn add(&mut self, result: Result<(), Error<u16>>) {
        self.calls += 1;
        match result {
            Ok(()) => self.answered += 1,
            Err(error) if error.is_timeout() => self.cut += error.attempts(),
            Err(error) => {
                self.refused_at_once +=
                    u32::from(error.is_rejected() && error.elapsed() <= Duration::from_millis(1));
            }
        }
    }
}

impl Work {
    /// As a multiple of the mean.
    pub fn draw(self, rng: &mut Rng) -> f64 {
        match self {
            Self::Even => 1.0,
            Self::Uniform(spread) => 1.0 + spread * (2.0 * rng.f64() - 1.0),
            Self::Exponential => -(1.0 - rng.f64()).ln(),
            Self::HeavyTailed => {
                let radius = (2.0 * Self::Exponential.draw(rng)).sqrt();
                (radius * (std::f64::consts::TAU * rng.f64()).cos() - 0.5).exp()
            }
            Self::TwoKinds => (if rng.u8(..10) == 0 { 500.0 } else { 2.0 }) / 51.8,
        }
    }
}

struct Server {
    load: Workload,
    rng: RefCell<Rng>,
    /// When each worker has finished the requests that it has been given.
    free_at: RefCell<BinaryHeap<Reverse<Instant>>>,
}

impl Server {
    async fn request(&self) -> Result<(), u16> {
        let (done, answer) = self.accept();
        sleep_until(done).await;
        answer
    }

    fn accept(&self) -> (Instant, Result<(), u16>) {
        let (now, rng, mut free_at) =
            (Instant::now(), &mut *self.rng.borrow_mut(), self.free_at.borrow_mut());
        let millis = self.load.mean.as_millis() as f64 * self.load.work.draw(rng);
        let work = Duration::from_millis(millis.round() as u64);
        let answer = if rng.f64() < self.load.flaky { Err(500) } else { Ok(()) };
        let Some(mut worker) = free_at.peek_mut() else { return (now + work, answer) };
        match self.load.when_busy {
            WhenBusy::Sheds(after) if worker.0 > now => (now + after, Err(429)),
            _ => {
                worker.0 = worker.0.max(now) + work;
                (worker.0, answer)
            }
        }
    }
}

impl Workload {
    pub async fn run(self, seed: u64, bulkhead: impl Fn() -> Bulkhead) -> Tally {
        let (mut rng, began) = (Rng::with_seed(seed), Instant::now());
        let free_at =
            RefCell::new((0..self.workers.unwrap_or(0)).map(|_| Reverse(began)).collect());
        let server = Rc::new(Server { load: self, rng: RefCell::new(rng.fork()), free_at });
        let bulkheads = Vec::from_iter((0..self.clients).map(|_| bulkhead()));
        let tally = Rc::new(RefCell::new(Tally::default()));
        let arrivals = async {
            let mut arrival = began;
            while arrival < began + self.length {
                if arrival > Instant::now() {
                    sleep_until(arrival).await;
                }
                let bulkhead = bulkheads[rng.usize(..self.clients)].clone();
                let (server, tally) = (server.clone(), tally.clone());
                let counts = arrival >= began + self.length / 4;
                spawn_local(async move {
                    let call = defer(|| server.request()).bulkhead(&bulkhead);
                    let result = call.timeout_total(self.total).await;
                    if counts {
                        tally.borrow_mut().add(result);
                    }
                });
                arrival += self.mean.mul_f64(Work::Exponential.draw(&mut rng) / self.demand);
            }
            sleep_until(arrival + self.total * 2).await;
        };
        LocalSet::new().run_until(arrivals).await;
        tally.take()
    }
}
