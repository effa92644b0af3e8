//! Finds a bulkhead's limit from how its attempts end.
//!
//! A service that has more calls than it can work on queues them, so its latency rises with the
//! limit. The limit is steered to where latency is `TOLERANCE` times the baseline, which is the
//! latency with no queue. The service is then busy, and its queue short. Constant load hides the
//! baseline, so now and then a probe halves the limit for a moment.

use std::mem;
use std::time::Duration;

const TOLERANCE: f64 = 1.5;
/// The bounds of the factor by which one window changes the limit.
const FASTEST_CUT: f64 = 0.5;
const FASTEST_GROWTH: f64 = TOLERANCE;
/// A gentle cut: refusals come back at once, so even a small excess fills a window with them.
const OVERLOAD_CUT: f64 = 0.9;
/// A window is overloaded if more than one attempt in this many says so.
const OVERLOAD_ONE_IN: u32 = 10;
/// Fewer would be too noisy to act on.
const MIN_SAMPLES: u32 = 50;
/// No attempt weighs more than this many usual ones, so that a rare slow one decides nothing.
const LONGEST_SAMPLE: f64 = 4.0;
const WINDOWS_BETWEEN_PROBES: u32 = 20;

/// What the end of one attempt says of the service.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sample {
    Answered,
    /// It said that it is overloaded. How quickly it did so means nothing.
    Overloaded,
    TimedOut,
    /// A total or its caller cut it, so it would have taken at least this long.
    Cut,
}

pub(super) struct Controller {
    min: u32,
    max: u32,
    window: Window,
    baseline: Option<f64>,
    /// The mean latency of the window before.
    latest: Option<f64>,
    phase: Phase,
    windows_until_probe: u32,
}

/// The attempts that have ended under the present limit.
#[derive(Default)]
struct Window {
    /// How many of the next to end are left out, because they started under the limit before.
    /// Counting only those that started later would favour the quick ones.
    to_skip: u32,
    samples: u32,
    overloads: u32,
    cuts: u32,
    timed: u32,
    total_latency: f64,
    most_in_use: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Steady,
    /// The limit has just been cut for high latency.
    Cut,
    /// The limit has been halved from where attempts took `before`, to see the baseline.
    Probing {
        before: f64,
    },
}

impl Controller {
    pub(super) fn new(min: u32, max: u32) -> Self {
        // The first probe comes early, since the first limit is only a guess.
        let window = Window { to_skip: MIN_SAMPLES, ..Window::default() };
        Self {
            min,
            max,
            window,
            baseline: None,
            latest: None,
            phase: Phase::Steady,
            windows_until_probe: 1,
        }
    }

    /// Gives the next limit if this sample completes a window.
    pub(super) fn record(
        &mut self,
        sample: Sample,
        latency: Duration,
        in_use: u32,
        limit: u32,
    ) -> Option<u32> {
        let (window, latency) = (&mut self.window, latency.as_secs_f64());
        let lasted = |times: f64| self.baseline.map(|baseline| latency > baseline * times);
        // A hurried caller says nothing of the service.
        if window.to_skip > 0 || (sample == Sample::Cut && lasted(0.5) == Some(false)) {
            window.to_skip = window.to_skip.saturating_sub(1);
            return None;
        }
        window.samples += 1;
        window.overloads += u32::from(matches!(sample, Sample::Overloaded | Sample::TimedOut));
        window.cuts += u32::from(sample == Sample::Cut);
        window.most_in_use = window.most_in_use.max(in_use);
        if sample == Sample::Answered
            || (sample != Sample::Overloaded && lasted(TOLERANCE) == Some(true))
        {
            let usual = self.latest.filter(|&usual| usual > 0.0).unwrap_or(latency);
            window.timed += 1;
            window.total_latency += latency.min(usual * LONGEST_SAMPLE);
        }
        if window.samples < window.most_in_use.max(MIN_SAMPLES) {
            return None;
        }
        let window = mem::replace(window, Window { to_skip: in_use, ..Window::default() });
        let next = self.next_limit(&window, limit.into()).round() as u32;
        Some(next.max(limit / 2).clamp(self.min, self.max))
    }

    fn next_limit(&mut self, window: &Window, limit: f64) -> f64 {
        let in_use = f64::from(window.most_in_use).min(limit);
        let latency = window.total_latency / f64::from(window.timed.max(1));
        let phase = mem::replace(&mut self.phase, Phase::Steady);
        if window.timed > 0 {
            self.latest = Some(latency);
            self.baseline.get_or_insert(latency);
        }
        if window.cuts == window.samples {
            return (in_use * FASTEST_CUT).floor();
        }
        if window.overloads > window.samples / OVERLOAD_ONE_IN || window.cuts > window.samples / 2 {
            return (in_use * self.factor(latency).min(OVERLOAD_CUT)).floor();
        }
        if let Phase::Probing { before } = phase {
            self.baseline = Some(latency);
            // While latency halves with the limit, the service still has a queue.
            return if latency < before * 0.6 { self.probe(in_use, latency) } else { limit * 2.0 };
        }

        // A service that is faster than its baseline may be faster still with a shorter queue.
        let baseline = self.baseline.unwrap_or(latency);
        let is_stale = latency < baseline * 0.85;
        self.windows_until_probe =
            if is_stale { 0 } else { self.windows_until_probe.saturating_sub(1) };
        let factor = self.factor(latency);
        if latency < baseline * 0.7 {
            self.baseline = Some(baseline.midpoint(latency));
        }
        match phase {
            // A limit that is hardly used causes no latency, and has not been shown to be safe.
            _ if in_use * 2.0 < limit => limit,
            // The cut has not helped, so the service may be slower for a reason of its own.
            Phase::Cut if factor < 0.9 => self.probe(in_use, latency),
            _ if factor < 0.9 => {
                self.phase = Phase::Cut;
                in_use * factor
            }
            // Only if callers are being held back anyway.
            _ if self.windows_until_probe == 0 && in_use == limit => self.probe(in_use, latency),
            // Rounding must not keep a small limit from growing.
            _ if factor > 1.25 => (limit * factor).ceil(),
            _ => limit * factor,
        }
    }

    fn factor(&self, latency: f64) -> f64 {
        let ratio = self.baseline.filter(|_| latency > 0.0).map(|baseline| baseline / latency);
        ratio.map_or(FASTEST_GROWTH, |ratio| (ratio * TOLERANCE).clamp(FASTEST_CUT, FASTEST_GROWTH))
    }

    fn probe(&mut self, in_use: f64, before: f64) -> f64 {
        (self.phase, self.windows_until_probe) =
            (Phase::Probing { before }, WINDOWS_BETWEEN_PROBES);
        in_use / 2.0
    }
}
