//! A built-in schedule taken apart, for configuration to read and write.

use std::time::Duration;

use super::configured::{ScheduleConfig, Shape};

/// The arguments of every shape side by side, and the modifiers other than the seed.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) delay: Duration,
    pub(crate) delays: Vec<Duration>,
    pub(crate) factor: f64,
    pub(crate) retries: u32,
    pub(crate) within: Option<Duration>,
    pub(crate) max_delay: Option<Duration>,
    pub(crate) min_delay: Option<Duration>,
    pub(crate) jitter: f64,
}

impl Parts {
    pub(crate) fn of(ScheduleConfig(backoff): &ScheduleConfig) -> Self {
        let modifiers = Self {
            retries: backoff.retries,
            within: Some(backoff.within.get()).filter(|&limit| limit < Duration::MAX),
            max_delay: Some(backoff.max_delay.get()).filter(|&cap| cap < Duration::MAX),
            min_delay: Some(backoff.min_delay.get()).filter(|floor| !floor.is_zero()),
            jitter: backoff.jitter.fraction(),
            ..Self::default()
        };
        match &backoff.shape {
            Shape::Curve(it) => Self { delay: it.first.get(), factor: it.factor.0, ..modifiers },
            Shape::List(waits) => Self { delays: waits.to_vec(), ..modifiers },
        }
    }

    /// Applies the modifiers to a bare shape.
    pub(crate) fn modify(&self, ScheduleConfig(shape): ScheduleConfig) -> ScheduleConfig {
        let backoff = shape
            .retries(self.retries)
            .within(self.within.unwrap_or(Duration::MAX))
            .max_delay(self.max_delay.unwrap_or(Duration::MAX))
            .min_delay(self.min_delay.unwrap_or_default());
        ScheduleConfig(backoff.jitter(self.jitter))
    }
}
