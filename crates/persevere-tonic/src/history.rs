//! What the attempts of one call know of each other.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;
use tonic::Status;

use crate::failure::{Cause, may_have_run};
use crate::headers::{self, Pushback};

#[derive(Clone, Default)]
pub(crate) struct History(Arc<Mutex<Attempts>>);

#[derive(Default)]
struct Attempts {
    first_at: Option<Instant>,
    started: u32,
    running: u32,
    /// Those that are running, were cut, or failed in a way that does not rule it out.
    may_have_run: u32,
    /// Whether the latest failure was [`Cause::Closed`].
    was_closed: bool,
    /// A status that forbade retries. It holds for the rest of a hedge's race.
    forbidden_by: Option<Status>,
}

impl History {
    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the next attempt the first of a new call.
    pub(crate) fn clear(&self) {
        *self.attempts() = Attempts::default();
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.attempts().may_have_run > 0
    }

    pub(crate) fn first_attempt_at(&self, now: Instant) -> Instant {
        *self.attempts().first_at.get_or_insert(now)
    }

    /// Also gives the number of attempts before this one.
    pub(crate) fn start(self) -> Result<(Running, u32), Status> {
        let mut attempts = self.attempts();
        if let Some(status) = &attempts.forbidden_by {
            return Err(status.clone());
        }
        let previous = attempts.started;
        attempts.started = previous.saturating_add(1);
        attempts.may_have_run = attempts.may_have_run.saturating_add(1);
        attempts.running += 1;
        drop(attempts);
        Ok((Running(self), previous))
    }
}

/// An attempt that waits for its response.
pub(crate) struct Running(History);

impl Running {
    pub(crate) fn may_be_a_repeat(&self) -> bool {
        self.0.attempts().may_have_run > 1
    }

    /// Records the failure, and gives it as the other attempts make it appear.
    pub(crate) fn fail(self, mut status: Status) -> Status {
        let mut attempts = self.0.attempts();
        attempts.may_have_run =
            attempts.may_have_run.saturating_sub((!may_have_run(&status)).into());

        // A server that only replaces its connections would have answered on the new one.
        let is_closed = Cause::of(&status) == Some(Cause::Closed);
        if std::mem::replace(&mut attempts.was_closed, is_closed) && is_closed {
            status = Cause::Unreachable.explain(status.code(), status);
        }

        if let Pushback::DoNotRetry = headers::pushback(status.metadata().as_ref()) {
            attempts.forbidden_by = Some(status.clone());
        } else if attempts.forbidden_by.is_some() {
            headers::forbid_retry(status.metadata_mut().as_mut());
        }
        status
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut attempts = self.0.attempts();
        attempts.running = attempts.running.saturating_sub(1);
        if attempts.running == 0 {
            attempts.forbidden_by = None;
        }
    }
}
