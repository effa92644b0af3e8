//! The curves and words of a report, which the terminal and the picture share.

use std::time::Duration;

use super::{
    pace::Period,
    record::{self, Record},
    recovery::{Outcome, Recovery},
};
use crate::testing::{counted, drawing::time};

pub(super) const COLUMNS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    Calls,
    Requests,
    Success,
    Attempts,
    Latency,
}

impl Measure {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Calls => "calls/s",
            Self::Requests => "requests/s",
            Self::Success => "succeeded",
            Self::Attempts => "attempts/call",
            Self::Latency => "p99 latency",
        }
    }

    pub(super) fn format(self, value: f64) -> String {
        match self {
            // Down, so that 100% means all.
            Self::Success => format!("{}%", (value * 1000.0 + 1e-9).floor() / 10.0),
            Self::Latency if value >= 7200.0 => format!("{}h", (value / 360.0).round() / 10.0),
            Self::Latency if value >= 1.0 => format!("{}s", (value * 10.0).round() / 10.0),
            Self::Latency => format!("{:.0}ms", value * 1000.0),
            _ if value >= 1e6 => format!("{}M", (value / 1e5).round() / 10.0),
            _ if value >= 10.0 => format!("{value:.0}"),
            _ if value > 0.0 && value < 0.01 => format!("{value:.1e}"),
            _ => format!("{}", (value * 100.0).round() / 100.0),
        }
    }
}

pub(super) struct Chart<'a> {
    pub(super) record: &'a Record,
    /// What the totals are about.
    period: &'a Period,
    pub(super) recovery: Option<Recovery>,
    /// Whether tasks that the calls spawned sent requests, which no call could count.
    has_strays: bool,
}

impl<'a> Chart<'a> {
    pub(super) fn new(record: &'a Record, period: &'a Period, recovery: Option<Recovery>) -> Self {
        let attempts: usize = record.calls.iter().map(|call| call.attempts as usize).sum();
        let has_strays = record.layers.first().is_some_and(|layer| layer.len() > attempts);
        Self { record, period, recovery, has_strays }
    }

    /// A value for each column, or `None` where there is nothing to measure.
    pub(super) fn series(&self, measure: Measure) -> [Option<f64>; COLUMNS] {
        let edge = |column: usize| self.record.length * column as u32 / COLUMNS as u32;
        // Columns with only a few calls each would show noise, so up to six share their value.
        let width = (10 * COLUMNS).div_ceil(self.record.calls.len().max(1)).min(6);
        let mut series = [None; COLUMNS];
        for (index, columns) in series.chunks_mut(width).enumerate() {
            columns.fill(self.value(measure, &(edge(index * width)..edge((index + 1) * width))));
        }
        series
    }

    fn value(&self, measure: Measure, period: &Period) -> Option<f64> {
        let (calls, seconds) =
            (self.record.calls_in(period), (period.end - period.start).as_secs_f64());
        let value = match measure {
            Measure::Calls => calls.len() as f64 / seconds,
            Measure::Requests => self.record.requests_in(period) as f64 / seconds,
            Measure::Success => record::success_rate(calls),
            Measure::Attempts if self.has_strays => {
                record::times_in(&self.record.layers[0], period).len() as f64 / calls.len() as f64
            }
            Measure::Attempts => {
                calls.iter().map(|call| f64::from(call.attempts)).sum::<f64>() / calls.len() as f64
            }
            // Of all calls: how long it takes to fail matters to a caller too.
            Measure::Latency => record::percentile(calls.iter(), 0.99)?.as_secs_f64(),
        };
        value.is_finite().then_some(value)
    }

    /// Such as `600 calls, 90% succeeded`.
    pub(super) fn totals(&self) -> String {
        let calls = self.record.calls_in(self.period);
        let mut totals = counted(calls.len() as u64, "call");
        match (self.period.start, self.period.end) {
            (Duration::ZERO, Duration::MAX) => {}
            (start, Duration::MAX) => totals += &format!(" from {}", time(start)),
            (start, end) => totals += &format!(" from {} to {}", time(start), time(end)),
        }
        if !calls.is_empty() {
            totals +=
                &format!(", {} succeeded", Measure::Success.format(record::success_rate(calls)));
        }
        totals
    }

    /// Such as `recovered in 2.5s`.
    pub(super) fn verdict(&self) -> Option<String> {
        let recovery = self.recovery?;
        Some(match recovery.outcome {
            Outcome::After(Duration::ZERO) => "recovered at once".to_owned(),
            Outcome::After(after) => {
                format!("recovered in {}", Measure::Latency.format(after.as_secs_f64()))
            }
            Outcome::Never => {
                format!("not recovered after {}", time(self.record.length - recovery.from))
            }
            Outcome::Unknown => "too few later calls to tell".to_owned(),
        })
    }

    /// From 0 to 1. What lies beyond the run is at its end.
    pub(super) fn share(&self, time: Duration) -> f64 {
        time.div_duration_f64(self.record.length).min(1.0)
    }
}

pub(super) fn peak(series: &[Option<f64>]) -> f64 {
    series.iter().flatten().copied().fold(0.0, f64::max)
}
