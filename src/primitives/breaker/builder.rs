//! A breaker's settings.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    CircuitBreaker, Event, Trip,
    invalid::{InvalidSetting, assert_valid, invalid},
    listener::Listener,
};
use crate::base::one_line;

/// The settings of a circuit breaker, from [`CircuitBreaker::builder`].
///
/// [`build`](Self::build) makes one breaker from them, and
/// [`CircuitBreakers`](super::CircuitBreakers) makes one for each key.
#[derive(Clone)]
#[must_use = "call `build`, or give these settings to `CircuitBreakers`"]
pub struct CircuitBreakerBuilder {
    pub(crate) trip: Trip,
    pub(crate) open_for: Duration,
    pub(crate) probes: u32,
    pub(crate) name: Arc<str>,
    pub(super) listeners: Vec<Listener>,
}

impl CircuitBreakerBuilder {
    pub(super) fn new(trip: Trip) -> Self {
        Self {
            trip,
            open_for: Duration::from_secs(60),
            probes: 1,
            name: Arc::default(),
            listeners: Vec::new(),
        }
    }

    /// How long an open circuit rejects calls before it lets probes through. The default is one
    /// minute. With [`Duration::MAX`] it stays open until it is reset.
    pub fn open_for(mut self, period: Duration) -> Self {
        self.open_for = period;
        self
    }

    /// How many calls a half-open circuit admits at once, and how many must succeed to close it.
    /// The default is 1.
    ///
    /// # Panics
    /// If `probes` is 0.
    #[track_caller]
    pub fn probes(mut self, probes: u32) -> Self {
        self.probes = probes;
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

    /// Adds a listener to every breaker made from these settings. [`Event`] says how it is called.
    pub fn listener(mut self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.listeners.push(Listener::new(listener));
        self
    }

    /// Makes a closed breaker.
    #[must_use]
    pub fn build(self) -> CircuitBreaker {
        CircuitBreaker::new(self, None)
    }

    /// For settings that were not written in code, where a mistake is an error and not a panic.
    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        self.trip.0.validate()?;
        let probes = self.probes;
        if probes == 0 { invalid!(probes, "must be at least 1") } else { Ok(()) }
    }
}

impl fmt::Debug for CircuitBreakerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CircuitBreakerBuilder")
            .field("name", &self.name)
            .field("trip", &self.trip)
            .field("open_for", &self.open_for)
            .field("probes", &self.probes)
            .finish_non_exhaustive()
    }
}
