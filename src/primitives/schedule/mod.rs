//! How long to wait before each retry, and when to stop.
//!
//! Start from a shape, then limit it. Every shape goes on for ever until it is limited.
//!
//! ```
//! use persevere::schedule::{Backoff, exponential};
//! use std::time::Duration;
//!
//! static SHARED: Backoff =
//!     exponential(Duration::from_millis(100)).max_delay(Duration::from_millis(500)).retries(4);
//!
//! let waits: Vec<_> = SHARED.preview().map(|wait| wait.as_millis()).collect();
//! assert_eq!(waits, [100, 200, 400, 500]);
//! ```
//!
//! | To | Write |
//! |---|---|
//! | Pick a shape | [`immediate`], [`fixed`], [`linear`], [`exponential`], [`fibonacci`], [`decorrelated`], [`delays`], [`from_fn`], [`never()`] |
//! | Stop | [`retries`](Backoff::retries), [`within`](Backoff::within) |
//! | Bound each wait | [`max_delay`](Backoff::max_delay), [`min_delay`](Backoff::min_delay) |
//! | Spread clients out | [`jitter`](Backoff::jitter), [`full_jitter`](Backoff::full_jitter), [`seed`](Backoff::seed) |
//! | Combine | [`and`](Backoff::and), [`or`](Backoff::or), [`then`](Backoff::then) |
//! | Bring your own | implement [`Schedule`], and wrap it in [`Backoff::new`] for all of the above |
//!
//! A schedule is a pure description. The count and the clock live in each call, so one schedule
//! can be a `static`, serve concurrent calls, or compute the next due time of a database row.

mod backoff;
mod combine;
#[cfg(feature = "serde")]
pub(crate) mod configured;
mod curve;
mod custom;
mod draw;
mod jitter;
#[cfg(feature = "serde")]
pub(crate) mod parts;
mod random;
mod spread;
#[cfg(feature = "test-util")]
mod steering;
mod step;

use std::{sync::Arc, time::Duration};

pub use backoff::Backoff;
pub use combine::{And, Or, Then};
pub use curve::{Curve, decorrelated, exponential, fibonacci, fixed, immediate, linear, never};
pub use custom::{Delays, FromFn, delays, from_fn};
pub(crate) use random::fresh_seed;
#[cfg(feature = "test-util")]
pub(crate) use random::{nth, seed_thread};
pub(crate) use spread::Spread;
#[cfg(feature = "test-util")]
pub(crate) use steering::{Options, Steering, is_steered};
pub use step::Step;
pub(crate) use step::{Internal, JitterBound};

/// Decides the wait before a retry, or that there is none.
///
/// ```
/// use persevere::schedule::{Backoff, Schedule, Step};
/// use std::time::Duration;
///
/// /// Waits 1 s, 4 s, 9 s and so on.
/// struct Squares;
///
/// impl Schedule for Squares {
///     fn delay(&self, step: &Step) -> Option<Duration> {
///         Some(Duration::from_secs(u64::from(step.retry()).pow(2)))
///     }
/// }
///
/// let limited = Backoff::new(Squares).retries(3);
/// assert_eq!(limited.preview().map(|wait| wait.as_secs()).collect::<Vec<_>>(), [1, 4, 9]);
/// ```
#[doc(alias("BackoffBuilder", "MakeBackoff"))]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a schedule",
    note = "for a constant wait write `schedule::fixed(duration)`, for a list `schedule::delays(list)`, and for a closure `schedule::from_fn(closure)`",
    note = "for a number of retries write `schedule::immediate().retries(n)`",
    note = "in `retry_when` the filter comes first, and the schedule second"
)]
pub trait Schedule {
    /// The wait before the retry that `step` describes, or `None` to stop.
    ///
    /// The answer should depend on `step` alone: a chain may ask about one retry more than once.
    fn delay(&self, step: &Step) -> Option<Duration>;

    /// User code may block, so a chain reads the clock again after it.
    #[doc(hidden)]
    fn runs_user_code(&self, _: Internal) -> bool {
        true
    }

    /// Whether `delay` is known to be zero for this retry, whatever else the step says.
    ///
    /// A chain skips building a step for these retries, where that cost would be noticeable.
    #[doc(hidden)]
    fn is_instant(&self, _retry: u64, _: Internal) -> bool {
        false
    }

    /// What the schedule's jitter adds to a wait that is demanded.
    ///
    /// The demand is passed apart, because a `min_delay` also raises the step's shortest wait.
    #[doc(hidden)]
    fn spread_of_demand(&self, _demand: Duration, _: &Step, _: Internal) -> Spread {
        Spread::NONE
    }
}

/// Implements [`Schedule`] for a pointer to one.
macro_rules! forward {
    ($pointer:ty) => {
        impl<S: Schedule + ?Sized> Schedule for $pointer {
            fn delay(&self, step: &Step) -> Option<Duration> {
                (**self).delay(step)
            }

            fn runs_user_code(&self, internal: Internal) -> bool {
                (**self).runs_user_code(internal)
            }

            fn is_instant(&self, retry: u64, internal: Internal) -> bool {
                (**self).is_instant(retry, internal)
            }

            fn spread_of_demand(
                &self,
                demand: Duration,
                step: &Step,
                internal: Internal,
            ) -> Spread {
                (**self).spread_of_demand(demand, step, internal)
            }
        }
    };
}

forward!(Box<S>);
forward!(Arc<S>);
forward!(&S);
