//! How many processes the server has seen under a limiter's name.

use crate::time::{Nanos, SECOND};

/// As long as the script remembers a process.
const MEMORY: Nanos = 60 * SECOND;

#[derive(Default)]
pub(crate) struct Census {
    pub(crate) processes: u32,
    counted_at: Nanos,
    next_at: Nanos,
}

impl Census {
    /// Says whether the trip that starts now should count. One in each second does.
    pub(crate) fn take_turn(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.next_at;
        if is_due {
            self.next_at = now + SECOND;
        }
        is_due
    }

    /// A server that has restarted counts too few at first, so a lower count has to wait.
    pub(crate) fn record(&mut self, processes: u32, now: Nanos) {
        if processes >= self.processes || (processes > 0 && now - self.counted_at > MEMORY) {
            (self.processes, self.counted_at) = (processes, now);
        }
    }
}
