//! The settings of a policy.

use std::sync::Arc;

use super::{
    ConfigError, Result, ScheduleConfig, Section, Value, entries,
    schema::{self, Field, Type},
};
use crate::{
    Policy,
    breaker::CircuitBreakerBuilder,
    budget::RetryBudgetBuilder,
    schedule::{Backoff, Delays},
};

const FIELDS: &[Field<Policy>] = &[
    ("total", Type::Time(|it| &mut it.total)),
    ("attempt_timeout", Type::OptionalTime(|it| &mut it.attempt_timeout)),
    ("retries", Type::Retries(|it| &mut it.retries)),
    ("schedule", SCHEDULE),
    ("breaker", BREAKER),
    ("budget", BUDGET),
];

const SCHEDULE: Type<Policy> = Type::Table(
    |it, table| ScheduleConfig::read(table).map(|new| it.schedule = Some(Arc::new(new))),
    write_schedule,
);

const BREAKER: Type<Policy> = Type::Table(
    |it, table| CircuitBreakerBuilder::read(table).map(|new| it.breaker = Some(new.build())),
    |it| Some(it.breaker.as_ref()?.settings().write()),
);

const BUDGET: Type<Policy> = Type::Table(
    |it, table| RetryBudgetBuilder::read(table).map(|new| it.budget = Some(new.build())),
    |it| Some(it.budget.as_ref()?.settings().write()),
);

fn write_schedule(policy: &Policy) -> Option<Result<Value>> {
    let schedule = policy.schedule.as_ref()?;
    let known = (schedule.downcast::<ScheduleConfig>().cloned())
        .or_else(|| Some((*schedule.downcast::<Backoff>()?).into()))
        .or_else(|| Some(schedule.downcast::<Backoff<Delays<Vec<_>>>>()?.clone().into()));
    let problem =
        "only a built-in shape with its modifiers, or `delays` of a `Vec`, can be written";
    Some(known.map_or_else(|| Err(ConfigError::new(problem)), |known| known.write()))
}

impl Section for Policy {
    fn read(value: Value) -> Result<Self> {
        let policy = entries::read(FIELDS, value, Self::default())?;
        // The setter knows which durations mean no limit.
        let limit = policy.attempt_timeout.unwrap_or_default();
        Ok(policy.attempt_timeout(limit))
    }

    fn write(&self) -> Result<Value> {
        schema::write(FIELDS, self.clone()).map(Value::Table)
    }
}
