//! What a script remembers.

use std::time::Duration;

use tokio::time::Instant;

/// One attempt of a [`Script`](super::Script). Times count from the start of the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// When it was first polled.
    pub start: Duration,
    /// When it finished or was dropped; `None` while it runs.
    pub end: Option<Duration>,
    /// What became of it.
    #[doc(alias = "outcome")]
    pub fate: Fate,
}

/// What became of an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "outcome", alias = "status")]
#[non_exhaustive]
pub enum Fate {
    /// Nothing yet.
    Running,
    /// It gave its value, or reached its clean end.
    Succeeded,
    /// It gave its error.
    Failed,
    /// It was dropped unfinished, as by a deadline.
    Dropped,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    /// Where the next attempt's part of the script begins.
    pub(super) next_step: usize,
    pub(super) attempts: Vec<AttemptRecord>,
    /// Where each attempt's part of the script begins.
    pub(super) first_steps: Vec<usize>,
    pub(super) deliveries: Vec<Instant>,
    origin: Option<Instant>,
}

impl Record {
    /// Gives the new attempt's index.
    pub(super) fn start(&mut self, first_step: usize) -> usize {
        self.first_steps.push(first_step);
        let start = self.now();
        self.attempts.push(AttemptRecord { start, end: None, fate: Fate::Running });
        self.attempts.len() - 1
    }

    pub(super) fn end(&mut self, index: usize, fate: Fate) {
        let end = Some(self.now());
        self.attempts[index] = AttemptRecord { end, fate, ..self.attempts[index] };
    }

    fn now(&mut self) -> Duration {
        let now = Instant::now();
        now - *self.origin.get_or_insert(now)
    }
}
