use std::hash::Hash;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use persevere::schedule::{Schedule, exponential, fixed};

use crate::error::{Error, Result};

const DEFAULT_RETRIES: u32 = 24;

/// A scheduler's settings. [`Scheduler`](crate::Scheduler) documents each.
#[derive(Clone)]
pub(crate) struct Settings {
    pub schedule: Option<Arc<dyn Schedule + Send + Sync>>,
    pub retries: Option<u32>,
    pub concurrency: u32,
    pub interval: Duration,
    pub lease: Duration,
    pub defer_every: Duration,
    pub defer_within: Duration,
    pub free_rejections_for: Duration,
    pub confirm_within: Duration,
    pub shutdown_grace: Duration,
    pub handler_timeout: CallLimit,
    pub hook_timeout: CallLimit,
    pub seed: OnceLock<Option<Duration>>,
}

/// How long a call of the handler or the hook may run.
#[derive(Clone, Copy)]
pub(crate) enum CallLimit {
    /// Nobody has said that calls are long, so a long one is logged before it times out.
    Default(Duration),
    Chosen(Duration),
}

impl CallLimit {
    pub fn time(self) -> Duration {
        let (Self::Default(time) | Self::Chosen(time)) = self;
        time
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            schedule: None,
            retries: None,
            concurrency: 10,
            interval: Duration::from_secs(1),
            lease: Duration::from_mins(1),
            defer_every: Duration::from_mins(5),
            defer_within: Duration::from_hours(12),
            free_rejections_for: Duration::from_hours(12),
            confirm_within: Duration::from_mins(5),
            shutdown_grace: Duration::from_secs(30),
            handler_timeout: CallLimit::Default(Duration::from_hours(1)),
            hook_timeout: CallLimit::Default(Duration::from_mins(5)),
            seed: OnceLock::new(),
        }
    }
}

impl Settings {
    pub fn schedule(&self) -> Arc<dyn Schedule + Send + Sync> {
        self.schedule.clone().unwrap_or_else(|| {
            let doubling = exponential(Duration::from_secs(10));
            Arc::new(doubling.max_delay(Duration::from_hours(1)).jitter(0.2))
        })
    }

    /// The default limit belongs to the default schedule, so it never cuts a user's own short.
    pub fn retries(&self) -> u32 {
        let unset = if self.schedule.is_some() { u32::MAX } else { DEFAULT_RETRIES };
        self.retries.unwrap_or(unset)
    }

    /// What the jobs' jitter is derived from. It is a random wait, so that `testing::seed` governs it.
    pub fn seed(&self) -> impl Hash {
        *self
            .seed
            .get_or_init(|| fixed(Duration::from_hours(100_000)).full_jitter().preview().next())
    }

    pub fn check(&self) -> Result<()> {
        let zeros = [
            ("concurrency", self.concurrency == 0),
            ("interval", self.interval.is_zero()),
            ("lease", self.lease.is_zero()),
            ("defer_every", self.defer_every.is_zero()),
            ("handler_timeout", self.handler_timeout.time().is_zero()),
            ("hook_timeout", self.hook_timeout.time().is_zero()),
        ];
        match zeros.into_iter().find(|&(_, is_zero)| is_zero) {
            Some((name, _)) => Err(Error::invalid(format!("`{name}` must be more than zero"))),
            None => Ok(()),
        }
    }
}
