use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::time::Time;

/// The server's clock as the latest insert saw it, and when that reply came.
#[derive(Default)]
pub(super) struct ServerClock(Mutex<Option<(Time, Instant)>>);

impl ServerClock {
    /// An older reading may have drifted.
    const MAX_AGE: Duration = Duration::from_mins(1);

    pub fn now(&self) -> Option<Time> {
        let (read, at) = (*self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        (at.elapsed() < Self::MAX_AGE).then(|| read + at.elapsed())
    }

    pub fn set(&self, now: Time) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((now, Instant::now()));
    }
}
