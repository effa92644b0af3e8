use std::{fmt, time::Duration};

use super::{Step, random};
use crate::base::{NANOS_PER_MILLI, saturating_from_millis};

const BILLION: u32 = 1_000_000_000;

/// The share of a wait that may be taken off, in billionths, so that decimal fractions are exact.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Jitter(u32);

impl Jitter {
    pub(super) const NONE: Self = Self(0);

    #[track_caller]
    pub(super) const fn new(fraction: f64) -> Self {
        assert!(fraction >= 0.0 && fraction <= 1.0, "jitter: `fraction` must be from 0 to 1");
        // Rounding down keeps draws in range; the small addition keeps 0.3 from becoming 0.299999999.
        Self((fraction * BILLION as f64 + 1e-6) as u32)
    }

    #[inline]
    pub(super) fn shorten(self, wait: Duration, step: &Step) -> Duration {
        // Part of "for ever" is still for ever.
        if self == Self::NONE || wait == Duration::MAX {
            wait
        } else {
            self.draw(wait, step.random())
        }
    }

    fn draw(self, wait: Duration, random: f64) -> Duration {
        let shortest = wait.as_nanos() - wait.as_nanos() * u128::from(self.0) / u128::from(BILLION);
        let (low, high) = (shortest.div_ceil(NANOS_PER_MILLI.into()), wait.as_millis());
        if low > high {
            return wait;
        }
        saturating_from_millis(random::between(low, high, random))
    }

    /// The most that is added to a demanded wait: this share of it, but no more than half.
    pub(super) fn most_added_to(self, demand: Duration) -> Duration {
        let share = u128::from(self.0.min(BILLION / 2));
        let nanos = demand.as_nanos() * share / u128::from(BILLION);
        saturating_from_millis(nanos / u128::from(NANOS_PER_MILLI))
    }

    pub(super) fn fraction(self) -> f64 {
        f64::from(self.0) / f64::from(BILLION)
    }
}

impl fmt::Debug for Jitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fraction().fmt(f)
    }
}
