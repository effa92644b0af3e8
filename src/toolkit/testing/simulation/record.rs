//! What a run writes down.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use super::pace::Period;

/// One call of a simulation, with all its attempts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// When it began, counted from the start of the run.
    pub start: Duration,
    /// How long it ran.
    pub elapsed: Duration,
    /// Whether it returned `Ok`.
    pub succeeded: bool,
    /// The requests that it sent to servers, without those from tasks that it spawned.
    pub attempts: u32,
    /// The number of the client that made it, from 0.
    pub client: u32,
}

impl Call {
    pub(super) fn ended(&self) -> Duration {
        self.start + self.elapsed
    }
}

/// A fault or a spike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Trouble {
    pub(super) name: String,
    pub(super) period: Period,
}

impl Trouble {
    /// Whether it lasts for all of a run.
    pub(super) fn fills(&self, length: Duration) -> bool {
        self.period.start.is_zero() && self.period.end >= length
    }
}

/// Calls and requests are in order of their start.
#[derive(Default)]
pub(super) struct Record {
    pub(super) seed: u64,
    pub(super) length: Duration,
    /// Those of a closed load, without the spikes.
    pub(super) callers: Option<usize>,
    pub(super) calls: Vec<Call>,
    /// The calls that were still running when the run gave up on them.
    pub(super) unfinished: usize,
    /// The requests of the clients, then those of the servers that they call, and so on.
    pub(super) layers: Vec<Vec<Duration>>,
    /// The requests by the id of their server.
    pub(super) servers: BTreeMap<u64, Vec<Duration>>,
    pub(super) troubles: Vec<Trouble>,
    /// Whether another would have begun after the run.
    pub(super) missed_trouble: bool,
}

impl Record {
    pub(super) fn calls_in(&self, period: &Period) -> &[Call] {
        &self.calls[indices(&self.calls, period, |call| call.start)]
    }

    /// The requests to the layer of servers that got the most.
    pub(super) fn requests_in(&self, period: &Period) -> usize {
        self.layers.iter().map(|layer| times_in(layer, period).len()).max().unwrap_or(0)
    }
}

pub(super) fn times_in<'a>(times: &'a [Duration], period: &Period) -> &'a [Duration] {
    &times[indices(times, period, |&time| time)]
}

fn indices<T>(sorted: &[T], period: &Period, time: fn(&T) -> Duration) -> Range<usize> {
    let index = |edge| sorted.partition_point(|it| time(it) < edge);
    index(period.start)..index(period.end)
}

/// NaN if there are no calls.
pub(super) fn success_rate(calls: &[Call]) -> f64 {
    calls.iter().filter(|call| call.succeeded).count() as f64 / calls.len() as f64
}

/// The time within which the share `quantile` of the calls ended.
pub(super) fn percentile<'a>(
    calls: impl Iterator<Item = &'a Call>,
    quantile: f64,
) -> Option<Duration> {
    let mut times = Vec::from_iter(calls.map(|call| call.elapsed));
    let rank = ((times.len() as f64 * quantile).ceil() as usize).saturating_sub(1);
    (!times.is_empty()).then(|| *times.select_nth_unstable(rank).1)
}
