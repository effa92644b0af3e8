//! The schedule that configuration reads. Its fields and their names are in `config`.

use std::{sync::Arc, time::Duration};

use super::{Backoff, Curve, Delays, Internal, Schedule, Spread, Step, never};

/// Any schedule that configuration can describe: a built-in shape or a list of delays, with its
/// limits and jitter.
///
/// A [`Backoff`] can be read in the same way, but cannot hold a list.
///
/// ```
/// use persevere::{config::ScheduleConfig, schedule::Backoff};
///
/// let schedule: ScheduleConfig = "delays=10s, 1m, 1h".parse()?;
/// assert!(Backoff::new(schedule).preview().map(|wait| wait.as_secs()).eq([10, 60, 3600]));
/// # Ok::<(), persevere::config::ConfigError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use = "a schedule does nothing until it is given to `retry_when` or `repeat`"]
pub struct ScheduleConfig(pub(crate) Backoff<Shape>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Shape {
    Curve(Curve),
    List(Arc<[Duration]>),
}

impl ScheduleConfig {
    pub(crate) fn retries(&self) -> u32 {
        match &self.0.shape {
            Shape::Curve(_) => self.0.retries,
            Shape::List(waits) => self.0.retries.min(waits.len().try_into().unwrap_or(u32::MAX)),
        }
    }
}

impl<S> Backoff<S> {
    pub(crate) fn with_shape<T>(&self, shape: T) -> Backoff<T> {
        let Self { shape: _, retries, within, max_delay, min_delay, jitter, seed } = *self;
        Backoff { shape, retries, within, max_delay, min_delay, jitter, seed }
    }
}

impl Schedule for ScheduleConfig {
    fn delay(&self, step: &Step) -> Option<Duration> {
        self.0.delay(step)
    }

    fn runs_user_code(&self, _: Internal) -> bool {
        false
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, internal: Internal) -> Spread {
        self.0.spread_of_demand(demand, step, internal)
    }
}

impl Schedule for Shape {
    fn delay(&self, step: &Step) -> Option<Duration> {
        match self {
            Self::Curve(curve) => curve.delay(step),
            Self::List(waits) => waits.get(step.retry() as usize - 1).copied(),
        }
    }
}

impl From<Backoff> for ScheduleConfig {
    fn from(backoff: Backoff) -> Self {
        Self(backoff.with_shape(Shape::Curve(backoff.shape)))
    }
}

impl From<Backoff<Delays<Vec<Duration>>>> for ScheduleConfig {
    fn from(list: Backoff<Delays<Vec<Duration>>>) -> Self {
        match list.shape.0.as_slice() {
            [] => never().into(),
            waits => Self(list.with_shape(Shape::List(waits.into()))),
        }
    }
}
