//! Sequences of random numbers that follow from a run's seed.

use crate::schedule::nth;

/// The load and each server have their own, so that other settings meet the same arrivals.
pub(super) struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }

    pub(super) fn bits(&mut self) -> u64 {
        self.drawn += 1;
        nth(self.seed, self.drawn)
    }

    pub(super) fn fork(&mut self) -> Self {
        Self::new(self.bits())
    }

    /// From `0.0..1.0`.
    pub(super) fn share(&mut self) -> f64 {
        const BITS: u32 = f64::MANTISSA_DIGITS;
        (self.bits() >> (u64::BITS - BITS)) as f64 / (1u64 << BITS) as f64
    }

    /// With a mean of 1.
    pub(super) fn exponential(&mut self) -> f64 {
        -(-self.share()).ln_1p()
    }

    /// With a mean of 0 and a standard deviation of 1, by Box and Muller's method.
    pub(super) fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (std::f64::consts::TAU * self.share()).cos()
    }
}
