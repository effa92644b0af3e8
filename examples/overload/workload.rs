//! Kinds of services and callers, for the test kit to simulate.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use persevere::testing::simulation::{Latency, Load, Server, ServerError, Simulation, elapsed};
use persevere::{Bulkhead, Error, prelude::*};
use tokio::time::sleep;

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
    /// It refuses it after this long.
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
    pub clients: u32,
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
    fn add(&mut self, result: &Result<(), Error<ServerError>>) {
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

impl Workload {
    pub fn run(self, seed: u64, bulkhead: impl Fn() -> Bulkhead) -> Tally {
        let (server, tally) = (self.server(), RefCell::new(Tally::default()));
        let request = || async {
            let answer = server.call().await;
            if let (Err(ServerError::Overloaded), WhenBusy::Sheds(after)) = (answer, self.when_busy)
            {
                sleep(after).await;
            }
            answer
        };
        let load = Load::open(self.demand / self.mean.as_secs_f64());
        let simulation = Simulation::new(load, self.length).seed(seed);
        simulation.clients(self.clients, bulkhead).run(async |bulkhead| {
            let counts = elapsed() >= self.length / 4;
            let result = defer(request).bulkhead(bulkhead).timeout_total(self.total).await;
            if counts {
                tally.borrow_mut().add(&result);
            }
            result
        });
        tally.take()
    }

    fn server(self) -> Server {
        let latency = Latency::from_fn(move |random| {
            let times = self.work.draw(&mut Rng::with_seed(random.to_bits()));
            Duration::from_millis((self.mean.as_millis() as f64 * times).round() as u64)
        });
        let server = Server::new(latency).errors(.., self.flaky);
        let server = server.workers(self.workers.unwrap_or(u32::MAX));
        if self.when_busy == WhenBusy::Queues { server } else { server.queue(0) }
    }
}
