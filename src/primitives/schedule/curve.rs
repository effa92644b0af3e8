//! The built-in shapes. They share one type, so a `static` or a setting can hold any of them.

use std::{fmt, time::Duration};

use super::{Backoff, Internal, Schedule, Spread, Step, draw::Draw};
use crate::base::{PackedDuration, saturating_from_millis, saturating_scale};

/// The shape inside the [`Backoff`] that [`fixed`], [`exponential`] and their like return. They all
/// have this one type, so a program can choose between them as it runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Curve {
    pub(super) first: PackedDuration,
    pub(super) growth: Growth,
    /// Beside `growth`, not in it: a variant's unused bytes make a schedule slow to move.
    pub(super) factor: Factor,
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u32)]
pub(super) enum Growth {
    Fixed,
    Linear,
    Exponential,
    Fibonacci,
    Decorrelated,
}

/// Packed like the durations beside it, or its alignment would pad every schedule.
#[derive(Clone, Copy, PartialEq)]
#[repr(Rust, packed(4))]
pub(super) struct Factor(pub(super) f64);

impl fmt::Debug for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        { self.0 }.fmt(f)
    }
}

#[inline]
const fn curve(first: Duration, growth: Growth) -> Backoff {
    Backoff::new(Curve { first: PackedDuration::new(first), growth, factor: Factor(2.0) })
}

/// Never retries.
///
/// ```
/// assert_eq!(persevere::schedule::never().preview().count(), 0);
/// ```
#[inline]
pub const fn never() -> Backoff {
    immediate().retries(0)
}

/// Retries with no wait.
///
/// A chain still does not spin: after 32 such retries in a row it waits a millisecond.
///
/// ```
/// assert!(persevere::schedule::immediate().retries(3).preview().all(|wait| wait.is_zero()));
/// ```
#[doc(alias = "indefinitely")]
#[inline]
pub const fn immediate() -> Backoff {
    fixed(Duration::ZERO)
}

/// Waits the same time before every retry.
///
/// ```
/// # use {persevere::schedule::fixed, std::time::Duration};
/// let waits = fixed(Duration::from_secs(2)).preview().map(|wait| wait.as_secs());
/// assert!(waits.take(3).eq([2, 2, 2]));
/// ```
#[doc(alias("fixedDelay", "ConstantBuilder", "constant"))]
#[inline]
pub const fn fixed(wait: Duration) -> Backoff {
    curve(wait, Growth::Fixed)
}

/// Waits `step`, then twice that, then three times.
///
/// ```
/// # use {persevere::schedule::linear, std::time::Duration};
/// let waits = linear(Duration::from_secs(2)).preview().map(|wait| wait.as_secs());
/// assert!(waits.take(3).eq([2, 4, 6]));
/// ```
#[inline]
pub const fn linear(step: Duration) -> Backoff {
    curve(step, Growth::Linear)
}

/// Waits `first`, and doubles each time unless another [`factor`](Backoff::factor) is set.
///
/// ```
/// # use {persevere::schedule::exponential, std::time::Duration};
/// let waits = exponential(Duration::from_secs(1)).preview().map(|wait| wait.as_secs());
/// assert!(waits.take(4).eq([1, 2, 4, 8]));
/// ```
#[doc(alias("ExponentialBuilder", "ExponentialBackoff"))]
#[inline]
pub const fn exponential(first: Duration) -> Backoff {
    curve(first, Growth::Exponential)
}

/// Waits `first` twice, then the sum of the two waits before.
///
/// ```
/// # use {persevere::schedule::fibonacci, std::time::Duration};
/// let waits = fibonacci(Duration::from_secs(1)).preview().map(|wait| wait.as_secs());
/// assert!(waits.take(6).eq([1, 1, 2, 3, 5, 8]));
/// ```
#[doc(alias = "FibonacciBuilder")]
#[inline]
pub const fn fibonacci(first: Duration) -> Backoff {
    curve(first, Growth::Fibonacci)
}

/// Draws each wait from `base` to three times the wait before, and never above `cap`.
///
/// Waits are `base` plus whole milliseconds. The cap is a [`max_delay`](Backoff::max_delay), so
/// it wins over `base`. A wait that is [demanded](crate::Verdict::RetryAfter) gets up to half more,
/// as under [`jitter`](Backoff::jitter).
///
/// ```
/// # use {persevere::schedule::decorrelated, std::time::Duration};
/// let (base, cap) = (Duration::from_millis(100), Duration::from_secs(5));
/// assert!(decorrelated(base, cap).preview().take(100).all(|wait| base <= wait && wait <= cap));
/// ```
#[inline]
pub const fn decorrelated(base: Duration, cap: Duration) -> Backoff {
    curve(base, Growth::Decorrelated).max_delay(cap)
}

impl Backoff {
    /// Sets what an [`exponential`] schedule multiplies by.
    ///
    /// ```
    /// # use {persevere::schedule::exponential, std::time::Duration};
    /// let schedule = exponential(Duration::from_millis(100)).factor(1.5);
    /// assert!(schedule.preview().map(|wait| wait.as_millis()).take(3).eq([100, 150, 225]));
    /// ```
    ///
    /// # Panics
    ///
    /// If `factor` is negative, infinite or NaN, or the shape is not [`exponential`].
    #[doc(alias("multiplier", "with_factor"))]
    #[track_caller]
    #[inline]
    pub const fn factor(mut self, factor: f64) -> Self {
        assert!(factor >= 0.0 && factor.is_finite(), "`factor` must be finite and not negative");
        assert!(
            matches!(self.shape.growth, Growth::Exponential),
            "`factor` applies only to `exponential(..)`"
        );
        self.shape.factor = Factor(factor);
        self
    }
}

impl Schedule for Curve {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn delay(&self, step: &Step) -> Option<Duration> {
        let first = self.first.get();
        Some(match self.growth {
            Growth::Fixed => first,
            Growth::Linear => first.saturating_mul(step.retry),
            Growth::Exponential => {
                saturating_scale(first, self.factor.0.powf((step.retry - 1).into()))
            }
            Growth::Fibonacci => nth_fibonacci(first, step.retry),
            Growth::Decorrelated => draw_decorrelated(first, step.previous, step.cap, step.draw()),
        })
    }

    #[inline]
    fn runs_user_code(&self, _: Internal) -> bool {
        false
    }

    #[inline]
    fn is_instant(&self, _: u64, _: Internal) -> bool {
        self.growth == Growth::Fixed && self.first.is_zero()
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, _: Internal) -> Spread {
        match self.growth {
            Growth::Decorrelated => Spread::up_to(demand / 2, step.for_part(2).draw()),
            _ => Spread::NONE,
        }
    }
}

fn nth_fibonacci(first: Duration, retry: u32) -> Duration {
    // By then even one nanosecond has grown past `Duration::MAX`.
    const SATURATED: u32 = 140;
    let grow = |(before, wait): (Duration, Duration), _| (wait, wait.saturating_add(before));
    (1..retry.min(SATURATED)).fold((Duration::ZERO, first), grow).1
}

fn draw_decorrelated(base: Duration, previous: Duration, cap: Duration, draw: Draw) -> Duration {
    let longest = previous.max(base).saturating_mul(3).min(cap);
    let millis = draw.millis_between(0, longest.saturating_sub(base).as_millis());
    base.saturating_add(saturating_from_millis(millis))
}
