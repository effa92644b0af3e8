//! Times as numbers, which saturate where an `Instant` would panic.

use std::time::Duration;

use tokio::time::Instant;

/// A length of time, or a time on a [`Clock`], in nanoseconds.
pub(crate) type Nanos = i64;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;

/// 146 years, so that it can be added to any reading of a clock.
pub(crate) const FOREVER: Nanos = 1 << 62;

/// How far ahead the server grants a slot. It keeps a high rate flowing between two trips, and is
/// also for how long a process can miss another's pause.
pub(crate) const HORIZON: Nanos = 25 * MILLISECOND;

pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(FOREVER as u128) as Nanos
}

pub(crate) fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.max(0).unsigned_abs())
}

/// The time that lies `slots` intervals after `time`.
pub(crate) fn after(time: Nanos, slots: u64, interval: Nanos) -> Nanos {
    (i128::from(time) + i128::from(slots) * i128::from(interval)).min(FOREVER.into()) as Nanos
}

/// This process's clock. Only lengths of time travel to the server.
pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    pub(crate) fn now(&self) -> Nanos {
        self.reading_at(Instant::now())
    }

    pub(crate) fn reading_at(&self, instant: Instant) -> Nanos {
        nanos(instant.duration_since(self.0))
    }

    /// A year ahead at most, which every platform can name.
    pub(crate) fn instant_of(&self, time: Nanos) -> Instant {
        self.0 + duration(time.min(self.now() + 365 * 24 * 3600 * SECOND))
    }
}
