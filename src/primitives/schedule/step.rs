use std::time::Duration;

use super::{Schedule, draw::Draw, random};

/// What a [`Schedule`] knows about the retry it is asked about.
#[doc(alias = "RetrySignal")]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    pub(super) retry: u32,
    pub(super) elapsed: Duration,
    pub(super) previous: Duration,
    pub(super) seed: u64,
    /// The tightest cap written after this schedule. Jitter draws below it, to stay spread out.
    pub(super) cap: Duration,
    /// The caller waits this long whatever the answer, so it is this that must fit `within`.
    pub(super) at_least: Duration,
    pub(super) bound: JitterBound,
}

/// Pins every random draw to one extreme, to find the bounds of any schedule, a user's too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JitterBound {
    None,
    Lowest,
    Highest,
}

impl Step {
    /// Describes retry number `retry`, counted from 1; a 0 counts as 1.
    ///
    /// Chains build their own steps. Build one to test a schedule, or to drive it from stored
    /// state. `seed` and `retry` together fix the [random draw](Self::random).
    ///
    /// ```
    /// use persevere::schedule::{Schedule, Step, linear};
    /// use std::time::Duration;
    ///
    /// let third = Step::new(3, Duration::from_secs(30), Duration::from_secs(20), 0);
    /// assert_eq!(linear(Duration::from_secs(10)).delay(&third), Some(Duration::from_secs(30)));
    /// ```
    #[inline]
    pub const fn new(retry: u32, elapsed: Duration, previous: Duration, seed: u64) -> Self {
        let retry = if retry == 0 { 1 } else { retry };
        let (cap, at_least) = (Duration::MAX, Duration::ZERO);
        Self { retry, elapsed, previous, seed, cap, at_least, bound: JitterBound::None }
    }

    /// Which retry this is. The first, which is the second attempt, is 1.
    #[inline]
    pub const fn retry(&self) -> u32 {
        self.retry
    }

    /// The time since the first attempt began, or since a stream's retry was last reset.
    #[inline]
    pub const fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The wait before the previous retry; zero for the first.
    ///
    /// If that wait was demanded, this is the demand with what jitter added to it.
    #[inline]
    pub const fn previous(&self) -> Duration {
        self.previous
    }

    /// A uniform draw from `0.0..1.0`. One step always gives the same draw.
    ///
    /// ```
    /// # use {persevere::schedule::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// // From one to two seconds.
    /// let schedule = from_fn(|step| Some(secs(1).mul_f64(1.0 + step.random())));
    /// assert!(schedule.preview().take(100).all(|wait| (secs(1)..=secs(2)).contains(&wait)));
    /// ```
    #[inline]
    pub fn random(&self) -> f64 {
        self.draw().fraction()
    }

    #[inline]
    pub(super) const fn draw(&self) -> Draw {
        match self.bound {
            JitterBound::None => Draw::Random(random::nth(self.seed, self.retry as u64)),
            JitterBound::Lowest => Draw::Pinned(u64::MIN),
            JitterBound::Highest => Draw::Pinned(u64::MAX),
        }
    }

    pub(crate) const fn with_bound(self, bound: JitterBound) -> Self {
        Self { bound, ..self }
    }

    /// Says that the caller will wait at least `wait` whatever the answer, as after a
    /// `Retry-After`. The schedule still gives its own wait, but stops if the longer of the two
    /// does not fit its [`within`](super::Backoff::within).
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// use persevere::schedule::{Schedule, Step, fixed};
    ///
    /// let schedule = fixed(secs(1)).within(secs(10));
    /// let first = Step::new(1, secs(0), secs(0), 0);
    ///
    /// assert_eq!(schedule.delay(&first.waiting_at_least(secs(5))), Some(secs(1)));
    /// assert_eq!(schedule.delay(&first.waiting_at_least(secs(30))), None);
    /// ```
    #[inline]
    #[must_use]
    pub const fn waiting_at_least(self, wait: Duration) -> Self {
        Self { at_least: wait, ..self }
    }

    /// Says that the caller will wait `wait` and no longer, so that only it must fit a `within`.
    pub(crate) const fn waiting_exactly(self, wait: Duration) -> Self {
        Self { at_least: wait, cap: wait, ..self }
    }

    /// The wait given to [`waiting_at_least`](Self::waiting_at_least), plus a random addition from
    /// `schedule`'s jitter, so that callers who were told the same do not return together.
    ///
    /// A chain waits this long unless the schedule's own wait is longer than the demand. Call it
    /// to do the same when you drive a schedule yourself. `time_left` runs from now to your
    /// deadline, and is `Duration::MAX` if there is none.
    ///
    /// With a [`jitter`](super::Backoff::jitter) of `f`, the addition is whole milliseconds up to
    /// `min(f, 0.5)` of the demand. Its range is narrowed to half of what `time_left` and the
    /// schedule's [`within`](super::Backoff::within) leave after the demand. A limit that the demand
    /// alone passes narrows nothing: whether to retry at all is for you and [`Schedule::delay`] to
    /// say. One step always gives the same answer.
    ///
    /// ```
    /// use persevere::schedule::{Step, fixed};
    /// use std::time::Duration;
    ///
    /// let secs = Duration::from_secs;
    /// let step = Step::new(1, secs(0), secs(0), 7).waiting_at_least(secs(10));
    /// let jittered = fixed(secs(1)).full_jitter();
    ///
    /// assert!((secs(10)..=secs(15)).contains(&step.spread_wait(&jittered, Duration::MAX)));
    /// assert!((secs(10)..=secs(11)).contains(&step.spread_wait(&jittered, secs(12))));
    /// assert_eq!(step.spread_wait(&fixed(secs(1)), Duration::MAX), secs(10));
    /// ```
    #[must_use]
    pub fn spread_wait<S: Schedule + ?Sized>(&self, schedule: &S, time_left: Duration) -> Duration {
        let demand = self.at_least;
        let spread = schedule.spread_of_demand(demand, self, Internal);
        demand.saturating_add(spread.narrowed(demand, time_left).draw())
    }

    /// The same step for one part of a schedule, with draws of its own.
    #[inline]
    pub(super) const fn for_part(&self, part: u64) -> Self {
        Self { seed: random::nth(!self.seed, part), ..*self }
    }
}

/// Cannot be named outside the crate, so a method that takes it can be neither called nor replaced.
#[derive(Debug, Clone, Copy)]
pub struct Internal;
