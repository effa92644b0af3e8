//! Deciding when trouble that repeats is logged.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::store::Survey;
use crate::time::Time;

/// Lets a warning through when trouble begins, and then at doubling intervals while it lasts.
#[derive(Default)]
pub(super) struct Reminder(Mutex<Option<Trouble>>);

struct Trouble {
    began: Duration,
    last_seen: Duration,
    log_after: Duration,
}

impl Reminder {
    /// Notes trouble at `now`, on any one clock. Trouble that lasts shows at least once a `period`.
    /// If it is to be logged, this gives how long it has lasted.
    pub fn admits(&self, now: Duration, period: Duration) -> Option<Duration> {
        let mut trouble = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        trouble.take_if(|trouble| now.abs_diff(trouble.last_seen) > period.saturating_mul(2));
        let new = Trouble { began: now, last_seen: now, log_after: Duration::ZERO };
        let trouble = trouble.get_or_insert(new);
        trouble.last_seen = now;
        let lasted = now.saturating_sub(trouble.began);
        (lasted >= trouble.log_after).then(|| {
            trouble.log_after = lasted.max(period).saturating_mul(2);
            lasted
        })
    }
}

/// Lets ten warnings through in each second.
#[derive(Default)]
pub(super) struct WarningLimit(Mutex<Option<(Instant, u32)>>);

impl WarningLimit {
    pub fn admits(&self) -> bool {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(1));
        let (_, warnings) = window.get_or_insert_with(|| (Instant::now(), 0));
        *warnings += 1;
        *warnings <= 10
    }
}

/// A clock that is behind by less than this holds up no job for long.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);

/// The store's clock at the latest check, and whether it was found to be behind.
#[derive(Default)]
pub(super) struct ClockCheck(Mutex<Option<(Time, bool)>>);

impl ClockCheck {
    /// How far the clock has stepped back, the first time that this shows. The stored times show a
    /// step from before this process started.
    pub fn stepped_back(&self, survey: &Survey) -> Option<Duration> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, was_behind) = last.unwrap_or((survey.now, false));
        let step = before - survey.now;
        let behind = step.max(survey.latest_stored.unwrap_or(survey.now) - survey.now);
        let is_behind = behind > CLOCK_TOLERANCE;
        *last = Some((survey.now, is_behind));
        (step > CLOCK_TOLERANCE || (is_behind && !was_behind)).then_some(behind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(seconds: impl Iterator<Item = u64>) -> Vec<u64> {
        let (reminder, period) = (Reminder::default(), Duration::from_secs(10));
        seconds.filter(|&now| reminder.admits(Duration::from_secs(now), period).is_some()).collect()
    }

    #[test]
    fn trouble_that_lasts_is_logged_at_doubling_intervals() {
        assert_eq!(logged(100..1_000), [100, 120, 140, 180, 260, 420, 740]);
    }

    #[test]
    fn trouble_that_comes_back_is_logged_at_once() {
        assert_eq!(logged((0..100).chain(120..150)), [0, 20, 40, 80, 120, 140]);
        assert_eq!(logged((500..510).chain(0..10)), [500, 0], "the clock has stepped back");
    }
}
