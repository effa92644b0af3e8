//! The time limits of a database call, and its retries on a new connection.

use std::time::Duration;

use persevere::prelude::*;
use persevere::schedule::{Backoff, exponential};
use tokio::time::Instant;

use super::session::Session;
use super::{Backend, Store};
use crate::error::{Error, ErrorKind, Result};

/// The limit of a call on a queue, with all its tries.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection that does not reply for this long is treated as lost.
const TRY_TIMEOUT: Duration = Duration::from_secs(15);

const MIN_TRY_TIMEOUT: Duration = Duration::from_secs(1);

const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);

/// A transaction on a silent connection keeps others from renewing the leases on its rows. The
/// server ends it after this long, which doubles with each try for the sake of a busy client.
const MAX_IDLE: Duration = Duration::from_secs(2);

const RECONNECT: Backoff =
    exponential(Duration::from_millis(20)).max_delay(Duration::from_secs(2)).jitter(0.5);

/// How long a database call may take, and how long it is retried during an outage.
#[derive(Clone, Copy)]
pub(crate) struct CallTimeout<'a> {
    /// A limit below `TRY_TIMEOUT` doubles with each try, so that a slow database still gets by.
    first_try: Duration,
    total: Duration,
    keep_trying: &'a (dyn Fn() -> bool + Sync),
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

    fn of_try(self, number: u32, elapsed: Duration) -> Duration {
        doubled(self.first_try, number).min(self.total.saturating_sub(elapsed))
    }
}

/// `first` as it has grown by try `number`.
fn doubled(first: Duration, number: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(number - 1)).min(first.max(TRY_TIMEOUT))
}

/// One try of a database call.
#[derive(Clone, Copy)]
pub(crate) struct Try<'a> {
    pub(super) store: &'a Store,
    /// An earlier try may have been committed.
    pub is_retry: bool,
    deadline: Instant,
    max_lock_wait: Duration,
    max_idle: Duration,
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

impl<'a> Try<'a> {
    pub async fn reader(self) -> Result<Session<'a>> {
        let Backend { dialect, readers, .. } = &*self.store.backend;
        let connection = readers.acquire().await.map_err(|error| dialect.error(error))?;
        Ok(Session::new(self, connection, None, dialect.embedded))
    }

    pub async fn writer(self) -> Result<Session<'a>> {
        let Backend { dialect, writers, write_lock, short_lock_waits, .. } = &*self.store.backend;
        let write_guard = if dialect.embedded { Some(write_lock.lock().await) } else { None };
        let connection = writers.acquire().await.map_err(|error| dialect.error(error))?;
        // A first try's wait is then over before the call as a whole gives up.
        let autocommit = *short_lock_waits && !self.is_retry;
        Ok(Session::new(self, connection, write_guard, autocommit))
    }

    /// Makes its statements fail at once if they meet a lock on a server.
    pub fn without_lock_wait(self) -> Self {
        Self { max_lock_wait: Duration::from_millis(10), ..self }
    }

    pub(super) fn limits(self) -> ServerLimits {
        // To the server, zero means no limit.
        let left = (self.deadline - Instant::now()).max(Duration::from_millis(10));
        ServerLimits {
            lock_wait: (left / 3).min(self.max_lock_wait),
            statement: left * 9 / 10,
            idle: (left * 2 / 3).min(self.max_idle),
        }
    }
}

impl Store {
    /// Runs `call` within the standard limits.
    pub(crate) async fn call<'a, T, F>(&'a self, call: impl Fn(Try<'a>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.call_within(CallTimeout::STANDARD, call).await
    }

    /// Runs `call`, and runs it again with backoff while the database is unavailable.
    ///
    /// A call whose connection is lost may have been committed, so it must be safe to repeat.
    pub(crate) async fn call_within<'a, T, F>(
        &'a self,
        mut timeout: CallTimeout<'_>,
        call: impl Fn(Try<'a>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        // An embedded database has no connection that could go silent.
        if self.backend.dialect.embedded {
            timeout.first_try = timeout.first_try.max(TRY_TIMEOUT);
        }
        let (began, call) = (Instant::now(), &call);
        let try_once = |number: u32| async move {
            let limit = timeout.of_try(number, began.elapsed());
            let deadline = Instant::now() + limit;
            let this_try = Try {
                store: self,
                is_retry: number > 1,
                deadline,
                max_lock_wait: MAX_LOCK_WAIT,
                max_idle: doubled(MAX_IDLE, number),
            };
            tokio::time::timeout_at(deadline, call(this_try)).await.unwrap_or_else(|_| {
                self.backend.writers.check_idle();
                Err(no_answer(format_args!("no reply in {limit:.1?}")))
            })
        };
        let should_retry = |error: &persevere::Error<Error>| {
            (timeout.keep_trying)() && error.failed_with(Error::is_unavailable)
        };
        defer_with(|attempt| try_once(attempt.number()))
            .retry_when(should_retry, RECONNECT.within(timeout.total - MIN_TRY_TIMEOUT))
            .on_retry(|error, wait| tracing::warn!(%error, ?wait, "waiting for the database"))
            .await
            .map_err(|error| error.into_failure().unwrap_or_else(no_answer))
    }
}

pub(super) fn no_answer(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("the database does not answer: {why}"))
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
