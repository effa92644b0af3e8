//! Whether and when the calls were healthy again. `Report::recovery` states the rule.

use std::{ops::Range, time::Duration};

use super::record::{Call, Record};

const SECOND: Duration = Duration::from_secs(1);
/// With fewer calls in a stretch, one stray failure would make it unhealthy.
const LEAST_CALLS: usize = 100;

#[derive(Debug, Clone, Copy)]
pub(super) struct Health {
    pub(super) share: f64,
    pub(super) within: Option<Duration>,
}

impl Default for Health {
    fn default() -> Self {
        Self { share: 0.95, within: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Recovery {
    /// The end of the last fault or spike.
    pub(super) from: Duration,
    /// The time within which a call had to succeed.
    pub(super) within: Duration,
    pub(super) share: f64,
    pub(super) outcome: Outcome,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    After(Duration),
    Never,
    /// No call began late enough to show it.
    Unknown,
}

impl Recovery {
    /// `None` if there was nothing to recover from.
    pub(super) fn of(record: &Record, health: Health) -> Option<Self> {
        let periods = record.troubles.iter().map(|trouble| &trouble.period);
        // What lasts to the end is a lasting change, to which the calls must adapt.
        let over = periods.map(|it| if it.end < record.length { it.end } else { it.start });
        let from = over.max()?;
        let within = health.within.unwrap_or_else(|| usual_limit(record, from));
        let outcome = judge(record, from, within, health.share);
        Some(Self { from, within, share: health.share, outcome })
    }

    pub(super) fn time(&self) -> Option<Duration> {
        if let Outcome::After(time) = self.outcome { Some(time) } else { None }
    }
}

fn usual_limit(record: &Record, from: Duration) -> Duration {
    let periods = record.troubles.iter().map(|trouble| &trouble.period);
    let changes = periods.filter(|it| !it.start.is_zero() || it.end < record.length);
    let calm = Duration::ZERO..changes.map(|it| it.start).min().unwrap_or_default();
    let calls = record.calls_in(&calm).iter();
    let before = calls.filter(|call| call.succeeded && call.began + call.took <= calm.end);
    let slowest = before.map(|call| call.took).max();
    slowest.map_or((record.length - from) / 4, |slowest| slowest * 2).max(SECOND)
}

fn judge(record: &Record, from: Duration, within: Duration, share: f64) -> Outcome {
    // Later calls could succeed only because the load has stopped.
    let left = record.length - from;
    let until = record.length - within.min(left / 2);
    let is_bad = |call: &&Call| {
        !call.succeeded || call.took > within || call.began + call.took > record.length
    };
    let calls = record.calls_in(&(from..until));
    if calls.is_empty() {
        return Outcome::Unknown;
    }
    let is_unhealthy = |stretch: &Range<usize>| {
        let good = calls[stretch.clone()].iter().filter(|call| !is_bad(call)).count();
        (good as f64 / stretch.len() as f64) < share
    };
    let end = match stretches(calls).enumerate().find(|(_, it)| is_unhealthy(it)) {
        None => 0,
        // One healthy stretch may be luck.
        Some((0 | 1, _)) => return Outcome::Never,
        Some((_, stretch)) => stretch.end,
    };
    // The bad calls may run on into the next stretch.
    let end = end + calls[end..].iter().take_while(is_bad).count();
    let good = calls[..end].iter().rposition(|call| is_bad(&call)).map_or(0, |last| last + 1);
    let Some(first_good) = calls.get(good) else { return Outcome::Never };

    // Callers who are stuck in a bad call begin no other, so a lull is healthy only once they are free.
    let earlier = record.calls_in(&(Duration::ZERO..from)).iter().chain(&calls[..good]);
    let freed = earlier.filter(is_bad).map(|call| call.began + call.took).fold(from, Duration::max);
    match freed.min(first_good.began) {
        healthy if healthy < until - (until - from) / 10 => Outcome::After(healthy - from),
        _ => Outcome::Never,
    }
}

/// Ranges of indices, from the last to the first.
fn stretches(calls: &[Call]) -> impl Iterator<Item = Range<usize>> {
    let (least, mut end) = ((calls.len() / 10).clamp(1, LEAST_CALLS), calls.len());
    std::iter::from_fn(move || {
        let newest = calls[..end].last()?.began;
        let a_second_ago = calls.partition_point(|call| call.began + SECOND <= newest);
        let start = a_second_ago.min(end.saturating_sub(least));
        let stretch = if start < least { 0..end } else { start..end };
        end = stretch.start;
        Some(stretch)
    })
}
