//! A service that goes through five phases, and what its callers saw of it.

use std::{cell::Cell, future::pending, ops::Range, rc::Rc, time::Duration};

use persevere::testing::simulation::{Latency, Report, Server, ServerError, elapsed};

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

    pub fn time(self) -> Range<Duration> {
        PHASE * self as u32..PHASE * (self as u32 + 1)
    }
}

pub struct Service {
    usual: Server,
    slow: Server,
    /// Each request that is awaited holds a clone.
    awaited: Rc<()>,
    pub most_at_once: Cell<usize>,
    /// The requests that came before the wait was over that their call had been told.
    pub early_returns: Cell<u32>,
}

impl Service {
    pub fn new() -> Self {
        let usual = Server::new(Latency::uniform(ms(20)..=ms(59)))
            .rate_limit(Phase::RateLimited.time(), 10, ms(100))
            .outage(Phase::Down.time());
        let slow = Server::new(Latency::uniform(ms(400)..=ms(790)));
        let (awaited, most_at_once, early_returns) = Default::default();
        Self { usual, slow, awaited, most_at_once, early_returns }
    }

    /// `not_before` is when this call was last told to come back.
    pub async fn request(
        &self,
        not_before: &Cell<Duration>,
        hangs_if_down: bool,
    ) -> Result<(), ServerError> {
        let (now, awaited) = (elapsed(), self.awaited.clone());
        self.early_returns.update(|count| count + u32::from(now < not_before.get()));
        self.most_at_once.update(|most| most.max(Rc::strong_count(&awaited) - 1));
        let server = if Phase::Slow.time().contains(&now) { &self.slow } else { &self.usual };
        let answer = server.call().await;
        match answer {
            Err(ServerError::Down) if hangs_if_down => pending().await,
            Err(ServerError::RateLimited(_)) => not_before.set(now + RETRY_AFTER),
            _ => {}
        }
        answer
    }

    pub fn requests(&self, report: &Report) -> Vec<Duration> {
        let mut requests = [report.requests(&self.usual), report.requests(&self.slow)].concat();
        requests.sort();
        requests
    }
}
