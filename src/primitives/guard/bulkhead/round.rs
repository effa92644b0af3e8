//! What an adaptive bulkhead measures between two changes of its limit.

use std::time::Duration;

use super::losses::Losses;
use crate::base::Span;
use crate::guard::durations::End;

/// How things stood when an attempt started.
#[derive(Debug, Clone, Copy)]
pub(super) struct Start {
    pub(super) round: u64,
    pub(super) in_use: u32,
}

/// The attempts that end under one limit.
#[derive(Default)]
pub(super) struct Round {
    pub(super) number: u64,
    pub(super) losses: Losses,
    pub(super) most_in_use: f64,
    /// How many of them also started under this limit.
    own: f64,
    /// The answers, with the sums of the logarithms of their latencies and of the squares of those.
    /// On that scale a few very slow calls do not hide what happens to all the others.
    answers: f64,
    sum: f64,
    squares: f64,
    /// The sum of the logarithms of how many attempts were running when each of them started.
    load: f64,
}

/// The latency with a number of attempts running.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub(super) in_use: f64,
    /// Whether that was the whole limit.
    pub(super) is_full: bool,
    /// The means of the logarithms. A call's latency follows from the load at its start.
    pub(super) load: f64,
    pub(super) latency: f64,
    /// The variance of the logarithms of the latencies, and how many there were.
    variance: f64,
    answers: f64,
}

impl Level {
    /// Whether latency is lower by at least a quarter of what the number of attempts is.
    pub(super) fn is_quicker_than(self, other: Self) -> bool {
        other.latency - self.latency > (other.load - self.load).max(0.0) / 4.0
    }

    /// The standard error of the difference between two latencies.
    ///
    /// A round that happened to have no slow call only seems exact, so the larger variance counts.
    pub(super) fn error_beside(self, other: Self) -> f64 {
        let weight = 1.0 / (self.answers - 1.0) + 1.0 / (other.answers - 1.0);
        (self.variance.max(other.variance) * weight).sqrt()
    }
}

impl Round {
    pub(super) fn next(&self) -> Self {
        Self { number: self.number + 1, ..Self::default() }
    }

    pub(super) fn add(&mut self, start: Start, took: Duration, end: End, in_use: u32) {
        let latency = (end == End::Answered).then_some(took);
        let errors = (end == End::Overloaded).into();
        self.losses += Losses { ended: 1.0, lost: latency.is_none().into(), errors };
        self.most_in_use = self.most_in_use.max(in_use.into());
        self.own += f64::from(start.round == self.number);
        // Until one of its own has ended, answers only show the limit before. From then on all
        // count, since those of its own that end first are the quick ones.
        if let Some(latency) = latency.filter(|_| self.own > 0.0) {
            // Below a timer's tick, differences are noise.
            let log = (latency.as_secs_f64() + Span::TIMER_TICK.duration().as_secs_f64()).ln();
            self.answers += 1.0;
            self.load += f64::from(start.in_use.max(1)).ln();
            self.sum += log;
            self.squares += log * log;
        }
    }

    /// `None` until `size` of its own attempts have ended.
    pub(super) fn level(&self, size: f64, limit: f64) -> Option<Level> {
        (self.own >= size && self.answers >= 2.0).then(|| {
            let latency = self.sum / self.answers;
            Level {
                in_use: self.most_in_use.min(limit),
                is_full: self.most_in_use >= limit,
                load: self.load / self.answers,
                latency,
                variance: (self.squares / self.answers - latency * latency).max(0.0),
                answers: self.answers,
            }
        })
    }
}
