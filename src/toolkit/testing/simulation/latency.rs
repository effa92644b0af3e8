//! Spreads of durations.

use std::{fmt, ops::RangeInclusive, sync::Arc, time::Duration};

use super::{random::Random, world};
use crate::base::saturating_scale;

/// The 99th percentile of the normal distribution, in standard deviations.
const NORMAL_P99: f64 = 2.326_347_874;

/// A spread of durations: how long a server works on a request, or how long a caller pauses.
///
/// A plain [`Duration`] converts to one that is always the same.
///
/// ```
/// use persevere::testing::simulation::{Latency, Server};
/// use std::time::Duration;
///
/// let ms = Duration::from_millis;
/// let usual = Server::new(Latency::log_normal(ms(20), ms(200)));
/// let cache = Server::new(Latency::from_fn(move |random| ms(if random < 0.9 { 1 } else { 50 })));
/// ```
#[derive(Clone)]
pub struct Latency(Arc<dyn Fn(&mut Random) -> Duration + Send + Sync>);

impl Latency {
    /// Any duration in `range` is as likely as any other.
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    pub fn uniform(range: RangeInclusive<Duration>) -> Self {
        assert!(!range.is_empty(), "the range of latencies {range:?} is empty");
        let (least, most) = range.into_inner();
        Self::from_fn(move |random| least.saturating_add(saturating_scale(most - least, random)))
    }

    /// Most are shorter than `mean`, and one in a hundred is over 4.6 times as long.
    pub fn exponential(mean: Duration) -> Self {
        Self(Arc::new(move |random| saturating_scale(mean, random.exponential())))
    }

    /// Half are shorter than `median`, and one in a hundred is longer than `p99`. Most real
    /// services have such a tail.
    ///
    /// # Panics
    /// If `median` is zero or above `p99`.
    #[track_caller]
    pub fn log_normal(median: Duration, p99: Duration) -> Self {
        assert!(!median.is_zero() && median <= p99, "`median` must be above 0 and at most `p99`");
        let sigma = p99.div_duration_f64(median).ln() / NORMAL_P99;
        Self(Arc::new(move |random| saturating_scale(median, (sigma * random.normal()).exp())))
    }

    /// Your own spread. `draw` gets a random number from `0.0..1.0`.
    pub fn from_fn(draw: impl Fn(f64) -> Duration + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |random| draw(random.share())))
    }

    /// Draws a duration from the run's seed, for a model of your own, such as a network's delay.
    ///
    /// # Panics
    /// Outside a simulation.
    #[track_caller]
    pub fn sample(&self) -> Duration {
        self.draw(&mut world::with(|world| world.random.fork()))
    }

    /// It runs the user's code, so the world must not be borrowed.
    pub(super) fn draw(&self, random: &mut Random) -> Duration {
        self.0(random)
    }
}

impl From<Duration> for Latency {
    fn from(duration: Duration) -> Self {
        Self(Arc::new(move |_| duration))
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latency").finish_non_exhaustive()
    }
}
