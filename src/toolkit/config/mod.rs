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
//! logged once, as it is read.
//!
//! The [manual](crate::manual::configuration) lists the fields.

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
