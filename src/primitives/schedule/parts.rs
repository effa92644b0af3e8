//! A built-in schedule taken apart, for configuration to write it out.

use std::time::Duration;

use super::{Backoff, Curve, curve::Growth};

/// All of a [`Backoff`] but its shape and its count.
pub(crate) struct Modifiers {
    pub(crate) within: Duration,
    pub(crate) max_delay: Duration,
    pub(crate) min_delay: Duration,
    pub(crate) jitter: f64,
    pub(crate) is_seeded: bool,
}

impl<S> Backoff<S> {
    pub(crate) fn shape(&self) -> &S {
        &self.shape
    }

    pub(crate) fn modifiers(&self) -> Modifiers {
        Modifiers {
            within: self.within.get(),
            max_delay: self.max_delay.get(),
            min_delay: self.min_delay.get(),
            jitter: self.jitter.fraction(),
            is_seeded: self.seed.is_some(),
        }
    }

    pub(crate) fn with_shape<T>(&self, shape: T) -> Backoff<T> {
        let Self { shape: _, retries, within, max_delay, min_delay, jitter, seed } = *self;
        Backoff { shape, retries, within, max_delay, min_delay, jitter, seed }
    }
}

impl Curve {
    /// The name of the function that makes it, that function's first argument, and the factor.
    pub(crate) fn parts(&self) -> (&'static str, Duration, Option<f64>) {
        let (name, factor) = match self.growth {
            Growth::Fixed => ("fixed", None),
            Growth::Linear => ("linear", None),
            Growth::Exponential => ("exponential", Some(self.factor.0)),
            Growth::Fibonacci => ("fibonacci", None),
            Growth::Decorrelated => ("decorrelated", None),
        };
        (name, self.first.get(), factor)
    }
}
