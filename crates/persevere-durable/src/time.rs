//! Times as they are stored: whole milliseconds since 1970, which neither wrap nor panic.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(i64);

impl Time {
    /// The last millisecond of the year 9999. Sums stop here, and it stands for "never".
    pub const NEVER: Self = Self(253_402_300_799_999);

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::NEVER.0))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// The millisecond that `time` falls in.
    pub fn floor(time: SystemTime) -> Self {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::from_millis(since.as_millis().try_into().unwrap_or(i64::MAX))
    }

    /// The first millisecond that is not before `time`.
    pub fn ceil(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// Rounds up, so that no wait is cut short.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000).min(Time::NEVER.0 as u128) as i64
}

pub(crate) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0 + millis(duration))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        duration(self.0 - earlier.0)
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        UNIX_EPOCH + duration(time.0)
    }
}
