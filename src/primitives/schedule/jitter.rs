use std::{fmt, time::Duration};

use super::{Step, draw::Draw};
use crate::base::{NANOS_PER_MILLI, saturating_from_millis};

const BILLION: u32 = 1_000_000_000;

/// Set if a wait may grow too. It is a spare bit of the share, which keeps every chain smaller.
const AROUND: u32 = 1 << 31;

/// The share by which a wait may move, in billionths, so that decimal fractions are exact.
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

    #[track_caller]
    pub(super) const fn around(fraction: f64) -> Self {
        let Self(share) = Self::new(fraction);
        if share == 0 { Self::NONE } else { Self(share | AROUND) }
    }

    pub(super) fn is_around(self) -> bool {
        self.0 & AROUND != 0
    }

    fn share(self) -> u32 {
        self.0 & !AROUND
    }

    #[inline]
    pub(super) fn apply(self, wait: Duration, step: &Step) -> Duration {
        // Part of "for ever" is still for ever.
        if self == Self::NONE || wait == Duration::MAX {
            wait
        } else {
            self.draw(wait, step.cap, step.draw())
        }
    }

    fn draw(self, wait: Duration, cap: Duration, draw: Draw) -> Duration {
        let (nanos, milli) = (wait.as_nanos(), u128::from(NANOS_PER_MILLI));
        let reach = nanos * u128::from(self.share()) / u128::from(BILLION);
        let longest = if self.is_around() { cap.as_nanos().min(nanos + reach) } else { nanos };
        let (low, high) = ((nanos - reach).div_ceil(milli), longest / milli);
        if low > high {
            return wait;
        }
        saturating_from_millis(draw.millis_between(low, high))
    }

    /// The most that is added to a demanded wait: this share of it, but no more than half.
    pub(super) fn most_added_to(self, demand: Duration) -> Duration {
        let share = u128::from(self.share().min(BILLION / 2));
        let nanos = demand.as_nanos() * share / u128::from(BILLION);
        saturating_from_millis(nanos / u128::from(NANOS_PER_MILLI))
    }

    pub(super) fn fraction(self) -> f64 {
        f64::from(self.share()) / f64::from(BILLION)
    }
}

impl fmt::Debug for Jitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_around() {
            f.write_str("±")?;
        }
        self.fraction().fmt(f)
    }
}
