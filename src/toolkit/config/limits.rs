//! The fields of a bulkhead and of a rate limiter.

use std::time::Duration;

use super::{
    ConfigError, Result, Section, Value,
    entries::Entries,
    scalar,
    schema::{self, Field, Type},
};
use crate::guard::{Bulkhead, BulkheadBuilder, RateLimiter, RateLimiterBuilder};

#[derive(Clone)]
struct BulkheadParts {
    min_limit: u32,
    max_limit: u32,
    builder: BulkheadBuilder,
}

const BULKHEAD: &[Field<BulkheadParts>] = &[
    ("limit", Type::Count(|it| &mut it.builder.limit)),
    ("min_limit", Type::Count(|it| &mut it.min_limit)),
    ("max_limit", Type::Count(|it| &mut it.max_limit)),
    ("max_queue", Type::CountOrUnlimited(|it| &mut it.builder.max_queue)),
    ("max_wait", Type::OptionalTime(|it| &mut it.builder.max_wait)),
    ("name", Type::Name(|it| &mut it.builder.name)),
];

impl Section for BulkheadBuilder {
    fn read(value: Value) -> Result<Self> {
        let entries = Entries::new(value, BULKHEAD)?;
        let adapts = entries.has("min_limit") || entries.has("max_limit");
        entries.require("limit", "write how many attempts may run at once")?;
        if adapts {
            entries.require("max_limit", "an adaptive bulkhead needs it")?;
        }
        let parts = BulkheadParts { min_limit: 1, max_limit: 1, builder: Bulkhead::builder(1) };
        let BulkheadParts { min_limit, max_limit, mut builder } =
            entries.read_all(BULKHEAD, parts)?;
        builder.bounds = adapts.then_some((min_limit, max_limit));
        builder.validate().map_err(ConfigError::invalid)?;
        // The setter knows which duration means no limit.
        let max_wait = builder.max_wait.unwrap_or(Duration::MAX);
        Ok(builder.max_wait(max_wait))
    }

    fn write(&self) -> Result<Value> {
        let (min_limit, max_limit) = self.bounds.unwrap_or_default();
        let applies = |field: &&Field<_>| self.bounds.is_some() || !field.0.ends_with("_limit");
        let parts = BulkheadParts { min_limit, max_limit, builder: self.clone() };
        schema::write(BULKHEAD.iter().filter(applies), parts).map(Value::Table)
    }
}

const RATE_LIMIT: &[Field<RateLimiterBuilder>] = &[
    ("calls", Type::Count(|it| &mut it.calls)),
    ("period", Type::Time(|it| &mut it.period)),
    ("burst", Type::Count(|it| &mut it.burst)),
    ("max_wait", Type::OptionalTime(|it| &mut it.max_wait)),
    ("max_pause", Type::OptionalTime(|it| &mut it.max_pause)),
    ("per_call", Type::Switch(|it| &mut it.is_per_call)),
    ("name", Type::Name(|it| &mut it.name)),
];

impl Section for RateLimiterBuilder {
    fn read(value: Value) -> Result<Self> {
        let mut entries = Entries::new(value, RATE_LIMIT)?;
        entries.require("calls", "write a rate such as \"100/s\"")?;
        let calls = entries.0.iter_mut().find(|entry| entry.name == "calls");
        if let Some(period) = calls.and_then(|entry| split_rate(&mut entry.value)) {
            let period = Value::Table(vec![("period".to_owned(), period)]);
            entries.0.extend(Entries::new(period, RATE_LIMIT)?.0);
        }
        entries.require("period", "write it, a rate such as \"100/s\" or \"1/2s\", or \"off\"")?;
        let has_max_pause = entries.has("max_pause");
        let mut builder = entries.read_all(RATE_LIMIT, RateLimiter::builder(1, Duration::MAX))?;
        // As for `max_wait`, "off" lifts the bound.
        builder.max_pause = builder.max_pause.or(has_max_pause.then_some(Duration::MAX));
        builder.validate().map_err(ConfigError::invalid)?;
        let max_wait = builder.max_wait.unwrap_or(Duration::MAX);
        Ok(builder.max_wait(max_wait))
    }

    fn write(&self) -> Result<Value> {
        schema::write(RATE_LIMIT, self.clone()).map(Value::Table)
    }
}

/// Leaves the calls of `100/s`, `100/10s` or `100 per minute` in `value`, and gives the period.
fn split_rate(value: &mut Value) -> Option<Value> {
    let Value::Text(text) = &*value else { return None };
    let text = scalar::unquoted(text).replace(scalar::is_blank, " ");
    let per = || text.to_ascii_lowercase().find(" per ").map(|at| (&text[..at], &text[at + 5..]));
    let (calls, period) = text.split_once('/').or_else(per)?;
    let one =
        if period.trim().starts_with(|c: char| c.is_alphabetic() && c != 'P') { "1" } else { "" };
    let period = Value::Text(format!("{one}{}", period.trim()));
    *value = calls.into();
    Some(period)
}
