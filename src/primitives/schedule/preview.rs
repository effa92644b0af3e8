use std::{fmt, iter::FusedIterator, time::Duration};

use super::{Schedule, Step, fresh_seed};

/// The iterator that [`Schedule::preview`] returns.
///
/// ```
/// # use {persevere::schedule::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// let time_spent_waiting: Duration = exponential(secs(1)).retries(5).preview().sum();
/// assert_eq!(time_spent_waiting, secs(31));
/// ```
#[derive(Clone)]
#[must_use = "a preview does nothing until it is iterated"]
pub struct Preview<S> {
    schedule: S,
    next: Option<Step>,
}

impl<S> Preview<S> {
    pub(super) fn new(schedule: S) -> Self {
        Self { schedule, next: Some(Step::new(1, Duration::ZERO, Duration::ZERO, fresh_seed())) }
    }
}

impl<S: Schedule> Iterator for Preview<S> {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let step = self.next.take()?;
        let wait = self.schedule.delay(&step)?;
        let (retry, elapsed) = (step.retry.saturating_add(1), step.elapsed.saturating_add(wait));
        self.next = Some(Step::new(retry, elapsed, wait, step.seed));
        Some(wait)
    }
}

impl<S: Schedule> FusedIterator for Preview<S> {}

impl<S> fmt::Debug for Preview<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preview").field("next", &self.next).finish_non_exhaustive()
    }
}
