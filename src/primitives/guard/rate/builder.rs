use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use crate::base::{InvalidSetting, assert_valid, invalid, one_line};

/// The settings of a [`RateLimiter`](crate::RateLimiter), from its [`builder`](crate::RateLimiter::builder).
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// // Ten calls a second, of which three may start together.
/// let limiter = persevere::RateLimiter::builder(10, secs(1)).burst(3).build();
/// let began = tokio::time::Instant::now();
///
/// for expected in [0, 0, 0, 100, 200] {
///     limiter.acquire().await.unwrap();
///     assert_eq!(began.elapsed(), ms(expected));
/// }
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "call `build` to make the rate limiter"]
pub struct RateLimiterBuilder {
    pub(crate) calls: u32,
    pub(crate) period: Duration,
    pub(crate) burst: u32,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) name: Arc<str>,
}

impl RateLimiterBuilder {
    #[track_caller]
    pub(super) fn new(calls: u32, period: Duration) -> Self {
        Self { calls, period, burst: 1, max_wait: None, name: Arc::default() }.checked()
    }

    /// Lets up to `calls` start together, if that many slots have gone unused. The default is 1,
    /// which keeps all starts evenly spaced.
    ///
    /// # Panics
    /// If `calls` is zero.
    #[track_caller]
    pub fn burst(self, calls: u32) -> Self {
        Self { burst: calls, ..self }.checked()
    }

    /// Refuses at once a caller who would wait for longer than this. With zero, nobody waits.
    ///
    /// By default only the caller's deadline bounds the wait.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let limiter = persevere::RateLimiter::builder(1, secs(60)).max_wait(secs(5)).build();
    ///
    /// limiter.acquire().await.unwrap();
    /// assert_eq!(limiter.acquire().await.unwrap_err().retry_after(), Some(secs(60)));
    /// # }
    /// ```
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { max_wait: Some(wait).filter(|&wait| wait < Duration::MAX), ..self }
    }

    /// Names the rate limiter in its refusals. The text is kept on one line, and cut to 256 bytes.
    pub fn name(self, name: impl Display) -> Self {
        Self { name: one_line(&name), ..self }
    }

    /// The time between two slots, in whole nanoseconds.
    pub(crate) fn interval(&self) -> Duration {
        (self.period / self.calls).max(Duration::from_nanos(1))
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        match (self.calls, u32::from(!self.period.is_zero()), self.burst) {
            (calls @ 0, ..) => invalid!(calls, "must be at least 1"),
            (_, period @ 0, _) => invalid!(period, "must be more than zero"),
            (.., burst @ 0) => invalid!(burst, "must be at least 1"),
            _ => Ok(()),
        }
    }

    #[track_caller]
    fn checked(self) -> Self {
        assert_valid(self.validate());
        self
    }
}
