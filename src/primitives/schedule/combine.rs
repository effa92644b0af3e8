//! Schedules made of two others.

use std::time::Duration;

use super::{Backoff, Internal, Schedule, Spread, Step};

impl<S> Backoff<S> {
    /// Goes on while both schedules do, with the longer wait.
    ///
    /// ```
    /// # use {persevere::schedule::{fixed, linear}, std::time::Duration};
    /// let schedule = linear(Duration::from_secs(1)).and(fixed(Duration::from_secs(2)).retries(3));
    /// assert!(schedule.preview().map(|wait| wait.as_secs()).eq([2, 2, 3]));
    /// ```
    pub const fn and<B: Schedule>(self, other: B) -> Backoff<And<Self, B>> {
        Backoff::new(And(self, other))
    }

    /// Goes on while either schedule does, with the shorter wait.
    ///
    /// ```
    /// # use {persevere::schedule::{fixed, linear}, std::time::Duration};
    /// let schedule = linear(Duration::from_secs(1)).or(fixed(Duration::from_secs(2)).retries(3));
    /// assert!(schedule.preview().map(|wait| wait.as_secs()).take(4).eq([1, 2, 2, 4]));
    /// ```
    pub const fn or<B: Schedule>(self, other: B) -> Backoff<Or<Self, B>> {
        Backoff::new(Or(self, other))
    }

    /// Switches to `next` after `retries` retries.
    ///
    /// `next` counts its retries from 1, while the elapsed time runs on. If this schedule stops
    /// before the switch, so does the whole.
    ///
    /// ```
    /// # use {persevere::schedule::{exponential, immediate}, std::time::Duration};
    /// let schedule = immediate().then(2, exponential(Duration::from_secs(1)).retries(3));
    /// assert!(schedule.preview().map(|wait| wait.as_secs()).eq([0, 0, 1, 2, 4]));
    /// ```
    pub const fn then<B: Schedule>(self, retries: u32, next: B) -> Backoff<Then<Self, B>> {
        Backoff::new(Then { first: self, retries, next })
    }
}

/// The shape that [`Backoff::and`] makes. Name it to keep such a schedule in a `static` or a field,
/// as `Backoff<And>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct And<A = Backoff, B = Backoff>(A, B);

impl<A: Schedule, B: Schedule> Schedule for And<A, B> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        Some(self.0.delay(&step.for_part(1))?.max(self.1.delay(&step.for_part(2))?))
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, internal: Internal) -> Spread {
        let first = self.0.spread_of_demand(demand, &step.for_part(1), internal);
        first.and(self.1.spread_of_demand(demand, &step.for_part(2), internal))
    }
}

/// The shape that [`Backoff::or`] makes. Name it to keep such a schedule in a `static` or a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Or<A = Backoff, B = Backoff>(A, B);

impl<A: Schedule, B: Schedule> Schedule for Or<A, B> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        self.0.delay(&step.for_part(1)).into_iter().chain(self.1.delay(&step.for_part(2))).min()
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, internal: Internal) -> Spread {
        let steps = (step.for_part(1), step.for_part(2));
        let first = self.0.spread_of_demand(demand, &steps.0, internal);
        let second = self.1.spread_of_demand(demand, &steps.1, internal);
        if first == second {
            return first;
        }
        // A part that has stopped lends the other neither its jitter nor its time.
        match (self.0.delay(&steps.0), self.1.delay(&steps.1)) {
            (Some(_), None) => first,
            (None, Some(_)) => second,
            _ => first.or(second),
        }
    }
}

/// The shape that [`Backoff::then`] makes. Name it to keep such a schedule in a `static` or a
/// field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Then<A = Backoff, B = Backoff> {
    first: A,
    retries: u32,
    next: B,
}

impl<A, B> Then<A, B> {
    /// The step as `next` sees it, or `None` before the switch.
    fn step_of_next(&self, step: &Step) -> Option<Step> {
        match step.retry.saturating_sub(self.retries) {
            0 => None,
            1 => Some(Step { retry: 1, previous: Duration::ZERO, ..step.for_part(2) }),
            retry => Some(Step { retry, ..step.for_part(2) }),
        }
    }
}

impl<A: Schedule, B: Schedule> Schedule for Then<A, B> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        match self.step_of_next(step) {
            None => self.first.delay(&step.for_part(1)),
            Some(step) => self.next.delay(&step),
        }
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, internal: Internal) -> Spread {
        match self.step_of_next(step) {
            None => self.first.spread_of_demand(demand, &step.for_part(1), internal),
            Some(step) => self.next.spread_of_demand(demand, &step, internal),
        }
    }
}
