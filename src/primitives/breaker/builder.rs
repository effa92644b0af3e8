//! A breaker's settings.

use std::{fmt, sync::Arc, time::Duration};

use super::{BreakerEvent, CircuitBreaker, Trip, listener::Listener};
use crate::base::{InvalidSetting, assert_valid, invalid, one_line};

/// The settings of a circuit breaker, from [`CircuitBreaker::builder`].
///
/// [`build`](Self::build) makes one breaker from them, and
/// [`CircuitBreakers`](super::CircuitBreakers) makes one for each key.
#[doc(alias = "CircuitBreakerStrategyOptions")]
#[derive(Clone)]
#[must_use = "call `build`, or give these settings to `CircuitBreakers`"]
pub struct CircuitBreakerBuilder {
    pub(crate) trip: Trip,
    pub(crate) open_for: Duration,
    pub(crate) probes: u32,
    pub(crate) slow_after: Option<Duration>,
    pub(crate) name: Arc<str>,
    pub(super) listeners: Vec<Listener>,
}

impl CircuitBreakerBuilder {
    pub(super) fn new(trip: Trip) -> Self {
        Self {
            trip,
            open_for: Duration::from_secs(60),
            probes: 1,
            slow_after: None,
            name: Arc::default(),
            listeners: Vec::new(),
        }
    }

    /// How long an open circuit rejects calls before it lets probes through. The default is one
    /// minute. With [`Duration::MAX`] it stays open until it is reset.
    #[doc(alias("BreakDuration", "durationOfBreak"))]
    pub fn open_for(mut self, period: Duration) -> Self {
        self.open_for = period;
        self
    }

    /// How many calls a half-open circuit admits at once, and how many must succeed to close it.
    /// The default is 1.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// let breaker =
    ///     CircuitBreaker::builder(Trip::consecutive(1)).open_for(secs(30)).probes(2).build();
    /// breaker.try_acquire().unwrap().failure("connection refused");
    /// tokio::time::sleep(secs(30)).await;
    ///
    /// breaker.try_acquire().unwrap().success();
    /// assert_eq!(breaker.state(), State::HalfOpen);
    /// breaker.try_acquire().unwrap().success();
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    ///
    /// # Panics
    /// If `probes` is 0.
    #[track_caller]
    pub fn probes(mut self, probes: u32) -> Self {
        self.probes = probes;
        assert_valid(self.validate());
        self
    }

    /// Counts a call that has run for `limit` as a failure, even if it then succeeds. The call is
    /// not cut short, and its caller still gets the result.
    ///
    /// By default no success is too slow, and none is with [`Duration::MAX`]. A
    /// [`Permit`](super::Permit) is timed from [`try_acquire`](CircuitBreaker::try_acquire). Of a
    /// stream only the connecting is timed, since a quiet feed is not a slow one.
    ///
    /// It costs two clock reads a call.
    ///
    /// ```
    /// use std::time::Duration;
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), persevere::Refusal> {
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).slow_after(Duration::from_secs(2)).build();
    ///
    /// let permit = breaker.try_acquire()?;
    /// tokio::time::sleep(Duration::from_secs(3)).await;
    /// permit.success();
    /// assert_eq!(breaker.state(), State::Open);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    /// If `limit` is zero, since every call would then be a failure.
    #[doc(alias = "slow_call_duration_threshold")]
    #[track_caller]
    pub fn slow_after(mut self, limit: Duration) -> Self {
        self.slow_after = Some(limit);
        assert_valid(self.validate());
        self
    }

    /// Names the breaker in rejections and events. In a registry, the key is the name.
    ///
    /// The text is kept on one line, and cut to 256 bytes.
    pub fn name(mut self, name: impl fmt::Display) -> Self {
        self.name = one_line(&name);
        self
    }

    /// Adds a listener to every breaker made from these settings. [`BreakerEvent`] says how it is called.
    #[doc(alias("OnOpened", "OnClosed", "OnHalfOpened"))]
    pub fn listener(
        mut self,
        listener: impl Fn(&BreakerEvent<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.listeners.push(Listener::new(listener));
        self
    }

    /// Makes a closed breaker.
    #[must_use]
    pub fn build(self) -> CircuitBreaker {
        CircuitBreaker::new(self, None)
    }

    /// Takes all but the name and the listeners.
    pub(crate) fn copy_rules(&mut self, from: &Self) {
        let &Self { trip, open_for, probes, slow_after, name: _, listeners: _ } = from;
        (self.trip, self.open_for) = (trip, open_for);
        (self.probes, self.slow_after) = (probes, slow_after);
    }

    /// For settings that were not written in code, where a mistake is an error and not a panic.
    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        self.trip.0.validate()?;
        if self.slow_after == Some(Duration::ZERO) {
            let slow_after = 0;
            return invalid!(slow_after, "must be more than zero, or every call is a failure");
        }
        let probes = self.probes;
        if probes == 0 { invalid!(probes, "must be at least 1") } else { Ok(()) }
    }
}

impl fmt::Debug for CircuitBreakerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut settings = f.debug_struct("CircuitBreakerBuilder");
        settings
            .field("name", &self.name)
            .field("trip", &self.trip)
            .field("open_for", &self.open_for)
            .field("probes", &self.probes);
        if let Some(limit) = &self.slow_after {
            settings.field("slow_after", limit);
        }
        settings.finish_non_exhaustive()
    }
}
