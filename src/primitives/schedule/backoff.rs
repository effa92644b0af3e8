use std::{iter::FusedIterator, num::NonZeroU32, time::Duration};

use super::{Curve, Internal, Schedule, Spread, Step, jitter::Jitter, random};
use crate::base::PackedDuration;

/// A schedule with its limits and jitter. [`fixed`](super::fixed),
/// [`exponential`](super::exponential) and the other functions of this module return one. `S` is
/// its shape, which gives the waits before they are limited.
///
/// The order of the modifiers does not matter: a wait is capped, then jittered, then raised to the
/// minimum. If a limit is set twice, the stricter one applies.
#[doc(alias = "RetryBackoffSpec")]
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use = "a schedule does nothing until it is given to `retry_when` or `repeat`"]
pub struct Backoff<S = Curve> {
    pub(crate) shape: S,
    pub(crate) retries: u32,
    pub(super) within: PackedDuration,
    pub(super) max_delay: PackedDuration,
    pub(super) min_delay: PackedDuration,
    pub(super) jitter: Jitter,
    pub(crate) seed: Option<NonZeroU32>,
}

impl<S> Backoff<S> {
    /// Gives a [`Schedule`] of your own the modifiers below.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// use persevere::schedule::{Backoff, Schedule, fixed};
    ///
    /// let chosen: Box<dyn Schedule> = Box::new(fixed(secs(60)));
    /// let limited = Backoff::new(&chosen).max_delay(secs(10)).retries(2);
    /// assert_eq!(limited.preview().collect::<Vec<_>>(), [secs(10); 2]);
    /// ```
    #[inline]
    pub const fn new(schedule: S) -> Self {
        Self {
            shape: schedule,
            retries: u32::MAX,
            within: PackedDuration::MAX,
            max_delay: PackedDuration::MAX,
            min_delay: PackedDuration::ZERO,
            jitter: Jitter::NONE,
            seed: None,
        }
    }

    /// Stops after `retries` retries, which is `retries + 1` attempts.
    ///
    /// ```
    /// # use persevere::schedule::immediate;
    /// assert_eq!(immediate().retries(2).preview().count(), 2);
    /// ```
    #[doc(alias("maxAttempts", "MaxRetryAttempts", "with_max_times"))]
    #[inline]
    pub const fn retries(mut self, retries: u32) -> Self {
        if retries < self.retries {
            self.retries = retries;
        }
        self
    }

    /// Stops rather than begin a wait that would end more than `limit` after the first attempt
    /// began.
    ///
    /// It never cuts an attempt short: that is what
    /// [`timeout_total`](crate::Chain::timeout_total) is for.
    ///
    /// ```
    /// # use {persevere::schedule::fixed, std::time::Duration};
    /// let schedule = fixed(Duration::from_secs(4)).within(Duration::from_secs(10));
    /// assert_eq!(schedule.preview().count(), 2); // attempts at 0, 4 and 8 s
    /// ```
    #[doc(alias = "max_elapsed")]
    #[inline]
    pub const fn within(mut self, limit: Duration) -> Self {
        self.within = self.within.min(limit);
        self
    }

    /// Caps every wait. Jitter draws below the cap, so waits stay spread out once they reach it.
    ///
    /// It does not cap a wait that is [demanded](crate::Verdict::RetryAfter), nor what jitter adds
    /// to one.
    ///
    /// ```
    /// # use {persevere::schedule::exponential, std::time::Duration};
    /// let schedule = exponential(Duration::from_secs(1)).max_delay(Duration::from_secs(3));
    /// assert!(schedule.preview().map(|wait| wait.as_secs()).take(4).eq([1, 2, 3, 3]));
    /// ```
    #[doc(alias("maxBackoff", "with_max_delay"))]
    #[inline]
    pub const fn max_delay(mut self, cap: Duration) -> Self {
        self.max_delay = self.max_delay.min(cap);
        self
    }

    /// Raises shorter waits to `floor`, after jitter. A cap wins over it.
    ///
    /// ```
    /// # use {persevere::schedule::fixed, std::time::Duration};
    /// let floor = Duration::from_millis(300);
    /// let schedule = fixed(Duration::from_secs(1)).full_jitter().min_delay(floor);
    /// assert!(schedule.preview().take(100).all(|wait| wait >= floor));
    /// ```
    #[inline]
    pub const fn min_delay(mut self, floor: Duration) -> Self {
        self.min_delay = self.min_delay.max(floor);
        self
    }

    /// Shortens each wait at random by up to `fraction` of it, so that clients that failed
    /// together do not retry together.
    ///
    /// A wait `d` becomes a whole number of milliseconds from `d * (1 - fraction)` to `d`, or
    /// stays `d` if there is none in that range.
    ///
    /// A wait that is demanded, by [`Verdict::RetryAfter`](crate::Verdict::RetryAfter) or an open
    /// circuit, is never shortened. It is lengthened instead, by up to `fraction` of it and at most
    /// by half.
    ///
    /// ```
    /// # use {persevere::schedule::fixed, std::time::Duration};
    /// let schedule = fixed(Duration::from_millis(100)).jitter(0.25);
    /// assert!(schedule.preview().take(100).all(|wait| (75..=100).contains(&wait.as_millis())));
    /// ```
    ///
    /// # Panics
    ///
    /// If `fraction` is not from 0 to 1.
    #[doc(alias("UseJitter", "with_jitter"))]
    #[track_caller]
    #[inline]
    pub const fn jitter(mut self, fraction: f64) -> Self {
        self.jitter = Jitter::new(fraction);
        self
    }

