use super::{
    ConfigError, ScheduleConfig, Section, Value,
    fields::{Fields, Kind, Layout, Table},
    scalar,
};
use crate::{
    Policy,
    breaker::CircuitBreakerBuilder,
    budget::RetryBudgetBuilder,
    schedule::{Backoff, Delays},
};

const LAYOUT: &Layout = &[
    ("total", Kind::Time),
    ("attempt_timeout", Kind::Time),
    ("retries", Kind::Plain),
    ("schedule", Kind::Table),
    ("breaker", Kind::Table),
    ("budget", Kind::Table),
];

impl Section for Policy {
    fn read(value: Value) -> Result<Self, ConfigError> {
        let mut fields = Fields::open(value, LAYOUT)?;
        fields.ignore_nulls(&["attempt_timeout", "schedule", "breaker", "budget"]);
        let mut policy = Self::new(fields.duration("total")?.unwrap_or(Self::DEFAULT_TOTAL))
            .attempt_timeout(fields.duration("attempt_timeout")?.unwrap_or_default())
            .retries(fields.read("retries", scalar::retries)?.unwrap_or(u32::MAX));
        if let Some(schedule) = fields.section::<ScheduleConfig>("schedule")? {
            policy = policy.schedule(schedule);
        }
        policy.breaker = fields.section("breaker")?.map(CircuitBreakerBuilder::build);
        policy.budget = fields.section("budget")?.map(RetryBudgetBuilder::build);
        Ok(policy)
    }

    fn write(&self) -> Result<Value, ConfigError> {
        let mut table = Table::default();
        table.duration("total", self.total)?;
        if let Some(limit) = self.attempt_timeout {
            table.duration("attempt_timeout", limit)?;
        }
        if self.retries < u32::MAX {
            table.set("retries", self.retries);
        }
        if let Some(schedule) = &self.schedule {
            let written = (schedule.downcast::<ScheduleConfig>().map(Section::write))
                .or_else(|| schedule.downcast::<Backoff>().map(Section::write))
                .or_else(|| {
                    let list = schedule.downcast::<Backoff<Delays<Vec<_>>>>()?;
                    Some(ScheduleConfig::from(list.clone()).write())
                });
            let problem =
                "only a built-in shape with its modifiers, or `delays` of a `Vec`, can be written";
            table.try_set("schedule", written.unwrap_or_else(|| Err(ConfigError::new(problem))))?;
        }
        if let Some(breaker) = &self.breaker {
            table.try_set("breaker", breaker.settings().write())?;
        }
        if let Some(budget) = &self.budget {
            table.try_set("budget", budget.settings().write())?;
        }
        Ok(table.finish())
    }
}
