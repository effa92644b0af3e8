//! The callers who wait for a permit, and which of them have too little time to be given one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::builder::BulkheadBuilder;
use crate::base::saturate;
use crate::guard::durations::Durations;

pub(super) struct Queue {
    last_ticket: u64,
    /// By ticket. One that is neither here nor in `refused` has been given a permit.
    waiters: BTreeMap<u64, Waiter>,
    refused: BTreeSet<u64>,
    pub(super) durations: Durations,
    /// Set from a waiter that ran short of time until the queue is gone.
    is_overloaded: bool,
    /// The latest newcomer that did not have the time to wait.
    turned_away: Option<Time>,
}

struct Waiter {
    waker: Waker,
    time: Option<Time>,
}

/// The time of a caller who has a deadline.
#[derive(Clone, Copy)]
pub(super) struct Time {
    pub(super) asked: Instant,
    pub(super) deadline: Instant,
}

pub(super) enum Standing {
    /// With a waker to drop. That can drop a task, and so a waiter, and must be outside the lock.
    Waiting {
        _stale: Waker,
    },
    Served,
    Refused,
}

impl Time {
    fn whole(self) -> Duration {
        self.deadline.duration_since(self.asked)
    }
}

impl Queue {
    pub(super) fn new() -> Self {
        Self {
            last_ticket: 0,
            waiters: BTreeMap::new(),
            refused: BTreeSet::new(),
            durations: Durations::new(Duration::ZERO),
            is_overloaded: false,
            turned_away: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Whether a newcomer can wait its turn and still finish.
    ///
    /// It has the benefit of every doubt until the queue has proved too long for somebody.
    pub(super) fn has_time_for(
        &mut self,
        time: Time,
        limit: u32,
        settings: &BulkheadBuilder,
    ) -> bool {
        // A `max_wait` is the user's own answer to a long queue.
        if settings.longest_wait() < time.whole() {
            return true;
        }
        let estimate = self.durations.estimate(time.asked);
        let (mean, permits, needed) = if self.is_overloaded && !self.is_empty() {
            (estimate.mean, limit, estimate.needed(time.whole()))
        } else {
            (estimate.least_mean, settings.highest_limit(), estimate.shortest)
        };
        let wait = mean.saturating_mul(saturate(self.len())) / permits;
        let has_time = wait.saturating_add(needed) <= time.whole();
        if !has_time {
            self.turned_away = Some(time);
        }
        has_time
    }

    pub(super) fn join(&mut self, waker: Waker, time: Option<Time>) -> u64 {
        if self.is_empty() {
            (self.is_overloaded, self.turned_away) = (false, None);
        }
        self.last_ticket += 1;
        self.waiters.insert(self.last_ticket, Waiter { waker, time });
        self.last_ticket
    }

    /// A waiter that is still waiting is woken through `waker` from now on.
    pub(super) fn poll(&mut self, ticket: u64, waker: &Waker) -> Standing {
        match self.waiters.get_mut(&ticket) {
            Some(waiter) => {
                Standing::Waiting { _stale: mem::replace(&mut waiter.waker, waker.clone()) }
            }
            None => self.leave(ticket),
        }
    }

    pub(super) fn leave(&mut self, ticket: u64) -> Standing {
        match self.waiters.remove(&ticket) {
            Some(waiter) => Standing::Waiting { _stale: waiter.waker },
            None if self.refused.remove(&ticket) => Standing::Refused,
            None => Standing::Served,
        }
    }

    /// Takes the first waiter out, and says whether it is to have the permit that is free.
    pub(super) fn pop(&mut self) -> Option<(Waker, bool)> {
        let (ticket, Waiter { waker, time }) = self.waiters.pop_first()?;
        let is_refused = time.is_some_and(|time| self.is_too_late(time));
        if is_refused {
            self.refused.insert(ticket);
            self.is_overloaded = true;
        }
        Some((waker, !is_refused))
    }

    /// A caller who may yet finish gives way only if another has clearly more time to do so.
    fn is_too_late(&self, time: Time) -> bool {
        let now = Instant::now();
        let (left, estimate) = (time.deadline.duration_since(now), self.durations.estimate(now));
        let has_more =
            |other: Time| other.deadline.duration_since(time.deadline) > time.whole() / 10;
        let newest = self.waiters.last_key_value();
        let gives_way = newest.is_some_and(|(_, newest)| newest.time.is_none_or(has_more))
            || self.turned_away.is_some_and(has_more);
        left < if gives_way { estimate.needed(time.whole()) } else { estimate.shortest }
    }
}
