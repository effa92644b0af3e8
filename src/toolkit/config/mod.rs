//! Policies, schedules, breakers, budgets and limits from TOML, JSON or the environment, and back.
//! Needs the feature `serde`.
//!
//! [`Policy`], [`ScheduleConfig`], [`Backoff`], [`CircuitBreakerBuilder`], [`RetryBudgetBuilder`],
//! [`BulkheadBuilder`] and [`RateLimiterBuilder`] implement serde's traits for any self-describing
//! format. They also implement [`FromStr`] for one line of text, which [`to_line`] writes.
//!
//! ```
//! use persevere::Policy;
//!
//! let from_file: Policy = toml::from_str(r#"
//!     total = "1m30s"
//!     schedule = { shape = "exponential", delay = "500ms", jitter = 0.5 }
//! "#)?;
//! let from_variable: Policy =
//!     "total=90s, schedule=exponential, schedule.delay=0.5 s, schedule.jitter=50%".parse()?;
//! assert_eq!(from_file.explain(), from_variable.explain());
//!
//! assert_eq!(
//!     "total=30".parse::<Policy>().unwrap_err().to_string(),
//!     r#"`total` = "30": a bare number is ambiguous; write "30s" or "30ms""#,
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With the feature `tracing`, each [`Warning`](crate::policy::Warning) about what is read is
//! logged once, as it is read. To stay fast, that check looks at only the first 1,024 retries.
//!
//! The [manual](crate::manual::configuration) lists the fields. A [`Backoff`] takes those of a
//! [`ScheduleConfig`], except `delays`. Writing leaves out observers, listeners, your own guards and
//! the state of the others.
//!
//! # Spellings
//!
//! | A duration | Result |
//! |---|---|
//! | `500ms`, `1m30s`, `1.5 s`, `2 Minutes`, `1d 12h`, `2w`, `PT30S`, `00:01:30`, `0` | Accepted. A day is 24 hours. |
//! | `1,5s` | 1.5 s |
//! | `forever`, `unlimited` | `Duration::MAX` |
//! | `total_ms = 1500` | A duration field takes a number if you add `_ms`, `_secs`, `_minutes`, `_hours` or `_days` to its name. |
//! | `30`, `1,500ms`, `1M` | Refused, because each is ambiguous |
//! | `1mo`, `1y` | Refused, because they have no fixed length |
//! | Empty, negative, a fraction of a nanosecond, or over 500 years | Refused |
//!
//! Names and keywords are read in any case, so `max_delay`, `MAX_DELAY`, `max-delay` and `maxDelay`
//! are the same field. Spaces and quotes around a value are ignored, and numbers may be strings.
//!
//! `none`, `off` or `false` turns off a field whose default is none. That also works for `budget`,
//! `slow_after`, `max_wait`, `within`, `max_delay`, `min_delay`, `jitter` and `jitter_around`. `null`
//! is accepted only where leaving the field out means none. For `attempt_timeout`, `idle_timeout`
//! and `first_item_timeout`, `0` means none too.
//!
//! Any other spelling, such as `yes` for `true`, is an error that gives the fix. It is also an error
//! to set a field twice, to set both `retries` and `max_attempts`, to set `max_attempts` to 0, or to
//! give more than 64 KiB of text or 1,000 entries in a list or table.
//!
//! # One line
//!
//! serde accepts a line of `field=value` pairs wherever it expects a table.
//!
//! - Commas, semicolons or spaces separate the pairs.
//! - A dot or an underscore selects a field of a nested table, as in `schedule.delay`.
//! - A value with no name sets the table's first field: `total`, `shape`, `trip`, `percent`, `limit`
//!   or `calls`.
//! - A `#` after a space begins a comment. Quote a value that contains such a `#`, or an `=`.
//!
//! # With figment
//!
//! figment merges its sources key by key before the policy sees them. If your defaults include a
//! serialized policy, a user's `total_ms` conflicts with the default `total`, and `shape = "fixed"`
//! with the default `factor`. So leave the policy out of the serialized defaults, and give serde a
//! default instead:
//!
//! ```
//! use figment::Figment;
//! use figment::providers::{Format, Serialized, Toml};
//! use persevere::{Policy, config::to_line, schedule::exponential};
//! use std::time::Duration;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Config {
//!     port: u16,
//!     #[serde(skip_serializing, default = "default_upstream")]
//!     upstream: Policy,
//! }
//!
//! fn default_upstream() -> Policy {
//!     Policy::default().schedule(exponential(Duration::from_secs(1)))
//! }
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let defaults = Figment::from(Serialized::defaults(Config { port: 80, upstream: default_upstream() }));
//!     assert_eq!(defaults.extract::<Config>()?.upstream.explain(), default_upstream().explain());
//!
//!     let config: Config = defaults.merge(Toml::string(r#"
//!         [upstream]
//!         total_ms = 1500
//!         schedule = { shape = "fixed", delay = "100ms" }
//!     "#)).extract()?;
//!     assert_eq!(to_line(&config.upstream)?, "total=1.5s, schedule.shape=fixed, schedule.delay=100ms");
//!     Ok(())
//! }
//! ```
//!
//! The user's `[upstream]` then replaces the whole default policy. If you do serialize the default,
//! users must override a field by the name that it is serialized with, such as `total = "1500ms"`.
//! They must change the shape with a line, such as `schedule = "fixed delay=100ms"`, which replaces
//! the whole table.

