//! The settings of a schedule.

use std::time::Duration;

use super::{
    ConfigError, Section, Value, duration,
    fields::{Fields, Kind, Layout, Table, required},
    scalar,
    value::{MOST_ENTRIES, too_many_entries},
};
use crate::schedule::{
    self, Backoff,
    configured::{ScheduleConfig, Shape},
};

const LAYOUT: &Layout = &[
    ("shape", Kind::Plain),
    ("delay", Kind::Time),
    ("delays", Kind::Time),
    ("factor", Kind::Plain),
    ("retries", Kind::Plain),
    ("within", Kind::Time),
    ("max_delay", Kind::Time),
    ("min_delay", Kind::Time),
    ("jitter", Kind::Plain),
];

const SHAPES: &[&str] = &[
    "exponential",
    "fixed",
    "linear",
    "fibonacci",
    "decorrelated",
    "delays",
    "immediate",
    "never",
];

fn read_shape(
    fields: &mut Fields,
    shape: &str,
    chosen: &str,
) -> Result<ScheduleConfig, ConfigError> {
    let mut delay = || required(fields.duration("delay")?, "delay", chosen);
    Ok(match shape {
        "never" => schedule::never().into(),
        "immediate" => schedule::immediate().into(),
        "fixed" => schedule::fixed(delay()?).into(),
        "linear" => schedule::linear(delay()?).into(),
        "fibonacci" => schedule::fibonacci(delay()?).into(),
        "decorrelated" => schedule::decorrelated(delay()?, Duration::MAX).into(),
        "exponential" => {
            let doubling = schedule::exponential(delay()?);
            let factor = fields.read("factor", scalar::factor)?;
            factor.map_or(doubling, |factor| doubling.factor(factor)).into()
        }
        _ => {
            let waits = fields.read_in_unit("delays", duration::read_list)?;
            schedule::delays(required(waits, "delays", chosen)?).into()
        }
    })
}

impl Section for ScheduleConfig {
    fn read(value: Value) -> Result<Self, ConfigError> {
        let mut fields = Fields::open(value, LAYOUT)?;
        fields.ignore_nulls(&["within", "max_delay", "min_delay", "jitter"]);
        let named = fields.read("shape", |value| scalar::word(value, SHAPES))?;
        let shape = named.or(fields.has("delays").then_some("delays")).ok_or_else(|| {
            ConfigError::new(format!("missing; write one of {}", SHAPES.join(", "))).under("shape")
        })?;
        let chosen = &format!("the shape `{shape}`");
        let Self(unmodified) = read_shape(&mut fields, shape, chosen)?;
        let backoff = unmodified
            .retries(fields.read("retries", scalar::retries)?.unwrap_or(u32::MAX))
            .within(fields.duration("within")?.unwrap_or(Duration::MAX))
            .max_delay(fields.duration("max_delay")?.unwrap_or(Duration::MAX))
            .min_delay(fields.duration("min_delay")?.unwrap_or_default())
            .jitter(fields.read("jitter", scalar::jitter)?.unwrap_or_default());
        fields.finish(chosen).map(|()| Self(backoff))
    }

    fn write(&self) -> Result<Value, ConfigError> {
        let modifiers = self.0.modifiers();
        if modifiers.is_seeded {
            return Err(
                ConfigError::new("a seed is for tests, and cannot be written").under("seed")
            );
        }
        let mut table = Table::default();
        match self.0.shape() {
            Shape::Curve(curve) => {
                let (shape, delay, factor) = curve.parts();
                table.set("shape", shape);
                table.duration("delay", delay)?;
                factor.into_iter().for_each(|factor| table.set("factor", factor));
            }
            Shape::List(waits) if waits.len() > MOST_ENTRIES => {
                return Err(too_many_entries().under("delays"));
            }
            Shape::List(waits) => {
                let waits: Result<_, _> = waits.iter().copied().map(duration::write).collect();
                table.try_set("delays", waits.map(Value::List))?;
            }
        }
        if self.0.retries < u32::MAX {
            table.set("retries", self.0.retries);
        }
        for (name, value, unset) in [
            ("within", modifiers.within, Duration::MAX),
            ("max_delay", modifiers.max_delay, Duration::MAX),
            ("min_delay", modifiers.min_delay, Duration::ZERO),
        ] {
            if value != unset {
                table.duration(name, value)?;
            }
        }
        if modifiers.jitter > 0.0 {
            table.set("jitter", modifiers.jitter);
        }
        Ok(table.finish())
    }
}

impl Section for Backoff {
    fn read(value: Value) -> Result<Self, ConfigError> {
        let ScheduleConfig(backoff) = ScheduleConfig::read(value)?;
        match backoff.shape() {
            Shape::Curve(curve) => Ok(backoff.with_shape(*curve)),
            Shape::List(_) => {
                let problem = "a `Backoff` cannot hold a list; write a `shape` and a `delay`";
                Err(ConfigError::new(problem).under("delays"))
            }
        }
    }

    fn write(&self) -> Result<Value, ConfigError> {
        ScheduleConfig::from(*self).write()
    }
}
