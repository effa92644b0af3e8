//! What can be seen of a breaker from outside.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

/// Whether a circuit admits calls. There will never be a fourth state, so a `match` needs no `_`.
#[doc(alias = "CircuitState")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Every call is admitted.
    Closed,
    /// Every call is rejected.
    Open,
    /// A few calls are admitted, to find out whether the service is back.
    HalfOpen,
}

impl State {
    /// `closed`, `open` or `half-open`, for logs and metrics. It never changes.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

/// The state of a breaker at one moment, with the failures that led to it. It suits a status page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub(super) state: State,
    pub(super) open_since: Option<SystemTime>,
    pub(super) retry_after: Duration,
    pub(super) failures: u32,
    pub(super) last_failure: Option<Arc<str>>,
}

impl Snapshot {
    /// Whether the circuit admits calls.
    pub fn state(&self) -> State {
        self.state
    }

    /// When the circuit last opened, on the wall clock. `None` while it is closed.
    pub fn open_since(&self) -> Option<SystemTime> {
        self.open_since
    }

    /// How much longer the circuit stays open. Zero unless it is [`State::Open`].
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }

    /// While closed, the failures that count towards the trip. Otherwise, those that tripped it
    /// plus the probes that have failed since.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// The text of the latest failure since the circuit last closed, on one line and cut to 256 bytes.
    pub fn last_failure(&self) -> Option<&str> {
        self.last_failure.as_deref()
    }
}
