//! When calls start.

use std::{iter, ops::RangeBounds, time::Duration};

use super::{
    latency::Latency,
    pace::{Pace, Period, period, whole_millis},
    random::Random,
};
use crate::base::saturating_scale;

/// When the calls of a [`Simulation`](super::Simulation) start.
///
/// An *open* load goes on arriving however slow the server is, as the visitors of a site do. A
/// *closed* load is a fixed number of callers who each wait for their answer, as a pool of workers
/// does. Overload shows far more clearly under an open load.
///
/// ```
/// use persevere::testing::simulation::Load;
/// use std::time::Duration;
///
/// let secs = Duration::from_secs;
/// let visitors = Load::open(200).spike(secs(20)..secs(25), 3.0);
/// let workers = Load::closed(50, secs(1));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Load {
    kind: Kind,
    /// Calls a second, callers, or calls.
    pub(super) size: f64,
    pub(super) spikes: Pace,
}

#[derive(Debug, Clone)]
enum Kind {
    Open,
    Even,
    Closed(Latency),
    Batch,
}

/// One call, or one caller of a closed load.
pub(super) struct Arrival<'a> {
    pub(super) at: Duration,
    pub(super) client: u32,
    /// A caller's pauses between calls, and when it leaves.
    pub(super) stays: Option<(&'a Latency, Duration)>,
}

impl Load {
    /// Calls arrive at random, as a Poisson process with a mean of `per_second`.
    ///
    /// # Panics
    /// Unless the rate is finite and above zero.
    #[track_caller]
    pub fn open(per_second: impl Into<f64>) -> Self {
        Self::new(Kind::Open, per_second.into())
    }

    /// An open load whose calls are evenly spaced. It panics as [`open`](Self::open) does.
    #[track_caller]
    pub fn even(per_second: impl Into<f64>) -> Self {
        Self::new(Kind::Even, per_second.into())
    }

    /// Each caller makes a call, waits for its end, pauses, and makes the next.
    ///
    /// Callers begin at random times within their pauses, and make at most one call a millisecond.
    ///
    /// # Panics
    /// If there are no callers.
    #[track_caller]
    pub fn closed(callers: u32, pause: impl Into<Latency>) -> Self {
        Self::new(Kind::Closed(pause.into()), callers.into())
    }

    /// All the calls start at once, at the start of the run.
    ///
    /// # Panics
    /// If there are no calls.
    #[track_caller]
    pub fn batch(calls: u32) -> Self {
        Self::new(Kind::Batch, calls.into())
    }

    #[track_caller]
    fn new(kind: Kind, size: f64) -> Self {
        assert!(size > 0.0 && size.is_finite(), "a load must be finite and above 0, not {size}");
        Self { kind, size, spikes: Pace::default() }
    }

    /// Multiplies the rate, or the number of callers, by `factor` for a time.
    ///
    /// # Panics
    /// If the load is a batch, or `factor` is below 1 or not finite.
    #[track_caller]
    pub fn spike(mut self, during: impl RangeBounds<Duration>, factor: f64) -> Self {
        assert!(!matches!(self.kind, Kind::Batch), "a batch has no rate that could spike");
        assert!(factor >= 1.0 && factor.is_finite(), "a spike must be at least 1, not {factor}");
        self.spikes.0.push((period(during), factor));
        self
    }

    pub(super) fn callers(&self) -> Option<usize> {
        matches!(self.kind, Kind::Closed(_)).then_some(self.size as usize)
    }

    /// In order of time, up to `length`.
    pub(super) fn arrivals(
        &self,
        length: Duration,
        clients: u32,
        mut random: Random,
    ) -> Box<dyn Iterator<Item = Arrival<'_>> + '_> {
        let in_turn = (0..clients).cycle();
        match &self.kind {
            Kind::Batch => {
                let arrival = |client| Arrival { at: Duration::ZERO, client, stays: None };
                Box::new(in_turn.take(self.size as usize).map(arrival))
            }
            Kind::Closed(pause) => {
                let callers = self.shifts(length).into_iter();
                let callers = callers.flat_map(|(shift, count)| iter::repeat_n(shift, count));
                Box::new(callers.zip(in_turn).map(move |(shift, client)| Arrival {
                    at: shift.start,
                    client,
                    stays: Some((pause, shift.end)),
                }))
            }
            Kind::Open | Kind::Even => {
                let (is_even, mut gaps) = (matches!(self.kind, Kind::Even), -1.0_f64);
                let (mut without_spikes, mut exactly) = (Duration::ZERO, Duration::ZERO);
                let arrivals = iter::repeat_with(move || {
                    gaps = if is_even { gaps + 1.0 } else { gaps.max(0.0) + random.exponential() };
                    // From the count, so that the rounding of the gaps does not add up.
                    let next = saturating_scale(Duration::from_secs(1), gaps / self.size);
                    exactly = self.spikes.end_of(exactly, next - without_spikes);
                    without_spikes = next;
                    let at = whole_millis(exactly);
                    Arrival { at, client: (random.bits() % u64::from(clients)) as u32, stays: None }
                });
                Box::new(arrivals.take_while(move |arrival| arrival.at < length))
            }
        }
    }

    /// When each group of callers is there, and how many it has. Each spike brings its own.
    fn shifts(&self, length: Duration) -> Vec<(Period, usize)> {
        let spikes = self.spikes.0.iter().filter(|(spike, _)| spike.start < length);
        let extra = spikes.map(|(spike, factor)| {
            (spike.start..spike.end.min(length), (self.size * (factor - 1.0)).round() as usize)
        });
        let mut shifts = vec![(Duration::ZERO..length, self.size as usize)];
        shifts.extend(extra);
        shifts.sort_by_key(|(shift, _)| shift.start);
        shifts
    }
}
