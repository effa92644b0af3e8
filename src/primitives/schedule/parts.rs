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
    pub(crate) jitter_around: f64,
}

impl Parts {
    pub(crate) fn of(ScheduleConfig(backoff): &ScheduleConfig) -> Self {
        let (fraction, is_around) = (backoff.jitter.fraction(), backoff.jitter.is_around());
        let modifiers = Self {
            retries: backoff.retries,
            within: Some(backoff.within.get()).filter(|&limit| limit < Duration::MAX),
            max_delay: Some(backoff.max_delay.get()).filter(|&cap| cap < Duration::MAX),
            min_delay: Some(backoff.min_delay.get()).filter(|floor| !floor.is_zero()),
            jitter: if is_around { 0.0 } else { fraction },
            jitter_around: if is_around { fraction } else { 0.0 },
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
        ScheduleConfig(match self.jitter_around {
            0.0 => backoff.jitter(self.jitter),
            fraction => backoff.jitter_around(fraction),
        })
    }
}
