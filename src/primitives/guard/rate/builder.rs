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
    pub(crate) max_pause: Option<Duration>,
    pub(crate) is_per_call: bool,
    pub(crate) name: Arc<str>,
}

/// A rate limiter's settings as data, from [`RateLimiterBuilder::quota`], for a guard that keeps
/// the same quota somewhere else. Each field is the builder's setting of that name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// How much may be spent in each period.
    pub calls: u32,
    /// The length of that period.
    pub period: Duration,
    /// How much may be spent at once.
    pub burst: u32,
    /// The longest that a caller waits.
    pub max_wait: Option<Duration>,
    /// The longest that one demand pauses all callers.
    pub max_pause: Duration,
    /// Whether every call counts as 1.
    pub is_per_call: bool,
}

/// Long enough for the bans that servers give, and short enough to get over a mistaken one.
const DEFAULT_MAX_PAUSE: Duration = Duration::from_secs(10 * 60);

impl RateLimiterBuilder {
    #[track_caller]
    pub(super) fn new(calls: u32, period: Duration) -> Self {
        let (max_wait, max_pause, name) = (None, None, Arc::default());
        Self { calls, period, burst: 1, max_wait, max_pause, is_per_call: false, name }.checked()
    }

    /// Lets up to `calls` start together, if that many slots have gone unused. The default is 1,
    /// which keeps all starts evenly spaced.
    ///
    /// No period ever holds more than the limiter's quota: with `burst(60)` on 60 a minute, all 60
    /// can start at once, and the next starts a minute later. To know that in bounded memory, the
    /// limiter may hold back up to 1% of a quota that is above 100.
    ///
    /// A burst *above* the quota asks for more than that, and makes a plain token bucket:
    /// `builder(1, interval).burst(n)` admits what governor's
    /// `Quota::with_period(interval).allow_burst(n)` does.
    ///
    /// A burst is also the largest [`Cost`](crate::Cost) that fits. Without one, that is the quota.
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

    /// Bounds the [`pause`](crate::RateLimiter::pause) that one demand of a server can cause. With
    /// zero, there are no pauses.
    ///
    /// The default is ten minutes, or the period if that is longer.
    pub fn max_pause(self, wait: Duration) -> Self {
        Self { max_pause: Some(wait), ..self }
    }

    /// Counts every attempt as 1, whatever its [`Cost`](crate::Cost). This is for a quota of
    /// requests beside one of tokens.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let requests = persevere::RateLimiter::builder(1, Duration::from_secs(60)).per_call().build();
    /// assert!(requests.try_acquire_many(5000).is_ok());
    /// ```
    pub fn per_call(self) -> Self {
        Self { is_per_call: true, ..self }
    }

    /// Names the rate limiter in its refusals. The text is kept on one line, and cut to 256 bytes.
    pub fn name(self, name: impl Display) -> Self {
        Self { name: one_line(&name), ..self }
    }

    /// These settings, to be read.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let quota = persevere::RateLimiter::builder(60, Duration::from_secs(60)).quota();
    /// assert_eq!((quota.calls, quota.burst, quota.max_pause.as_secs()), (60, 1, 600));
    /// ```
    pub fn quota(&self) -> Quota {
        let &Self { calls, period, burst, max_wait, is_per_call, .. } = self;
        Quota { calls, period, burst, max_wait, max_pause: self.longest_pause(), is_per_call }
    }

    pub(super) fn longest_pause(&self) -> Duration {
        self.max_pause.unwrap_or(self.period.max(DEFAULT_MAX_PAUSE))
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
