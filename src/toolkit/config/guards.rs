//! The settings of a breaker and of a budget.

use super::{
    ConfigError, Section, Value,
    fields::{Fields, Kind, Layout, Table, required},
    scalar,
};
use crate::{
    breaker::{CircuitBreaker, CircuitBreakerBuilder, Trip, trip::Rule},
    budget::RetryBudgetBuilder,
};

const BREAKER: &Layout = &[
    ("trip", Kind::Plain),
    ("failures", Kind::Plain),
    ("calls", Kind::Plain),
    ("period", Kind::Time),
    ("percent", Kind::Plain),
    ("min_calls", Kind::Plain),
    ("open_for", Kind::Time),
    ("probes", Kind::Plain),
    ("name", Kind::Plain),
];

/// Each trip, with the field that gives it away when it is not named.
const TRIPS: [(&str, &str); 4] = [
    ("rate", "percent"),
    ("in_last", "calls"),
    ("in_period", "period"),
    ("consecutive", "failures"),
];

const BUDGET: &Layout =
    &[("percent", Kind::Plain), ("floor_per_second", Kind::Plain), ("window", Kind::Time)];

fn read_rule(fields: &mut Fields, trip: &str, chosen: &str) -> Result<Rule, ConfigError> {
    let count =
        |fields: &mut Fields, name| required(fields.read(name, scalar::count)?, name, chosen);
    let period = |fields: &mut Fields| required(fields.duration("period")?, "period", chosen);
    Ok(match trip {
        "rate" => Rule::Rate {
            percent: required(fields.read("percent", scalar::percent)?, "percent", chosen)?,
            min_calls: count(fields, "min_calls")?,
            period: period(fields)?,
        },
        "in_last" => {
            Rule::InLast { failures: count(fields, "failures")?, calls: count(fields, "calls")? }
        }
        "in_period" => {
            Rule::InPeriod { failures: count(fields, "failures")?, period: period(fields)? }
        }
        _ => Rule::Consecutive { failures: count(fields, "failures")? },
    })
}

fn write_name(name: &str) -> Result<Value, ConfigError> {
    if scalar::unquoted(name) == name {
        Ok(name.into())
    } else {
        Err(ConfigError::about(
            &name.into(),
            "the spaces or quotes around it would not be read back",
        ))
    }
}

/// Applies the rules of the constructors, which would panic, and adds the value to their message.
fn validate(settings: &CircuitBreakerBuilder) -> Result<(), ConfigError> {
    let Err(sentence) = settings.validate() else { return Ok(()) };
    let (name, problem) = sentence.split_once(' ').unwrap_or_default();
    let name = name.trim_matches('`');
    let mut fields = Fields::open(settings.write()?, BREAKER)?;
    fields.read(name, |value| Err::<(), _>(ConfigError::about(value, problem)))?;
    Err(ConfigError::new(sentence))
}

impl Section for CircuitBreakerBuilder {
    fn read(value: Value) -> Result<Self, ConfigError> {
        let mut fields = Fields::open(value, BREAKER)?;
        fields.ignore_nulls(&["name"]);
        let named =
            fields.read("trip", |value| scalar::word(value, &TRIPS.map(|(trip, _)| trip)))?;
        let implied = TRIPS.iter().find(|(_, field)| fields.has(field)).map(|&(trip, _)| trip);
        let trip = named.or(implied).unwrap_or("consecutive");
        let chosen = &format!("the trip `{trip}`");

        let mut settings = CircuitBreaker::builder(Trip(read_rule(&mut fields, trip, chosen)?));
        settings.open_for = fields.duration("open_for")?.unwrap_or(settings.open_for);
        settings.probes = fields.read("probes", scalar::count)?.unwrap_or(settings.probes);
        let name = fields.read("name", |value| scalar::text(value, "a name"))?;
        fields.finish(chosen)?;
        validate(&settings).map(|()| settings.name(name.unwrap_or_default()))
    }

    fn write(&self) -> Result<Value, ConfigError> {
        let mut table = Table::default();
        let (trip, counts, period) = match self.trip.0 {
            Rule::Consecutive { failures } => ("consecutive", vec![("failures", failures)], None),
            Rule::InLast { failures, calls } => {
                ("in_last", vec![("failures", failures), ("calls", calls)], None)
            }
            Rule::InPeriod { failures, period } => {
                ("in_period", vec![("failures", failures)], Some(period))
            }
            Rule::Rate { percent, min_calls, period } => {
                ("rate", vec![("percent", percent), ("min_calls", min_calls)], Some(period))
            }
        };
        table.set("trip", trip);
        counts.into_iter().for_each(|(name, count)| table.set(name, count));
        if let Some(period) = period {
            table.duration("period", period)?;
        }
        table.duration("open_for", self.open_for)?;
        table.set("probes", self.probes);
        if !self.name.is_empty() {
            table.try_set("name", write_name(&self.name))?;
        }
        Ok(table.finish())
    }
}

impl Section for RetryBudgetBuilder {
    fn read(value: Value) -> Result<Self, ConfigError> {
        let mut fields = Fields::open(value, BUDGET)?;
        let Self { percent, floor_per_second: floor, window } = Self::default();
        Ok(Self {
            percent: fields.read("percent", scalar::percent)?.unwrap_or(percent),
            floor_per_second: fields.read("floor_per_second", scalar::count)?.unwrap_or(floor),
            window: fields.duration("window")?.unwrap_or(window),
        })
    }

    fn write(&self) -> Result<Value, ConfigError> {
        let mut table = Table::default();
        table.set("percent", self.percent);
        table.set("floor_per_second", self.floor_per_second);
        table.duration("window", self.window)?;
        Ok(table.finish())
    }
}
