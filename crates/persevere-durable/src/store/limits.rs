//! The time limits of a database call, on the client and on the server.

use std::time::Duration;

use tokio::time::Instant;

use crate::time::Time;

/// The limit of a call on a queue, with all its tries.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection that does not reply for this long is treated as lost.
const TRY_TIMEOUT: Duration = Duration::from_secs(15);

const MIN_TRY_TIMEOUT: Duration = Duration::from_secs(1);

const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);

/// A transaction on a silent connection keeps others from renewing the leases on its rows. The
/// server ends it after this long, which doubles with each try for the sake of a busy client.
const MAX_IDLE: Duration = Duration::from_secs(2);

/// How long a database call may take, and how long it is retried during an outage.
#[derive(Clone, Copy)]
pub(crate) struct CallTimeout<'a> {
    /// A limit below `TRY_TIMEOUT` doubles with each try, so that a slow database still gets by.
    first_try: Duration,
    total: Duration,
    pub(super) keep_trying: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> CallTimeout<'a> {
    pub const STANDARD: Self =
        Self { first_try: TRY_TIMEOUT, total: CALL_TIMEOUT, keep_trying: &|| true };

    /// A migration may build an index, or wait for another instance that does.
    pub const MIGRATION: Self = {
        let total = Duration::from_mins(10);
        Self { first_try: total, total, ..Self::STANDARD }
    };

    pub fn retry_while(keep_trying: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { total: Duration::MAX, keep_trying, ..Self::STANDARD }
    }

    /// Gives up on a silent connection early enough to renew a `lease` over another.
    pub fn within_lease(self, lease: Duration) -> Self {
        Self { first_try: (lease / 6).clamp(MIN_TRY_TIMEOUT, TRY_TIMEOUT), ..self }
    }

    /// The limits of try `number` of a call that `began` then.
    pub(super) fn start_try(self, number: u32, began: Instant) -> TryLimits {
        let time = self.of_try(number, began.elapsed());
        TryLimits {
            time,
            deadline: Instant::now() + time,
            max_lock_wait: MAX_LOCK_WAIT,
            max_idle: doubled(MAX_IDLE, number),
        }
    }

    /// An embedded database has no connection that could go silent.
    pub(super) fn for_embedded(self) -> Self {
        Self { first_try: self.first_try.max(TRY_TIMEOUT), ..self }
    }

    /// No try starts later than this after the first.
    pub(super) fn retry_for(self) -> Duration {
        self.total - MIN_TRY_TIMEOUT
    }

    fn of_try(self, number: u32, elapsed: Duration) -> Duration {
        doubled(self.first_try, number).min(self.total.saturating_sub(elapsed))
    }
}

/// `first` as it has grown by try `number`.
fn doubled(first: Duration, number: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(number - 1)).min(first.max(TRY_TIMEOUT))
}

/// The limits of one try of a call.
#[derive(Clone, Copy)]
pub(super) struct TryLimits {
    pub time: Duration,
    pub deadline: Instant,
    pub max_lock_wait: Duration,
    max_idle: Duration,
}

impl TryLimits {
    pub fn for_server(self) -> ServerLimits {
        // To the server, zero means no limit.
        let left = (self.deadline - Instant::now()).max(Duration::from_millis(10));
        ServerLimits {
            lock_wait: (left / 3).min(self.max_lock_wait),
            statement: left * 9 / 10,
            idle: (left * 2 / 3).min(self.max_idle),
        }
    }
}

/// What the server is told, so that it ends a statement before the client gives up on it.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) struct ServerLimits {
    pub lock_wait: Duration,
    pub statement: Duration,
    /// This frees the rows of a transaction whose connection has gone silent.
    pub idle: Duration,
}

/// What ends an insert on the server when it has no transaction of ours to carry a limit.
#[derive(Clone, Copy)]
pub(crate) enum InsertLimit {
    /// It fails after this time, and waits 5 seconds for a lock.
    NotAfter(Time),
    LockWait(Duration),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_gives_up_on_a_connection_while_half_of_the_lease_is_left() {
        let tries = |lease| {
            let timeout = CallTimeout::STANDARD.within_lease(Duration::from_secs(lease));
            [1, 2, 3].map(|number| timeout.of_try(number, Duration::ZERO).as_secs())
        };

        assert_eq!([1, 12, 60, 3600].map(tries), [[1, 2, 4], [2, 4, 8], [10, 15, 15], [15; 3]]);
    }
}
