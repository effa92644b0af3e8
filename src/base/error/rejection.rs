//! Why a circuit breaker refused a call.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::base::time::{Span, millis_rounded_up};

/// A circuit breaker's refusal to admit a call.
///
/// Its message is one line with all the details:
///
/// ```text
/// circuit 'smp.example.org' open since 2026-09-14T10:12:03Z, 42s remaining, after 5 failures; last failure: read timed out
/// ```
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::breaker::{CircuitBreaker, Trip};
///
/// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(secs(60)).build();
/// breaker.try_acquire().unwrap().failure("read timed out");
/// tokio::time::sleep(secs(18)).await;
///
/// let rejection = breaker.try_acquire().unwrap_err();
/// assert_eq!((rejection.retry_after(), rejection.last_failure()), (secs(42), "read timed out"));
/// # }
/// ```
#[doc(alias = "BrokenCircuitException")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    opening: Arc<Opening>,
    remaining: Span,
}

/// What was recorded when a circuit opened. Its rejections share it, so that they allocate nothing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Opening {
    pub(crate) name: Arc<str>,
    pub(crate) since: SystemTime,
    pub(crate) failures: u32,
    pub(crate) last_failure: Arc<str>,
}

impl Rejection {
    pub(crate) fn new(opening: Arc<Opening>, remaining: Span) -> Self {
        Self { opening, remaining }
    }

    /// How much longer the circuit was to stay open when it refused.
    ///
    /// It is zero if the circuit was half-open with all its probes in flight, and [`Duration::MAX`] if
    /// it stays open until it is reset.
    pub fn retry_after(&self) -> Duration {
        self.remaining.duration()
    }

    /// The breaker's name, or its key in a registry. Empty if it has neither.
    pub fn name(&self) -> &str {
        &self.opening.name
    }

    /// When the circuit last opened, on the wall clock.
    pub fn open_since(&self) -> SystemTime {
        self.opening.since
    }

    /// The failures that tripped the circuit, plus the probes that have failed since.
    pub fn failures(&self) -> u32 {
        self.opening.failures
    }

    /// The text of the latest of those failures.
    pub fn last_failure(&self) -> &str {
        &self.opening.last_failure
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Opening { name, since, failures, last_failure } = &*self.opening;
        f.write_str("circuit ")?;
        if !name.is_empty() {
            write!(f, "'{name}' ")?;
        }
        write!(f, "open since {}, ", Utc(*since))?;
        // Rounded up, so that whoever waits that long finds the period over.
        match self.retry_after() {
            Duration::ZERO => f.write_str("now half-open with every probe in use")?,
            Duration::MAX => f.write_str("until it is reset")?,
            left => match millis_rounded_up(left) {
                millis @ ..1000 => write!(f, "{millis}ms remaining")?,
                millis => write!(f, "{}s remaining", millis.div_ceil(1000))?,
            },
        }
        let plural = if *failures == 1 { "" } else { "s" };
        write!(f, ", after {failures} failure{plural}; last failure: {last_failure}")
    }
}

impl std::error::Error for Rejection {}

/// Writes a time in RFC 3339 form, to the second. A clock set before 1970 reads as 1970.
struct Utc(SystemTime);

impl fmt::Display for Utc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAYS_IN_400_YEARS: u64 = 146_097;
        let leap_day = |year: u64| {
            u64::from(
                year.is_multiple_of(400) || (year.is_multiple_of(4) && !year.is_multiple_of(100)),
            )
        };

        let seconds = self.0.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let (days, time) = (seconds / 86_400, seconds % 86_400);
        let (mut year, mut days) =
            (1970 + days / DAYS_IN_400_YEARS * 400, days % DAYS_IN_400_YEARS);
        while days >= 365 + leap_day(year) {
            days -= 365 + leap_day(year);
            year += 1;
        }
        let mut month = 1;
        for length in [31, 28 + leap_day(year), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
            if days < length {
                break;
            }
            days -= length;
            month += 1;
        }
        write!(
            f,
            "{year}-{month:02}-{:02}T{:02}:{:02}:{:02}Z",
            days + 1,
            time / 3600,
            time / 60 % 60,
            time % 60
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_gregorian_calendar() {
        for (seconds, text) in [
            (0, "1970-01-01T00:00:00Z"),
            (951_868_799, "2000-02-29T23:59:59Z"),
            (1_735_689_599, "2024-12-31T23:59:59Z"),
            (1_735_689_600, "2025-01-01T00:00:00Z"),
            (1_789_380_723, "2026-09-14T10:12:03Z"),
            (4_107_542_400, "2100-03-01T00:00:00Z"),
            (253_402_300_799, "9999-12-31T23:59:59Z"),
        ] {
            assert_eq!(
                Utc(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).to_string(),
                text
            );
        }
    }
}
