//! A database call, and its retries on a new connection.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use persevere::prelude::*;
use persevere::schedule::{Backoff, exponential};
use tokio::time::Instant;

use super::handle::Store;
use super::limits::{CallTimeout, TryLimits};
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};

const RECONNECT: Backoff =
    exponential(Duration::from_millis(20)).max_delay(Duration::from_secs(2)).jitter(0.5);

/// After this many, the fault is taken to be the database's.
const MAX_BAD_CONNECTIONS: u32 = 4;

/// One try of a database call.
#[derive(Clone, Copy)]
pub(crate) struct Try<'a> {
    pub(super) store: &'a Store,
    /// An earlier try may have been committed.
    pub is_retry: bool,
    pub(super) limits: TryLimits,
}

impl<'a> Try<'a> {
    pub async fn reader(self) -> Result<Session<'a>> {
        let backend = &*self.store.backend;
        let connection = backend.acquire(&*backend.readers).await?;
        Ok(Session::new(self.store, self.limits, connection, None, backend.dialect.embedded))
    }

    pub async fn writer(self) -> Result<Session<'a>> {
        let backend = &*self.store.backend;
        let write_guard =
            if backend.dialect.embedded { Some(backend.write_lock.lock().await) } else { None };
        let connection = backend.acquire(&*backend.writers).await?;
        // A first try's wait is then over before the call as a whole gives up.
        let autocommit = backend.short_lock_waits && !self.is_retry;
        Ok(Session::new(self.store, self.limits, connection, write_guard, autocommit))
    }

    /// Makes its statements fail at once if they meet a lock on a server.
    pub fn without_lock_wait(mut self) -> Self {
        self.limits.max_lock_wait = Duration::from_millis(10);
        self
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
        if self.backend.dialect.embedded {
            timeout = timeout.for_embedded();
        }
        let (began, call) = (Instant::now(), &call);
        let try_once = |number: u32| async move {
            let limits = timeout.start_try(number, began);
            let this_try = Try { store: self, is_retry: number > 1, limits };
            tokio::time::timeout_at(limits.deadline, call(this_try)).await.unwrap_or_else(|_| {
                self.backend.writers.check_idle();
                Err(no_answer(format_args!("no reply in {:.1?}", limits.time)))
            })
        };
        let bad_connections = AtomicU32::new(0);
        let may_pass = |error: &Error| {
            error.is_unavailable()
                || (error.is_bad_connection
                    && bad_connections.fetch_add(1, Relaxed) < MAX_BAD_CONNECTIONS)
        };
        let should_retry = |error: &persevere::Error<Error>| {
            (timeout.keep_trying)() && error.failed_with(may_pass)
        };
        // A long outage is logged at growing intervals.
        let log = |error: &persevere::Error<Error>, wait| match error.attempts().is_power_of_two() {
            true => tracing::warn!(%error, ?wait, "waiting for the database"),
            false => tracing::debug!(%error, ?wait, "waiting for the database"),
        };
        defer_with(|attempt| try_once(attempt.number()))
            .retry_when(should_retry, RECONNECT.within(timeout.retry_for()))
            .on_retry(log)
            .await
            .map_err(|error| error.into_failure().unwrap_or_else(no_answer))
    }
}

pub(super) fn no_answer(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("the database does not answer: {why}"))
}
