//! What a circuit breaker says when it refuses a call.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::base::time::millis_rounded_up;

/// What was recorded when a circuit opened.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Opening {
    pub(crate) since: SystemTime,
    pub(crate) failures: u32,
    pub(crate) last_failure: Arc<str>,
}

impl Opening {
    pub(super) fn write(&self, remaining: Duration, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "open since {}, ", Utc(self.since))?;
        // Rounded up, so that whoever waits that long finds the period over.
        match remaining {
            Duration::ZERO => f.write_str("now half-open with every probe in use")?,
            Duration::MAX => f.write_str("until it is reset")?,
            left => match millis_rounded_up(left) {
                millis @ ..1000 => write!(f, "{millis}ms remaining")?,
                millis => write!(f, "{}s remaining", millis.div_ceil(1000))?,
            },
        }
        write!(f, ", {self}")
    }
}

impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { failures, last_failure, .. } = self;
        let plural = if *failures == 1 { "" } else { "s" };
        write!(f, "after {failures} failure{plural}; last failure: {last_failure}")
    }
}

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
