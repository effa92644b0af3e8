//! Shapes made from the user's own list or closure.

use std::{borrow::Borrow, fmt, time::Duration};

use super::{Backoff, Schedule, Step};

/// Waits each of `waits` in turn, and stops when they run out.
///
/// Each retry walks a fresh clone of `waits`, so they must be the same every time.
///
/// ```
/// # use {persevere::schedule::delays, std::time::Duration};
/// let schedule = delays([1, 5, 30].map(Duration::from_secs));
/// assert!(schedule.preview().map(|wait| wait.as_secs()).eq([1, 5, 30]));
/// ```
#[doc(alias = "sleepDurations")]
pub const fn delays<I>(waits: I) -> Backoff<Delays<I>>
where
    I: IntoIterator<Item: Borrow<Duration>> + Clone,
{
    Backoff::new(Delays(waits))
}

/// The shape that [`delays`] makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delays<I>(pub(crate) I);

impl<I: IntoIterator<Item: Borrow<Duration>> + Clone> Schedule for Delays<I> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        let wait = self.0.clone().into_iter().nth(step.retry as usize - 1)?;
        Some(*wait.borrow())
    }
}

/// Asks a closure for each wait; `None` stops.
///
/// ```
/// # use {persevere::schedule::from_fn, std::time::Duration};
/// let schedule = from_fn(|step| (step.retry() <= 3).then(|| step.previous() + Duration::from_secs(2)));
/// assert!(schedule.preview().map(|wait| wait.as_secs()).eq([2, 4, 6]));
/// ```
#[doc(alias("DelayGenerator", "sleepDurationProvider"))]
pub const fn from_fn<F: Fn(&Step) -> Option<Duration>>(delay: F) -> Backoff<FromFn<F>> {
    Backoff::new(FromFn(delay))
}

/// The shape that [`from_fn`] makes. The default parameter is the one to name in a `static`.
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// use persevere::schedule::{Backoff, FromFn, from_fn};
///
/// static SQUARES: Backoff<FromFn> = from_fn(|step| Some(secs(1) * step.retry().pow(2)));
/// assert!(SQUARES.preview().take(3).eq([1, 4, 9].map(secs)));
/// ```
#[derive(Clone, Copy)]
pub struct FromFn<F = fn(&Step) -> Option<Duration>>(F);

impl<F: Fn(&Step) -> Option<Duration>> Schedule for FromFn<F> {
    fn delay(&self, step: &Step) -> Option<Duration> {
        (self.0)(step)
    }
}

impl<F> fmt::Debug for FromFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}
