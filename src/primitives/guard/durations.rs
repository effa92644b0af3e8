//! How long attempts have taken lately, from which a queue knows how much time a caller needs.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

/// The latest attempts are kept in two batches of this many, of which the older is then dropped.
const BATCH: u32 = 32;
/// Fewer attempts say too little of their mean to predict a wait from.
const FEWEST_FOR_MEAN: u32 = 10;
/// How many standard deviations count as nearly certain.
const DEVIATIONS: f64 = 3.0;
/// How long a quiet time has to be, at least, for the service to have changed meanwhile.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(5);

/// How an attempt that was timed ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Answered,
    /// An error that may be a sign of overload.
    Overloaded,
    /// It passed its own timeout.
    TimedOut,
    /// A total cut it short.
    OutOfTime,
    /// For a reason that says nothing of the service.
    Abandoned,
}

pub(super) struct Durations {
    batches: [Batch; 2],
    latest: Option<Instant>,
    /// How far apart attempts can end although callers are waiting.
    pub(super) usual_gap: Duration,
}

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
struct Batch {
    count: u32,
    sum: f64,
    squares: f64,
    longest: f64,
    /// Of the attempts that ran to their end.
    shortest: Option<Duration>,
}

/// All zero if nothing is known.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    /// No attempt has finished in less.
    pub(super) shortest: Duration,
    pub(super) mean: Duration,
    /// The mean is nearly certain to be no less.
    pub(super) least_mean: Duration,
    /// Nearly every attempt finishes in this time.
    enough: Duration,
}

impl Durations {
    pub(super) fn new(usual_gap: Duration) -> Self {
        Self { batches: Default::default(), latest: None, usual_gap }
    }

    pub(super) fn record(&mut self, took: Duration, end: End, now: Instant) {
        if self.is_stale(now.checked_sub(took).unwrap_or(now)) {
            self.batches = Default::default();
        }
        self.latest = Some(now);
        let [newer, older] = &mut self.batches;
        if newer.count == BATCH {
            *older = mem::take(newer);
        }
        // It would have taken longer. Without a guess at that, each attempt would be given just as
        // little time as the one before, and none would show how much it needs.
        let nanos = took.as_nanos() as f64 * if end == End::OutOfTime { 2.0 } else { 1.0 };
        newer.count += 1;
        newer.sum += nanos;
        newer.squares += nanos * nanos;
        newer.longest = newer.longest.max(nanos);
        if matches!(end, End::Answered | End::Overloaded | End::TimedOut) {
            newer.shortest = Some(newer.shortest.map_or(took, |shortest| shortest.min(took)));
        }
    }

    pub(super) fn estimate(&self, now: Instant) -> Estimate {
        if self.is_stale(now) {
            return Estimate::default();
        }
        let [newer, older] = self.batches;
        let count = newer.count + older.count;
        let mean = (newer.sum + older.sum) / f64::from(count);
        let variance = (newer.squares + older.squares) / f64::from(count) - mean * mean;
        let margin = DEVIATIONS * variance.max(0.0).sqrt();
        let shortest = newer.shortest.into_iter().chain(older.shortest).min();
        let least_mean = nanos(mean - margin / f64::from(count).sqrt());
        Estimate {
            shortest: shortest.unwrap_or_default(),
            mean: nanos(mean),
            least_mean: if count < FEWEST_FOR_MEAN { Duration::ZERO } else { least_mean },
            enough: nanos(mean + margin).min(self.longest()),
        }
    }

    fn longest(&self) -> Duration {
        nanos(self.batches[0].longest.max(self.batches[1].longest))
    }

    fn is_stale(&self, now: Instant) -> bool {
        let gap = self.longest().max(self.usual_gap).saturating_mul(2).max(FORGOTTEN_AFTER);
        self.latest.is_none_or(|latest| now.duration_since(latest) > gap)
    }
}

impl Estimate {
    /// How much of its `whole` time a caller should have left to start, if others want its place.
    ///
    /// However slow some attempts are, it may wait for half of what the mean leaves over, or for a
    /// tenth of its time if that is more.
    pub(super) fn needed(self, whole: Duration) -> Duration {
        let most = (whole / 2).saturating_add(self.mean / 2).min(whole - whole / 10);
        self.enough.min(most).max(self.shortest)
    }
}

/// The cast saturates, at both ends.
fn nanos(nanos: f64) -> Duration {
    Duration::from_nanos(nanos.round() as u64)
}
