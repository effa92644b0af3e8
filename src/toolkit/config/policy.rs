//! The settings of a policy.

use std::sync::Arc;

use super::{
    ConfigError, Result, ScheduleConfig, Section, Value,
    entries::Entries,
    line, scalar,
    schema::{self, Field, Type},
};
use crate::guard::{BulkheadBuilder, Bulkheads, RateLimiterBuilder, RateLimiters};
use crate::{
    Policy,
    breaker::{CircuitBreakerBuilder, CircuitBreakers},
    budget::RetryBudgetBuilder,
    policy::{Budget, Parts, Plan, as_limit},
    schedule::{Backoff, Delays},
};

const FIELDS: &[Field<Plan>] = &[
    ("total", Type::Time(|it| &mut it.total)),
    ("attempt_timeout", Type::OptionalTime(|it| &mut it.attempt_timeout)),
    ("idle_timeout", Type::OptionalTime(|it| &mut it.idle_timeout)),
    ("first_item_timeout", Type::OptionalTime(|it| &mut it.first_item_timeout)),
    ("retries", Type::CountOrUnlimited(|it| &mut it.retries)),
    ("max_attempts", Type::Attempts(|it| &mut it.retries)),
    ("schedule", SCHEDULE),
    ("breaker", BREAKER),
    ("breakers", BREAKERS),
    ("budget", BUDGET),
    ("bulkhead", BULKHEAD),
    ("bulkheads", BULKHEADS),
    ("rate_limit", RATE_LIMIT),
    ("rate_limits", RATE_LIMITS),
    ("propagate_deadline", Type::Switch(|it| &mut it.propagates_deadline)),
];

const SCHEDULE: Type<Plan> = Type::Table(
    |it, table| ScheduleConfig::read(table).map(|new| it.schedule = Some(Arc::new(new))),
    write_schedule,
);

const BREAKER: Type<Plan> = Type::Table(
    |it, table| {
        read_guard(table).map(|new| it.shared_mut().breaker = new.map(CircuitBreakerBuilder::build))
    },
    |it| Some(it.shared().breaker.as_ref()?.settings().write()),
);

const BREAKERS: Type<Plan> = Type::Table(
    |it, table| {
        read_guard(table).map(|new| it.shared_mut().breakers = new.map(CircuitBreakers::new))
    },
    |it| Some(it.shared().breakers.as_ref()?.settings().write()),
);

const BUDGET: Type<Plan> = Type::Table(
    |it, table| {
        let given = read_guard(table)?.map(RetryBudgetBuilder::build);
        it.budget = given.map_or(Budget::Off, Budget::Given);
        Ok(())
    },
    |it| match &it.budget {
        Budget::Lazy(_) | Budget::Own(_) => None,
        Budget::Given(budget) => Some(budget.settings().write()),
        Budget::Off => Some(Ok(Value::Text("off".to_owned()))),
    },
);

const BULKHEAD: Type<Plan> = Type::Table(
    |it, table| {
        read_guard(table).map(|new| it.shared_mut().bulkhead = new.map(BulkheadBuilder::build))
    },
    |it| Some(it.shared().bulkhead.as_ref()?.settings().write()),
);

const RATE_LIMIT: Type<Plan> = Type::Table(
    |it, table| {
        read_guard(table).map(|new| {
            it.shared_mut().rate_limiters = Vec::from_iter(new.map(RateLimiterBuilder::build))
        })
    },
    |it| Some(it.shared().rate_limiters.first()?.settings().write()),
);

const BULKHEADS: Type<Plan> = Type::Table(
    |it, table| read_guard(table).map(|new| it.shared_mut().bulkheads = new.map(Bulkheads::new)),
    |it| Some(it.shared().bulkheads.as_ref()?.settings().write()),
);

const RATE_LIMITS: Type<Plan> = Type::Table(
    |it, table| {
        read_guard(table).map(|new| {
            it.shared_mut().rate_limiters_by_key = Vec::from_iter(new.map(RateLimiters::new))
        })
    },
    |it| Some(it.shared().rate_limiters_by_key.first()?.settings().write()),
);

/// Gives `None` for a guard that is switched off.
fn read_guard<S: Section>(table: Value) -> Result<Option<S>> {
    let is_off = |(key, value): &(String, Value)| match value {
        _ if !key.is_empty() => false,
        Value::Text(text) => scalar::means_off(&Value::Text(line::without_comments(text))),
        other => scalar::means_off(other),
    };
    let pieces = table.into_table();
    match pieces.iter().find(|piece| is_off(piece)) {
        None => S::read(Value::Table(pieces)).map(Some),
        Some(_) if pieces.len() == 1 => Ok(None),
        Some((_, off)) => {
            Err(ConfigError::about(off, "it is both switched off and set; keep one of the two"))
        }
    }
}

fn write_schedule(plan: &Plan) -> Option<Result<Value>> {
    let schedule = plan.schedule.as_ref()?;
    let known = (schedule.downcast::<ScheduleConfig>().cloned())
        .or_else(|| Some((*schedule.downcast::<Backoff>()?).into()))
        .or_else(|| Some(schedule.downcast::<Backoff<Delays<Vec<_>>>>()?.clone().into()));
    let problem =
        "only a built-in shape with its modifiers, or `delays` of a `Vec`, can be written";
    Some(known.map_or_else(|| Err(ConfigError::new(problem)), |known| known.write()))
}

impl Section for Policy {
    fn read(value: Value) -> Result<Self> {
        let entries = Entries::new(value, FIELDS)?;
        let stated = match entries.0.is_empty() {
            true => Parts::NONE,
            false => Parts::stated_by(|field| entries.has(field)),
        };
        let mut plan = entries.read_all(FIELDS, Plan::default())?;
        (plan.read, plan.stated) = (Parts::ALL, stated);
        plan.attempt_timeout = plan.attempt_timeout.and_then(as_limit);
        plan.idle_timeout = plan.idle_timeout.and_then(as_limit);
        plan.first_item_timeout = plan.first_item_timeout.and_then(as_limit);
        plan.update_times();
        Ok(Self::of(plan))
    }

    fn write(&self) -> Result<Value> {
        let plan = self.plan();
        if plan.total.is_zero() && !plan.is_one_attempt() {
            let problem =
                "a total of zero runs nothing, but as a setting it would mean one attempt";
            return Err(ConfigError::new(problem).under("total"));
        }
        // A total that is written holds for calls and streams alike, so it cannot stand for two defaults.
        let has_one_total = plan.longest_outage() == plan.deadline();
        let fields = FIELDS.iter().filter(|(name, _)| has_one_total || *name != "total");
        schema::write(fields, plan).map(Value::Table)
    }
}
