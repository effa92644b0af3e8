//! Schedules made of two others.

use std::time::Duration;

use super::{Backoff, Schedule, Step};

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

/// The shape that [`Backoff::and`] makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct And<A = Backoff, B = Backoff>(A, B);

impl<A: Schedule, B: Schedule> Schedule for And<A, B> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        Some(self.0.delay(&step.for_part(1))?.max(self.1.delay(&step.for_part(2))?))
    }
}

/// The shape that [`Backoff::or`] makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Or<A = Backoff, B = Backoff>(A, B);

impl<A: Schedule, B: Schedule> Schedule for Or<A, B> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        self.0.delay(&step.for_part(1)).into_iter().chain(self.1.delay(&step.for_part(2))).min()
    }
}

/// The shape that [`Backoff::then`] makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Then<A = Backoff, B = Backoff> {
    first: A,
    retries: u32,
    next: B,
}

impl<A: Schedule, B: Schedule> Schedule for Then<A, B> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        match step.retry.saturating_sub(self.retries) {
            0 => self.first.delay(&step.for_part(1)),
            1 => self.next.delay(&Step { retry: 1, previous: Duration::ZERO, ..step.for_part(2) }),
            retry => self.next.delay(&Step { retry, ..step.for_part(2) }),
        }
    }
}
