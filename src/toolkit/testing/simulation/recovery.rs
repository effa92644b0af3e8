//! Whether and when the calls were healthy again. `Report::recovery` states the rule.

use std::{ops::Range, time::Duration};

use super::record::{Call, Record, percentile};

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
    /// Too few calls began late enough to show it.
    Unknown,
}

impl Recovery {
    /// `None` if there was nothing to recover from.
    pub(super) fn of(record: &Record, health: Health) -> Option<Self> {
        // The run was meant to test a fault that it never reached.
        if record.missed_trouble && record.troubles.iter().all(|it| it.fills(record.length)) {
            return None;
        }
        let periods = record.troubles.iter().map(|trouble| &trouble.period);
        // What lasts to the end is a lasting change, to which the calls must adapt.
        let over = periods.map(|it| if it.end < record.length { it.end } else { it.start });
        let from = over.max()?;
        let within = health.within.unwrap_or_else(|| usual_limit(record));
        let outcome = judge(record, from, within, health.share);
        Some(Self { from, within, share: health.share, outcome })
    }

    pub(super) fn time(&self) -> Option<Duration> {
        if let Outcome::After(time) = self.outcome { Some(time) } else { None }
    }
}

fn usual_limit(record: &Record) -> Duration {
    let changes = record.troubles.iter().filter(|it| !it.fills(record.length));
    let calm = Duration::ZERO..changes.map(|it| it.period.start).min().unwrap_or_default();
    let calls = record.calls_in(&calm).iter();
    let before = calls.filter(|call| call.succeeded && call.ended() <= calm.end);
    (percentile(before, 0.99).unwrap_or_default() * 2).max(SECOND)
}

fn judge(record: &Record, from: Duration, within: Duration, share: f64) -> Outcome {
    // Later calls could succeed only because the load has stopped.
    let until = record.length - within.min((record.length - from) / 2);
    let latest = until - (until - from) / 10;
    let has_failed = |call: &Call| !call.succeeded || call.elapsed > within;
    let is_bad = |call: &&Call| has_failed(call) || call.ended() > record.length;
    let is_too_few = |good: usize, all: usize| (good as f64 / all as f64) < share;

    // Their failures count all the same.
    let (calls, all) = (record.calls_in(&(from..until)), record.calls_in(&(from..Duration::MAX)));
    let ends_badly = stretches(all).take_while(|it| it.end > calls.len()).any(|it| {
        is_too_few(all[it.clone()].iter().filter(|call| !has_failed(call)).count(), it.len())
    });
    if ends_badly || record.unfinished > 0 {
        return Outcome::Never;
    }
    let is_unhealthy = |it: &Range<usize>| {
        is_too_few(calls[it.clone()].iter().filter(|call| !is_bad(call)).count(), it.len())
    };
    // One healthy stretch may be luck.
    let end = match stretches(calls).enumerate().find(|(_, it)| is_unhealthy(it)) {
        None if stretches(calls).nth(1).is_none() => return Outcome::Unknown,
        None => 0,
        Some((0 | 1, _)) => return Outcome::Never,
        Some((_, stretch)) => stretch.end,
    };
    // The bad calls may run on into the next stretch.
    let end = end + calls[end..].iter().take_while(is_bad).count();
    let good = calls[..end].iter().rposition(|call| is_bad(&call)).map_or(0, |last| last + 1);
    let Some(first_good) = calls.get(good) else { return Outcome::Never };

    // A lull is healthy only once the bad calls before it have ended.
    let earlier = record.calls_in(&(Duration::ZERO..from)).iter().chain(&calls[..good]);
    let earlier = earlier.filter(is_bad);
    let mut healthy = earlier.clone().map(Call::ended).fold(from, Duration::max);
    healthy = healthy.min(first_good.start);
    if let Some(callers) = record.callers {
        // Callers who are stuck begin no call, so the good calls of the others would hide them.
        let last = calls[good..].iter().filter(|it| it.start < latest && it.elapsed > within);
        let stuck = earlier.chain(last.filter(|call| call.ended() > record.length));
        let mut freed = Vec::from_iter(stuck.map(Call::ended));
        freed.sort_unstable();
        let mut last_first = freed.into_iter().rev().zip(1..);
        let enough = last_first.find(|(_, stuck)| is_too_few(callers - stuck, callers));
        healthy = enough.map_or(healthy, |(freed, _)| freed.max(healthy));
    }
    if healthy < latest { Outcome::After(healthy - from) } else { Outcome::Never }
}

/// Ranges of indices, from the last to the first.
fn stretches(calls: &[Call]) -> impl Iterator<Item = Range<usize>> {
    let (least, mut end) = ((calls.len() / 10).clamp(1, LEAST_CALLS), calls.len());
    std::iter::from_fn(move || {
        let newest = calls[..end].last()?.start;
        let a_second_ago = calls.partition_point(|call| call.start + SECOND <= newest);
        let start = a_second_ago.min(end.saturating_sub(least));
        let stretch = if start < least { 0..end } else { start..end };
        end = stretch.start;
        Some(stretch)
    })
}