mod duration;
mod entries;
mod error;
mod guards;
mod limits;
mod line;
#[cfg(feature = "tracing")]
mod log;
mod policy;
mod scalar;
mod schedule;
mod schema;
mod value;
mod variant;

use std::str::FromStr;

pub use error::ConfigError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use value::{Value, ValueVisitor};

use crate::guard::{BulkheadBuilder, RateLimiterBuilder};
pub use crate::schedule::configured::ScheduleConfig;
use crate::{
    Policy, breaker::CircuitBreakerBuilder, budget::RetryBudgetBuilder, schedule::Backoff,
};

type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// Settings that [`to_line`] can write. The trait is sealed.
#[expect(private_bounds, reason = "this is what seals it")]
pub trait Settings: Section {}

/// One table of a configuration. The path in an error is relative to this table.
trait Section: Sized {
    fn read(value: Value) -> Result<Self>;

    fn write(&self) -> Result<Value>;
}

/// Writes settings as the one line that their [`FromStr`] reads, for an environment variable.
///
/// ```
/// use persevere::{config::to_line, schedule::fixed};
/// use std::time::Duration;
///
/// let schedule = fixed(Duration::from_secs(90)).retries(3);
/// assert_eq!(to_line(&schedule).unwrap(), "shape=fixed, delay=1m30s, retries=3");
/// ```
///
/// # Errors
///
/// If the settings would not read back the same: a schedule that is seeded, combined or the
/// user's own, a list of more than 1,000 delays, a duration over 500 years that is not
/// `Duration::MAX`, or a breaker's name with spaces or quotes around it. `Serialize` fails for the
/// same reasons.
pub fn to_line(settings: &impl Settings) -> Result<String, ConfigError> {
    settings.write().map(|table| line::write("", &table))
}

macro_rules! configurable {
    ($($settings:ty),*) => {$(
        impl Settings for $settings {}

        impl FromStr for $settings {
            type Err = ConfigError;

            fn from_str(line: &str) -> Result<Self, ConfigError> {
                let settings = Self::read(Value::text(line)?)?;
                #[cfg(feature = "tracing")]
                log::warnings(&settings);
                Ok(settings)
            }
        }

        impl<'de> Deserialize<'de> for $settings {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let value = deserializer.deserialize_any(ValueVisitor(&[]))?;
                let settings = Self::read(value).map_err(de::Error::custom)?;
                #[cfg(feature = "tracing")]
                log::warnings(&settings);
                Ok(settings)
            }
        }

        impl Serialize for $settings {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.write().map_err(ser::Error::custom)?.serialize(serializer)
            }
        }
    )*};
}

configurable!(Policy, ScheduleConfig, Backoff, CircuitBreakerBuilder, RetryBudgetBuilder);
configurable!(BulkheadBuilder, RateLimiterBuilder);