    /// Moves each wait at random by up to `fraction` of it either way, as Reactor and gRPC do. It
    /// replaces a [`jitter`](Self::jitter), and adds to a demanded wait as that does.
    ///
    /// A wait `d` becomes a whole number of milliseconds from `d * (1 - fraction)` to the smaller
    /// of `d * (1 + fraction)` and [`max_delay`](Self::max_delay).
    ///
    /// ```
    /// # use {persevere::schedule::fixed, std::time::Duration};
    /// let schedule = fixed(Duration::from_millis(100)).jitter_around(0.2);
    /// assert!(schedule.preview().take(100).all(|wait| (80..=120).contains(&wait.as_millis())));
    /// ```
    ///
    /// # Panics
    ///
    /// If `fraction` is not from 0 to 1.
    #[track_caller]
    #[inline]
    pub const fn jitter_around(mut self, fraction: f64) -> Self {
        self.jitter = Jitter::around(fraction);
        self
    }

    /// [`jitter(1.0)`](Self::jitter): each wait is anywhere from zero to its full length.
    ///
    /// ```
    /// # use {persevere::schedule::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// let schedule = exponential(secs(1)).full_jitter().retries(3);
    /// assert!(schedule.preview().zip([1, 2, 4]).all(|(wait, most)| wait <= secs(most)));
    /// ```
    #[inline]
    pub const fn full_jitter(self) -> Self {
        self.jitter(1.0)
    }

    /// Makes the random draws of what is written before it the same in every call.
    ///
    /// Calls that share a seed retry in step, which defeats jitter. To make a test repeat while
    /// each call draws its own waits, use `testing::seed` instead. The explorer ignores both.
    ///
    /// ```
    /// # use {persevere::schedule::fixed, std::time::Duration};
    /// let schedule = fixed(Duration::from_secs(1)).full_jitter().retries(5).seed(7);
    /// assert!(schedule.preview().eq(schedule.preview()));
    /// ```
    #[doc(alias = "with_jitter_seed")]
    #[inline]
    pub const fn seed(mut self, seed: u64) -> Self {
        // 32 well-mixed bits are plenty, and every chain that holds a schedule is smaller for it.
        self.seed = Some(NonZeroU32::MIN.saturating_add(random::nth(seed, 1) as u32));
        self
    }

    /// The step under this schedule's cap, floor and seed, and that floor.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn modify(&self, step: &Step) -> (Step, Duration) {
        let cap = step.cap.min(self.max_delay.get());
        let floor = self.min_delay.get().min(cap);
        let own_seed = self.seed;
        // A seed would tie the draws of different calls together, and hide the rest from a proof.
        #[cfg(feature = "test-util")]
        let own_seed = own_seed.filter(|_| !super::is_steered());
        let seed = own_seed.map_or(step.seed, |seed| seed.get().into());
        (Step { cap, at_least: step.at_least.max(floor), seed, ..*step }, floor)
    }
}

impl<S: Schedule> Backoff<S> {
    /// Iterates the waits, as if every attempt failed at once.
    ///
    /// An unlimited schedule never ends, so `take` what you need. For any other schedule, or to
    /// keep one that is not `Copy`, write `Backoff::new(&schedule).preview()`.
    pub fn preview(self) -> impl FusedIterator<Item = Duration> {
        let mut step = Step::new(1, Duration::ZERO, Duration::ZERO, random::fresh_seed());
        let next = move || {
            let wait = self.delay(&step)?;
            let elapsed = step.elapsed.saturating_add(wait);
            step = Step::new(step.retry.saturating_add(1), elapsed, wait, step.seed);
            Some(wait)
        };
        std::iter::from_fn(next).fuse()
    }
}

impl<S: Schedule> Schedule for Backoff<S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn delay(&self, step: &Step) -> Option<Duration> {
        if step.retry > self.retries {
            return None;
        }
        let (step, floor) = self.modify(step);
        let capped = self.shape.delay(&step.for_part(1))?.min(step.cap);
        let wait = self.jitter.apply(capped, &step).max(floor);
        let ends = step.elapsed.saturating_add(wait.max(step.at_least));
        (ends <= self.within.get()).then_some(wait)
    }

    #[inline]
    fn runs_user_code(&self, internal: Internal) -> bool {
        self.shape.runs_user_code(internal)
    }

    #[inline]
    fn is_instant(&self, retry: u64, internal: Internal) -> bool {
        self.shape.is_instant(retry, internal)
            && retry <= self.retries.into()
            && self.min_delay.is_zero()
            && self.within == PackedDuration::MAX
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, internal: Internal) -> Spread {
        let (step, _) = self.modify(step);
        // A draw of its own: the one that shortens the wait was low, or the demand would not bind.
        let own = Spread::up_to(self.jitter.most_added_to(demand), step.for_part(2).draw());
        let of_shape = self.shape.spread_of_demand(demand, &step.for_part(1), internal);
        of_shape.and(own).narrowed(demand, self.within.get().saturating_sub(step.elapsed))
    }
}
