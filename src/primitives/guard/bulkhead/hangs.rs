//! Tells an attempt that hung by itself from one that timed out in a service's queue or outage.
//!
//! A cut cannot tell them apart as it does errors. Answers come sooner than timeouts, so each cut
//! looks like a cure for a while.

use std::time::Duration;

use tokio::time::Instant;

use super::losses::FEWEST;

/// A hang lasts more than this many times the peak latency.
const MARGIN: f64 = 1.6;
/// A peak is remembered for this many times its latency.
const REMEMBERED: f64 = 20.0;

#[derive(Default)]
pub(super) struct Hangs {
    /// The latest start of an attempt that has been answered.
    latest_start: Option<Instant>,
    /// A moving average of the answers' squared latencies, so that quick ones do not hide a queue.
    square: f64,
    /// The highest root of that lately, in seconds, and when it was. Once a queue is longer than
    /// the timeout, no answer shows it any more.
    peak: Option<(f64, Instant)>,
}

impl Hangs {
    pub(super) fn note_answer(&mut self, started: Instant, took: Duration) {
        self.latest_start = self.latest_start.max(Some(started));
        self.square += (took.as_secs_f64().powi(2) - self.square) / FEWEST;
        let (latency, now) = (self.square.sqrt(), started + took);
        if self.peak.is_none_or(|(peak, at)| {
            latency > peak || now.duration_since(at).as_secs_f64() > peak * REMEMBERED
        }) {
            self.peak = Some((latency, now));
        }
    }

    /// Whether answers overtook this attempt, and have lately been far from taking as long.
    pub(super) fn is_stray(&self, started: Instant, took: Duration) -> bool {
        self.latest_start >= Some(started)
            && self.peak.is_some_and(|(peak, _)| took.as_secs_f64() > peak * MARGIN)
    }
}
