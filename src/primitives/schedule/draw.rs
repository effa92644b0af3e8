//! One random draw of a schedule.

use super::random;
#[cfg(feature = "test-util")]
use super::steering::{self, Options};

/// How many values a fraction can have.
const FRACTIONS: u64 = 1 << f64::MANTISSA_DIGITS;

/// A draw that has not been looked at yet. The test kit learns only of those that are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Draw {
    Random(u64),
    Pinned(u64),
}

impl Draw {
    /// A number from `0.0..1.0`.
    #[inline]
    pub(super) fn fraction(self) -> f64 {
        #[cfg(feature = "test-util")]
        if let Some(chosen) = self.steered(0, (FRACTIONS - 1).into(), false) {
            return chosen as f64 / FRACTIONS as f64;
        }
        self.by_chance()
    }

    /// A number of milliseconds from `low..=high`.
    pub(super) fn millis_between(self, low: u128, high: u128) -> u128 {
        #[cfg(feature = "test-util")]
        if let Some(chosen) = self.steered(low, high, true) {
            return chosen;
        }
        random::between(low, high, self.by_chance())
    }

    #[inline]
    fn by_chance(self) -> f64 {
        let (Self::Random(bits) | Self::Pinned(bits)) = self;
        (bits >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64 / FRACTIONS as f64
    }

    #[cfg(feature = "test-util")]
    fn steered(self, low: u128, high: u128, are_millis: bool) -> Option<u128> {
        match self {
            Self::Random(bits) if low < high => {
                steering::choose(bits, Options { low, high, are_millis })
            }
            _ => None,
        }
    }
}
