//! The one time axis that all rows share.

use std::{iter, time::Duration};

pub(crate) struct Axis {
    /// The time of the latest event, up to which a running attempt is drawn.
    pub(crate) now: Duration,
    pub(crate) end: Duration,
}

impl Axis {
    /// From 0 to 1. What lies beyond the axis is at its end.
    pub(crate) fn share(&self, time: Duration) -> f64 {
        time.div_duration_f64(self.end).min(1.0)
    }

    /// Round times from zero on, with at most `gaps` gaps between them.
    pub(crate) fn ticks(&self, gaps: u32) -> impl Iterator<Item = Duration> {
        let millis = [1, 2, 5, 10, 20, 50, 100, 200, 500].map(Duration::from_millis);
        let secs = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200];
        let days = iter::successors(Some(86_400u64), |secs| secs.checked_mul(2));
        let mut steps =
            millis.into_iter().chain(secs.into_iter().chain(days).map(Duration::from_secs));
        let step = steps.find(|step| *step >= self.end / gaps).unwrap_or(self.end);
        let end = self.end;
        (0..=gaps).map(move |index| step.saturating_mul(index)).filter(move |time| *time <= end)
    }
}
