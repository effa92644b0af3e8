//! Periods of a run, and progress that is faster or slower in some of them.

use std::ops::{Bound, Range, RangeBounds};
use std::time::Duration;

use crate::base::saturating_scale;

/// Times since the start of a run. One that never ends has `Duration::MAX`.
pub(super) type Period = Range<Duration>;

#[track_caller]
pub(super) fn period(during: impl RangeBounds<Duration>) -> Period {
    let time = |bound: Bound<&Duration>, unbounded| match bound {
        Bound::Included(time) | Bound::Excluded(time) => *time,
        Bound::Unbounded => unbounded,
    };
    let period =
        time(during.start_bound(), Duration::ZERO)..time(during.end_bound(), Duration::MAX);
    assert!(period.start <= period.end, "the period {period:?} ends before it begins");
    period
}

/// Rounds down. The timer would round up, which could be past the end of a period.
pub(super) fn whole_millis(time: Duration) -> Duration {
    Duration::from_secs(time.as_secs()) + Duration::from_millis(time.subsec_millis().into())
}

/// A speed that is 1 outside its periods. Where they overlap, their speeds multiply.
#[derive(Debug, Clone, Default)]
pub(super) struct Pace(pub(super) Vec<(Period, f64)>);

impl Pace {
    /// When work ends that starts at `now`, and would take `work` at a speed of 1.
    pub(super) fn end_of(&self, mut now: Duration, mut work: Duration) -> Duration {
        while now < Duration::MAX {
            let current = self.0.iter().filter(|(period, _)| period.contains(&now));
            let speed: f64 = current.map(|(_, speed)| speed).product();
            let edges = self.0.iter().flat_map(|(period, _)| [period.start, period.end]);
            let change = edges.filter(|&edge| edge > now).min().unwrap_or(Duration::MAX);
            if speed > 0.0 {
                let end = now.saturating_add(saturating_scale(work, speed.recip()));
                if end <= change {
                    return end;
                }
                work = work.saturating_sub(saturating_scale(change - now, speed));
            }
            now = change;
        }
        now
    }
}
