//! The settings of a breaker and of a budget.

use std::time::Duration;

use super::{
    ConfigError, Result, Section, Value, entries,
    schema::{self, Field, Type},
    variant::Tagged,
};
use crate::{
    breaker::{CircuitBreaker, CircuitBreakerBuilder, Trip, trip::Rule, trip::Rule::*},
    budget::RetryBudgetBuilder,
};

/// A breaker's settings, with the arguments of every kind of trip side by side.
struct Parts {
    failures: u32,
    calls: u32,
    period: Duration,
    percent: u32,
    min_calls: u32,
    builder: CircuitBreakerBuilder,
}

const BREAKER: Tagged<Parts, Rule> = Tagged {
    fields: &[
        ("trip", Type::Tag),
        ("failures", Type::Count(|it| &mut it.failures)),
        ("calls", Type::Count(|it| &mut it.calls)),
        ("period", Type::Time(|it| &mut it.period)),
        ("percent", Type::Percent(|it| &mut it.percent)),
        ("min_calls", Type::Count(|it| &mut it.min_calls)),
        ("open_for", Type::Time(|it| &mut it.builder.open_for)),
        ("probes", Type::Count(|it| &mut it.builder.probes)),
        ("slow_after", Type::OptionalTime(|it| &mut it.builder.slow_after)),
        ("name", Type::Name(|it| &mut it.builder.name)),
    ],
    variants: &[
        ("rate", &["percent", "min_calls", "period"], |it| Rate {
            percent: it.percent,
            min_calls: it.min_calls,
            period: it.period,
        }),
        ("rate_in_last", &["percent", "min_calls", "calls"], |it| RateInLast {
            percent: it.percent,
            min_calls: it.min_calls,
            calls: it.calls,
        }),
        ("in_last", &["failures", "calls"], |it| InLast { failures: it.failures, calls: it.calls }),
        ("in_period", &["failures", "period"], |it| InPeriod {
            failures: it.failures,
            period: it.period,
        }),
        ("consecutive", &["failures"], |it| Consecutive { failures: it.failures }),
    ],
    implied: &[
        (&["percent", "period"], "rate"),
        (&["percent", "calls"], "rate_in_last"),
        (&["percent"], "rate"),
        (&["calls"], "in_last"),
        (&["period"], "in_period"),
        (&[], "consecutive"),
    ],
};

impl Parts {
    fn new(builder: CircuitBreakerBuilder) -> Self {
        let period = Duration::ZERO;
        let zero = Self { failures: 0, calls: 0, period, percent: 0, min_calls: 0, builder };
        match zero.builder.trip.0 {
            Consecutive { failures } => Self { failures, ..zero },
            InLast { failures, calls } => Self { failures, calls, ..zero },
            InPeriod { failures, period } => Self { failures, period, ..zero },
            Rate { percent, min_calls, period } => Self { percent, min_calls, period, ..zero },
            RateInLast { percent, min_calls, calls } => Self { percent, min_calls, calls, ..zero },
        }
    }
}

impl Section for CircuitBreakerBuilder {
    fn read(value: Value) -> Result<Self> {
        let mut parts = Parts::new(CircuitBreaker::builder(Trip::consecutive(1)));
        parts.builder.trip = Trip(BREAKER.read(value, &mut parts)?);
        parts.builder.validate().map_err(ConfigError::invalid)?;
        Ok(parts.builder)
    }

    fn write(&self) -> Result<Value> {
        BREAKER.write(Parts::new(self.clone()), |rule| rule == self.trip.0)
    }
}

const BUDGET: &[Field<RetryBudgetBuilder>] = &[
    ("percent", Type::Percent(|it| &mut it.percent)),
    ("floor_per_second", Type::Count(|it| &mut it.floor_per_second)),
    ("window", Type::Time(|it| &mut it.window)),
];

impl Section for RetryBudgetBuilder {
    fn read(value: Value) -> Result<Self> {
        entries::read(BUDGET, value, Self::default())
    }

    fn write(&self) -> Result<Value> {
        schema::write(BUDGET, self.clone()).map(Value::Table)
    }
}
