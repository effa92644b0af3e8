//! Notices an endpoint that hangs, long before any attempt times out and tells its breaker.

use std::time::Duration;

use tokio::time::Instant;

/// Fewer attempts than this without an answer may just be slow ones.
const UNANSWERED: u32 = 5;

/// How often an attempt still goes to a silent endpoint, since those before it may never end.
const PROBE_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum Pulse {
    /// This many attempts have started since one last ended.
    Beating(u32),
    Silent {
        since: Instant,
        last_start: Instant,
    },
}

impl Pulse {
    pub(super) const NEW: Self = Self::Beating(0);

    pub(super) fn note_start(&mut self, now: Instant) {
        *self = match *self {
            Self::Beating(started) if started + 1 < UNANSWERED => Self::Beating(started + 1),
            Self::Beating(_) => Self::Silent { since: now, last_start: now },
            Self::Silent { since, .. } => Self::Silent { since, last_start: now },
        };
    }

    pub(super) fn is_silent_for(self, now: Instant, time: Duration) -> bool {
        matches!(self, Self::Silent { since, .. } if now - since >= time)
    }

    pub(super) fn is_stalled(self, now: Instant, patience: Duration) -> bool {
        matches!(self, Self::Silent { since, last_start }
            if now - since >= patience && now - last_start < PROBE_EVERY)
    }
}
