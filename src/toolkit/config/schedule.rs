//! The settings of a schedule.

use std::time::Duration;

use super::{ConfigError, Result, Section, Value, schema::Type, variant::Tagged};
use crate::schedule::{
    self, Backoff,
    configured::{ScheduleConfig, Shape},
    parts::Parts,
};

const SCHEDULE: Tagged<Parts, ScheduleConfig> = Tagged {
    fields: &[
        ("shape", Type::Tag),
        ("delay", Type::Time(|it| &mut it.delay)),
        ("delays", Type::TimeList(|it| &mut it.delays)),
        ("factor", Type::Factor(|it| &mut it.factor)),
        ("retries", Type::CountOrUnlimited(|it| &mut it.retries)),
        ("max_attempts", Type::Attempts(|it| &mut it.retries)),
        ("within", Type::OptionalTime(|it| &mut it.within)),
        ("max_delay", Type::OptionalTime(|it| &mut it.max_delay)),
        ("min_delay", Type::OptionalTime(|it| &mut it.min_delay)),
        ("jitter", Type::Jitter(|it| &mut it.jitter)),
        ("jitter_around", Type::Jitter(|it| &mut it.jitter_around)),
    ],
    variants: &[
        ("exponential", &["delay", "factor"], |it| {
            schedule::exponential(it.delay).factor(it.factor).into()
        }),
        ("fixed", &["delay"], |it| schedule::fixed(it.delay).into()),
        ("linear", &["delay"], |it| schedule::linear(it.delay).into()),
        ("fibonacci", &["delay"], |it| schedule::fibonacci(it.delay).into()),
        ("decorrelated", &["delay"], |it| schedule::decorrelated(it.delay, Duration::MAX).into()),
        ("delays", &["delays"], |it| schedule::delays(it.delays.clone()).into()),
        ("immediate", &[], |_| schedule::immediate().into()),
        ("never", &[], |_| schedule::never().into()),
    ],
    implied: &[(&["delays"], "delays")],
};

impl Section for ScheduleConfig {
    fn read(value: Value) -> Result<Self> {
        // Every built-in shape starts with the default factor and modifiers.
        let mut parts = Parts::of(&schedule::immediate().into());
        let shape = SCHEDULE.read(value, &mut parts)?;
        if parts.jitter > 0.0 && parts.jitter_around > 0.0 {
            let problem = "a schedule has one jitter; remove this or `jitter`";
            return Err(ConfigError::new(problem).under("jitter_around"));
        }
        Ok(parts.modify(shape))
    }

    fn write(&self) -> Result<Value> {
        if self.0.seed.is_some() {
            let problem = "a seed is for tests, and cannot be written";
            return Err(ConfigError::new(problem).under("seed"));
        }
        SCHEDULE.write(Parts::of(self), |built| built.0.shape == self.0.shape)
    }
}

impl Section for Backoff {
    fn read(value: Value) -> Result<Self> {
        let ScheduleConfig(backoff) = ScheduleConfig::read(value)?;
        let Shape::Curve(curve) = backoff.shape else {
            let problem = "a `Backoff` cannot hold a list; write a `shape` and a `delay`";
            return Err(ConfigError::new(problem).under("delays"));
        };
        Ok(backoff.with_shape(curve))
    }

    fn write(&self) -> Result<Value> {
        ScheduleConfig::from(*self).write()
    }
}
