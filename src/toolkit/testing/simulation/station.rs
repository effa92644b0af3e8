//! A server's state in one run, and its decision about each request that arrives.

use std::{sync::Arc, time::Duration};

use super::{
    error::ServerError,
    pace::{Pace, Period},
    pool::Pool,
    random::Random,
    record::Trouble,
};

/// The settings of a server that decide which requests it takes, and when it is done with them.
#[derive(Debug, Clone, Default)]
pub(super) struct Rules {
    pub(super) workers: Option<u32>,
    pub(super) queue: Option<u32>,
    pub(super) outages: Vec<Period>,
    pub(super) pace: Pace,
    pub(super) errors: Vec<(Period, f64)>,
    pub(super) lost_workers: Vec<(Period, u32)>,
    pub(super) rate_limits: Vec<RateLimit>,
    pub(super) ban: Duration,
    /// All the faults above, as the report names them.
    pub(super) troubles: Vec<Trouble>,
}

#[derive(Debug, Clone)]
pub(super) struct RateLimit {
    pub(super) period: Period,
    pub(super) requests: u32,
    pub(super) per: Duration,
}

/// What a rate limit has admitted since it last started again.
#[derive(Clone, Copy, Default)]
struct Window {
    ends: Duration,
    admitted: u32,
}

pub(super) struct Station {
    pub(super) rules: Arc<Rules>,
    pub(super) pool: Pool,
    pub(super) requests: Vec<Duration>,
    random: Random,
    windows: Vec<Window>,
    banned_until: Duration,
}

/// A request that the server has taken.
pub(super) struct Admitted {
    pub(super) ticket: u64,
    pub(super) fails: bool,
    pub(super) random: Random,
}

impl Station {
    pub(super) fn new(rules: Arc<Rules>, random: Random) -> Self {
        let windows = vec![Window::default(); rules.rate_limits.len()];
        let (pool, requests) = Default::default();
        Self { rules, pool, requests, random, windows, banned_until: Duration::ZERO }
    }

    pub(super) fn admit(&mut self, now: Duration) -> Result<Admitted, ServerError> {
        self.requests.push(now);
        if self.rules.outages.iter().any(|outage| outage.contains(&now)) {
            return Err(ServerError::Down);
        }
        if let Some(until) = self.limited_until(now) {
            return Err(ServerError::RateLimited(until - now));
        }
        let ticket = self.pool.join();
        self.grant(now, now);
        if self.rules.queue.is_some_and(|most| self.pool.waiting() > most as usize) {
            self.pool.leave(ticket);
            return Err(ServerError::Overloaded);
        }
        let mut random = self.random.fork();
        let mut errors = self.rules.errors.iter();
        let fails = errors.any(|(period, share)| period.contains(&now) && random.share() < *share);
        Ok(Admitted { ticket, fails, random })
    }

    /// Puts idle workers to work. They count as busy `from` a time, which may be just before `now`.
    pub(super) fn grant(&mut self, now: Duration, from: Duration) {
        let lost = self.rules.lost_workers.iter().filter(|(period, _)| period.contains(&now));
        let all = self.rules.workers.unwrap_or(u32::MAX);
        self.pool.grant(lost.fold(all, |left, (_, lost)| left.saturating_sub(*lost)), from);
    }

    /// Counts a request against every rate limit, or else against none.
    fn limited_until(&mut self, now: Duration) -> Option<Duration> {
        if now < self.banned_until {
            return Some(self.banned_until);
        }
        let mut full_until = None;
        for (limit, window) in self.rules.rate_limits.iter().zip(&mut self.windows) {
            if !limit.period.contains(&now) {
                continue;
            }
            if now >= window.ends {
                let gone = (now - limit.period.start).as_nanos() % limit.per.as_nanos();
                let ends = (now - Duration::from_nanos(gone as u64)).saturating_add(limit.per);
                *window = Window { ends: ends.min(limit.period.end), admitted: 0 };
            }
            if window.admitted >= limit.requests {
                full_until = full_until.max(Some(window.ends));
            }
        }
        let Some(full_until) = full_until else {
            self.windows.iter_mut().for_each(|it| it.admitted = it.admitted.saturating_add(1));
            return None;
        };
        self.banned_until = full_until.max(now.saturating_add(self.rules.ban));
        Some(self.banned_until)
    }
}
